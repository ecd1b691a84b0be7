#include "formats/tensorflow/tensor_proto.h"

#include <algorithm>
#include <cstring>

#include "core/tstring.h"
#include "platform/memory.h"

namespace capstan {
namespace {

constexpr int kRefOffset = proto::DT_FLOAT_REF - proto::DT_FLOAT;
// From here on, a tensor of zeros is worth a mapping of its own.
constexpr int64_t kMappedElements = 1 << 20;
// Address space is not free without bound, least of all under an emulator.
constexpr size_t kMostMappedBytes = size_t{256} << 30;

// Zeros that take no memory, since nothing writes to an external tensor.
class ZeroPages : public Object {
 public:
  explicit ZeroPages(size_t bytes)
      : bytes_(bytes), data_(bytes <= kMostMappedBytes ? MapZeros(bytes) : nullptr) {
    if (data_ == nullptr) Fail(Code::kResourceExhausted, "cannot map {} bytes of zeros", bytes);
  }
  ~ZeroPages() override { Unmap(data_, bytes_); }

  void* data() const { return data_; }

 private:
  size_t bytes_;
  void* data_;
};

template <typename Field>
std::string_view BytesOf(const Field& field) {
  return {reinterpret_cast<const char*>(field.data()), field.size() * sizeof(*field.data())};
}

// The elements that the message lists, laid out as a tensor's.
std::string_view ListedElements(const proto::TensorProto& tensor, DType dtype, std::string& store) {
  switch (dtype) {
    case DType::kFloat32:
      return BytesOf(tensor.float_val());
    case DType::kFloat64:
      return BytesOf(tensor.double_val());
    case DType::kComplex64:
      return BytesOf(tensor.scomplex_val());
    case DType::kComplex128:
      return BytesOf(tensor.dcomplex_val());
    case DType::kInt64:
      return BytesOf(tensor.int64_val());
    case DType::kUInt32:
      return BytesOf(tensor.uint32_val());
    case DType::kUInt64:
      return BytesOf(tensor.uint64_val());
    case DType::kBool:
      return BytesOf(tensor.bool_val());
    default:
      for (const int32_t value : kFloating.Contains(dtype) ? tensor.half_val() : tensor.int_val()) {
        store.append(reinterpret_cast<const char*>(&value), SizeOf(dtype));
      }
      return store;
  }
}

Tensor PlainFromList(const proto::TensorProto& message, DType dtype, const Shape& shape,
                     FillBudget& budget) {
  std::string store;
  const std::string_view listed = ListedElements(message, dtype, store);
  const size_t width = SizeOf(dtype);
  const int64_t size = shape.NumElements();
  const int64_t given = std::min(size, static_cast<int64_t>(listed.size() / width));
  // Shape rules copy integer constants, so only the others are free.
  if (size >= kMappedElements && kInexact.Contains(dtype) &&
      listed.find_first_not_of('\0') == std::string_view::npos) {
    const auto pages = New<ZeroPages>(CheckedMultiply(size, static_cast<int64_t>(width)));
    return Tensor::External(dtype, shape, pages->data(), pages);
  }
  budget.Spend(size - given, width);
  if (given == 0) return Tensor::Zeros(dtype, shape);

  Tensor tensor = Tensor::Allocate(dtype, shape);
  std::memcpy(tensor.raw(), listed.data(), given * width);
  char* last = tensor.data<char>() + (given - 1) * width;
  const size_t total = (size - given + 1) * width;
  for (size_t filled = width; filled < total; filled *= 2) {
    std::memcpy(last + filled, last, std::min(filled, total - filled));
  }
  return tensor;
}

Tensor StringsFromList(const proto::TensorProto& message, const Shape& shape, FillBudget& budget) {
  const auto& listed = message.string_val();
  const int64_t size = shape.NumElements();
  const int64_t given = std::min<int64_t>(size, listed.size());
  const std::string_view last =
      given > 0 ? listed[static_cast<int>(given) - 1] : std::string_view();
  budget.Spend(size - given, sizeof(TString) + last.size());
  Tensor tensor = Tensor::Allocate(DType::kString, shape);
  for (int64_t i = 0; i < size; ++i) {
    tensor.data<TString>()[i] = i < given ? listed[static_cast<int>(i)] : last;
  }
  return tensor;
}

// The content is every length as a varint, and then every string.
Tensor StringsFromContent(std::string_view content, const Shape& shape) {
  Check(std::cmp_less_equal(shape.NumElements(), content.size()),
        "{} bytes cannot hold strings of shape {}", content.size(), shape);
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(content.data()),
                                                static_cast<int>(content.size()));
  std::vector<uint32_t> lengths(shape.NumElements());
  for (uint32_t& length : lengths) Check(stream.ReadVarint32(&length), "a string has no length");
  content.remove_prefix(stream.CurrentPosition());
  Tensor tensor = Tensor::Allocate(DType::kString, shape);
  for (size_t i = 0; i < lengths.size(); ++i) {
    Check(lengths[i] <= content.size(), "string {} runs past the end of the tensor", i);
    tensor.data<TString>()[i] = content.substr(0, lengths[i]);
    content.remove_prefix(lengths[i]);
  }
  return tensor;
}

template <typename T>
void AddParts(const Tensor& tensor, google::protobuf::RepeatedField<T>* field) {
  field->Add(tensor.data<T>(), tensor.data<T>() + SizeOf(tensor.dtype()) / sizeof(T));
}

void ListFirstElement(const Tensor& tensor, proto::TensorProto* out) {
  switch (tensor.dtype()) {
    case DType::kFloat32:
      return AddParts(tensor, out->mutable_float_val());
    case DType::kFloat64:
      return AddParts(tensor, out->mutable_double_val());
    case DType::kComplex64:
      return AddParts(tensor, out->mutable_scomplex_val());
    case DType::kComplex128:
      return AddParts(tensor, out->mutable_dcomplex_val());
    case DType::kInt64:
      return AddParts(tensor, out->mutable_int64_val());
    case DType::kUInt32:
      return AddParts(tensor, out->mutable_uint32_val());
    case DType::kUInt64:
      return AddParts(tensor, out->mutable_uint64_val());
    case DType::kBool:
      return out->add_bool_val(*tensor.data<uint8_t>() != 0);
    case DType::kFloat16:
    case DType::kBFloat16:
      return out->add_half_val(*tensor.data<uint16_t>());
    default:
      return out->add_int_val(static_cast<int32_t>(tensor.View(tensor.dtype(), {}, 0).ToInt()));
  }
}

void CheckStorable(DType dtype) {
  if (kHandle.Contains(dtype)) Fail(Code::kUnimplemented, "a {} tensor has no stored form", dtype);
}

proto::FullTypeId FullTypeOf(DType dtype) {
  static constexpr std::pair<DType, proto::FullTypeId> kIds[] = {
      {DType::kBool, proto::TFT_BOOL},           {DType::kUInt8, proto::TFT_UINT8},
      {DType::kUInt16, proto::TFT_UINT16},       {DType::kUInt32, proto::TFT_UINT32},
      {DType::kUInt64, proto::TFT_UINT64},       {DType::kInt8, proto::TFT_INT8},
      {DType::kInt16, proto::TFT_INT16},         {DType::kInt32, proto::TFT_INT32},
      {DType::kInt64, proto::TFT_INT64},         {DType::kFloat16, proto::TFT_HALF},
      {DType::kFloat32, proto::TFT_FLOAT},       {DType::kFloat64, proto::TFT_DOUBLE},
      {DType::kComplex64, proto::TFT_COMPLEX64}, {DType::kComplex128, proto::TFT_COMPLEX128},
      {DType::kString, proto::TFT_STRING},       {DType::kBFloat16, proto::TFT_BFLOAT16}};
  for (const auto& [candidate, id] : kIds) {
    if (candidate == dtype) return id;
  }
  return proto::TFT_LEGACY_VARIANT;
}

}  // namespace

