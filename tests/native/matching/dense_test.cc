#include <cmath>
#include <limits>
#include <map>

#include "matching/rewritten.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr double kRootOfTwo = 1.4142135623730951;
constexpr double kTanhSlope = 0.7978845608;

Tensor ErfOf(const Tensor& x) { return Call<"Erf">({x}); }
Tensor TanhOf(const Tensor& x) { return Call<"Tanh">({x}); }

Program OfFirst(const Unary& f) {
  return [f](const Tensors& in) { return Tensors{f(in[0])}; };
}

Tensors GeluInputs() { return {Random({3, 11}, 1, DType::kFloat32, -4, 4)}; }

TEST_CASE("each spelling of GELU becomes the fused op") {
  const std::map<std::string, Unary> spellings = {
      {"TensorFlow", [](const Tensor& x) { return 0.5 * x * Call<"Erfc">({-x * 0.70710678}); }},
      {"TorchScript", [](const Tensor& x) { return x * (ErfOf(x / kRootOfTwo) + 1) * 0.5; }},
      {"Dynamo", [](const Tensor& x) { return x * (0.5 * (ErfOf(x / kRootOfTwo) + 1)); }},
      {"halved last", [](const Tensor& x) { return (1 + ErfOf(x * 0.7071068)) * x / 2; }},
      {"by halves", [](const Tensor& x) { return x * (0.5 + 0.5 * ErfOf(x / kRootOfTwo)); }}};
  for (const auto& [name, gelu] : spellings) {
    CAPTURE(name);
    Rewritten(OfFirst(gelu), GeluInputs()).CheckBecomes("_Gelu", "Mul", GeluInputs());
  }
  const Rewritten first(OfFirst(spellings.at("TensorFlow")), GeluInputs());
  first.CheckSecondDerivatives(GeluInputs());
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor special = Make({3}, {kInfinity, -kInfinity, std::nan("")});
  CHECK(ToString(Call<"IsNan">(first.Call({special})).ToInts()) == "[0,1,1]");
}

TEST_CASE("each spelling of GELU's approximation becomes the fused op") {
  const std::map<std::string, Unary> arguments = {
      {"a power",
       [](const Tensor& x) {
         return kTanhSlope * (x + 0.044715 * Call<"Pow">({x, ScalarLike(3, x)}));
       }},
      {"products", [](const Tensor& x) { return kTanhSlope * (x + 0.044715 * (x * (x * x))); }},
      {"left to right", [](const Tensor& x) { return kTanhSlope * (x + 0.044715 * x * x * x); }},
      {"factored", [](const Tensor& x) { return x * kTanhSlope * (1 + 0.044715 * x * x); }}};
  for (const auto& argument : arguments) {
    CAPTURE(argument.first);
    const Unary gelu = [&](const Tensor& x) { return 0.5 * x * (1 + TanhOf(argument.second(x))); };
    Rewritten(OfFirst(gelu), GeluInputs()).CheckBecomes("_TanhGelu", "Tanh", GeluInputs());
  }
}

TEST_CASE("what is nearly GELU stays as it is") {
  const std::map<std::string, Unary> misses = {
      {"another constant", [](const Tensor& x) { return 0.5 * x * (ErfOf(x / 1.414) + 1); }},
      {"another input", [](const Tensor& x) { return 0.5 * -x * (ErfOf(x / kRootOfTwo) + 1); }},
      {"a constant that adds axes",
       [](const Tensor& x) {
         return Literal(Make({1, 1, 1}, {0.5})) * x * (ErfOf(x / kRootOfTwo) + 1);
       }},
      {"a stopped gate",
       [](const Tensor& x) { return 0.5 * x * Call<"StopGradient">({ErfOf(x / kRootOfTwo) + 1}); }},
      {"a gate that is used twice", [](const Tensor& x) {
         const Tensor gate = ErfOf(x / kRootOfTwo) + 1;
         return 0.5 * x * gate + gate;
       }}};
  for (const auto& [name, miss] : misses) {
    CAPTURE(name);
    Rewritten(OfFirst(miss), GeluInputs()).CheckStays("_Gelu", GeluInputs());
  }
}

// As TensorFlow writes it. The product is over axis `summed` of three.
Program Tensordot(int64_t summed) {
  return [summed](const Tensors& in) {
    const Dims kept = {0, 3 - summed};
    const Tensor shape = Call<"Shape">({in[0]});
    const Tensor kept_sizes = Call<"GatherV2">({shape, Ints(kept), Int(0)});
    const Tensor summed_sizes = Call<"GatherV2">({shape, Ints({summed}), Int(0)});
    const Tensor matrix_shape = Call<"Pack">(
        {Call<"Prod">({kept_sizes, Ints({0})}), Call<"Prod">({summed_sizes, Ints({0})})});
    const Tensor turned = Call<"Transpose">({in[0], Ints({0, kept[1], summed})});
    const Tensor product = Call<"MatMul">({Call<"Reshape">({turned, matrix_shape}), in[1]});
    return Tensors{Call<"Reshape">({product, Call<"ConcatV2">({kept_sizes, Ints({6}), Int(0)})})};
  };
}

TEST_CASE("Tensordot over the last axis becomes one product, which refuses what it did") {
  const Tensors inputs = {Random({2, 4, 4}, 1), Random({4, 6}, 2)};
  const Rewritten dense(Tensordot(2), inputs, 1);
  dense.CheckBecomes("BatchMatMulV2", "Shape", inputs);
  dense.Check({Random({0, 4, 4}, 1), inputs[1]});
  // The chain's gradient has an ONNX form, which this op lacks.
  CHECK(dense.InGradientTrace("BroadcastGradientArgs") == 0);
  dense.CheckFails({Random({4, 4}, 1), inputs[1]});
  dense.CheckFails({inputs[0], Random({2, 4, 6}, 2)});
  dense.CheckFails({inputs[0], Random({4, 5}, 2)});
  Rewritten(Tensordot(1), inputs, 1).CheckStays("BatchMatMulV2", inputs);
}

}  // namespace
}  // namespace capstan::testing
