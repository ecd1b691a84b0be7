#include <fmt/ranges.h>

#include <cmath>
#include <numbers>

#include "ops/shorthand.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr double kPi = std::numbers::pi;

// Unlike ==, it tells the two zeros apart.
std::string Spelled(const Tensor& tensor) {
  return fmt::format("{}", fmt::join(Values(tensor), " "));
}

TEST_CASE("elementary functions are exact at the usual points") {
  const struct {
    const char* op;
    Numbers x;
    Numbers y;
  } points[] = {
      {"Sin", {0, -0.0, kPi / 2, -kPi / 2}, {0, -0.0, 1, -1}},
      {"Cos", {0, -0.0, 1e-9, kPi, -kPi, 2 * kPi}, {1, 1, 1, -1, -1, 1}},
      {"Tan", {0, -0.0}, {0, -0.0}},
      {"Asin", {0, -0.0, 1, -1}, {0, -0.0, kPi / 2, -kPi / 2}},
      {"Acos", {1, 0, -1}, {0, kPi / 2, kPi}},
      {"Atan", {0, -0.0, 1, -1, INFINITY}, {0, -0.0, kPi / 4, -kPi / 4, kPi / 2}},
      {"Sinh", {0, -0.0}, {0, -0.0}},
      {"Cosh", {0}, {1}},
      {"Tanh", {0, -0.0, INFINITY, -INFINITY}, {0, -0.0, 1, -1}},
      {"Asinh", {0, -0.0}, {0, -0.0}},
      {"Acosh", {1}, {0}},
      {"Atanh", {0, -0.0, 1, -1}, {0, -0.0, INFINITY, -INFINITY}},
      {"Exp", {0, -INFINITY}, {1, 0}},
      {"Expm1", {0, -0.0, -INFINITY}, {0, -0.0, -1}},
      {"Log", {1, 0, 2}, {0, -INFINITY, std::numbers::ln2}},
      {"Log1p", {0, -0.0, -1, 1}, {0, -0.0, -INFINITY, std::numbers::ln2}},
      {"Sqrt", {0, 1, 4, 9, 0.25}, {0, 1, 2, 3, 0.5}},
      {"Rsqrt", {1, 4, 0.25}, {1, 0.5, 2}},
      {"Erf", {0, -0.0, INFINITY}, {0, -0.0, 1}},
      {"Erfc", {0, INFINITY, -INFINITY}, {1, 0, 2}},
      {"Sigmoid", {0, INFINITY, -INFINITY}, {0.5, 1, 0}},
      {"Softplus", {0, -INFINITY}, {std::numbers::ln2, 0}},
      {"Lgamma", {1, 2}, {0, 0}},
  };
  const DType dtype = GENERATE(DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64);
  ForEachVectorTarget([&] {
    for (const auto& [op, x, y] : points) {
      INFO(fmt::format("{} of {}", op, dtype));
      CHECK(Spelled(Run(op, {Vector(x, dtype)})) == Spelled(Vector(y, dtype)));
    }
    CHECK(Spelled(Run("Atan2",
                      {Vector({0, 1, 1, 1, 0, -1}, dtype), Vector({1, 1, 0, -1, -1, 0}, dtype)})) ==
          Spelled(Vector({0, kPi / 4, kPi / 2, 3 * kPi / 4, kPi, -kPi / 2}, dtype)));
  });
}

TEST_CASE("a power that its dtype can hold is exact") {
  const DType dtype = GENERATE(DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64);
  Numbers bases;
  Numbers exponents;
  Numbers powers;
  const auto add = [&](double base, double exponent, double power) {
    if (Values(Vector({base, power}, dtype)) != Numbers{base, power}) return;
    bases.push_back(base);
    exponents.push_back(exponent);
    powers.push_back(power);
  };
  for (int base = 2; base < 1000; ++base) {
    add(base * base, 0.5, base);
    add(base * base, 1.5, base * base * base);
    double power = 1;
    for (int exponent = 0; power < 0x1p53; ++exponent, power *= base) add(base, exponent, power);
  }
  for (int exponent = -1022; exponent < 1024; ++exponent) add(2, exponent, std::ldexp(1, exponent));
  ForEachVectorTarget([&] {
    const Numbers got = Values(Run("Pow", {Vector(bases, dtype), Vector(exponents, dtype)}));
    std::string wrong;
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] != powers[i]) wrong += fmt::format("{}^{} ", bases[i], exponents[i]);
    }
    CHECK(wrong == "");
  });
}

TEST_CASE("a Euclidean norm neither wraps, overflows nor vanishes") {
  const auto norm = [](const Tensor& x) { return Values(Run("EuclideanNorm", {x, Int(-1)})); };
  CHECK(norm(Vector({75, 100}, DType::kInt8)) == Numbers{125});
  CHECK(norm(Vector({120, 160}, DType::kUInt8)) == Numbers{200});
  CHECK_THROWS_WITH(norm(Vector({100, 100}, DType::kInt8)), ContainsSubstring("does not fit int8"));
  CHECK_THROWS_WITH(norm(Vector({2e9, 2e9}, DType::kInt32)),
                    ContainsSubstring("does not fit int32"));
  CHECK(norm(Make({4, 2}, {0x3p700, 0x4p700, 0x3p-700, 0x4p-700, 3, 4, 0, 0}, DType::kFloat64)) ==
        Numbers{0x5p700, 0x5p-700, 5, 0});
}

}  // namespace
}  // namespace capstan::testing
