// Ops that reduce a tensor over some of its axes.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "ops/array/array_support.h"

namespace capstan {
namespace {

void ReducedShape(ShapeContext& c) {
  c.WithRankAtMost(1, 1);
  const Shape& shape = c.shape(0);
  if (!shape.has_rank()) return;
  const bool keep_dims = c.attr<bool>("keep_dims");
  const std::optional<Dims> axes = c.KnownInts(1);
  if (!axes) {
    const int64_t count = c.input(1).size();
    Check(count <= shape.rank(), "{} axes are too many for {}", count, c.input(0));
    if (keep_dims || count >= 0)
      c.SetShape(0, Shape::OfRank(shape.rank() - (keep_dims ? 0 : count)));
    return;
  }
  const Dims reduced = MaskOfAxes(*axes, shape.rank());
  Dims dims;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (reduced[axis] == 0 || keep_dims) dims.push_back(reduced[axis] != 0 ? 1 : shape[axis]);
  }
  c.SetShape(0, dims);
}

// Reduces `x`, which stands for input 0, in `dtype`.
Tensor Reduced(const KernelContext& c, Combiner combiner, const Tensor& x, DType dtype) {
  Tensor out = Tensor::Allocate(dtype, c.output_shape(0));
  cpu::Reduce(combiner, x, MaskOfAxes(c.input(1).ToInts(), x.rank()), out);
  return out;
}

KernelFn Reduction(Combiner combiner) {
  return [combiner](KernelContext& c) {
    const Tensor& x = c.input(0);
    if (x.size() == 0) {
      // Not widened: the identity of an extreme depends on the dtype.
      c.SetOutput(0, Reduced(c, combiner, x, x.dtype()));
    } else if (x.size() == c.output_shape(0).NumElements()) {
      c.SetOutput(0, x.Reshaped(c.output_shape(0)));
    } else {
      const Tensor wide = Reduced(c, combiner, x, cpu::WideTypeOf(x.dtype()));
      c.SetOutput(0, Converted(wide, x.dtype()));
    }
  };
}

void Mean(KernelContext& c) {
  const Tensor& x = c.input(0);
  // Integers add up in 64 bits, so that a mean that fits is right.
  const DType wide = cpu::WideTypeOf(x.dtype());
  const DType dtype = wide == DType::kInt32 ? DType::kInt64 : wide;
  Tensor sums = Reduced(c, Combiner::kSum, x, dtype);
  const int64_t count = x.size() / std::max<int64_t>(sums.size(), 1);
  Dispatch<float, double, int64_t, uint64_t>(RealPartOf(dtype), [&]<typename T>() {
    if (std::is_integral_v<T> && count == 0) return;
    for (T& sum : std::span(sums.data<T>(), sums.bytes() / sizeof(T))) sum /= static_cast<T>(count);
  });
  c.SetOutput(0, x.dtype() == dtype ? std::move(sums) : Converted(sums, x.dtype()));
}

// The norms of x * scale. In float64, where the squares of float32 values neither overflow nor
// vanish.
Tensor ScaledNorms(const KernelContext& c, const Tensor& x, double scale) {
  const Tensor squares = Tensor::Allocate(DType::kFloat64, x.shape());
  DispatchNumeric(x.dtype(), [&]<typename T>() {
    cpu::ParallelFor(x.size(), 1, [&](int64_t begin, int64_t end) {
      std::transform(x.data<T>() + begin, x.data<T>() + end, squares.data<double>() + begin,
                     [scale](T value) {
                       const double real = static_cast<double>(std::real(value)) * scale;
                       const double imaginary = static_cast<double>(std::imag(value)) * scale;
                       return real * real + imaginary * imaginary;
                     });
    });
  });
  Tensor norms = Reduced(c, Combiner::kSum, squares, DType::kFloat64);
  for (double& norm : norms.elements<double>()) norm = std::sqrt(norm);
  return norms;
}

// Computes again, at another scale, the norms whose squares left the range of float64.
void Rescale(const KernelContext& c, std::span<double> norms, bool (*is_lost)(double),
             double scale) {
  if (std::ranges::none_of(norms, is_lost)) return;
  const Tensor scaled = ScaledNorms(c, c.input(0), scale);
  for (size_t i = 0; i < norms.size(); ++i) {
    if (is_lost(norms[i])) norms[i] = scaled.data<double>()[i] / scale;
  }
}

void EuclideanNorm(KernelContext& c) {
  const DType dtype = c.input(0).dtype();
  const Tensor norms = ScaledNorms(c, Converted(c.input(0), cpu::WideTypeOf(dtype)), 1);
  if (RealPartOf(dtype) == DType::kFloat64) {
    Rescale(c, norms.elements<double>(), [](double norm) { return std::isinf(norm); }, 0x1p-600);
    Rescale(c, norms.elements<double>(), [](double norm) { return norm < 0x1p-450; }, 0x1p600);
  } else if (kInteger.Contains(dtype)) {
    const int bits = 8 * static_cast<int>(SizeOf(dtype)) - (kSigned.Contains(dtype) ? 1 : 0);
    for (const double norm : norms.elements<double>()) {
      Check(norm < std::ldexp(1.0, bits),
            "the norm {} does not fit {}; cast the input to a wider type", norm, dtype);
    }
  }
  c.SetOutput(0, Converted(norms, dtype));
}

// Gives `y`, which has the output's shape, one that broadcasts against the input.
Tensor Unreduced(const Backward& b, Tensor y) {
  if (b.attr<bool>("keep_dims") || y.rank() == 0) return y;
  const Tensor& x = b.input_like(0);
  if (const std::optional<Dims> axes = KnownInts(b.input(1)); axes && x.rank() >= 0) {
    const Dims reduced = MaskOfAxes(*axes, x.rank());
    // Broadcasting adds the leading axes by itself.
    const int64_t leading = std::ranges::find(reduced, 0) - reduced.begin();
    for (int64_t axis = leading; axis < x.rank(); ++axis) {
      if (reduced[axis] != 0) y = ExpandDims(y, axis - leading);
    }
    return y;
  }
  const Tensor axes = Reshape(NonNegativeAxes(b.input(1), x), Dims{-1, 1});
  const Tensor ones = Call<"Fill">({Head(ShapeOf(axes), Int(1)), Int(1, DType::kInt64)});
  return Reshape(y, Call<"TensorScatterUpdate">({ShapeOf(x, DType::kInt64), axes, ones}));
}

Tensor Spread(const Backward& b, const Tensor& grad) {
  return BroadcastLike(Unreduced(b, grad), b.input_like(0));
}

Gradients MeanGradient(const Backward& b) {
  const Tensor& x = b.input_like(0);
  const std::optional<Dims> axes = KnownInts(b.input(1));
  int64_t known_count = axes ? 1 : kUnknownDim;
  for (const int64_t axis : axes.value_or(Dims()))
    known_count = MultiplyDims(known_count, x.dim(axis));
  // Dividing in the wide type keeps a count above 65504 from becoming infinite in float16.
  const DType wide = cpu::WideTypeOf(x.dtype());
  const Tensor count =
      known_count >= 0
          ? Scalar(static_cast<double>(known_count), wide)
          : Cast(Call<"Prod">({Gather(ShapeOf(x, DType::kInt64),
                                      Reshape(NonNegativeAxes(b.input(1), x), Dims{-1})),
                               Int(0)}),
                 wide);
  return Spread(b, Cast(Cast(b.grad(0), wide) / count, x.dtype()));
}

// Ties share the gradient equally.
Gradients ExtremeGradient(const Backward& b) {
  const Tensor chosen = OnesWhereEqual(b.input(0), Unreduced(b, b.output(0)));
  return chosen * (Unreduced(b, b.grad(0)) / Sum(chosen, b.input(1), true));
}

// The product of all the other terms, from both sides: dividing would fail at zeros.
Tensor ProductOfOthers(const Tensor& x, const Tensor& axis) {
  return Call<"Cumprod">({x, axis}, {{"exclusive", true}}) *
         Call<"Cumprod">({x, axis}, {{"exclusive", true}, {"reverse", true}});
}

Gradients ProdGradient(const Backward& b) {
  const Tensor& x = b.input(0);
  Tensor others;
  if (b.input(1).size() == 1) {
    others = ProductOfOthers(x, Reshape(b.input(1), Dims{}));
  } else {
    // Brings the reduced axes to the front and merges them.
    const Tensor reduced = Reshape(NonNegativeAxes(b.input(1), x), Dims{-1});
    const Tensor kept = Call<"ListDiff">({Iota(Int(0), RankOf(x)), reduced});
    const Tensor order = Concat({reduced, kept});
    const Tensor shape = ShapeOf(x, DType::kInt64);
    const Tensor matrix =
        Reshape(Transpose(x, order),
                Concat({ProductOf(Gather(shape, reduced)), ProductOf(Gather(shape, kept))}));
    others = Transpose(Reshape(ProductOfOthers(matrix, Int(0)), Gather(shape, order)),
                       Call<"InvertPermutation">({order}));
  }
  return ReshapeLike(Unreduced(b, b.grad(0)) * Conj(others), x);
}

Gradients EuclideanNormGradient(const Backward& b) {
  Tensor grad = b.grad(0);
  if (kComplex.Contains(grad.dtype())) grad = (grad + Conj(grad)) * 0.5;  // The norm is real.
  return b.input(0) * Unreduced(b, grad / b.output(0));
}

OpBuilder AddReduction(OpTable& ops, std::string_view name, std::string_view dtypes) {
  return ops
      .Add(fmt::format("{}(input: T, reduction_indices: Tidx) -> (output: T) "
                       "[keep_dims: bool = false, T: {}, Tidx: index = int32]",
                       name, dtypes))
      .Shape(ReducedShape);
}

void ArgExtremeShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 1);
  c.WithRank(1, 0);
  const std::optional<int> axis = AxisFrom(c, 1, shape.rank());
  if (!axis) return c.SetShape(0, Shape::OfRank(shape.rank() - 1));
  Check(shape[*axis] != 0, "axis {} of {} is empty", *axis, c.input(0));
  CheckPositionsFit(shape[*axis], c.output_dtype(0));
  c.SetShape(0, shape.Slice(0, *axis).Concat(shape.Slice(*axis + 1)));
}

