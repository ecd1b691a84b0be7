#include "model/onnx/translators/math/casts.h"

#include <algorithm>
#include <cmath>

#include "formats/onnx/narrow_types.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/math/operands.h"

namespace capstan::onnx {
namespace {

struct NarrowFloat {
  int fraction_bits;
  int least_exponent;  // Of a normal number.
  double largest;
  bool has_negative_zero;
};

NarrowFloat NarrowFloatOf(ElementType type) {
  switch (type) {
    case ElementType::kFloat8E4M3FN:
      return {3, -6, 448, true};
    case ElementType::kFloat8E4M3FNUZ:
      return {3, -7, 240, false};
    case ElementType::kFloat8E5M2:
      return {2, -14, 57344, true};
    case ElementType::kFloat8E5M2FNUZ:
      return {2, -15, 57344, false};
    default:
      return {1, 0, 6, true};
  }
}

bool IsNarrow(ElementType type) { return FindDType(type) == DType::kInvalid; }

Tensor BitsAs(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : Call<"Bitcast">({x}, {{"type", dtype}});
}

Tensor KeptBetween(const Tensor& x, double low, double high) {
  return Call<"ClipByValue">({x, ScalarLike(low, x), ScalarLike(high, x)});
}

// The largest power of two that the magnitude of a float64 reaches.
Tensor LeadingPower(const Tensor& x) {
  const Tensor exponent_bits = Int(int64_t{0x7FF} << 52, DType::kInt64);
  return BitsAs(Call<"BitwiseAnd">({BitsAs(x, DType::kInt64), exponent_bits}), DType::kFloat64);
}

Tensor RoundedToNarrowFloat(const Tensor& x, ElementType type, bool saturate) {
  const NarrowFloat format = NarrowFloatOf(type);
  const Tensor step =
      KeptBetween(LeadingPower(x), std::ldexp(1.0, format.least_exponent), format.largest * 2) *
      std::ldexp(1.0, -format.fraction_bits);
  Tensor y = Call<"Rint">({x / step}) * step;
  if (!format.has_negative_zero) y = Select(Compared<"Equal">(y, 0), ScalarLike(0, y), y);
  const bool is_always_finite = type == ElementType::kFloat4E2M1;
  if (is_always_finite) y = Select(Call<"IsNan">({y}), ScalarLike(format.largest, y), y);
  if (saturate || is_always_finite) return KeptBetween(y, -format.largest, format.largest);
  const Tensor beyond = type == ElementType::kFloat8E5M2 ? y * INFINITY : ScalarLike(NAN, y);
  return Select(Compared<"Greater">(Call<"Abs">({y}), format.largest), beyond, y);
}

Tensor RoundedToPowerOfTwo(const Tensor& x, std::string_view mode, bool saturate) {
  constexpr double kLeast = 0x1p-127;
  constexpr double kLargest = 0x1p127;
  const Tensor magnitude = Call<"Abs">({x});
  const Tensor inside = KeptBetween(magnitude, kLeast, kLargest);
  Tensor y = LeadingPower(inside);
  if (mode == "up") y = Select(Call<"Greater">({inside, y}), y * 2, y);
  if (mode == "nearest") y = Select(Call<"GreaterEqual">({inside, y * 1.5}), y * 2, y);
  const Tensor is_lost = saturate ? Call<"IsNan">({x}) : Call<"NotEqual">({inside, magnitude});
  return Select(is_lost, ScalarLike(NAN, y), y);
}

Tensor ToNarrowFloat(const Tensor& input, ElementType type, bool saturate, std::string_view mode) {
  const Tensor x = Cast(input, DType::kFloat64);
  const Tensor fixed = Call<"StopGradient">({x});
  const Tensor rounded = type == ElementType::kFloat8E8M0
                             ? RoundedToPowerOfTwo(fixed, mode, saturate)
                             : RoundedToNarrowFloat(fixed, type, saturate);
  // Zero, with a slope.
  const Tensor carrier = Select(Call<"IsFinite">({fixed}), fixed - x, ScalarLike(0, x));
  return Cast(rounded - carrier, DType::kFloat32);
}

Tensor ToNarrowInteger(const Tensor& input, ElementType type) {
  const DType dtype = WideDTypeOf(type);
  const Tensor whole = kFloating.Contains(input.dtype()) ? Call<"Rint">({input}) : input;
  const Tensor spare_bits = Scalar(8 - BitsOf(type), dtype);
  const Tensor x = Cast(Cast(whole, DType::kInt64), dtype);
  return Call<"RightShift">({Call<"LeftShift">({x, spare_bits}), spare_bits});
}

// In the spelling of ONNX Runtime.
Tensor PrintedNumbers(const Tensor& x) {
  if (!kFloating.Contains(x.dtype())) {
    return Call<"AsString">({x.dtype() == DType::kBool ? Cast(x, DType::kInt32) : x});
  }
  const auto word = [](const char* text) { return Literal(Tensor::OfString(text)); };
  Tensor text = Call<"AsString">({x}, {{"shortest", true}, {"precision", 8}});
  text = Select(Compared<"Equal">(x, INFINITY), word("INF"), text);
  text = Select(Compared<"Equal">(x, -INFINITY), word("-INF"), text);
  return Select(Call<"IsNan">({x}), word("NaN"), text);
}

// In the widest dtype of the kind of `dtype`.
Tensor ParsedNumbers(const Tensor& text, DType dtype) {
  if (!kInteger.Contains(dtype)) {
    return Call<"StringToNumber">({text}, {{"out_type", DType::kFloat64}});
  }
  const Tensor whole =
      Call<"StaticRegexReplace">({text}, {{"pattern", "\\.[0-9]*$"}, {"rewrite", ""}});
  return Call<"StringToNumber">({whole},
                                {{"out_type", dtype == DType::kUInt64 ? dtype : DType::kInt64}});
}

Value CastRounding(const Value& x, ElementType type, bool saturate, std::string_view round_mode) {
  if (x.element_type() == type) return x;
  const DType dtype = WideDTypeOf(type);
  Tensor y = x.dtype() == DType::kString ? ParsedNumbers(x.stored(), dtype) : x.stored();
  if (dtype == DType::kString) {
    y = PrintedNumbers(y);
  } else if (!IsNarrow(type)) {
    y = Cast(y, dtype);
  } else if (kInteger.Contains(dtype)) {
    y = ToNarrowInteger(y, type);
  } else {
    y = ToNarrowFloat(y, type, saturate, round_mode);
  }
  return x.WithStored(y).WithElementType(type);
}

Value CastAsAsked(const NodeCall& n, ElementType type) {
  return CastRounding(n.value(0), type, n.flag("saturate", true),
                      n.choice_attr("round_mode", {"up", "down", "nearest"}));
}

// The number that each code of a narrow type stands for. A NaN keeps its sign bit.
Tensor NumbersByCode(ElementType type) {
  const int bits = BitsOf(type);
  const int count = 1 << bits;
  const Tensor packed = Tensor::Zeros(DType::kUInt8, {count * bits / 8});
  for (int code = 0; code < count; ++code) {
    packed.data<uint8_t>()[code * bits / 8] |= static_cast<uint8_t>(code << (code * bits % 8));
  }
  Tensor numbers = Widened({"", type, {count}, packed});
  for (int code = count / 2; code < count && numbers.dtype() == DType::kFloat32; ++code) {
    float& number = numbers.data<float>()[code];
    if (std::isnan(number)) number = std::copysign(number, -1.0f);
  }
  return numbers;
}

// As uint8. The codes of NaN are one, but for the sign.
Tensor CodesOfNarrowFloats(const Tensor& x, ElementType type) {
  const Tensor numbers = NumbersByCode(type);
  const int64_t positives = numbers.size() / (type == ElementType::kFloat8E8M0 ? 1 : 2);
  const Tensor ascending = Tensor::Copy(DType::kFloat32, {1, positives}, numbers.raw());
  const bool ends_in_nan = std::isnan(ascending.elements<float>().back());
  std::ranges::replace_if(
      ascending.elements<float>(), [](float number) { return std::isnan(number); }, INFINITY);
  const Tensor row = Reshape(Call<"Abs">({x}), Dims{1, -1});
  const Tensor found = ReshapeLike(Call<"LowerBound">({Literal(ascending), row}), x);
  const Tensor code = Select(Call<"IsNan">({x}), Int(positives - (ends_in_nan ? 1 : 0)), found);
  const Tensor sign = Select(Compared<"Less">(BitsAs(x, DType::kInt32), 0), Int(positives), Int(0));
  return Cast(Call<"BitwiseOr">({code, sign}), DType::kUInt8);
}

Value BitCast(const NodeCall& n) {
  const Value& x = n.value(0);
  const ElementType from = x.element_type();
  const ElementType to = n.type_attr("to");
  Check(BitsOf(to) > 0 && BitsOf(from) == BitsOf(to), "{} and {} must have the same number of bits",
        from, to);
  if (from == to) return x;
  Tensor bits = Call<"StopGradient">({x.stored()});
  if (IsNarrow(from) && kFloating.Contains(x.dtype())) {
    bits = CodesOfNarrowFloats(bits, from);
  } else if (IsNarrow(from) || from == ElementType::kBool) {
    const Tensor mask = Scalar((1 << BitsOf(from)) - 1, DType::kUInt8);
    bits = Call<"BitwiseAnd">({Cast(bits, DType::kUInt8), mask});
  }
  if (to == ElementType::kBool) return x.WithStored(Cast(bits, DType::kBool));
  if (!IsNarrow(to)) return x.WithStored(BitsAs(bits, DTypeOf(to)));
  const Tensor codes = Cast(BitsAs(bits, DType::kUInt8), DType::kInt32);
  return x.WithStored(Call<"GatherV2">({Literal(NumbersByCode(to)), codes, Int(0)}))
      .WithElementType(to);
}

}  // namespace

Value CastTo(const Value& x, ElementType type, bool saturate) {
  return CastRounding(x, type, saturate, "up");
}

CAPSTAN_ONNX_FAMILY(Casts) {
  ops.Add("Cast(input) to saturate round_mode",
          [](const NodeCall& n) { return CastAsAsked(n, n.type_attr("to")); });
  ops.Add("CastLike(input, target_type) saturate round_mode",
          [](const NodeCall& n) { return CastAsAsked(n, n.value(1).element_type()); });
  ops.Add("BitCast(input) to", BitCast);
}

}  // namespace capstan::onnx
