// Matrix products and convolutions of codes.

#include "model/onnx/translators/quantized/code_products.h"

#include "model/onnx/translators/quantized/code_sums.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/text/operands.h"

namespace capstan::onnx::quantized {
namespace {

constexpr char kWindowAttributes[] = " auto_pad dilations group kernel_shape pads strides";

// The output's scale is input `scale`, and its zero point the next.
Finish Requantizing(const NodeCall& n, const Tensor& offsets, const Tensor& unit, size_t scale) {
  const ElementType type = n.value(scale + 1).element_type();
  return {offsets, unit / PerTensor(n.value(scale)), type,
          PerTensor(ZeroPointAt(n, scale + 1, type))};
}

// A vector is a matrix of one row or column until the result is made.
class CodeProduct {
 public:
  CodeProduct(Factor a, Factor b) : a_(std::move(a)), b_(std::move(b)) {
    Check(a_.codes.rank() > 0 && b_.codes.rank() > 0,
          "a factor cannot be a scalar: A is {}, B is {}", a_.codes.shape(), b_.codes.shape());
    a_.axis = -2;
    b_.axis = -1;
    if (b_.codes.rank() == 1) Raise(b_);
    if (a_.codes.rank() == 1) Raise(a_);
  }

  int64_t rows() const { return a_.codes.dim(-2); }
  int64_t columns() const { return b_.codes.dim(-1); }
  // What a sum of 1 stands for.
  Tensor Unit(double alpha = 1) const {
    const Tensor of_rows = a_.Spread(a_.scale);
    return (alpha == 1 ? of_rows : of_rows * alpha) * b_.Spread(b_.scale);
  }
  Value Result(const Finish& finish, const Value& bias = {}) const {
    Value y = MultiplyCodes(a_, b_, finish);
    if (bias) y = y.tensor() + WithShape(InFloats(bias).tensor(), {columns()});
    if (added_axes_.empty()) return y;
    const Tensor squeezed = Call<"Squeeze">({y.tensor()}, {{"squeeze_dims", added_axes_}});
    return Value(squeezed).WithElementType(y.element_type());
  }
  Value RealResult(const Value& bias = {}) const { return Result({.unit = Unit()}, bias); }

 private:
  void Raise(Factor& x) {
    x.codes = Value(WithAxis(x.codes.tensor(), x.axis)).WithElementType(x.codes.element_type());
    added_axes_.push_back(x.axis);
  }

