// Vector loops that need no transcendental function.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/loops/arithmetic_loops.cc"
#include "cpu/simd/simd.h"

// Highway is set up for this pass only now.
#include "cpu/elementwise/loops/vector_map.h"
#include "cpu/simd/simd_halves.h"
#include "cpu/simd/simd_math.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using math::Splat;

// For integer arithmetic that wraps around, where the sign makes no difference.
template <int kArity, typename Function>
void SetWrapping(Loops& loops, Function function) {
  SetVector<kArity, int32_t, int64_t>(loops, function);
  loops.Set(DType::kUInt64, LoopCost::kMemoryBound, loops[DType::kInt64].run);
}

template <int kArity, typename Function>
void SetAllFloating(Loops& loops, Function function) {
  SetFloating<kArity>(loops, function);
  SetHalves<kArity>(loops, function);
}

template <int kArity, typename Function>
void SetReal(Loops& loops, Function function) {
  SetAllFloating<kArity>(loops, function);
  SetWrapping<kArity>(loops, function);
}

// A NaN on either side is the result.
template <typename V>
HWY_INLINE V Larger(V x, V y) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return hn::Max(x, y);
  } else {
    return hn::IfThenElse(hn::Or(hn::Lt(x, y), hn::IsNaN(y)), y, x);
  }
}
template <typename V>
HWY_INLINE V Smaller(V x, V y) {
  if constexpr (std::is_integral_v<hn::TFromV<V>>) {
    return hn::Min(x, y);
  } else {
    return hn::IfThenElse(hn::Or(hn::Lt(y, x), hn::IsNaN(y)), y, x);
  }
}

void AddBasic(LoopTable& t) {
  SetReal<2>(t["AddV2"], [](auto x, auto y) HWY_ATTR { return hn::Add(x, y); });
  SetReal<2>(t["Sub"], [](auto x, auto y) HWY_ATTR { return hn::Sub(x, y); });
  SetReal<2>(t["Mul"], [](auto x, auto y) HWY_ATTR { return hn::Mul(x, y); });
  SetAllFloating<2>(t["Div"], [](auto x, auto y) HWY_ATTR { return Quotient(x, y); });
  SetReal<1>(t["Neg"], [](auto x) HWY_ATTR { return hn::Neg(x); });
  SetAllFloating<1>(t["Abs"], [](auto x) HWY_ATTR { return hn::Abs(x); });
  SetReal<1>(t["Square"], [](auto x) HWY_ATTR { return hn::Mul(x, x); });
  SetReal<2>(t["SquaredDifference"],
             [](auto x, auto y) HWY_ATTR { return hn::Mul(hn::Sub(x, y), hn::Sub(x, y)); });
  SetFloating<1>(t["Sign"], []<typename V>(V x) HWY_ATTR {
    const V unit = hn::IfThenElse(hn::IsNaN(x), x, hn::CopySign(Splat<V>(1), x));
    return hn::IfThenZeroElse(IsZero(x), unit);
  });
  SetFloating<2>(t["MulNoNan"], [](auto x, auto y) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(y), hn::Mul(x, y));
  });
  SetFloating<2>(t["DivNoNan"], [](auto x, auto y) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(y), Quotient(x, y));
  });
  SetFloating<2>(t["Xdivy"], [](auto x, auto y) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(x), Quotient(x, y));
  });
}

void AddBitwise(LoopTable& t) {
  SetWrapping<1>(t["Invert"], [](auto x) HWY_ATTR { return hn::Not(x); });
  SetWrapping<2>(t["BitwiseAnd"], [](auto x, auto y) HWY_ATTR { return hn::And(x, y); });
  SetWrapping<2>(t["BitwiseOr"], [](auto x, auto y) HWY_ATTR { return hn::Or(x, y); });
  SetWrapping<2>(t["BitwiseXor"], [](auto x, auto y) HWY_ATTR { return hn::Xor(x, y); });
}

void AddBounds(LoopTable& t) {
  const auto set = [](Loops& loops, auto function) {
    SetAllFloating<2>(loops, function);
    SetVector<2, int32_t, int64_t>(loops, function);
  };
  set(t["Maximum"], [](auto x, auto y) HWY_ATTR { return Larger(x, y); });
  set(t["Minimum"], [](auto x, auto y) HWY_ATTR { return Smaller(x, y); });
  SetFloating<3>(t["ClipByValue"], [](auto x, auto low, auto high)
                                       HWY_ATTR { return Larger(Smaller(x, high), low); });
  // Without vector instructions, the C library's rounding is used.
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  SetFloating<1>(t["Floor"], [](auto x) HWY_ATTR { return hn::Floor(x); });
  SetFloating<1>(t["Ceil"], [](auto x) HWY_ATTR { return hn::Ceil(x); });
  SetFloating<1>(t["Round"], [](auto x) HWY_ATTR { return hn::Round(x); });
  SetFloating<2>(t["FloorDiv"], [](auto x, auto y) HWY_ATTR { return hn::Floor(Quotient(x, y)); });
#endif
}

