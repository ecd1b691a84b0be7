// Products in bfloat16 equal float64 products of the rounded factors.

#include <cmath>
#include <thread>

#include "abi/frames.h"
#include "capstan/precision.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "narrow/paths.h"
#include "runtime/call.h"
#include "runtime/fused_call.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr double kOfSums = 3e-5;

Tensors InBfloat16(const Program& program, const Tensors& inputs) {
  const Frame frame = {.bfloat16_products = true};
  const FrameScope scope(frame);
  return program(inputs);
}

// What the machine multiplies in such a scope.
Tensor AsMultiplied(const Tensor& x) {
  return Cast(cpu::HasBfloat16Products() ? Cast(x, DType::kBFloat16) : x, DType::kFloat64);
}

// `product` is linear in each of its two inputs.
void CheckRounded(const Program& product, const Tensor& a, const Tensor& b) {
  const Tensor want = Cast(product({AsMultiplied(a), AsMultiplied(b)})[0], DType::kFloat32);
  CHECK(Difference(InBfloat16(product, {a, b})[0], want) < kOfSums);
}

Program MatMulOf(bool flips_a = false, bool flips_b = false) {
  return [=](const Tensors& x) {
    return CallAll<"MatMul">(x, {{"transpose_a", flips_a}, {"transpose_b", flips_b}});
  };
}

TEST_CASE("a bfloat16 product is that of the rounded factors, at odd sizes and transposed") {
  const std::array<int64_t, 3> sizes[] = {{32, 32, 32},   {33, 47, 65},   {107, 33, 49},
                                          {34, 1031, 81}, {205, 64, 130}, {35, 513, 790}};
  for (const auto& [rows, depth, columns] : sizes) {
    for (int flips = 0; flips < 4; ++flips) {
      INFO(rows << " x " << depth << " x " << columns << ", flips " << flips);
      const UsingThreads threads(flips + 1);
      CheckRounded(MatMulOf(flips >= 2, flips % 2 == 1),
                   Random(flips >= 2 ? Shape{depth, rows} : Shape{rows, depth}, 1),
                   Random(flips % 2 == 1 ? Shape{columns, depth} : Shape{depth, columns}, 2));
    }
  }
}

TEST_CASE("a bfloat16 product has the same bits for any rows, threads and state of its weight") {
  const Tensor a = Random({13, 601}, 1);
  const Tensor b = Random({601, 99}, 2);
  const Tensor want = InBfloat16(MatMulOf(), {a, b})[0];
  b.MarkAsWeight();
  for (int rows = 1; rows <= 13 && cpu::HasBfloat16Products(); ++rows) {
    const UsingThreads threads(rows % 3 + 1);
    const auto first = [&](const Tensor& x) {
      return Call<"Slice">({x, Ints({0, 0}), Ints({rows, -1})});
    };
    CHECK(Difference(InBfloat16(MatMulOf(), {first(a), b})[0], first(want)) == 0);
  }
  CheckRounded(MatMulOf(), a, b);
}

TEST_CASE("a bfloat16 product follows its weight through blocks, copies and assignments") {
  const Tensor a = Random({50, 1031}, 1);
  const Tensor variable = NewVariable(Random({1031, 450}, 2));
  for (uint64_t seed = 3; seed < 5; ++seed) {
    for (int use = 0; use < 3; ++use) CheckRounded(MatMulOf(), a, Read(variable));
    Call<"AssignAddVariableOp">({variable, Random({1031, 450}, seed)});
  }
}

TEST_CASE("factors round to the nearest bfloat16 with ties to even, and NaN stays NaN") {
  const Tensor a = Tensor::Zeros(DType::kFloat32, {6, 32});
  const uint32_t bits[] = {0x3F808000, 0x3F818000, 0x3F808001, 0x7F800001, 0xFFFFFFFF, 0x7F800000};
  for (int64_t i = 0; i < 6; ++i) a.data<uint32_t>()[i * 33] = bits[i];
  const Tensor ones = Call<"Fill">({Ints({32, 32}), Make(1)});
  const Tensor got =
      Call<"Slice">({InBfloat16(MatMulOf(), {a, ones})[0], Ints({0, 0}), Ints({6, 1})});
  const Tensor rounded = Make({6, 1}, {1, 1 + 1. / 64, 1 + 1. / 128, NAN, NAN, INFINITY});
  CHECK(Difference(got, cpu::HasBfloat16Products() ? rounded : Sum(a, Int(1), true)) == 0);
}

