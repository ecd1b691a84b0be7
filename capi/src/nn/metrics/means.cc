#include <cmath>

#include "nn/metrics/tally.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

// For each of a batch's values, the sum of the weights and then the weighted sum.
class Means : public Tally {
 public:
  void Add(const MetricBatch& batch) override {
    const size_t count = 2 * batch.values.size();
    Check(sums_.size() == 0 || sums_.size() == count, "the function gave {} tensors, but {} before",
          count / 2, sums_.size() / 2);
    std::vector<double> added;
    for (const Tensor& given : batch.values) {
      const Tensor values = Cast(given, DType::kFloat64);
      const Tensor weights = batch.WeightsFor(values.shape());
      double total_weight = 0;
      double total = 0;
      for (int64_t i = 0; i < values.size(); ++i) {
        const double weight = weights.data<double>()[i];
        if (weight == 0) continue;  // Its value may be NaN.
        total_weight += weight;
        total += weight * values.data<double>()[i];
      }
      added.insert(added.end(), {total_weight, total});
    }
    for (size_t i = 0; i < count; ++i) sums_.Add(i, added[i]);
  }

  void Save(std::vector<double>& state) override { sums_.Save(state); }
  void Merge(StateReader& state) override { sums_.Merge(state); }

  Tensor Result() override {
    std::vector<double> means(sums_.size() / 2);
    for (size_t i = 0; i < means.size(); ++i) means[i] = MeanOf(i);
    return VectorOf(means);
  }

 protected:
  double MeanOf(size_t i) const {
    return sums_[2 * i] > 0 ? sums_[2 * i + 1] / sums_[2 * i] : kUndefined;
  }

 private:
  Sums sums_;
};

enum class ErrorKind : uint8_t { kAbsolute, kSquared, kRootOfSquared };

class MeanError final : public Means {
 public:
  explicit MeanError(ErrorKind kind) : kind_(kind) {}

  void Add(const MetricBatch& batch) override {
    const Tensor& predictions = batch.values[1];
    const Tensor labels = AlignedLabels(batch.values[0], predictions, LabelKind::kAuto);
    Check(labels.shape() == predictions.shape() && kReal.Contains(predictions.dtype()) &&
              !kComplex.Contains(labels.dtype()),
          "labels and predictions must be real and have the same shape, got {} and {}",
          batch.values[0], predictions);
    const Tensor error = Cast(predictions, DType::kFloat64) - Cast(labels, DType::kFloat64);
    const Tensor each = kind_ == ErrorKind::kAbsolute ? Call<"Abs">({error}) : error * error;
    Means::Add({{each}, batch.weights, batch.mask, {}});
  }

  Tensor Result() override {
    return Tensor::Of(kind_ == ErrorKind::kRootOfSquared ? std::sqrt(MeanOf(0)) : MeanOf(0));
  }

 private:
  ErrorKind kind_;
};

auto MeanErrorNamed(const char* name, ErrorKind kind) {
  return [=](const Arguments&) {
    return Metric::Definition{.name = name,
                              .new_tally = [=] { return std::make_unique<MeanError>(kind); },
                              .is_error = true};
  };
}

}  // namespace

std::unique_ptr<Tally> NewMeans() { return std::make_unique<Means>(); }

CAPSTAN_METRIC_FAMILY(Error) {
  metrics
      .Add("MeanAbsoluteErrorMetric()",
           "`mean_absolute_error`: the mean of the absolute differences.")
      .Define(MeanErrorNamed("mean_absolute_error", ErrorKind::kAbsolute));

  metrics
      .Add("MeanSquaredErrorMetric()", "`mean_squared_error`: the mean of the squared differences.")
      .Define(MeanErrorNamed("mean_squared_error", ErrorKind::kSquared));

  metrics
      .Add("RootMeanSquaredError()",
           "`root_mean_squared_error`: the root of the mean of all squared differences.")
      .Define(MeanErrorNamed("root_mean_squared_error", ErrorKind::kRootOfSquared));
}

}  // namespace capstan::nn
