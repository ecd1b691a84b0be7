#include "formats/onnx/reader.h"

#include <bit>

#include "formats/onnx/field_numbers.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/tensorflow/foreign_files.h"

namespace capstan::onnx {
namespace {

std::string ReadDomain(const FieldReader& field) {
  std::string domain = field.Text();
  return domain == "ai.onnx" ? "" : domain;
}

void ReadOpset(FieldReader field, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  while (field.Next()) {
    if (field.number() == OpsetField::kDomain) domain = ReadDomain(field);
    if (field.number() == OpsetField::kVersion) version = field.Int();
  }
  field.source().Charge(2 * sizeof(Opsets::value_type));
  opsets[domain] = std::max(opsets[domain], version);
}

void ReadShape(FieldReader field, ValueInfo& info) {
  Dims dims;
  info.dim_names.clear();
  while (field.Next()) {
    if (field.number() != TypeField::kDims) continue;
    Check(dims.size() < kMaxRank, "a value has more than {} dimensions", kMaxRank);
    int64_t& length = dims.emplace_back(kUnknownDim);
    std::string& name = field.source().AddTo(info.dim_names);
    for (FieldReader dim = field.Message(); dim.Next();) {
      if (dim.number() == TypeField::kLength) length = std::max(dim.Int(), kUnknownDim);
      if (dim.number() == TypeField::kDimName) name = dim.Text();
    }
  }
  info.shape = dims;
}

void ReadType(FieldReader field, ValueInfo& info) {
  while (field.Next()) {
    if (field.number() != TypeField::kTensor) continue;
    for (FieldReader part = field.Message(); part.Next();) {
      if (part.number() == TypeField::kElement) info.type = static_cast<ElementType>(part.Int());
      if (part.number() == TypeField::kShape) ReadShape(part.Message(), info);
    }
  }
}

void ReadValueInfo(FieldReader field, ValueInfo& info) {
  while (field.Next()) {
    if (field.number() == ValueInfoField::kName) {
      info.name = field.Text();
    } else if (field.number() == ValueInfoField::kType) {
      info.stated_type = field.Text();
      ReadType(field.Message(), info);
    } else {
      field.KeepIn(info.rest);
    }
  }
}

// Writers that follow proto3 leave out a single value that is zero or empty.
void FillOmittedValue(Attribute& attribute) {
  using Kind = Attribute::Kind;
  if (!attribute.reference.empty()) return;
  if (attribute.kind == Kind::kInt) attribute.ints.resize(1);
  if (attribute.kind == Kind::kFloat) attribute.floats.resize(1);
  if (attribute.kind == Kind::kText) attribute.texts.resize(1);
  Check((attribute.kind != Kind::kTensor || attribute.tensors.size() == 1) &&
            (attribute.kind != Kind::kGraph || attribute.graphs.size() == 1),
        "the attribute '{}' has no value, or several", attribute.name);
}

class DocumentReader {
 public:
  DocumentReader(const File& file, const OpenBeside& open_beside)
      : source_(file), external_(open_beside) {}

  Document Read() {
    Document document;
    bool has_graph = false;
    for (FieldReader field(source_); field.Next();) {
      switch (field.number()) {
        case ModelField::kIrVersion:
          document.ir_version = field.Int();
          break;
        case ModelField::kOpsets:
          ReadOpset(field.Message(), document.opsets);
          break;
        case ModelField::kGraph:
          ReadGraph(field.Message(), document.graph);
          has_graph = true;
          break;
        case ModelField::kFunctions:
          ReadFunction(field.Message(), source_.AddTo(document.functions));
          break;
        default:
          field.KeepIn(document.rest);
      }
    }
    Check(has_graph, "it has no graph");
    Check(!document.opsets.empty(), "it names no opset");
    return document;
  }

 private:
  void ReadFunction(FieldReader field, LocalFunction& function) {
    Graph& body = function.body;
    while (field.Next()) {
      switch (field.number()) {
        case FunctionField::kName:
          body.name = field.Text();
          break;
        case FunctionField::kInputs:
          source_.AddTo(body.inputs).name = field.Text();
          break;
        case FunctionField::kOutputs:
          source_.AddTo(body.outputs).name = field.Text();
          break;
        case FunctionField::kNodes:
          ReadNode(field.Message(), source_.AddTo(body.nodes));
          break;
        case FunctionField::kOpsets:
          ReadOpset(field.Message(), function.opsets);
          break;
        case FunctionField::kDomain:
          function.domain = ReadDomain(field);
          break;
        case FunctionField::kOverload:
          function.overload = field.Text();
          break;
        case FunctionField::kDefaults:
          ReadAttribute(field.Message(), source_.AddTo(function.defaults));
          break;
        default:
          field.KeepIn(function.rest);
      }
    }
  }

