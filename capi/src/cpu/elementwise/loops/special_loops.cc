// Loops of special functions. Floats are computed in double too, which halves the instances.

#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "cpu/elementwise/loops/scalar_map.h"
#include "cpu/elementwise/special_functions.h"

namespace capstan::cpu {
namespace {

namespace eigen = Eigen::numext;

double InverseNormal(double p) { return p >= 0 && p <= 1 ? eigen::ndtri(p) : NAN; }

double Zeta(double x, double q) {
  // Eigen adds a term for each integer from q up to zero, which has no bound. Those terms are the
  // difference of two more zetas.
  if (q < -64 && q != std::floor(q) && x > 1 && x == std::floor(x)) {
    const double fraction = q - std::floor(q);
    const double below_zero = eigen::zeta(x, 1 - fraction) - eigen::zeta(x, 1 - q);
    return eigen::zeta(x, fraction) + (std::fmod(x, 2) == 0 ? below_zero : -below_zero);
  }
  if (std::isnan(x) || std::isnan(q)) return NAN;
  // At a pole, the two sides agree on a sign for even x only.
  if (q <= 0 && q == std::floor(q) && x > 1) return std::fmod(x, 2) == 0 ? INFINITY : NAN;
  const double sum = eigen::zeta(x, q);
  // Eigen's corrections overflow where nothing but the first term counts.
  return std::isnan(sum) && x > 1 && q > 0 ? std::pow(q, -x) : sum;
}

double Polygamma(double n, double x) {
  if (n < 0 || n != std::floor(n)) return NAN;
  if (n == 0) return eigen::digamma(x);
  return (std::fmod(n, 2) == 0 ? -1 : 1) * std::tgamma(n + 1) * Zeta(n + 1, x);
}

template <size_t kArity, auto kFunction>
void SetSpecial(Loops& loops, LoopCost cost = LoopCost::kLibraryCall) {
  SetScalar<kArity, float, double>(
      loops, []<typename T>(T x, auto... rest) { return static_cast<T>(kFunction(x, rest...)); },
      cost);
}

double Erf(double x) { return std::erf(x); }
double Erfc(double x) { return std::erfc(x); }

}  // namespace

// std::lgamma may write the sign to a global, which threads would race on. Nothing here reads it.
double LogGamma(double x) {
#ifdef __linux__
  int sign = 0;
  return lgamma_r(x, &sign);
#else
  return std::lgamma(x);
#endif
}

double InverseErf(double y) {
  const double magnitude = std::abs(y);
  // Going by the lower tail keeps the digits of a y near 1. Newton's method restores those near 0.
  double x = -InverseNormal((1 - magnitude) / 2) / std::numbers::sqrt2;
  if (magnitude < 0.5) {
    x -= (std::erf(x) - magnitude) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  }
  return std::copysign(x, y);
}

void AddSpecialLoops(LoopTable& t) {
  SetSpecial<1, Erf>(t["Erf"]);
  SetSpecial<1, Erfc>(t["Erfc"]);
  SetSpecial<1, InverseErf>(t["Erfinv"]);
  SetSpecial<1, InverseNormal>(t["Ndtri"]);
  SetSpecial<1, LogGamma>(t["Lgamma"]);
  SetSpecial<1, eigen::digamma<double>>(t["Digamma"]);
  SetSpecial<1, eigen::bessel_i0e<double>>(t["BesselI0e"]);
  SetSpecial<1, eigen::bessel_i1e<double>>(t["BesselI1e"]);
  SetSpecial<1, eigen::bessel_i0<double>>(t["BesselI0"]);
  SetSpecial<1, eigen::bessel_i1<double>>(t["BesselI1"]);
  SetSpecial<1, eigen::bessel_j0<double>>(t["BesselJ0"]);
  SetSpecial<1, eigen::bessel_j1<double>>(t["BesselJ1"]);
  SetSpecial<1, eigen::bessel_k0<double>>(t["BesselK0"]);
  SetSpecial<1, eigen::bessel_k0e<double>>(t["BesselK0e"]);
  SetSpecial<1, eigen::bessel_k1<double>>(t["BesselK1"]);
  SetSpecial<1, eigen::bessel_k1e<double>>(t["BesselK1e"]);
  SetSpecial<1, eigen::bessel_y0<double>>(t["BesselY0"]);
  SetSpecial<1, eigen::bessel_y1<double>>(t["BesselY1"]);
  SetSpecial<1, DawsonIntegral>(t["Dawsn"]);
  SetSpecial<1, ExponentialIntegral>(t["Expint"]);
  SetSpecial<1, FresnelCosine>(t["FresnelCos"]);
  SetSpecial<1, FresnelSine>(t["FresnelSin"]);
  SetSpecial<1, SpenceIntegral>(t["Spence"]);
  SetScalar<2, float, double>(t["NextAfter"], [](auto x, auto y) { return std::nextafter(x, y); });
  SetSpecial<2, eigen::gamma_sample_der_alpha<double>>(t["RandomGammaGrad"], LoopCost::kSeries);
  SetSpecial<2, Zeta>(t["Zeta"], LoopCost::kSeries);
  SetSpecial<2, Polygamma>(t["Polygamma"], LoopCost::kSeries);
  SetSpecial<2, eigen::igamma<double>>(t["Igamma"], LoopCost::kSeries);
  SetSpecial<2, eigen::igammac<double>>(t["Igammac"], LoopCost::kSeries);
  SetSpecial<2, eigen::igamma_der_a<double>>(t["IgammaGradA"], LoopCost::kSeries);
  SetSpecial<3, eigen::betainc<double>>(t["Betainc"], LoopCost::kSeries);
}

}  // namespace capstan::cpu
