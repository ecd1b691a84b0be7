// Loops over single elements: the dtypes and functions that have no vector loop.

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "core/tstring.h"
#include "cpu/elementwise/loops/scalar_map.h"

namespace capstan::cpu {
namespace {

template <size_t kArity, typename Function>
void SetInteger(Loops& loops, Function function) {
  SetScalar<kArity, int32_t, int64_t, uint64_t>(loops, function);
}
template <size_t kArity, typename Function>
void SetFloating(Loops& loops, Function function) {
  SetScalar<kArity, float, double>(loops, function, LoopCost::kLibraryCall);
}
template <size_t kArity, typename Function>
void SetComplex(Loops& loops, Function function, LoopCost cost = LoopCost::kLibraryCall) {
  SetScalar<kArity, Complex64, Complex128>(loops, function, cost);
}

// Unsigned arithmetic wraps around where signed arithmetic would be undefined.
template <typename T>
std::make_unsigned_t<T> Bits(T x) {
  return x;
}

template <typename T>
bool IsNegative(T x) {
  return std::is_signed_v<T> && x < T{1} && x != 0;
}

template <typename T>
T Quotient(T x, T y) {
  Check(y != 0, "integer division by zero");
  // The lowest value over -1 would trap.
  return std::is_signed_v<T> && y == T(-1) ? T(-Bits(x)) : x / y;
}

template <typename T>
T Remainder(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    return Bits(x) - Bits(Quotient(x, y)) * Bits(y);
  } else {
    return std::fmod(x, y);
  }
}

// Whether a truncating division that left this remainder rounded up.
template <typename T>
bool RoundedUp(T remainder, T y) {
  return remainder != 0 && (remainder > 0) != (y > 0);
}

template <typename T>
T IntegerPower(T base, T exponent) {
  Check(!IsNegative(exponent), "an integer cannot be raised to the negative power {}", exponent);
  auto power = Bits(T{1});
  for (auto square = Bits(base); exponent != 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) power *= square;
  }
  return power;
}

template <typename T>
int ShiftCount(T count) {
  return static_cast<int>(std::clamp<T>(count, 0, 8 * sizeof(T) - 1));
}

void AddInteger(LoopTable& t) {
  SetInteger<1>(t["Abs"], []<typename T>(T x) -> T { return IsNegative(x) ? -Bits(x) : Bits(x); });
  SetInteger<1>(t["Sign"], []<typename T>(T x) -> T { return IsNegative(x) ? T(-1) : T(x != 0); });
  SetInteger<2>(t["Pow"], [](auto x, auto y) { return IntegerPower(x, y); });
  SetInteger<1>(t["Round"], [](auto x) { return x; });
  SetInteger<3>(t["ClipByValue"],
                [](auto x, auto low, auto high) { return std::max(std::min(x, high), low); });
  SetInteger<1>(t["Relu"], []<typename T>(T x) { return std::max<T>(x, 0); });
  SetInteger<1>(t["Relu6"], []<typename T>(T x) { return std::clamp<T>(x, 0, 6); });
  SetInteger<2>(t["ReluGrad"], []<typename T>(T dy, T x) -> T { return x > 0 ? dy : 0; });
  SetInteger<2>(t["Relu6Grad"], []<typename T>(T dy, T x) -> T { return x > 0 && x < 6 ? dy : 0; });
  SetScalar<2, uint64_t>(t["Maximum"], [](auto x, auto y) { return std::max(x, y); });
  SetScalar<2, uint64_t>(t["Minimum"], [](auto x, auto y) { return std::min(x, y); });
}

void AddShifts(LoopTable& t) {
  // The limit on the count depends on the width, so narrow types cannot borrow a wide loop.
  SetScalar<2, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      t["LeftShift"], []<typename T>(T x, T y) -> T { return Bits(x) << ShiftCount(y); });
  SetScalar<2, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      t["RightShift"], []<typename T>(T x, T y) -> T { return x >> ShiftCount(y); });
}

void AddDivision(LoopTable& t) {
  const auto quotient = [](auto x, auto y) { return Quotient(x, y); };
  SetInteger<2>(t["Div"], quotient);
  SetInteger<2>(t["TruncateDiv"], quotient);
  SetFloating<2>(t["TruncateDiv"], [](auto x, auto y) { return std::trunc(x / y); });
  SetInteger<2>(t["FloorDiv"], []<typename T>(T x, T y) -> T {
    return Quotient(x, y) - T(RoundedUp(Remainder(x, y), y));
  });
  SetFloating<2>(t["FloorDiv"], [](auto x, auto y) { return std::floor(x / y); });
  const auto truncated = [](auto x, auto y) { return Remainder(x, y); };
  SetInteger<2>(t["TruncateMod"], truncated);
  SetFloating<2>(t["TruncateMod"], truncated);
  const auto floored = [](auto x, auto y) {
    const auto remainder = Remainder(x, y);
    return RoundedUp(remainder, y) ? remainder + y : remainder;
  };
  SetInteger<2>(t["FloorMod"], floored);
  SetFloating<2>(t["FloorMod"], floored);
}

