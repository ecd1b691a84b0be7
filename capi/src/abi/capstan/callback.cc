#include "capstan/callback.h"

#include <algorithm>

#include "abi/boundary.h"
#include "abi/capstan/callback_handle.h"
#include "abi/frames.h"
#include "autodiff/custom_gradient.h"
#include "autodiff/tape.h"
#include "capstan/gradient.h"
#include "core/background.h"
#include "runtime/debug/scopes.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// The thread's frame after a callback: `outer`, with the tapes that the callback left recording.
Frame FrameAfter(const Invocation& call, Frame outer) {
  if (call.frame.trace) return outer;
  const Frame left = ThreadFrame();
  for (const Ref<Recorder>& recorder : left.tapes) {
    if (std::ranges::count(call.frame.tapes, recorder) > 0) continue;
    auto* tape = dynamic_cast<Tape*>(recorder.get());
    if (tape != nullptr && tape->is_running()) outer = tape->Start(outer);
  }
  return outer;
}

class HostCallback final : public Callback {
 public:
  HostCallback(Capstan_CallbackFn function, void* payload, Capstan_ReleaseFn release)
      : function_(function), payload_(payload), release_(release) {}
  ~HostCallback() override {
    if (release_ == nullptr) return;
    CallOnHostThread([release = release_, payload = payload_] { release(payload); });
  }

 private:
  void Run(Invocation& call) const override {
    Check(function_ != nullptr, "the callback's function is NULL");
    Capstan_Invocation invocation{call};
    TF_Status status;
    debug::SourceScope source(call.frame);
    Frame outer = ThreadFrame();
    SetThreadFrame(call.frame);
    {
      // The host's calls bring their own frames; none may fall back on ours.
      const FrameScope scope(EmptyFrame());
      function_(payload_, &invocation, &status);
    }
    SetThreadFrame(FrameAfter(call, std::move(outer)));
    for (const TF_Status* outcome : {&status, &invocation.misuse}) {
      if (outcome->code != Code::kOk) source.Throw({outcome->code, outcome->message});
    }
  }

  Capstan_CallbackFn function_;
  void* payload_;
  Capstan_ReleaseFn release_;
};

Capstan_TensorList* ListOf(Capstan_Invocation* invocation, Tensors Invocation::* member) {
  return Guard(nullptr, [&] {
    return new Capstan_TensorList{Require(invocation, "invocation").call.*member};
  });
}

template <typename Body>
void Update(Capstan_Invocation* invocation, const Body& body) {
  if (invocation != nullptr && invocation->misuse.code == Code::kOk) {
    Guard(&invocation->misuse, [&] { body(invocation->call); });
  }
}

}  // namespace

Capstan_Callback* Capstan_NewCallback(Capstan_CallbackFn function, void* payload,
                                      Capstan_ReleaseFn release) {
  return Guard(nullptr,
               [&] { return new Capstan_Callback{New<HostCallback>(function, payload, release)}; });
}

void Capstan_DeleteCallback(Capstan_Callback* callback) { delete callback; }

Capstan_Frame* Capstan_InvocationFrame(Capstan_Invocation* invocation) {
  return Guard(nullptr,
               [&] { return new Capstan_Frame{Require(invocation, "invocation").call.frame}; });
}

Capstan_TensorList* Capstan_InvocationInputs(Capstan_Invocation* invocation) {
  return ListOf(invocation, &Invocation::inputs);
}

Capstan_TensorList* Capstan_InvocationSaved(Capstan_Invocation* invocation) {
  return ListOf(invocation, &Invocation::saved);
}

Capstan_TensorList* Capstan_InvocationVariables(Capstan_Invocation* invocation) {
  return ListOf(invocation, &Invocation::variables);
}

void Capstan_InvocationReturn(Capstan_Invocation* invocation, TFE_TensorHandle** results,
                              int num_results) {
  Update(invocation, [&](Invocation& call) {
    call.results = Held(BorrowAll(results, num_results, "results"));
  });
}

void Capstan_InvocationSave(Capstan_Invocation* invocation, TFE_TensorHandle* tensor) {
  Update(invocation, [&](Invocation& call) {
    call.saved.push_back(RequireTensor(tensor, "the tensor to save"));
  });
}

Capstan_TensorList* Capstan_CustomGradient(Capstan_Frame* frame, Capstan_Callback* forward,
                                           Capstan_Callback* backward, TFE_TensorHandle** inputs,
                                           int num_inputs, TF_Status* status) {
  return Guard(status, [&] {
    const Ref<const Callback> held = Require(forward, "forward").callback;
    return new Capstan_TensorList{
        CallWithCustomGradient(HeldFrame(frame), *held, Require(backward, "backward").callback,
                               Held(RequireTensors(inputs, num_inputs, "inputs")))};
  });
}
