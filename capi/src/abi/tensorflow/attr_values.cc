#include "abi/tensorflow/attr_values.h"

#include "abi/tensors.h"
#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/message.h"

namespace capstan::abi {
namespace {

template <typename List, typename T>
AttrValue CopiedList(const T* values, int count) {
  const auto items = RequireArray(values, count, "values");
  return List(items.begin(), items.end());
}

}  // namespace

AttrValue StringAttr(const void* value, size_t length) {
  return std::string(RequireBytes(value, length, "the value"));
}

AttrValue StringListAttr(const void* const* values, const size_t* lengths, int count) {
  RequireArray(values, count, "values");
  std::vector<std::string> list(RequireArray(lengths, count, "lengths").size());
  for (int i = 0; i < count; ++i) list[i] = RequireBytes(values[i], lengths[i], "a value");
  return list;
}

AttrValue IntListAttr(const int64_t* values, int count) { return CopiedList<Dims>(values, count); }

AttrValue FloatListAttr(const float* values, int count) {
  return CopiedList<std::vector<float>>(values, count);
}

AttrValue BoolListAttr(const unsigned char* values, int count) {
  return CopiedList<std::vector<bool>>(values, count);
}

AttrValue TypeListAttr(const TF_DataType* values, int count) {
  std::vector<DType> list(RequireArray(values, count, "values").size());
  for (int i = 0; i < count; ++i) list[i] = DTypeFromCode(values[i]);
  return list;
}

AttrValue ShapeListAttr(const int64_t* const* dims, const int* num_dims, int count) {
  RequireArray(dims, count, "dims");
  std::vector<Shape> list(RequireArray(num_dims, count, "num_dims").size());
  for (int i = 0; i < count; ++i) list[i] = PartialShape(dims[i], num_dims[i]);
  return list;
}

AttrValue FunctionNameAttr(const char* name, size_t length) {
  return FunctionRef{std::string(RequireBytes(name, length, "the function's name"))};
}

AttrValue ParseAttr(const void* proto, size_t length) {
  proto::AttrValue message;
  ParseMessage(RequireBytes(proto, length, "the AttrValue"), message);
  FillBudget budget;
  return FromProto(message, budget, AttrKind::kIntList);
}

// A copy, because the caller may go on writing to its tensor.
Tensor TensorOfAttr(const TF_Tensor* tensor) {
  return Require(tensor, "the tensor").tensor.Clone();
}

TF_AttrType ToAttrType(AttrKind kind) {
  constexpr TF_AttrType kTypes[] = {TF_ATTR_INT,    TF_ATTR_FLOAT, TF_ATTR_BOOL,   TF_ATTR_TYPE,
                                    TF_ATTR_STRING, TF_ATTR_SHAPE, TF_ATTR_TENSOR, TF_ATTR_FUNC};
  return kTypes[(static_cast<size_t>(kind) - static_cast<size_t>(AttrKind::kInt)) %
                std::size(kTypes)];
}

}  // namespace capstan::abi
