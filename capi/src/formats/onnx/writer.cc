#include "formats/onnx/writer.h"

#include <bit>
#include <unordered_set>

#include "core/tstring.h"
#include "formats/files/transaction.h"
#include "formats/onnx/field_numbers.h"
#include "formats/onnx/field_writer.h"
#include "runtime/adapter.h"

namespace capstan::onnx {
namespace {

// Shape inference reads small tensors, and cannot reach those in another file.
constexpr size_t kSmallestExternal = 1024;
// Lets a reader map each tensor in place.
constexpr int64_t kExternalAlignment = 4096;

FieldWriter EncodeEntry(std::string_view key, std::string_view value) {
  FieldWriter out;
  out.Text(EntryField::kKey, key);
  out.Text(EntryField::kValue, value);
  return out;
}

void WriteOpsets(uint32_t number, const Opsets& opsets, FieldWriter& out) {
  for (const auto& [domain, version] : opsets) {
    FieldWriter opset;
    opset.Text(OpsetField::kDomain, domain);
    opset.Number(OpsetField::kVersion, version);
    out.Message(number, opset);
  }
}

FieldWriter EncodeType(const ValueInfo& info) {
  FieldWriter shape;
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    FieldWriter dim;
    if (info.shape[axis] >= 0) {
      dim.Number(TypeField::kLength, info.shape[axis]);
    } else if (!info.dim_names.empty()) {
      dim.TextUnlessEmpty(TypeField::kDimName, info.dim_names[axis]);
    }
    shape.Message(TypeField::kDims, dim);
  }
  FieldWriter tensor;
  tensor.Number(TypeField::kElement, static_cast<uint64_t>(info.type));
  if (info.shape.has_rank()) tensor.Message(TypeField::kShape, shape);
  FieldWriter out;
  out.Message(TypeField::kTensor, tensor);
  return out;
}

void WriteValueInfos(uint32_t number, const std::vector<ValueInfo>& infos, FieldWriter& out) {
  for (const ValueInfo& info : infos) {
    FieldWriter value;
    value.Text(ValueInfoField::kName, info.name);
    if (!info.stated_type.empty()) {
      value.Text(ValueInfoField::kType, info.stated_type);
    } else if (info.type != ElementType::kUndefined) {
      value.Message(ValueInfoField::kType, EncodeType(info));
    }
    value.Encoded(info.rest);
    out.Message(number, value);
  }
}

Tensor PresentValueOf(const StoredTensor& stored) {
  if (stored.value.dtype() != DType::kResource) return stored.value;
  Tensor value = MergedValueOf(stored.value);
  if (value.shape() != Shape(stored.dims)) {
    Fail(Code::kFailedPrecondition, "the variable '{}' is now {}, and the graph needs {}{}",
         stored.name, value, stored.type, stored.dims);
  }
  return value;
}

// Before version 4, each initializer must be an input too. CNTK's files break that rule, and the
// checker refuses them.
int64_t IrVersionFor(const Document& document) {
  int64_t version = document.ir_version;
  ForEachGraph(document.graph, [&](const Graph& graph) {
    if (version >= 4) return;
    std::unordered_set<std::string_view> inputs;
    for (const ValueInfo& input : graph.inputs) inputs.insert(input.name);
    for (const StoredTensor& stored : graph.initializers) {
      if (!inputs.contains(stored.name)) version = 4;
    }
  });
  return version;
}

class DocumentEncoder {
 public:
  // Without a data file, all tensors are in the message.
  explicit DocumentEncoder(File data_file = {}, std::string data_name = "")
      : data_file_(std::move(data_file)), data_name_(std::move(data_name)) {}

  FieldWriter Encode(const Document& document) {
    FieldWriter out;
    out.Number(ModelField::kIrVersion, IrVersionFor(document));
    out.Encoded(document.rest);
    out.Message(ModelField::kGraph, Encode(document.graph));
    for (const LocalFunction& function : document.functions) {
      out.Message(ModelField::kFunctions, Encode(function));
    }
    // Last, so that a file which is cut between two fields is not taken for a whole one.
    WriteOpsets(ModelField::kOpsets, document.opsets, out);
    return out;
  }

 private:
  FieldWriter Encode(const LocalFunction& function) {
    const Graph& body = function.body;
    FieldWriter out;
    out.Text(FunctionField::kName, body.name);
    for (const ValueInfo& input : body.inputs) out.Text(FunctionField::kInputs, input.name);
    for (const ValueInfo& output : body.outputs) out.Text(FunctionField::kOutputs, output.name);
    for (const Node& node : body.nodes) out.Message(FunctionField::kNodes, Encode(node));
    WriteOpsets(FunctionField::kOpsets, function.opsets, out);
    out.Text(FunctionField::kDomain, function.domain);
    for (const Attribute& attribute : function.defaults) {
      out.Message(FunctionField::kDefaults, Encode(attribute));
    }
    out.TextUnlessEmpty(FunctionField::kOverload, function.overload);
    out.Encoded(function.rest);
    return out;
  }

