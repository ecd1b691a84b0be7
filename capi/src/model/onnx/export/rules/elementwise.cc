#include <numbers>

#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {
namespace {

auto Mapped(std::string_view op) {
  return [op](const OpCall& c) { return Map(op, c.inputs); };
}

// Whole numbers are rounded already.
auto Rounding(std::string_view op) {
  return [op](const OpCall& c) { return kInteger.Contains(c[0].dtype) ? c[0] : Map(op, c.inputs); };
}

Operand Clipped(const Operand& x, double low, double high) {
  return Map("Clip", {x, Like(low, x), Like(high, x)});
}

Operand Rectified(const Operand& x) {
  return kInteger.Contains(x.dtype) ? AtLeast(x, 0) : Map("Relu", {x});
}

// The quotient makes up for what the sum lost.
Operand LogOfOnePlus(const Operand& x) {
  const Operand sum = x + 1;
  const Operand kept = Where(IsBelow(x, 1), x / (sum - 1), Like(1, x));
  return Where(Equals(sum, 1), x, Map("Log", {sum}) * kept);
}

Operand TruncatedQuotient(const Operand& x, const Operand& y) {
  Operand quotient = x / y;
  if (kInteger.Contains(x.dtype)) return quotient;
  return Where(IsBelow(quotient, 0), Map("Ceil", {quotient}), Map("Floor", {quotient}));
}

// ONNX Runtime's fmod takes integers through float64.
Operand TruncatedRest(const Operand& x, const Operand& y) {
  return kInteger.Contains(x.dtype) ? x - x / y * y : Map("Mod", {x, y}, {{"fmod", 1}});
}

Operand FlooredRest(const Operand& x, const Operand& y) {
  if (kInteger.Contains(x.dtype)) return Map("Mod", {x, y});
  const Operand rest = TruncatedRest(x, y);
  const Operand is_opposed = Map("Xor", {IsBelow(rest, 0), IsBelow(y, 0)});
  return Where(Map("And", {is_opposed, Not(Equals(rest, 0))}), rest + y, rest);
}

Operand FlooredQuotient(const Operand& x, const Operand& y) {
  return kInteger.Contains(x.dtype) ? (x - FlooredRest(x, y)) / y : Map("Floor", {x / y});
}

Operand UnlessZero(const Operand& tested, const Operand& result) {
  return Where(Equals(tested, 0), Like(0, result), result);
}

Operand AngleOf(const Operand& y, const Operand& x) {
  const Operand turn = Where(IsBelow(y, 0), Like(-std::numbers::pi, y), Like(std::numbers::pi, y));
  const Operand angle = UnlessZero(y, Map("Atan", {y / x}));
  return Where(IsBelow(x, 0), angle + turn, angle);
}

// ONNX shifts only unsigned numbers, and a stock op clamps the count.
Operand Shifted(const OpCall& c, bool is_left) {
  const auto most = static_cast<double>(8 * SizeOf(c[0].dtype) - 1);
  const Operand count = CastTo(Smaller(AtLeast(c[1], 0), Like(most, c[1])), DType::kUInt64);
  const auto shift = [&](const Operand& x) {
    const Attrs attrs = {{"direction", is_left ? "LEFT" : "RIGHT"}};
    return CastTo(Map("BitShift", {CastTo(x, DType::kUInt64), count}, attrs), x.dtype);
  };
  if (is_left || kUnsigned.Contains(c[0].dtype)) return shift(c[0]);
  return Where(IsBelow(c[0], 0), Map("BitwiseNot", {shift(Map("BitwiseNot", {c[0]}))}),
               shift(c[0]));
}

// The first form's condition may be a vector that chooses rows.
Operand SelectRows(const OpCall& c) {
  Operand condition = c[0];
  while (condition.rank() > 0 && condition.rank() < c[1].rank())
    condition = Unsqueezed(condition, -1);
  return Where(condition, c[1], c[2]);
}

Operand FilledLike(const Operand& x, double value) {
  return Filled(LengthsOf(x.Stored()), Like(value, x)).Transposed(x.order);
}

Operand Bucketize(const OpCall& c) {
  const auto& bounds = c.attr<std::vector<float>>("boundaries");
  const Operand all = Constant(Tensor::Copy(DType::kFloat32, {std::ssize(bounds)}, bounds.data()));
  const Operand x = CastTo(Unsqueezed(c[0], -1), DType::kFloat64);
  const Operand passed = Not(Map("Less", {x, CastTo(all, DType::kFloat64)}));
  return Reduced("ReduceSum", CastTo(passed, DType::kInt32), {-1}, false);
}

}  // namespace

