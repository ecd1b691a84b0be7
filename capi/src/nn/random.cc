#include "nn/random.h"

#include <algorithm>

#include "nn/settings.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

// The standard deviation of a standard normal distribution cut off at 2.
constexpr double kTruncatedStddev = 0.87962566103423978;
constexpr double kSmallScale = 0.05;

Tensor Dimensions(const Dims& dims) {
  Check(std::ranges::all_of(dims, [](int64_t dim) { return dim >= 0; }),
        "shape {} has a negative dimension", dims);
  return Ints(dims, DType::kInt64);
}

Tensor Stretched(const Tensor& x, double scale, double shift) {
  const Tensor scaled = scale == 1 ? x : x * scale;
  return shift == 0 ? scaled : scaled + shift;
}

Tensor WithVariance(DType dtype, const Dims& dims, double variance, bool uniform) {
  const double limit = std::sqrt(3 * variance);
  return uniform ? RandomUniform(dtype, dims, -limit, limit)
                 : RandomNormal(dtype, dims, 0, std::sqrt(variance) / kTruncatedStddev, true);
}

Tensor Orthogonal(DType dtype, const Shape& shape) {
  Check(shape.rank() >= 2, "an orthogonal weight needs rank 2 or more, got shape {}", shape);
  const int64_t rows = shape.Slice(0, -1).NumElements();
  const int64_t columns = shape[-1];
  const int64_t count = std::min(rows, columns);
  const int64_t length = std::max(rows, columns);
  Tensor q = RandomNormal(DType::kFloat64, {count, length}, 0, 1, false);
  // Shifted Cholesky QR. The shift keeps a nearly singular draw from failing, and the later passes
  // remove its error.
  for (const double shift : {1e-9 * static_cast<double>(length), 0.0, 0.0}) {
    const Tensor products = Call<"MatMul">({q, q}, {{"transpose_b", true}}) +
                            Call<"Diag">({Call<"Fill">({Ints({count}), ScalarLike(shift, q)})});
    q = Call<"MatrixTriangularSolve">({Call<"Cholesky">({products}), q});
  }
  if (rows > columns) q = Call<"Transpose">({q, Ints({1, 0})});
  return Cast(Reshape(q, shape.dims()), dtype);
}

}  // namespace

Tensor RandomUniform(DType dtype, const Dims& dims, double low, double high) {
  Check(low <= high && std::isfinite(high - low),
        "the bounds must be finite and in order, got {} and {}", low, high);
  return Stretched(Call<"RandomUniform">({Dimensions(dims)}, {{"dtype", dtype}}), high - low, low);
}

Tensor RandomNormal(DType dtype, const Dims& dims, double mean, double stddev, bool truncated) {
  RequireNotNegative("stddev", stddev);
  const OpDef& op = truncated ? OpDefOf<"TruncatedNormal">() : OpDefOf<"RandomStandardNormal">();
  return Stretched(CallFirst(op, Tensors{Dimensions(dims)}, {{"dtype", dtype}}), stddev, mean);
}

Tensor RandomIntegers(DType dtype, const Dims& dims, int64_t low, int64_t high) {
  Check(kIndex.Contains(dtype), "random integers are int32 or int64, not {}", dtype);
  return Call<"RandomUniformInt">({Dimensions(dims), Int(low, dtype), Int(high, dtype)});
}

Tensor RandomPermutation(int count) {
  RequireNotNegative("count", count);
  return Call<"RandomShuffle">({Call<"Range">({Int(0), Int(count), Int(1)})});
}

Tensor InitialValue(Initializer initializer, DType dtype, const Dims& dims) {
  const Tensor dimensions = Dimensions(dims);
  const Shape shape = dims;
  const auto fan = [&](int axis) {
    const int64_t count = shape.rank() < 2
                              ? shape.NumElements()
                              : CheckedMultiply(shape.Slice(0, -2).NumElements(), shape[axis]);
    return std::max(1.0, static_cast<double>(count));
  };
  using enum Initializer;
  switch (initializer) {
    case kGlorotUniform:
    case kGlorotNormal:
      return WithVariance(dtype, dims, 2 / (fan(-2) + fan(-1)), initializer == kGlorotUniform);
    case kHeUniform:
    case kHeNormal:
      return WithVariance(dtype, dims, 2 / fan(-2), initializer == kHeUniform);
    case kLecunUniform:
    case kLecunNormal:
      return WithVariance(dtype, dims, 1 / fan(-2), initializer == kLecunUniform);
    case kOrthogonal:
      return Orthogonal(dtype, shape);
    case kRandomUniform:
      return RandomUniform(dtype, dims, -kSmallScale, kSmallScale);
    case kRandomNormal:
      return RandomNormal(dtype, dims, 0, kSmallScale, false);
    default:
      return Call<"Fill">({dimensions, Scalar(initializer == kOnes ? 1 : 0, dtype)});
  }
}

}  // namespace capstan::nn
