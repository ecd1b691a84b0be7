#include "formats/onnx/tensor_reader.h"

#include <algorithm>

#include "core/tstring.h"
#include "formats/onnx/field_numbers.h"

namespace capstan::onnx {
namespace {

// Where a tensor's elements are, if not in the field for their type.
struct DataPlace {
  std::optional<FieldReader> raw;
  bool is_external = false;
  ExternalData::Entries entries;
};

void ReadDims(const FieldReader& field, Dims& dims) {
  field.ForEachNumber(WireType::kVarint, [&](uint64_t length) {
    Check(length <= INT64_MAX, "a tensor has the dimension {}", static_cast<int64_t>(length));
    Check(dims.size() < kMaxRank, "a tensor has more than {} dimensions", kMaxRank);
    dims.push_back(static_cast<int64_t>(length));
  });
}

void ReadEntry(FieldReader field, ExternalData::Entries& entries) {
  std::string key;
  std::string value;
  while (field.Next()) {
    if (field.number() == EntryField::kKey) key = field.Text();
    if (field.number() == EntryField::kValue) value = field.Text();
  }
  if (key == "location" || key == "offset" || key == "length") entries[key] = std::move(value);
}

DataPlace ReadHeader(FieldReader field, StoredTensor& stored) {
  DataPlace place;
  while (field.Next()) {
    switch (field.number()) {
      case TensorField::kDims:
        ReadDims(field, stored.dims);
        break;
      case TensorField::kType:
        stored.type = static_cast<ElementType>(field.Int());
        break;
      case TensorField::kName:
        stored.name = field.Text();
        break;
      case TensorField::kRaw:
        place.raw = field;
        break;
      case TensorField::kExternalEntries:
        ReadEntry(field.Message(), place.entries);
        break;
      case TensorField::kIsExternal:
        place.is_external = field.Int() != 0;
        break;
      case TensorField::kSegment:
        Fail(Code::kUnimplemented, "a tensor is stored in segments");
      case TensorField::kFloats:
      case TensorField::kInt32s:
      case TensorField::kTexts:
      case TensorField::kInt64s:
      case TensorField::kDoubles:
      case TensorField::kUInt64s:
        break;
      default:
        field.KeepIn(stored.rest);
    }
  }
  return place;
}

std::pair<uint32_t, WireType> FieldOfNumbers(DType dtype) {
  switch (RealPartOf(dtype)) {
    case DType::kFloat32:
      return {TensorField::kFloats, WireType::kFixed32};
    case DType::kFloat64:
      return {TensorField::kDoubles, WireType::kFixed64};
    case DType::kInt64:
      return {TensorField::kInt64s, WireType::kVarint};
    case DType::kUInt32:
    case DType::kUInt64:
      return {TensorField::kUInt64s, WireType::kVarint};
    default:
      return {TensorField::kInt32s, WireType::kVarint};
  }
}

void ReadNumbers(FieldReader field, const Tensor& tensor) {
  const auto [number, wire_type] = FieldOfNumbers(tensor.dtype());
  const size_t width = SizeOf(RealPartOf(tensor.dtype()));
  size_t filled = 0;
  const auto claim = [&](size_t bytes) {
    Check(bytes <= tensor.bytes() - filled, "it has more elements than its shape");
    return tensor.data<char>() + std::exchange(filled, filled + bytes);
  };
  while (field.Next()) {
    if (field.number() != number) continue;
    if (field.is_packed() && wire_type != WireType::kVarint) {
      field.ReadBytes(claim(field.length()));
    } else {
      field.ForEachNumber(wire_type,
                          [&](uint64_t bits) { std::memcpy(claim(width), &bits, width); });
    }
  }
  Check(filled == tensor.bytes(), "it has fewer elements than its shape");
}

void ReadTexts(FieldReader field, const Tensor& tensor) {
  int64_t count = 0;
  while (field.Next()) {
    if (field.number() != TensorField::kTexts) continue;
    Check(count < tensor.size(), "it has more elements than its shape");
    tensor.data<TString>()[count++] = field.Text();
  }
  Check(count == tensor.size(), "it has fewer elements than its shape");
}

Tensor ReadData(const FieldReader& message, const StoredTensor& stored, const DataPlace& place,
                ExternalData& external) {
  DType dtype = FindDType(stored.type);
  Shape shape = stored.dims;
  if (dtype == DType::kInvalid) {
    Check(BitsOf(stored.type) > 0, "its element type is {}, which is unknown", stored.type);
    dtype = DType::kUInt8;
    shape = {CheckedAdd(CheckedMultiply(shape.NumElements(), BitsOf(stored.type)), 7) / 8};
  }
  const bool has_raw = place.raw && place.raw->length() > 0;
  Check(dtype != DType::kString || (!has_raw && !place.is_external), "its strings are raw bytes");
  if (place.is_external) return external.Read(place.entries, dtype, shape);
  if (has_raw) {
    const int64_t size = CheckedMultiply(shape.NumElements(), static_cast<int64_t>(SizeOf(dtype)));
    Check(size == place.raw->length(), "{}{} needs {} bytes, and it has {}", stored.type,
          stored.dims, size, place.raw->length());
  } else {
    Check(shape.NumElements() <= message.bytes_left(), "it has fewer elements than {}{}",
          stored.type, stored.dims);
  }
  Tensor tensor = Tensor::Allocate(dtype, shape);
  if (has_raw) {
    place.raw->ReadBytes(tensor.data<char>());
  } else if (dtype == DType::kString) {
    ReadTexts(message, tensor);
  } else {
    ReadNumbers(message, tensor);
  }
  return tensor;
}

// Indices are either positions in the flattened tensor, or a row of coordinates for each value.
int64_t PositionOf(const Tensor& indices, int64_t i, const Shape& shape) {
  const Dims limits = indices.rank() == 1 ? Dims{shape.NumElements()} : shape.dims();
  int64_t position = 0;
  for (size_t axis = 0; axis < limits.size(); ++axis) {
    const int64_t index = indices.data<int64_t>()[i * limits.size() + axis];
    Check(index >= 0 && index < limits[axis], "a sparse tensor of shape {} has the index {}", shape,
          index);
    position = position * limits[axis] + index;
  }
  return position;
}

}  // namespace

StoredTensor ReadTensor(const FieldReader& message, ExternalData& external) {
  StoredTensor stored;
  const DataPlace place = ReadHeader(message, stored);
  try {
    stored.value = ReadData(message, stored, place, external);
  } catch (Error& error) {
    error.Prefix(fmt::format("tensor '{}'", stored.name));
    throw;
  }
  if (stored.type == ElementType::kBool) {
    for (uint8_t& byte : stored.value.elements<uint8_t>()) byte = byte != 0 ? 1 : 0;
  }
  return stored;
}

StoredTensor ReadSparseTensor(FieldReader message, ExternalData& external) {
  StoredTensor stored;
  Tensor indices;
  Dims dims;
  while (message.Next()) {
    switch (message.number()) {
      case SparseField::kValues:
        stored = ReadTensor(message.Message(), external);
        break;
      case SparseField::kIndices:
        indices = ReadTensor(message.Message(), external).value;
        break;
      case SparseField::kDims:
        ReadDims(message, dims);
        break;
      default:
        break;
    }
  }
  const Tensor values = stored.value;
  Check(values && indices && kPlain.Contains(FindDType(stored.type)) &&
            indices.dtype() == DType::kInt64 &&
            (indices.shape() == Shape{values.size()} ||
             indices.shape() == Shape{values.size(), std::ssize(dims)}),
        "the sparse tensor '{}' does not have numbers with an int64 index for each", stored.name);
  const Shape shape = dims;
  const auto width = static_cast<int64_t>(SizeOf(values.dtype()));
  message.source().Charge(CheckedMultiply(shape.NumElements(), width));
  stored.dims = dims;
  stored.value = Tensor::Zeros(values.dtype(), shape);
  for (int64_t i = 0; i < values.size(); ++i) {
    std::memcpy(stored.value.data<char>() + PositionOf(indices, i, shape) * width,
                values.data<char>() + i * width, width);
  }
  return stored;
}

}  // namespace capstan::onnx
