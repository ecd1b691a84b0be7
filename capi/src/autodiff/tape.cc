#include "autodiff/tape.h"

#include <algorithm>

#include "autodiff/explain.h"
#include "autodiff/stack_links.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

Tensor UnitSeed(const Tensor& target, int64_t index) {
  const Tensor unit = Call<"OneHot">({Int(index, DType::kInt64), Int(target.size()),
                                      ScalarLike(1, target), ScalarLike(0, target)});
  return ReshapeLike(unit, target);
}

Tensor StackRows(const Tensors& rows, const Tensor& target, const Tensor& source) {
  const Tensor shape = Call<"ConcatV2">({ShapeOf(target), ShapeOf(source), Int(0)});
  if (rows.empty()) return Call<"Fill">({shape, Scalar(0, GradientTypeOf(source).dtype)});
  return Call<"Reshape">({Call<"Pack">(rows), shape});
}

}  // namespace

bool IsTrainableVariable(const Tensor& tensor) {
  if (tensor.dtype() != DType::kResource) return false;
  const auto* variable = tensor.As<Variable>();
  return variable != nullptr && variable->trainable();
}

Frame Tape::Start(const Frame& outer) {
  Frame frame = outer.WithTape(this);
  ScopeHold hold(outer.resources);
  frame.resources = hold.scope();
  const std::lock_guard lock(mutex_);
  std::swap(resources_, hold);
  running_ = true;
  return frame;
}

void Tape::Stop() {
  ScopeHold ended;  // Like everything that a tape lets go of, it is freed after the lock.
  const std::lock_guard lock(mutex_);
  running_ = false;
  std::swap(resources_, ended);
}

void Tape::Close() {
  Stop();
  std::shared_ptr<Recording> recording;
  Tensors variables;
  const std::lock_guard lock(mutex_);
  spent_ = true;
  recording.swap(recording_);
  std::swap(variables, variables_);
}

void Tape::WatchLocked(const Tensor& tensor) {
  if (recording_->Watch(tensor) && tensor.dtype() == DType::kResource) variables_.push_back(tensor);
}

void Tape::Watch(const Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  if (!spent_) WatchLocked(tensor);
}

Tensors Tape::WatchedVariables() const {
  const std::lock_guard lock(mutex_);
  return variables_;
}

bool Tape::WatchesOnRead(const Tensor& input) const {
  return watches_accessed_ && IsTrainableVariable(input);
}

void Tape::VariableAccessed(const Tensor& variable) {
  if (watches_accessed_ && running_) Watch(variable);
}

bool Tape::Wants(TensorSpan inputs) {
  if (!running_) return false;
  const std::lock_guard lock(mutex_);
  return !spent_ && std::ranges::any_of(inputs, [&](const Tensor& input) {
    return recording_->slots.Find(input.id()) >= 0 || WatchesOnRead(input);
  });
}

void Tape::Record(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  if (!running_ || (outputs.empty() && !op.def().records_itself)) return;
  const std::lock_guard lock(mutex_);
  if (spent_) return;
  for (const Tensor& input : inputs) {
    if (input.dtype() == DType::kResource && PassesGradient(op) && WatchesOnRead(input)) {
      WatchLocked(input);
    }
  }
  recording_->Add(op, inputs, outputs);
  LinkStacks(*recording_, op, inputs, outputs);
}

std::shared_ptr<Recording> Tape::TakeRecording() {
  const std::lock_guard lock(mutex_);
  if (!recording_) Fail(Code::kFailedPrecondition, "the tape has been deleted");
  if (persistent_) return std::make_shared<Recording>(*recording_);
  if (spent_.exchange(true)) {
    Fail(Code::kFailedPrecondition,
         "a tape that is not persistent computes one set of gradients, and this one already has");
  }
  return recording_;
}

std::vector<Gradient> Tape::Differentiate(const GradientRequest& request) {
  Validate(request);
  return Sweep(*TakeRecording(), request, AfterUse::kFree);
}

Tensors Tape::Jacobians(const Tensor& target, TensorSpan sources, bool zeros_if_unconnected) {
  Check(kInexact.Contains(target.dtype()) && target.size() >= 0,
        "a Jacobian needs a floating-point target of known shape, got {}", target);
  const std::shared_ptr<Recording> recording = TakeRecording();
  std::vector<Tensors> rows(sources.size());
  std::vector<Gradient> last;
  // An empty target still takes one sweep, to learn which sources are connected.
  const int64_t sweeps = std::max<int64_t>(target.size(), 1);
  for (int64_t i = 0; i < sweeps; ++i) {
    const Tensor seed = UnitSeed(target, i);
    last = Sweep(*recording, {{&target, 1}, sources, {&seed, 1}},
                 i + 1 == sweeps ? AfterUse::kFree : AfterUse::kKeep);
    for (size_t j = 0; j < sources.size() && target.size() > 0; ++j) {
      rows[j].push_back(last[j].ToDense());
    }
  }
  Tensors jacobians(sources.size());
  for (size_t j = 0; j < sources.size(); ++j) {
    const auto present = [](const Tensor& row) { return static_cast<bool>(row); };
    if (!zeros_if_unconnected && !last[j] && std::ranges::none_of(rows[j], present)) continue;
    // A custom gradient may leave out some rows and not others.
    for (Tensor& row : rows[j]) {
      if (!row) row = ZerosFor(sources[j]);
    }
    jacobians[j] = StackRows(rows[j], target, sources[j]);
  }
  return jacobians;
}

std::string Tape::Explain(TensorSpan targets, const Tensor& source) const {
  const std::lock_guard lock(mutex_);
  if (!recording_) Fail(Code::kFailedPrecondition, "the tape has been deleted");
  return ExplainNull(*recording_, targets, source);
}

}  // namespace capstan
