#pragma once

#include "runtime/variant.h"

// What lists, optionals and tensor arrays do with the tensors that they hold.

namespace capstan {

// A variant that holds tensors, which may be variants in turn.
class Container : public Variant {
 public:
  virtual int nesting() const = 0;
};

// The nesting of a container that holds `element`. It is limited, since freeing one recurses.
int NestingAround(const Tensor& element);

// These run at once, whatever the current frame.
Tensor ZerosLikeElement(const Tensor& element);
Tensor AddElements(const Tensor& a, const Tensor& b);

// Fails unless `shape` is fully known. A variant's zero is an open list: see TensorList.
Tensor ZeroElement(DType dtype, const Shape& shape);

// What two descriptions of the elements' shape say together. Fails if they conflict.
Shape MergeElementShapes(const Shape& a, const Shape& b);

// Views of a tensor along its first axis.
Tensor RowOf(const Tensor& tensor, int64_t row);
Tensors SplitRows(const Tensor& tensor, const Dims& lengths);

// Copies `element`, which must have a row's shape, into a tensor that nothing else reads yet.
void PutRow(const Tensor& stacked, int64_t row, const Tensor& element);

// The parts joined along their first axis, and then their lengths. `row_shape` is what is known of
// the other axes.
Tensors ConcatRows(DType dtype, Shape row_shape, TensorSpan parts);

}  // namespace capstan
