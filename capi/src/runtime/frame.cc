#include "runtime/frame.h"

#include <algorithm>

namespace capstan {
namespace {

thread_local const Frame* current_frame = nullptr;

}  // namespace

Frame Frame::WithTape(Ref<Recorder> tape) const {
  Frame frame = WithoutTape(tape.get());
  frame.tapes.push_back(std::move(tape));
  return frame;
}

Frame Frame::WithoutTape(const Recorder* tape) const {
  Frame frame{{}, trace, resources, summary_writer, cancellation, bfloat16_products, may_stray};
  frame.monitor = monitor;
  for (const Ref<Recorder>& kept : tapes) {
    if (kept.get() != tape && !kept->closed()) frame.tapes.push_back(kept);
  }
  return frame;
}

Frame Frame::Eager() const {
  return {{}, nullptr, resources, summary_writer, cancellation, bfloat16_products, false, monitor};
}

bool Frame::Records(TensorSpan inputs) const {
  return std::ranges::any_of(tapes, [&](const Ref<Recorder>& tape) { return tape->Wants(inputs); });
}

const Frame& EmptyFrame() {
  static const auto* const frame = new Frame;
  return *frame;
}

const Frame& CurrentFrame() { return current_frame != nullptr ? *current_frame : EmptyFrame(); }

FrameScope::FrameScope(const Frame& frame) : outer_(std::exchange(current_frame, &frame)) {}

FrameScope::~FrameScope() { current_frame = outer_; }

}  // namespace capstan
