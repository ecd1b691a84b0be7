#include <map>

#include "graph/control_flow.h"
#include "matching/rewritten.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using OfSequence = std::function<Tensor(const Tensor& sequence, const Tensor& length)>;

// At each step it adds to a state the product of a row, a factor and a matrix.
Program LoopWithFactor(const OfSequence& factor) {
  return [factor](const Tensors& in) {
    const Tensor length = DimOf(in[0], 0);
    const auto goes_on = [&](const Tensors& now) {
      return Tensors{Call<"Less">({now[0], length})};
    };
    const auto trip = [&](const Tensors& now) {
      const Tensor row = Call<"GatherV2">({in[0], now[0], Int(0)}) * factor(in[0], length);
      return Tensors{now[0] + Int(1), Call<"Tanh">({now[1] + Call<"MatMul">({row, in[1]})})};
    };
    return Tensors{
        Loop(CurrentFrame(), *CallbackOf(goes_on), *CallbackOf(trip), Tensors{Int(0), in[2]})[1]};
  };
}

}  // namespace

TEST_CASE("a loop that has no steps does not fail on what its body would compute") {
  const auto row_at = [](const Tensor& x, const Tensor& index) {
    return Call<"GatherV2">({x, index, Int(0)});
  };
  const std::map<std::string, OfSequence> factors = {
      {"the first row", [&](const Tensor& x, const Tensor&) { return row_at(x, Int(0)); }},
      {"the last row", [&](const Tensor& x, const Tensor& n) { return row_at(x, n - Int(1)); }},
      {"a share", [](const Tensor&, const Tensor& n) {
         return Cast(Call<"FloorDiv">({Int(7), n}), DType::kFloat32);
       }}};
  const auto inputs = [](int64_t steps) {
    return Tensors{Random({steps, 2, 3}, 1), Random({3, 4}, 2), Random({2, 4}, 3)};
  };
  for (const auto& [name, factor] : factors) {
    CAPTURE(name);
    const Rewritten loop(
        LoopWithFactor(factor),
        {{DType::kFloat32, Shape{kUnknownDim, 2, 3}}, inputs(1)[1].type(), inputs(1)[2].type()});
    loop.Check(inputs(3));
    const Tensors none = inputs(0);
    CHECK(Difference(loop.Call(none)[0], none[2]) == 0);
    const auto called = [&](const Tensors& in) { return loop.Call(in); };
    CHECK(Values(Sum(GradientsOf(called, none)[2], Ints({0, 1}))) == Numbers{8});
  }
}

}  // namespace capstan::testing
