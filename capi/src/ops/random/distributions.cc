// The distributions whose parameters are tensors.

#include "cpu/random/distributions.h"

#include <limits>

#include "ops/array/array_support.h"
#include "ops/random/sources.h"

namespace capstan {
namespace {

// The parameters are the inputs from `first` on. They broadcast to one shape, with which the
// output's ends.
struct Parameters {
  Parameters(const KernelContext& c, int first) {
    Shape shape;
    for (const Tensor& input : c.inputs().subspan(first)) shape = *Broadcast(shape, input.shape());
    for (const Tensor& input : c.inputs().subspan(first)) {
      const Tensor wide = Converted(input, DType::kFloat64);
      values.push_back(Tensor::Allocate(DType::kFloat64, shape));
      cpu::Copy(Strided::Of(wide).BroadcastTo(shape.dims()), Strided::Of(values.back()));
    }
    count = shape.NumElements();
    samples = count == 0 ? 0 : c.output_shape(0).NumElements() / count;
  }

  double operator()(int parameter, int64_t i) const { return values[parameter].data<double>()[i]; }

  Tensors values;
  int64_t count;
  int64_t samples;  // Of each.
};

// The shape input is the whole output's.
ShapeRule EndingInParameters(Source source, int first) {
  return [=](ShapeContext& c) {
    source.check(c, 1);
    Shape each;
    for (const Tensor& input : c.inputs().subspan(first)) {
      const std::optional<Shape> both = Broadcast(each, input.shape());
      Check(both.has_value(), "the parameters do not broadcast: {} meets {}", input, each);
      each = *both;
    }
    const Shape shape = c.ShapeFrom(source.shape_input);
    Check(!shape.has_rank() || !each.has_rank() ||
              (shape.rank() >= each.rank() &&
               shape.Slice(shape.rank() - each.rank()).IsCompatibleWith(each)),
          "shape {} must end with that of the parameters, {}", shape, each);
    c.SetShape(0, shape);
  };
}

void FollowedByParameter(ShapeContext& c) { c.SetShape(0, c.ShapeFrom(0).Concat(c.shape(1))); }

// The largest whole number that `dtype` holds, or nearly.
double MostOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat16:
      return 65504;
    case DType::kFloat32:
      return std::numeric_limits<float>::max();
    case DType::kInt32:
      return std::numeric_limits<int32_t>::max();
    case DType::kInt64:
      return 0x1p63 - 1024;
    default:
      return std::numeric_limits<double>::max();
  }
}

// Sets the output to draw(i, index): the number at `index` of the stream, for parameters i. The
// stream has all samples of the first parameters, and then those of the next.
template <typename Draw>
void DrawEach(KernelContext& c, const Parameters& p, const Draw& draw) {
  const Tensor numbers = Tensor::Allocate(DType::kFloat64, c.output_shape(0));
  cpu::ParallelFor(numbers.size(), 200, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin; at < end; ++at) {
      numbers.data<double>()[at] = draw(at % p.count, at % p.count * p.samples + at / p.count);
    }
  });
  if (const DType dtype = c.output_dtype(0); kInteger.Contains(dtype)) {
    for (const double number : numbers.elements<double>()) {
      Check(number <= MostOf(dtype), "the parameters give {}, which {} cannot hold", number, dtype);
    }
  }
  c.SetOutput(0, Converted(numbers, c.output_dtype(0)));
}

KernelFn GammaKernel(Source source) {
  return [source](KernelContext& c) {
    const Parameters p(c, c.num_inputs() - 1);
    const cpu::Philox stream = source.open(c, 1, p.count * p.samples * kBlocksPerNumber);
    DrawEach(c, p,
             [&](int64_t i, int64_t index) { return cpu::DrawGamma(stream, index, p(0, i)); });
  };
}

KernelFn PoissonKernel(Source source) {
  return [source](KernelContext& c) {
    const Parameters p(c, c.num_inputs() - 1);
    const cpu::Philox stream = source.open(c, 1, p.count * p.samples * kBlocksPerNumber);
    const DType dtype = c.output_dtype(0);
    const double most = MostOf(dtype);
    DrawEach(c, p, [&](int64_t i, int64_t index) {
      Check(!(p(0, i) > most), "a rate of {} is more than {} can hold", p(0, i), dtype);
      return cpu::DrawPoisson(stream, index, p(0, i), most);
    });
  };
}

