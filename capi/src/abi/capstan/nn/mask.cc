#include "capstan/mask.h"

#include "abi/capstan/nn/training_arguments.h"
#include "runtime/masks.h"

using namespace capstan;
using namespace capstan::abi;

TFE_TensorHandle* Capstan_TensorMask(TFE_TensorHandle* tensor, TF_Status* status) {
  return Guard(status, [&] { return ToHandle(MaskOf(RequireTensor(tensor, "tensor"))); });
}

Capstan_Result Capstan_WithMask(Capstan_Frame* frame, TFE_TensorHandle* tensor,
                                TFE_TensorHandle* mask) {
  return TensorResult(frame,
                      [&] { return WithMask(RequireTensor(tensor, "tensor"), Borrow(mask)); });
}