  void ReadGraph(FieldReader field, Graph& graph) {
    while (field.Next()) {
      switch (field.number()) {
        case GraphField::kName:
          graph.name = field.Text();
          break;
        case GraphField::kNodes:
          ReadNode(field.Message(), source_.AddTo(graph.nodes));
          break;
        case GraphField::kInitializers:
          source_.AddTo(graph.initializers) = ReadTensor(field.Message(), external_);
          break;
        case GraphField::kSparseInitializers:
          source_.AddTo(graph.initializers) = ReadSparseTensor(field.Message(), external_);
          break;
        case GraphField::kInputs:
          ReadValueInfo(field.Message(), source_.AddTo(graph.inputs));
          break;
        case GraphField::kOutputs:
          ReadValueInfo(field.Message(), source_.AddTo(graph.outputs));
          break;
        case GraphField::kInnerValues:
          ReadValueInfo(field.Message(), source_.AddTo(graph.inner_values));
          break;
        default:
          field.KeepIn(graph.rest);
      }
    }
  }

  void ReadNode(FieldReader field, Node& node) {
    while (field.Next()) {
      switch (field.number()) {
        case NodeField::kInputs:
          source_.AddTo(node.inputs) = field.Text();
          break;
        case NodeField::kOutputs:
          source_.AddTo(node.outputs) = field.Text();
          break;
        case NodeField::kName:
          node.name = field.Text();
          break;
        case NodeField::kOp:
          node.op = field.Text();
          break;
        case NodeField::kDomain:
          node.domain = ReadDomain(field);
          break;
        case NodeField::kOverload:
          node.overload = field.Text();
          break;
        case NodeField::kAttributes:
          ReadAttribute(field.Message(), source_.AddTo(node.attributes));
          break;
        default:
          field.KeepIn(node.rest);
      }
    }
    Check(!node.op.empty(), "the node '{}' has no op", node.name);
    if (node.op != "Constant") return;
    for (Attribute& attribute : node.attributes) {
      if (attribute.name == "sparse_value") attribute.name = "value";
    }
  }

  void ReadAttribute(FieldReader field, Attribute& attribute) {
    bool was_sparse = false;
    while (field.Next()) {
      switch (field.number()) {
        case AttributeField::kName:
          attribute.name = field.Text();
          break;
        case AttributeField::kReference:
          attribute.reference = field.Text();
          break;
        case AttributeField::kKind:
          attribute.kind = static_cast<Attribute::Kind>(field.Int());
          break;
        case AttributeField::kInt:
        case AttributeField::kInts:
          field.ForEachNumber(WireType::kVarint, [&](uint64_t bits) {
            source_.Charge(2 * sizeof(int64_t));
            attribute.ints.push_back(static_cast<int64_t>(bits));
          });
          break;
        case AttributeField::kFloat:
        case AttributeField::kFloats:
          field.ForEachNumber(WireType::kFixed32, [&](uint64_t bits) {
            attribute.floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
          });
          break;
        case AttributeField::kText:
        case AttributeField::kTexts:
          source_.AddTo(attribute.texts) = field.Text();
          break;
        case AttributeField::kTensor:
        case AttributeField::kTensors:
          source_.AddTo(attribute.tensors) = ReadTensor(field.Message(), external_);
          break;
        case AttributeField::kSparseTensor:
          source_.AddTo(attribute.tensors) = ReadSparseTensor(field.Message(), external_);
          was_sparse = true;
          break;
        case AttributeField::kGraph:
        case AttributeField::kGraphs:
          ReadGraph(field.Message(), source_.AddTo(attribute.graphs));
          break;
        default:
          field.KeepIn(attribute.rest);
      }
    }
    Check(!attribute.name.empty(), "an attribute has no name");
    if (was_sparse) attribute.kind = Attribute::Kind::kTensor;
    FillOmittedValue(attribute);
  }

  WireSource source_;
  ExternalData external_;
};

}  // namespace

bool StartsAsDocument(const File& file) {
  // Its IR version, which is 3 or more. A SavedModel has 1 in the same field.
  const std::string head = file.ReadUpTo(0, 3);
  return head.size() == 3 && head[0] == '\x08' && head[1] >= 3 && head[1] < 64 &&
         (head[2] == '\x12' || head[2] == '\x1a' || head[2] == '\x22' || head[2] == '\x28' ||
          head[2] == '\x32' || head[2] == '\x3a' || head[2] == '\x42');
}

Document ReadDocument(const File& file, const OpenBeside& open_beside) {
  try {
    return DocumentReader(file, open_beside).Read();
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidArgument) throw;
    if (!StartsAsDocument(file)) RefuseForeignFile(file);
    Fail(Code::kDataLoss, "it is truncated, corrupt or not an ONNX model: {}", error.what());
  }
}

}  // namespace capstan::onnx