void AddRounding(LoopTable& t) {
  SetFloating<1>(t["Floor"], [](auto x) { return std::floor(x); });
  SetFloating<1>(t["Ceil"], [](auto x) { return std::ceil(x); });
  SetFloating<1>(t["Round"], [](auto x) { return std::rint(x); });
}

// exp(x + iy) - 1, in a form that cancels nothing near zero.
template <typename T>
std::complex<T> ComplexExpm1(std::complex<T> z) {
  const T half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          z.imag() == 0 ? z.imag() : std::exp(z.real()) * std::sin(z.imag())};
}

template <typename T>
std::complex<T> ComplexLog1p(std::complex<T> z) {
  if (!(std::norm(z) < T{0.25})) return std::log(T{1} + z);
  return {std::log1p(2 * z.real() + std::norm(z)) / 2, std::atan2(z.imag(), 1 + z.real())};
}

void AddComplexArithmetic(LoopTable& t) {
  constexpr LoopCost kCheap = LoopCost::kScalar;
  SetComplex<2>(t["AddV2"], [](auto x, auto y) { return x + y; }, kCheap);
  SetComplex<2>(t["Sub"], [](auto x, auto y) { return x - y; }, kCheap);
  SetComplex<2>(t["Mul"], [](auto x, auto y) { return x * y; }, kCheap);
  SetComplex<2>(t["Div"], [](auto x, auto y) { return x / y; });
  SetComplex<1>(t["Neg"], [](auto x) { return -x; }, kCheap);
  SetComplex<1>(t["Square"], [](auto x) { return x * x; }, kCheap);
  SetComplex<2>(t["SquaredDifference"], []<typename T>(T x, T y) { return T(std::norm(x - y)); });
  SetComplex<1>(t["Sign"], []<typename T>(T x) { return x == T() ? T() : x / std::abs(x); });
  SetComplex<1>(t["Reciprocal"], []<typename T>(T x) { return T(1) / x; });
  SetComplex<2>(t["MulNoNan"], []<typename T>(T x, T y) { return y == T() ? T() : x * y; });
  SetComplex<2>(t["DivNoNan"], []<typename T>(T x, T y) { return y == T() ? T() : x / y; });
  SetComplex<2>(t["Xdivy"], []<typename T>(T x, T y) { return x == T() ? T() : x / y; });

  SetScalar<2, float, double>(t["Complex"], [](auto x, auto y) { return std::complex(x, y); });
  SetComplex<1>(t["Real"], [](auto x) { return x.real(); }, kCheap);
  SetComplex<1>(t["Imag"], [](auto x) { return x.imag(); }, kCheap);
  SetComplex<1>(t["Conj"], [](auto x) { return std::conj(x); }, kCheap);
  SetComplex<1>(t["ComplexAbs"], [](auto x) { return std::abs(x); });
  SetComplex<1>(t["Angle"], [](auto x) { return std::arg(x); });
}

