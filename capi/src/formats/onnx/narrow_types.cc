#include "formats/onnx/narrow_types.h"

#include <array>
#include <cmath>

namespace capstan::onnx {
namespace {

float FromParts(int code, int exponent_bits, int fraction_bits, int bias) {
  const int fraction = code & ((1 << fraction_bits) - 1);
  const int exponent = (code >> fraction_bits) & ((1 << exponent_bits) - 1);
  const int significand = exponent == 0 ? 2 * fraction : fraction + (1 << fraction_bits);
  const float size = std::ldexp(static_cast<float>(significand), exponent - bias - fraction_bits);
  return (code >> (exponent_bits + fraction_bits)) != 0 ? -size : size;
}

float NumberFor(ElementType type, int code) {
  const int magnitude = code & 0x7F;
  switch (type) {
    case ElementType::kInt4:
      return static_cast<float>((code ^ 8) - 8);
    case ElementType::kInt2:
      return static_cast<float>((code ^ 2) - 2);
    case ElementType::kFloat4E2M1:
      return FromParts(code, 2, 1, 1);
    case ElementType::kFloat8E8M0:
      return code == 0xFF ? NAN : std::ldexp(1.0f, code - 127);
    case ElementType::kFloat8E4M3FN:
      return magnitude == 0x7F ? NAN : FromParts(code, 4, 3, 7);
    case ElementType::kFloat8E4M3FNUZ:
      return code == 0x80 ? NAN : FromParts(code, 4, 3, 8);
    case ElementType::kFloat8E5M2FNUZ:
      return code == 0x80 ? NAN : FromParts(code, 5, 2, 16);
    case ElementType::kFloat8E5M2:
      if (magnitude < 0x7C) return FromParts(code, 5, 2, 15);
      return magnitude > 0x7C ? NAN : std::copysign(INFINITY, FromParts(code, 5, 2, 15));
    default:
      return static_cast<float>(code);
  }
}

// The first element is in a byte's lowest bits.
template <typename T>
Tensor Unpacked(const StoredTensor& stored) {
  const int bits = BitsOf(stored.type);
  const int mask = (1 << bits) - 1;
  std::array<T, 256> numbers = {};
  for (int code = 0; code <= mask; ++code) {
    numbers[code] = static_cast<T>(NumberFor(stored.type, code));
  }
  Tensor wide = Tensor::Allocate(kDTypeOf<T>, stored.dims);
  const uint8_t* packed = stored.value.data<uint8_t>();
  int64_t bit = 0;
  for (T& element : wide.elements<T>()) {
    element = numbers[(packed[bit / 8] >> (bit % 8)) & mask];
    bit += bits;
  }
  return wide;
}

}  // namespace

DType WideDTypeOf(ElementType type) {
  if (FindDType(type) != DType::kInvalid || BitsOf(type) == 0) return DTypeOf(type);
  if (type == ElementType::kInt4 || type == ElementType::kInt2) return DType::kInt8;
  if (type == ElementType::kUInt4 || type == ElementType::kUInt2) return DType::kUInt8;
  return DType::kFloat32;
}

Tensor Widened(const StoredTensor& stored) {
  switch (WideDTypeOf(stored.type)) {
    case DType::kInt8:
      return Unpacked<int8_t>(stored);
    case DType::kUInt8:
      return Unpacked<uint8_t>(stored);
    default:
      return Unpacked<float>(stored);
  }
}

}  // namespace capstan::onnx
