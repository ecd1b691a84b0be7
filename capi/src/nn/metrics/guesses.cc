// The metrics that compare the predicted class with the true one.

#include <algorithm>
#include <cmath>

#include "nn/metrics/examples.h"

namespace capstan::nn {
namespace {

// These bound the memory that one stray class number can ask for.
constexpr int64_t kMostClasses = int64_t{1} << 22;
constexpr int64_t kMostConfusedClasses = 4096;

class SummedCounts : public ClassCounts {
 public:
  void Save(std::vector<double>& state) override { sums_.Save(state); }
  void Merge(StateReader& state) override { sums_.Merge(state); }

 protected:
  Sums sums_;
};

// Gives an example's predicted class.
class Guesser {
 public:
  Guesser(const Examples& examples, double threshold, bool logits)
      : examples_(examples), cut_(logits ? std::log(threshold / (1 - threshold)) : threshold) {
    Check(is_binary() || threshold == 0.5, "a threshold needs one score for each binary label");
  }

  bool is_binary() const { return examples_.form == Examples::Form::kBinary; }
  int64_t classes() const { return is_binary() ? 2 : std::max<int64_t>(examples_.width, 2); }
  int64_t operator()(const Examples::One& one) const {
    if (!is_binary()) return one.best;
    return examples_.scores[one.index] > cut_ ? 1 : 0;
  }

 private:
  const Examples& examples_;
  double cut_;
};

// The weight of all examples, and of the right ones.
class ShareRight : public SummedCounts {
 public:
  Tensor Result() override { return Tensor::Of(sums_[0] > 0 ? sums_[1] / sums_[0] : kUndefined); }

 protected:
  void Count(const Examples::One& one, bool is_right) {
    sums_.Add(0, one.weight);
    if (is_right) sums_.Add(1, one.weight);
  }
};

class AccuracyCounts final : public ShareRight {
 public:
  explicit AccuracyCounts(double threshold) : threshold_(threshold) {}

  void Add(const Examples& examples, bool logits) override {
    const Guesser guess(examples, threshold_, logits);
    for (const Examples::One& one : examples.all) Count(one, guess(one) == one.truth);
  }

 private:
  double threshold_;
};

class TopKCounts final : public ShareRight {
 public:
  explicit TopKCounts(int64_t k) : k_(k) {}

  void Add(const Examples& examples, bool /*logits*/) override {
    Check(examples.form == Examples::Form::kScores, "it needs a score for each class");
    for (const Examples::One& one : examples.all) {
      const int64_t first = one.index * examples.width;
      const double own = examples.scores[first + one.truth];
      // Were ties in the label's favour, a model that gives a constant would be always right.
      int64_t ahead = 0;
      for (int64_t i = 0; i < examples.width; ++i) {
        const double score = examples.scores[first + i];
        ahead += score > own || (score == own && i < one.truth) ? 1 : 0;
      }
      Count(one, ahead < k_);
    }
  }

 private:
  int64_t k_;
};

// Of one class, the weight that was predicted rightly, that was predicted, and that is true.
struct Hits {
  double right = 0;
  double predicted = 0;
  double actual = 0;
};

using HitRatio = double (*)(const Hits&);

// The number of batches that had several binary outputs, and then each class's Hits.
class HitCounts final : public SummedCounts {
 public:
  HitCounts(const Arguments& args, HitRatio ratio)
      : average_(args.Option("average")), threshold_(args.Float("threshold")), ratio_(ratio) {}

  void Add(const Examples& examples, bool logits) override {
    const Guesser guess(examples, threshold_, logits);
    const bool by_output = guess.is_binary() && examples.width > 1;
    const int64_t classes = by_output ? examples.width : guess.classes();
    Check(classes <= kMostClasses, "it takes up to {} classes, got {}", kMostClasses, classes);
    if (examples.all.empty()) return;
    sums_.Add(3 * classes, 0);
    if (by_output) sums_.Add(0, 1);
    for (const Examples::One& one : examples.all) {
      const auto count = [&](int part, int64_t of_class) {
        if (by_output && of_class == 0) return;
        sums_.Add(1 + 3 * (by_output ? one.index % classes : of_class) + part, one.weight);
      };
      const int64_t predicted = guess(one);
      if (predicted == one.truth) count(0, predicted);
      count(1, predicted);
      count(2, one.truth);
    }
  }

