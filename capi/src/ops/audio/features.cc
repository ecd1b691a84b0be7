// What speech models start from. Both ops work in float64, as TensorFlow's do: the logarithm of a
// quiet band would show the rounding of a loud one.

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

#include "core/allocator.h"
#include "cpu/signal/fourier.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

int64_t PaddedWindowOf(const ShapeContext& c) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(c.attr<int64_t>("window_size")));
}

void SpectrogramShape(ShapeContext& c) {
  const auto window = c.attr<int64_t>("window_size");
  const auto stride = c.attr<int64_t>("stride");
  Check(window > 1 && window <= INT32_MAX, "window_size must be above 1 and fit int32, got {}",
        window);
  Check(stride > 0, "stride must be positive, got {}", stride);
  const Shape audio = c.WithRank(0, 2);
  const int64_t frames = audio[0] < window ? 0 : 1 + (audio[0] - window) / stride;
  c.SetShape(
      0, {audio[1], audio[0] < 0 ? kUnknownDim : frames, cpu::HalfSpectrumOf(PaddedWindowOf(c))});
}

void Taper(const float* samples, int64_t step, const double* window, int64_t count, double* out) {
  for (int64_t i = 0; i < count; ++i) out[i] = samples[i * step] * window[i];
}

void Magnitudes(const std::complex<double>* z, int64_t count, bool is_squared, float* out) {
  for (int64_t i = 0; i < count; ++i) {
    const auto power = static_cast<float>(z[i].real() * z[i].real() + z[i].imag() * z[i].imag());
    out[i] = is_squared ? power : std::sqrt(power);
  }
}

void Spectrogram(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const auto window = c.attr<int64_t>("window_size");
  const auto stride = c.attr<int64_t>("stride");
  const bool is_squared = c.attr<bool>("magnitude_squared");
  const int64_t channels = out.dim(0);
  const int64_t frames = out.dim(1);
  const int64_t bins = out.dim(2);
  const Scratch<double> hann(window);
  for (int64_t i = 0; i < window; ++i) {
    const double phase = static_cast<double>(i) / static_cast<double>(window);
    hann[i] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * phase);
  }

  const int64_t block = std::clamp<int64_t>((1 << 14) / window, 1, channels * frames);
  const auto transform_blocks = [&](int64_t begin, int64_t end) {
    const Scratch<double> windowed(block * window);
    const Scratch<std::complex<double>> spectra(block * bins);
    for (int64_t first = begin * block; first < end * block; first += block) {
      const int64_t count = std::min(block, channels * frames - first);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t start = (first + i) % frames * stride * channels + (first + i) / frames;
        const float* const samples = c.input(0).data<float>() + start;
        Taper(samples, channels, hann.data(), window, &windowed[i * window]);
      }
      cpu::Fourier(
          {cpu::FourierKind::kFromReal, DType::kFloat64, PaddedWindowOf(c), count, window, 1},
          windowed.data(), spectra.data());
      Magnitudes(spectra.data(), count * bins, is_squared, out.data<float>() + first * bins);
    }
  };
  cpu::ParallelFor(CeilDivide(channels * frames, block), 30 * block * bins, transform_blocks);
}

double Mels(double hertz) { return 1127 * std::log1p(hertz / 700); }

// Triangular bands, evenly spaced in mels. Each reaches from the peak before it to the peak after.
class MelBands {
 public:
  MelBands(const KernelContext& c, int64_t bins)
      : count_(c.attr<int64_t>("filterbank_channel_count")), places_(bins) {
    const double lowest = c.attr<float>("lower_frequency_limit");
    const double highest = c.attr<float>("upper_frequency_limit");
    const int64_t rate = c.input(1).ToInt();
    Check(rate > 0, "sample_rate must be positive, got {}", rate);
    const double hertz_per_bin = 0.5 * static_cast<double>(rate) / static_cast<double>(bins - 1);
    Check(highest / hertz_per_bin < static_cast<double>(bins),
          "upper_frequency_limit {} is above half of the sample_rate {}", highest, rate);
    // The constant bin is always left out.
    first_bin_ = static_cast<int64_t>(1.5 + lowest / hertz_per_bin);
    last_bin_ = static_cast<int64_t>(highest / hertz_per_bin);
    const auto gaps = static_cast<double>(count_ + 1);
    const double spacing = (Mels(highest) - Mels(lowest)) / gaps;
    for (int64_t bin = first_bin_; bin <= last_bin_; ++bin) {
      const double above = Mels(static_cast<double>(bin) * hertz_per_bin) - Mels(lowest);
      places_[bin] = std::fmin(std::fmax(above / spacing, 0), gaps);
    }
  }

