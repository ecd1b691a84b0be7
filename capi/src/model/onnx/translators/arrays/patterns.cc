// Ops whose elements follow from their positions.

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"

namespace capstan::onnx {
namespace {

Value ConstantOfShape(const NodeCall& n) {
  Check(n.value(0).rank() == 1, "the shape must be a vector, got {}", n.value(0).shape());
  const Value element = n.has_attr("value") ? n.tensor_attr("value") : Scalar(0, DType::kFloat32);
  const Value filled = Call<"Fill">({n.input(0), OnlyElement(element.tensor(), "the value")});
  return filled.WithElementType(element.element_type());
}

Tensor Progression(const NodeCall& n) {
  const Tensor start = OnlyElement(n.input(0), "start");
  const Tensor limit = OnlyElement(n.input(1), "limit");
  const Tensor delta = OnlyElement(n.input(2), "delta");
  // The stock op refuses a limit that lies behind the start.
  const Tensor reachable = Select(Call<"Greater">({delta, ScalarLike(0, delta)}),
                                  Call<"Maximum">({limit, start}), Call<"Minimum">({limit, start}));
  Tensor range = Call<"Range">({start, reachable, delta});
  if (!kFloating.Contains(range.dtype())) return range;
  // The same numbers, with gradients.
  return start + Cast(PositionsUpTo(Extent::Of(range, 0)), range.dtype()) * delta;
}

// An index that is out of range turns no element on, as the specification has it.
Tensor OneHotOf(const NodeCall& n) {
  const int rank = n.value(0).rank();
  const int axis = NormalizeAxis(n.int_attr("axis", -1), rank + 1);
  const Extent depth(Cast(n.input(1), DType::kInt64));
  Check(depth.Or(1) > 0, "the depth must be positive, got {}", depth.Or(1));
  Check(n.value(2).shape().IsCompatibleWith({2}), "values must be a pair, got {}",
        n.value(2).shape());
  const Tensors values = CallAll<"Unpack">({n.input(2)}, {{"num", 2}});
  Tensor indices = Call<"ExpandDims">({Cast(n.input(0), DType::kInt64), Int(axis)});
  indices =
      Select(Call<"Less">({indices, ScalarLike(0, indices)}), indices + depth.tensor(), indices);
  return Select(Call<"Equal">({indices, PositionsUpTo(depth, rank - axis)}), values[1], values[0]);
}

// Column minus row, for each element of the matrices in `x`.
Tensor DiagonalNumbers(const Value& x) {
  return PositionsUpTo(Extent::Of(x, -1)) - PositionsUpTo(Extent::Of(x, -2), 1);
}

Tensor Triangle(const NodeCall& n) {
  const Value& x = n.value(0);
  Check(x.rank() >= 2, "the input must hold matrices, got {}", x.shape());
  const Tensors sides = {DiagonalNumbers(x), (n.has(1) ? Extent(n.input(1)) : 0).tensor()};
  const Tensor kept =
      n.flag("upper", true) ? Call<"GreaterEqual">(sides) : Call<"LessEqual">(sides);
  return Select(kept, x.tensor(), BlankElement(x.dtype()));
}

Tensor EyeLike(const NodeCall& n) {
  const Value& x = n.value(0);
  Check(x.rank() == 2, "the input must be a matrix, got {}", x.shape());
  return Cast(Call<"Equal">({DiagonalNumbers(x), Int(n.int_attr("k", 0), DType::kInt64)}),
              DTypeOf(n.type_attr("dtype", x.element_type())));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Patterns) {
  ops.Add("ConstantOfShape(input) value", ConstantOfShape);
  ops.Add("Range(start, limit, delta)", Progression);
  ops.Add("OneHot(indices, depth, values) axis", OneHotOf);
  ops.Add("Trilu(input, k) upper", Triangle);
  ops.Add("EyeLike(input) dtype k", EyeLike);
}

}  // namespace capstan::onnx
