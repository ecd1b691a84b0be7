#include "runtime/execute.h"

#include <new>

#include "runtime/cancellation.h"
#include "runtime/debug/monitor.h"
#include "runtime/strays.h"

namespace capstan {
namespace {

// Inlined, since a call is a few percent of a scalar op.
[[gnu::always_inline]] inline void RunKernel(const Frame& frame, Context& context, const Op& op,
                                             TensorSpan inputs, uint32_t donated,
                                             Tensors& outputs) {
  try {
    KernelContext c(frame, context, op, inputs, donated, outputs);
    for (const Tensor& input : inputs) {
      if (!input.has_data()) RequireData(input);
    }
    op.def().shape_rule(c);
    op.def().kernel(c);
    for (const Tensor& output : outputs) {
      if (!output) Fail(Code::kInternal, "the kernel left an output unset");
    }
  } catch (Error& error) {
    error.Prefix(op.name());
    throw;
  } catch (const std::bad_alloc&) {
    Fail(Code::kResourceExhausted, "{}: out of memory", op.name());
  }
}

[[gnu::noinline]] Tensors RunMonitoredKernel(const Frame& frame, Context& context, const Op& op,
                                             TensorSpan inputs, uint32_t donated) {
  return debug::RunMonitored(frame, op, inputs, [&](const Frame& inner, bool keeps_inputs) {
    Tensors outputs;
    RunKernel(inner, context, op, inputs, keeps_inputs ? 0 : donated, outputs);
    return outputs;
  });
}

}  // namespace

Tensors Execute(const Frame& frame, Context& context, const Op& op, TensorSpan inputs,
                uint32_t donated) {
  Tensors outputs;
  if (frame.trace) {
    if (op.def().body && !frame.trace->TakesFusedOps()) {
      const FrameScope scope(frame);
      return op.def().body(op, inputs);
    }
    outputs = frame.trace->AddOp(op, inputs);
  } else {
    if (frame.cancellation && MayStopBefore(inputs)) [[unlikely]] {
      frame.cancellation->Check();
    }
    // A tape may save any input, so none is overwritten under one.
    if (!frame.tapes.empty()) donated = 0;
    if (frame.monitor) [[unlikely]] {
      outputs = RunMonitoredKernel(frame, context, op, inputs, donated);
    } else {
      RunKernel(frame, context, op, inputs, donated, outputs);
    }
    if (const uint64_t absent = AbsentWatchers(frame); absent != 0) [[unlikely]] {
      NoteStrays(absent, op, inputs, outputs);
    }
    if (op.def().records_itself && op.gradient_override() == nullptr) return outputs;
  }
  for (const Ref<Recorder>& tape : frame.tapes) {
    if (tape->follows_lifetimes()) [[unlikely]] {
      FollowLifetimes(frame, inputs, outputs);
    }
    tape->Record(op, inputs, outputs);
  }
  return outputs;
}

std::vector<TensorType> InferTypes(const Op& op, TensorSpan inputs) {
  try {
    ShapeContext c(op, inputs);
    op.def().shape_rule(c);
    std::vector<TensorType> types(c.num_outputs());
    for (int i = 0; i < c.num_outputs(); ++i) types[i] = c.output_type(i);
    return types;
  } catch (Error& error) {
    error.Prefix(op.name());
    throw;
  }
}

void RequireData(const Tensor& tensor) {
  if (const Symbol* symbol = tensor.symbol()) {
    Fail(Code::kFailedPrecondition,
         "'{}' ({}) is a symbolic tensor: it has no value, and can be used only inside its trace. "
         "Another thread can join an open trace with {}",
         symbol->name, tensor, kHowToCarry);
  }
  if (!tensor.has_data()) Fail(Code::kInternal, "only the shape of {} was saved", tensor);
}

}  // namespace capstan
