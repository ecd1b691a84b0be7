#include "nn/layers/parts.h"

#include <algorithm>

#include "runtime/call.h"

namespace capstan::nn {

int64_t FeaturesOf(const Tensor& x, int min_rank, int max_rank) {
  Check(kFloating.Contains(x.dtype()), "the input must be floating-point, got {}", x);
  Check(x.rank() >= min_rank && x.rank() <= max_rank, "the input must have rank {}{}, got {}",
        min_rank, min_rank == max_rank ? "" : " or more", x);
  Check(x.dim(-1) > 0, "the input's last dimension must be known and positive, got {}", x);
  return x.dim(-1);
}

void AddKernelAndBias(LayerBuilder& builder, const Dims& kernel, int64_t outputs) {
  const DType dtype = builder.input().dtype();
  builder.AddWeight("kernel", builder.args.Option("initializer"), dtype, kernel);
  if (builder.args.Bool("use_bias")) builder.AddWeight("bias", "zeros", dtype, {outputs});
}

Tensor ReshapeAfter(const Tensor& x, const Tensor& like, int leading, const Dims& tail) {
  const Shape shape = like.shape().Slice(0, leading).Concat(tail);
  if (shape.IsFullyKnown() && x.shape() == shape) return x;
  // Reshape can work out one unknown dimension by itself, unless another is 0.
  const auto unknown = std::ranges::count(shape.dims(), kUnknownDim);
  if (unknown == 0 || (unknown == 1 && std::ranges::count(shape.dims(), 0) == 0)) {
    return Reshape(x, shape.dims());
  }
  Tensors dims;
  for (int axis = 0; axis < leading; ++axis) dims.push_back(DimOf(like, axis));
  for (const int64_t dim : tail) dims.push_back(Int(dim));
  return Call<"EnsureShape">({Call<"Reshape">({x, Call<"Pack">(dims)})}, {{"shape", shape}});
}

Tensor Project(const Tensor& x, const Tensor& matrix, const Tensor& bias) {
  Check(x.dtype() == matrix.dtype() && FeaturesOf(x) == matrix.dim(0),
        "built for {} inputs whose last dimension is {}, got {}", matrix.dtype(), matrix.dim(0), x);
  Tensor y = Call<"MatMul">({x.rank() == 2 ? x : Reshape(x, {-1, x.dim(-1)}), matrix});
  if (bias) y = Call<"BiasAdd">({y, bias});
  return x.rank() == 2 ? y : ReshapeAfter(y, x, x.rank() - 1, {matrix.dim(1)});
}

Dims AxesBeforeLast(const Tensor& x, int first) {
  Dims axes;
  for (int axis = first; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
  return axes;
}

Tensor DropOut(const Tensor& x, double rate) {
  Check(kFloating.Contains(x.dtype()), "the input must be floating-point, got {}", x);
  if (rate == 0) return x;
  const Tensor draws = Call<"RandomUniform">({ShapeOf(x)}, {{"dtype", DType::kFloat32}});
  const Tensor kept = Call<"GreaterEqual">({draws, ScalarLike(rate, draws)});
  return Select(kept, x * (1 / (1 - rate)), ScalarLike(0, x));
}

Tensor AsIndices(const Tensor& x, std::string_view name) {
  Check(kInteger.Contains(x.dtype()), "{} must be integers, got {}", name, x);
  return kIndex.Contains(x.dtype()) ? x : Cast(x, DType::kInt64);
}

}  // namespace capstan::nn
