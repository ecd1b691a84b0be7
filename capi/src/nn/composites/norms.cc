#include "nn/composites/norms.h"

#include "runtime/fused_call.h"

namespace capstan::nn {

Tensor Normalize(const Norm& norm, int num_axes) {
  Tensors inputs = {norm.x, norm.epsilon};
  if (norm.scale) inputs.push_back(norm.scale);
  if (norm.offset) inputs.push_back(norm.offset);
  return CallFused<"_LayerNorm">(inputs, {{"num_axes", num_axes}, {"centers", norm.centers}})[0];
}

}  // namespace capstan::nn
