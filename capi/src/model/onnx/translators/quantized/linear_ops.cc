// ONNX Runtime's QLinear ops, each of which is a floating op between dequantizing and quantizing.

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/vision/pooling.h"

namespace capstan::onnx::quantized {
namespace {

template <OpName kName>
Value OfTwoCodes(const NodeCall& n) {
  const Value y = Combined<kName>(DequantizedInput(n, 0), DequantizedInput(n, 3));
  return QuantizedOutput(n, y, 6, n.value(0).element_type());
}

template <Value (*kFunction)(const NodeCall&, const Value&)>
Value OfOneCode(const NodeCall& n) {
  const Value y = kFunction(n, ToChannelsFirst(n, DequantizedInput(n, 0)));
  return QuantizedOutput(n, FromChannelsFirst(n, y), 3, n.value(0).element_type());
}

Value RealSigmoid(const NodeCall& /*n*/, const Value& x) {
  return x.WithStored(Call<"Sigmoid">({x.stored()}));
}

Value RealLeakyRelu(const NodeCall& n, const Value& x) {
  return x.WithStored(Call<"LeakyRelu">({x.stored()}, {{"alpha", n.float_attr("alpha", 0.01F)}}));
}

Value RealGlobalAverage(const NodeCall& /*n*/, const Value& x) { return AverageOverSpace(x); }

Value QLinearSoftmax(const NodeCall& n) {
  const Value x = DequantizedInput(n, 0);
  const int first = NormalizeAxis(n.int_attr("axis", -1), x.rank());
  const int end = n.int_attr("opset") < 13 ? x.rank() : first + 1;
  const Tensor axes = Ints(StoredAxesOf(x, AxesBetween(first, end)));
  const Tensor peak = Call<"Max">({x.stored(), axes}, {{"keep_dims", true}});
  const Tensor powers = Call<"Exp">({x.stored() - Call<"StopGradient">({peak})});
  // ONNX Runtime divides the range from 0 to 1 into a whole number of steps.
  const Tensor steps = Call<"Floor">({1 / PerTensor(n.value(3))});
  const ElementType type = n.value(0).element_type();
  return NearestCodes(x.WithStored(powers * steps / Sum(powers, axes, true)),
                      PerTensor(ZeroPointAt(n, 4, type)), type);
}

Value QLinearConcat(const NodeCall& n) {
  const size_t count = n.values().size();
  Check(count >= 5 && count % 3 == 2,
        "each part needs a scale and a zero point, after the result's, and there are {} inputs",
        count);
  Values parts;
  for (size_t first = 2; first < count; first += 3) parts.push_back(DequantizedInput(n, first));
  const Value y = Translators::All().at("Concat")(n.WithInputs(std::move(parts)))[0];
  return QuantizedOutput(n, y, 0, n.value(2).element_type());
}

Value QLinearWhere(const NodeCall& n) {
  const Aligned x({n.value(0), DequantizedInput(n, 1), DequantizedInput(n, 4)});
  return QuantizedOutput(n, x.Result(Select(x[0], x[1], x[2])), 7, n.value(1).element_type());
}

}  // namespace

CAPSTAN_ONNX_FAMILY(QuantizedLinearOps) {
  const auto add = [&](const std::string& signature, Value (*translate)(const NodeCall&)) {
    ops.Add("com.microsoft.QLinear" + signature, translate).TakesHeld();
  };
  const std::string one = "(X, x_scale, x_zero_point, y_scale, y_zero_point)";
  const std::string two =
      "(A, A_scale, A_zero_point, B, B_scale, B_zero_point, C_scale, C_zero_point)";
  add("Add" + two, OfTwoCodes<"AddV2">);
  add("Mul" + two, OfTwoCodes<"Mul">);
  add("Sigmoid" + one, OfOneCode<RealSigmoid>);
  add("LeakyRelu" + one + " alpha", OfOneCode<RealLeakyRelu>);
  add("Softmax" + one + " axis opset", QLinearSoftmax);
  add("GlobalAveragePool" + one + " channels_last", OfOneCode<RealGlobalAverage>);
  add("AveragePool" + one +
          " auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
      OfOneCode<PoolAverages>);
  add("Concat(Y_scale, Y_zero_point, inputs...) axis", QLinearConcat);
  add("Where(condition, X, x_scale, x_zero_point, Y, y_scale, y_zero_point, z_scale, z_zero_point)",
      QLinearWhere);
}

}  // namespace capstan::onnx::quantized
