#include "abi/frames.h"

#include <algorithm>
#include <vector>

#include "abi/boundary.h"
#include "abi/capstan/tape_handle.h"
#include "capstan/frame.h"

namespace capstan::abi {
namespace {

using CountedFrame = BorrowedThreadFrame::Counted;

// Trivial, so they can still be read while the thread's other variables are being destroyed.
thread_local bool thread_is_ending = false;
thread_local CountedFrame* thread_frame = nullptr;  // Null for the bare one.

void Release(CountedFrame* frame) {
  if (frame != nullptr && --frame->references == 0) delete frame;
}

struct ThreadState {
  ~ThreadState() {
    thread_is_ending = true;
    Release(std::exchange(thread_frame, nullptr));
  }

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

Frame ThreadFrame() { return BorrowedThreadFrame().get(); }

BorrowedThreadFrame::BorrowedThreadFrame() : frame_(thread_frame) {
  if (frame_ != nullptr) ++frame_->references;
}

BorrowedThreadFrame::~BorrowedThreadFrame() { Release(frame_); }

void SetThreadFrame(Frame frame) {
  if (ThisThread() == nullptr) return;
  if (thread_frame != nullptr && thread_frame->references == 1) {
    std::swap(thread_frame->frame, frame);
  } else {
    Release(std::exchange(thread_frame, new CountedFrame{std::move(frame)}));
  }
}

void StartThreadStep() {
  if (ThreadState* state = ThisThread()) {
    Frame frame = ThreadFrame();
    frame.resources = state->scopes.emplace_back(frame.resources).scope();
    SetThreadFrame(std::move(frame));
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
