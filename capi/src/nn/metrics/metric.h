#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "autodiff/callback.h"
#include "nn/labels.h"

namespace capstan::nn {

class Tally;
struct MetricBatch;

// See capstan/metric.h. Threads may share one.
class Metric final : public Object {
 public:
  struct Definition {
    std::string name;
    std::function<std::unique_ptr<Tally>()> new_tally;
    std::string description = "";
    // Those of Capstan_NewHostMetric, or null.
    Ref<const Callback> measure = nullptr;
    Ref<const Callback> finish = nullptr;
    bool is_error = false;  // Whether lower is better.
  };

  explicit Metric(Definition definition);
  ~Metric() override;

  const std::string& name() const { return definition_.name; }
  // With all its arguments.
  const std::string& description() const { return definition_.description; }
  // Nothing for the host's.
  std::optional<bool> higher_is_better() const {
    return definition_.measure ? std::nullopt : std::optional(!definition_.is_error);
  }

  // In the current frame. `weights` and `mask` may be absent. `format` is that of the loss on the
  // same predictions, and settles what the metric's own arguments leave open.
  void Update(const Tensor& labels, const Tensor& predictions, const Tensor& weights = {},
              const Tensor& mask = {}, const LabelFormat& format = {});
  // Concrete and float64.
  Tensor Result() const;
  // Of what all ranks have counted. Every rank must call it. It changes nothing.
  Tensor ResultOverRanks() const;
  void Reset();

  // All that was counted, as a concrete float64 vector whose length varies.
  Tensor State() const;
  // Adds the State() of a metric with the same definition.
  void Merge(const Tensor& state);
  // The same metric, with nothing counted.
  Ref<Metric> Fresh() const { return New<Metric>(definition_); }

 private:
  MetricBatch Measured(MetricBatch batch) const;
  void Add(const MetricBatch& batch);
  Tensor Finished(const Tensor& result) const;

  const Definition definition_;
  mutable std::mutex mutex_;
  std::unique_ptr<Tally> tally_;
};

// As in NewMetric("TopKAccuracy", "k=3"). An empty name stands for the usual one.
Ref<Metric> NewMetric(std::string_view kind, std::string_view arguments = "",
                      std::string_view name = "");

// `finish` may be null.
Ref<Metric> NewHostMetric(const std::string& name, Ref<const Callback> measure,
                          Ref<const Callback> finish);

}  // namespace capstan::nn
