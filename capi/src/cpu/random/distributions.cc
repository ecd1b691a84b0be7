#include "cpu/random/distributions.h"

#include <Eigen/Core>
#include <limits>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/error.h"
#include "cpu/elementwise/special_functions.h"

namespace capstan::cpu {
namespace {

constexpr double kNoSample = std::numeric_limits<double>::quiet_NaN();

// A block gives two doubles of one kind, and the second is used first.
class DoubleDraws {
 public:
  DoubleDraws(const Philox& stream, uint64_t skipped) : reader_(stream.Skipped(skipped)) {}

  double Uniform() {
    if (uniform_) return *std::exchange(uniform_, std::nullopt);
    const std::array<uint32_t, 4> words = reader_.Block();
    uniform_ = Unit<double>(words.data());
    return Unit<double>(&words[2]);
  }
  double Normal() {
    if (normal_) return *std::exchange(normal_, std::nullopt);
    const std::array<double, 2> pair = NormalPair<double>(reader_.Block().data());
    normal_ = pair[0];
    return pair[1];
  }

 private:
  StreamReader reader_;
  std::optional<double> uniform_;
  std::optional<double> normal_;
};

// The blocks that each number has to itself.
constexpr uint64_t kStretch = 256;
constexpr uint64_t kStretchOfWaiting = 42;
// From this mean on, rejection is faster than counting events.
constexpr double kLeastMeanToReject = 10;

// What log k! has beyond Stirling's formula.
double StirlingRemainder(double k) {
  const double n = k <= 9 ? std::floor(k) + 1 : k + 1;
  if (k > 9) return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / (n * n)) / (n * n)) / n;
  return LogGamma(n) - (n - 0.5) * std::log(n) + n - std::log(2 * std::numbers::pi) / 2;
}

// How many geometric waits fit into `count` trials.
double BinomialByWaiting(DoubleDraws draws, double count, double p) {
  const double log_of_failure = std::log1p(-p);
  double trials = 0;
  for (int64_t successes = 0;; ++successes) {
    trials += std::ceil(std::log(draws.Uniform()) / log_of_failure);
    if (trials > count) return static_cast<double>(successes);
  }
}

// Hörmann's transformed rejection with a squeeze, BTRS.
double BinomialByRejection(DoubleDraws draws, double n, double p) {
  const double deviation = std::sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double odds = p / (1 - p);
  const double mode = std::floor((n + 1) * p);
  while (true) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + (n * p + 0.5));
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    if (k < 0 || k > n) continue;
    const double log_ratio_to_mode = (mode + 0.5) * std::log((mode + 1) / (odds * (n - mode + 1))) +
                                     (n + 1) * std::log((n - mode + 1) / (n - k + 1)) +
                                     (k + 0.5) * std::log(odds * (n - k + 1) / (k + 1)) +
                                     StirlingRemainder(mode) + StirlingRemainder(n - mode) -
                                     StirlingRemainder(k) - StirlingRemainder(n - k);
    const double height = v * ((2.83 + 5.1 / b) * deviation) / (a / (margin * margin) + b);
    if (std::log(height) <= log_ratio_to_mode) return k;
  }
}

double RoundedTo(DType dtype, double x) {
  if (dtype == DType::kFloat16) return static_cast<float>(Eigen::half(static_cast<float>(x)));
  return dtype == DType::kFloat32 ? static_cast<float>(x) : x;
}

// Robert's method: a standard normal between bounds, by rejection from a normal, uniform or
// exponential proposal. Every operation is rounded to T.
template <typename T>
class TruncatedNormalSampler {
 public:
  TruncatedNormalSampler(StreamReader& reader, T low, T high)
      : reader_(reader), low_(low), high_(high) {
    const T root = Eigen::numext::sqrt(low * low + T(4));
    rate_ = (low + root) / T(2);
    const T widest_uniform =
        T(2) * Eigen::numext::exp(T(0.5) + low * (low - root) / T(4)) / (low + root);
    if ((low < T(-1.3) && high >= T(0)) || (high > T(1.3) && low <= T(0))) {
      propose_ = &TruncatedNormalSampler::ProposeNormals;
    } else if (high - low < widest_uniform) {
      propose_ = &TruncatedNormalSampler::ProposeUniforms;
    }
  }

  T Next() {
    constexpr int kMostRounds = 1000;
    for (int round = 0; used_ == kept_; ++round) {
      Check(round < kMostRounds,
            "no sample falls between the bounds, {} and {} deviations from the mean",
            static_cast<double>(low_), static_cast<double>(high_));
      used_ = kept_ = 0;
      (this->*propose_)();
    }
    return accepted_[used_++];
  }

 private:
  using Wide = std::conditional_t<sizeof(T) == 8, double, float>;
  static constexpr int kPerBlock = 4 / kWords<T>;

  std::array<T, kPerBlock> Uniforms() {
    const std::array<uint32_t, 4> words = reader_.Block();
    std::array<T, kPerBlock> numbers;
    for (int i = 0; i < kPerBlock; ++i) {
      numbers[i] = T(sizeof(T) == 2 ? UnitFloat(words[i], 10) : Unit<Wide>(&words[i * kWords<T>]));
    }
    return numbers;
  }

