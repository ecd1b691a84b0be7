#pragma once

#include "model/onnx/node_call.h"

// Checks and small changes of shape that the translators of sequence models share.

namespace capstan::onnx {

// The input, which must fit `shape`. It is absent if it was left out and is not `required`.
Tensor ShapedInput(const NodeCall& n, size_t input, std::string_view name, const Shape& shape,
                   bool required = true);
// Fails unless broadcasting can make `from` into `to`.
void CheckBroadcastsTo(const Shape& from, const Shape& to, std::string_view name);

// As int32. They must be from 0 to `most`, an int32 scalar, which is checked when the model runs.
Tensor CheckedLengths(const Tensor& lengths, const Tensor& most, std::string_view name);
// For an attribute whose other values are not implemented.
void RequireDefault(bool is_default, std::string_view attribute);

// Whether the last `count` axes are stored where the graph has them.
bool KeepsLastAxes(const Value& x, int count);

// `x`, known to have that shape. What a trace cannot tell is checked when it runs.
Tensor WithShape(const Tensor& x, const Shape& shape);
// `lengths` are int32 scalars.
Tensor ReshapeToLengths(const Tensor& x, const Tensors& lengths);
// One of the lengths may be -1, for the rest.
Tensors SplitAlong(const Tensor& x, int axis, const Dims& lengths);
Tensor JoinAlong(Tensors parts, int axis);
// The int32 numbers below `count`.
Tensor PositionsBelow(const Tensor& count);

// In float32 if it is a 16-bit float, whose sums are too coarse. It may be absent.
Tensor InFullPrecision(const Tensor& x);

}  // namespace capstan::onnx
