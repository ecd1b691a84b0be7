#include <algorithm>

#include "abi/tensorflow/attr_values.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

AttrValue AttrOf(const TF_Operation* oper, const char* name) {
  const Attrs attrs = VisibleAttrs(NodeOf(oper));
  const AttrValue* value = FindAttr(attrs, RequireText(name, "the attr's name"));
  // Clients look for these words to tell a missing attr from other failures.
  Check(value != nullptr, "Operation '{}' has no attr named '{}'.", NodeOf(oper).name, name);
  return *value;
}

template <typename T>
T Read(const TF_Operation* oper, const char* name) {
  const AttrValue value = AttrOf(oper, name);
  // A file cannot tell what kind of list an empty one is.
  if (value.length() == 0 && AttrValue(T()).length() == 0) return T();
  return AtNode(NodeOf(oper).name, [&] { return value.get<T>(); });
}

// Writes as many items as fit.
template <typename List, typename Out, typename Convert = std::identity>
void Write(const List& list, Out* out, int room, const Convert& convert = {}) {
  const size_t count = std::min(list.size(), RequireArray(out, room, "values").size());
  for (size_t i = 0; i < count; ++i) out[i] = convert(list[i]);
}

TF_DataType ToDataType(DType dtype) { return static_cast<TF_DataType>(dtype); }

// The caller may write to it.
TF_Tensor* CopyOut(const Tensor& tensor) { return ToTfTensor(tensor.Clone()); }

std::string SerializeShape(const Shape& shape) {
  proto::TensorShapeProto message;
  ToProto(shape, &message);
  return Serialize(message);
}

int64_t TotalSize(const AttrValue& value) {
  int64_t total = 0;
  switch (value.kind()) {
    case AttrKind::kString:
      return std::ssize(value.get<std::string>());
    case AttrKind::kShape:
      return value.get<Shape>().rank();
    case AttrKind::kStringList:
      for (const auto& text : value.get<std::vector<std::string>>()) total += std::ssize(text);
      return total;
    case AttrKind::kShapeList:
      for (const Shape& shape : value.get<std::vector<Shape>>()) total += std::ssize(shape.dims());
      return total;
    default:
      return -1;
  }
}

std::string AttrNameAt(const TF_Operation* oper, int i) {
  const Attrs attrs = VisibleAttrs(NodeOf(oper));
  if (i < 0 || i >= std::ssize(attrs)) {
    Fail(Code::kOutOfRange, "node '{}' has {} attrs, so it has no attr {}", NodeOf(oper).name,
         attrs.size(), i);
  }
  return attrs[i].name;
}

}  // namespace

int TF_OperationGetNumAttrs(TF_Operation* oper) {
  return Guard(nullptr, [&] { return static_cast<int>(VisibleAttrs(NodeOf(oper)).size()); });
}

int TF_OperationGetAttrNameLength(TF_Operation* oper, int i) {
  int length = -1;
  Guard(nullptr, [&] { length = static_cast<int>(AttrNameAt(oper, i).size()); });
  return length;
}

