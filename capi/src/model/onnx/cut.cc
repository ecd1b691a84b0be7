#include "model/onnx/cut.h"

#include <algorithm>
#include <unordered_set>

#include "model/onnx/onnx_model.h"

namespace capstan::onnx {
namespace {

using NameSet = std::unordered_set<std::string_view>;

const Document& DocumentOf(const Model& model) { return RunnableOf(model).document(); }

[[noreturn]] void FailOnUnknownValue(const std::string& name, const Names& known) {
  constexpr size_t kMostSuggested = 10;
  Names alike = known;
  std::erase_if(alike, [&](const std::string& other) { return other.find(name) == other.npos; });
  const Names& shown = alike.empty() ? known : alike;
  std::string listed;
  for (size_t i = shown.size() - std::min(shown.size(), kMostSuggested); i < shown.size(); ++i) {
    listed += fmt::format("{}'{}'", listed.empty() ? "" : ", ", shown[i]);
  }
  Fail(Code::kNotFound, "the model has no value '{}'; the last of its {} values{} are {}", name,
       known.size(), alike.empty() ? "" : " that contain this", listed);
}

ValueInfo InfoOn(const Graph& graph, const std::string& name) {
  for (const auto* infos : {&graph.outputs, &graph.inputs, &graph.inner_values}) {
    const auto found = std::ranges::find(*infos, name, &ValueInfo::name);
    if (found != infos->end()) return *found;
  }
  return {name};
}

Graph LivePartOf(const Schedule& schedule) {
  const Graph& whole = *schedule.graph;
  Graph part = {whole.name, {}, {}, {}, whole.outputs, {}, whole.rest};
  NameSet live;
  for (const Step& step : schedule.steps) {
    part.nodes.push_back(*step.node);
    live.insert(step.reads.begin(), step.reads.end());
  }
  for (const ValueInfo& output : whole.outputs) live.insert(output.name);
  const auto is_live = [&](const auto& value) { return live.contains(value.name); };
  std::ranges::copy_if(whole.initializers, std::back_inserter(part.initializers), is_live);
  std::ranges::copy_if(whole.inputs, std::back_inserter(part.inputs), is_live);
  for (const ValueInfo& output : whole.outputs) live.erase(output.name);
  std::ranges::copy_if(whole.inner_values, std::back_inserter(part.inner_values), is_live);
  return part;
}

}  // namespace

const Runnable& RunnableOf(const Model& model) {
  const auto* loaded = dynamic_cast<const OnnxModel*>(&model);
  if (loaded == nullptr) {
    Fail(Code::kFailedPrecondition,
         "only a model that was loaded from ONNX has named inner values, and inputs that can "
         "change");
  }
  return loaded->runnable();
}

Names ValueNamesOf(const Model& model) {
  const Graph& graph = DocumentOf(model).graph;
  Names names = model.GetSignature(kDefaultSignature)->first().input_names;
  for (const Node& node : graph.nodes) {
    std::ranges::copy_if(node.outputs, std::back_inserter(names),
                         [](const std::string& name) { return !name.empty(); });
  }
  return names;
}

Ref<Model> WithOutputs(const Model& model, const Names& outputs) {
  Check(!outputs.empty(), "a model needs at least one output");
  const Names names = ValueNamesOf(model);
  const NameSet known(names.begin(), names.end());
  const Graph& whole = DocumentOf(model).graph;
  Document document = DocumentOf(model);
  document.graph.outputs.clear();
  NameSet seen;
  for (const std::string& name : outputs) {
    if (!known.contains(name)) FailOnUnknownValue(name, names);
    Check(seen.insert(name).second, "the output '{}' is asked for twice", name);
    document.graph.outputs.push_back(InfoOn(whole, name));
  }
  document.graph = LivePartOf(*ScheduleOf(document));
  return New<OnnxModel>(std::move(document));
}

Ref<Model> WithInputShape(const Model& model, const std::string& input, const Shape& shape) {
  Document document = DocumentOf(model);
  const Names inputs = model.GetSignature(kDefaultSignature)->first().input_names;
  if (std::ranges::count(inputs, input) == 0) FailOnUnknownValue(input, inputs);
  SetInputShape(document.graph, input, shape);
  return New<OnnxModel>(std::move(document));
}

void SetInputShape(Graph& graph, const std::string& input, const Shape& shape) {
  ValueInfo& info = *std::ranges::find(graph.inputs, input, &ValueInfo::name);
  Check(shape.has_rank() && (!info.shape.has_rank() || info.shape.rank() == shape.rank()),
        "the input '{}' is of shape {}, and {} is of another rank", input, info.shape, shape);
  info.shape = shape;
  info.stated_type.clear();
  info.dim_names.resize(shape.rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (info.dim_names[axis].empty()) info.dim_names[axis] = fmt::format("{}_{}", input, axis);
  }
  // Every other stated length may have followed from the old ones.
  ForEachGraph(graph, [&](Graph& part) {
    part.inner_values.clear();
    const auto forget_lengths = [](ValueInfo& value) {
      if (value.type == ElementType::kUndefined) return;
      value = {value.name, value.type, Shape::OfRank(value.shape.rank()), {}, {}, value.rest};
    };
    std::ranges::for_each(part.outputs, forget_lengths);
    if (&part != &graph) std::ranges::for_each(part.inputs, forget_lengths);
  });
}

}  // namespace capstan::onnx