KernelFn BinomialKernel(Source source) {
  return [source](KernelContext& c) {
    const Parameters p(c, c.num_inputs() - 2);
    const uint64_t reserved =
        static_cast<uint64_t>(p.count) * 50 * (static_cast<uint64_t>(p.samples) + 3);
    const cpu::Philox stream = source.open(c, 1, reserved * kBlocksPerNumber);
    const DType dtype = c.inputs().back().dtype();
    DrawEach(c, p, [&](int64_t i, int64_t index) {
      return cpu::DrawBinomial(stream, index, p(0, i), p(1, i), dtype);
    });
  };
}

// The next two read one stream in order, as TensorFlow does on one thread. On more, its numbers
// depend on how it shares the work.

void StatelessTruncatedNormals(KernelContext& c) {
  const Parameters p(c, 2);
  const Tensor numbers = Tensor::Allocate(DType::kFloat64, c.output_shape(0));
  cpu::StreamReader reader(kSeedInput.open(c, 1, 0));
  for (int64_t i = 0; i < p.count && p.samples > 0; ++i) {
    cpu::DrawTruncatedNormals(reader, {p(0, i), p(1, i), p(2, i), p(3, i)}, c.output_dtype(0),
                              numbers.data<double>() + i, p.count, p.samples);
  }
  c.SetOutput(0, Converted(numbers, c.output_dtype(0)));
}

// Here the parameters belong to the first dimension.
void RowsOfTruncatedNormalsShape(ShapeContext& c) {
  const Shape shape = c.ShapeFrom(0);
  Check(!shape.IsScalar(), "shape must not be empty");
  for (int i = 1; i < c.num_inputs(); ++i) {
    const int64_t count = c.WithRankAtMost(i, 1).IsScalar() ? 1 : c.shape(i)[0];
    Check(count == 1 || DimsAgree(count, shape[0]), "{} must hold 1 or {} elements, got {}",
          c.input_name(i), shape[0], c.input(i));
  }
  c.SetShape(0, shape);
}

void RowsOfTruncatedNormals(KernelContext& c) {
  constexpr int64_t kRowOfSharedParameters = 100;
  const Tensor numbers = Tensor::Allocate(DType::kFloat64, c.output_shape(0));
  if (const int64_t size = numbers.size(); size > 0) {
    const Parameters p(c, 1);
    const bool shared = p.count == 1 && c.input(3).rank() == 0 && c.input(4).rank() == 0;
    const int64_t width = shared ? kRowOfSharedParameters : size / numbers.dim(0);
    const int64_t rows = CeilDivide(size, width);
    cpu::StreamReader reader(ReserveRandomBlocks(c, rows * 500 * (width + 3)));
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t i = p.count == 1 ? 0 : row;
      cpu::DrawTruncatedNormals(reader, {p(0, i), p(1, i), p(2, i), p(3, i)}, c.output_dtype(0),
                                numbers.data<double>() + row * width, 1,
                                std::min(width, size - row * width));
    }
  }
  c.SetOutput(0, Converted(numbers, c.output_dtype(0)));
}

// A sample keeps its quantile as the parameters move.
Gradients GammaGradient(const Backward& b) {
  const Tensor& alpha = b.input(b.num_inputs() - 1);
  Gradients gradients;
  gradients.resize(b.num_inputs() - 1, Gradient());
  gradients.push_back(SumLike(b.grad(0) * Call<"RandomGammaGrad">({alpha, b.output(0)}), alpha));
  return gradients;
}

// The same, for the bounds. As in TensorFlow, the mean and the deviation only shift and scale the
// standardised sample.
Gradients TruncatedNormalGradient(const Backward& b) {
  const auto standardised = [&](const Tensor& x) { return (x - b.input(2)) / b.input(3); };
  const Tensor z = standardised(b.output(0));
  const Tensor low = standardised(b.input(4));
  const Tensor high = standardised(b.input(5));
  // Twice the nearer tail, which keeps its digits.
  const Tensor side =
      Select(Call<"Greater">({low, ScalarLike(0, z)}), ScalarLike(1, z), ScalarLike(-1, z));
  const auto tail = [&](const Tensor& x) { return Call<"Erfc">({x * side / std::numbers::sqrt2}); };
  const auto for_bound = [&](const Tensor& bound, const Tensor& other) {
    const Tensor share = (tail(z) - tail(other)) / (tail(bound) - tail(other));
    return b.grad(0) * share * Call<"Exp">({(z * z - bound * bound) * 0.5});
  };
  const auto fitted = [&](int i, const auto& compute) {
    return b.For(i, [&] { return SumLike(compute(), b.input(i)); });
  };
  return {{},
          {},
          fitted(2, [&] { return b.grad(0); }),
          fitted(3, [&] { return b.grad(0) * z; }),
          fitted(4, [&] { return for_bound(low, high); }),
          fitted(5, [&] { return for_bound(high, low); })};
}

}  // namespace

