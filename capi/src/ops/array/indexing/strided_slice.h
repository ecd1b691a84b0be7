#pragma once

#include "cpu/copy/strided.h"
#include "runtime/table/op_context.h"

// The attrs that every strided-slice op ends with, for its signature.
#define CAPSTAN_SLICE_MASKS                                                         \
  "begin_mask: int = 0, end_mask: int = 0, ellipsis_mask: int = 0, new_axis_mask: " \
  "int = 0, shrink_axis_mask: int = 0"

namespace capstan {

// What begin, end, strides and the five masks select from a tensor, as far as that is known.
class StridedSlice {
 public:
  // Checks and reads the op's masks, and its three inputs that start at `begin_input`.
  StridedSlice(const ShapeContext& c, const Shape& whole, int begin_input);

  const Shape& shape() const { return shape_; }
  // Fails unless `value` broadcasts to the slice.
  void CheckAssignable(const Tensor& value) const;

  // For kernels. `whole` has the shape that the constructor was given.
  cpu::Strided In(const Tensor& whole) const;
  void Assign(const Tensor& value, const Tensor& whole) const;

 private:
  Shape shape_;
  Dims begins_;    // For each axis of the whole.
  Dims sources_;   // For each axis of the slice: the axis of the whole, or -1 for a new one.
  Dims spacings_;  // Likewise.
};

}  // namespace capstan
