// Positions and weights are float32, and rounded where TensorFlow's are, since that decides which
// pixels a filter with a sharp edge takes in.

#include "cpu/signal/resample.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <span>

#include "core/error.h"
#include "cpu/signal/pixel_rows.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

template <int kLobes>
float Lanczos(float x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  if (x > kLobes) return 0;
  if (x <= 1e-3) return 1;
  return kLobes * std::sin(kPi * x) * std::sin(kPi * x / kLobes) / (kPi * kPi * x * x);
}

float Gaussian(float x) { return x < 1.5F ? static_cast<float>(std::exp(-2.0 * (x * x))) : 0; }

float Box(float x) { return x < 0.5F ? 1 : x == 0.5F ? 0.5F : 0; }

float Triangle(float x) { return std::max(1 - x, 0.0F); }

float Keys(float x) {
  if (x < 1) return (1.5F * x - 2.5F) * x * x + 1;
  return x < 2 ? ((2.5F - 0.5F * x) * x - 4) * x + 2 : 0;
}

float Mitchell(float x) {
  if (x < 1) return (7.0F / 6 * x - 2) * x * x + 8.0F / 9;
  return x < 2 ? ((2 - 7.0F / 18 * x) * x - 10.0F / 3) * x + 16.0F / 9 : 0;
}

constexpr Filter kFilters[] = {{"lanczos1", 1, Lanczos<1>},
                               {"lanczos3", 3, Lanczos<3>},
                               {"lanczos5", 5, Lanczos<5>},
                               {"gaussian", 1.5F, Gaussian},
                               {"box", 1, Box},
                               {"triangle", 1, Triangle},
                               {"keyscubic", 2, Keys},
                               {"mitchellcubic", 2, Mitchell}};

int64_t PixelWithin(float place, int64_t size) {
  return static_cast<int64_t>(std::clamp<double>(place, 0, static_cast<double>(size - 1)));
}

// Reads and writes a little beyond the rows.
void ResampleRow(const Sampling& columns, int64_t channels, const float* in, float* out) {
  for (const Sampling::Span& span : columns.spans) {
    const float* const weights = columns.weights.data() + span.first_weight;
    for (int64_t channel = 0; channel < channels; channel += kChannelsAtOnce) {
      const float* pixel = in + span.first_pixel * channels + channel;
      float sums[kChannelsAtOnce] = {};
      for (int64_t i = 0; i < span.count; ++i, pixel += channels) {
        for (int64_t j = 0; j < kChannelsAtOnce; ++j) sums[j] += weights[i] * pixel[j];
      }
      std::ranges::copy(sums, out + channel);
    }
    out += channels;
  }
}

float GainOf(const Resample& r) { return 1 / (r.rows.total_weight * r.columns.total_weight); }

// The rough cycles for one new row.
int64_t CostOfRow(const Resample& r) {
  const int64_t taps = std::ssize(r.rows.weights) / std::ssize(r.rows.spans) + 1;
  return r.channels * (taps * r.columns.source_size / 2 + std::ssize(r.columns.weights));
}

}  // namespace

const Filter& FilterNamed(std::string_view name) {
  const auto lowered = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  for (const Filter& filter : kFilters) {
    if (std::ranges::equal(name, filter.name, {}, lowered)) return filter;
  }
  Fail(Code::kInvalidArgument,
       "kernel_type must be lanczos1, lanczos3, lanczos5, gaussian, box, triangle, keyscubic or"
       " mitchellcubic, got '{}'",
       name);
}

Sampling SampleByFilter(int64_t from, int64_t to, const Filter& filter, float scale,
                        float translation, bool antialias) {
  const float step = 1 / scale;
  const float origin = -step * translation;
  const float stretch = antialias ? std::max(step, 1.0F) : 1;
  const float shrink = 1 / stretch;
  const float reach = filter.radius * stretch;
  Sampling sampling = {from, 1, std::vector<Sampling::Span>(to)};
  std::vector<float>& weights = sampling.weights;
  for (int64_t i = 0; i < to; ++i) {
    const float travelled = (static_cast<float>(i) + 0.5F) * step;
    const float center = travelled + origin;
    if (!(center >= 0 && center <= static_cast<float>(from))) continue;
    const int64_t first = PixelWithin(std::ceil(center - reach - 0.5F), from);
    const int64_t last = PixelWithin(std::floor(center + reach - 0.5F), from);
    sampling.spans[i] = {first, std::ssize(weights), last - first + 1};
    float total = 0;
    for (int64_t pixel = first; pixel <= last; ++pixel) {
      const float offset = static_cast<float>(pixel) + 0.5F - center;
      total += weights.emplace_back(filter.weight(std::abs(offset * shrink)));
    }
    const float share = std::abs(total) >= 1000 * FLT_MIN ? 1 / total : 0;
    for (float& weight : std::span(weights).subspan(sampling.spans[i].first_weight))
      weight *= share;
  }
  return sampling;
}