  // The bands go to energies[1] and on. There must be room for one more at either end.
  void Collect(const float* powers, double* energies) const {
    std::fill_n(energies, count_ + 2, 0.0);
    for (int64_t bin = first_bin_; bin <= last_bin_; ++bin) {
      const double magnitude = std::sqrt(double{powers[bin]});
      const int64_t peak = std::min(static_cast<int64_t>(places_[bin]), count_);
      const double rising = magnitude * (places_[bin] - static_cast<double>(peak));
      energies[peak] += magnitude - rising;
      energies[peak + 1] += rising;
    }
  }

 private:
  int64_t count_;
  Scratch<double> places_;  // Of each bin, in peaks.
  int64_t first_bin_;
  int64_t last_bin_;
};

void MfccShape(ShapeContext& c) {
  const auto lowest = c.attr<float>("lower_frequency_limit");
  const auto highest = c.attr<float>("upper_frequency_limit");
  const auto bands = c.attr<int64_t>("filterbank_channel_count");
  const auto coefficients = c.attr<int64_t>("dct_coefficient_count");
  Check(lowest >= 0 && highest > lowest,
        "the frequency limits must rise from 0 or more, got {} and {}", lowest, highest);
  Check(coefficients > 0 && coefficients <= bands && bands <= INT32_MAX,
        "dct_coefficient_count must be from 1 to filterbank_channel_count, got {} and {}",
        coefficients, bands);
  const Shape spectrogram = c.WithRank(0, 3);
  Check(spectrogram[2] != 0 && spectrogram[2] != 1, "spectrogram needs 2 or more bins, got {}",
        c.input(0));
  c.WithRank(1, 0);
  c.SetShape(0, {spectrogram[0], spectrogram[1], coefficients});
}

void Mfcc(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const int64_t bins = c.input(0).dim(2);
  const MelBands mel(c, bins);
  const auto bands = c.attr<int64_t>("filterbank_channel_count");
  const int64_t coefficients = out.dim(2);
  const Scratch<double> cosines(coefficients * bands);
  const double step = std::numbers::pi / static_cast<double>(bands);
  const double norm = std::sqrt(2 / static_cast<double>(bands));
  for (int64_t i = 0; i < coefficients; ++i) {
    for (int64_t j = 0; j < bands; ++j) {
      cosines[i * bands + j] =
          norm * std::cos(step * static_cast<double>(i) * (static_cast<double>(j) + 0.5));
    }
  }
  const auto describe_frames = [&](int64_t begin, int64_t end) {
    constexpr double kSilence = 1e-12;
    const Scratch<double> energies(bands + 2);
    double* const logs = &energies[1];
    for (int64_t frame = begin; frame < end; ++frame) {
      mel.Collect(c.input(0).data<float>() + frame * bins, energies.data());
      for (int64_t j = 0; j < bands; ++j) logs[j] = std::log(std::max(logs[j], kSilence));
      for (int64_t i = 0; i < coefficients; ++i) {
        double sum = 0;
        for (int64_t j = 0; j < bands; ++j) sum += cosines[i * bands + j] * logs[j];
        out.data<float>()[frame * coefficients + i] = static_cast<float>(sum);
      }
    }
  };
  cpu::ParallelFor(out.size() / coefficients, 10 * bins + bands * (20 + 3 * coefficients),
                   describe_frames);
}

}  // namespace

CAPSTAN_OP_FAMILY(AudioFeatures) {
  ops.Add(
         "AudioSpectrogram(input: float32) -> (spectrogram: float32)"
         " [window_size: int, stride: int, magnitude_squared: bool = false]")
      .Shape(SpectrogramShape)
      .Kernel(Spectrogram)
      .LacksGradient();
  ops.Add(
         "Mfcc(spectrogram: float32, sample_rate: int32) -> (output: float32)"
         " [upper_frequency_limit: float = 4000, lower_frequency_limit: float = 20,"
         " filterbank_channel_count: int = 40, dct_coefficient_count: int = 13]")
      .Shape(MfccShape)
      .Kernel(Mfcc)
      .LacksGradient();
}

}  // namespace capstan
