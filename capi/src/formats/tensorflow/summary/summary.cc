#include "formats/tensorflow/summary/summary.h"

#include <functional>

#include "formats/tensorflow/message.h"
#include "proto/event.pb.h"
#include "runtime/call.h"

namespace capstan {
namespace {

Tensor ValueOf(const Tensor& tensor) {
  if (tensor.dtype() != DType::kResource) return tensor;
  return Call<"ReadVariableOp">({tensor}, {{"dtype", GradientTypeOf(tensor).dtype}});
}

Tensor StepOf(const SummarySpec& spec) {
  if (!spec.step) return Int(kDefaultStep, DType::kInt64);
  const Tensor step = ValueOf(spec.step);
  Check(kInteger.Contains(step.dtype()), "a step must be an integer scalar, got {}", step);
  return Cast(step, DType::kInt64);
}

// `convert` checks the value, and gives the tensor that TensorBoard's `plugin` shows.
void Write(const Frame& frame, const SummarySpec& spec, const char* plugin,
           const std::function<Tensor(const Tensor&)>& convert) {
  Check(!spec.tag.empty(), "a summary needs a tag");
  if (!spec.writer && !frame.summary_writer && !frame.trace) return;
  Frame unrecorded = frame;
  unrecorded.tapes.clear();
  const FrameScope scope(unrecorded);

  proto::SummaryMetadata metadata;
  metadata.mutable_plugin_data()->set_plugin_name(plugin);
  metadata.set_summary_description(spec.description);
  try {
    // Tapes that later see the traced function stop here too.
    const Tensor tensor = convert(Call<"StopGradient">({ValueOf(spec.value)}));
    const Tensor writer = spec.writer
                              ? spec.writer
                              : Call<"SummaryWriter">({}, {{"shared_name", kDefaultWriterName}});
    Call<"WriteSummary">({writer, StepOf(spec), tensor, Literal(Tensor::OfString(spec.tag)),
                          Literal(Tensor::OfString(Serialize(metadata)))});
  } catch (Error& error) {
    error.Prefix(fmt::format("summary '{}'", spec.tag));
    throw;
  }
}

}  // namespace

void WriteScalar(const Frame& frame, const SummarySpec& spec) {
  Write(frame, spec, "scalars", [](const Tensor& value) {
    Check((kReal.Contains(value.dtype()) || value.dtype() == DType::kBool) &&
              DimsAgree(value.size(), 1),
          "expected one real number, got {}", value);
    return Reshape(Cast(value, DType::kFloat32), {});
  });
}

void WriteHistogram(const Frame& frame, const SummarySpec& spec, int num_buckets) {
  Write(frame, spec, "histograms", [&](const Tensor& value) {
    return Call<"CapstanHistogramBuckets">({value}, {{"num_buckets", num_buckets}});
  });
}

void WriteText(const Frame& frame, const SummarySpec& spec) {
  Write(frame, spec, "text", [](const Tensor& value) {
    Check(value.dtype() == DType::kString, "expected strings, got {}", value);
    return value;
  });
}

}  // namespace capstan
