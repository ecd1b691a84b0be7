#include "abi/frames.h"

#include <algorithm>
#include <vector>

#include "abi/boundary.h"
#include "abi/capstan/tape_handle.h"
#include "capstan/frame.h"

namespace capstan::abi {
namespace {

// Trivial, so it can still be read while the thread's other variables are being destroyed.
thread_local bool thread_is_ending = false;

struct ThreadState {
  ~ThreadState() { thread_is_ending = true; }

  Frame frame = BareFrame();
  std::vector<ScopeHold> scopes;
};

ThreadState* ThisThread() {
  if (thread_is_ending) return nullptr;
  thread_local ThreadState state;
  return &state;
}

Capstan_Frame* NewHandle(Frame frame) { return new Capstan_Frame{std::move(frame)}; }

}  // namespace

const Frame& BareFrame() {
  static const Frame* const frame = [] {
    auto* bare = new Frame;
    bare->may_stray = true;
    return bare;
  }();
  return *frame;
}

Frame ThreadFrame() {
  const ThreadState* state = ThisThread();
  return state != nullptr ? state->frame : BareFrame();
}

void SetThreadFrame(Frame frame) {
  if (ThreadState* state = ThisThread()) std::swap(state->frame, frame);
}

void StartThreadStep() {
  if (ThreadState* state = ThisThread()) {
    state->frame.resources = state->scopes.emplace_back(state->frame.resources).scope();
  }
}

void EndThreadStep() {
  ThreadState* state = ThisThread();
  if (state != nullptr && !state->scopes.empty()) state->scopes.pop_back();
}

}  // namespace capstan::abi

using capstan::Frame;
using capstan::abi::FrameOf;
using capstan::abi::Guard;
using capstan::abi::NewHandle;

Capstan_Frame* Capstan_ThreadFrame() {
  return Guard(nullptr, [] { return NewHandle(capstan::abi::ThreadFrame()); });
}

void Capstan_SetThreadFrame(Capstan_Frame* frame) {
  Guard(nullptr, [&] { capstan::abi::SetThreadFrame(FrameOf(frame)); });
}

Capstan_Frame* Capstan_CopyFrame(Capstan_Frame* frame) {
  return Guard(nullptr, [&] { return NewHandle(FrameOf(frame)); });
}

Capstan_Frame* Capstan_FrameWithTape(Capstan_Frame* frame, TFE_Tape* tape) {
  return Guard(nullptr, [&] {
    return NewHandle(tape != nullptr ? tape->tape->Start(FrameOf(frame)) : FrameOf(frame));
  });
}

Capstan_Frame* Capstan_FrameWithoutTape(Capstan_Frame* frame, TFE_Tape* tape) {
  return Guard(nullptr, [&] {
    Frame result = FrameOf(frame).WithoutTape(tape != nullptr ? tape->tape.get() : nullptr);
    if (tape == nullptr) result.tapes.clear();
    result.may_stray = false;
    return NewHandle(std::move(result));
  });
}

Capstan_Frame* Capstan_EagerFrame(Capstan_Frame* frame) {
  return Guard(nullptr, [&] { return NewHandle(FrameOf(frame).Eager()); });
}

unsigned char Capstan_FrameIsTracing(Capstan_Frame* frame) { return FrameOf(frame).trace ? 1 : 0; }

unsigned char Capstan_FrameIsRecording(Capstan_Frame* frame) {
  const auto is_recording = [](const auto& tape) { return tape->bit() != 0; };
  return std::ranges::any_of(FrameOf(frame).tapes, is_recording) ? 1 : 0;
}

void Capstan_DeleteFrame(Capstan_Frame* frame) { delete frame; }
