#include "model/onnx/translators/text/gate_functions.h"

#include <algorithm>

namespace capstan::onnx {
namespace {

// Each function that has such a parameter takes the next of the list.
class GateParameters {
 public:
  explicit GateParameters(std::vector<float> values) : values_(std::move(values)) {}

  float Next(float otherwise) { return taken_ < values_.size() ? values_[taken_++] : otherwise; }

 private:
  std::vector<float> values_;
  size_t taken_ = 0;
};

template <OpName kName>
Tensor GateByOp(const Tensor& x) {
  return Call<kName>({x});
}

Tensor GateBetween(const Tensor& x, double low, double high) {
  return Call<"Minimum">({Call<"Maximum">({x, ScalarLike(low, x)}), ScalarLike(high, x)});
}

Tensor GateAbove(const Tensor& x, double threshold, const Tensor& otherwise) {
  return Select(Call<"Greater">({x, ScalarLike(threshold, x)}), x, otherwise);
}

std::string InLowerCase(std::string name) {
  std::ranges::transform(name, name.begin(), [](char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  });
  return name;
}

GateFunction GateNamed(const std::string& given, GateParameters& alphas, GateParameters& betas) {
  const std::string name = InLowerCase(given);
  if (name == "sigmoid") return GateByOp<"Sigmoid">;
  if (name == "tanh") return GateByOp<"Tanh">;
  if (name == "relu") return GateByOp<"Relu">;
  if (name == "softsign") return GateByOp<"Softsign">;
  if (name == "softplus") return GateByOp<"Softplus">;
  if (name == "affine") {
    return [a = alphas.Next(1), b = betas.Next(0)](const Tensor& x) { return x * a + b; };
  }
  if (name == "leakyrelu") {
    return [a = alphas.Next(0.01F)](const Tensor& x) { return GateAbove(x, 0, x * a); };
  }
  if (name == "thresholdedrelu") {
    return [a = alphas.Next(1)](const Tensor& x) { return GateAbove(x, a, ScalarLike(0, x)); };
  }
  if (name == "scaledtanh") {
    return [a = alphas.Next(1), b = betas.Next(1)](const Tensor& x) {
      return Call<"Tanh">({x * b}) * a;
    };
  }
  if (name == "hardsigmoid") {
    return [a = alphas.Next(0.2F), b = betas.Next(0.5F)](const Tensor& x) {
      return GateBetween(x * a + b, 0, 1);
    };
  }
  Check(name == "elu", "'{}' is no activation that this op takes", given);
  return [a = alphas.Next(1)](const Tensor& x) { return GateAbove(x, 0, Call<"Elu">({x}) * a); };
}

}  // namespace

std::vector<GateFunction> GateFunctionsOf(const NodeCall& n,
                                          const std::vector<std::string>& defaults,
                                          size_t directions) {
  const std::vector<std::string> names = n.texts_attr("activations");
  const size_t count = defaults.size() * directions;
  // RNN's stated default names both directions' functions, even if there is only one.
  Check(names.empty() || names.size() == count || names.size() == 2 * defaults.size(),
        "there must be {} activations, got {}", count, names.size());
  GateParameters alphas(n.floats_attr("activation_alpha"));
  GateParameters betas(n.floats_attr("activation_beta"));
  std::vector<GateFunction> functions;
  functions.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    functions.push_back(
        GateNamed(names.empty() ? defaults[i % defaults.size()] : names[i], alphas, betas));
  }
  return functions;
}

bool HasOnlyGateFunctions(const NodeCall& n, const std::vector<std::string>& defaults) {
  const std::vector<std::string> names = n.texts_attr("activations");
  for (size_t i = 0; i < names.size(); ++i) {
    if (InLowerCase(names[i]) != InLowerCase(defaults[i % defaults.size()])) return false;
  }
  return !n.has_attr("clip");
}

GateFunction GateFunctionNamed(const std::string& name, std::vector<float> alpha,
                               std::vector<float> beta) {
  GateParameters alphas(std::move(alpha));
  GateParameters betas(std::move(beta));
  return GateNamed(name, alphas, betas);
}

GateFunction WithClip(const NodeCall& n, GateFunction function) {
  if (!n.has_attr("clip")) return function;
  const float clip = n.float_attr("clip");
  Check(clip > 0, "clip must be positive, got {}", clip);
  return [clip, unclipped = std::move(function)](const Tensor& x) {
    return unclipped(GateBetween(x, -clip, clip));
  };
}

}  // namespace capstan::onnx
