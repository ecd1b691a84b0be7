#include <cmath>

#include "cpu/reduce/finite.h"
#include "ops/nn_references.h"
#include "ops/shorthand.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

// The fused layers against their formulas, written with elementwise ops and reductions in float64.

namespace capstan::testing {
namespace {

Tensor Wide(const Tensor& x) { return Converted(x, kDouble); }

TEST_CASE("softmax and the cross entropies match their formulas for rows of any length", "[nn]") {
  Dice dice(1);
  for (const DType dtype : {kFloat, kDouble}) {
    for (const int64_t classes : {1, 2, 7, 12, 13, 16, 17, 100, 5003}) {
      const int64_t rows = classes == 100 || classes == 12 ? 300 : 3;
      const Tensor x = dice.Values({rows, classes}, dtype) * 9;
      const Tensor labels = Call<"ArgMax">({dice.Values({rows, classes}, dtype), Int(1)});
      const Tensor hot = Call<"OneHot">({labels, Int(classes), Scalar(1, dtype), Scalar(0, dtype)});
      const Tensor logs = Wide(x) - Call<"Log">({Sum(Call<"Exp">({Wide(x)}), Int(1), true)});
      const Tensor softmax = Call<"Exp">({logs});
      const double tolerance = ToleranceFor(dtype, 1);
      INFO(ToString(x));
      ForEachTarget([&] {
        CHECK(Difference(Call<"Softmax">({x}), softmax) <= tolerance);
        CHECK(Difference(Call<"LogSoftmax">({x}), logs) <= tolerance);
        for (const Tensors& got : {CallAll<"SoftmaxCrossEntropyWithLogits">({x, hot}),
                                   CallAll<"SparseSoftmaxCrossEntropyWithLogits">({x, labels})}) {
          CHECK(Difference(got[0], -Sum(logs * Wide(hot), Int(1))) <= tolerance);
          CHECK(Difference(got[1], softmax - Wide(hot)) <= tolerance);
        }
      });
    }
  }
}

TEST_CASE("a NaN spoils its own row of a softmax and no other", "[nn]") {
  const Tensor x = Make({2, 3}, {1, NAN, 2, 0, 0, -INFINITY});
  ForEachTarget([&] {
    CHECK(Difference(Call<"Softmax">({x}), Make({2, 3}, {NAN, NAN, NAN, 0.5, 0.5, 0})) == 0);
    const Tensors got = CallAll<"SparseSoftmaxCrossEntropyWithLogits">({x, Ints({0, 0})});
    CHECK(Difference(got[0], Make({2}, {NAN, std::log(2.0)})) < 1e-6);
    CHECK(Difference(got[1], Make({2, 3}, {NAN, NAN, NAN, -0.5, 0.5, 0})) == 0);
  });
}

TEST_CASE("a value that is not finite is found in any place", "[nn]") {
  constexpr int kCount = 150;
  for (const DType dtype : {kFloat, kDouble, DType::kFloat16, DType::kBFloat16}) {
    ForEachTarget([&] {
      CHECK(cpu::AllFinite(Vector(Numbers(kCount, -60000), dtype), false));
      for (int place = 0; place < kCount; ++place) {
        Numbers values(kCount, -1);
        values[place] = place % 2 == 0 ? NAN : -INFINITY;
        CHECK_FALSE(cpu::AllFinite(Vector(values, dtype), false));
      }
    });
  }
}

TEST_CASE("biases and batch norm match their formulas in either layout", "[nn]") {
  Dice dice(2);
  const std::vector<Shape> shapes = {{2, 3, 2, 5},    {3, 1, 9, 1},    {5, 7, 11, 3}, {9, 17, 1, 1},
                                     {7, 31, 33, 19}, {4, 32, 35, 32}, {1, 3, 41, 70}};
  for (size_t i = 0; i < 2 * shapes.size(); ++i) {
    const Shape& shape = shapes[i / 2];
    const bool first = i % 2 == 1;
    const DType dtype = i % 3 == 0 ? kDouble : kFloat;
    const Attrs attrs = {{"data_format", first ? "NCHW" : "NHWC"}, {"epsilon", 0.25F}};
    const Shape vector = {shape[first ? 1 : 3]};
    const Tensor x = dice.Values(shape, dtype) + 3;
    const Tensor dy = dice.Values(shape, dtype);
    const Tensor scale = dice.Values(vector, dtype);
    const Tensor bias = dice.Values(vector, dtype);

    const Tensor others = Ints(first ? Dims{0, 2, 3} : Dims{0, 1, 2});
    const auto spread = [&](const Tensor& v) {
      return Reshape(Wide(v), first ? Dims{-1, 1, 1} : Dims{-1});
    };
    const auto mean = [&](const Tensor& v) { return spread(Call<"Mean">({Wide(v), others})); };
    const Tensor centered = Wide(x) - mean(x);
    const Tensor inverse = Call<"Rsqrt">({mean(centered * centered) + 0.25});
    const Tensor normal = centered * inverse;
    const Tensor y = normal * spread(scale) + spread(bias);
    const Tensor dx =
        (Wide(dy) - mean(dy) - normal * mean(Wide(dy) * normal)) * inverse * spread(scale);
    const double tolerance = ToleranceFor(dtype, x.size() / bias.size());
    INFO(fmt::format("{}, channels first: {}", x, first));
    ForEachTarget([&] {
      CHECK(Difference(Call<"BiasAdd">({x, bias}, attrs), Wide(x) + spread(bias)) <= tolerance);
      CHECK(Difference(Call<"BiasAddGrad">({dy}, attrs), Sum(Wide(dy), others)) <= tolerance);
      CHECK(Difference(Call<"L2Loss">({x}), SumAll(Wide(x) * Wide(x)) / 2) <= tolerance);
      const Tensors norm = CallAll<"FusedBatchNorm">({x, scale, bias, bias, scale}, attrs);
      CHECK(Difference(norm[0], y) <= tolerance);
      const Tensors grads = CallAll<"FusedBatchNormGrad">({dy, x, scale, norm[3], norm[4]}, attrs);
      CHECK(Difference(grads[0], dx) <= tolerance);
      CHECK(Difference(grads[1], Sum(Wide(dy) * normal, others)) <= tolerance);
    });
  }
}

TEST_CASE("threads share out large resizes and local responses without changing them", "[nn]") {
  const Tensor x = Random({3, 37, 41, 5}, 1);
  const Tensor dy = Random({3, 61, 29, 5}, 2);
  const auto results = [&](int count) {
    const UsingThreads threads(count);
    const Tensor size = Ints({61, 29});
    return Tensors{Call<"ResizeNearestNeighbor">({x, size}),
                   Call<"ResizeBilinear">({x, size}),
                   Call<"ResizeBicubic">({x, size}),
                   Call<"ResizeBicubicGrad">({dy, x}),
                   Call<"LRN">({x}),
                   Call<"LRNGrad">({x, x, x})};
  };
  const Tensors alone = results(1);
  const Tensors shared = results(4);
  for (size_t i = 0; i < alone.size(); ++i) CHECK(Difference(shared[i], alone[i]) == 0);
}

TEST_CASE("sizes that make no image are refused", "[nn]") {
  const Tensor x = Random({1, 2, 2, 1}, 1);
  CHECK_THROWS_WITH(Call<"ResizeBilinear">({x, Ints({0, 3})}),
                    ContainsSubstring("must be positive"));
  CHECK_THROWS_WITH(Call<"ResizeBilinear">({x, Ints({-2, 3})}), ContainsSubstring("negative"));
  CHECK_THROWS_AS(Call<"ResizeBicubic">({x, Ints({INT32_MAX, INT32_MAX})}), Error);
}

TEST_CASE("ties are in the top k, and unknown classes and rows with NaN are not", "[nn]") {
  const Tensor scores = Make({4, 2}, {1, 1, 1, 2, 1, 2, 3, NAN});
  CHECK(Values(Call<"InTopKV2">({scores, Ints({1, 0, 2, 0}), Int(1)})) == Numbers{1, 0, 0, 0});
}

}  // namespace
}  // namespace capstan::testing
