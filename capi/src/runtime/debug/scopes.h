#pragma once

#include <functional>

#include "runtime/debug/place.h"
#include "runtime/frame.h"

// What a thread is in the middle of: layers, the instructions of plans, gradient rules, and the
// host's callbacks. A scope lives on the stack, and allocates nothing until its origin is asked
// for.

namespace capstan::debug {

// Where this thread is. The result is good until a scope ends or moves on.
Place Here();
// For an op that goes to `trace` now, or that runs if it is null.
Origin OriginOfOp(const Tracer* trace);
// Ends the message with the layer and the source line of Here(), unless it has them.
void Locate(Error& error) noexcept;

class LayerScope;
class SourceScope;

// By itself it adds nothing to the place. Inner code writes to it, so never make one const.
class Scope {
 public:
  explicit Scope(const Frame& frame);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  virtual ~Scope();

  template <typename Body>
  auto Run(const Body& body) const {
    try {
      return body();
    } catch (Error& error) {
      Locate(error);
      throw;
    }
  }

 protected:
  using CallListener = std::function<void(const LayerLabel&, TensorSpan outputs)>;

  // Null if there is none in this scope's trace.
  Scope* OuterInTrace() const {
    return outer_ != nullptr && outer_->trace_ == trace_ ? outer_ : nullptr;
  }
  static Origin OriginOf(Scope* scope) { return scope != nullptr ? scope->origin() : nullptr; }
  virtual Origin MakeOrigin() const { return OriginOf(OuterInTrace()); }

  bool has_origin_ = false;
  bool is_at_compound_ = false;
  // The innermost of each kind.
  LayerScope* layer_ = nullptr;
  SourceScope* source_ = nullptr;  // Of this trace.
  const CallListener* listener_ = nullptr;

 private:
  friend class InstructionScope;
  friend class SourceScope;
  friend Place Here();
  friend Origin OriginOfOp(const Tracer* trace);

  const Origin& origin();

  Scope*& innermost_;
  Scope* const outer_;
  const Tracer* const trace_;
  Origin origin_;
};

class LayerScope final : public Scope {
 public:
  LayerScope(LayerLabel& label, TensorSpan inputs);

  void NoteOutputs(TensorSpan outputs) const;

 private:
  Origin MakeOrigin() const override;

  LayerLabel& label_;
  const TensorSpan inputs_;
  const int position_;
  int calls_ = 0;
};

// Runs a layer's forward function in the current frame.
template <typename Forward>
Tensors InLayer(LayerLabel& label, TensorSpan inputs, const Forward& forward) {
  LayerScope scope(label, inputs);
  Tensors outputs = scope.Run(forward);
  scope.NoteOutputs(outputs);
  return outputs;
}

// Hears of each call of a layer that ends while it lives.
class ListeningScope final : public Scope {
 public:
  explicit ListeningScope(CallListener listener)
      : Scope(EmptyFrame()), own_listener_(std::move(listener)) {
    listener_ = &own_listener_;
  }

 private:
  const CallListener own_listener_;
};

// For a loop over instructions or nodes.
class InstructionScope final : public Scope {
 public:
  using Scope::Scope;

  // `origin` must last until the next move. A compound's own instructions take its place.
  void MoveTo(const Origin& origin, bool is_compound = false) {
    at_ = origin.get();
    is_at_compound_ = is_compound;
    has_origin_ = false;
  }

 private:
  Origin MakeOrigin() const override;

  const OpOrigin* at_ = nullptr;
};

// For one gradient rule. The forward call's origin stands in for what is around the sweep.
class GradientScope final : public Scope {
 public:
  GradientScope(const Op& op, const Origin& forward)
      : Scope(CurrentFrame()), op_(op), forward_(forward) {}

 private:
  Origin MakeOrigin() const override { return InGradient(forward_, op_.name()); }

  const Op& op_;
  const Origin& forward_;
};

// For a callback of the host's. While it is traced, it says which of its lines makes each call.
class SourceScope final : public Scope {
 public:
  explicit SourceScope(const Frame& frame);

  // Empty if it is not known. It does nothing unless this thread's callback is being traced.
  static void SetLine(std::string_view line);
  // Fails for the callback, at its last line.
  [[noreturn]] void Throw(Error error) const;

 private:
  friend Origin OriginOfOp(const Tracer* trace);

  Origin line_;
};

}  // namespace capstan::debug
