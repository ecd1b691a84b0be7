#include "cpu/elementwise/convert.h"
#include "nn/layer.h"
#include "nn/layers/parts.h"
#include "nn/settings.h"
#include "nn/weights.h"
#include "runtime/call.h"

// Statistics of 16-bit floats are too coarse, so those inputs are normalized in float32.

namespace capstan::nn {
namespace {

struct Normalized {
  Tensor y;
  Tensor mean;
  Tensor variance;
};

Tensors GammaAndBeta(const Tensor& x) {
  const Dims dims = {FeaturesOf(x)};
  const DType dtype = cpu::WideTypeOf(x.dtype());
  return {NewWeight("gamma", Initializer::kOnes, dtype, dims),
          NewWeight("beta", Initializer::kZeros, dtype, dims)};
}

Tensor Widen(const Tensor& x, const Tensor& gamma) {
  Check(FeaturesOf(x) == gamma.dim(0) && cpu::WideTypeOf(x.dtype()) == gamma.dtype(),
        "built for {} inputs whose last dimension is {}, got {}", gamma.dtype(), gamma.dim(0), x);
  return Cast(x, gamma.dtype());
}

Normalized ByOwnMoments(const Tensor& x, const Dims& axes, bool keep_dims, const Tensor& gamma,
                        const Tensor& beta, double epsilon) {
  const Attrs attrs = {{"keep_dims", keep_dims}};
  const Tensor mean = Call<"Mean">({x, Ints(axes)}, attrs);
  const Tensor centered = x - mean;
  const Tensor variance = Call<"Mean">({Call<"Square">({centered}), Ints(axes)}, attrs);
  return {centered * Call<"Rsqrt">({variance + epsilon}) * gamma + beta, mean, variance};
}

Normalized ByBatch(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon) {
  if (x.dtype() == DType::kFloat64) {
    // TensorFlow, which may load this in a saved function, has no fused kernel for float64.
    Dims axes;
    for (int axis = 0; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
    return ByOwnMoments(x, axes, false, gamma, beta, epsilon);
  }
  const Tensor none = Literal(Tensor::Allocate(x.dtype(), {0}));
  const int64_t channels = x.dim(-1);
  const Tensors fused = CallAll<"FusedBatchNormV3">(
      {x.rank() == 4 ? x : Reshape(x, {-1, 1, 1, channels}), gamma, beta, none, none},
      {{"epsilon", static_cast<float>(epsilon)}});
  const Tensor y = x.rank() == 4 ? fused[0] : ReshapeAfter(fused[0], x, x.rank() - 1, {channels});
  // The op's variance has Bessel's correction, and Keras's has not.
  const Unrecorded unrecorded;
  const Tensor count = Cast(CountOf(x, DType::kInt64), x.dtype());
  return {y, fused[1], fused[2] * (1 - static_cast<double>(channels) / count)};
}

void MoveToward(const Tensor& average, const Tensor& value, double momentum, const Tensor& batch) {
  const Unrecorded unrecorded;
  Tensor change = (Read(average) - value) * (1 - momentum);
  if (batch.size() < 0) {
    // Only a run of the trace can tell whether the batch is empty, and its statistics NaN.
    const Tensor is_empty = Call<"Equal">({CountOf(batch, DType::kInt64), Int(0, DType::kInt64)});
    change = Select(is_empty, ScalarLike(0, change), change);
  }
  Call<"AssignSubVariableOp">({average, change});
}

}  // namespace

LayerKind BatchNormalization(double momentum, double epsilon) {
  RequireAtMostOne("momentum", momentum);
  RequirePositive("epsilon", epsilon);
  const auto build = [](TensorSpan inputs) {
    Tensors variables = GammaAndBeta(inputs[0]);
    variables.push_back(NewVariable("moving_mean", Read(variables[1]), false));
    variables.push_back(NewVariable("moving_variance", Read(variables[0]), false));
    return variables;
  };
  const auto forward = [=](TensorSpan inputs, TensorSpan variables, bool training) {
    FeaturesOf(inputs[0], 2);
    const Tensor gamma = Read(variables[0]);
    const Tensor beta = Read(variables[1]);
    const Tensor x = Widen(inputs[0], gamma);
    // An empty batch has no statistics to learn from.
    if (!training || x.size() == 0) {
      const Tensor scale = gamma * Call<"Rsqrt">({Read(variables[3]) + epsilon});
      return Tensors{Cast((x - Read(variables[2])) * scale + beta, inputs[0].dtype())};
    }
    const Normalized batch = ByBatch(x, gamma, beta, epsilon);
    MoveToward(variables[2], batch.mean, momentum, x);
    MoveToward(variables[3], batch.variance, momentum, x);
    return Tensors{Cast(batch.y, inputs[0].dtype())};
  };
  return {"BatchNormalization", build, forward};
}

LayerKind LayerNormalization(double epsilon) {
  RequirePositive("epsilon", epsilon);
  const auto forward = [=](TensorSpan inputs, TensorSpan variables, bool) {
    const Tensor gamma = Read(variables[0]);
    const Tensor x = Widen(inputs[0], gamma);
    return Tensors{
        Cast(ByOwnMoments(x, {-1}, true, gamma, Read(variables[1]), epsilon).y, inputs[0].dtype())};
  };
  return {"LayerNormalization", [](TensorSpan inputs) { return GammaAndBeta(inputs[0]); }, forward};
}

}  // namespace capstan::nn