void AddComplexFunctions(LoopTable& t) {
  SetComplex<2>(t["Pow"], []<typename T>(T x, T y) { return y == T() ? T(1) : std::pow(x, y); });
  SetComplex<1>(t["Sqrt"], [](auto x) { return std::sqrt(x); });
  SetComplex<1>(t["Rsqrt"], []<typename T>(T x) { return T(1) / std::sqrt(x); });
  SetComplex<1>(t["Exp"], [](auto x) { return std::exp(x); });
  SetComplex<1>(t["Expm1"], [](auto x) { return ComplexExpm1(x); });
  SetComplex<1>(t["Log"], [](auto x) { return std::log(x); });
  SetComplex<1>(t["Log1p"], [](auto x) { return ComplexLog1p(x); });
  SetComplex<2>(t["Xlogy"], []<typename T>(T x, T y) { return x == T() ? T() : x * std::log(y); });
  SetComplex<2>(t["Xlog1py"],
                []<typename T>(T x, T y) { return x == T() ? T() : x * ComplexLog1p(y); });
  SetComplex<1>(t["Sin"], [](auto x) { return std::sin(x); });
  SetComplex<1>(t["Cos"], [](auto x) { return std::cos(x); });
  SetComplex<1>(t["Tan"], [](auto x) { return std::tan(x); });
  SetComplex<1>(t["Asin"], [](auto x) { return std::asin(x); });
  SetComplex<1>(t["Acos"], [](auto x) { return std::acos(x); });
  SetComplex<1>(t["Atan"], [](auto x) { return std::atan(x); });
  SetComplex<1>(t["Sinh"], [](auto x) { return std::sinh(x); });
  SetComplex<1>(t["Cosh"], [](auto x) { return std::cosh(x); });
  SetComplex<1>(t["Asinh"], [](auto x) { return std::asinh(x); });
  SetComplex<1>(t["Acosh"], [](auto x) { return std::acosh(x); });
  SetComplex<1>(t["Atanh"], [](auto x) { return std::atanh(x); });
  SetComplex<1>(t["Tanh"], [](auto x) { return std::tanh(x); });
  SetComplex<1>(t["Sigmoid"], []<typename T>(T x) { return T(1) / (T(1) + std::exp(-x)); });

  SetComplex<2>(t["ReciprocalGrad"],
                []<typename T>(T y, T dy) { return dy == T() ? T() : -dy * std::conj(y * y); });
  SetComplex<2>(t["SqrtGrad"],
                []<typename T>(T y, T dy) { return dy == T() ? T() : dy / std::conj(y + y); });
  SetComplex<2>(t["RsqrtGrad"], []<typename T>(T y, T dy) {
    return dy == T() ? T() : T(-0.5) * dy * std::conj(y * y * y);
  });
  SetComplex<2>(t["TanhGrad"], []<typename T>(T y, T dy) { return dy * std::conj(T(1) - y * y); });
  SetComplex<2>(t["SigmoidGrad"], []<typename T>(T y, T dy) { return dy * std::conj(y - y * y); });
}

void AddComparisons(LoopTable& t) {
  SetScalar<2, uint64_t>(t["Less"], [](auto x, auto y) { return x < y; });
  SetScalar<2, uint64_t>(t["LessEqual"], [](auto x, auto y) { return x <= y; });
  SetScalar<2, uint64_t>(t["Greater"], [](auto x, auto y) { return x > y; });
  SetScalar<2, uint64_t>(t["GreaterEqual"], [](auto x, auto y) { return x >= y; });
  SetScalar<2, uint64_t, bool, Complex64, Complex128>(t["Equal"],
                                                      [](auto x, auto y) { return x == y; });
  SetScalar<2, uint64_t, bool, Complex64, Complex128>(t["NotEqual"],
                                                      [](auto x, auto y) { return x != y; });
}

void AddStrings(LoopTable& t) {
  SetScalar<2, TString>(t["Equal"],
                        [](const TString& x, const TString& y) { return x.view() == y.view(); });
  SetScalar<2, TString>(t["NotEqual"],
                        [](const TString& x, const TString& y) { return x.view() != y.view(); });
  SetScalar<2, TString>(
      t["AddV2"],
      [](const TString& x, const TString& y) {
        return TString(std::string(x.view()).append(y.view()));
      },
      LoopCost::kLibraryCall);
}

template <typename T>
void Select(const void* const* in, uint32_t repeated, void* out, int64_t count) {
  const auto index = [&](int k, int64_t i) { return (repeated >> k & 1) != 0 ? 0 : i; };
  for (int64_t i = 0; i < count; ++i) {
    const int k = static_cast<const uint8_t*>(in[0])[index(0, i)] != 0 ? 1 : 2;
    static_cast<T*>(out)[i] = static_cast<const T*>(in[k])[index(k, i)];
  }
}

// Elements of 4 and 8 bytes have vector loops.
void AddSelection(Loops& loops) {
  for (const DType dtype : kPlain.Members()) {
    if (SizeOf(dtype) == 1) loops.Set(dtype, LoopCost::kScalar, Select<uint8_t>);
    if (SizeOf(dtype) == 2) loops.Set(dtype, LoopCost::kScalar, Select<uint16_t>);
  }
  loops.Set(DType::kComplex128, LoopCost::kScalar, Select<Complex128>);
  loops.Set(DType::kString, LoopCost::kLibraryCall, Select<TString>);
}

}  // namespace

void AddScalarLoops(LoopTable& table) {
  AddInteger(table);
  AddShifts(table);
  AddDivision(table);
  AddRounding(table);
  AddComplexArithmetic(table);
  AddComplexFunctions(table);
  AddComparisons(table);
  AddStrings(table);
  AddSelection(table["SelectV2"]);
}

}  // namespace capstan::cpu
