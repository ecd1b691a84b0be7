#include "model/onnx/held_integers.h"

#include <algorithm>

#include "formats/onnx/narrow_types.h"

namespace capstan::onnx {
namespace {

// No op takes indices of these types.
constexpr DTypeSet kCodeDTypes = {DType::kInt8, DType::kUInt8, DType::kInt16, DType::kUInt16};

constexpr std::string_view kOpsThatPick[] = {
    "Clip",     "Concat",    "DepthToSpace", "Expand",  "Flatten",      "Gather", "GatherElements",
    "GatherND", "Identity",  "Max",          "MaxPool", "Min",          "Pad",    "Relu",
    "Reshape",  "Shape",     "Size",         "Slice",   "SpaceToDepth", "Split",  "Squeeze",
    "Tile",     "Transpose", "Unsqueeze",    "Where"};

bool IsTensorValue(const Value& value) { return value && !value.is_sequence(); }

bool OnlyPicks(const std::string& op, const NodeCall& n) {
  if (op != "Resize") return std::ranges::count(kOpsThatPick, op) > 0;
  return n.text_attr("mode", "nearest") == "nearest" && n.float_attr("extrapolation_value", 0) == 0;
}

Values OnFloats(const Translator& translator, const NodeCall& n, ElementType type) {
  Values inputs = n.values();
  for (Value& x : inputs) {
    const bool is_data = IsTensorValue(x) && kReal.Contains(x.dtype()) && x.element_type() == type;
    x = is_data ? x.WithStored(Cast(x.stored(), DType::kFloat32)) : Released(x);
  }
  Values outputs = translator(n.WithInputs(std::move(inputs)));
  for (Value& y : outputs) {
    if (IsTensorValue(y) && y.dtype() == DType::kFloat32) y = y.WithElementType(type);
  }
  return outputs;
}

// A zero that depends on the floating sources, and fails the gradient that reaches it.
Tensor RefusingZero(const std::string& op, const Values& sources) {
  Tensor zero = Scalar(0, DType::kFloat32);
  for (const Value& x : sources) {
    if (!IsTensorValue(x) || !kFloating.Contains(x.dtype())) continue;
    const Tensor nothing = Call<"Slice">({Reshape(x.stored(), {-1}), Ints({0}), Ints({0})});
    zero = zero + Cast(SumAll(nothing), DType::kFloat32);
  }
  const std::string why = fmt::format("no gradient passes through {} on quantized integers", op);
  return Call<"PreventGradient">({zero}, {{"message", why}});
}

Values OnIntegers(const Translator& translator, const NodeCall& n) {
  Values inputs = n.values();
  for (Value& x : inputs) x = Released(x);
  Values held = n.values();
  std::erase_if(held, std::not_fn(IsHeld));
  Values outputs = translator(n.WithInputs(std::move(inputs)));
  for (Value& y : outputs) y = RefusingGradient(y, translator.name, held);
  return outputs;
}

}  // namespace

bool IsHeld(const Value& value) {
  return IsTensorValue(value) && kFloating.Contains(value.dtype()) &&
         kInteger.Contains(WideDTypeOf(value.element_type()));
}

Value Released(const Value& value) {
  if (!IsHeld(value)) return value;
  const ElementType type = value.element_type();
  // By way of int64, a sum that overflows 32 bits wraps around.
  const Tensor whole =
      value.dtype() == DType::kFloat64 ? Cast(value.stored(), DType::kInt64) : value.stored();
  return value.WithStored(Cast(whole, WideDTypeOf(type))).WithElementType(type);
}

Value RefusingGradient(const Value& result, const std::string& op, const Values& sources) {
  if (!IsTensorValue(result)) return result;
  DType dtype = result.dtype() == DType::kInt32 ? DType::kFloat64 : result.dtype();
  if (kCodeDTypes.Contains(dtype)) dtype = DType::kFloat32;
  // What is left, such as indices and bools, never has a gradient.
  if (!kFloating.Contains(dtype)) return result;
  const Tensor zero = Cast(RefusingZero(op, sources), dtype);
  return result.WithStored(Cast(result.stored(), dtype) - zero)
      .WithElementType(result.element_type());
}

Values TranslateAroundHeld(const Translator& translator, const NodeCall& call) {
  const Value& held = *std::ranges::find_if(call.values(), IsHeld);
  if (translator.name == "Cast" && call.opset() >= 6 &&
      kFloating.Contains(FindDType(call.type_attr("to")))) {
    return translator(call.WithInputs({held.WithStored(held.stored())}));
  }
  const ElementType type = held.element_type();
  return kCodeDTypes.Contains(WideDTypeOf(type)) && OnlyPicks(translator.name, call)
             ? OnFloats(translator, call, type)
             : OnIntegers(translator, call);
}

}  // namespace capstan::onnx