void FillBudget::Spend(int64_t elements, size_t bytes_each) {
  if (std::cmp_greater(elements, left_ / bytes_each)) {
    Fail(Code::kResourceExhausted,
         "a constant repeats an element {} times, and such constants may take {} MiB in all",
         elements, kLimit >> 20);
  }
  left_ -= elements * bytes_each;
}

DType FromProto(proto::DataType dtype) {
  return DTypeFromCode(IsRefType(dtype) ? dtype - kRefOffset : dtype);
}

Shape FromProto(const proto::TensorShapeProto& shape) {
  if (shape.unknown_rank()) return Shape::Unknown();
  Check(shape.dim_size() <= kMaxRank, "rank {} is above the limit of {}", shape.dim_size(),
        kMaxRank);
  Dims dims;
  for (const auto& dim : shape.dim()) {
    Check(dim.size() >= kUnknownDim, "a shape has the dimension {}", dim.size());
    dims.push_back(dim.size());
  }
  return dims;
}

void ToProto(const Shape& shape, proto::TensorShapeProto* out) {
  out->Clear();
  out->set_unknown_rank(!shape.has_rank());
  for (const int64_t size : shape.dims()) out->add_dim()->set_size(size);
}

Tensor FromProto(const proto::TensorProto& tensor, FillBudget& budget) {
  const DType dtype = FromProto(tensor.dtype());
  const Shape shape = FromProto(tensor.tensor_shape());
  // A saved dataset names its shuffle's generator so. As in TensorFlow, it now refers to nothing.
  if (dtype == DType::kResource && shape.IsScalar()) return Tensor::Allocate(dtype, shape);
  CheckStorable(dtype);
  Check(shape.IsFullyKnown(), "a tensor has the incomplete shape {}", shape);
  const std::string& content = tensor.tensor_content();
  if (dtype == DType::kString) {
    return content.empty() ? StringsFromList(tensor, shape, budget)
                           : StringsFromContent(content, shape);
  }
  if (content.empty()) return PlainFromList(tensor, dtype, shape, budget);
  Check(content.size() % SizeOf(dtype) == 0 &&
            std::cmp_equal(content.size() / SizeOf(dtype), shape.NumElements()),
        "a tensor of {}{} has {} bytes of content", dtype, shape, content.size());
  Tensor result = Tensor::Copy(dtype, shape, content.data());
  if (dtype == DType::kBool) {
    for (uint8_t& byte : result.elements<uint8_t>()) byte = byte != 0;
  }
  return result;
}

