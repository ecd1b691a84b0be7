#include "nn/activations.h"

#include "nn/catalog/choice.h"
#include "nn/composites/gelu.h"
#include "runtime/call.h"
#include "runtime/fused_call.h"

namespace capstan::nn {
namespace {

struct Activation {
  const char* name;
  const char* doc;
  Tensor (*apply)(const Tensor&);
};

template <OpName kName>
Tensor ByOp(const Tensor& x) {
  return Call<kName>({x});
}

constexpr Activation kActivations[] = {
    {"none", "The input itself.", [](const Tensor& x) { return x; }},
    {"relu", "`max(x, 0)`.", ByOp<"Relu">},
    {"relu6", "`min(max(x, 0), 6)`.", ByOp<"Relu6">},
    {"leaky_relu", "`max(x, 0.2 x)`.", ByOp<"LeakyRelu">},
    {"elu", "`exp(x) - 1` below 0, and `x` above.", ByOp<"Elu">},
    {"selu", "The scaled ELU of self-normalising networks.", ByOp<"Selu">},
    {"gelu", "`x` times the normal distribution function, in its exact form.", Gelu},
    {"silu", "`x sigmoid(x)`.", [](const Tensor& x) { return CallFused<"_Swish">({x})[0]; }},
    {"sigmoid", "`1 / (1 + exp(-x))`.", ByOp<"Sigmoid">},
    {"tanh", "The hyperbolic tangent.", ByOp<"Tanh">},
    {"softplus", "`log(1 + exp(x))`.", ByOp<"Softplus">},
    {"softmax", "Probabilities along the last axis.", ByOp<"Softmax">},
    {"log_softmax", "Logarithms of probabilities along the last axis.", ByOp<"LogSoftmax">},
};

}  // namespace

Tensor Activate(std::string_view activation, const Tensor& x) {
  static const Choice& choice = Catalog<Choice>::Find("Activation");
  return kActivations[choice.IndexOf(activation)].apply(x);
}

CAPSTAN_CHOICE_FAMILY(Activation) {
  Choice& choice = choices.Add("Activation", "A function that a layer applies to its output.");
  for (const Activation& each : kActivations) choice.options.push_back({each.name, each.doc});
}

}  // namespace capstan::nn
