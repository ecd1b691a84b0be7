#include "graph/trace.h"

#include <atomic>
#include <cctype>

#include "runtime/asset.h"
#include "runtime/call.h"
#include "runtime/debug/scopes.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

// Shape rules read small integer tensors, so those are worth having as constants.
constexpr int64_t kLargestCopiedIn = 512;

// Unique in the process, and one that TensorFlow accepts.
std::string UniqueFunctionName(const std::string& stem) {
  static std::atomic<int64_t> count = 0;
  std::string name = "capstan_";
  for (const char letter : stem) {
    name += letter > 0 && std::isalnum(letter) != 0 ? letter : '_';
  }
  return fmt::format("{}_{}", name, ++count);
}

}  // namespace

Trace::Trace(const Frame& outer) : graph_(New<Graph>()), parent_(Of(outer)), is_function_(true) {
  if (parent_) body_gradients_ = parent_->body_gradients_;
}

Trace::Trace(Ref<Graph> graph, std::string prefix)
    : graph_(std::move(graph)),
      is_function_(false),
      prefix_(prefix.empty() ? std::move(prefix) : prefix + "/") {}

Trace& Trace::OwnerOf(const Tensor& symbolic) {
  for (Trace* trace = this; trace != nullptr; trace = trace->parent_.get()) {
    if (symbolic.symbol() != nullptr && trace->graph_->id() == symbolic.symbol()->graph_id) {
      return *trace;
    }
  }
  RequireData(symbolic);
  Fail(Code::kInternal, "{} is of no trace", symbolic);
}

Endpoint Trace::AddPlaceholder(const TensorType& type, const std::string& name) {
  const auto op = Prepare(OpDefOf<"Placeholder">(), {{"dtype", type.dtype}, {"shape", type.shape}});
  const Endpoint output{&graph_->AddUnique({prefix_ + name, op, {}}), 0};
  if (type.handle) graph_->Refine(output, type);
  return output;
}

Tensor Trace::AddArgument(const TensorType& type, const std::string& name) {
  const std::lock_guard lock(mutex_);
  return graph_->TensorOf(arguments_.emplace_back(AddPlaceholder(type, name)));
}

bool Trace::BecomesConstant(const Tensor& tensor) const {
  if (tensor.Known() == nullptr) return false;
  if (!is_function_ || literals_.contains(tensor.id())) return true;
  if (copies_constants_ && tensor.symbol() != nullptr) return true;
  if (Asset::Of(tensor) != nullptr) return false;
  // Anything that a tape might watch has to stay an input.
  return !kDifferentiable.Contains(tensor.dtype()) && tensor.size() <= kLargestCopiedIn;
}

Endpoint Trace::Capture(const Tensor& tensor) {
  if (const auto found = placeholders_.find(tensor.id()); found != placeholders_.end()) {
    return found->second;
  }
  const Endpoint placeholder = AddPlaceholder(tensor.type(), "captured");
  captures_.push_back(tensor);
  return placeholders_[tensor.id()] = placeholder;
}

Endpoint Trace::SubstituteLocked(const Tensor& tensor) {
  if (!tensor.has_data() && &OwnerOf(tensor) == this) return graph_->EndpointOf(tensor);
  for (const Trace* trace = this; trace != nullptr; trace = trace->parent_.get()) {
    trace->watch_.CheckCapture(tensor);
  }
  return BecomesConstant(tensor) ? graph_->ConstantFor(tensor, prefix_ + "Const") : Capture(tensor);
}

Tensor Trace::Substitute(const Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  return graph_->TensorOf(SubstituteLocked(tensor));
}

Tensors Trace::captures() const {
  const std::lock_guard lock(mutex_);
  return captures_;
}

void Trace::Adopt(const Tensor& literal) {
  const std::lock_guard lock(mutex_);
  literals_.insert(literal.id());
}

Tensors Trace::AddOp(const Op& op, TensorSpan inputs) {
  const std::lock_guard lock(mutex_);
  if (finished_) {
    Fail(Code::kFailedPrecondition, "{}: the trace that this call belongs to has ended", op.name());
  }
  NodeSpec spec{.name = prefix_ + op.name(), .op = &op, .origin = debug::OriginOfOp(this)};
  for (const Tensor& input : inputs) {
    Check(static_cast<bool>(input), "{}: input {} is null", op.name(), spec.inputs.size());
    spec.inputs.push_back(SubstituteLocked(input));
  }
  const bool ordered = is_function_ && op.def().stateful;
  if (ordered && last_stateful_ != nullptr) spec.control_inputs.push_back(last_stateful_);
  const Node& node = graph_->AddUnique(std::move(spec));
  if (ordered) last_stateful_ = &node;
  return graph_->OutputsOf(node);
}

Ref<const Function> Trace::Finish(const std::string& name, TensorSpan results, TensorSpan captures,
                                  Attrs attrs) {
  const std::lock_guard lock(mutex_);
  finished_ = true;
  FunctionSpec spec{.name = UniqueFunctionName(name),
                    .arguments = arguments_,
                    .results = {},
                    .attrs = std::move(attrs)};
  for (const Tensor& capture : captures) spec.arguments.push_back(Capture(capture));
  for (const Tensor& result : results) {
    // A loop's body must hand on its placeholder even for a capture that it has as a constant.
    const auto captured = placeholders_.find(result.id());
    spec.results.push_back(captured != placeholders_.end() ? captured->second
                                                           : SubstituteLocked(result));
  }
  if (last_stateful_ != nullptr) spec.targets.push_back(last_stateful_);
  return New<Function>(*graph_, std::move(spec));
}

Trace::Closure Trace::Close(const std::string& name, TensorSpan results, Attrs attrs) {
  for (const Tensor& result : results) Substitute(result);
  Tensors captured = captures();
  return {Finish(name, results, captured, std::move(attrs)), std::move(captured)};
}

}  // namespace capstan
