#include "nn/metrics/metric.h"

#include "distributed/job.h"
#include "nn/metrics/tally.h"
#include "nn/weights.h"
#include "ops/control/deferred_work.h"
#include "runtime/call.h"
#include "runtime/execute.h"

namespace capstan::nn {
namespace {

// The tensors that a batch has, in a fixed order.
std::vector<Tensor*> TensorsIn(MetricBatch& batch) {
  std::vector<Tensor*> tensors;
  for (Tensor& value : batch.values) tensors.push_back(&value);
  if (batch.weights) tensors.push_back(&batch.weights);
  if (batch.mask) tensors.push_back(&batch.mask);
  return tensors;
}

// `states` holds any number of them, end to end.
void MergeAll(Tally& tally, const Tensor& states) {
  StateReader reader(states.elements<double>());
  while (reader.size() > 0) tally.Merge(reader);
}

}  // namespace

Metric::Metric(Definition definition)
    : definition_(std::move(definition)), tally_(definition_.new_tally()) {
  Check(!name().empty(), "a metric needs a name");
}

Metric::~Metric() = default;

void Metric::Update(const Tensor& labels, const Tensor& predictions, const Tensor& weights,
                    const Tensor& mask, const LabelFormat& format) {
  const Unrecorded unrecorded;
  const BarePredictions bare = TakeMask(predictions, mask);
  MetricBatch batch{{labels, bare.predictions}, weights, bare.mask, format};
  if (definition_.measure) batch = Measured(std::move(batch));
  if (!CurrentFrame().trace) {
    for (const Tensor* tensor : TensorsIn(batch)) RequireData(*tensor);
    return Add(batch);
  }
  // The trace keeps the batch only as a pattern, so it holds none of the tensors.
  Tensors operands = {Tensor()};
  for (Tensor* tensor : TensorsIn(batch)) {
    operands.push_back(std::exchange(*tensor, Tensor::Of(false)));
  }
  const auto work = New<DeferredWork>([self = Ref<Metric>(this), batch](TensorSpan given) {
    MetricBatch filled = batch;
    const std::vector<Tensor*> places = TensorsIn(filled);
    Check(given.size() == places.size(), "expected {} operands, got {}", places.size(),
          given.size());
    for (size_t i = 0; i < places.size(); ++i) *places[i] = given[i];
    self->Add(filled);
  });
  operands[0] = Tensor::OfHandle(DType::kResource, work);
  Call<"CapstanUpdateMetric">(operands);
}

MetricBatch Metric::Measured(MetricBatch batch) const {
  try {
    const Tensor predictions = batch.values[1];
    const auto [labels, kept] =
        KeepLabels(AlignedLabels(batch.values[0], predictions, batch.format.kind), batch.mask,
                   batch.format.ignored);
    batch.mask = kept;
    batch.values = definition_.measure->Call(CurrentFrame(), Tensors{labels, predictions},
                                             "the metric's function");
    Check(batch.values.size() == 1 || (definition_.finish && !batch.values.empty()),
          "the function gave {} tensors", batch.values.size());
    for (Tensor& values : batch.values) {
      values = ForEachExample(values, predictions, batch.weights || kept);
    }
    return batch;
  } catch (Error& error) {
    error.Prefix(name());
    throw;
  }
}

void Metric::Add(const MetricBatch& batch) {
  const FrameScope eager(EmptyFrame());
  const std::lock_guard lock(mutex_);
  try {
    tally_->Add(batch);
  } catch (Error& error) {
    error.Prefix(name());
    throw;
  }
}

Tensor Metric::Result() const {
  std::unique_lock lock(mutex_);
  const Tensor result = tally_->Result();
  lock.unlock();
  return Finished(result);
}

Tensor Metric::ResultOverRanks() const {
  const std::unique_ptr<Tally> joint = definition_.new_tally();
  {
    const distributed::Exchange exchange([&] { return "the result of the metric " + name(); });
    MergeAll(*joint, exchange.Gather(State()));
  }
  return Finished(joint->Result());
}

Tensor Metric::Finished(const Tensor& result) const {
  if (!definition_.measure) return result;
  if (result.size() == 0) return Tensor::Of(kUndefined);
  if (!definition_.finish) return Tensor::Of(*result.data<double>());
  const FrameScope eager(EmptyFrame());
  const Tensors given = definition_.finish->Call(EmptyFrame(), {&result, 1}, "the metric's finish");
  Check(given.size() == 1 && given[0].has_data() && kReal.Contains(given[0].dtype()),
        "{}: the finish must give one tensor of real numbers", name());
  return Cast(given[0], DType::kFloat64);
}

void Metric::Reset() {
  std::unique_ptr<Tally> fresh = definition_.new_tally();
  const std::lock_guard lock(mutex_);
  tally_.swap(fresh);
}

Tensor Metric::State() const {
  std::vector<double> state;
  const std::lock_guard lock(mutex_);
  tally_->Save(state);
  return VectorOf(state);
}

void Metric::Merge(const Tensor& state) {
  Check(state.has_data() && state.dtype() == DType::kFloat64, "{}: {} is not a state", name(),
        state);
  MergeAll(*definition_.new_tally(), state);  // A damaged one fails here, and changes nothing.
  const std::lock_guard lock(mutex_);
  MergeAll(*tally_, state);
}

Ref<Metric> NewMetric(std::string_view kind, std::string_view arguments, std::string_view name) {
  const MetricEntry& entry = Catalog<MetricEntry>::Find(kind);
  const Arguments args(entry, arguments);
  Metric::Definition definition = entry.define(args);
  definition.description = args.Text();
  if (!name.empty()) definition.name = name;
  return New<Metric>(std::move(definition));
}

Ref<Metric> NewHostMetric(const std::string& name, Ref<const Callback> measure,
                          Ref<const Callback> finish) {
  return New<Metric>(
      Metric::Definition{name, NewMeans, name, std::move(measure), std::move(finish)});
}

}  // namespace capstan::nn
