#include "autodiff/backward.h"

#include "runtime/call.h"

namespace capstan {

const Tensor& Backward::grad(int i) const {
  if (!grads_[i]) {
    grads_[i] = ZerosFor(output_like(i));
  } else if (grads_[i].is_sparse()) {
    grads_[i] = grads_[i].ToDense();
  }
  return grads_[i].values();
}

const Tensor& Backward::Saved(const Operand& operand, const char* role, int i) {
  if (!operand.saved) Fail(Code::kInternal, "the rule reads {} {} but does not save it", role, i);
  return operand.tensor;
}

}  // namespace capstan
