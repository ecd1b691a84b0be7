#pragma once

#include "model/onnx/export/emit.h"

// Adding, dropping, cutting and joining axes, in the stored order wherever that is possible.

namespace capstan::onnx::exporter {

// Whether a Reshape can be told this shape, with -1 for what is unknown.
bool IsListable(const Shape& shape);
// `dims` is listable.
Operand Reshaped(const Operand& x, const Dims& dims);
// To the lengths in a vector of integers.
Operand ReshapedTo(const Operand& x, const Operand& lengths);

Operand Unsqueezed(const Operand& x, int64_t axis);
Operand Squeezed(const Operand& x, int64_t axis);
// `stored` is x.Stored() without those axes of x.
Operand WithoutAxes(const Operand& x, const Dims& axes, const Operand& stored);

// From [batch, space..., channels] to ONNX's [batch, channels, space...], and back.
Operand ChannelsSecond(const Operand& x);
Operand ChannelsAtTheEnd(const Operand& x);
// `op` is one such as ReduceSum.
Operand Reduced(std::string_view op, const Operand& x, const Dims& axes, bool keep_dims);

// As Python's [start:end:step], where the step is positive. The bounds are scalars or vectors.
Operand Sliced(const Operand& x, const Dims& axes, const Operand& starts, const Operand& ends,
               const Dims& steps = {});
Operand Reversed(const Operand& x, int64_t axis);
// The part at a scalar index, without the axis.
Operand Taken(const Operand& x, int64_t axis, const Operand& index);
inline Operand ElementOf(const Operand& vector, int64_t i) { return Taken(vector, 0, Index(i)); }
Operand Joined(Operands parts, int64_t axis);

// These are int64.
Operand LengthsOf(const Operand& x);
Operand LengthsOf(const Operand& x, int begin, int end = kMaxRank);
Operand LengthOf(const Operand& x, int64_t axis);
// The scalars and vectors, one after another.
Operand Listed(Operands parts);
// 0, 1, ... up to a scalar.
Operand CountedTo(const Operand& count);

Operand Filled(const Operand& lengths, const Operand& value);
// The amounts are vectors with an element for each axis. A negative one cuts.
Operand Padded(const Operand& x, const Operand& before, const Operand& after,
               const Operand& value = {}, const char* mode = "constant");

}  // namespace capstan::onnx::exporter
