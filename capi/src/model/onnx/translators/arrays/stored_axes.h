#pragma once

#include "model/onnx/translators/arrays/extent.h"

// Working on a value in the order in which its axes are stored.

namespace capstan::onnx {

// [begin, end).
Dims AxesBetween(int begin, int end);
// Each of `axes` in [0, rank). Fails if one is out of range or listed twice.
Dims DistinctAxes(const Dims& axes, int rank);
Dims StoredAxesOf(const Value& x, const Dims& axes);
// A list with an entry for each of the graph's axes, in the order of the stored ones.
Extents InStoredOrder(const Value& x, const Extents& for_each_axis);

// The same value, stored so that its stored axes are the graph's `axes`.
Value StoredAs(const Value& x, const Dims& axes);
// The same value, stored with `axis` last.
Value WithAxisLast(const Value& x, int64_t axis);
// The result of an op on x.stored() that put `count` axes in the place of each of `axes`, which are
// the graph's and not negative.
Value WithAxesReplaced(const Value& x, const Dims& axes, int count, Tensor stored);

// As Reshape, with no Transpose where the axes that merge are stored side by side.
Value Regrouped(const Value& x, const Extents& shape);

// For an op that only moves the elements of input 0, which keep their narrow type.
template <Value (*kTranslate)(const NodeCall&)>
Value KeepingElementType(const NodeCall& n) {
  return kTranslate(n).WithElementType(n.value(0).element_type());
}

// Zero, false or the empty string.
Tensor BlankElement(DType dtype);

}  // namespace capstan::onnx
