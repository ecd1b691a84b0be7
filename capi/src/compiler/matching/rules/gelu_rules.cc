#include <numbers>

#include "compiler/matching/rules/idioms.h"
#include "compiler/matching/rules/rules.h"

namespace capstan::matching {
namespace {

Pattern Halved(const Pattern& x) { return OneOf({x * 0.5, x / 2}); }

// x * (1 + step) / 2, however it is bracketed. `lifted` is 1 + step.
Rule GeluRule(const char* fused_op, const Pattern& x, const Pattern& step, const Pattern& lifted) {
  return {OneOf({Halved(x) * lifted, Halved(x * lifted),
                 x * OneOf({Halved(lifted), Halved(step) + 0.5})}),
          nullptr, [=](Rewrite& r) { return r.Emit(Prepare(GetFusedOp(fused_op)), {r[x]}); }};
}

Rule ExactGelu() {
  constexpr double kRoot = std::numbers::sqrt2;
  const auto over_root = [](const Pattern& p) { return OneOf({p * (1 / kRoot), p / kRoot}); };
  const Pattern x = AnyOf(DType::kFloat32);
  const Pattern erf = Is("Erf", {over_root(x)});
  const Pattern erfc = Is("Erfc", {OneOf({over_root(-x), -over_root(x), x * (-1 / kRoot)})});
  return GeluRule("_Gelu", x, erf, OneOf({erf + 1, erfc}));
}

Rule TanhGelu() {
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  const Pattern x = AnyOf(DType::kFloat32);
  const Pattern quadratic = OneOf({Squared(x) * kCubic, x * kCubic * x});
  const Pattern cubic = OneOf({OneOf({Is("Pow", {x, 3}), Squared(x) * x}) * kCubic, quadratic * x});
  const Pattern tanh = Is("Tanh", {OneOf({(x + cubic) * kSlope, x * kSlope * (quadratic + 1),
                                          x * (Squared(x) * (kSlope * kCubic) + kSlope)})});
  return GeluRule("_TanhGelu", x, tanh, tanh + 1);
}

}  // namespace

std::vector<Rule> GeluRules() { return {ExactGelu(), TanhGelu()}; }

}  // namespace capstan::matching