  Tensor Result() override {
    const size_t classes = sums_.size() / 3;
    std::string_view average = average_;
    if (average == "auto" && classes > 0) {
      if (sums_[0] == 0 && classes == 2) return Tensor::Of(RatioOf(HitsOf(1)));
      average = sums_[0] > 0 ? "micro" : "macro";
    }
    Hits joint;
    std::vector<double> values;
    std::vector<double> supports;
    for (size_t i = 0; i < classes; ++i) {
      const Hits hits = HitsOf(i);
      joint = {joint.right + hits.right, joint.predicted + hits.predicted,
               joint.actual + hits.actual};
      values.push_back(hits.predicted + hits.actual > 0 ? RatioOf(hits) : kUndefined);
      supports.push_back(hits.actual);
    }
    if (average == "micro" && classes > 0) return Tensor::Of(RatioOf(joint));
    return AverageOverClasses(average, values, supports);
  }

 private:
  Hits HitsOf(size_t i) const { return {sums_[1 + 3 * i], sums_[2 + 3 * i], sums_[3 + 3 * i]}; }
  double RatioOf(const Hits& hits) const { return hits.right > 0 ? ratio_(hits) : 0; }

  std::string average_;
  double threshold_;
  HitRatio ratio_;
};

class ConfusionCounts final : public SummedCounts {
 public:
  explicit ConfusionCounts(double threshold) : threshold_(threshold) {}

  void Add(const Examples& examples, bool logits) override {
    const Guesser guess(examples, threshold_, logits);
    const int64_t classes = guess.classes();
    Check(classes <= kMostConfusedClasses, "it takes up to {} classes, got {}",
          kMostConfusedClasses, classes);
    sums_.Add(classes * classes - 1, 0);
    for (const Examples::One& one : examples.all)
      sums_.Add(Cell(one.truth, guess(one)), one.weight);
  }

  Tensor Result() override {
    const auto classes = static_cast<int64_t>(std::sqrt(static_cast<double>(sums_.size())));
    Tensor matrix = Tensor::Allocate(DType::kFloat64, {classes, classes});
    for (int64_t i = 0; i < matrix.size(); ++i) {
      matrix.data<double>()[i] = sums_[Cell(i / classes, i % classes)];
    }
    return matrix;
  }

 private:
  // The cells of the first n classes come first, so that more classes move none.
  static int64_t Cell(int64_t row, int64_t column) {
    return row >= column ? row * row + column : column * column + column + 1 + row;
  }

  double threshold_;
};

template <typename Kept>
auto ByThreshold(const char* name) {
  return [=](const Arguments& args) {
    return MetricOfClasses(name, args,
                           [args] { return std::make_unique<Kept>(args.Float("threshold")); });
  };
}

auto ByHits(const char* name, HitRatio ratio) {
  return [=](const Arguments& args) {
    return MetricOfClasses(name, args, [=] { return std::make_unique<HitCounts>(args, ratio); });
  };
}

}  // namespace

CAPSTAN_METRIC_FAMILY(Guess) {
  const auto signature = [](std::string_view start) {
    return WithClassArguments(fmt::format("{}threshold: float > 0 < 1 = 0.5, ", start));
  };

  metrics
      .Add(signature("Accuracy("),
           "`accuracy`: the share of examples whose highest score is that of their class, or of "
           "binary labels that are predicted rightly.")
      .Define(ByThreshold<AccuracyCounts>("accuracy"));

  metrics
      .Add(WithClassArguments("TopKAccuracy(k: int > 0 = 5, "),
           "`top_5_accuracy` and so on: the share of examples whose class is among the `k` highest "
           "scores. Of equal scores, the lower class is the higher.")
      .Define([](const Arguments& args) {
        const int64_t k = args.Int("k");
        return MetricOfClasses(fmt::format("top_{}_accuracy", k), args,
                               [k] { return std::make_unique<TopKCounts>(k); });
      });

  metrics
      .Add(signature("Precision(average: Average = auto, "),
           "`precision`: the share of a class's predictions that are right, or 0 if it has none.")
      .Define(ByHits("precision", [](const Hits& hits) { return hits.right / hits.predicted; }));

  metrics
      .Add(signature("Recall(average: Average = auto, "),
           "`recall`: the share of a class's examples that are found, or 0 if it has none.")
      .Define(ByHits("recall", [](const Hits& hits) { return hits.right / hits.actual; }));

  metrics
      .Add(signature("F1(average: Average = auto, "),
           "`f1`: the harmonic mean of a class's precision and recall.")
      .Define(ByHits(
          "f1", [](const Hits& hits) { return 2 * hits.right / (hits.predicted + hits.actual); }));

  metrics
      .Add(signature("ConfusionMatrix("),
           "`confusion_matrix`: the weight of the examples, with a row for each true class and a "
           "column for each predicted one. It takes up to 4,096 classes.")
      .Define(ByThreshold<ConfusionCounts>("confusion_matrix"));
}

}  // namespace capstan::nn
