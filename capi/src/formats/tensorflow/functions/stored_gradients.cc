#include "formats/tensorflow/functions/stored_gradients.h"

#include <algorithm>

#include "autodiff/backward.h"
#include "graph/calls.h"
#include "runtime/call.h"
#include "runtime/context.h"

namespace capstan {
namespace {

class Rule final : public GradientOverride {
 public:
  Rule(Saves saves, GradientRule rule) : saves_(saves), rule_(std::move(rule)) {}

  Saves saves() const override { return saves_; }
  Gradients Apply(const Backward& b) const override { return rule_(b); }

 private:
  Saves saves_;
  GradientRule rule_;
};

class UnsavedGradient final : public GradientOverride {
 public:
  explicit UnsavedGradient(std::string op_type) : op_type_(std::move(op_type)) {}

  Saves saves() const override { return Saves::Shapes(); }
  Gradients Apply(const Backward& /*b*/) const override {
    Fail(Code::kNotFound,
         "the node has the custom gradient '{}', which was not saved with it; set one for that op "
         "type in the graph, or save the model with its custom gradients",
         op_type_);
  }

 private:
  std::string op_type_;
};

Tensors CallNow(const Ref<const Function>& function, TensorSpan arguments) {
  return CallFunction(CurrentFrame(), Context::Default(), function, arguments);
}

void CheckResult(const Function& function, const Tensor& result, const Tensor& like) {
  const TensorType wanted = GradientTypeOf(like);
  Check(result.dtype() == wanted.dtype && result.shape().IsCompatibleWith(wanted.shape),
        "the gradient function '{}' returned {} for an input of {}", function.name(), result,
        wanted);
}

Gradients ApplySaved(const SavedGradient& saved, const FunctionRef& ref, int num_added,
                     const Backward& b) {
  const Ref<const Function> function = Resolve(ref);
  const int num_original = b.num_inputs() - num_added;
  Tensors arguments;
  for (int i = 0; i < b.num_outputs() - num_added; ++i) arguments.push_back(b.grad(i));
  int next_added = num_original;
  for (const SavedGradient::Capture& capture : saved.captures) {
    if (!capture.value && next_added == b.num_inputs()) {
      Fail(Code::kUnimplemented, "custom gradient '{}' uses '{}' of another function, '{}'",
           saved.op_type, capture.tensor, capture.function);
    }
    arguments.push_back(capture.value ? capture.value : b.input(next_added++));
  }
  const Tensors results = CallNow(function, arguments);
  Check(results.size() == saved.input_of_result.size(),
        "the gradient function '{}' returned {} values, expected {}", ref.name, results.size(),
        saved.input_of_result.size());
  Gradients gradients;
  gradients.resize(num_original);
  for (size_t i = 0; i < results.size(); ++i) {
    const int input = saved.input_of_result[i];
    Check(input >= 0 && input < num_original, "the gradient function '{}' has no input {} to serve",
          ref.name, input);
    if (b.needs(input)) CheckResult(*function, results[i], b.input_like(input));
    gradients[input] = results[i];
  }
  return gradients;
}

}  // namespace

Ref<const GradientOverride> NewFunctionGradient(FunctionRef function) {
  return New<Rule>(Saves::AllInputs(), [ref = std::move(function)](const Backward& b) {
    const Ref<const Function> gradient = Resolve(ref);
    Tensors arguments;
    for (int i = 0; i < b.num_inputs(); ++i) arguments.push_back(b.input(i));
    for (int i = 0; i < b.num_outputs(); ++i) arguments.push_back(b.grad(i));
    const Tensors results = CallNow(gradient, arguments);
    Check(std::ssize(results) == b.num_inputs(),
          "the gradient function '{}' returned {} values, expected {}", ref.name, results.size(),
          b.num_inputs());
    for (int i = 0; i < b.num_inputs(); ++i) {
      if (b.needs(i)) CheckResult(*gradient, results[i], b.input_like(i));
    }
    return Gradients(results);
  });
}

Ref<const GradientOverride> NewSavedGradient(SavedGradient gradient, FunctionRef function,
                                             bool node_has_captures) {
  const auto is_added = [&](const auto& capture) { return node_has_captures && !capture.value; };
  const int num_added = static_cast<int>(std::ranges::count_if(gradient.captures, is_added));
  return New<Rule>(Saves::AllInputs(),
                   [saved = std::move(gradient), ref = std::move(function),
                    num_added](const Backward& b) { return ApplySaved(saved, ref, num_added, b); });
}

Ref<const GradientOverride> NewNamedGradient(const OpDef& def, const std::string& op_type) {
  if (op_type == def.name) return nullptr;
  if (op_type != "Identity") return New<UnsavedGradient>(op_type);
  return New<Rule>(Saves::Shapes(), [](const Backward& b) { return b.grad(0); });
}

bool IsUnsavedGradient(const GradientOverride& gradient) {
  return dynamic_cast<const UnsavedGradient*>(&gradient) != nullptr;
}

}  // namespace capstan
