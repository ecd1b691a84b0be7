#include "cpu/signal/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "cpu/signal/pixel_rows.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// The source pixels, along one axis, that a resized pixel blends. Positions and weights are
// float32 whatever the dtype, since TensorFlow's rounding decides which pixel is the nearest.
struct Blend {
  std::array<int64_t, 4> pixels;
  std::array<float, 4> weights;
};

int TapsOf(Interpolation interpolation) { return 1 << static_cast<int>(interpolation); }

// Keys' cubic, for a distance of up to 2.
float CubicWeight(float distance, float a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
}

Blend CubicBlend(float position, int64_t size, bool half_pixel_centers) {
  constexpr float kDivisions = 1024;  // TensorFlow reads its weights from a table this fine.
  const float whole = std::floor(position);
  const float fraction = std::rint((position - whole) * kDivisions) / kDivisions;
  Blend blend = {};
  float total = 0;
  for (int i = 0; i < 4; ++i) {
    const int64_t pixel = static_cast<int64_t>(whole) + i - 1;
    blend.pixels[i] = std::clamp<int64_t>(pixel, 0, size - 1);
    if (half_pixel_centers && pixel != blend.pixels[i]) continue;
    const float distance = std::abs(static_cast<float>(i - 1) - fraction);
    blend.weights[i] = CubicWeight(distance, half_pixel_centers ? -0.5F : -0.75F);
    total += blend.weights[i];
  }
  if (half_pixel_centers && total != 0) {
    for (float& weight : blend.weights) weight /= total;
  }
  return blend;
}

Blend BlendAt(const Resize& resize, int64_t pixel, int64_t from, int64_t to) {
  const PixelGrid grid = resize.grid;
  const int64_t inset = grid.align_corners && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - inset) / static_cast<float>(to - inset);
  const float half = grid.half_pixel_centers ? 0.5F : 0;
  const float center = (static_cast<float>(pixel) + half) * scale;
  const auto bounded = [&](float place) {
    return std::clamp<int64_t>(static_cast<int64_t>(place), 0, from - 1);
  };
  if (resize.interpolation == Interpolation::kNearest) {
    return {{bounded(grid.align_corners ? std::round(center) : std::floor(center))}, {1}};
  }
  const float position = center - half;
  if (resize.interpolation == Interpolation::kCubic) {
    return CubicBlend(position, from, grid.half_pixel_centers);
  }
  const float fraction = position - std::floor(position);
  return {{bounded(std::floor(position)), bounded(std::ceil(position))}, {1 - fraction, fraction}};
}

// Two weights would turn a flat 255 into 254.99998, which a cast to uint8 shows.
float Between(float from, float to, float fraction) {
  const float step = (to - from) * fraction;
  return from + step;
}

// Shrinks rows of a decoded photograph linearly. It first lines up the pixels on either side of
// each new one, so that no others are converted and the blending is one long loop.
class BytePairs {
 public:
  BytePairs(std::span<const Blend> columns, int64_t channels, int64_t source_row)
      : columns_(columns),
        channels_(channels),
        source_row_(source_row),
        pitch_(std::ssize(columns) * channels + kChannelsAtOnce),
        bytes_(2 * pitch_),
        floats_(2 * pitch_),
        fractions_(pitch_) {
    std::fill_n(bytes_.data(), 2 * pitch_, 0);
    float* fraction = fractions_.data();
    for (const Blend& column : columns)
      fraction = std::fill_n(fraction, channels, column.weights[1]);
  }

