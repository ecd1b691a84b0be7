#pragma once

#include "runtime/frame.h"

struct Capstan_Frame {
  capstan::Frame frame;
};

namespace capstan::abi {

// The host's empty frame.
const Frame& BareFrame();

inline const Frame& FrameOf(const Capstan_Frame* frame) {
  return frame != nullptr ? frame->frame : BareFrame();
}

// For a call that may run the host's code, which is free to delete the frame meanwhile.
inline Frame HeldFrame(const Capstan_Frame* frame) { return FrameOf(frame); }

// The frame of the plain C entry points, which have no frame argument. The copy stays valid even
// if a callback changes the thread's tapes during the call.
Frame ThreadFrame();
void SetThreadFrame(Frame frame);

// The same without a copy, for the length of one op.
class BorrowedThreadFrame {
 public:
  BorrowedThreadFrame();
  BorrowedThreadFrame(const BorrowedThreadFrame&) = delete;
  BorrowedThreadFrame& operator=(const BorrowedThreadFrame&) = delete;
  ~BorrowedThreadFrame();

  const Frame& get() const { return frame_ != nullptr ? frame_->frame : BareFrame(); }

  // Only its own thread counts the references, so that takes no atomic operation.
  struct Counted {
    Frame frame;
    int references = 1;
  };

 private:
  Counted* const frame_;
};

// TFE_ContextStartStep and TFE_ContextEndStep. An end without a start does nothing.
void StartThreadStep();
void EndThreadStep();

}  // namespace capstan::abi