  FieldWriter Encode(const Graph& graph) {
    FieldWriter out;
    for (const Node& node : graph.nodes) out.Message(GraphField::kNodes, Encode(node));
    out.TextUnlessEmpty(GraphField::kName, graph.name);
    for (const StoredTensor& stored : graph.initializers) {
      out.Message(GraphField::kInitializers, Encode(stored));
    }
    WriteValueInfos(GraphField::kInputs, graph.inputs, out);
    WriteValueInfos(GraphField::kOutputs, graph.outputs, out);
    WriteValueInfos(GraphField::kInnerValues, graph.inner_values, out);
    out.Encoded(graph.rest);
    return out;
  }

  FieldWriter Encode(const Node& node) {
    FieldWriter out;
    for (const std::string& input : node.inputs) out.Text(NodeField::kInputs, input);
    for (const std::string& output : node.outputs) out.Text(NodeField::kOutputs, output);
    out.TextUnlessEmpty(NodeField::kName, node.name);
    out.Text(NodeField::kOp, node.op);
    for (const Attribute& attribute : node.attributes) {
      out.Message(NodeField::kAttributes, Encode(attribute));
    }
    out.TextUnlessEmpty(NodeField::kDomain, node.domain);
    out.TextUnlessEmpty(NodeField::kOverload, node.overload);
    out.Encoded(node.rest);
    return out;
  }

  FieldWriter Encode(const Attribute& attribute) {
    using Field = AttributeField;
    const bool is_list = attribute.kind >= Attribute::Kind::kFloats;
    FieldWriter out;
    out.Text(Field::kName, attribute.name);
    for (const float value : attribute.floats) {
      out.Number(is_list ? Field::kFloats : Field::kFloat, std::bit_cast<uint32_t>(value),
                 WireType::kFixed32);
    }
    for (const int64_t value : attribute.ints) {
      out.Number(is_list ? Field::kInts : Field::kInt, value);
    }
    for (const std::string& text : attribute.texts) {
      out.Text(is_list ? Field::kTexts : Field::kText, text);
    }
    for (const StoredTensor& stored : attribute.tensors) {
      out.Message(is_list ? Field::kTensors : Field::kTensor, Encode(stored));
    }
    for (const Graph& graph : attribute.graphs) {
      out.Message(is_list ? Field::kGraphs : Field::kGraph, Encode(graph));
    }
    out.Number(Field::kKind, static_cast<uint64_t>(attribute.kind));
    out.TextUnlessEmpty(Field::kReference, attribute.reference);
    out.Encoded(attribute.rest);
    return out;
  }

  FieldWriter Encode(const StoredTensor& stored) {
    const Tensor value = PresentValueOf(stored);
    FieldWriter out;
    for (const int64_t length : stored.dims) out.Number(TensorField::kDims, length);
    out.Number(TensorField::kType, static_cast<uint64_t>(stored.type));
    out.TextUnlessEmpty(TensorField::kName, stored.name);
    if (stored.type == ElementType::kString) {
      for (const TString& text : value.elements<TString>()) {
        out.Text(TensorField::kTexts, text.view());
      }
    } else if (data_file_ && value.bytes() >= kSmallestExternal) {
      WriteExternal(value, out);
    } else {
      out.Bytes(TensorField::kRaw, value);
    }
    out.Encoded(stored.rest);
    return out;
  }

  void WriteExternal(const Tensor& value, FieldWriter& out) {
    const int64_t offset = CeilDivide(data_size_, kExternalAlignment) * kExternalAlignment;
    data_file_.Append(std::string(offset - data_size_, '\0'));
    data_file_.Append({value.data<char>(), value.bytes()});
    data_size_ = offset + static_cast<int64_t>(value.bytes());
    const uint32_t entries = TensorField::kExternalEntries;
    out.Message(entries, EncodeEntry("location", data_name_));
    out.Message(entries, EncodeEntry("offset", std::to_string(offset)));
    out.Message(entries, EncodeEntry("length", std::to_string(value.bytes())));
    out.Number(TensorField::kIsExternal, 1);
  }

  File data_file_;
  std::string data_name_;
  int64_t data_size_ = 0;
};

}  // namespace

void WriteDocument(const Document& document, const std::string& path, int64_t largest_bytes) {
  if (IsDirectory(path)) {
    Fail(Code::kFailedPrecondition, "'{}' is a directory, and an ONNX model is a file", path);
  }
  FieldWriter message = DocumentEncoder().Encode(document);
  const std::string name = BaseNameOf(path);
  Transaction transaction(DirectoryOf(path));
  if (message.size() > largest_bytes) {
    File data_file = File::Create(transaction.Stage(DataFileOf(name)));
    message = DocumentEncoder(data_file, DataFileOf(name)).Encode(document);
    data_file.Sync();
    data_file.Close();
  }
  if (message.size() > kLargestDocumentBytes) {
    Fail(Code::kResourceExhausted,
         "the graph takes {} bytes without its weights, and ONNX allows {}", message.size(),
         kLargestDocumentBytes);
  }
  File file = File::Create(transaction.Stage(name));
  message.AppendTo(file);
  file.Sync();
  file.Close();
  transaction.Commit();
}

std::string ProducerField() {
  std::string field;
  AppendField({ModelField::kProducer, WireType::kBytes, 0, "Capstan"}, field);
  return field;
}

}  // namespace capstan::onnx