TEST_CASE("the scope changes nothing on a machine without the instructions") {
  const Tensor a = Random({40, 40}, 1);
  ForEachDotPath([&] {
    const double change = Difference(InBfloat16(MatMulOf(), {a, a})[0], MatMulOf()({a, a})[0]);
    CHECK((change > 0) == (Capstan_HasBfloat16Products() != 0));
  });
}

TEST_CASE("the scope covers batches, Einsum, gradients and plans, and one trace serves both ways") {
  const UsingThreads threads(3);
  const Tensor a = Random({12, 40, 48}, 1);
  const Tensor b = Random({12, 48, 33}, 2);
  const Program batched = [](const Tensors& x) { return CallAll<"BatchMatMulV2">(x); };
  CheckRounded(batched, a, b);
  CheckRounded(
      [](const Tensors& x) { return CallAll<"Einsum">(x, {{"equation", "bik,bkj->ibj"}}); }, a, b);
  CheckRounded([&](const Tensors& x) { return GradientsOf(batched, x); }, a, b);

  const Tensor w = Random({48, 70}, 3);
  const Program dense = Traced([&](const Tensors& x) {
    const Tensor bias = Cast(Literal(Random({70}, 4)), x[0].dtype());
    return CallAll<"Relu">({Call<"BiasAdd">({MatMulOf()(x)[0], bias})});
  });
  const Tensor rows = Reshape(a, {-1, 48});
  const Tensor before = dense({rows, w})[0];
  CheckRounded(dense, rows, w);
  CHECK(Difference(dense({rows, w})[0], before) == 0);
}

TEST_CASE("the scope covers a strided convolution and both its gradients") {
  const Tensor image = Random({3, 15, 16, 9}, 1);
  const Tensor filter = Random({3, 3, 9, 35}, 2);
  const Tensor of_output = Random({3, 8, 8, 35}, 3);
  const Attrs attrs = {{"strides", Dims{1, 2, 2, 1}}, {"padding", "SAME"}};
  CheckRounded([&](const Tensors& x) { return CallAll<"Conv2D">(x, attrs); }, image, filter);
  CheckRounded(
      [&](const Tensors& x) {
        return CallAll<"Conv2DBackpropInput">({ShapeOf(image), x[0], x[1]}, attrs);
      },
      filter, of_output);
  CheckRounded(
      [&](const Tensors& x) {
        return CallAll<"Conv2DBackpropFilter">({x[0], ShapeOf(filter), x[1]}, attrs);
      },
      image, of_output);
}

// Results and gradients, which rounding must change, and only a little.
void CheckNearlyPrecise(const Program& program, const Tensors& inputs) {
  const Program both = [&](const Tensors& x) {
    Tensors results = program(x);
    results.append(GradientsOf(program, x));
    return results;
  };
  const Tensors want = both(inputs);
  const Tensors got = InBfloat16(both, inputs);
  for (size_t i = 0; i < want.size(); ++i) {
    CAPTURE(i);
    CHECK(Difference(got[i], want[i]) < 0.04);
    CHECK((Difference(got[i], want[i]) > 0) == cpu::HasBfloat16Products());
  }
}

Program AttentionWith(const Tensors& options) {
  return [=](Tensors x) {
    x.append(options);
    return CallFused<"_Attention">(x);
  };
}

TEST_CASE("the scope covers attention, with masks and at odd sizes") {
  const int64_t queries = GENERATE(3, 131);
  const Tensors inputs = {Random({1, 2, queries, 33}, 1), Random({1, 2, 301, 33}, 2),
                          Random({1, 2, 301, 41}, 3)};
  const Tensor visible = Call<"Greater">({Random({queries, 301}, 4), Make(-0.5)});
  CheckNearlyPrecise(AttentionWith({Make(0.2), visible}), inputs);
  CheckNearlyPrecise(AttentionWith({Make(0.2), Int(40)}), inputs);
}

TEST_CASE("attention's gradient fits its result when only one of them is in the scope") {
  // Scores so large that rounding moves them by more than 1.
  const Tensors inputs = {Random({1, 1, 40, 32}, 1), Random({1, 1, 40, 32}, 2),
                          Random({1, 1, 40, 32}, 3)};
  const Program attend = AttentionWith({Make(1000)});
  const auto with_rounding = [](bool rounds, const Program& program) -> Program {
    return [=](const Tensors& x) {
      Frame frame = CurrentFrame();
      frame.bfloat16_products = rounds;
      const FrameScope scope(frame);
      return program(x);
    };
  };
  for (const bool rounds_result : {false, true}) {
    const Program gradients = with_rounding(!rounds_result, [&](const Tensors& x) {
      return GradientsOf(with_rounding(rounds_result, attend), x);
    });
    // Each query's weights add up to 1.
    CHECK(std::abs(Value(SumAll(gradients(inputs)[2])) / (40 * 32) - 1) < 0.01);
  }
}

