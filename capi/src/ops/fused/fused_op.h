#pragma once

#include "ops/composite.h"  // IWYU pragma: export

// Ops of our own that stand for a body of stock ops, and have faster kernels for float32. The body
// is the meaning: files get it, higher derivatives use it, and tests hold the kernels to it.

namespace capstan {

// One run of a forward kernel.
class FusedForward {
 public:
  FusedForward(KernelContext& context, bool for_gradient)
      : c(context), for_gradient_(for_gradient) {}

  // Room for what the backward kernel will want, or null if there will be no gradient.
  float* Workspace(int64_t floats);

  KernelContext& c;

 private:
  bool for_gradient_;
};

// One run of a backward kernel, whose forward kernel took these inputs.
struct FusedBackward {
  bool needs(int i) const { return (needed >> i & 1) != 0; }
  // An uninitialised gradient for input i, which must be needed.
  const Tensor& Allocate(int i) {
    return gradients[i] = Tensor::Allocate(inputs[i].dtype(), inputs[i].shape());
  }

  const Frame& frame;
  const Op& op;  // The forward op.
  TensorSpan inputs;
  TensorSpan outputs;  // Empty unless the op `reads_outputs`.
  Tensors grads;       // For each output. Absent where it is zero, but not everywhere.
  const float* workspace;
  int64_t needed;
  Tensors gradients;  // For each input. The kernel sets those that are needed.
};

struct FusedOp {
  // Neither of these knows of the workspace, which is a further output.
  CompositeBody body;
  ShapeRule shape;
  // A kernel returns false for operands that it does not take, and then the body serves.
  std::function<bool(FusedForward&)> forward;
  std::function<bool(FusedBackward&)> backward = nullptr;
  bool reads_outputs = false;  // Whether `backward` does.
};

// The name starts with an underscore. runtime/fused_call.h calls the op.
void AddFused(OpTable& ops, const std::string& signature, const FusedOp& fused);

}  // namespace capstan
