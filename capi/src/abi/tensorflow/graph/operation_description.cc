#include <algorithm>
#include <exception>

#include "abi/tensorflow/attr_values.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"

using namespace capstan;
using namespace capstan::abi;

struct TF_OperationDescription {
  // The last value wins here, unlike in the eager API.
  void Set(std::string_view name, AttrValue value) {
    Check(!name.starts_with(kPrivateAttrPrefix), "the attr name {} is reserved", name);
    std::erase_if(attrs, [&](const Attr& attr) { return attr.name == name; });
    attrs.push_back({std::string(name), std::move(value)});
  }

  // The lengths of the input lists tell them apart where an op has several.
  void AddListLengths() {
    const OpDef* def = FindOp(type);
    if (def == nullptr || def->inputs.size() != group_sizes.size()) return;
    auto next = spec.inputs.begin();
    for (size_t i = 0; i < group_sizes.size(); ++i) {
      const ArgDef& arg = def->inputs[i];
      std::vector<DType> dtypes(group_sizes[i]);
      for (DType& dtype : dtypes) dtype = graph->TensorOf(*next++).dtype();
      if (arg.number_attr >= 0) attrs.push_back({def->attrs[arg.number_attr].name, group_sizes[i]});
      if (arg.type_list_attr >= 0) attrs.push_back({def->attrs[arg.type_list_attr].name, dtypes});
    }
  }

  const Node& Finish() {
    AtNode(spec.name, [&] {
      if (mistake) std::rethrow_exception(mistake);
      Check(!type.starts_with('_') || FindOp(type) == nullptr, "op {} is the library's own", type);
      Check(FindOp(type) != nullptr || graph->library()->Find(type) != nullptr,
            "'{}' is neither an op that Capstan has nor a known function", type);
      AddListLengths();
      if (!colocations.empty()) Set("_class", colocations);
      spec.op = graph->library()->PrepareOp(type, std::move(attrs),
                                            FunctionLibrary::OnFailure::kDeferIfUnsupported);
    });
    CheckNode(spec);
    return graph->Add(std::move(spec));
  }

  Ref<TF_Graph> graph;
  std::string type;
  NodeSpec spec;
  Attrs attrs = {};
  std::vector<int> group_sizes = {};
  std::vector<std::string> colocations = {};
  std::exception_ptr mistake = nullptr;
};

namespace {

// A failure goes to `status`, if the function has one, and to TF_FinishOperation in any case.
template <typename Change>
void Describe(TF_OperationDescription* desc, TF_Status* status, const Change& change) {
  Guard(status, [&] {
    Require(desc, "the description");
    try {
      change();
    } catch (...) {
      if (!desc->mistake) desc->mistake = std::current_exception();
      throw;
    }
  });
}

void SetAttr(TF_OperationDescription* desc, const char* name, TF_Status* status,
             const std::function<AttrValue()>& make_value) {
  Describe(desc, status, [&] { desc->Set(RequireText(name, "an attr's name"), make_value()); });
}

Shape ParseShape(const void* proto, size_t length) {
  proto::TensorShapeProto message;
  ParseMessage(RequireBytes(proto, length, "the TensorShapeProto"), message);
  return FromProto(message);
}

}  // namespace

TF_OperationDescription* TF_NewOperation(TF_Graph* graph, const char* op_type,
                                         const char* oper_name) {
  return Guard(nullptr, [&] {
    return new TF_OperationDescription{&Require(graph, "the graph"),
                                       op_type != nullptr ? op_type : "",
                                       {oper_name != nullptr ? oper_name : "", nullptr, {}}};
  });
}

TF_Operation* TF_FinishOperation(TF_OperationDescription* desc, TF_Status* status) {
  const std::unique_ptr<TF_OperationDescription> owned(desc);
  return Guard(status, [&] { return ToOperation(&Require(desc, "the description").Finish()); });
}

TF_OperationDescription* TF_NewOperationLocked(TF_Graph* graph, const char* op_type,
                                               const char* oper_name) {
  return TF_NewOperation(graph, op_type, oper_name);
}

TF_Operation* TF_FinishOperationLocked(TF_OperationDescription* desc, TF_Status* status) {
  return TF_FinishOperation(desc, status);
}

void TF_AddInput(TF_OperationDescription* desc, TF_Output input) {
  TF_AddInputList(desc, &input, 1);
}

void TF_AddInputList(TF_OperationDescription* desc, const TF_Output* inputs, int num_inputs) {
  Describe(desc, nullptr, [&] {
    for (const Endpoint input : EndpointsOf(inputs, num_inputs, "inputs")) {
      desc->spec.inputs.push_back(input);
    }
    desc->group_sizes.push_back(num_inputs);
  });
}

void TF_AddControlInput(TF_OperationDescription* desc, TF_Operation* input) {
  Describe(desc, nullptr, [&] {
    std::vector<const Node*>& controls = desc->spec.control_inputs;
    if (std::ranges::count(controls, &NodeOf(input)) == 0) controls.push_back(&NodeOf(input));
  });
}

