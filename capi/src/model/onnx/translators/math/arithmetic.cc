// Elementwise ops on operands that broadcast.

#include <cmath>
#include <limits>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/extent.h"
#include "model/onnx/translators/math/operands.h"

namespace capstan::onnx {
namespace {

template <OpName kName>
Value Broadcasting(const NodeCall& n) {
  const Aligned x({n.value(0), n.value(1)});
  return x.Result(Call<kName>(x.tensors));
}

Value Divide(const NodeCall& n) {
  return kInteger.Contains(n.value(0).dtype()) ? Broadcasting<"Div">(n)
                                               : Broadcasting<"RealDiv">(n);
}

Value Remainder(const NodeCall& n) {
  return n.flag("fmod") ? Broadcasting<"TruncateMod">(n) : Broadcasting<"FloorMod">(n);
}

Value BitShift(const NodeCall& n) {
  Check(n.has_attr("direction"), "the attribute 'direction' is missing");
  const Aligned x({n.value(0), n.value(1)});
  Check(kUnsigned.Contains(x[0].dtype()), "only unsigned integers can be shifted, got {}", x[0]);
  const Tensor shifted = n.choice_attr("direction", {"LEFT", "RIGHT"}) == "LEFT"
                             ? Call<"LeftShift">(x.tensors)
                             : Call<"RightShift">(x.tensors);
  // The stock ops never shift the last bit out.
  const auto bits = static_cast<double>(8 * SizeOf(shifted.dtype()));
  return x.Result(Select(Compared<"Less">(x[1], bits), shifted, ScalarLike(0, shifted)));
}

Tensor PowerOfIntegers(const Tensor& x, const Tensor& y) {
  const Tensor power = Call<"Pow">({x, Call<"Abs">({y})});
  const Tensor is_fraction =
      Call<"LogicalAnd">({Compared<"Less">(y, 0), Compared<"NotEqual">(Call<"Abs">({x}), 1)});
  return Select(is_fraction, ScalarLike(0, power), power);
}

Tensor PowerOfFloats(const Tensor& x, const Tensor& y) {
  if (ConstantNumber(y).value_or(0) != 0) return Call<"Pow">({x, y});
  // 1 to the power of 0 is the same, and its gradient is 0 where that of 0 is NaN.
  const Tensor are_zero = Call<"LogicalAnd">({Compared<"Equal">(x, 0), Compared<"Equal">(y, 0)});
  return Call<"Pow">({Select(are_zero, ScalarLike(1, x), x), y});
}

Value Power(const NodeCall& n) {
  const Value& base = n.value(0);
  const DType dtype = base.dtype();
  const Tensor& exponent = n.value(1).stored();
  const std::optional<double> known = ConstantNumber(exponent);
  if (known && (exponent.rank() == 0 || exponent.rank() <= base.stored().rank())) {
    const Tensor& x = base.stored();
    if (known == 1.0) return base;
    if (known == 2.0) return base.WithStored(Call<"Square">({x}));
    if (known == 3.0) return base.WithStored(Call<"Square">({x}) * x);
    if (known == 0.5 && kFloating.Contains(dtype)) return base.WithStored(Call<"Sqrt">({x}));
  }
  const Aligned x({base, n.value(1)});
  if (kInteger.Contains(dtype) && kInteger.Contains(exponent.dtype())) {
    return x.Result(
        Cast(PowerOfIntegers(Cast(x[0], DType::kInt64), Cast(x[1], DType::kInt64)), dtype));
  }
  DType common = dtype;
  if (exponent.dtype() != dtype) {
    const bool fits_float32 =
        kFloating.Contains(dtype) && dtype != DType::kFloat64 &&
        (SizeOf(exponent.dtype()) <= 2 || exponent.dtype() == DType::kFloat32);
    common = fits_float32 ? DType::kFloat32 : DType::kFloat64;
  }
  return x.Result(Cast(PowerOfFloats(Cast(x[0], common), Cast(x[1], common)), dtype));
}

Aligned AllOperands(const NodeCall& n) {
  Check(n.has(0), "an input is needed");
  return Aligned(n.values());
}

template <OpName kChoose>
Value Extremum(const NodeCall& n) {
  const Aligned x = AllOperands(n);
  Tensor best = x[0];
  for (size_t i = 1; i < x.tensors.size(); ++i) {
    const Tensor chosen = Call<kChoose>({best, x[i]});
    // As in PyTorch, a tie shares the gradient.
    best = kFloating.Contains(best.dtype())
               ? Select(Call<"Equal">({best, x[i]}), best * 0.5 + x[i] * 0.5, chosen)
               : chosen;
  }
  return x.Result(best);
}

Value SumOfInputs(const NodeCall& n) {
  const Aligned x = AllOperands(n);
  Tensor sum = x[0];
  for (size_t i = 1; i < x.tensors.size(); ++i) sum = sum + x[i];
  return x.Result(sum);
}

Value MeanOfInputs(const NodeCall& n) {
  const Aligned x = AllOperands(n);
  Tensor sum = WithoutHalves(x[0]);
  for (size_t i = 1; i < x.tensors.size(); ++i) sum = sum + WithoutHalves(x[i]);
  return x.Result(Cast(sum / static_cast<double>(x.tensors.size()), x[0].dtype()));
}

double LargestFloat(DType dtype) {
  if (dtype == DType::kFloat16) return 65504;
  if (dtype == DType::kBFloat16) return 0x1.FEp127;
  return dtype == DType::kFloat32 ? std::numeric_limits<float>::max()
                                  : std::numeric_limits<double>::max();
}

// Absent only for integers. Floats are kept finite by default.
Tensor ClipBound(const NodeCall& n, size_t input, std::string_view name, double sign) {
  const DType dtype = n.value(0).dtype();
  if (n.has(input)) return OnlyElement(n.input(input), name);
  if (n.has_attr(name)) return Scalar(n.float_attr(name), dtype);
  return kFloating.Contains(dtype) ? Scalar(sign * LargestFloat(dtype), dtype) : Tensor();
}

Value Clip(const NodeCall& n) {
  const Value& x = n.value(0);
  Tensor low = ClipBound(n, 1, "min", -1);
  const Tensor high = ClipBound(n, 2, "max", 1);
  if (!low && !high) return x;
  if (!high) return x.WithStored(Call<"Maximum">({x.stored(), low}));
  if (!low) return x.WithStored(Call<"Minimum">({x.stored(), high}));
  const double least = ConstantNumber(low).value_or(NAN);
  const double most = ConstantNumber(high).value_or(NAN);
  if (least == 0 && most == 6) return x.WithStored(Call<"Relu6">({x.stored()}));
  // Where the bounds cross, the upper one wins.
  const bool are_in_order = least < most;
  if (!are_in_order) low = Call<"Minimum">({low, high});
  return x.WithStored(Call<"ClipByValue">({x.stored(), low, high}));
}

Value Choose(const NodeCall& n) {
  const Aligned x({n.value(0), n.value(1), n.value(2)});
  return x.Result(Select(x[0], x[1], x[2]));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Arithmetic) {
  ops.Add("Add(A, B)", Broadcasting<"AddV2">);
  ops.Add("Sub(A, B)", Broadcasting<"Sub">);
  ops.Add("Mul(A, B)", Broadcasting<"Mul">);
  ops.Add("Div(A, B)", Divide);
  ops.Add("Mod(A, B) fmod", Remainder);
  ops.Add("Pow(X, Y)", Power);
  ops.Add("Max(data...)", Extremum<"Maximum">);
  ops.Add("Min(data...)", Extremum<"Minimum">);
  ops.Add("Sum(data...)", SumOfInputs);
  ops.Add("Mean(data...)", MeanOfInputs);
  ops.Add("Clip(input, min, max) min max", Clip);
  ops.Add("Where(condition, X, Y)", Choose);

  ops.Add("Equal(A, B)", Broadcasting<"Equal">);
  ops.Add("Less(A, B)", Broadcasting<"Less">);
  ops.Add("LessOrEqual(A, B)", Broadcasting<"LessEqual">);
  ops.Add("Greater(A, B)", Broadcasting<"Greater">);
  ops.Add("GreaterOrEqual(A, B)", Broadcasting<"GreaterEqual">);
  ops.Add("And(A, B)", Broadcasting<"LogicalAnd">);
  ops.Add("Or(A, B)", Broadcasting<"LogicalOr">);
  ops.Add("Xor(A, B)", Broadcasting<"NotEqual">);
  ops.Add("BitwiseAnd(A, B)", Broadcasting<"BitwiseAnd">);
  ops.Add("BitwiseOr(A, B)", Broadcasting<"BitwiseOr">);
  ops.Add("BitwiseXor(A, B)", Broadcasting<"BitwiseXor">);
  ops.Add("BitShift(X, Y) direction", BitShift);
}

}  // namespace capstan::onnx
