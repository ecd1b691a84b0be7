#include <random>

#include "graph/compiled.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

// A seeded tangle of elementwise ops, with several of its values as results.
Tensors Tangle(Tensors values, uint32_t seed) {
  std::mt19937 engine(seed);
  const auto pick = [&] {
    return values[values.size() - 1 - engine() % std::min<size_t>(values.size(), 5)];
  };
  const Tensor first = values[0];
  for (int i = 0; i < 40; ++i) {
    const Tensor a = pick();
    const Tensor b = engine() % 3 == 0 ? values[engine() % 4] : pick();
    switch (engine() % 8) {
      case 0:
        values.push_back(a * b);
        break;
      case 1:
        values.push_back(a - b);
        break;
      case 2:
        values.push_back(Call<"Tanh">({a}));
        break;
      case 3:
        values.push_back(Select(Call<"Less">({a, b}), a * 0.5, b));
        break;
      case 4:
        values.push_back(Call<"SigmoidGrad">({a, a}));
        break;
      case 5:
        values.push_back(Call<"BroadcastTo">({a, ShapeOf(first)}));
        break;
      case 6:
        values.push_back(Call<"BiasAdd">({a + first, values[1]}));
        break;
      default:
        values.push_back(a + SumAll(b) * 1e-4);
    }
  }
  return {values.back(), pick(), values[20], values[30]};
}

}  // namespace

TEST_CASE("compiled plans give the bits that the plain ops give") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const Dims dims =
      GENERATE(Dims{2, 3, 4}, Dims{7, 33, 129}, Dims{5, 64, 128}, Dims{1, 1, 1}, Dims{0, 2, 3});
  const std::vector<Shape> shapes = {dims, {dims[2]}, {dims[0], dims[1], 1}, {dims[0], 1, dims[2]}};
  for (uint32_t seed = 0; seed < 12; ++seed) {
    CAPTURE(dtype, ToString(dims), seed);
    std::vector<TensorType> types(shapes.size());
    Tensors inputs;
    Tensors donated;
    for (size_t i = 0; i < shapes.size(); ++i) {
      types[i] = {dtype, seed % 2 == 0 ? shapes[i] : Shape::OfRank(shapes[i].rank())};
      donated.push_back(inputs.emplace_back(Random(shapes[i], seed + i, dtype)).Clone());
    }
    const Compiled compiled([&](const Tensors& in) { return Tangle(in, seed); }, types);
    CHECK(compiled.program.instructions.size() < compiled.closure.function->instructions().size());
    CheckSameBits(compiled.Run(std::move(donated)), Tangle(inputs, seed));
  }
}

TEST_CASE(
    "a product, its bias and its activation become one instruction that gives the same bits") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  const std::string activation = GENERATE("Identity", "Relu", "Tanh");
  // They reach dots, tiles, deep blocks, patches, groups, Winograd and depthwise loops.
  const std::vector<std::pair<Dims, Dims>> factors = {{{5, 70}, {70, 1}},
                                                      {{1, 9}, {9, 33}},
                                                      {{300, 600}, {600, 150}},
                                                      {{4, 0}, {0, 3}},
                                                      {{2, 5, 6, 4}, {2, 3, 2, 6}},
                                                      {{8, 20, 20, 5}, {5, 5, 5, 24}},
                                                      {{3, 13, 15, 32}, {3, 3, 32, 40}},
                                                      {{2, 7, 7, 6}, {3, 3, 1, 12}}};
  for (const auto& [x, w] : factors) {
    CAPTURE(dtype, activation, ToString(x), ToString(w));
    const Program layer = [&](const Tensors& in) {
      const Attrs window = {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}};
      const Tensor product = in[0].rank() == 2 ? Call<"MatMul">({in[0], in[1]})
                                               : Call<"Conv2D">({in[0], in[1]}, window);
      return CallAll(*Prepare(activation, {}), Tensors{Call<"BiasAdd">({product, in[2]})});
    };
    const Tensors inputs = {Random(x, 1, dtype), Random(w, 2, dtype), Random({w.back()}, 3, dtype)};
    const Compiled compiled(layer, TypesOf(inputs));
    CHECK(compiled.program.instructions.size() == 1);
    CheckSameBits(compiled.Run(inputs), layer(inputs));
  }
}

TEST_CASE("a sum of products is written over its first term, unless that has another holder") {
  const int64_t depth = GENERATE(7, 700);
  const Program sum = [](const Tensors& in) {
    return Tensors{Call<"MatMul">({in[1], in[2]}) + (in[0] + Call<"MatMul">({in[1], in[2] * 2.0}))};
  };
  const Tensors inputs = {Random({300, 20}, 1), Random({300, depth}, 2), Random({depth, 20}, 3)};
  const Compiled compiled(sum, TypesOf(inputs));
  CHECK(compiled.program.instructions.size() == 3);
  const Numbers wanted = Values(sum(inputs)[0]);
  CHECK(Values(compiled.Run(inputs)[0]) == wanted);
  Tensors donated = {inputs[0].Clone(), inputs[1], inputs[2]};
  const void* const place = donated[0].raw();
  const Tensor got = compiled.Run(std::move(donated))[0];
  CHECK(Values(got) == wanted);
  if (depth == 7) CHECK(got.raw() == place);
}