void TF_SetDevice(TF_OperationDescription* desc, const char* device) {
  Describe(desc, nullptr, [&] { desc->spec.device = RequireText(device, "the device"); });
}

void TF_ColocateWith(TF_OperationDescription* desc, TF_Operation* op) {
  Describe(desc, nullptr, [&] { desc->colocations.push_back("loc:@" + NodeOf(op).name); });
}

void TF_SetAttrString(TF_OperationDescription* desc, const char* attr_name, const void* value,
                      size_t length) {
  SetAttr(desc, attr_name, nullptr, [&] { return StringAttr(value, length); });
}

void TF_SetAttrStringList(TF_OperationDescription* desc, const char* attr_name,
                          const void* const* values, const size_t* lengths, int num_values) {
  SetAttr(desc, attr_name, nullptr, [&] { return StringListAttr(values, lengths, num_values); });
}

void TF_SetAttrInt(TF_OperationDescription* desc, const char* attr_name, int64_t value) {
  SetAttr(desc, attr_name, nullptr, [&] { return value; });
}

void TF_SetAttrIntList(TF_OperationDescription* desc, const char* attr_name, const int64_t* values,
                       int num_values) {
  SetAttr(desc, attr_name, nullptr, [&] { return IntListAttr(values, num_values); });
}

void TF_SetAttrFloat(TF_OperationDescription* desc, const char* attr_name, float value) {
  SetAttr(desc, attr_name, nullptr, [&] { return value; });
}

void TF_SetAttrFloatList(TF_OperationDescription* desc, const char* attr_name, const float* values,
                         int num_values) {
  SetAttr(desc, attr_name, nullptr, [&] { return FloatListAttr(values, num_values); });
}

void TF_SetAttrBool(TF_OperationDescription* desc, const char* attr_name, unsigned char value) {
  SetAttr(desc, attr_name, nullptr, [&] { return value != 0; });
}

void TF_SetAttrBoolList(TF_OperationDescription* desc, const char* attr_name,
                        const unsigned char* values, int num_values) {
  SetAttr(desc, attr_name, nullptr, [&] { return BoolListAttr(values, num_values); });
}

void TF_SetAttrType(TF_OperationDescription* desc, const char* attr_name, TF_DataType value) {
  SetAttr(desc, attr_name, nullptr, [&] { return DTypeFromCode(value); });
}

void TF_SetAttrTypeList(TF_OperationDescription* desc, const char* attr_name,
                        const TF_DataType* values, int num_values) {
  SetAttr(desc, attr_name, nullptr, [&] { return TypeListAttr(values, num_values); });
}

void TF_SetAttrFuncName(TF_OperationDescription* desc, const char* attr_name, const char* value,
                        size_t length) {
  SetAttr(desc, attr_name, nullptr, [&] { return FunctionNameAttr(value, length); });
}

void TF_SetAttrShape(TF_OperationDescription* desc, const char* attr_name, const int64_t* dims,
                     int num_dims) {
  SetAttr(desc, attr_name, nullptr, [&] { return PartialShape(dims, num_dims); });
}

void TF_SetAttrShapeList(TF_OperationDescription* desc, const char* attr_name,
                         const int64_t* const* dims, const int* num_dims, int num_shapes) {
  SetAttr(desc, attr_name, nullptr, [&] { return ShapeListAttr(dims, num_dims, num_shapes); });
}

void TF_SetAttrTensor(TF_OperationDescription* desc, const char* attr_name, TF_Tensor* value,
                      TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return TensorOfAttr(value); });
}

void TF_SetAttrTensorList(TF_OperationDescription* desc, const char* attr_name,
                          TF_Tensor* const* values, int num_values, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] {
    std::vector<Tensor> tensors(RequireArray(values, num_values, "values").size());
    std::transform(values, values + num_values, tensors.begin(), TensorOfAttr);
    return tensors;
  });
}

void TF_SetAttrTensorShapeProto(TF_OperationDescription* desc, const char* attr_name,
                                const void* proto, size_t proto_len, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return ParseShape(proto, proto_len); });
}

void TF_SetAttrTensorShapeProtoList(TF_OperationDescription* desc, const char* attr_name,
                                    const void* const* protos, const size_t* proto_lens,
                                    int num_shapes, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] {
    RequireArray(proto_lens, num_shapes, "proto_lens");
    std::vector<Shape> shapes(RequireArray(protos, num_shapes, "protos").size());
    std::transform(protos, protos + num_shapes, proto_lens, shapes.begin(), ParseShape);
    return shapes;
  });
}

void TF_SetAttrValueProto(TF_OperationDescription* desc, const char* attr_name, const void* proto,
                          size_t proto_len, TF_Status* status) {
  SetAttr(desc, attr_name, status, [&] { return ParseAttr(proto, proto_len); });
}
