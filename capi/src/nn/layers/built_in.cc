#include "nn/layers/built_in.h"

#include <mutex>

#include "nn/initializers.h"
#include "nn/weights.h"

namespace capstan::nn {
namespace {

class BuiltInLayer final : public Layer {
 public:
  BuiltInLayer(const LayerEntry& entry, std::string_view arguments)
      : Layer(entry.name), entry_(entry), arguments_(entry, arguments), built_(!entry.build) {}

  size_t outputs_passed_on() const override { return 1; }

 private:
  Tensors Forward(TensorSpan inputs, bool training) override {
    try {
      Check(!inputs.empty() && inputs[0], "the first input is missing");
      Check(inputs.size() <= entry_.inputs.size(), "got {} inputs, but takes at most {}",
            inputs.size(), entry_.inputs.size());
      if (!built_) {
        const std::lock_guard lock(building_);
        if (!built_) return BuildAndRun(inputs, training);
      }
      return Run(inputs, variables_, training);
    } catch (Error& error) {
      error.Prefix(name());
      throw;
    }
  }

  Tensors Run(TensorSpan inputs, const std::vector<NamedVariable>& variables, bool training) const {
    return entry_.forward({arguments_, inputs, variables, training, training && !trainable()});
  }

  Tensors BuildAndRun(TensorSpan inputs, bool training) {
    std::vector<NamedVariable> made;
    {
      const FrameScope eager(EmptyFrame());
      LayerBuilder builder(arguments_, inputs, made);
      entry_.build(builder);
    }
    // Before the call, so that no tape watches them.
    if (!trainable()) {
      for (const NamedVariable& each : made) Variable::Of(each.variable).set_trainable(false);
    }
    Tensors outputs = Run(inputs, made, training);
    for (const NamedVariable& each : made) Add({each.path, each.variable});
    variables_ = std::move(made);
    built_ = true;
    return outputs;
  }

  bool HasOwnVariables() const override { return built_; }

  const LayerEntry& entry_;
  const Arguments arguments_;
  std::mutex building_;
  std::atomic<bool> built_;
  std::vector<NamedVariable> variables_;  // Constant once built.
};

}  // namespace

const Tensor& LayerCall::variable(std::string_view name) const {
  for (const NamedVariable& each : variables_) {
    if (each.path == name) return each.variable;
  }
  Fail(Code::kInternal, "there is no variable '{}'", name);
}

Tensor LayerCall::operator[](std::string_view name) const { return Read(variable(name)); }

void LayerBuilder::AddWeight(const std::string& name, const Tensor& value) {
  made_.push_back({name, NewVariable(name, value)});
}

void LayerBuilder::AddWeight(const std::string& name, std::string_view initializer, DType dtype,
                             const Dims& dims) {
  AddWeight(name, InitialValue(initializer, dtype, dims));
}

void LayerBuilder::AddState(const std::string& name, const Tensor& value) {
  made_.push_back({name, NewVariable(name, value, Variable::Role::kState)});
}

LayerEntry& LayerEntry::Build(std::function<void(LayerBuilder&)> body) {
  build = std::move(body);
  return *this;
}

LayerEntry& LayerEntry::Forward(std::function<Tensor(const LayerCall&)> body) {
  forward = [body = std::move(body)](const LayerCall& call) { return Tensors{body(call)}; };
  return *this;
}

LayerEntry& LayerEntry::Forward(std::string_view method_name, std::string_view method_documentation,
                                std::vector<std::string> input_names,
                                std::vector<std::string> output_names,
                                std::function<Tensors(const LayerCall&)> body) {
  method = method_name;
  method_doc = method_documentation;
  inputs = std::move(input_names);
  outputs = std::move(output_names);
  forward = std::move(body);
  return *this;
}

Ref<Layer> NewLayer(std::string_view kind, std::string_view arguments) {
  return New<BuiltInLayer>(Catalog<LayerEntry>::Find(kind), arguments);
}

}  // namespace capstan::nn
