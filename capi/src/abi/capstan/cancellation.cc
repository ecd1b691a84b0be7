#include "capstan/cancellation.h"

#include "abi/boundary.h"
#include "abi/frames.h"
#include "runtime/cancellation.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Cancellation {
  Ref<StopSource> source;
};

Capstan_Cancellation* Capstan_NewCancellation(int64_t timeout_ms) {
  return Guard(nullptr, [&] { return new Capstan_Cancellation{New<StopSource>(timeout_ms)}; });
}

void Capstan_Cancel(Capstan_Cancellation* cancellation) {
  if (cancellation != nullptr) cancellation->source->Cancel();
}

void Capstan_DeleteCancellation(Capstan_Cancellation* cancellation) { delete cancellation; }

Capstan_Frame* Capstan_FrameWithCancellation(Capstan_Frame* frame,
                                             Capstan_Cancellation* cancellation) {
  return Guard(nullptr, [&] {
    Frame result = FrameOf(frame);
    if (cancellation != nullptr) {
      result.cancellation = Either(std::move(result.cancellation), cancellation->source);
    }
    return new Capstan_Frame{std::move(result)};
  });
}

void Capstan_SetInterruptCheck(Capstan_InterruptFn is_interrupted) {
  interrupt_poll = is_interrupted;
}
