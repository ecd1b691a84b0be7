#include "model/layer_summary.h"

#include <algorithm>
#include <unordered_map>

#include "graph/trace.h"
#include "model/model_layer.h"
#include "nn/tree/survey.h"
#include "runtime/debug/scopes.h"
#include "runtime/debug/text_table.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

using debug::LayerLabel;

// Those of each call, in order.
using OutputsByLayer = std::unordered_map<const LayerLabel*, std::vector<debug::Types>>;

template <typename Body>
OutputsByLayer OutputsDuring(const Body& body) {
  OutputsByLayer found;
  debug::ListeningScope listening([&](const LayerLabel& label, TensorSpan outputs) {
    found[&label].push_back(debug::TypesOf(outputs));
  });
  body();
  return found;
}

// Nothing if the layer needs values, or lengths that are unknown.
std::optional<OutputsByLayer> TracedOutputs(nn::Layer& layer, std::span<const TensorType> inputs) {
  const auto trace = New<Trace>(EmptyFrame());
  const Frame frame = trace->FrameInside(EmptyFrame());
  const FrameScope scope(frame);
  Tensors arguments;
  for (const TensorType& type : inputs) {
    arguments.push_back(type.dtype != DType::kInvalid ? trace->AddArgument(type) : Tensor());
  }
  try {
    return OutputsDuring([&] { layer.Call(arguments, false); });
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    return std::nullopt;
  }
}

OutputsByLayer OutputsFor(nn::Layer& layer, const std::vector<TensorType>& inputs) {
  if (!layer.IsBuilt()) layer.Build(inputs);
  if (auto traced = TracedOutputs(layer, inputs)) return std::move(*traced);
  // If the inputs are at fault, this says how.
  return OutputsDuring([&] { layer.Build(inputs); });
}

OutputsByLayer UsualOutputs(nn::Layer& layer) {
  std::optional<std::vector<TensorType>> inputs;
  if (const LayerLabel::Call* call = layer.label().first_call()) {
    inputs.emplace(call->inputs.begin(), call->inputs.end());
    for (TensorType& type : *inputs) {
      if (type.shape.rank() > 0) type.shape = Shape{kUnknownDim}.Concat(type.shape.Slice(1));
    }
  } else if (const auto* loaded = dynamic_cast<const ModelLayer*>(&layer)) {
    inputs = loaded->InputTypes();
  }
  return (inputs ? TracedOutputs(layer, *inputs) : std::nullopt).value_or(OutputsByLayer());
}

class SummaryMaker {
 public:
  // Without `inputs_were_given`, a layer that has no `outputs` shows those of its first call.
  SummaryMaker(const nn::Layer& root, OutputsByLayer outputs, bool inputs_were_given)
      : root_(root),
        survey_(nn::Survey::Of(root)),
        outputs_(std::move(outputs)),
        inputs_were_given_(inputs_were_given) {
    for (const nn::Layer* layer : survey_.layers) {
      layers_[&layer->label()].layer = layer;
      if (dynamic_cast<const ModelLayer*>(layer) == nullptr) continue;
      for (const auto& [key, variable] : layer->NamedVariables()) {
        if (IsOfTraining(key)) of_training_.insert(variable.id());
      }
    }
  }

  LayerSummary Make() {
    AddLayer(root_.label(), "");
    if (dynamic_cast<const ModelLayer*>(&root_) != nullptr) AddGroupsOfVariables();
    return std::move(summary_);
  }

 private:
  struct Listed {
    const nn::Layer* layer = nullptr;
    size_t uses = 0;
    std::string first_path;
  };

  void AddLayer(const LayerLabel& label, const std::string& path) {
    const auto found = layers_.find(&label);
    if (found == layers_.end()) return;  // Another thread has just added it.
    Listed& listed = found->second;
    LayerSummary::Row& row = summary_.rows.emplace_back();
    row = {path, label.kind(), OutputsOf(label, listed.uses), 0, 0, listed.first_path};
    if (listed.uses++ > 0) return;
    listed.first_path = path;
    for (const Tensor& variable : nn::Survey::Of(*listed.layer).variables) Count(variable, row);
    for (const LayerLabel::Part& part : label.parts()) {
      AddLayer(*part.label, path.empty() ? part.name : path + "/" + part.name);
    }
  }

  // By their names, less the last word: "dense" for "dense/kernel", and "fc" for "fc.weight".
  void AddGroupsOfVariables() {
    std::unordered_map<std::string, size_t> rows;
    for (const Tensor& variable : survey_.variables) {
      if (!IsParameter(variable)) continue;
      const std::string& name = Variable::Of(variable).name();
      const std::string group =
          name.empty() ? "(unnamed)" : name.substr(0, name.find_last_of("/."));
      const auto [row, is_new] = rows.try_emplace(group, summary_.rows.size());
      if (is_new) summary_.rows.push_back({group});
      Count(variable, summary_.rows[row->second]);
    }
  }

  std::string OutputsOf(const LayerLabel& label, size_t use) const {
    if (const auto calls = outputs_.find(&label); calls != outputs_.end()) {
      return debug::ListTypes(calls->second[std::min(use, calls->second.size() - 1)]);
    }
    const bool shows_first = !inputs_were_given_ && use == 0 && label.first_call() != nullptr;
    return shows_first ? debug::ListTypes(label.first_call()->outputs) : "";
  }

  // Wider integers than a quantized weight's are counters and seeds.
  bool IsParameter(const Tensor& handle) const {
    const Variable& variable = Variable::Of(handle);
    const bool is_code = variable.dtype() == DType::kInt8 || variable.dtype() == DType::kUInt8;
    return (kInexact.Contains(variable.dtype()) || is_code) && variable.IsInitialized() &&
           !of_training_.contains(handle.id());
  }

  void Count(const Tensor& handle, LayerSummary::Row& row) const {
    if (!IsParameter(handle)) return;
    const Variable& variable = Variable::Of(handle);
    (variable.trainable() ? row.trainable : row.frozen) += variable.Read().size();
  }

  const nn::Layer& root_;
  const nn::Survey survey_;
  const OutputsByLayer outputs_;
  const bool inputs_were_given_;
  std::unordered_map<const LayerLabel*, Listed> layers_;
  std::unordered_set<uint64_t> of_training_;
  LayerSummary summary_;
};

}  // namespace

std::string LayerSummary::Text() const {
  using debug::WithCommas;
  debug::TextTable table({"Layer", "Kind", "Output", "Trainable", "Frozen"}, 3);
  const auto add = [&](const std::string& name, const Row& row) {
    if (!row.same_as.empty()) {
      return table.Add({name, fmt::format("{}, same as {}", row.kind, row.same_as), row.outputs});
    }
    table.Add({name, row.kind, row.outputs, WithCommas(row.trainable), WithCommas(row.frozen)});
  };
  for (const Row& row : std::span(rows).subspan(1)) add(row.path, row);
  add("Total", rows[0]);
  return fmt::format("{}\n{} parameters", table.Text(),
                     WithCommas(rows[0].trainable + rows[0].frozen));
}

LayerSummary Summarize(nn::Layer& layer, const std::vector<TensorType>& inputs) {
  // Listing the variables fails if some are missing, which would make the counts wrong.
  if (inputs.empty()) layer.Variables();
  OutputsByLayer outputs = inputs.empty() ? UsualOutputs(layer) : OutputsFor(layer, inputs);
  if (!inputs.empty()) layer.Variables();
  return SummaryMaker(layer, std::move(outputs), !inputs.empty()).Make();
}

}  // namespace capstan