Sampling SampleByArea(int64_t from, int64_t to, bool align_corners) {
  const int64_t inset = align_corners && from > 1 && to > 1 ? 1 : 0;
  const float step = static_cast<float>(from - inset) / static_cast<float>(to - inset);
  Sampling sampling = {from, step, std::vector<Sampling::Span>(to)};
  std::vector<float>& weights = sampling.weights;
  for (int64_t i = 0; i < to; ++i) {
    const float low = static_cast<float>(i) * step;
    const float high = static_cast<float>(i + 1) * step;
    const int64_t first = PixelWithin(low, from);
    const int64_t last = std::max(first, PixelWithin(std::ceil(high) - 1, from));
    sampling.spans[i] = {first, std::ssize(weights), last - first + 1};
    for (int64_t pixel = first; pixel <= last; ++pixel) {
      // The last pixel also stands for whatever lies beyond the image.
      const float start = pixel == first ? low : static_cast<float>(pixel);
      const float end = pixel == last ? high : static_cast<float>(pixel + 1);
      weights.push_back(first == last ? step : end - start);
    }
  }
  return sampling;
}

void ResampleImages(const Resample& r, DType dtype, const void* source, float* resampled) {
  const int64_t height = std::ssize(r.rows.spans);
  const int64_t source_row = r.columns.source_size * r.channels;
  const int64_t new_row = std::ssize(r.columns.spans) * r.channels;
  const float gain = GainOf(r);
  ParallelFor(r.batch * height, CostOfRow(r), [&](int64_t begin, int64_t end) {
    const FloatRows rows(dtype, source, source_row);
    const Scratch<float> blended(source_row + kChannelsAtOnce);
    const Scratch<float> line(new_row + kChannelsAtOnce);
    for (int64_t row = begin; row < end; ++row) {
      const Sampling::Span& span = r.rows.spans[row % height];
      const int64_t first = row / height * r.rows.source_size + span.first_pixel;
      std::fill_n(blended.data(), source_row + kChannelsAtOnce, 0.0F);
      for (int64_t i = 0; i < span.count; ++i) {
        AddScaled(rows[first + i], r.rows.weights[span.first_weight + i], blended.data(),
                  source_row);
      }
      ResampleRow(r.columns, r.channels, blended.data(), line.data());
      std::transform(line.data(), line.data() + new_row, resampled + row * new_row,
                     [gain](float sum) { return sum * gain; });
    }
  });
}

void ResampleImagesBackward(const Resample& r, const float* resampled, float* source) {
  const int64_t height = std::ssize(r.rows.spans);
  const int64_t source_row = r.columns.source_size * r.channels;
  const int64_t image_size = r.rows.source_size * source_row;
  const float gain = GainOf(r);
  ParallelFor(r.batch, height * CostOfRow(r), [&](int64_t begin, int64_t end) {
    std::fill(source + begin * image_size, source + end * image_size, 0.0F);
    const Scratch<float> line(source_row);
    const float* pixel = resampled + begin * height * std::ssize(r.columns.spans) * r.channels;
    for (int64_t row = begin * height; row < end * height; ++row) {
      std::fill_n(line.data(), source_row, 0.0F);
      for (const Sampling::Span& span : r.columns.spans) {
        for (int64_t i = 0; i < span.count; ++i) {
          AddScaled(pixel, r.columns.weights[span.first_weight + i],
                    &line[(span.first_pixel + i) * r.channels], r.channels);
        }
        pixel += r.channels;
      }
      const Sampling::Span& span = r.rows.spans[row % height];
      float* const first = source + row / height * image_size + span.first_pixel * source_row;
      for (int64_t i = 0; i < span.count; ++i) {
        AddScaled(line.data(), gain * r.rows.weights[span.first_weight + i], first + i * source_row,
                  source_row);
      }
    }
  });
}

}  // namespace capstan::cpu