  Factor a_;
  Factor b_;
  Dims added_axes_;
};

CodeProduct UnscaledProduct(const NodeCall& n) {
  return {Factor::Of(n, 0, kNoInput, 2), Factor::Of(n, 1, kNoInput, 3)};
}

CodeProduct ScaledProduct(const NodeCall& n) {
  return {Factor::Of(n, 0, 1, 2), Factor::Of(n, 3, 4, 5)};
}

Value MatMulInteger(const NodeCall& n) { return UnscaledProduct(n).Result({}); }

Value QLinearMatMul(const NodeCall& n) {
  const CodeProduct product = ScaledProduct(n);
  return product.Result(Requantizing(n, {}, product.Unit(), 6));
}

Value QGemm(const NodeCall& n) {
  const auto matrix = [&](size_t first, const char* transposes) {
    Factor x = Factor::Of(n, first, first + 1, first + 2);
    Check(x.codes.rank() == 2, "a factor must be a matrix, got {}", x.codes.shape());
    if (n.flag(transposes)) x.codes = x.codes.Transposed({1, 0});
    return x;
  };
  const CodeProduct product(matrix(0, "transA"), matrix(3, "transB"));
  if (n.has(6))
    CheckBroadcastsTo(n.value(6).shape(), Shape{product.rows(), product.columns()}, "C");
  const Tensor unit = product.Unit(n.float_attr("alpha", 1.0F));
  return product.Result(n.has(7) || n.has(8) ? Requantizing(n, n.optional(6), unit, 7)
                                             : Finish{n.optional(6), unit});
}

Value MatMulIntegerToFloat(const NodeCall& n) {
  const CodeProduct product(Factor::Of(n, 0, 2, 4), Factor::Of(n, 1, 3, 5));
  return Cast(product.RealResult(OptionalValue(n, 6)).tensor(), n.value(2).dtype());
}

Value DynamicQuantizeMatMul(const NodeCall& n) {
  const DynamicCodes a(n.value(0));
  return CodeProduct({a.codes, a.scale, a.zero}, Factor::Of(n, 1, 2, 3))
      .RealResult(OptionalValue(n, 4));
}

Factor FilterAt(const NodeCall& n, size_t codes, size_t scale, size_t zero) {
  Factor w = Factor::Of(n, codes, scale, zero);
  Check(w.codes.rank() >= 3, "w must have 3 axes or more, got {}", w.codes.shape());
  return w;
}

Tensor BiasOfFilter(const NodeCall& n, size_t input, const Factor& w) {
  return n.has(input) ? ShapedInput(n, input, "B", {w.codes.dim(0)}) : Tensor();
}

Value ConvInteger(const NodeCall& n) {
  return ConvolveCodes(n, Factor::Of(n, 0, kNoInput, 2), FilterAt(n, 1, kNoInput, 3), {});
}

Value QLinearConv(const NodeCall& n) {
  const Factor x = Factor::Of(n, 0, 1, 2);
  const Factor w = FilterAt(n, 3, 4, 5);
  const Tensor unit = PerTensor(x.scale) * ByOutputChannel(w, w.scale);
  return FromChannelsFirst(n,
                           ConvolveCodes(n, x, w, Requantizing(n, BiasOfFilter(n, 8, w), unit, 6)));
}

Value ConvolveToFloats(const NodeCall& n) {
  const Factor x = Factor::Of(n, 0, 1, 2);
  const Factor w = FilterAt(n, 3, 4, 5);
  Value y = ConvolveCodes(n, x, w, {.unit = PerTensor(x.scale) * ByOutputChannel(w, w.scale)});
  if (!n.has(6)) return y;
  return FromChannelsLast(Call<"BiasAdd">({ChannelsLast(y), BiasOfFilter(n, 6, w)}));
}

const Translator* NewJoined(const std::string& signature, Value (*translate)(const NodeCall&)) {
  auto* const translator = new Translator(signature, "");
  translator->As(translate).TakesHeld();
  return translator;
}

}  // namespace

const Translator& CastOfMatMulInteger() {
  static const Translator* const translator = NewJoined(
      "Cast(A, B, a_zero_point, b_zero_point) to saturate round_mode", [](const NodeCall& n) {
        return UnscaledProduct(n).Result({.unit = Scalar(1, DType::kFloat32)});
      });
  return *translator;
}

const Translator& MatMulOfDequantized() {
  static const Translator* const translator =
      NewJoined("MatMul(a, a_scale, a_zero_point, b, b_scale, b_zero_point)",
                [](const NodeCall& n) { return ScaledProduct(n).RealResult(); });
  return *translator;
}

const Translator& ConvOfDequantized() {
  static const Translator* const translator =
      NewJoined(std::string("Conv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, B)") +
                    kWindowAttributes,
                ConvolveToFloats);
  return *translator;
}

CAPSTAN_ONNX_FAMILY(QuantizedProducts) {
  const auto add = [&](const std::string& signature, Value (*translate)(const NodeCall&)) {
    ops.Add(signature, translate).TakesHeld();
  };
  add("MatMulInteger(A, B, a_zero_point, b_zero_point)", MatMulInteger);
  add("QLinearMatMul(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)",
      QLinearMatMul);
  add("com.microsoft.QGemm(A, a_scale, a_zero_point, B, b_scale, b_zero_point, C, y_scale, "
      "y_zero_point) alpha transA transB",
      QGemm);
  add("com.microsoft.MatMulIntegerToFloat(A, B, a_scale, b_scale, a_zero_point, b_zero_point, "
      "bias)",
      MatMulIntegerToFloat);
  add("com.microsoft.DynamicQuantizeMatMul(A, B, b_scale, b_zero_point, bias)",
      DynamicQuantizeMatMul);

  const std::string window = kWindowAttributes;
  const std::string linear =
      "QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, B)";
  add("ConvInteger(x, w, x_zero_point, w_zero_point)" + window, ConvInteger);
  add(linear + window, QLinearConv);
  add("com.microsoft." + linear + window + " channels_last", QLinearConv);
}

}  // namespace capstan::onnx::quantized
