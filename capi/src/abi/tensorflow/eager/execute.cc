// Every C function that runs one op.

#include <algorithm>
#include <memory>

#include "abi/frames.h"
#include "abi/tensorflow/eager/devices.h"
#include "abi/tensorflow/eager/eager_op.h"
#include "capstan/call.h"
#include "runtime/adapter.h"
#include "runtime/cancellation.h"
#include "runtime/number.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Op {
  Ref<Context> context;
  Ref<const Op> op;
};

namespace {

using ScopedOp = std::unique_ptr<TFE_Op, decltype([](TFE_Op* op) { TFE_Op::Delete(op); })>;

ScopedOp Describe(TFE_Context* context, const char* device_name, const char* op_name,
                  TFE_SetOpAttrsFn set_attrs) {
  RequireCpu(device_name);
  ScopedOp op(TFE_Op::New(context, op_name));
  if (set_attrs != nullptr) set_attrs(op.get());
  Check(op->inputs().empty(), "{}: the attr callback must not add inputs", op->name());
  return op;
}

TFE_TensorHandle* First(Tensors outputs) {
  return outputs.empty() ? nullptr : ToHandle(std::move(outputs[0]));
}

int HandOut(Tensors outputs, TFE_TensorHandle** handles) {
  for (Tensor& output : outputs) *handles++ = ToHandle(std::move(output));
  return static_cast<int>(outputs.size());
}

Tensors RunOnThread(Context& context, const Op& op, TensorSpan inputs, uint32_t donated = 0) {
  const BorrowedThreadFrame frame;
  if (context.timeout_ms <= 0) return ExecuteAdapted(frame.get(), context, op, inputs, donated);
  Frame limited = frame.get();
  limited.cancellation = WithTimeout(std::move(limited.cancellation), context.timeout_ms);
  return ExecuteAdapted(limited, context, op, inputs, donated);
}

int ExecuteInto(TFE_Op& call, TensorSpan inputs, uint32_t donated, TFE_TensorHandle** outputs,
                int room) {
  const Op& op = call.Prepared();
  const int count = CountOutputs(op, inputs.size());
  Check(count <= room, "{} has {} outputs, but there is room for {}", call.name(), count, room);
  RequireArray(outputs, count, "outputs");
  return HandOut(RunOnThread(call.context(), op, inputs, donated), outputs);
}

Tensors Run(const Capstan_Frame* frame, const Capstan_Op* op, TensorSpan inputs) {
  Require(op, "the op");
  return ExecuteAdapted(FrameOf(frame), *op->context, *op->op, inputs);
}

template <typename Number>
Capstan_Result CallWithNumber(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle* tensor,
                              Tensor (*convert)(Number, DType), Number number, bool number_first) {
  return GuardResult([&] {
    const Tensor scalar = convert(number, RequireTensor(tensor, "the tensor").dtype());
    if (const Ref<Tracer>& trace = FrameOf(frame).trace) trace->Adopt(scalar);
    TFE_TensorHandle* inputs[] = {tensor, reinterpret_cast<TFE_TensorHandle* const&>(scalar)};
    if (number_first) std::swap(inputs[0], inputs[1]);
    return First(Run(frame, op, BorrowAll(inputs, 2, "inputs")));
  });
}

}  // namespace

void TFE_Execute(TFE_Op* op, TFE_TensorHandle** retvals, int* num_retvals, TF_Status* status) {
  Guard(status, [&] {
    const int room = std::exchange(Require(num_retvals, "num_retvals"), 0);
    TFE_Op& call = Require(op, "the op");
    // The op drops its inputs below, so a kernel may overwrite one that nothing else refers to.
    *num_retvals = ExecuteInto(call, call.inputs(), UINT32_MAX, retvals, room);
  });
  if (op != nullptr) op->ClearInputs();
}

TFE_TensorHandle* TFE_FastPathExecute(TFE_Context* context, const char* device_name,
                                      const char* op_name, const char*, TFE_TensorHandle** inputs,
                                      int num_inputs, TFE_SetOpAttrsFn set_attrs,
                                      TF_Status* status) {
  return Guard(status, [&] {
    const ScopedOp op = Describe(context, device_name, op_name, set_attrs);
    return First(
        RunOnThread(op->context(), op->Prepared(), BorrowAll(inputs, num_inputs, "inputs")));
  });
}

int TFE_QuickExecute(TFE_Context* context, const char* device_name, const char* op_name,
                     TFE_TensorHandle** inputs, int num_inputs, TFE_SetOpAttrsFn set_attrs,
                     TFE_TensorHandle** outputs, int max_outputs, TF_Status* status) {
  return Guard(status, [&] {
    const ScopedOp op = Describe(context, device_name, op_name, set_attrs);
    return ExecuteInto(*op, BorrowAll(inputs, num_inputs, "inputs"), 0, outputs, max_outputs);
  });
}

Capstan_Op* Capstan_PrepareOp(TFE_Op* op, TF_Status* status) {
  return Guard(status, [&] {
    TFE_Op& call = Require(op, "the op");
    return new Capstan_Op{&call.context(), &call.Prepared()};
  });
}

void Capstan_DeleteOp(Capstan_Op* op) { delete op; }

Capstan_Result Capstan_Call(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle** inputs,
                            int num_inputs) {
  return GuardResult(
      [&] { return First(Run(frame, op, BorrowAll(inputs, num_inputs, "inputs"))); });
}

Capstan_Result Capstan_Call1(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle* a) {
  return GuardResult([&] { return First(Run(frame, op, BorrowAll(&a, 1, "inputs"))); });
}

Capstan_Result Capstan_Call2(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle* a,
                             TFE_TensorHandle* b) {
  TFE_TensorHandle* inputs[] = {a, b};
  return GuardResult([&] { return First(Run(frame, op, BorrowAll(inputs, 2, "inputs"))); });
}

Capstan_Result Capstan_Call3(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle* a,
                             TFE_TensorHandle* b, TFE_TensorHandle* c) {
  TFE_TensorHandle* inputs[] = {a, b, c};
  return GuardResult([&] { return First(Run(frame, op, BorrowAll(inputs, 3, "inputs"))); });
}

Capstan_Result Capstan_CallWithDouble(Capstan_Frame* frame, Capstan_Op* op,
                                      TFE_TensorHandle* tensor, double number,
                                      unsigned char number_first) {
  return CallWithNumber<double>(frame, op, tensor, FloatAs, number, number_first != 0);
}

Capstan_Result Capstan_CallWithInt64(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle* tensor,
                                     int64_t number, unsigned char number_first) {
  return CallWithNumber<int64_t>(frame, op, tensor, NumberAs, number, number_first != 0);
}

Capstan_Result Capstan_CallAll(Capstan_Frame* frame, Capstan_Op* op, TFE_TensorHandle** inputs,
                               int num_inputs, TFE_TensorHandle** outputs, int max_outputs) {
  return GuardResult([&] {
    const TensorSpan tensors = BorrowAll(inputs, num_inputs, "inputs");
    const int count = CountOutputs(*Require(op, "the op").op, tensors.size());
    if (std::cmp_less_equal(count, RequireArray(outputs, max_outputs, "outputs").size())) {
      HandOut(Run(frame, op, tensors), outputs);
    }
    return 2 * static_cast<uintptr_t>(count);
  });
}
