#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>

#include "ops/shorthand.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using Exact = long double;

// MinGW's long forms use the x87's short pi, and are wrong for large angles.
template <Exact (*kLong)(Exact), double (*kDouble)(double)>
Exact OfAngle(Exact x) {
#ifdef _WIN32
  if (std::abs(x) > 3) return kDouble(static_cast<double>(x));
#endif
  return kLong(x);
}

double UnitsInLastPlace(double got, long double exact, DType dtype) {
  const bool single = dtype == DType::kFloat32;
  const double want = single ? static_cast<float>(exact) : static_cast<double>(exact);
  if (got == want || (std::isnan(got) && std::isnan(want))) return 0;
  if (!std::isfinite(got) || !std::isfinite(want)) return INFINITY;
  const int exponent = std::max(std::ilogb(want), single ? -126 : -1022);
  return static_cast<double>(std::abs(got - exact) /
                             std::ldexp(1.0L, exponent - (single ? 23 : 52)));
}

double WorstError(const char* op, Exact (*exact)(Exact, Exact), const Tensor& x, const Tensor& y) {
  const Numbers got = Values(Run(op, {x, y}));
  const Numbers xs = Values(x);
  const Numbers ys = Values(y);
  double worst = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    worst = std::max(worst, UnitsInLastPlace(got[i], exact(xs[i], ys[i]), x.dtype()));
  }
  return worst;
}

// Newton's method on the tail, which keeps the digits of an argument near 1.
Exact InverseErf(Exact y) {
  const Exact magnitude = fabsl(y);
  if (!(magnitude < 1)) return magnitude == 1 ? y * INFINITY : NAN;
  Exact x = magnitude * sqrtl(-log1pl(-magnitude * magnitude));
  for (int step = 0; step < 8; ++step) {
    const Exact excess = magnitude < 0.5 ? erfl(x) - magnitude : 1 - magnitude - erfcl(x);
    x -= excess * expl(x * x) / (2 * std::numbers::inv_sqrtpi_v<Exact>);
  }
  return copysignl(x, y);
}

// The bounds that docs/accuracy.md states, in units in the last place.
const struct {
  const char* op;
  Exact (*exact)(Exact);
  double float32;
  std::optional<double> float64;  // None if it depends on the C library.
} kFunctions[] = {
    {"Exp", expl, 1.5, 1.5},
    {"Expm1", expm1l, 2, 2.5},
    {"Log", logl, 1.5, 1.5},
    {"Log1p", log1pl, 3, 2.5},
    {"Tanh", tanhl, 5.5, 3},
    {"Erf", erfl, 6, 1.5},
    {"Erfc", erfcl, 6, 4},
    {"Erfinv", InverseErf, 3.5, 4},
    {"Lgamma", lgammal, 0.6, std::nullopt},
    {"Atan", atanl, 3, 2.5},
    {"Sin", OfAngle<sinl, sin>, 2, 2},
    {"Cos", OfAngle<cosl, cos>, 2, 2},
    {"Tan", OfAngle<tanl, tan>, 3.5, 3.5},
    {"Asin", asinl, 3, 3},
    {"Acos", acosl, 1.5, 1.5},
    {"Sinh", sinhl, 2.5, 2.5},
    {"Cosh", coshl, 2, 2},
    {"Asinh", asinhl, 3.5, 3.5},
    // musl gives a number for some negative ones.
    {"Acosh", [](Exact x) { return x < 1 ? Exact{NAN} : acoshl(x); }, 3.5, 3.5},
    {"Atanh", atanhl, 3.5, 3.5},
    {"Sqrt", sqrtl, 0.501, 0.501},
    {"Floor", floorl, 0, 0},
    {"Ceil", ceill, 0, 0},
    {"Round", rintl, 0, 0},
    {"Rsqrt", [](Exact x) { return 1 / sqrtl(x); }, 1.5, 1.5},
    {"Sigmoid", [](Exact x) { return 1 / (1 + expl(-x)); }, 3, 3},
    {"Softplus", [](Exact x) { return x > 100 ? x : log1pl(expl(x)); }, 3, 3},
    {"Elu", [](Exact x) { return x < 0 ? expm1l(x) : x; }, 2, 2},
};

// Besides the number line: more of the everyday range, and the neighbours of the sine's zeros.
Numbers HardPoints(DType dtype) {
  Numbers points = NumberLine(dtype);
  for (const double reach : {0.1, 1.0, 4.0, 12.0, 39000.0}) {
    const Numbers more = Values(Random({8000}, 7, dtype, -reach, reach));
    points.insert(points.end(), more.begin(), more.end());
  }
  for (int n = 1; n < 25000; n += 1 + n / 500) points.push_back(n * std::numbers::pi / 2);
  return Values(Vector(points, dtype));
}

