#include "nn/composites/gelu.h"

#include "runtime/fused_call.h"

namespace capstan::nn {

Tensor Gelu(const Tensor& x) { return CallFused<"_Gelu">({x})[0]; }

Tensor TanhGelu(const Tensor& x) { return CallFused<"_TanhGelu">({x})[0]; }

}  // namespace capstan::nn
