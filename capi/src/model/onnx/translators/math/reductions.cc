// Ops that combine the elements along some axes.

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/math/operands.h"

namespace capstan::onnx {
namespace {

// The stored axes that a node reduces.
struct ReducedAxes {
  template <OpName kReduction>
  Tensor By(const Tensor& x) const {
    return Call<kReduction>({x, axes}, {{"keep_dims", are_kept}});
  }

  Tensor axes;
  bool are_kept;
};

template <Tensor (*kReduce)(const Tensor&, const ReducedAxes&)>
Value Reducing(const NodeCall& n) {
  const Value& x = n.value(0);
  Dims axes;
  for (const int64_t axis : AxesIn(n, 1, "axes")) {
    const int normal = NormalizeAxis(axis, x.rank());
    if (std::ranges::count(axes, normal) == 0) axes.push_back(normal);
  }
  if (axes.empty() && !n.flag("noop_with_empty_axes")) axes = AxesBetween(0, x.rank());
  Dims stored_axes = StoredAxesOf(x, axes);
  std::ranges::sort(stored_axes);
  const ReducedAxes reduced = {Ints(stored_axes), n.flag("keepdims", true)};
  return WithAxesReplaced(x, axes, reduced.are_kept ? 1 : 0,
                          Cast(kReduce(x.stored(), reduced), x.dtype()));
}

template <OpName kReduction>
Tensor Plainly(const Tensor& x, const ReducedAxes& axes) {
  return axes.By<kReduction>(x);
}

template <OpName kOfNumbers, OpName kOfBools>
Tensor Extreme(const Tensor& x, const ReducedAxes& axes) {
  return x.dtype() == DType::kBool ? axes.By<kOfBools>(x) : axes.By<kOfNumbers>(x);
}

Tensor SumOfMagnitudes(const Tensor& x, const ReducedAxes& axes) {
  return axes.By<"Sum">(Call<"Abs">({x}));
}

Tensor SumOfSquares(const Tensor& x, const ReducedAxes& axes) {
  return axes.By<"Sum">(Call<"Square">({WithoutHalves(x)}));
}

// As in PyTorch, the gradient of a norm of 0 is 0.
Tensor EuclideanLength(const Tensor& x, const ReducedAxes& axes) {
  const Tensor sum = SumOfSquares(AsWideFloats(x), axes);
  const Tensor is_zero = Compared<"Equal">(sum, 0);
  return Select(is_zero, ScalarLike(0, sum),
                Call<"Sqrt">({Select(is_zero, ScalarLike(1, sum), sum)}));
}

Tensor LogOfSum(const Tensor& x, const ReducedAxes& axes) {
  return Call<"Log">({axes.By<"Sum">(AsWideFloats(x))});
}

Tensor LogSumExp(const Tensor& input, const ReducedAxes& axes) {
  const Tensor x = AsWideFloats(input);
  const Tensor peak = ReducedAxes{axes.axes, true}.By<"Max">(Call<"StopGradient">({x}));
  const Tensor shift = Select(Call<"IsFinite">({peak}), peak, ScalarLike(0, x));
  // The sum of the shifts only drops their axes of length 1.
  return LogOfSum(Call<"Exp">({x - shift}), axes) + axes.By<"Sum">(shift);
}

template <OpName kFind>
Value PositionOfExtreme(const NodeCall& n) {
  const Value& x = n.value(0);
  const int axis = NormalizeAxis(n.int_attr("axis", 0), x.rank());
  const Tensor along = Int(x.StoredAxis(axis));
  Tensor position;
  if (n.flag("select_last_index")) {
    const Tensor reversed = Call<"ReverseV2">({x.stored(), Ints({x.StoredAxis(axis)})});
    position = (Extent::Of(x, axis) - 1).tensor() - Call<kFind>({reversed, along});
  } else {
    position = Call<kFind>({x.stored(), along});
  }
  return n.flag("keepdims", true) ? x.WithStored(Call<"ExpandDims">({position, along}))
                                  : WithAxesReplaced(x, {axis}, 0, position);
}

template <OpName kScan>
Value Cumulative(const NodeCall& n) {
  const Extent axis(n.input(1));
  const Value x = axis.is_known() ? n.value(0) : n.input(0);
  const Tensor along = axis.is_known() ? Int(x.StoredAxis(axis.Or(0))) : axis.tensor();
  return x.WithStored(Call<kScan>(
      {x.stored(), along}, {{"exclusive", n.flag("exclusive")}, {"reverse", n.flag("reverse")}}));
}

Tensor SoftmaxOfRows(const Tensor& x) { return Call<"Softmax">({x}); }
Tensor LogSoftmaxOfRows(const Tensor& x) { return Call<"LogSoftmax">({x}); }

Tensor HardmaxOfRows(const Tensor& x) {
  if (x.size() == 0) return x;
  const Tensor best = Call<"ExpandDims">({Call<"ArgMax">({x, Int(-1)}), Int(-1)});
  return Cast(Call<"Equal">({best, PositionsUpTo(Extent::Of(x, -1))}), x.dtype());
}

template <Tensor (*kOfRows)(const Tensor&)>
Value AlongAxis(const NodeCall& n) {
  const Value& x = n.value(0);
  // Before opset 13, the axis and all those after it make one row.
  const bool merges = n.opset() < 13;
  const int64_t axis = n.int_attr("axis", merges ? 1 : -1);
  if (!merges || axis == -1 || NormalizeAxis(axis, x.rank()) == x.rank() - 1) {
    const Value rows = WithAxisLast(x, axis);
    return rows.WithStored(kOfRows(rows.stored()));
  }
  const Extents shape = ExtentsOf(x);
  const std::span<const Extent> all = shape;
  const int split = NormalizeAxis(axis, x.rank());
  const Extents matrix = {Multiplied(all.first(split)), Multiplied(all.subspan(split))};
  return ReshapedTo(kOfRows(ReshapedTo(x.tensor(), matrix)), shape);
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Reductions) {
  const auto add_reduction = [&](std::string_view name, Value (*translate)(const NodeCall&)) {
    ops.Add(fmt::format("Reduce{}(data, axes) axes keepdims noop_with_empty_axes", name),
            translate);
  };
  add_reduction("Sum", Reducing<Plainly<"Sum">>);
  add_reduction("Mean", Reducing<Plainly<"Mean">>);
  add_reduction("Prod", Reducing<Plainly<"Prod">>);
  add_reduction("Max", Reducing<Extreme<"Max", "Any">>);
  add_reduction("Min", Reducing<Extreme<"Min", "All">>);
  add_reduction("L1", Reducing<SumOfMagnitudes>);
  add_reduction("L2", Reducing<EuclideanLength>);
  add_reduction("SumSquare", Reducing<SumOfSquares>);
  add_reduction("LogSum", Reducing<LogOfSum>);
  add_reduction("LogSumExp", Reducing<LogSumExp>);

  ops.Add("ArgMax(data) axis keepdims select_last_index", PositionOfExtreme<"ArgMax">);
  ops.Add("ArgMin(data) axis keepdims select_last_index", PositionOfExtreme<"ArgMin">);
  ops.Add("CumSum(x, axis) exclusive reverse", Cumulative<"Cumsum">);
  ops.Add("CumProd(x, axis) exclusive reverse", Cumulative<"Cumprod">);
  ops.Add("Softmax(input) axis", AlongAxis<SoftmaxOfRows>);
  ops.Add("LogSoftmax(input) axis", AlongAxis<LogSoftmaxOfRows>);
  ops.Add("Hardmax(input) axis", AlongAxis<HardmaxOfRows>);
  ops.Add("Det(X)", [](const NodeCall& n) { return Call<"MatrixDeterminant">({n.input(0)}); });
}

}  // namespace capstan::onnx
