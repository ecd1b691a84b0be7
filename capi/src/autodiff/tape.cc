#include "autodiff/tape.h"

#include <algorithm>

#include "autodiff/explain.h"
#include "autodiff/prune.h"
#include "autodiff/stack_links.h"
#include "runtime/call.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

// Nobody nests this many on purpose, and each op is offered to them all.
constexpr int kMostTapes = 100;
// A chain of any length has one loose end, and is spared the cost of following lifetimes.
constexpr int64_t kFewLooseEnds = 2;
// About the memory that an entry takes by itself.
constexpr int64_t kElementsPerEntry = 64;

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
  tapes_around_ = static_cast<int>(std::ranges::count_if(
      outer.tapes, [&](const Ref<Recorder>& tape) { return tape->bit() != 0; }));
  if (!spent_) recording_->trace = outer.trace.get();
  // In a trace it is the trace that looks out for stray ops.
  if (!spent_ && !outer.trace) {
    recording_->watcher = watch_.Start();
    bit_.store(recording_->watcher, std::memory_order_relaxed);
    if (recording_->is_long) follows_lifetimes_ = true;
  }
  return frame;
}

void Tape::Stop() {
  ScopeHold ended;  // Like everything that a tape lets go of, it is freed after the lock.
  const std::lock_guard lock(mutex_);
  running_ = false;
  bit_.store(0, std::memory_order_relaxed);
  follows_lifetimes_.store(false, std::memory_order_relaxed);
  watch_.Stop();
  std::swap(resources_, ended);
}

void Tape::Spend() {
  spent_ = true;
  bit_.store(0, std::memory_order_relaxed);
  follows_lifetimes_.store(false, std::memory_order_relaxed);
  watch_.Release();
}

void Tape::Close() {
  Stop();
  std::shared_ptr<Recording> recording;
  Tensors variables;
  const std::lock_guard lock(mutex_);
  Spend();
  recording.swap(recording_);
  std::swap(variables, variables_);
}

void Tape::WatchLocked(const Tensor& tensor) {
  if (recording_->Watch(tensor) && tensor.dtype() == DType::kResource) variables_.push_back(tensor);
}

void Tape::Watch(const Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  if (spent_) return;
  strays_.Admit(*recording_, tensor);
  WatchLocked(tensor);
  tensor.AddWatchers(recording_->watcher);
  // It must stay watched though no recorded call uses it yet.
  const int32_t slot = recording_->slots.Find(tensor.id());
  if (slot >= 0 && recording_->HasEnded(slot)) recording_->lifetimes[slot] = nullptr;
}

Tensors Tape::WatchedVariables() const {
  const std::lock_guard lock(mutex_);
  if (recording_) strays_.RequireAllVariablesKnown(*recording_);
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
    return recording_->slots.Find(input.id()) >= 0 || WatchesOnRead(input) ||
           strays_.Concerns(*recording_, input);
  });
}

void Tape::Record(const Op& op, TensorSpan inputs, TensorSpan outputs) {
  if (!running_ || (outputs.empty() && !op.def().records_itself)) return;
  std::shared_ptr<Recording> dropped;
  const std::lock_guard lock(mutex_);
  if (spent_) return;
  if (tapes_around_ > kMostTapes) {
    Fail(Code::kResourceExhausted,
         "this tape was opened inside {} others that are still recording: dispose or close each "
         "GradientTape when its step is done",
         tapes_around_);
  }
  for (const Tensor& input : inputs) {
    if (input.dtype() == DType::kResource) {
      if (PassesGradient(op) && WatchesOnRead(input)) WatchLocked(input);
    } else if (input.note() != nullptr && PassesGradient(op)) {
      strays_.Admit(*recording_, input);
    }
  }
  recording_->Add(op, inputs, outputs);
  if (outputs.empty() || !outputs[0].has_data()) LinkStacks(*recording_, op, inputs, outputs);
  if (recording_->entries.size() > entry_limit_ || recording_->saved_elements > element_limit_) {
    dropped = Shrink();
  }
}

std::shared_ptr<Recording> Tape::Shrink() {
  std::shared_ptr<Recording> dropped;
  if (recording_->is_long) {
    if (std::shared_ptr<Recording> kept = Pruned(*recording_)) {
      dropped = std::exchange(recording_, std::move(kept));
    }
  } else if (bit() != 0 && recording_->loose_ends > kFewLooseEnds) {
    follows_lifetimes_ = recording_->is_long = true;
  } else {
    return nullptr;
  }
  // The time that pruning takes stays in proportion to what was added.
  const size_t entries = recording_->entries.size();
  entry_limit_ = std::max(2 * entries, kFewEntries);
  element_limit_ = 2 * recording_->saved_elements + kFewElements +
                   kElementsPerEntry * static_cast<int64_t>(entries);
  return dropped;
}

void Tape::AdmitStrays(TensorSpan targets, TensorSpan sources) {
  if (!recording_) Fail(Code::kFailedPrecondition, "the tape has been deleted");
  if (spent_) return;
  for (const Tensor& target : targets) strays_.Admit(*recording_, target);
  for (const Tensor& source : sources) {
    if (strays_.ReadUnseen(source)) WatchLocked(source);
  }
}

std::shared_ptr<Recording> Tape::TakeRecording(TensorSpan targets, TensorSpan sources) {
  const std::lock_guard lock(mutex_);
  AdmitStrays(targets, sources);
  if (persistent_) return std::make_shared<Recording>(*recording_);
  if (spent_) {
    Fail(Code::kFailedPrecondition,
         "a tape that is not persistent computes one set of gradients, and this one already has");
  }
  Spend();
  return recording_;
}

std::vector<Gradient> Tape::Differentiate(const GradientRequest& request) {
  Validate(request);
  return Sweep(*TakeRecording(request.targets, request.sources), request, AfterUse::kFree);
}

Tensors Tape::Jacobians(const Tensor& target, TensorSpan sources, bool zeros_if_unconnected) {
  Check(kInexact.Contains(target.dtype()) && target.size() >= 0,
        "a Jacobian needs a floating-point target of known shape, got {}", target);
  const std::shared_ptr<Recording> recording = TakeRecording({&target, 1}, sources);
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

std::string Tape::Explain(TensorSpan targets, const Tensor& source) {
  const std::lock_guard lock(mutex_);
  AdmitStrays(targets, {&source, 1});
  return ExplainNull(*recording_, targets, source);
}

}  // namespace capstan
