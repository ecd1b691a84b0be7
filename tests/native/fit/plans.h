#pragma once

#include "nn/fit/run/run.h"
#include "nn/layers/built_in.h"
#include "nn/tree/host_layer.h"
#include "nn/tree/sequential.h"
#include "ops/random/streams.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/tensors.h"

// What the tests of Fit share.

namespace capstan::testing {

using nn::NewLayer;
using nn::NewLoss;
using nn::NewMetric;
using nn::NewOptimizer;
using nn::NewSequential;
using nn::fit::Figures;
using nn::fit::History;
using nn::fit::Plan;
using nn::fit::Report;
using nn::fit::Settings;
using nn::fit::Stage;
using nn::fit::ValueOf;

class Hearing final : public nn::fit::Listener {
 public:
  explicit Hearing(std::function<bool(const Report&)> hear) : hear_(std::move(hear)) {}

  bool Hear(const Report& report) override { return hear_(report); }
  bool hears_steps() const override { return true; }

 private:
  std::function<bool(const Report&)> hear_;
};

// A layer of the host's. `forward` gets its inputs.
inline Ref<nn::Layer> LayerOf(const Program& forward,
                              const std::vector<Ref<nn::Layer>>& parts = {}) {
  const auto without_flag = [forward](const Tensors& all) {
    return forward(Tensors(all.begin(), all.end() - 1));
  };
  Ref<nn::Layer> layer = nn::NewHostLayer("Own", CallbackOf(without_flag), nullptr, nullptr);
  for (size_t i = 0; i < parts.size(); ++i) layer->Add({std::to_string(i), {}, parts[i]});
  return layer;
}

// Numbers below `classes`, as int32.
inline Tensor Classes(const Shape& shape, uint64_t seed, int classes) {
  return Cast(Random(shape, seed, DType::kFloat64, 0, classes), DType::kInt32);
}

// Three classes from four float64 features. The first weights are always the same.
inline Plan Classifier(std::string_view settings, int examples = 23) {
  SetRandomSeed(7);
  Plan plan{
      NewSequential({NewLayer("Dense", "units=5, activation=tanh"), NewLayer("Dense", "units=3")}),
      Settings(settings)};
  plan.model->Build({{DType::kFloat64, {1, 4}}});
  plan.data.inputs = {Random({examples, 4}, 1, DType::kFloat64)};
  plan.data.labels = {Classes({examples}, 2, 3)};
  plan.Add({"", NewLoss("SparseCategoricalCrossEntropy"), 1, {NewMetric("Accuracy")}});
  return plan;
}

// One weight, which starts at 0 and is the output for every example.
inline Plan Constant(std::string_view settings, const Numbers& labels) {
  Plan plan{NewLayer("Dense", "units=1, use_bias=false, initializer=zeros"), Settings(settings)};
  const int64_t count = std::ssize(labels);
  plan.data.inputs = {Make({count, 1}, Numbers(count, 1), DType::kFloat64)};
  plan.data.labels = {Make({count, 1}, labels, DType::kFloat64)};
  plan.Add({"", NewLoss("MeanSquaredError")});
  return plan;
}

inline History Train(const Plan& plan, std::string_view sgd = "learning_rate=0.25") {
  return nn::fit::Fit(plan, EmptyFrame(), NewOptimizer("Sgd", sgd));
}

inline Numbers WeightsOf(const Plan& plan) {
  Numbers all;
  for (const Tensor& variable : plan.model->Variables()) {
    const Numbers values = Values(Read(variable));
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

inline Numbers CurveOf(const History& history, std::string_view name) {
  Numbers curve;
  for (const Figures& figures : history.epochs) curve.push_back(ValueOf(figures, name));
  return curve;
}

inline double Distance(const Numbers& a, const Numbers& b) {
  return Difference(Vector(a, DType::kFloat64), Vector(b, DType::kFloat64));
}

}  // namespace capstan::testing
