#pragma once

#include <optional>

#include "runtime/table/op_context.h"

namespace capstan {

// Amounts before and after each axis, or kUnknownDim.
struct Margins {
  // Reads a [rank, 2] input with no negative element. `rank` may be unknown.
  static Margins From(const ShapeContext& c, int input, int64_t rank);

  int rank() const { return static_cast<int>(before.size()); }
  // The size of an axis of `dim` with its margins added, and with them removed.
  int64_t Grow(int axis, int64_t dim) const;
  int64_t Shrink(int axis, int64_t dim) const;
  Shape Grow(const Shape& shape) const;
  Shape Shrink(const Shape& shape) const;

  Dims before;
  Dims after;
  bool has_rank = true;
};

// `x` with margins of `value`, or of zeros if that is absent; and `x` without its margins.
Tensor Padded(const Tensor& x, const Margins& margins, const Tensor& value = {});
Tensor Cropped(const Tensor& x, const Margins& margins);

}  // namespace capstan