// A gradient of zero stays zero where the slope is infinite.
void AddRoots(LoopTable& t) {
  constexpr LoopCost kCost = LoopCost::kVectorMath;
  SetFloating<1>(t["Reciprocal"],
                 []<typename V>(V x) HWY_ATTR { return Quotient(Splat<V>(1), x); });
  SetFloating<1>(t["Sqrt"], [](auto x) HWY_ATTR { return hn::Sqrt(x); }, kCost);
  SetFloating<1>(
      t["Rsqrt"], []<typename V>(V x) HWY_ATTR { return Quotient(Splat<V>(1), hn::Sqrt(x)); },
      kCost);
  SetFloating<2>(t["ReciprocalGrad"], [](auto y, auto dy) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(dy), hn::Mul(hn::Mul(dy, y), hn::Neg(y)));
  });
  SetFloating<2>(t["SqrtGrad"], []<typename V>(V y, V dy) HWY_ATTR {
    return hn::IfThenZeroElse(IsZero(dy), Quotient(hn::Mul(dy, Splat<V>(0.5)), y));
  });
  SetFloating<2>(t["RsqrtGrad"], []<typename V>(V y, V dy) HWY_ATTR {
    const V slope = hn::Mul(hn::Mul(hn::Mul(dy, y), Splat<V>(-0.5)), hn::Mul(y, y));
    return hn::IfThenZeroElse(IsZero(dy), slope);
  });
}

void AddActivations(LoopTable& t) {
  SetAllFloating<1>(t["Relu"],
                    []<typename V>(V x) HWY_ATTR { return math::AtLeast(x, Splat<V>(0)); });
  SetAllFloating<2>(t["ReluGrad"], [](auto dy, auto x)
                                       HWY_ATTR { return hn::IfThenElseZero(IsAboveZero(x), dy); });
  SetFloating<1>(t["Relu6"], []<typename V>(V x) HWY_ATTR {
    return math::AtMost(math::AtLeast(x, Splat<V>(0)), Splat<V>(6));
  });
  SetFloating<2>(t["Relu6Grad"], []<typename V>(V dy, V x) HWY_ATTR {
    return hn::IfThenElseZero(hn::And(IsAboveZero(x), hn::Lt(x, Splat<V>(6))), dy);
  });
  SetFloating<2>(t["LeakyRelu"], [](auto x, auto alpha) HWY_ATTR {
    return hn::IfThenElse(IsAboveZero(x), x, hn::Mul(x, alpha));
  });
  SetFloating<3>(t["LeakyReluGrad"], [](auto dy, auto x, auto alpha) HWY_ATTR {
    return hn::IfThenElse(IsAboveZero(x), dy, hn::Mul(dy, alpha));
  });
  SetFloating<1>(t["Softsign"], []<typename V>(V x) HWY_ATTR {
    return Quotient(x, hn::Add(hn::Abs(x), Splat<V>(1)));
  });
  SetFloating<2>(t["SoftsignGrad"], []<typename V>(V dy, V x) HWY_ATTR {
    const V denominator = hn::Add(hn::Abs(x), Splat<V>(1));
    return Quotient(dy, hn::Mul(denominator, denominator));
  });
  SetFloating<2>(t["TanhGrad"], []<typename V>(V y, V dy) HWY_ATTR {
    return hn::Mul(dy, hn::NegMulAdd(y, y, Splat<V>(1)));
  });
  SetFloating<2>(t["SigmoidGrad"], []<typename V>(V y, V dy) HWY_ATTR {
    return hn::Mul(hn::Mul(dy, y), hn::Sub(Splat<V>(1), y));
  });
}

}  // namespace

void AddArithmetic(LoopTable& table) {
  AddBasic(table);
  AddBitwise(table);
  AddBounds(table);
  AddRoots(table);
  AddActivations(table);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddArithmetic);

void AddArithmeticLoops(LoopTable& table) { HWY_DYNAMIC_DISPATCH(AddArithmetic)(table); }

}  // namespace capstan::cpu
#endif
