#include <algorithm>
#include <bit>
#include <cmath>

#include "nn/catalog/choice.h"
#include "nn/metrics/examples.h"

namespace capstan::nn {
namespace {

constexpr size_t kMostScores = size_t{1} << 20;  // Of all classes together.
// One for each sign and exponent, so rounding can always get a curve down to this.
constexpr size_t kFewestScores = 4096;
constexpr size_t kFractionBits = 52;

// The weight of the true and false examples at each distinct score. While there are too many scores
// they all lose a bit. So memory is bounded at any scale, where fixed thresholds would suit only
// one, and the outcome does not depend on the order of the examples.
class ScoreCurve {
 public:
  void Add(double score, double positive, double negative, size_t limit) {
    points_.push_back({Rounded(score), positive, negative});
    if (points_.size() >= 2 * limit) Compact(limit);
  }

  void Compact(size_t limit) {
    if (sorted_ == points_.size() && sorted_ <= limit) return;
    const auto by_score = [](const Point& a, const Point& b) { return a.score > b.score; };
    const auto middle = points_.begin() + static_cast<std::ptrdiff_t>(sorted_);
    std::sort(middle, points_.end(), by_score);
    std::inplace_merge(points_.begin(), middle, points_.end(), by_score);
    for (JoinEqual(); points_.size() > limit && dropped_bits_ < kFractionBits; JoinEqual()) {
      ++dropped_bits_;
    }
  }

  void Save(std::vector<double>& state) const {
    state.push_back(static_cast<double>(dropped_bits_));
    state.push_back(static_cast<double>(points_.size()));
    for (const auto& [score, positive, negative] : points_) {
      state.insert(state.end(), {score, positive, negative});
    }
  }

  void Merge(StateReader& state, size_t limit) {
    Compact(limit);
    dropped_bits_ = std::max(dropped_bits_, state.Count(kFractionBits));
    JoinEqual();
    const std::span<const double> numbers = state.List(3);
    for (size_t i = 0; i < numbers.size(); i += 3) {
      if (std::isnan(numbers[i])) Fail(Code::kDataLoss, "the state has a score that is NaN");
      Add(numbers[i], numbers[i + 1], numbers[i + 2], limit);
    }
  }

  struct Area {
    double value;
    double positives;
  };

  // Of a compact curve. Equal scores are one step.
  Area AreaUnder(bool roc) const {
    double positives = 0;
    double negatives = 0;
    double area = 0;
    for (const auto& [score, positive, negative] : points_) {
      if (roc) area += negative * (positives + positive / 2);
      positives += positive;
      negatives += negative;
      if (!roc && positive > 0) area += positive * positives / (positives + negatives);
    }
    const double whole = roc ? positives * negatives : positives;
    return {whole > 0 ? area / whole : kUndefined, positives};
  }

 private:
  struct Point {
    double score;
    double positive;
    double negative;
  };

  double Rounded(double score) const {
    return std::bit_cast<double>(std::bit_cast<uint64_t>(score) >> dropped_bits_ << dropped_bits_);
  }

  // Rounding keeps sorted points in order.
  void JoinEqual() {
    sorted_ = 0;
    for (Point point : points_) {
      point.score = Rounded(point.score);
      if (sorted_ > 0 && points_[sorted_ - 1].score == point.score) {
        points_[sorted_ - 1].positive += point.positive;
        points_[sorted_ - 1].negative += point.negative;
      } else {
        points_[sorted_++] = point;
      }
    }
    points_.resize(sorted_);
  }

  std::vector<Point> points_;
  size_t sorted_ = 0;  // The first so many are distinct, with the highest first.
  size_t dropped_bits_ = 0;
};

// A row of logits as logarithms of probabilities, which unlike logits compare between rows.
void ToLogProbabilities(std::span<double> row, int64_t best) {
  const double highest = row[best];
  double others = 0;
  for (int64_t i = 0; i < std::ssize(row); ++i) {
    row[i] = row[i] == highest ? 0 : row[i] - highest;  // It may be infinite.
    if (i != best) others += std::exp(row[i]);
  }
  const double total = std::log1p(others);
  for (double& score : row) score -= total;
}

class AucCounts final : public ClassCounts {
 public:
  explicit AucCounts(const Arguments& args)
      : average_(args.Option("average")), roc_(args.Option("curve") == "roc") {}

  void Add(const Examples& examples, bool logits) override {
    Check(examples.form != Examples::Form::kClasses,
          "it needs floating-point scores, not class numbers");
    const int64_t width = examples.width;
    const bool is_binary = examples.form == Examples::Form::kBinary;
    const bool only_second = average_ == "auto" && !is_binary && width == 2;
    const bool pooled = average_ == "micro" || only_second || (average_ == "auto" && is_binary);
    if (examples.all.empty()) return;
    curves_.resize(std::max<size_t>(curves_.size(), pooled ? 1 : width));
    const size_t limit = Limit();
    const auto count = [&](int64_t column, double score, bool is_true, double weight) {
      curves_[pooled ? 0 : column].Add(score, is_true ? weight : 0, is_true ? 0 : weight, limit);
    };
    std::vector<double> row(width);
    for (const auto& [index, weight, truth, best] : examples.all) {
      if (is_binary) {
        count(index % width, examples.scores[index], truth == 1, weight);
        continue;
      }
      for (int64_t i = 0; i < width; ++i) row[i] = examples.scores[index * width + i];
      if (logits) ToLogProbabilities(row, best);
      for (int64_t i = only_second ? 1 : 0; i < width; ++i) count(i, row[i], i == truth, weight);
    }
  }

  void Save(std::vector<double>& state) override {
    state.push_back(static_cast<double>(curves_.size()));
    for (ScoreCurve& curve : curves_) {
      curve.Compact(Limit());
      curve.Save(state);
    }
  }

  void Merge(StateReader& state) override {
    const size_t count = state.Count(state.size());
    curves_.resize(std::max(curves_.size(), count));
    for (size_t i = 0; i < count; ++i) curves_[i].Merge(state, Limit());
  }

  Tensor Result() override {
    std::vector<double> values;
    std::vector<double> supports;
    for (ScoreCurve& curve : curves_) {
      curve.Compact(Limit());
      const ScoreCurve::Area area = curve.AreaUnder(roc_);
      values.push_back(area.value);
      supports.push_back(area.positives);
    }
    return AverageOverClasses(average_, values, supports);
  }

 private:
  size_t Limit() const { return std::max(kMostScores / curves_.size(), kFewestScores); }

  std::string average_;
  bool roc_;
  std::vector<ScoreCurve> curves_;
};

}  // namespace

CAPSTAN_CHOICE_FAMILY(OfAuc) {
  choices.Add("AucCurve", "The curve whose area a metric gives.").options = {
      {"roc", "The share of true examples found, against that of false ones let through."},
      {"precision_recall", "Precision against recall, in steps: the average precision."}};
}

CAPSTAN_METRIC_FAMILY(Area) {
  metrics
      .Add(WithClassArguments("Auc(curve: AucCurve = roc, average: Average = auto, "),
           "`auc`: the area under a `curve`, of each class against the rest. It is exact up to "
           "a million distinct scores, shared among the classes, and then rounds them.")
      .Define([](const Arguments& args) {
        return MetricOfClasses("auc", args, [args] { return std::make_unique<AucCounts>(args); });
      });
}

}  // namespace capstan::nn