TEST_CASE("a matrix that several products transpose is transposed once") {
  const Program repeat = [](const Tensors& in) {
    Tensors products;
    for (size_t i = 1; i < in.size(); ++i) {
      products.push_back(Call<"MatMul">({in[i], in[0]}, {{"transpose_b", true}}));
    }
    return products;
  };
  Tensors inputs = {Random({70, 70}, 0)};
  for (int i = 1; i <= 4; ++i) inputs.push_back(Random({5, 70}, i));
  const Compiled compiled(repeat, TypesOf(inputs));
  REQUIRE(compiled.program.instructions.size() == 5);
  CHECK(compiled.program.instructions[0].op->name() == "Transpose");
  CHECK(Values(compiled.Run(inputs)[0]) == Values(repeat(inputs)[0]));
}

TEST_CASE("a folded bias that does not fit is broadcast or refused, as by its own op") {
  const TensorType matrix{DType::kFloat32, {-1, -1}};
  const Compiled compiled(
      [](const Tensors& in) { return Tensors{Call<"MatMul">({in[0], in[0]}) + in[1]}; },
      {matrix, {DType::kFloat32, {-1}}});
  const Tensor x = Make({2, 2}, {1, 2, 3, 4});
  CHECK(Values(compiled.Run({x, Make({1}, {1})})[0]) == Numbers{8, 11, 16, 23});
  CHECK_THROWS_WITH(compiled.Run({x, Make({3}, {1, 2, 3})}), ContainsSubstring("node 'AddV2'"));
  CHECK_THROWS_WITH(compiled.Run({Make({1, 2}, {1, 2}), Make({2}, {1, 2})}),
                    ContainsSubstring("node 'MatMul'"));
}

TEST_CASE("calls, constants, twins and a chain of elementwise ops become one instruction") {
  const Unary inner = TracedUnary([](const Tensor& x) { return Call<"Tanh">({x}) * 2.0; });
  const Compiled compiled(
      [&](const Tensors& in) {
        const Tensor three = Call<"Sqrt">({ScalarLike(9, in[0])});
        return Tensors{inner(in[0]) + Call<"Identity">({inner(in[0])}) * three};
      },
      {{DType::kFloat32, {2}}});
  CHECK(compiled.program.instructions.size() == 1);
  CHECK(Values(compiled.Run({Make({2}, {0, 100})})[0]) == Numbers{0, 8});
}

TEST_CASE("a compiled plan keeps side effects in order and repeats random draws") {
  const Tensor w = NewVariable(Make(1));
  const Compiled compiled(
      [&](const Tensors&) {
        const Tensor before = Read(w) * 2.0 + 1.0;
        Call<"AssignAddVariableOp">({w, Scalar(10, DType::kFloat32)});
        const auto draw = [] {
          return Call<"RandomUniform">({Ints({4})}, {{"dtype", DType::kFloat32}});
        };
        return Tensors{before, Read(w) * 2.0 + 1.0, draw(), draw()};
      },
      {});
  const Tensors results = compiled.Run({});
  CHECK(Value(results[0]) == 3);
  CHECK(Value(results[1]) == 23);
  CHECK(Values(results[2]) != Values(results[3]));
}

TEST_CASE("reads of a variable are merged up to the next write") {
  const Tensor w = NewVariable(Make(1));
  const Compiled compiled(
      [&](const Tensors&) {
        Tensors reads = {Read(w), Read(w)};
        Call<"AssignAddVariableOp">({w, Scalar(10, DType::kFloat32)});
        reads.append(Tensors{Read(w), Read(w)});
        return Tensors{Call<"Pack">(reads)};
      },
      {});
  CHECK(compiled.program.instructions.size() == 4);
  CHECK(Values(compiled.Run({})[0]) == Numbers{1, 1, 11, 11});
}

TEST_CASE("shapes that do not fit a fused instruction fail at the node that they do not fit") {
  const TensorType vector{DType::kFloat32, {-1}};
  const Compiled compiled([](const Tensors& in) { return Tensors{(-in[0] + in[1]) * 2.0}; },
                          {vector, vector});
  CHECK(Values(compiled.Run({Make({1}, {1}), Make({2}, {2, 3})})[0]) == Numbers{2, 4});
  CHECK_THROWS_WITH(compiled.Run({Make({3}, {1, 2, 3}), Make({2}, {2, 3})}),
                    ContainsSubstring("node 'AddV2'") && ContainsSubstring("float32[3]"));
}

}  // namespace capstan::testing
