#include "cpu/elementwise/convert.h"

#include <Eigen/Core>
#include <cmath>
#include <limits>

#include "core/dispatch.h"
#include "cpu/elementwise/loop_table.h"

namespace capstan {

template <>
inline constexpr DType kDTypeOf<Eigen::half> = DType::kFloat16;
template <>
inline constexpr DType kDTypeOf<Eigen::bfloat16> = DType::kBFloat16;

namespace cpu {
namespace {

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

// C++ leaves a float that an integer cannot hold undefined. This gives what x86 does, as
// TensorFlow's kernels do: the lowest value, and for narrow and unsigned types its low bits.
template <typename To, typename From>
To FloatToInteger(From value) {
  using Wide = std::conditional_t<sizeof(To) < 4 || std::is_same_v<To, int32_t>, int32_t, int64_t>;
  constexpr Wide kLowest = std::numeric_limits<Wide>::min();
  constexpr From kLimit = -static_cast<From>(kLowest);
  if (std::is_same_v<To, uint64_t> && value >= kLimit && value < 2 * kLimit) {
    return static_cast<To>(value);
  }
  return static_cast<To>(std::abs(value) < kLimit ? static_cast<Wide>(value) : kLowest);
}

template <typename To, typename From>
To ConvertOne(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return ConvertOne<To>(static_cast<float>(value));
  } else if constexpr (kIsComplex<From> && !kIsComplex<To>) {
    return ConvertOne<To>(value.real());
  } else if constexpr (kIsComplex<To> && !kIsComplex<From>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && kInteger.Contains(kDTypeOf<To>)) {
    return FloatToInteger<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Body>
void DispatchPlain(DType dtype, Body&& body) {
  Dispatch<float, double, int32_t, int64_t, bool, Eigen::half, Eigen::bfloat16, int8_t, int16_t,
           uint8_t, uint16_t, uint32_t, uint64_t, Complex64, Complex128>(dtype, body);
}

}  // namespace

void Convert(DType from, const void* in, DType to, void* out, int64_t count) {
  constexpr int64_t kWorthVectors = 8;
  if (const LoopFn loop = count >= kWorthVectors ? FindConversionLoop(from, to) : nullptr) {
    loop(&in, 0, out, count);
    return;
  }
  DispatchPlain(from, [&]<typename From>() {
    DispatchPlain(to, [&]<typename To>() {
      const auto* source = static_cast<const From*>(in);
      auto* target = static_cast<To*>(out);
      const int64_t size = count;
      for (int64_t i = 0; i < size; ++i) target[i] = ConvertOne<To>(source[i]);
    });
  });
}

DType WideTypeOf(DType dtype) {
  if (dtype == DType::kFloat16 || dtype == DType::kBFloat16) return DType::kFloat32;
  if (dtype == DType::kUInt32) return DType::kInt64;
  return kInteger.Contains(dtype) && SizeOf(dtype) < 4 ? DType::kInt32 : dtype;
}

}  // namespace cpu
}  // namespace capstan
