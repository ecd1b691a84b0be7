#include <algorithm>
#include <random>

#include "compiler/bands/banded_group.h"
#include "compiler/bands/row_wise.h"
#include "graph/compiled.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

int64_t CountBanded(const Compiled& compiled) {
  return std::ranges::count_if(
      compiled.program.instructions, [](const capstan::Program::Instruction& instruction) {
        return dynamic_cast<const BandedGroup*>(instruction.compound.get()) != nullptr;
      });
}

// From x[rows, time, 2 * units], a state and a kernel: the states at every time.
Tensors Recurrent(const Tensors& in) {
  Tensor state = in[1];
  Tensors states;
  for (const Tensor& x : CallAll<"Unpack">({in[0]}, {{"num", in[0].dim(1)}, {"axis", 1}})) {
    const Tensors gates =
        CallAll<"Split">({Int(-1), x + Call<"MatMul">({state, in[2]})}, {{"num_split", 2}});
    state = Call<"Sigmoid">({gates[0]}) * Call<"Tanh">({gates[1]}) + state * 0.5;
    states.push_back(state);
  }
  return {Call<"Pack">(states, {{"axis", 1}})};
}

// A seeded tangle of instructions on x[rows, n], a column, w[n, n] and a bias. A few mix the rows.
Tensors TangleOfRows(const Tensors& in, uint32_t seed) {
  std::mt19937 engine(seed);
  const int64_t n = in[0].dim(1);
  Tensors values = {in[0]};
  Tensors results;
  const auto pick = [&] {
    return values[values.size() - 1 - engine() % std::min<size_t>(values.size(), 4)];
  };
  for (int i = 0; i < 40; ++i) {
    const Tensor a = pick();
    const Tensor b = pick();
    const bool flag = engine() % 2 == 0;
    switch (engine() % 9) {
      case 0:
      case 1:
        values.push_back(Call<"Tanh">({Call<"MatMul">({a, in[2]}, {{"transpose_b", flag}})}));
        break;
      case 2:
        values.push_back(flag ? a * in[1] - b : in[3] - a * 0.5);
        break;
      case 3:
        values.push_back(Select(Call<"Less">({a, b}), Call<"BiasAdd">({a, in[3]}), b));
        break;
      case 4: {
        const Tensors parts = CallAll<"SplitV">({a, Ints({1, n - 1}), Int(1)}, {{"num_split", 2}});
        values.push_back(Call<"ConcatV2">({parts[1] * parts[0], parts[0], Int(1)}));
        if (flag) results.push_back(parts[1]);
        break;
      }
      case 5: {
        const Tensor both = Call<"Pack">({a, b}, {{"axis", 1}});
        const Tensor nested = Call<"ConcatV2">({both, -both, Int(1)});
        values.push_back(CallAll<"Unpack">({nested}, {{"num", 4}, {"axis", 1}})[engine() % 4]);
        if (flag) results.push_back(nested);
        break;
      }
      case 6:
        values.push_back(flag ? a - Call<"Max">({b, Int(0)}) : a + b);
        break;
      case 7:
        results.push_back(Call<"MatMul">({a, b}, {{"transpose_a", true}}));
        break;
      default:
        results.push_back(a);
    }
  }
  results.push_back(values.back());
  return results;
}

}  // namespace

TEST_CASE(
    "a recurrent layer is one banded instruction, and its gradient another, with the same bits") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const auto [rows, units] = GENERATE(std::pair{2, 3}, std::pair{33, 65}, std::pair{101, 128});
  const Tensors inputs = {Random({rows, 6, 2 * units}, 1, dtype), Random({rows, units}, 2, dtype),
                          Random({units, 2 * units}, 3, dtype)};
  const Program gradients = [](const Tensors& in) {
    const Program norm = [](const Tensors& x) {
      return Tensors{Call<"Sqrt">({Call<"L2Loss">(Recurrent(x))})};
    };
    return GradientsOf(norm, in);
  };
  ForEachTarget([&] {
    const Compiled forward(Recurrent, TypesOf(inputs));
    CHECK(forward.program.instructions.size() == 1);
    CheckSameBits(forward.Run(inputs), Recurrent(inputs));
    const Compiled backward(gradients, TypesOf(inputs));
    CHECK(CountBanded(backward) == 2);
    CheckSameBits(backward.Run(inputs), gradients(inputs));
  });
}

TEST_CASE("banded instructions give the bits of the plain ops, whether or not the rows are known") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const auto [rows, n] = GENERATE(std::pair{1, 20}, std::pair{3, 2}, std::pair{17, 17},
                                  std::pair{50, 65}, std::pair{301, 40});
  const Tensors inputs = {Random({rows, n}, 1, dtype), Random({rows, 1}, 2, dtype),
                          Random({n, n}, 3, dtype), Random({n}, 4, dtype)};
  int64_t banded = 0;
  for (uint32_t seed = 0; seed < 16; ++seed) {
    CAPTURE(dtype, rows, n, seed);
    const UsingThreads threads(1 + static_cast<int>(seed % 3));
    std::vector<TensorType> types = TypesOf(inputs);
    if (seed % 2 == 0) {
      types[0].shape = {-1, n};
      types[1].shape = {-1, 1};
    }
    const Compiled compiled([&](const Tensors& in) { return TangleOfRows(in, seed); }, types);
    banded += CountBanded(compiled);
    CheckSameBits(compiled.Run(inputs), TangleOfRows(inputs, seed));
  }
  CHECK(banded >= 8);
}

TEST_CASE(
    "inputs that differ from a banded instruction's shapes are broadcast or refused as usual") {
  const Program layers = [](const Tensors& in) {
    return Tensors{Call<"MatMul">({Call<"MatMul">({in[0], in[2]}) + in[1], in[2]})};
  };
  const TensorType rows{DType::kFloat32, {-1, 3}};
  const Tensor w = Random({3, 3}, 1);
  const Compiled compiled(layers, {rows, rows, w.type()});
  REQUIRE(CountBanded(compiled) == 1);
  for (const Tensors& inputs : {Tensors{Random({5, 3}, 2), Random({1, 3}, 3), w},
                                Tensors{Random({0, 3}, 2), Random({0, 3}, 3), w},
                                Tensors{Random({5, 2}, 2), Random({5, 2}, 3), Random({2, 2}, 4)}}) {
    CheckSameBits(compiled.Run(inputs), layers(inputs));
  }
  CHECK_THROWS_WITH(compiled.Run({Random({5, 3}, 2), Random({4, 3}, 3), w}),
                    ContainsSubstring("node 'AddV2'") && ContainsSubstring("float32[4,3]"));
}

TEST_CASE("an instruction whose declared shape is not what its op gives is left out of a band") {
  const TensorType square{DType::kFloat32, {4, 4}};
  const Compiled compiled([](const Tensors& in) { return Tensors{Call<"MatMul">({in[0], in[0]})}; },
                          {square});
  capstan::Program program = compiled.program;
  CHECK(RowWise::Of(program, program.instructions[0]));
  program.values[program.results[0]].shape = {4, 400};
  CHECK_FALSE(RowWise::Of(program, program.instructions[0]));
}

}  // namespace capstan::testing
