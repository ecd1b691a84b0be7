#include "model/onnx/onnx_model.h"

#include <unordered_set>

#include "model/onnx/scope.h"
#include "model/onnx/weights.h"
#include "runtime/variable.h"

namespace capstan::onnx {
namespace {

// Calls a trace for the inputs' shapes. A graph that cannot be traced runs op by op.
class Entry final : public Object {
 public:
  explicit Entry(const Ref<const Runnable>& runnable)
      : runnable_(runnable), traced_(New<TracedFunction>(runnable, kDefaultSignature, false)) {}

  Tensors Call(const Frame& frame, TensorSpan inputs) {
    if (frame.trace || !is_untraceable_) {
      try {
        return traced_->Call(frame, inputs);
      } catch (const Error& error) {
        // If the inputs are at fault, the run below fails too, and names the graph's own node.
        if (!DependsOnTheGraph(error.code())) throw;
      }
    }
    Tensors outputs = runnable_->Call(frame, inputs, "the model");
    if (!frame.trace) is_untraceable_ = true;
    return outputs;
  }

 private:
  static bool DependsOnTheGraph(Code code) {
    return code == Code::kInvalidArgument || code == Code::kFailedPrecondition ||
           code == Code::kOutOfRange || code == Code::kUnimplemented;
  }

  const Ref<const Runnable> runnable_;
  const Ref<TracedFunction> traced_;
  std::atomic<bool> is_untraceable_ = false;
};

// In the file's order. Those that only dead nodes read would never get a gradient.
void ListVariables(const Schedule& schedule, std::unordered_set<const Schedule*>& seen,
                   Tensors& variables) {
  if (!seen.insert(&schedule).second) return;
  const auto list = [&](const StoredTensor& stored) {
    if (stored.value.dtype() == DType::kResource) variables.push_back(stored.value);
  };
  for (const StoredTensor& stored : schedule.graph->initializers) {
    if (schedule.initializers.contains(stored.name)) list(stored);
  }
  for (const Step& step : schedule.steps) {
    if (step.body) ListVariables(*step.body, seen, variables);
    for (const Attribute& attribute : step.node->attributes) {
      for (const StoredTensor& stored : attribute.tensors) list(stored);
      for (const Graph& graph : attribute.graphs) {
        ListVariables(*step.subgraphs.at(&graph), seen, variables);
      }
    }
  }
}

ModelFunction::Overload SignatureOf(const Ref<const Runnable>& runnable) {
  ModelFunction::Overload overload;
  std::unordered_set<std::string_view> names;
  for (const ValueInfo* input : runnable->schedule().inputs) {
    Check(names.insert(input->name).second, "two inputs are named '{}'", input->name);
    if (input->type == ElementType::kUndefined) {
      Fail(Code::kUnimplemented, "the input '{}' is not a tensor of a stated type", input->name);
    }
    overload.input_names.push_back(input->name);
    overload.input_types.push_back({DTypeOf(input->type), input->shape});
  }
  for (const ValueInfo& output : runnable->document().graph.outputs) {
    overload.output_names.push_back(output.name);
  }
  overload.run = [entry = New<Entry>(runnable)](const Frame& frame, TensorSpan inputs) {
    return entry->Call(frame, inputs);
  };
  return overload;
}

}  // namespace

void Runnable::Run(Invocation& invocation) const {
  invocation.results = Scope::Run(*schedule_, invocation.inputs);
}

Ref<OnnxModel> OnnxModel::From(Document document) {
  MakeVariables(document);
  return New<OnnxModel>(std::move(document));
}

OnnxModel::OnnxModel(Document document) : runnable_(New<Runnable>(std::move(document))) {
  std::unordered_set<const Schedule*> seen;
  ListVariables(runnable_->schedule(), seen, contents_.variables);
  for (const Tensor& variable : contents_.variables) {
    contents_.keys.push_back(Variable::Of(variable).name());
  }
  contents_.signatures[kDefaultSignature] =
      New<ModelFunction>(kDefaultSignature, std::vector{SignatureOf(runnable_)});
}

}  // namespace capstan::onnx