CAPSTAN_EXPORT_RULES(Unary) {
  rules.Add(
      "Abs Acos Acosh Asin Asinh Atan Atanh Cosh Elu Erf Exp IsInf Log Neg Reciprocal Selu "
      "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh",
      [](const OpCall& c) { return Map(c.op.name(), c.inputs); });
  rules.Add("Inv", Mapped("Reciprocal"));
  rules.Add("IsNan", Mapped("IsNaN"));
  rules.Add("LogicalNot", Mapped("Not"));
  rules.Add("Invert", Mapped("BitwiseNot"));
  rules.Add("Ceil", Rounding("Ceil"));
  rules.Add("Floor", Rounding("Floor"));
  rules.Add("Rint Round", Rounding("Round"));
  // The cast to the result's dtype is all that these need.
  rules.Add("Cast CheckNumerics Conj EnsureShape PlaceholderWithDefault ReadVariableOp Snapshot",
            [](const OpCall& c) { return c[0]; });
  rules.Add("Bitcast", [](const OpCall& c) {
    const DType to = c.results[0].dtype;
    if (!kInteger.Contains(c[0].dtype) || !kInteger.Contains(to) ||
        SizeOf(to) != SizeOf(c[0].dtype)) {
      Refuse(fmt::format("of {} to {}", c[0].dtype, to));
    }
    return c[0];
  });
  rules.Add("Cos", [](const OpCall& c) {
    const bool lacks_kernel = c[0].dtype == DType::kFloat64;
    return lacks_kernel ? Map("Sin", {c[0] + std::numbers::pi / 2}) : Map("Cos", {c[0]});
  });
  rules.Add("Square", [](const OpCall& c) { return c[0] * c[0]; });
  rules.Add("Rsqrt", [](const OpCall& c) { return Map("Reciprocal", {Map("Sqrt", {c[0]})}); });
  rules.Add("Erfc", [](const OpCall& c) { return Like(1, c[0]) - Map("Erf", {c[0]}); });
  rules.Add("Log1p", [](const OpCall& c) { return LogOfOnePlus(c[0]); });
  rules.Add("Expm1",
            [](const OpCall& c) { return Map("Tanh", {c[0] * 0.5}) * (Map("Exp", {c[0]}) + 1); });
  rules.Add("IsFinite", [](const OpCall& c) {
    return Not(Map("Or", {Map("IsNaN", {c[0]}), Map("IsInf", {c[0]})}));
  });
  rules.Add("Relu", [](const OpCall& c) { return Rectified(c[0]); });
  rules.Add("Relu6", [](const OpCall& c) { return Clipped(c[0], 0, 6); });
  rules.Add("LeakyRelu", [](const OpCall& c) {
    const float alpha = c.attr<float>("alpha");
    return c[0].dtype == DType::kFloat64 ? Where(IsBelow(c[0], 0), c[0] * alpha, c[0])
                                         : Map("LeakyRelu", {c[0]}, {{"alpha", alpha}});
  });
  rules.Add("ZerosLike", [](const OpCall& c) { return FilledLike(c[0], 0); });
  rules.Add("OnesLike", [](const OpCall& c) { return FilledLike(c[0], 1); });
  rules.Add("Bucketize", Bucketize);
}

CAPSTAN_EXPORT_RULES(Binary) {
  rules.Add("BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater Less Mul Pow Sub",
            [](const OpCall& c) { return Map(c.op.name(), c.inputs); });
  rules.Add("Add AddV2", Mapped("Add"));
  rules.Add("RealDiv", Mapped("Div"));
  rules.Add("Maximum", [](const OpCall& c) { return Larger(c[0], c[1]); });
  rules.Add("Minimum", [](const OpCall& c) { return Smaller(c[0], c[1]); });
  rules.Add("GreaterEqual", Mapped("GreaterOrEqual"));
  rules.Add("LessEqual", Mapped("LessOrEqual"));
  rules.Add("LogicalAnd", Mapped("And"));
  rules.Add("LogicalOr", Mapped("Or"));
  rules.Add("SelectV2", Mapped("Where"));
  rules.Add("Select", SelectRows);
  rules.Add("NotEqual", [](const OpCall& c) { return Not(Map("Equal", c.inputs)); });
  rules.Add("FloorDiv", [](const OpCall& c) { return FlooredQuotient(c[0], c[1]); });
  rules.Add("FloorMod", [](const OpCall& c) { return FlooredRest(c[0], c[1]); });
  rules.Add("TruncateDiv", [](const OpCall& c) { return TruncatedQuotient(c[0], c[1]); });
  rules.Add("Mod TruncateMod", [](const OpCall& c) { return TruncatedRest(c[0], c[1]); });
  rules.Add("SquaredDifference", [](const OpCall& c) { return (c[0] - c[1]) * (c[0] - c[1]); });
  rules.Add("DivNoNan", [](const OpCall& c) { return UnlessZero(c[1], c[0] / c[1]); });
  rules.Add("MulNoNan", [](const OpCall& c) { return UnlessZero(c[1], c[0] * c[1]); });
  rules.Add("Xdivy", [](const OpCall& c) { return UnlessZero(c[0], c[0] / c[1]); });
  rules.Add("Xlogy", [](const OpCall& c) { return UnlessZero(c[0], c[0] * Map("Log", {c[1]})); });
  rules.Add("Xlog1py", [](const OpCall& c) { return UnlessZero(c[0], c[0] * LogOfOnePlus(c[1])); });
  rules.Add("Atan2", [](const OpCall& c) { return AngleOf(c[0], c[1]); });
  rules.Add("LeftShift", [](const OpCall& c) { return Shifted(c, true); });
  rules.Add("RightShift", [](const OpCall& c) { return Shifted(c, false); });
  rules.Add("ClipByValue", [](const OpCall& c) { return Larger(Smaller(c[0], c[2]), c[1]); });
  rules.Add("AddN AccumulateNV2", [](const OpCall& c) {
    if (c.results[0].dtype == DType::kVariant) Refuse("of lists");
    Operand sum = c[0];
    for (size_t i = 1; i < c.inputs.size(); ++i) sum = sum + c[i];
    return sum;
  });
}

}  // namespace capstan::onnx::exporter