  void ResizeRow(const uint8_t* source, float* out) const {
    const int64_t channels = channels_;
    const int64_t pitch = pitch_;
    const int64_t last_roomy = source_row_ - kChannelsAtOnce;
    uint8_t* to = bytes_.data();
    const Blend* column = columns_.data();
    const Blend* const end = column + columns_.size();
    const auto line_up = [&](size_t count) {
      const uint8_t* const left = source + column->pixels[0];
      const uint8_t* const right = source + column->pixels[1];
      std::memcpy(to, left, count);
      std::memcpy(to + pitch, right, count);
      to += channels;
    };
    for (; column < end && column->pixels[1] <= last_roomy; ++column) line_up(kChannelsAtOnce);
    for (; column < end; ++column) line_up(channels);
    float* const sides = floats_.data();
    const float* const fractions = fractions_.data();
    Convert(DType::kUInt8, bytes_.data(), DType::kFloat32, sides, 2 * pitch);
#pragma omp simd
    for (int64_t i = 0; i < pitch - kChannelsAtOnce; ++i) {
      out[i] = Between(sides[i], sides[pitch + i], fractions[i]);
    }
  }

 private:
  std::span<const Blend> columns_;
  int64_t channels_;
  int64_t source_row_;
  int64_t pitch_;
  Scratch<uint8_t> bytes_;
  Scratch<float> floats_;
  Scratch<float> fractions_;
};

class Resizer {
 public:
  explicit Resizer(const Resize& resize)
      : r_(resize),
        columns_(r_.resized_width),
        source_row_(r_.source_width * r_.channels),
        resized_row_(r_.resized_width * r_.channels) {
    for (int64_t x = 0; x < r_.resized_width; ++x) {
      columns_[x] = BlendAt(r_, x, r_.source_width, r_.resized_width);
      for (int64_t& pixel : columns_[x].pixels) pixel *= r_.channels;
    }
  }

  void CopyNearest(const char* source, char* resized) const {
    const size_t size = SizeOf(r_.dtype);
    ParallelFor(r_.batch * r_.resized_height, resized_row_, [&](int64_t begin, int64_t end) {
      int64_t previous = -1;
      for (int64_t row = begin; row < end; ++row) {
        const int64_t from = SourceRows(row).pixels[0];
        char* const out = resized + row * resized_row_ * size;
        if (std::exchange(previous, from) == from) {
          std::memcpy(out, out - resized_row_ * size, resized_row_ * size);
          continue;
        }
        for (int64_t x = 0; x < r_.resized_width; ++x) {
          std::memcpy(out + x * r_.channels * size,
                      source + (from * source_row_ + columns_[x].pixels[0]) * size,
                      r_.channels * size);
        }
      }
    });
  }

  // Source rows are resized across once, and kept while the next resized rows blend them too.
  template <int kTaps>
  void Forward(const void* source, float* resized) const {
    const auto resize_rows = [&](int64_t begin, int64_t end) {
      const FloatRows rows(r_.dtype, source, source_row_);
      std::optional<BytePairs> pairs;
      const bool skips_most = r_.source_width > 5 * r_.resized_width;
      if (kTaps == 2 && skips_most && r_.dtype == DType::kUInt8 && r_.channels <= kChannelsAtOnce) {
        pairs.emplace(std::span(columns_.data(), r_.resized_width), r_.channels, source_row_);
      }
      const int64_t pitch = resized_row_ + kChannelsAtOnce;
      const Scratch<float> kept(kTaps * pitch);
      std::array<int64_t, kTaps> kept_rows;
      kept_rows.fill(-1);
      for (int64_t row = begin; row < end; ++row) {
        const Blend blend = SourceRows(row);
        std::array<const float*, kTaps> lines;
        for (int i = 0; i < kTaps; ++i) {
          const int64_t slot = blend.pixels[i] % kTaps;
          lines[i] = &kept[slot * pitch];
          if (std::exchange(kept_rows[slot], blend.pixels[i]) == blend.pixels[i]) continue;
          if (pairs) {
            pairs->ResizeRow(static_cast<const uint8_t*>(source) + blend.pixels[i] * source_row_,
                             &kept[slot * pitch]);
          } else {
            ResizeRow<kTaps>(rows[blend.pixels[i]], &kept[slot * pitch]);
          }
        }
        Mix<kTaps>(lines, blend, resized + row * resized_row_, resized_row_);
      }
    };
    ParallelFor(r_.batch * r_.resized_height, resized_row_ * kTaps, resize_rows);
  }