TEST_CASE("vector functions are accurate on the whole number line") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const Numbers line = HardPoints(dtype);
  for (const auto& function : kFunctions) {
    if (dtype == DType::kFloat64 && !function.float64) continue;
    std::vector<Exact> exact(line.size());
    std::ranges::transform(line, exact.begin(), function.exact);
    ForEachVectorTarget([&] {
      const Numbers got = Values(Run(function.op, {Vector(line, dtype)}));
      std::pair<double, double> worst = {0, 0};
      for (size_t i = 0; i < line.size(); ++i) {
        worst = std::max(worst, {UnitsInLastPlace(got[i], exact[i], dtype), line[i]});
      }
      INFO(fmt::format("{} of {} {}", function.op, dtype, worst.second));
      CHECK(worst.first <= (dtype == DType::kFloat32 ? function.float32 : *function.float64));
    });
  }
}

TEST_CASE("for every 16-bit float, a function gives the right value or its neighbour") {
  const DType dtype = GENERATE(DType::kFloat16, DType::kBFloat16);
  const Tensor all = Tensor::Allocate(dtype, {1 << 16});
  std::iota(all.data<uint16_t>(), all.data<uint16_t>() + all.size(), 0);
  const Numbers line = Values(all);
  for (const auto& function : kFunctions) {
    Numbers exact(line.size());
    std::ranges::transform(line, exact.begin(), function.exact);
    const Tensor want = Vector(exact, dtype);
    ForEachVectorTarget([&] {
      const Tensor got = Run(function.op, {all});
      const Numbers values = Values(got);
      int far = 0;
      for (size_t i = 0; i < line.size(); ++i) {
        if (values[i] == exact[i] || (std::isnan(values[i]) && std::isnan(exact[i]))) continue;
        far += std::abs(got.data<uint16_t>()[i] - want.data<uint16_t>()[i]) > 1 ? 1 : 0;
      }
      INFO(fmt::format("{} of {}", function.op, dtype));
      CHECK(far == 0);
    });
  }
}

TEST_CASE("bounded functions reach their limits exactly and never pass them") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  ForEachVectorTarget([&] {
    for (const char* op : {"Tanh", "Erf", "Sigmoid"}) {
      INFO(op);
      CHECK(Values(Run(op, {Vector({40, 1e30, INFINITY}, dtype)})) == Numbers{1, 1, 1});
      CHECK(std::ranges::max(Values(Run(op, {Random({50000}, 1, dtype, 3, 20)}))) <= 1);
    }
  });
}

TEST_CASE("powers agree with the C library, for special operands too") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const Numbers bases = NumberLine(dtype);
  ForEachVectorTarget([&] {
    for (const double y : Numbers{NAN, INFINITY, -INFINITY, 0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, -2.5,
                                  7, -6, 130.25, 1e30}) {
      const Numbers got = Values(Run("Pow", {Vector(bases, dtype), Make(y, dtype)}));
      std::pair<double, double> worst = {0, 0};
      for (size_t i = 0; i < bases.size(); ++i) {
        worst = std::max(worst, {UnitsInLastPlace(got[i], powl(bases[i], y), dtype), bases[i]});
      }
      INFO(fmt::format("{} {} to the {}", dtype, worst.second, y));
      CHECK(worst.first <= (y == 4 || y == -2 ? 3 : 2));
    }
  });
}

TEST_CASE("the zeta function vanishes at infinity") {
  CHECK(Values(Run("Zeta", {Make({3}, {2, 1e30, INFINITY}), Make({3}, {INFINITY, 2, 1})})) ==
        Numbers{0, 0, 1});
}

TEST_CASE("a power keeps its digits where the exponent is large") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const Tensor bases = Random({20000}, 1, dtype, 0.5, 1.5);
  const double reach = dtype == DType::kFloat32 ? 85 : 700;
  const Tensor exponents = Random({20000}, 2, dtype, -reach, reach) / Run("Log", {bases});
  ForEachVectorTarget([&] { CHECK(WorstError("Pow", powl, bases, exponents) <= 2); });
}

TEST_CASE("angles and remainders agree with the C library, for special operands too") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const Tensor line = Vector(NumberLine(dtype), dtype);
  const auto floored = [](Exact x, Exact y) {
    const Exact left = fmodl(x, y);
    return left != 0 && (left < 0) != (y < 0) ? left + y : left;
  };
  ForEachVectorTarget([&] {
    for (const double y : Numbers{NAN, INFINITY, -INFINITY, 0.0, -0.0, 1, -0.1, 3e-40, 7e20}) {
      CAPTURE(dtype, y);
      const Tensor other = BroadcastLike(Make(y, dtype), line);
      CHECK(WorstError("Atan2", atan2l, line, other) <= 4);
      CHECK(WorstError("Atan2", atan2l, other, line) <= 4);
      CHECK(WorstError("TruncateMod", fmodl, line, other) == 0);
      CHECK(WorstError("FloorMod", floored, line, other) <= 0.5);
      // Near a multiple, the quotient may round up to a whole number.
      const Tensor multiples = Run("Round", {line}) * other;
      CHECK(WorstError("TruncateMod", fmodl, multiples, other) == 0);
    }
  });
}

}  // namespace
}  // namespace capstan::testing
