// Each is a power series near zero, and an asymptotic series or a continued fraction beyond.

#include <cmath>
#include <complex>
#include <limits>
#include <numbers>

#include "cpu/elementwise/special_functions.h"

namespace capstan::cpu {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kLastDigit = 0x1p-54;
constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// 1 + r(1) + r(1) r(2) + ..., for as long as the terms count and shrink.
template <typename Ratio>
double AsymptoticSum(const Ratio& ratio) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > kLastDigit && ratio(k) < 1; ++k) {
    term *= ratio(k);
    sum += term;
  }
  return sum;
}

// The sum of z^k / (k! divisor(k)) from k = 1.
template <typename T, typename Divisor>
T DividedExponential(T z, const Divisor& divisor) {
  T sum = 0;
  T power = 1;
  for (int k = 1;; ++k) {
    power *= z / static_cast<double>(k);
    const T term = power / static_cast<double>(divisor(k));
    sum += term;
    if (!(std::norm(term) > kLastDigit * kLastDigit * std::norm(sum))) return sum;
  }
}

int OddNumber(int k) { return 2 * k + 1; }

// The cosine integral is the real part, and the sine integral the imaginary part.
std::complex<double> Fresnel(double x) {
  using Complex = std::complex<double>;
  const double square = x * x;
  if (std::isnan(x)) return {x, x};
  if (square < 2.25) return x * (1.0 + DividedExponential(Complex(0, kPi / 2 * square), OddNumber));
  const Complex limit = std::copysign(0.5, x) * Complex(1, 1);
  if (square > 1e34) return limit;
  // The continued fraction of the complementary error function.
  Complex tail = 0;
  for (int k = 4 + static_cast<int>(140 / square); k >= 0; --k) {
    const Complex denominator = Complex(4 * k + 1, -kPi * square) - tail;
    tail = std::conj(denominator) * ((k == 0 ? 1 : 2 * k * (2 * k - 1)) / std::norm(denominator));
  }
  const double quarter_turns = std::fmod(square, 4) + std::fma(x, x, -square);
  return limit - x * tail * std::polar(1.0, kPi / 2 * quarter_turns);
}

// The dilogarithm of 1 - exp(-u), for |u| up to ln 2. The coefficients are B(2k) / (2k + 1)!.
double Dilogarithm(double u) {
  double sum = 0;
  for (const double coefficient :
       {-3617.0 / 510 / 355687428096000, 7.0 / 6 / 1307674368000, -691.0 / 2730 / 6227020800,
        5.0 / 66 / 39916800, -1.0 / 30 / 362880, 1.0 / 42 / 5040, -1.0 / 30 / 120, 1.0 / 36}) {
    sum = sum * u * u + coefficient;
  }
  return u + u * u * (u * sum - 0.25);
}

}  // namespace

double DawsonIntegral(double x) {
  const double square = x * x;
  if (square < 40) return x * std::exp(-square) * (1 + DividedExponential(square, OddNumber));
  return AsymptoticSum([&](int k) { return (k - 0.5) / square; }) * 0.5 / x;
}

double ExponentialIntegral(double x) {
  if (!(x >= 0)) return kNotANumber;
  if (std::isinf(x)) return x;
  if (x < 42)
    return std::numbers::egamma + std::log(x) + DividedExponential(x, [](int k) { return k; });
  // In halves, since exp(x) overflows before the result does.
  const double root = std::exp(x / 2);
  return AsymptoticSum([&](int k) { return k / x; }) * root / x * root;
}

double FresnelCosine(double x) { return Fresnel(x).real(); }
double FresnelSine(double x) { return Fresnel(x).imag(); }

double SpenceIntegral(double x) {
  if (!(x >= 0)) return kNotANumber;
  if (x == 0) return kPi * kPi / 6;
  if (std::isinf(x)) return -x;
  const double log = std::log(x);
  if (x > 2) return -SpenceIntegral(1 / x) - log * log / 2;
  if (x >= 0.5) return Dilogarithm(-log);
  const double log_of_rest = std::log1p(-x);
  return kPi * kPi / 6 - log * log_of_rest - Dilogarithm(-log_of_rest);
}

}  // namespace capstan::cpu
