#include <array>
#include <cmath>
#include <thread>

#include "nn/metrics/metric.h"
#include "runtime/call.h"
#include "runtime/masks.h"
#include "runtime/subscript.h"
#include "support/answers.h"
#include "support/programs.h"

namespace capstan::testing {
namespace {

using nn::LabelKind;
using nn::NewMetric;

Tensor RowsOf(const Tensor& x, int64_t begin, int64_t end) {
  const Subscript range{Subscript::Kind::kRange, begin, end};
  return ApplySubscripts(x, {&range, 1});
}

// `in` is the labels, the predictions and perhaps weights.
Tensor Measure(const char* kind, const char* arguments, const Tensors& in,
               const nn::LabelFormat& format = {}) {
  const auto metric = NewMetric(kind, arguments);
  metric->Update(in[0], in[1], in.size() > 2 ? in[2] : Tensor(), {}, format);
  return metric->Result();
}

// The same from uneven batches, in a trace that knows no shape, and on two metrics that are merged.
Tensor MeasureInParts(const char* kind, const char* arguments, const Tensors& in) {
  const auto first = NewMetric(kind, arguments);
  const auto second = first->Fresh();
  const Program update = Traced(
      [&](const Tensors& x) {
        second->Update(x[0], x[1], x[2]);
        return Tensors();
      },
      {{in[0].dtype()}, {in[1].dtype()}, {in[2].dtype()}});
  const auto part = [&](int64_t begin, int64_t end) {
    return Tensors{RowsOf(in[0], begin, end), RowsOf(in[1], begin, end), RowsOf(in[2], begin, end)};
  };
  const Tensors one = part(0, 1);
  first->Update(one[0], one[1], one[2]);
  for (const Tensors& batch : {part(1, 9), part(9, 9), part(9, in[0].dim(0))}) update(batch);
  first->Merge(second->State());
  first->Merge(first->Fresh()->State());
  return first->Result();
}

// The chance that a true example outscores a false one.
double AucByPairs(const Numbers& truth, const Numbers& scores, const Numbers& weights) {
  double won = 0;
  double pairs = 0;
  for (size_t i = 0; i < truth.size(); ++i) {
    for (size_t j = 0; j < truth.size(); ++j) {
      const double weight = truth[i] * (1 - truth[j]) * weights[i] * weights[j];
      pairs += weight;
      won += weight * (scores[i] == scores[j] ? 0.5 : static_cast<double>(scores[i] > scores[j]));
    }
  }
  return won / pairs;
}

Tensor OneHotOf(const Tensor& classes) {
  return Call<"OneHot">({Cast(classes, DType::kInt32), Int(4), Make(1), Make(0)});
}

}  // namespace

TEST_CASE("metrics give Keras's values, whole or in parts, for every form of their inputs") {
  const Tensors in = Answers("metrics", "input");
  const Tensor& logits = in[0];
  const Tensor classes = Cast(in[2], DType::kUInt8);
  using Case = std::array<const char*, 3>;
  const auto check = [&](const Case& test, const Tensor& labels, const Tensor& predictions) {
    CAPTURE(test[0], ToString(labels), ToString(predictions));
    const Tensor wanted = Answers(test[0], "output").front();
    CHECK(Difference(Measure(test[1], test[2], {labels, predictions, in[1]}), wanted) < 1e-5);
    CHECK(Difference(MeasureInParts(test[1], test[2], {labels, predictions, in[1]}), wanted) <
          1e-5);
  };
  for (const Case& test :
       {Case{"accuracy", "Accuracy", ""}, Case{"top_2", "TopKAccuracy", "k=2"},
        Case{"f1_macro", "F1", ""}, Case{"f1_micro", "F1", "average=micro"},
        Case{"f1_weighted", "F1", "average=weighted"}, Case{"f1_none", "F1", "average=none"},
        Case{"confusion", "ConfusionMatrix", ""}}) {
    check(test, classes, logits);
    check(test, Reshape(in[2], {-1, 1}), Cast(logits, DType::kFloat64));
    check(test, OneHotOf(classes), Call<"Softmax">({logits}));
    if (test[1] != std::string("TopKAccuracy")) {
      check(test, classes, Call<"ArgMax">({logits, Int(1)}));
    }
  }
  for (const Case& test : {Case{"binary_accuracy", "Accuracy", "label_kind=binary, threshold=0.7"},
                           Case{"precision", "Precision", "label_kind=binary"},
                           Case{"recall", "Recall", "label_kind=binary, threshold=0.3"},
                           Case{"f1_of_flags", "F1", "label_kind=binary, average=macro"}}) {
    check(test, in[3], logits);
    check(test, Cast(in[3], DType::kBool), Call<"Sigmoid">({logits}));
  }
  check({"mean_absolute", "MeanAbsoluteErrorMetric", ""}, in[3], logits);
  check({"mean_squared", "MeanSquaredErrorMetric", ""}, in[3], logits);
  CHECK(Value(MeasureInParts("RootMeanSquaredError", "", {in[3], logits, in[1]})) ==
        Approx(std::sqrt(Value(Answers("mean_squared", "output")[0]))));
}

TEST_CASE("one score is that of class 1, as is the second of two") {
  const Tensor labels = Ints({1, 1, 1, 0, 0});
  const Tensor logits = Make({5}, {2, -1, -3, 0.25, -2});
  for (const Tensor& y : {logits, Reshape(logits, {5, 1}), Call<"Sigmoid">({logits}),
                          Call<"Pack">({-logits, logits}, {{"axis", 1}})}) {
    CHECK(Value(Measure("Accuracy", "", {labels, y})) == 0.4);
    CHECK(Value(Measure("Precision", "", {labels, y})) == 0.5);
    CHECK(Value(Measure("Recall", "", {labels, y})) == Approx(1.0 / 3));
    CHECK(Value(Measure("F1", "", {labels, y})) == 0.4);
    CHECK(Value(Measure("Auc", "", {labels, y})) == 0.5);
    CHECK(Value(Measure("Auc", "curve=precision_recall", {labels, y})) ==
          Approx((1 + 2.0 / 3 + 3.0 / 5) / 3));
    CHECK(Values(Measure("ConfusionMatrix", "", {labels, y})) == Numbers{1, 1, 2, 1});
  }
}

TEST_CASE("whether scores are logits does not depend on the batches") {
  const Tensors small = {Ints({1, 1}), Make({2}, {0.2, 0.3})};
  CHECK(Value(Measure("Accuracy", "", small)) == 0);
  CHECK(Value(Measure("Accuracy", "score_kind=logits", small)) == 1);
  CHECK(Value(Measure("Accuracy", "", small, {LabelKind::kBinary, true})) == 1);
  const auto accuracy = NewMetric("Accuracy");
  accuracy->Update(small[0], small[1]);
  accuracy->Update(Ints({0}), Make({1}, {-1}));
  accuracy->Update(small[0], small[1]);
  CHECK(Value(accuracy->Result()) == 1);
  accuracy->Reset();
  CHECK(std::isnan(Value(accuracy->Result())));
}

TEST_CASE("the area under the curve is exact at any scale, with ties and weights") {
  const Tensor truth = Call<"Round">({Random({200}, 1, DType::kFloat64, 0, 1)});
  const Tensor scores = Call<"Round">({(Random({200}, 2, DType::kFloat64) + truth * 0.3) * 20});
  const Tensor weights = Random({200}, 3, DType::kFloat64, 0, 2);
  const double wanted = AucByPairs(Values(truth), Values(scores), Values(weights));
  for (const Tensor& y : {scores, scores * 1e6, scores * 1e-9 + 0.999, Call<"Sigmoid">({scores})}) {
    CHECK(Value(MeasureInParts("Auc", "", {truth, y, weights})) == Approx(wanted).epsilon(1e-12));
  }
  CHECK(std::isnan(Value(Measure("Auc", "", {Ints({1, 1}), Make({2}, {1, 2})}))));
}

TEST_CASE("the area of several classes is that of their probabilities") {
  const Tensors in = Answers("metrics", "input");
  const Tensor chances = Call<"Softmax">({in[0]});
  const Tensors truths = CallAll<"Unpack">({OneHotOf(in[2])}, {{"num", 4}, {"axis", 1}});
  const Tensors columns = CallAll<"Unpack">({chances}, {{"num", 4}, {"axis", 1}});
  Numbers each;
  for (int i = 0; i < 4; ++i) {
    each.push_back(AucByPairs(Values(truths[i]), Values(columns[i]), Values(in[1])));
  }
  for (const Tensor& y : {in[0], chances}) {
    CHECK(Difference(MeasureInParts("Auc", "average=none", {in[2], y, in[1]}), Make({4}, each)) <
          1e-6);
    CHECK(Value(Measure("Auc", "", {in[2], y, in[1]})) ==
          Approx((each[0] + each[1] + each[2] + each[3]) / 4));
  }
}

TEST_CASE("past its limit the area keeps its memory bounded, and stays independent of the parts") {
  constexpr int64_t kCount = 1'100'000;
  const Tensor scores = Cast(Call<"Range">({Int(0), Int(kCount), Int(1)}), DType::kFloat64) + 2;
  // The odd ones are true, so the k-th of them beats k of the false ones.
  const Tensor truth = Call<"FloorMod">({scores, ScalarLike(2, scores)});
  const auto whole = NewMetric("Auc");
  whole->Update(truth, scores);
  CHECK(whole->State().size() < 3 * (1 << 20) + 8);
  CHECK(Value(whole->Result()) == Approx(0.5 + 1.0 / kCount).margin(1e-6));
  CHECK(Value(MeasureInParts("Auc", "", {truth, scores, OnesFor(truth)})) ==
        Value(whole->Result()));
}

TEST_CASE("counts go on past what float32 can tell apart, on many threads") {
  const auto confusion = NewMetric("ConfusionMatrix");
  const Tensor label = Ints({0});
  confusion->Update(label, label, Make(1 << 25));
  const auto count = [&] {
    for (int i = 0; i < 500; ++i) confusion->Update(label, label);
  };
  std::thread other(count);
  count();
  other.join();
  CHECK(Values(confusion->Result())[0] == (1 << 25) + 1000);
}

TEST_CASE("masked and ignored positions are not looked at") {
  const Tensor labels = Make({1, 3}, {1, -100, 0}, DType::kInt32);
  const Tensor logits = Make({1, 3, 2}, {0, 2, NAN, 0, 0, 2});
  const Tensor mask = Make({1, 3}, {1, 0, 1}, DType::kBool);
  CHECK(Value(Measure("Accuracy", "ignore_index=-100", {labels, logits})) == 0.5);
  CHECK(Value(Measure("Accuracy", "", {labels, logits}, {LabelKind::kSparse, true, -100})) == 0.5);
  CHECK(Value(Measure("Accuracy", "", {labels, logits, mask})) == 0.5);
  CHECK(Value(Measure("Accuracy", "", {labels, WithMask(logits, mask)})) == 0.5);
}

TEST_CASE("equal scores do not make every class a top one") {
  CHECK(Value(Measure("TopKAccuracy", "k=2", {Ints({0, 1, 2, 3}), ZerosFor(Random({4, 4}, 1))})) ==
        0.5);
}

TEST_CASE("a metric refuses what it could only misread, and counts none of it") {
  const auto accuracy = NewMetric("Accuracy");
  const Tensor scores = Make({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto refuses = [&](const Tensors& in, const char* text) {
    CHECK_THROWS_WITH(accuracy->Update(in[0], in[1], in.size() > 2 ? in[2] : Tensor()),
                      ContainsSubstring(text));
  };
  refuses({Ints({2, 3}), scores},
          "accuracy: label 1 is 3, which is not a class number from 0 to 2");
  refuses({Make({2}, {2, 0.5}), scores}, "label 1 is 0.5");
  refuses({Ints({0, 1, 2}), scores}, "int32[3] do not fit the predictions float32[2,3]");
  refuses({Make({2, 3}, {0, 0, 1, 1, 1, 0}), scores}, "set label_kind to binary");
  const Tensor one_hot = Make({2, 2}, {0, 1, 1, 0}, DType::kInt32);
  refuses({one_hot, one_hot}, "may be one-hot");
  refuses({Ints({1, 2}), Make({2, 1}, {1, 2})}, "label 1 is 2");
  refuses({Ints({1, 1}), Make({2}, {1, NAN})}, "example 1 is NaN");
  refuses({Ints({2, 2}), scores, Make({2}, {1, -1})}, "that of example 1 is -1");
  refuses({Ints({2, 2}), scores, Make({3}, {1, 1, 1})}, "one value for each example");
  refuses({Tensor::OfString("a"), Make(1)}, "labels must be real");
  CHECK_THROWS_WITH(accuracy->Merge(Make({2}, {5, 1}, DType::kFloat64)),
                    ContainsSubstring("damaged"));
  CHECK(std::isnan(Value(accuracy->Result())));

  CHECK_THROWS_WITH(Measure("Accuracy", "threshold=0.9", {Ints({2, 2}), scores}),
                    ContainsSubstring("a threshold needs"));
  CHECK_THROWS_WITH(Measure("Auc", "score_kind=probabilities", {Ints({2, 2}), scores}),
                    ContainsSubstring("not from 0 to 1"));
  CHECK_THROWS_WITH(Measure("ConfusionMatrix", "", {Ints({0}), Ints({100000})}),
                    ContainsSubstring("up to 4096 classes"));
  CHECK_THROWS_WITH(Measure("MeanSquaredErrorMetric", "", {Ints({0, 1}), scores}),
                    ContainsSubstring("the same shape"));
}

TEST_CASE("the host's metric is a function of weighted means") {
  const auto measure = CallbackOf([](const Tensors& in) {
    const Tensor error = in[1] - in[0];
    return Tensors{error, error * error};
  });
  const auto finish = CallbackOf([](const Tensors& in) {
    const Numbers means = Values(in[0]);
    return Tensors{Make(means[1] - means[0] * means[0])};
  });
  const auto variance = nn::NewHostMetric("variance", measure, finish);
  CHECK(std::isnan(Value(variance->Result())));
  // Labels that lack the last axis would otherwise broadcast inside the function.
  variance->Update(Make({2}, {1, 1}), Make({2, 1}, {2, 9}), Make({2}, {3, 0}));
  Traced([&](const Tensors& in) {
    variance->Update(in[0], in[1]);
    return Tensors();
  })({Make({1}, {0}), Make({1}, {5})});
  CHECK(Value(variance->ResultOverRanks()) == 3);

  const auto mean = nn::NewHostMetric(
      "mean", CallbackOf([](const Tensors& in) { return Tensors{Call<"Mean">({in[1], Int(0)})}; }),
      nullptr);
  const Tensor three = Make({3}, {1, 2, 3});
  mean->Update(three, three);
  mean->Update(Make({1}, {0}), Make({1}, {10}));
  CHECK(Value(mean->Result()) == 4);
  CHECK_THROWS_WITH(mean->Update(three, three, three), ContainsSubstring("one for each example"));
}

}  // namespace capstan::testing