void TF_OperationGetAttrName(TF_Operation* oper, int i, char* output, TF_Status* status) {
  Guard(status, [&] { std::ranges::copy(AttrNameAt(oper, i), &Require(output, "output")); });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* attr_name,
                                            TF_Status* status) {
  return Guard(status, [&] {
    const AttrValue value = AttrOf(oper, attr_name);
    return TF_AttrMetadata{IsList(value.kind()), value.length(), ToAttrType(value.kind()),
                           TotalSize(value)};
  });
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* attr_name, void* value,
                               size_t max_length, TF_Status* status) {
  Guard(status, [&] {
    RequireBytes(value, max_length, "value");
    Read<std::string>(oper, attr_name).copy(static_cast<char*>(value), max_length);
  });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* attr_name, void** values,
                                   size_t* lengths, int max_values, void* storage,
                                   size_t storage_size, TF_Status* status) {
  Guard(status, [&] {
    const auto list = Read<std::vector<std::string>>(oper, attr_name);
    size_t room = RequireBytes(storage, storage_size, "storage").size();
    Write(list, lengths, max_values, [](const std::string& text) { return text.size(); });
    Write(list, values, max_values, [&](const std::string& text) {
      Check(text.size() <= room, "{} bytes of storage are too few", storage_size);
      char* place = static_cast<char*>(storage) + (storage_size - room);
      room -= text.copy(place, text.size());
      return place;
    });
  });
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* attr_name, int64_t* value,
                            TF_Status* status) {
  Guard(status, [&] { Require(value, "value") = Read<int64_t>(oper, attr_name); });
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* attr_name, int64_t* values,
                                int max_values, TF_Status* status) {
  Guard(status, [&] { Write(Read<Dims>(oper, attr_name), values, max_values); });
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* attr_name, float* value,
                              TF_Status* status) {
  Guard(status, [&] { Require(value, "value") = Read<float>(oper, attr_name); });
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* attr_name, float* values,
                                  int max_values, TF_Status* status) {
  Guard(status, [&] { Write(Read<std::vector<float>>(oper, attr_name), values, max_values); });
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* attr_name, unsigned char* value,
                             TF_Status* status) {
  Guard(status, [&] { Require(value, "value") = Read<bool>(oper, attr_name) ? 1 : 0; });
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* attr_name, unsigned char* values,
                                 int max_values, TF_Status* status) {
  Guard(status, [&] { Write(Read<std::vector<bool>>(oper, attr_name), values, max_values); });
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* attr_name, TF_DataType* value,
                             TF_Status* status) {
  Guard(status, [&] { Require(value, "value") = ToDataType(Read<DType>(oper, attr_name)); });
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* attr_name, TF_DataType* values,
                                 int max_values, TF_Status* status) {
  Guard(status,
        [&] { Write(Read<std::vector<DType>>(oper, attr_name), values, max_values, ToDataType); });
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* attr_name, int64_t* value,
                              int num_dims, TF_Status* status) {
  Guard(status, [&] { Write(Read<Shape>(oper, attr_name).dims(), value, std::max(num_dims, 0)); });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* attr_name, int64_t** dims,
                                  int* num_dims, int num_shapes, int64_t* storage, int storage_size,
                                  TF_Status* status) {
  Guard(status, [&] {
    const auto list = Read<std::vector<Shape>>(oper, attr_name);
    std::span<int64_t> room = RequireArray(storage, storage_size, "storage");
    Write(list, num_dims, num_shapes, [](const Shape& shape) { return shape.rank(); });
    Write(list, dims, num_shapes, [&](const Shape& shape) {
      Check(shape.dims().size() <= room.size(), "storage for {} dims is too little", storage_size);
      std::ranges::copy(shape.dims(), room.begin());
      return std::exchange(room, room.subspan(shape.dims().size())).data();
    });
  });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* attr_name,
                                         TF_Buffer* value, TF_Status* status) {
  Guard(status, [&] { FillBuffer(value, SerializeShape(Read<Shape>(oper, attr_name))); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* attr_name,
                                             TF_Buffer** values, int max_values,
                                             TF_Status* status) {
  Guard(status, [&] {
    Write(Read<std::vector<Shape>>(oper, attr_name), values, max_values,
          [](const Shape& shape) { return ToBuffer(SerializeShape(shape)); });
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* attr_name, TF_Tensor** value,
                               TF_Status* status) {
  Guard(status, [&] {
    Require(value, "value") = nullptr;
    *value = CopyOut(Read<Tensor>(oper, attr_name));
  });
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* attr_name, TF_Tensor** values,
                                   int max_values, TF_Status* status) {
  Guard(status,
        [&] { Write(Read<std::vector<Tensor>>(oper, attr_name), values, max_values, CopyOut); });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* attr_name,
                                   TF_Buffer* output_attr_value, TF_Status* status) {
  Guard(status, [&] {
    proto::AttrValue message;
    ToProto(AttrOf(oper, attr_name), &message);
    FillBuffer(output_attr_value, Serialize(message));
  });
}