TEST_CASE("the scope covers a recurrent loop, whose weight also serves outside it") {
  const int64_t batch = GENERATE(1, 35);
  constexpr int64_t kUnits = 131;
  const Tensor kernel = Random({kUnits, 4 * kUnits}, 2) * 0.1;
  kernel.MarkAsWeight();
  const Program lstm = [](const Tensors& x) { return Tensors{CallFused<"_Lstm">(x)[0]}; };
  CheckNearlyPrecise(lstm, {Random({3, batch, 4 * kUnits}, 1), kernel, Random({batch, kUnits}, 3),
                            Random({batch, kUnits}, 4)});
}

TEST_CASE("a network trains as well in the scope as outside it") {
  const Tensor x = Random({256, 48}, 1);
  const Tensor labels =
      Call<"ArgMax">({Call<"Sin">({MatMulOf()({x, Random({48, 32}, 2)})[0] * 0.5}), Int(1)});
  const Program loss = [&](const Tensors& w) {
    const Tensor logits = MatMulOf()({Call<"Relu">(MatMulOf()({x, w[0]})), w[1]})[0];
    return Tensors{SumAll(CallAll<"SparseSoftmaxCrossEntropyWithLogits">({logits, labels})[0]) /
                   256};
  };
  const Program train = [&](Tensors w) {
    for (int step = 0; step < 150; ++step) {
      const Tensors gradients = GradientsOf(loss, w);
      for (size_t i = 0; i < w.size(); ++i) w[i] = w[i] - gradients[i] * 0.5;
    }
    return w;
  };
  const Tensors start = {Random({48, 96}, 3) * 0.2, Random({96, 32}, 4) * 0.2};
  const double precise = Value(loss(train(start))[0]);
  CHECK(precise < Value(loss(start)[0]) / 10);
  CHECK(std::abs(Value(loss(InBfloat16(train, start))[0]) / precise - 1) < 0.01);
}

TEST_CASE("the scope leaves alone other dtypes, factorisations, other threads and kept results") {
  const Tensor a = Random({150, 150}, 1);
  const Tensor variable = NewVariable(a);
  const Program of_weights = Traced([&](const Tensors& x) {
    return Tensors{MatMulOf()({Read(variable), Read(variable)})[0] + x[0]};
  });
  const Program elsewhere = [](const Tensors& x) {
    Tensors y;
    std::thread([&] { y = MatMulOf()({x[0], x[0]}); }).join();
    return y;
  };
  const Program complex = [](const Tensors& x) {
    const Tensor z = Cast(x[0], DType::kComplex64);
    return CallAll<"Real">(MatMulOf()({z, z}));
  };
  const Program inverse = [](const Tensors& x) { return CallAll<"MatrixInverse">(x); };
  for (const Program& program : {elsewhere, complex, inverse}) {
    CHECK(Difference(InBfloat16(program, {a})[0], program({a})[0]) == 0);
  }
  for (int i = 0; i < 3; ++i) InBfloat16(of_weights, {a});
  CHECK(Difference(of_weights({a})[0], MatMulOf()({a, a})[0] + a) < kOfSums);
}

TEST_CASE("a product of bfloat16 tensors sums in float32") {
  for (int flips = 0; flips < 4; ++flips) {
    const Program product = MatMulOf(flips >= 2, flips % 2 == 1);
    // Their sums are exact, and mostly too long for a bfloat16.
    const auto integers = [](uint64_t seed) {
      return Call<"Round">({Random({75, 75}, seed) * 100});
    };
    const Tensor a = integers(1);
    const Tensor b = integers(2);
    CHECK(Values(product({Cast(a, DType::kBFloat16), Cast(b, DType::kBFloat16)})[0]) ==
          Values(Cast(product({a, b})[0], DType::kBFloat16)));
  }
}

TEST_CASE("a frame turns bfloat16 products on and off") {
  Capstan_Frame* const on = Capstan_FrameWithBfloat16Products(nullptr, 1);
  Capstan_Frame* const eager = Capstan_EagerFrame(on);
  Capstan_Frame* const off = Capstan_FrameWithBfloat16Products(on, 0);
  CHECK(on->frame.bfloat16_products);
  CHECK(eager->frame.bfloat16_products);
  CHECK_FALSE(off->frame.bfloat16_products);
  for (Capstan_Frame* frame : {on, eager, off}) Capstan_DeleteFrame(frame);
}

}  // namespace
}  // namespace capstan::testing
