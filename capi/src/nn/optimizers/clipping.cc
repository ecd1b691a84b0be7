#include "nn/optimizers/clipping.h"

#include "cpu/elementwise/convert.h"
#include "graph/control_flow.h"
#include "nn/catalog/arguments.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

constexpr std::string_view kClippingNames[] = {"none", "value", "norm", "global_norm"};

Tensor JointNorm(TensorSpan gradients) {
  Tensors halves;
  for (const Tensor& gradient : gradients) {
    const Tensor wide = Cast(gradient, cpu::WideTypeOf(gradient.dtype()));
    halves.push_back(Cast(Call<"L2Loss">({wide}), DType::kFloat64));
  }
  return Call<"Sqrt">({Call<"AddN">(halves) * 2});
}

Tensor Scaled(const Tensor& gradient, const Tensor& scale) {
  // The scale may be too small for a 16-bit float.
  const DType wide = cpu::WideTypeOf(gradient.dtype());
  return Cast(Cast(gradient, wide) * Cast(scale, wide), gradient.dtype());
}

// For gradients whose squares overflow. It works in units of the largest element.
Tensors ClipHugeNorm(const Tensor& limit, TensorSpan gradients) {
  Tensor peak = ScalarLike(0, limit);
  Tensors units;
  for (const Tensor& gradient : gradients) {
    const Tensor& exact = units.emplace_back(Cast(gradient, DType::kFloat64));
    peak = Call<"Maximum">({peak, Call<"Max">({Reshape(Call<"Abs">({exact}), {-1}), Int(0)})});
  }
  for (Tensor& unit : units) unit = unit / peak;
  const Tensor scale = Call<"Minimum">({peak, limit / JointNorm(units)});
  for (size_t i = 0; i < units.size(); ++i) units[i] = Cast(units[i] * scale, gradients[i].dtype());
  return units;
}

// Scales the gradients down alike until their joint norm is at most `limit`.
Tensors ClipNorm(const Tensor& limit, TensorSpan gradients) {
  const Tensor norm = JointNorm(gradients);
  const auto usual = NewCallback([&](Invocation& call) {
    const Tensor scale = limit / Call<"Maximum">({norm, limit});
    for (const Tensor& gradient : gradients) call.results.push_back(Scaled(gradient, scale));
  });
  const auto huge =
      NewCallback([&](Invocation& call) { call.results = ClipHugeNorm(limit, gradients); });
  return Branch(CurrentFrame(), CallKind::kIf, Call<"IsFinite">({norm}), {usual, huge});
}

}  // namespace

Clipping ClippingNamed(std::string_view name) {
  for (size_t i = 0; i < std::size(kClippingNames); ++i) {
    if (IsSameWord(name, kClippingNames[i])) return static_cast<Clipping>(i);
  }
  Fail(Code::kInvalidArgument,
       "'{}' is not a kind of clipping; there are none, value, norm, global_norm", name);
}

std::string_view NameOf(Clipping clipping) { return kClippingNames[static_cast<size_t>(clipping)]; }

Tensors Clipped(Clipping clipping, const Tensor& limit, Tensors gradients) {
  if (clipping == Clipping::kNone) return gradients;
  if (clipping == Clipping::kGlobalNorm) return ClipNorm(limit, gradients);
  for (Tensor& gradient : gradients) {
    if (clipping == Clipping::kNorm) {
      gradient = ClipNorm(limit, {&gradient, 1})[0];
    } else {
      const Tensor bound = Cast(limit, gradient.dtype());
      gradient = Call<"ClipByValue">({gradient, -bound, bound});
    }
  }
  return gradients;
}

}  // namespace capstan::nn
