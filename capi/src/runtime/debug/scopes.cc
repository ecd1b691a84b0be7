#include "runtime/debug/scopes.h"

#include <new>

namespace capstan::debug {
namespace {

// An error from runaway recursion is located again at every level that it passes.
constexpr int kMostScopesRead = 200;

thread_local Scope* innermost_scope = nullptr;

// The text is all that survives a trip through the host, so it shows what has been added. The
// bindings look for these too.
constexpr std::string_view kLayerLead = "\n  in layer ";
constexpr std::string_view kLineLead = "\n  traced at ";

void AppendOnce(Error& error, std::string_view lead, std::string_view text) {
  const std::string_view message = error.what();
  if (text.empty() || message.find(lead) != message.npos) return;
  error = Error(error.code(), fmt::format("{}{}{}", message, lead, text));
}

std::string DescribeLayer(const Place& place) {
  if (place.calls.empty()) return "";
  std::string text =
      fmt::format("{}, called with {}", place.LayerName(), ListTypes(place.calls.back()->inputs));
  if (!place.scope.empty()) text += fmt::format(", in its part '{}'", place.scope);
  return place.gradient_of.empty() ? text : text + ", in the backward pass";
}

}  // namespace

Place Here() {
  // A scope's origin covers those around it in the same trace.
  SmallVector<Scope*, 4> innermost_of_traces;
  Scope* scope = innermost_scope;
  for (int seen = 0; scope != nullptr && seen < kMostScopesRead; ++seen, scope = scope->outer_) {
    if (innermost_of_traces.empty() || innermost_of_traces.back()->trace_ != scope->trace_) {
      innermost_of_traces.push_back(scope);
    }
  }
  Place place;
  for (size_t i = innermost_of_traces.size(); i-- > 0;) place.Add(innermost_of_traces[i]->origin());
  return place;
}

Origin OriginOfOp(const Tracer* trace) {
  Scope* const scope = innermost_scope;
  if (scope == nullptr || scope->trace_ != trace) return nullptr;
  if (scope->source_ == nullptr) return scope->origin();
  // A line of an inlined function, or of a gradient's forward op, says more than the present one.
  return Inside(scope->source_->line_, scope->origin());
}

void Locate(Error& error) noexcept {
  try {
    const Place place = Here();
    // Each scope on the way out asks, and only the first needs the path.
    if (std::string_view(error.what()).find(kLayerLead) == std::string_view::npos) {
      AppendOnce(error, kLayerLead, DescribeLayer(place));
    }
    AppendOnce(error, kLineLead, place.line);
  } catch (const std::bad_alloc&) {
    return;  // The error is worth more than its place.
  }
}

Scope::Scope(const Frame& frame)
    : innermost_(innermost_scope),
      outer_(std::exchange(innermost_, this)),
      trace_(frame.trace.get()) {
  if (outer_ == nullptr) return;
  layer_ = outer_->layer_;
  listener_ = outer_->listener_;
  if (outer_->trace_ == trace_) source_ = outer_->source_;
}

Scope::~Scope() { innermost_ = outer_; }

const Origin& Scope::origin() {
  if (has_origin_) return origin_;
  // From the outside in, since recursing could overflow a stack that is nearly spent.
  SmallVector<Scope*, 8> lacking;
  for (Scope* scope = this; scope != nullptr && !scope->has_origin_;
       scope = scope->OuterInTrace()) {
    lacking.push_back(scope);
  }
  for (size_t i = lacking.size(); i-- > 0;) {
    lacking[i]->origin_ = lacking[i]->MakeOrigin();
    lacking[i]->has_origin_ = true;
  }
  return origin_;
}

LayerScope::LayerScope(LayerLabel& label, TensorSpan inputs)
    : Scope(CurrentFrame()),
      label_(label),
      inputs_(inputs),
      position_(layer_ != nullptr ? layer_->calls_++ : 0) {
  layer_ = this;
}

void LayerScope::NoteOutputs(TensorSpan outputs) const {
  label_.NoteCall(inputs_, outputs);
  if (listener_ != nullptr) (*listener_)(label_, outputs);
}

Origin LayerScope::MakeOrigin() const {
  return InLayerCall(Scope::MakeOrigin(), {&label_, position_, TypesOf(inputs_)});
}

Origin InstructionScope::MakeOrigin() const {
  Scope* outer = OuterInTrace();
  while (outer != nullptr && outer->is_at_compound_) outer = outer->OuterInTrace();
  return Inside(OriginOf(outer), at_);
}

SourceScope::SourceScope(const Frame& frame) : Scope(frame) {
  if (!frame.trace) return;
  if (source_ != nullptr) line_ = source_->line_;
  source_ = this;
}

void SourceScope::SetLine(std::string_view line) {
  if (innermost_scope == nullptr || innermost_scope->source_ == nullptr) return;
  innermost_scope->source_->line_ = line.empty() ? nullptr : AtLine(std::string(line));
}

void SourceScope::Throw(Error error) const {
  Locate(error);
  Place place;
  place.Add(line_);
  AppendOnce(error, kLineLead, place.line);
  throw std::move(error);
}

}  // namespace capstan::debug
