#pragma once

#include <limits>
#include <vector>

#include "nn/catalog/catalog.h"
#include "nn/metrics/metric.h"

// What a metric keeps between batches. It counts in float64, with plain loops over concrete
// tensors, so it sees real shapes and values even when it is called from a trace.

namespace capstan::nn {

// The result of a metric that has counted nothing.
inline constexpr double kUndefined = std::numeric_limits<double>::quiet_NaN();

struct MetricBatch {
  Tensors values;  // The labels and predictions, or what the host's function made of them.
  Tensor weights;
  Tensor mask;
  LabelFormat format;

  // Float64 weights for examples of that shape, which are 0 where the mask is false.
  Tensor WeightsFor(const Shape& examples) const;
};

// Takes numbers off the front of a state, which may come from a damaged file.
class StateReader {
 public:
  explicit StateReader(std::span<const double> state) : rest_(state) {}

  size_t size() const { return rest_.size(); }
  // A whole number from 0 to `most`.
  size_t Count(size_t most);
  // A count, and then as many groups of `width` numbers.
  std::span<const double> List(size_t width = 1);

 private:
  std::span<const double> rest_;
};

// Counts that can be saved, and joined in any order with those of other batches or ranks.
class Counts {
 public:
  virtual ~Counts() = default;
  // Appends what Merge reads.
  virtual void Save(std::vector<double>& state) = 0;
  virtual void Merge(StateReader& state) = 0;
  virtual Tensor Result() = 0;
};

class Tally : public Counts {
 public:
  // If it fails, it has counted nothing.
  virtual void Add(const MetricBatch& batch) = 0;
};

// Sums that start as zeros, and are as many as are used.
class Sums {
 public:
  size_t size() const { return sums_.size(); }
  double operator[](size_t i) const { return i < sums_.size() ? sums_[i] : 0; }
  void Add(size_t i, double amount) {
    if (i >= sums_.size()) sums_.resize(i + 1);
    sums_[i] += amount;
  }
  void Save(std::vector<double>& state) const;
  void Merge(StateReader& state);

 private:
  std::vector<double> sums_;
};

Tensor VectorOf(std::span<const double> numbers);

// The weighted mean of each of a batch's values, as a vector.
std::unique_ptr<Tally> NewMeans();

struct MetricEntry : Description {
  static constexpr std::string_view kKind = "metric";

  using Description::Description;

  void Define(std::function<Metric::Definition(const Arguments&)> body) {
    define = std::move(body);
  }

  std::function<Metric::Definition(const Arguments&)> define;
};

#define CAPSTAN_METRIC_FAMILY(name) CAPSTAN_CATALOG_FAMILY(MetricEntry, metrics, name##Metrics)

}  // namespace capstan::nn
