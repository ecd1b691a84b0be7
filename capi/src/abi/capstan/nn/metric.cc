#include "capstan/metric.h"

#include "abi/capstan/callback_handle.h"
#include "abi/capstan/nn/metric_handles.h"
#include "abi/capstan/nn/training_arguments.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

Ref<nn::Metric> MetricOutsideTrace(const Capstan_Frame* frame, Capstan_Metric* metric) {
  Ref<nn::Metric> held = Require(metric, "metric").metric;
  if (FrameOf(frame).trace) {
    Fail(Code::kFailedPrecondition,
         "{}: a traced function can only update a metric: read or reset it outside", held->name());
  }
  return held;
}

}  // namespace

Capstan_Metric* Capstan_NewMetric(const char* kind, const char* arguments, const char* name,
                                  TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Metric{
        nn::NewMetric(RequireText(kind, "kind"), TextOrEmpty(arguments), TextOrEmpty(name))};
  });
}

Capstan_Metric* Capstan_NewHostMetric(const char* name, Capstan_Callback* measure,
                                      Capstan_Callback* finish, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Metric{nn::NewHostMetric(&Require(name, "name"),
                                                Require(measure, "measure").callback,
                                                finish != nullptr ? finish->callback : nullptr)};
  });
}

void Capstan_DeleteMetric(Capstan_Metric* metric) { delete metric; }

const char* Capstan_MetricName(Capstan_Metric* metric) {
  return metric != nullptr ? metric->metric->name().c_str() : "";
}

void Capstan_MetricUpdate(Capstan_Frame* frame, Capstan_Metric* metric, TFE_TensorHandle* labels,
                          TFE_TensorHandle* predictions, TFE_TensorHandle* weights,
                          TF_Status* status) {
  Guard(status, [&] {
    const Frame held = HeldFrame(frame);
    const FrameScope scope(held);
    const Ref<nn::Metric> object = Require(metric, "metric").metric;
    object->Update(RequireTensor(labels, "labels"), RequireTensor(predictions, "predictions"),
                   Borrow(weights));
  });
}

Capstan_Result Capstan_MetricResult(Capstan_Frame* frame, Capstan_Metric* metric,
                                    unsigned char over_ranks) {
  return GuardResult([&] {
    const Ref<nn::Metric> held = MetricOutsideTrace(frame, metric);
    return ToHandle(over_ranks != 0 ? held->ResultOverRanks() : held->Result());
  });
}

void Capstan_MetricReset(Capstan_Frame* frame, Capstan_Metric* metric, TF_Status* status) {
  Guard(status, [&] { MetricOutsideTrace(frame, metric)->Reset(); });
}