CAPSTAN_OP_FAMILY(Distributions) {
  const Saves all = Saves::AllInputs() | Saves::Output(0);
  const std::string counts = "float16|float32|float64|index";

  ops.Add(
         "RandomGamma(shape: S, alpha: T) -> (output: T) [seed: int = 0, seed2: int = 0, S: index, "
         "T: floating]")
      .Shape(FollowedByParameter)
      .Kernel(GammaKernel(kSeedAttrs))
      .Stateful()
      .Gradient(all, GammaGradient);
  ops.Add(
         "StatelessRandomGammaV2(shape: T, seed: Tseed, alpha: dtype) -> (output: dtype)"
         " [dtype: floating, T: index, Tseed: index = int64]")
      .Shape(EndingInParameters(kSeedInput, 2))
      .Kernel(GammaKernel(kSeedInput))
      .Gradient(all, GammaGradient);
  ops.Add(
         "StatelessRandomGammaV3(shape: shape_dtype, key: uint64, counter: uint64, alg: int32,"
         " alpha: dtype) -> (output: dtype) [dtype: floating, shape_dtype: index = int32]")
      .Shape(EndingInParameters(kKeyAndCounter, 4))
      .Kernel(GammaKernel(kKeyAndCounter))
      .Gradient(all, GammaGradient);

  for (const std::string& signature :
       {std::string("RandomPoisson(shape: S, rate: dtype) -> (output: dtype)"
                    " [seed: int = 0, seed2: int = 0, S: index, dtype: float16|float32|float64]"),
        fmt::format(
            "RandomPoissonV2(shape: S, rate: R) -> (output: dtype)"
            " [seed: int = 0, seed2: int = 0, S: index, R: {0} = float64, dtype: {0} = int64]",
            counts)}) {
    ops.Add(signature)
        .Shape(FollowedByParameter)
        .Kernel(PoissonKernel(kSeedAttrs))
        .Stateful()
        .NotDifferentiable();
  }
  ops.Add(fmt::format("StatelessRandomPoisson(shape: T, seed: Tseed, lam: Rtype) -> (output: dtype)"
                      " [Rtype: {0}, dtype: {0}, T: index, Tseed: index = int64]",
                      counts))
      .Shape(EndingInParameters(kSeedInput, 2))
      .Kernel(PoissonKernel(kSeedInput))
      .NotDifferentiable();

  ops
      .Add(fmt::format(
          "StatelessRandomBinomial(shape: S, seed: Tseed, counts: T, probs: T) -> (output: dtype)"
          " [S: index, Tseed: index = int64, T: {0} = float64, dtype: {0} = int64]",
          counts))
      .Shape(EndingInParameters(kSeedInput, 2))
      .Kernel(BinomialKernel(kSeedInput))
      .NotDifferentiable();
  ops.Add(fmt::format("StatefulRandomBinomial(resource: resource, algorithm: int64, shape: S, "
                      "counts: T, probs: T)"
                      " -> (output: dtype) [S: index, T: {0} = float64, dtype: {0} = int64]",
                      counts))
      .Shape(EndingInParameters(kGenerator, 3))
      .Kernel(BinomialKernel(kGenerator))
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "ParameterizedTruncatedNormal(shape: T, means: dtype, stdevs: dtype, minvals: dtype,"
         " maxvals: dtype) -> (output: dtype) [seed: int = 0, seed2: int = 0, dtype: floating, T: "
         "index]")
      .Shape(RowsOfTruncatedNormalsShape)
      .Kernel(RowsOfTruncatedNormals)
      .Stateful()
      .NotDifferentiable();
  ops.Add(
         "StatelessParameterizedTruncatedNormal(shape: S, seed: Tseed, means: dtype, stddevs: "
         "dtype,"
         " minvals: dtype, maxvals: dtype) -> (output: dtype) [S: index, Tseed: index = int64, "
         "dtype: floating]")
      .Shape(EndingInParameters(kSeedInput, 2))
      .Kernel(StatelessTruncatedNormals)
      .Gradient(all, TruncatedNormalGradient);
}

}  // namespace capstan
