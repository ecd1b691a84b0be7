#pragma once

#include <string_view>

#include "runtime/frame.h"

// A padded sequence carries its mask: bools over its leading axes, true at the steps that are real.
// Ops that leave those axes alone pass the mask on. Any other loses it, and its outputs remember
// that, so that whatever would have needed the mask fails and does not take padding for data.

namespace capstan {

// Absent if it has none. Fails if it is a sequence that has lost one.
Tensor MaskOf(const Tensor& x);
// The same values with this mask, or with none if it is absent. It runs in the current frame.
Tensor WithMask(const Tensor& x, const Tensor& mask);
// For an `output` that has the steps of `input`, whose mask may be a lost one.
Tensor WithMaskOf(const Tensor& output, const Tensor& input);
// For what cannot heed one.
void RequireNoMask(const Tensor& x);

// Whether it has a mask, or has lost one.
inline bool IsMasked(const Tensor& x) { return x && x.is_tagged(); }
// For a new tensor that stands for a masked one, on the other side of `cause`.
void NoteMaskLost(const Tensor& x, std::string_view cause);
// For the op entry, after a call that had a masked input.
void PassMasksOn(const Frame& frame, const Op& op, TensorSpan inputs, Tensors& outputs);

// While it lives, this thread's ops pass no masks on: the caller sees to them.
class ManualMasks {
 public:
  ManualMasks();
  ManualMasks(const ManualMasks&) = delete;
  ManualMasks& operator=(const ManualMasks&) = delete;
  ~ManualMasks();

 private:
  bool outer_;
};

}  // namespace capstan
