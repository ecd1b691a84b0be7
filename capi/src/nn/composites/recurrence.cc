#include "nn/composites/recurrence.h"

#include "runtime/fused_call.h"

namespace capstan::nn {
namespace {

Attrs LoopAttrs(const RecurrentKernel& kernel, const SequencePass& pass) {
  return {{"gate_order", kernel.gate_order},     {"transposes_kernel", kernel.is_transposed},
          {"time_axis", pass.time_axis},         {"backwards", pass.backwards},
          {"keeps_outputs", pass.keeps_outputs}, {"repeats_output", pass.repeats_output},
          {"most_unrolled", pass.most_unrolled}};
}

Tensors WithMaskOf(const SequencePass& pass, Tensors inputs) {
  if (pass.mask) inputs.push_back(pass.mask);
  return inputs;
}

}  // namespace

Tensor ZeroState(const Tensor& x, int batch_axis, int64_t units) {
  const Shape shape = {x.dim(batch_axis), units};
  const Tensor zeros =
      Call<"Fill">({Call<"Pack">({DimOf(x, batch_axis), Int(units)}), ScalarLike(0, x)});
  return zeros.shape() == shape ? zeros : Call<"EnsureShape">({zeros}, {{"shape", shape}});
}

Recurrence::Result RunLstm(const Tensor& projected, const RecurrentKernel& kernel,
                           const Tensor& hidden, const Tensor& cell, const SequencePass& pass) {
  const Tensors results = CallFused<"_Lstm">(
      WithMaskOf(pass, {projected, kernel.matrix, hidden, cell}), LoopAttrs(kernel, pass));
  return {{results[1], results[2]}, results[0]};
}

Recurrence::Result RunGru(const Tensor& projected, const RecurrentKernel& kernel,
                          const Tensor& bias, bool resets_after_product, const Tensor& hidden,
                          const SequencePass& pass) {
  const Tensor added =
      bias ? bias : Call<"Fill">({Reshape(DimOf(projected, 2), {1}), ScalarLike(0, projected)});
  Attrs attrs = LoopAttrs(kernel, pass);
  attrs.push_back({"resets_after_product", resets_after_product});
  const Tensors results = CallFused<"_Gru">(
      WithMaskOf(pass, {projected, kernel.matrix, hidden, added}), std::move(attrs));
  return {{results[1]}, results[0]};
}

}  // namespace capstan::nn