void ArgExtreme(KernelContext& c, Combiner combiner) {
  const Tensor& x = c.input(0);
  const DType wide = x.dtype() == DType::kBool ? DType::kInt32 : cpu::WideTypeOf(x.dtype());
  const int axis = NormalizeAxis(c.input(1).ToInt(), x.rank());
  const Tensor positions = Tensor::Allocate(DType::kInt64, c.output_shape(0));
  cpu::FindExtremes(combiner, Converted(x, wide), AxisSplit::Of(x.shape().dims(), axis),
                    positions.data<int64_t>());
  c.SetOutput(0, Converted(positions, c.output_dtype(0)));
}

}  // namespace

CAPSTAN_OP_FAMILY(Reductions) {
  AddReduction(ops, "Sum", "numeric")
      .Kernel(Reduction(Combiner::kSum))
      .Gradient(Saves::Shapes(), [](const Backward& b) { return Spread(b, b.grad(0)); });
  AddReduction(ops, "Mean", "numeric").Kernel(Mean).Gradient(Saves::Shapes(), MeanGradient);
  AddReduction(ops, "Prod", "numeric")
      .Kernel(Reduction(Combiner::kProduct))
      .Gradient(Saves::Input(0), ProdGradient);
  AddReduction(ops, "EuclideanNorm", "numeric")
      .Kernel(EuclideanNorm)
      .Gradient(Saves::Input(0) | Saves::Output(0), EuclideanNormGradient);

  for (const Combiner combiner : {Combiner::kMax, Combiner::kMin}) {
    const bool is_max = combiner == Combiner::kMax;
    AddReduction(ops, is_max ? "Max" : "Min", "real")
        .Kernel(Reduction(combiner))
        .Gradient(Saves::Input(0) | Saves::Output(0), ExtremeGradient);
    ops.Add(fmt::format("{}(input: bool, reduction_indices: Tidx) -> (output: bool) "
                        "[keep_dims: bool = false, Tidx: index = int32]",
                        is_max ? "Any" : "All"))
        .Shape(ReducedShape)
        .Kernel(Reduction(combiner))
        .NotDifferentiable();
    ops.Add(fmt::format("{}(input: T, dimension: Tidx) -> (output: output_type) [T: real|bool, "
                        "Tidx: int16|index = int32, output_type: int16|uint16|index = int64]",
                        is_max ? "ArgMax" : "ArgMin"))
        .Shape(ArgExtremeShape)
        .Kernel([combiner](KernelContext& c) { ArgExtreme(c, combiner); })
        .NotDifferentiable();
  }
}

}  // namespace capstan
