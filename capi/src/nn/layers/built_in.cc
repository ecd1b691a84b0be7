#include "nn/layers/built_in.h"

#include <algorithm>
#include <mutex>

#include "nn/initializers.h"
#include "nn/weights.h"

namespace capstan::nn {
namespace {

class BuiltInLayer final : public Layer {
 public:
  BuiltInLayer(const LayerEntry& entry, std::string_view arguments)
      : Layer(entry.name), entry_(entry), arguments_(entry, arguments), built_(!entry.build) {
    try {
      if (entry.require) entry.require(arguments_);
    } catch (Error& error) {
      error.Prefix(name());
      throw;
    }
  }

  const Arguments& arguments() const { return arguments_; }
  size_t outputs_passed_on() const override { return 1; }

 private:
  Tensors Forward(TensorSpan inputs, bool training) override {
    try {
      Check(!inputs.empty() && inputs[0], "the first input is missing");
      Check(inputs.size() <= entry_.most_inputs, "got {} inputs, but takes at most {}",
            inputs.size(), entry_.most_inputs);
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
    if (entry_.masks == Masks::kRefused) std::ranges::for_each(inputs, RequireNoMask);
    const ManualMasks manual;
    Tensors outputs =
        entry_.forward({arguments_, inputs, variables, training, training && !trainable()});
    if (entry_.masks == Masks::kKept) outputs[0] = WithMaskOf(outputs[0], inputs[0]);
    return outputs;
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

Tensor LayerCall::ValueIfAny(std::string_view name) const {
  const auto found = std::ranges::find(variables_, name, &NamedVariable::path);
  return found != variables_.end() ? Read(found->variable) : Tensor();
}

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

LayerEntry& LayerEntry::Require(std::function<void(const Arguments&)> body) {
  require = std::move(body);
  return *this;
}

LayerEntry& LayerEntry::Build(std::function<void(LayerBuilder&)> body) {
  build = std::move(body);
  return *this;
}

LayerEntry& LayerEntry::Forward(std::function<Tensor(const LayerCall&)> body) {
  forward = [body = std::move(body)](const LayerCall& call) { return Tensors{body(call)}; };
  return *this;
}

LayerEntry& LayerEntry::ForwardAll(std::function<Tensors(const LayerCall&)> body) {
  forward = std::move(body);
  return *this;
}

LayerEntry& LayerEntry::Offer(Method method) {
  most_inputs = std::max(most_inputs, method.inputs.size());
  methods.push_back(std::move(method));
  return *this;
}

LayerEntry& LayerEntry::With(Masks treatment) {
  masks = treatment;
  return *this;
}

Ref<Layer> NewLayer(std::string_view kind, std::string_view arguments) {
  return New<BuiltInLayer>(Catalog<LayerEntry>::Find(kind), arguments);
}

const Arguments* ArgumentsOf(const Layer& layer) {
  const auto* built_in = dynamic_cast<const BuiltInLayer*>(&layer);
  return built_in != nullptr ? &built_in->arguments() : nullptr;
}

}  // namespace capstan::nn