  void ProposeNormals() {
    const std::array<uint32_t, 4> words = reader_.Block();
    for (int word = 0; word < 4; word += 2 * kWords<T>) {
      for (const Wide z : NormalPair<Wide>(&words[word])) {
        if (T(z) >= low_ && T(z) <= high_) accepted_[kept_++] = T(z);
      }
    }
  }

  void ProposeUniforms() {
    const std::array<T, kPerBlock> places = Uniforms();
    const std::array<T, kPerBlock> heights = Uniforms();
    const T peak = low_ < T(0) ? T(0) : low_ * low_;
    for (int i = 0; i < kPerBlock; ++i) {
      const T offset = places[i] * (high_ - low_);
      const T z = offset + low_;
      const T square = z * z;
      if (heights[i] <= Eigen::numext::exp((peak - square) / T(2))) accepted_[kept_++] = z;
    }
  }

  void ProposeExponentials() {
    const std::array<T, kPerBlock> numbers = Uniforms();
    for (int i = 0; i < kPerBlock; i += 2) {
      const T z = -Eigen::numext::log(numbers[i]) / rate_ + low_;
      const T gap = low_ < rate_ ? rate_ - z : low_ - rate_;
      if (numbers[i + 1] <= Eigen::numext::exp(-gap * gap / T(2)) && z < high_)
        accepted_[kept_++] = z;
    }
  }

  StreamReader& reader_;
  const T low_;
  const T high_;
  T rate_;
  void (TruncatedNormalSampler::*propose_)() = &TruncatedNormalSampler::ProposeExponentials;
  std::array<T, kPerBlock> accepted_ = {};
  int kept_ = 0;
  int used_ = 0;
};

template <typename T>
void DrawTruncatedNormalsAs(StreamReader& reader, TruncatedNormalParameters p, double* out,
                            int64_t stride, int64_t count) {
  // Mirrored, so that the lower bound is finite and the upper one is above the mean.
  if (std::isinf(p.low) || p.high < p.mean) p = {p.mean, -p.deviation, p.high, p.low};
  const T mean(p.mean);
  const T deviation(p.deviation);
  TruncatedNormalSampler<T> sampler(reader, (T(p.low) - mean) / deviation,
                                    (T(p.high) - mean) / deviation);
  for (int64_t i = 0; i < count; ++i) {
    const T offset = sampler.Next() * deviation;
    out[i * stride] = static_cast<double>(offset + mean);
  }
}

}  // namespace

// Marsaglia and Tsang's method. Below 1, it draws for alpha + 1 and shrinks the result.
double DrawGamma(const Philox& stream, uint64_t index, double alpha) {
  if (!(alpha >= 0)) return kNoSample;
  DoubleDraws draws(stream, index * kStretch);
  if (alpha == 1) return -std::log1p(-draws.Uniform());
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = draws.Normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double cube = root * root * root;
    const double u = draws.Uniform();
    if (u < 1 - 0.0331 * (x * x) * (x * x) ||
        std::log(u) < x * x / 2 + d * (1 - cube + std::log(cube))) {
      return d * cube * (alpha < 1 ? std::pow(draws.Uniform(), 1 / alpha) : 1);
    }
  }
}

// Knuth's product of uniforms for a small rate, and otherwise Hörmann's PTRS.
double DrawPoisson(const Philox& stream, uint64_t index, double rate, double most) {
  if (std::isnan(rate)) return kNoSample;
  DoubleDraws draws(stream, index * kStretch);
  if (rate < kLeastMeanToReject) {
    const double floor = std::exp(-rate);
    double product = 1;
    for (int64_t events = 0;; ++events) {
      product *= draws.Uniform();
      if (product <= floor) return static_cast<double>(events);
    }
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (k > most) continue;
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (std::log(height) <= -rate + k * std::log(rate) - LogGamma(k + 1)) return k;
  }
}

double DrawBinomial(const Philox& stream, uint64_t index, double count, double probability,
                    DType dtype) {
  if (count <= 0 || probability <= 0) return 0;
  if (probability >= 1) return count;
  if (std::isnan(probability) || !std::isfinite(count)) return kNoSample;
  // It counts the rarer outcome.
  const double p = probability <= 0.5 ? probability : 1 - probability;
  const double rare = RoundedTo(dtype, count * p) >= kLeastMeanToReject
                          ? BinomialByRejection({stream, index * kStretch}, count, p)
                          : BinomialByWaiting({stream, index * kStretchOfWaiting}, count, p);
  return probability <= 0.5 ? rare : count - rare;
}

void DrawTruncatedNormals(StreamReader& reader, const TruncatedNormalParameters& p, DType dtype,
                          double* out, int64_t stride, int64_t count) {
  Check(p.deviation > 0, "a standard deviation must be positive, got {}", p.deviation);
  Check(p.low < p.high && (std::isfinite(p.low) || std::isfinite(p.high)),
        "minval must be less than maxval, and one of them finite, got {} and {}", p.low, p.high);
  if (dtype == DType::kFloat16)
    return DrawTruncatedNormalsAs<Eigen::half>(reader, p, out, stride, count);
  (dtype == DType::kFloat64 ? DrawTruncatedNormalsAs<double>
                            : DrawTruncatedNormalsAs<float>)(reader, p, out, stride, count);
}

}  // namespace capstan::cpu
