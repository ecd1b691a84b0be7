#include "model/onnx/any_batch.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>

#include "model/onnx/cut.h"
#include "model/onnx/onnx_model.h"
#include "runtime/call.h"

namespace capstan::onnx {
namespace {

int64_t LeadingLengthOf(const ValueInfo& input) {
  return input.shape.rank() > 0 ? input.shape[0] : kUnknownDim;
}

// The constants that could be a Reshape's target, by name.
std::unordered_map<std::string, Dims> WrittenShapesOf(const Graph& graph) {
  std::unordered_map<std::string, Dims> shapes;
  const auto note = [&](const std::string& name, const Tensor& value) {
    if (value.dtype() == DType::kInt64 && value.size() <= kMaxRank) shapes[name] = value.ToInts();
  };
  for (const StoredTensor& stored : graph.initializers) note(stored.name, stored.value);
  for (const Node& node : graph.nodes) {
    if (node.op != "Constant" || node.outputs.empty() || node.attributes.empty()) continue;
    const Attribute& value = node.attributes[0];
    note(node.outputs[0], value.tensors.empty() ? Tensor::OfInts(value.ints, DType::kInt64)
                                                : value.tensors[0].value);
  }
  return shapes;
}

// Exporters write the batch size into each Reshape. This guesses which ones mean it.
void FreeReshapes(const Schedule& schedule, int64_t batch, Document& document) {
  std::unordered_set<std::string_view> batched;
  for (const ValueInfo* input : schedule.inputs) batched.insert(input->name);
  const auto is_batched = [&](std::string_view name) { return batched.contains(name); };
  for (const Step& step : schedule.steps) {
    if (step.node->op == "Shape" || std::ranges::none_of(step.reads, is_batched)) continue;
    batched.insert(step.node->outputs.begin(), step.node->outputs.end());
  }
  Graph& graph = document.graph;
  auto shapes = WrittenShapesOf(graph);
  for (Node& node : graph.nodes) {
    if (node.op != "Reshape" || node.inputs.size() != 2 || node.outputs.empty() ||
        !is_batched(node.inputs[0])) {
      continue;
    }
    Dims target = shapes[node.inputs[1]];
    if (target.empty() || target[0] != batch) continue;
    // Only one length can be inferred. A 0 copies the input's, once `allowzero` is gone.
    target[0] = std::ranges::count(target, -1) > 0 ? 0 : -1;
    node.attributes.clear();
    node.inputs[1] = node.outputs[0] + "/any_batch";
    graph.initializers.push_back(
        StoredTensor::Of(node.inputs[1], Tensor::OfInts(target, DType::kInt64)));
    // Until then, an initializer had to be an input too.
    if (document.ir_version < 4) {
      graph.inputs.push_back({node.inputs[1], ElementType::kInt64, {std::ssize(target)}});
    }
  }
}

// Numbers from 0 to 1, or bytes, that differ with `trial`. They leave the random stream alone.
Tensor TrialInputFor(const ValueInfo& input, int trial) {
  constexpr int64_t kLengthIfFree = 64;
  Dims dims = input.shape.dims();
  std::ranges::replace(dims, kUnknownDim, kLengthIfFree);
  const DType dtype = DTypeOf(input.type);
  const float top = dtype == DType::kUInt8 ? 255 : 1;
  const Tensor values = Tensor::Allocate(DType::kFloat32, Shape(dims));
  double angle = 0;
  for (float& value : values.elements<float>()) {
    angle += trial == 0 ? 0.37 : 0.011;
    value = top * static_cast<float>(std::abs(std::sin(angle)));
    if (!kFloating.Contains(dtype)) value = std::round(value);
  }
  return Cast(values, dtype);
}

double LargestIn(const Tensor& x) {
  const Tensor flat = Call<"Abs">({Reshape(x, {-1})});
  return Call<"Max">({flat, Int(0)}).elements<double>()[0];
}

void RequireSameResults(const Runnable& fixed, const Runnable& freed, int64_t batch) {
  const Frame& frame = CurrentFrame();
  const auto joined = [](const Tensor& a, const Tensor& b) {
    return Call<"ConcatV2">({a, b, Int(0)});
  };
  Tensors first;
  Tensors second;
  Tensors both;
  for (const ValueInfo* input : fixed.schedule().inputs) {
    const bool has_batch = LeadingLengthOf(*input) == batch;
    first.push_back(TrialInputFor(*input, 0));
    second.push_back(has_batch ? TrialInputFor(*input, 1) : first.back());
    both.push_back(has_batch ? joined(first.back(), second.back()) : first.back());
  }
  first = fixed.Call(frame, first, "the model");
  second = fixed.Call(frame, second, "the model");
  both = freed.Call(frame, both, "the model");
  for (size_t i = 0; i < both.size(); ++i) {
    const std::string& name = fixed.document().graph.outputs[i].name;
    const Tensor a = Cast(first[i], DType::kFloat64);
    const Tensor b = Cast(second[i], DType::kFloat64);
    const Tensor wanted = joined(a, b);
    Check(both[i].shape() == wanted.shape(), "for {} examples, '{}' is {} and not of shape {}",
          2 * batch, name, both[i], wanted.shape());
    // A mix-up moves a result about as far as another example's is. Rounding moves it far less.
    const double rounding = SizeOf(both[i].dtype()) == 2 ? 1e-2 : 1e-4;
    const double allowed = std::max(rounding * LargestIn(wanted), 0.1 * LargestIn(a - b));
    Check(LargestIn(Cast(both[i], DType::kFloat64) - wanted) <= allowed,
          "an example's '{}' depends on the others in its batch", name);
  }
}

}  // namespace

Ref<Model> WithAnyBatch(const Model& model) {
  const Runnable& fixed = RunnableOf(model);
  const std::vector<const ValueInfo*>& inputs = fixed.schedule().inputs;
  const int64_t batch = inputs.empty() ? kUnknownDim : LeadingLengthOf(*inputs[0]);
  Document document = fixed.document();
  if (batch <= 0) return New<OnnxModel>(std::move(document));
  for (const ValueInfo* input : inputs) {
    if (LeadingLengthOf(*input) != batch) continue;
    SetInputShape(document.graph, input->name, Shape{kUnknownDim}.Concat(input->shape.Slice(1)));
  }
  FreeReshapes(fixed.schedule(), batch, document);
  const auto freed = New<OnnxModel>(std::move(document));
  try {
    const FrameScope eager(EmptyFrame());
    RequireSameResults(fixed, freed->runnable(), batch);
  } catch (const Error& error) {
    Fail(error.code(),
         "the model cannot take other than {} at a time: {}. Export it with a dynamic batch, or "
         "cut it before that place",
         batch, error.what());
  }
  return freed;
}

}  // namespace capstan::onnx