void ToProto(const Tensor& tensor, proto::TensorProto* out) {
  const bool is_dead_handle = tensor.dtype() == DType::kResource && tensor.rank() == 0 &&
                              tensor.has_data() && tensor.As<HandleTarget>() == nullptr;
  if (!is_dead_handle) CheckStorable(tensor.dtype());
  Check(tensor.has_data(), "{} has no value to store", tensor);
  out->Clear();
  out->set_dtype(ToProto(tensor.dtype()));
  ToProto(tensor.shape(), out->mutable_tensor_shape());
  if (tensor.dtype() == DType::kString) {
    for (const TString& text : tensor.elements<TString>()) {
      out->add_string_val(std::string(text.view()));
    }
  } else if (tensor.size() == 1 && !is_dead_handle) {
    ListFirstElement(tensor, out);
  } else if (tensor.size() > 1) {
    const std::string_view bytes(tensor.data<char>(), tensor.bytes());
    // Other repeats are written out, so that no file of ours can exceed a FillBudget.
    const bool is_free = tensor.size() >= kMappedElements && kInexact.Contains(tensor.dtype()) &&
                         bytes.find_first_not_of('\0') == std::string_view::npos;
    is_free ? ListFirstElement(tensor, out) : out->set_tensor_content(bytes.data(), bytes.size());
  }
}

Ref<const HandleData> FromProto(const proto::HandleData& handle) {
  if (!handle.is_set() || handle.shape_and_type().empty()) return nullptr;
  std::vector<TensorType> types;
  for (const auto& held : handle.shape_and_type()) {
    types.push_back({FromProto(held.dtype()), FromProto(held.shape())});
  }
  return New<HandleData>(std::move(types));
}

void HandleDataToProto(const TensorType& type, proto::HandleData* out) {
  out->Clear();
  if (!type.handle) return;
  out->set_is_set(true);
  for (const TensorType& held : type.handle->types) {
    auto* entry = out->add_shape_and_type();
    entry->set_dtype(ToProto(held.dtype));
    ToProto(held.shape, entry->mutable_shape());
    if (type.dtype == DType::kVariant && type.handle->types.size() == 1) {
      entry->mutable_type()->set_type_id(proto::TFT_ARRAY);
      proto::FullTypeDef* element = entry->mutable_type()->add_args();
      element->set_type_id(proto::TFT_TENSOR);
      element->add_args()->set_type_id(FullTypeOf(held.dtype));
    }
  }
}

}  // namespace capstan
