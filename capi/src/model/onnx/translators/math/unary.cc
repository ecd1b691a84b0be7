// Functions of one element, activations among them.

#include "model/onnx/translator.h"
#include "model/onnx/translators/math/operands.h"

namespace capstan::onnx {
namespace {

// The function takes the stored input and the node.
template <Tensor (*kFunction)(const Tensor&, const NodeCall&)>
Value OfEachElement(const NodeCall& n) {
  return n.value(0).WithStored(kFunction(n.value(0).stored(), n));
}

void AddStockFunction(TranslatorTable& ops, std::string_view signature, const char* stock) {
  ops.Add(signature, [stock](const NodeCall& n) {
    return n.value(0).WithStored(CallFirst(GetOp(stock), Tensors{n.value(0).stored()}, {}));
  });
}

// Runs no op for a factor of 1, or one that float32 cannot tell from 1.
Tensor TimesFactor(const Tensor& x, double factor) {
  return static_cast<float>(factor) == 1 ? x : x * factor;
}

Tensor ErrorFunction(const Tensor& x, const NodeCall& /*n*/) {
  if (!kInteger.Contains(x.dtype())) return Call<"Erf">({x});
  return Cast(Call<"Erf">({AsWideFloats(x)}), x.dtype());
}

Tensor IsInfinite(const Tensor& x, const NodeCall& n) {
  const bool finds_positive = n.flag("detect_positive", true);
  const bool finds_negative = n.flag("detect_negative", true);
  Tensor found = Call<"IsInf">({x});
  if (!finds_positive) found = Call<"LogicalAnd">({found, Compared<"Less">(x, 0)});
  if (!finds_negative) found = Call<"LogicalAnd">({found, Compared<"Greater">(x, 0)});
  return found;
}

Tensor LeakyRelu(const Tensor& x, const NodeCall& n) {
  return Call<"LeakyRelu">({x}, {{"alpha", n.float_attr("alpha", 0.01f)}});
}

// As in PyTorch, the slope at 0 is that of `below`.
Tensor RectifiedWith(const Tensor& x, const Tensor& below) {
  return Select(Compared<"Greater">(x, 0), x, below);
}

Value ParametricRelu(const NodeCall& n) {
  const Aligned x({n.value(0), n.value(1)});
  return x.Result(RectifiedWith(x[0], x[0] * x[1]));
}

Tensor Elu(const Tensor& x, const NodeCall& n) {
  const float alpha = n.float_attr("alpha", 1.0f);
  return alpha == 1 ? Call<"Elu">({x}) : RectifiedWith(x, Call<"Elu">({x}) * alpha);
}

Tensor Selu(const Tensor& x, const NodeCall& n) {
  return RectifiedWith(x, Call<"Elu">({x}) * n.float_attr("alpha", 1.6732632f)) *
         n.float_attr("gamma", 1.050701f);
}

Tensor Celu(const Tensor& x, const NodeCall& n) {
  const float alpha = n.float_attr("alpha", 1.0f);
  Check(alpha != 0, "alpha must not be 0");
  if (alpha == 1) return Call<"Elu">({x});
  return RectifiedWith(x, Call<"Expm1">({Call<"Minimum">({x, ScalarLike(0, x)}) / alpha}) * alpha);
}

// Relu6 has no slope at its two kinks, and neither has PyTorch's hard sigmoid.
Tensor Ramp(const Tensor& x, double slope, double offset) {
  return Call<"Relu6">({TimesFactor(x, 6 * slope) + 6 * offset}) / 6;
}

Tensor HardSigmoid(const Tensor& x, const NodeCall& n) {
  return Ramp(x, n.float_attr("alpha", 0.2f), n.float_attr("beta", 0.5f));
}

Tensor HardSwish(const Tensor& x, const NodeCall& /*n*/) { return x * Ramp(x, 1.0 / 6, 0.5); }

Tensor Swish(const Tensor& x, const NodeCall& n) {
  return x * Call<"Sigmoid">({TimesFactor(x, n.float_attr("alpha", 1.0f))});
}

Tensor Mish(const Tensor& x, const NodeCall& /*n*/) {
  return x * Call<"Tanh">({Call<"Softplus">({x})});
}

Tensor ThresholdedRelu(const Tensor& x, const NodeCall& n) {
  return Select(Compared<"Greater">(x, n.float_attr("alpha", 1.0f)), x, ScalarLike(0, x));
}

Tensor Shrink(const Tensor& input, const NodeCall& n) {
  const Tensor x = AsWideFloats(input);
  const float bias = n.float_attr("bias", 0.0f);
  const float threshold = n.float_attr("lambd", 0.5f);
  const Tensor above = Select(Compared<"Greater">(x, threshold), x - bias, ScalarLike(0, x));
  return Cast(Select(Compared<"Less">(x, -threshold), x + bias, above), input.dtype());
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Unary) {
  for (const char* name : {"Abs", "Ceil", "Floor", "Neg", "Reciprocal", "Relu", "Round", "Sigmoid",
                           "Softplus", "Sqrt"}) {
    AddStockFunction(ops, fmt::format("{}(X)", name), name);
  }
  for (const char* name : {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Exp",
                           "Log", "Sign", "Sin", "Sinh", "Softsign", "Tan", "Tanh"}) {
    AddStockFunction(ops, fmt::format("{}(input)", name), name);
  }
  AddStockFunction(ops, "Not(X)", "LogicalNot");
  AddStockFunction(ops, "BitwiseNot(X)", "Invert");
  AddStockFunction(ops, "IsNaN(X)", "IsNan");
  ops.Add("IsInf(X) detect_negative detect_positive", OfEachElement<IsInfinite>);
  ops.Add("Erf(input)", OfEachElement<ErrorFunction>);

  ops.Add("LeakyRelu(X) alpha", OfEachElement<LeakyRelu>);
  ops.Add("PRelu(X, slope)", ParametricRelu);
  ops.Add("Elu(X) alpha", OfEachElement<Elu>);
  ops.Add("Selu(X) alpha gamma", OfEachElement<Selu>);
  ops.Add("Celu(X) alpha", OfEachElement<Celu>);
  ops.Add("HardSigmoid(X) alpha beta", OfEachElement<HardSigmoid>);
  ops.Add("HardSwish(X)", OfEachElement<HardSwish>);
  ops.Add("Swish(X) alpha", OfEachElement<Swish>);
  ops.Add("Mish(X)", OfEachElement<Mish>);
  ops.Add("ThresholdedRelu(X) alpha", OfEachElement<ThresholdedRelu>);
  ops.Add("Shrink(input) bias lambd", OfEachElement<Shrink>);
}

}  // namespace capstan::onnx
