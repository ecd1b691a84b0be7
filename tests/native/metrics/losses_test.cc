#include "nn/losses.h"

#include <cmath>

#include "runtime/call.h"
#include "runtime/masks.h"
#include "support/answers.h"
#include "support/programs.h"

namespace capstan::testing {

TEST_CASE("a smoothed loss with ignored labels has PyTorch's value and gradient") {
  const Tensors in = Answers("cross_entropy", "input", "pytorch");
  const Tensors wanted = Answers("cross_entropy", "output", "pytorch");
  const Tensor labels = Cast(in[0], DType::kInt8);
  const char* const arguments = "label_smoothing=0.2, ignore_index=-100";
  const auto sparse = nn::NewLoss("SparseCategoricalCrossEntropy", arguments);
  const auto dense = nn::NewLoss("CategoricalCrossEntropy", "label_smoothing=0.2");
  const Tensor one_hot = Call<"OneHot">({labels, Int(4), Make(1), Make(0)});
  const Tensor mask = Call<"GreaterEqual">({in[0], Make(0)});
  const std::vector<Unary> forms = {
      [&](const Tensor& y) { return sparse->Call(labels, y); },
      [&](const Tensor& y) { return sparse->Compute(Reshape(labels, {2, 3, 1}), y).value; },
      [&](const Tensor& y) { return dense->Compute(one_hot, y, {}, mask).value; },
      [&](const Tensor& y) {
        return nn::Loss("SparseCategoricalCrossEntropy", "label_smoothing=0.2", labels,
                        WithMask(y, mask));
      }};
  for (const Unary& form : forms) {
    const Program both = [&](const Tensors& y) {
      return Tensors{form(y[0]), Derivative(form)(y[0])};
    };
    for (const Program& run : {both, Traced(both, {{DType::kFloat32, {-1, -1, 4}}})}) {
      const Tensors got = run({in[1]});
      CHECK(Difference(got[0], wanted[0]) < 1e-6);
      CHECK(Difference(got[1], wanted[1]) < 1e-6);
    }
  }
  CHECK(Value(sparse->Compute(labels, in[1]).count) == 4);
}

TEST_CASE("a batch in which nothing counts costs nothing") {
  const auto loss = nn::NewLoss("SparseCategoricalCrossEntropy", "ignore_index=0");
  const auto ignored = loss->Compute(Ints({0, 0}), Random({2, 3}, 1));
  const auto empty = nn::NewLoss("Huber")->Compute(Random({0}, 1), Random({0}, 1));
  for (const Tensor& zero : {ignored.value, ignored.count, empty.value, empty.count}) {
    CHECK(Value(zero) == 0);
  }
}

TEST_CASE("labels under a mask may be NaN, and spoil no gradient") {
  const auto loss = nn::NewLoss("MeanSquaredError");
  const Unary value = [&](const Tensor& y) {
    return loss->Compute(Make({2}, {1, NAN}), y, {}, Make({2}, {1, 0}, DType::kBool)).value;
  };
  const Tensor y = Make({2, 1}, {4, 4});
  CHECK(Value(value(y)) == 9);
  CHECK(Values(Derivative(value)(y)) == Numbers{6, 0});
}

TEST_CASE("the host's loss gets weights from the library, unless it took the mean itself") {
  const Tensor y = Make({2}, {1, 5});
  const Tensor weights = Make({2}, {3, 1});
  const auto each =
      nn::NewHostLoss("each", CallbackOf([](const Tensors& in) { return Tensors{in[1] - in[0]}; }));
  CHECK(Value(each->Call(ZerosFor(y), y, weights)) == 4);
  const auto mean = nn::NewHostLoss(
      "mean", CallbackOf([](const Tensors& in) { return Tensors{SumAll(in[1]) / 2}; }));
  CHECK(Value(mean->Compute(y, y).value) == 3);
  CHECK(Value(mean->Compute(y, y).count) == 2);
  CHECK_THROWS_WITH(mean->Call(y, y, weights), ContainsSubstring("mean: the function gave one"));
}

}  // namespace capstan::testing
