#pragma once

#include <atomic>

#include "runtime/resource_scope.h"
#include "runtime/table/op.h"

namespace capstan {

// What the op entry offers each call to: a tape.
class Recorder : public Object {
 public:
  virtual void Record(const Op& op, TensorSpan inputs, TensorSpan outputs) = 0;
  // Whether it would record a call with these inputs.
  virtual bool Wants(TensorSpan inputs) = 0;
  virtual void VariableAccessed(const Tensor& /*variable*/) {}
  // A closed recorder never records again, so frames may drop it.
  virtual bool closed() const = 0;

  // What it adds to the watchers of the tensors that it tracks. It is 0 unless it is recording.
  uint64_t bit() const { return bit_.load(std::memory_order_relaxed); }
  // Whether it needs to learn when each output is no longer in use.
  bool follows_lifetimes() const { return follows_lifetimes_.load(std::memory_order_relaxed); }

 protected:
  std::atomic<uint64_t> bit_ = 0;
  std::atomic<bool> follows_lifetimes_ = false;
};

// What may stop a call between two ops.
class Cancellation : public Object {
 public:
  // Fails with kCancelled or kDeadlineExceeded once the call is to stop.
  virtual void Check() const = 0;
};

// Where ops go instead of running: a graph under construction.
class Tracer : public Object {
 public:
  // Appends a node, capturing the inputs that come from outside, and returns its outputs.
  virtual Tensors AddOp(const Op& op, TensorSpan inputs) = 0;
  // Marks a concrete tensor as made inside this trace: a constant of it, not a capture.
  virtual void Adopt(const Tensor& literal) = 0;
  // If not, it gets their bodies.
  virtual bool TakesFusedOps() const = 0;
};

// The ambient state of a call. It is a value: a change makes a new one.
struct Frame {
  SmallVector<Ref<Recorder>, 2> tapes;  // Outermost first.
  Ref<Tracer> trace;
  Ref<ResourceScope> resources;
  Ref<Object> summary_writer;
  Ref<const Cancellation> cancellation = nullptr;
  // Whether float32 products that run now may round their factors to bfloat16.
  bool bfloat16_products = false;
  // Whether a tape or trace that is open elsewhere may have been meant to see these ops. It holds
  // for the host's calls unless they pause recording, and never for the library's own.
  bool may_stray = false;
  // What sees each op that runs now, to check or to time it: see runtime/debug/monitor.h.
  Ref<const Object> monitor = nullptr;

  Frame WithTape(Ref<Recorder> tape) const;
  Frame WithoutTape(const Recorder* tape) const;
  // No tapes and no trace: ops run at once and leave no record.
  Frame Eager() const;

  // Whether any tape would record a call with these inputs.
  bool Records(TensorSpan inputs) const;
};

const Frame& EmptyFrame();

// The frame that Call() uses, for the length of one native call. Without a scope it is empty.
const Frame& CurrentFrame();

class FrameScope {
 public:
  explicit FrameScope(const Frame& frame);
  explicit FrameScope(Frame&&) = delete;
  FrameScope(const FrameScope&) = delete;
  FrameScope& operator=(const FrameScope&) = delete;
  ~FrameScope();

 private:
  const Frame* outer_;
};

}  // namespace capstan
