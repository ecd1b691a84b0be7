#pragma once

#include "model/onnx/node_call.h"

// A quantized number is a code, and stands for (code - zero point) * scale. Scales and zero points
// are "parameters" here. As tensors they are floats that broadcast against the graph's shape.

namespace capstan::onnx::quantized {

template <OpName kName>
Value Combined(const Value& x, const Value& y) {
  const Aligned operands({x, y});
  return operands.Result(Call<kName>(operands.tensors));
}

// Of an integer type.
struct CodeBounds {
  explicit CodeBounds(ElementType type);

  int64_t least;
  int64_t most;
};

// Its numbers as plain floats, stored as it is.
Value InFloats(const Value& x, DType dtype = DType::kFloat32);

// The input, or absent if it was left out.
Value OptionalValue(const NodeCall& n, size_t input);
// The same for a zero point of `type`, which is also absent if it is known to be 0.
Value ZeroPointAt(const NodeCall& n, size_t input, ElementType type);

// These three give an absent tensor for an absent parameter.
// One parameter for all codes, as a scalar.
Tensor PerTensor(const Value& parameter);
// That, or one for each index along `axis` of `x`.
Tensor PerAxis(const Value& parameter, const Value& x, int64_t axis);
// One for each `block_size` indices along `axis`, and for each index along the others.
Tensor PerBlock(const Value& parameter, const Value& x, int64_t axis, int64_t block_size);

// `zero` may be absent in all of these.
Value Centered(const Value& codes, const Tensor& zero, DType dtype = DType::kFloat32);
Value Dequantized(const Value& codes, const Tensor& scale, const Tensor& zero);
// The codes nearest to `steps` + `zero`, held in floats. The gradient passes straight through the
// rounding, wherever the code is within the type's range.
Value NearestCodes(const Value& steps, const Tensor& zero, ElementType type, bool saturate = true);
// Those for x / scale, which is computed in the dtype of `x`.
Value Quantized(const Value& x, const Tensor& scale, const Tensor& zero, ElementType type,
                bool saturate = true);

// For a node whose input `first` is followed by its one scale and its one zero point.
Value DequantizedInput(const NodeCall& n, size_t first);
// For a node whose input `scale`, and the zero point after it, are those of its output.
Value QuantizedOutput(const NodeCall& n, const Value& y, size_t scale, ElementType type);

// As DynamicQuantizeLinear. No gradient passes through the choice of the range.
struct DynamicCodes {
  explicit DynamicCodes(const Value& x);

  Value codes;
  Tensor scale;
  Tensor zero;
};

// For the ops that have the attribute channels_last: to ONNX's order of axes, and back.
Value ToChannelsFirst(const NodeCall& n, const Value& x);
Value FromChannelsFirst(const NodeCall& n, const Value& y);

}  // namespace capstan::onnx::quantized
