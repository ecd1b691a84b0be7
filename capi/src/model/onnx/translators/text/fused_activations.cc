#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/text/gate_functions.h"

// ONNX Runtime's optimiser joins a convolution or a product with the activation after it.

namespace capstan::onnx {
namespace {

// The fused node has the plain op's inputs first, and all of its attributes.
Value BeforeActivation(const NodeCall& n, const char* op) {
  return Translators::All().at(op)(n)[0];
}

Value WithFusedActivation(const NodeCall& n, const Value& x, const std::vector<float>& parameters) {
  const std::string name = n.text_attr("activation", "");
  if (name.empty()) return x;
  const Tensor& y = x.stored();
  if (name == "Clip") {
    Check(parameters.size() == 2, "Clip takes 2 parameters, got {}", parameters.size());
    const Tensor raised = Call<"Maximum">({y, ScalarLike(parameters[0], y)});
    return x.WithStored(Call<"Minimum">({raised, ScalarLike(parameters[1], y)}));
  }
  const auto from = [&](size_t first) {
    const auto skipped = static_cast<std::ptrdiff_t>(std::min(first, parameters.size()));
    return std::vector(parameters.begin() + skipped, parameters.end());
  };
  return x.WithStored(GateFunctionNamed(name, from(0), from(1))(y));
}

Value TranslateFusedConv(const NodeCall& n) {
  Value y = BeforeActivation(n, "Conv");
  if (n.has(3)) {
    const Aligned terms({y, n.value(3)});
    y = terms.Result(terms[0] + terms[1]);
  }
  return WithFusedActivation(n, y, n.floats_attr("activation_params"));
}

Value TranslateFusedGemm(const NodeCall& n) {
  std::vector<float> parameters;
  if (n.has_attr("activation_alpha") || n.has_attr("activation_beta")) {
    parameters.push_back(n.float_attr("activation_alpha"));
  }
  if (n.has_attr("activation_beta")) parameters.push_back(n.float_attr("activation_beta"));
  return WithFusedActivation(n, BeforeActivation(n, "Gemm"), parameters);
}

}  // namespace

CAPSTAN_ONNX_FAMILY(FusedActivations) {
  ops.Add(
      "com.microsoft.FusedConv(X, W, B, Z) activation activation_params auto_pad dilations group "
      "kernel_shape pads strides",
      TranslateFusedConv);
  ops.Add(
      "com.microsoft.FusedGemm(A, B, C) activation activation_alpha activation_beta alpha beta "
      "transA transB",
      TranslateFusedGemm);
}

}  // namespace capstan::onnx
