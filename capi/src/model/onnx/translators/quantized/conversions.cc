// Between real numbers and their codes.

#include "model/onnx/translator.h"
#include "model/onnx/translators/quantized/codes.h"

namespace capstan::onnx::quantized {
namespace {

// A scale or zero point of input 0, at the granularity that its shape and the node say.
Tensor AtGranularity(const NodeCall& n, const Value& parameter) {
  const int64_t axis = n.int_attr("axis", 1);
  const int64_t block_size = n.int_attr("block_size", 0);
  const bool is_single = !parameter || parameter.stored().size() == 1;
  return block_size == 0 || is_single ? PerAxis(parameter, n.value(0), axis)
                                      : PerBlock(parameter, n.value(0), axis, block_size);
}

// The floating dtype that an attribute names, unless it is 0.
DType FloatingAttr(const NodeCall& n, std::string_view name, DType otherwise) {
  const ElementType type = n.type_attr(name, ElementType::kUndefined);
  if (type == ElementType::kUndefined) return otherwise;
  Check(kFloating.Contains(FindDType(type)), "{} must be a floating type, got {}", name, type);
  return DTypeOf(type);
}

ElementType TypeOfCodes(const NodeCall& n) {
  const ElementType stated = n.type_attr("output_dtype", ElementType::kUndefined);
  if (stated != ElementType::kUndefined) return stated;
  return n.has(2) ? n.value(2).element_type() : ElementType::kUInt8;
}

Value QuantizeLinear(const NodeCall& n) {
  const Value& x = n.value(0);
  const DType of_scale = n.value(1).dtype();
  const DType precision =
      FloatingAttr(n, "precision", kFloating.Contains(of_scale) ? of_scale : DType::kFloat64);
  const Tensor scale = AtGranularity(n, n.value(1));
  const ElementType type = TypeOfCodes(n);
  return Quantized(InFloats(x, precision), scale, AtGranularity(n, ZeroPointAt(n, 2, type)), type,
                   n.flag("saturate", true));
}

Value DequantizeLinear(const NodeCall& n) {
  const Value& codes = n.value(0);
  const DType dtype = FloatingAttr(n, "output_dtype", n.value(1).dtype());
  Check(kFloating.Contains(dtype), "the scale must be floating, got {}", dtype);
  const Tensor scale = AtGranularity(n, n.value(1));
  const Tensor zero = AtGranularity(n, ZeroPointAt(n, 2, codes.element_type()));
  return InFloats(Dequantized(codes, scale, zero), dtype);
}

Values DynamicQuantizeLinear(const NodeCall& n) {
  const DynamicCodes y(n.value(0));
  return {y.codes, y.scale, Cast(y.zero, DType::kUInt8)};
}

}  // namespace

CAPSTAN_ONNX_FAMILY(QuantizedConversions) {
  ops.Add(
         "QuantizeLinear(x, y_scale, y_zero_point) axis block_size output_dtype precision saturate",
         QuantizeLinear)
      .TakesHeld();
  ops.Add("DequantizeLinear(x, x_scale, x_zero_point) axis block_size output_dtype",
          DequantizeLinear)
      .TakesHeld();
  ops.Add("com.microsoft.QuantizeLinear(x, y_scale, y_zero_point) axis", QuantizeLinear)
      .TakesHeld();
  ops.Add("com.microsoft.DequantizeLinear(x, x_scale, x_zero_point) axis", DequantizeLinear)
      .TakesHeld();
  ops.Add("DynamicQuantizeLinear(x)", DynamicQuantizeLinear);
}

}  // namespace capstan::onnx::quantized
