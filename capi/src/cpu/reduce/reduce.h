#pragma once

#include <cstdint>

#include "core/tensor.h"

namespace capstan::cpu {

// How two values become one. The extremes propagate NaN; on bools they are "or" and "and".
enum class Combiner : uint8_t { kSum, kProduct, kMax, kMin, kAssign, kSubtract, kDivide };

// A row-major array seen as three dimensions, of which an op works along the middle one.
struct AxisSplit {
  // The middle is axes [begin, end).
  static AxisSplit Of(const Dims& dims, int begin, int end);
  static AxisSplit Of(const Dims& dims, int axis) { return Of(dims, axis, axis + 1); }

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// The scalar that combining with changes nothing: for the extremes of floats, an infinity.
Tensor IdentityOf(Combiner combiner, DType dtype);

// The same, with the largest finite magnitude in place of an infinity.
Tensor FiniteIdentityOf(Combiner combiner, DType dtype);

// Unsigned in place of int32 and int64: its sums and products wrap around, with the same bits.
inline DType WrappingTypeOf(DType dtype) {
  if (dtype == DType::kInt32) return DType::kUInt32;
  return dtype == DType::kInt64 ? DType::kUInt64 : dtype;
}

// Reduces the axes for which `reduced` is not 0 by a sum, product or extreme, into `out`, whose
// dtype is a wide one or bool. A real `in` may have another, and is converted as it is read. Terms
// combine as a tree that depends on the shape only, so sums are accurate and the same for any
// number of threads.
void Reduce(Combiner combiner, const Tensor& in, const Dims& reduced, const Tensor& out);

// The first position of the extreme along the middle axis, which is not empty. NaNs are skipped.
void FindExtremes(Combiner combiner, const Tensor& in, AxisSplit split, int64_t* positions);

}  // namespace capstan::cpu
