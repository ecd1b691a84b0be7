#include "autodiff/custom_gradient.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "autodiff/tape.h"
#include "runtime/call.h"

namespace capstan {
namespace {

// Finds what a forward function uses besides its inputs, since gradients for those would be lost.
class OutsideUses final : public Recorder {
 public:
  explicit OutsideUses(TensorSpan inputs) {
    for (const Tensor& input : inputs) {
      seen_.insert(input.id());
      if (const Strays* strays = StraysOf(input)) {
        for (const Origin& origin : strays->origins()) behind_inputs_.insert(origin.id);
      }
    }
  }

  void Record(const Op& op, TensorSpan inputs, TensorSpan outputs) override {
    const std::lock_guard lock(mutex_);
    if (closed_) return;
    if (PassesGradient(op) && !outputs.empty()) Note(inputs);
    for (const Tensor& output : outputs) seen_.insert(output.id());
  }
  bool Wants(TensorSpan /*inputs*/) override { return !closed_; }
  bool closed() const override { return closed_; }

  void Finish(TensorSpan results) {
    const std::lock_guard lock(mutex_);
    Note(results);
    closed_ = true;
  }

  Tensors variables;
  Tensors others;

 private:
  void Note(TensorSpan used) {
    for (const Tensor& tensor : used) {
      if (!seen_.insert(tensor.id()).second || !CanHaveGradient(tensor)) continue;
      if (IsMadeFromSeen(tensor)) continue;
      (IsTrainableVariable(tensor) ? variables : others).push_back(tensor);
    }
  }

  // As when the forward function hands its inputs to another thread.
  bool IsMadeFromSeen(const Tensor& tensor) const {
    const Strays* strays = StraysOf(tensor);
    return strays != nullptr && tensor.watchers() == 0 && !strays->origins().empty() &&
           std::ranges::all_of(strays->origins(), [&](const Origin& origin) {
             return seen_.contains(origin.id) || behind_inputs_.contains(origin.id);
           });
  }

  std::mutex mutex_;
  std::atomic<bool> closed_ = false;
  std::unordered_set<uint64_t> seen_;
  std::unordered_set<uint64_t> behind_inputs_;
};

// Where each group starts among the IdentityN's operands. The saved tensors come first.
struct Layout {
  int results = 0;
  int inputs = 0;
  int variables = 0;
  int others = 0;
};

class CustomRule final : public GradientOverride {
 public:
  CustomRule(Ref<const Callback> backward, Layout at) : backward_(std::move(backward)), at_(at) {}

  Saves saves() const override {
    Saves saves = Saves::Shapes();
    for (int i = 0; i < at_.results; ++i) saves = saves | Saves::Input(i);
    return saves;
  }

  Gradients Apply(const Backward& b) const override {
    for (int i = at_.others; i < b.num_inputs(); ++i) {
      Check(!b.needs(i),
            "custom gradient: the forward function uses a watched {}{} that is not one of its "
            "inputs, so the backward function cannot give its gradient; pass it as an input",
            GradientTypeOf(b.input_like(i)),
            b.input_like(i).dtype() == DType::kResource ? " variable" : "");
    }
    Invocation call{CurrentFrame()};
    for (int i = 0; i < at_.results; ++i) call.saved.push_back(b.input(i));
    for (int i = at_.results; i < at_.inputs; ++i) {
      call.inputs.push_back(kPlain.Contains(b.output_like(i).dtype()) || b.has_grad(i) ? b.grad(i)
                                                                                       : Tensor());
    }
    for (int i = at_.variables; i < at_.others; ++i) call.variables.push_back(b.input(i));
    backward_->Invoke(call);

    CheckCount(b, static_cast<int>(call.results.size()));
    Gradients gradients;
    gradients.resize(at_.inputs);
    for (const Tensor& result : call.results) {
      const int i = static_cast<int>(gradients.size());
      if (result && CanHaveGradient(b.input_like(i))) CheckType(result, b.input_like(i), i);
      gradients.push_back(result);
    }
    return gradients;
  }

 private:
  void CheckCount(const Backward& b, int count) const {
    const int inputs = at_.variables - at_.inputs;
    const int variables = at_.others - at_.variables;
    bool variables_needed = false;
    for (int i = at_.variables; i < at_.others; ++i) variables_needed |= b.needs(i);
    if (count == inputs + variables || (count == inputs && !variables_needed)) return;
    Fail(Code::kInvalidArgument,
         "custom gradient: the backward function returned {} gradients, expected {}: one for each "
         "input{}",
         count, inputs + variables,
         variables == 0 ? "" : fmt::format(", then one for each of the {} variables", variables));
  }

  void CheckType(const Tensor& result, const Tensor& like, int i) const {
    const TensorType wanted = GradientTypeOf(like);
    const bool is_variable = i >= at_.variables;
    Check(result.dtype() == wanted.dtype && result.shape().IsCompatibleWith(wanted.shape),
          "custom gradient: the backward function returned {} for {} {}, which is {}", result,
          is_variable ? "variable" : "input", i - (is_variable ? at_.variables : at_.inputs),
          wanted);
  }

  Ref<const Callback> backward_;
  Layout at_;
};

}  // namespace

Tensors CallWithCustomGradient(const Frame& frame, const Callback& forward,
                               Ref<const Callback> backward, TensorSpan inputs) {
  const auto uses = New<OutsideUses>(inputs);
  const bool may_be_differentiated = frame.trace || !frame.tapes.empty();
  Invocation call{may_be_differentiated ? frame.WithTape(uses) : frame,
                  Tensors(inputs.begin(), inputs.end())};
  forward.Invoke(call);
  Check(!call.results.empty(), "custom gradient: the forward function returned nothing");
  for (const Tensor& result : call.results) {
    Check(static_cast<bool>(result), "custom gradient: the forward function returned a null");
  }
  for (const Tensor& saved : call.saved) {
    Check(static_cast<bool>(saved), "custom gradient: the forward function saved a null");
  }
  if (!may_be_differentiated) return std::move(call.results);
  uses->Finish(call.results);

  Tensors operands = call.saved;
  const auto append = [&](TensorSpan group) {
    const int start = static_cast<int>(operands.size());
    operands.append(group);
    return start;
  };
  const Layout at{append(call.results), append(inputs), append(std::exchange(uses->variables, {})),
                  append(std::exchange(uses->others, {}))};
  const auto op =
      New<Op>(OpDefOf<"IdentityN">(), Attrs(), New<CustomRule>(std::move(backward), at));
  const FrameScope scope(frame);
  const Tensors outputs = CallAll(*op, operands);
  return {outputs.begin() + at.results, outputs.begin() + at.inputs};
}

}  // namespace capstan
