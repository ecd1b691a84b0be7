#include "model/onnx/translators/text/operands.h"

#include "cpu/elementwise/convert.h"

namespace capstan::onnx {

Tensor ShapedInput(const NodeCall& n, size_t input, std::string_view name, const Shape& shape,
                   bool required) {
  if (!required && !n.has(input)) return {};
  const Tensor x = n.input(input);
  Check(x.shape().IsCompatibleWith(shape), "{} must have the shape {}, got {}", name, shape, x);
  return WithShape(x, shape);
}

void CheckBroadcastsTo(const Shape& from, const Shape& to, std::string_view name) {
  const std::optional<Shape> joint = Broadcast(from, to);
  Check(joint && joint->IsCompatibleWith(to), "{} is {}, which does not broadcast to {}", name,
        from, to);
}

bool KeepsLastAxes(const Value& x, int count) {
  for (int axis = x.rank() - count; axis < x.rank(); ++axis) {
    if (x.StoredAxis(axis) != axis) return false;
  }
  return true;
}

Tensor WithShape(const Tensor& x, const Shape& shape) {
  return shape.Covers(x.shape()) ? x : Call<"EnsureShape">({x}, {{"shape", shape}});
}

Tensor WithAxis(const Tensor& x, int64_t axis) { return Call<"ExpandDims">({x, Int(axis)}); }

Tensor WithoutAxis(const Tensor& x, int64_t axis) {
  return Call<"Squeeze">({x}, {{"squeeze_dims", Dims{axis}}});
}

Tensor InFullPrecision(const Tensor& x) {
  if (!x) return x;
  Check(kFloating.Contains(x.dtype()), "a floating-point input is needed, got {}", x);
  return Cast(x, cpu::WideTypeOf(x.dtype()));
}

}  // namespace capstan::onnx