  template <typename T>
  void Backward(const T* resized, T* source) const {
    const int taps = TapsOf(r_.interpolation);
    const int64_t image = r_.source_height * source_row_;
    ParallelFor(r_.batch, r_.resized_height * resized_row_ * taps, [&](int64_t begin, int64_t end) {
      std::fill(source + begin * image, source + end * image, T{0});
      const Scratch<T> line(source_row_);
      for (int64_t row = begin * r_.resized_height; row < end * r_.resized_height; ++row) {
        std::fill_n(line.data(), source_row_, T{0});
        for (int64_t x = 0; x < r_.resized_width; ++x) {
          for (int i = 0; i < taps; ++i) {
            AddScaled<T>(resized + row * resized_row_ + x * r_.channels, columns_[x].weights[i],
                         &line[columns_[x].pixels[i]], r_.channels);
          }
        }
        const Blend blend = SourceRows(row);
        for (int i = 0; i < taps; ++i) {
          AddScaled<T>(line.data(), blend.weights[i], source + blend.pixels[i] * source_row_,
                       source_row_);
        }
      }
    });
  }

 private:
  template <int kTaps>
  [[gnu::always_inline]] static void Mix(std::array<const float*, kTaps> lines, const Blend& blend,
                                         float* out, int64_t count) {
    const std::array<float, 4> w = blend.weights;
#pragma omp simd
    for (int64_t j = 0; j < count; ++j) {
      if constexpr (kTaps == 2) {
        out[j] = Between(lines[0][j], lines[1][j], w[1]);
      } else {
        out[j] = w[0] * lines[0][j] + w[1] * lines[1][j] + w[2] * lines[2][j] + w[3] * lines[3][j];
      }
    }
  }

  // May write a little beyond the row.
  template <int kTaps>
  void ResizeRow(const float* source, float* out) const {
    const int64_t channels = r_.channels;
    const int64_t last_roomy = channels <= kChannelsAtOnce ? source_row_ - kChannelsAtOnce : -1;
    for (const Blend& column : std::span(columns_.data(), r_.resized_width)) {
      std::array<const float*, kTaps> pixels;
      for (int i = 0; i < kTaps; ++i) pixels[i] = source + column.pixels[i];
      if (column.pixels[kTaps - 1] <= last_roomy) {
        Mix<kTaps>(pixels, column, out, kChannelsAtOnce);
      } else {
        Mix<kTaps>(pixels, column, out, channels);
      }
      out += channels;
    }
  }

  // Rows are numbered through the whole batch.
  Blend SourceRows(int64_t row) const {
    Blend blend = BlendAt(r_, row % r_.resized_height, r_.source_height, r_.resized_height);
    for (int64_t& pixel : blend.pixels) pixel += row / r_.resized_height * r_.source_height;
    return blend;
  }

  const Resize& r_;
  Scratch<Blend> columns_;  // Their pixels are offsets into a row.
  int64_t source_row_;      // Elements.
  int64_t resized_row_;
};

}  // namespace

void ResizeImages(const Resize& resize, const void* source, void* resized) {
  const Resizer resizer(resize);
  if (resize.interpolation == Interpolation::kNearest) {
    return resizer.CopyNearest(static_cast<const char*>(source), static_cast<char*>(resized));
  }
  const bool is_linear = resize.interpolation == Interpolation::kLinear;
  const auto forward = is_linear ? &Resizer::Forward<2> : &Resizer::Forward<4>;
  (resizer.*forward)(source, static_cast<float*>(resized));
}

void ResizeImagesBackward(const Resize& resize, const void* resized, void* source) {
  DispatchFloating(resize.dtype, [&]<typename T>() {
    Resizer(resize).Backward(static_cast<const T*>(resized), static_cast<T*>(source));
  });
}

}  // namespace capstan::cpu
