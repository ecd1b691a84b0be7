// The formulas round where TensorFlow's do, since their results are usually cut to uint8. They
// choose between values and never branch, so that the compiler can vectorise them.

#include "cpu/signal/colors.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

template <typename T>
struct Color {
  T first, second, third;
};

// With ?:, the compiler moves the arithmetic of `a` and `b` into branches.
template <typename T>
[[gnu::always_inline]] inline T Either(bool condition, T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const Bits mask = -static_cast<Bits>(condition);
  return std::bit_cast<T>((std::bit_cast<Bits>(a) & mask) | (std::bit_cast<Bits>(b) & ~mask));
}

template <typename T>
[[gnu::always_inline]] inline T WithinUnit(T x) {
  return Either<T>(x < 0, 0, Either<T>(x > 1, 1, x));
}

template <typename T, typename Function>
[[gnu::flatten]] void MapRun(const T* in, int64_t pixels, T* out, Function function) {
  constexpr int64_t kTile = 64;
  T channels[3][kTile];
  for (int64_t first = 0; first < pixels; first += kTile) {
    const int64_t count = std::min(pixels - first, kTile);
    for (int64_t i = 0; i < count; ++i) {
      for (int j = 0; j < 3; ++j) channels[j][i] = in[3 * (first + i) + j];
    }
    for (int64_t i = 0; i < count; ++i) {
      const Color<T> color = function(channels[0][i], channels[1][i], channels[2][i]);
      channels[0][i] = color.first;
      channels[1][i] = color.second;
      channels[2][i] = color.third;
    }
    for (int64_t i = 0; i < count; ++i) {
      for (int j = 0; j < 3; ++j) out[3 * (first + i) + j] = channels[j][i];
    }
  }
}

template <typename T, typename Function>
void MapColors(const void* in, int64_t pixels, void* out, Function function) {
  ParallelFor(pixels, 10, [&](int64_t begin, int64_t end) {
    MapRun(static_cast<const T*>(in) + 3 * begin, end - begin, static_cast<T*>(out) + 3 * begin,
           function);
  });
}

// A colour, from its largest channel's point of view.
template <typename T>
struct Shade {
  Shade(T r, T g, T b)
      : most(Either(g < b, Either(r < b, b, r), Either(r < g, g, r))),
        least(Either(b < g, Either(b < r, b, r), Either(g < r, g, r))),
        thirds(Either<T>(r == most, 0, Either<T>(g == most, 1, 2))),
        lean(Either(r == most, g - b, Either(g == most, b - r, r - g))) {}

  T Range() const { return most - least; }
  T Saturation() const { return Either<T>(most > 0, Range() / most, 0); }

  // `per_level` is a sixth of a turn over the range, and `third` a third of a turn.
  template <typename Third>
  T Hue(T per_level, Third third) const {
    const T offset = per_level * lean;
    const auto hue = static_cast<T>(offset + thirds * third);
    return Either<T>(Range() > 0, Either(hue < 0, hue + 1, hue), 0);
  }

  T most;
  T least;
  T thirds;  // Of a turn, to that channel's own hue.
  T lean;    // The next channel less the one before.
};

// The colour with these levels, at a hue of 0 to 6 sixths.
Color<float> AtHue(float hue, float least, float range, float most) {
  const float s = Either(hue >= 6, hue - 6, hue);
  const float in_third = s - Either(s >= 4, 4.0F, Either(s >= 2, 2.0F, 0.0F));
  const float rise = range * (1 - std::abs(in_third - 1));
  const float middle = rise + least;
  return {Either(s >= 4, Either(s >= 5, most, middle),
                 Either(s < 1, most, Either(s < 2, middle, least))),
          Either(s < 3, Either(s < 1, middle, most), Either(s < 4, middle, least)),
          Either(s < 3, Either(s < 2, least, middle), Either(s < 5, most, middle))};
}

// In runs of whole pixels, long enough for vectors.
void ScaleContrastOfImage(const float* in, int64_t pixels, int64_t channels, float factor,
                          float* out) {
  const int64_t size = pixels * channels;
  const int64_t run = channels * std::min(pixels, 4 * CeilDivide(64, channels));
  const Scratch<double> sum_memory(run);
  const Scratch<float> mean_memory(run);
  double* const sums = sum_memory.data();
  float* const means = mean_memory.data();
  std::fill_n(sums, run, 0.0);
  for (int64_t at = 0; at < size; at += run) {
    const int64_t length = std::min(run, size - at);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) sums[i] += in[at + i];
  }
  for (int64_t i = channels; i < run; ++i) sums[i % channels] += sums[i];
  for (int64_t i = 0; i < run; ++i) {
    means[i] = static_cast<float>(sums[i % channels] / static_cast<double>(pixels));
  }
  for (int64_t at = 0; at < size; at += run) {
    const int64_t length = std::min(run, size - at);
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[at + i] = (in[at + i] - means[i]) * factor + means[i];
  }
}

}  // namespace

void RgbToHsv(DType dtype, const void* in, int64_t pixels, void* out) {
  DispatchFloating(dtype, [&]<typename T>() {
    MapColors<T>(in, pixels, out, [](T r, T g, T b) -> Color<T> {
      const Shade<T> shade(r, g, b);
      return {shade.Hue(1 / shade.Range() * (T{1} / 6), T{1} / 3), shade.Saturation(), shade.most};
    });
  });
}

void HsvToRgb(DType dtype, const void* in, int64_t pixels, void* out) {
  DispatchFloating(dtype, [&]<typename T>() {
    MapColors<T>(in, pixels, out, [](T hue, T saturation, T value) -> Color<T> {
      const T sixths = hue * 6;
      const auto level = [=](T share) {
        const T tint = saturation * WithinUnit(share);
        return (1 - saturation + tint) * value;
      };
      return {level(std::abs(sixths - 3) - 1), level(2 - std::abs(sixths - 2)),
              level(2 - std::abs(sixths - 4))};
    });
  });
}

void ShiftHue(const float* in, int64_t pixels, float delta, float* out) {
  const float shift = (delta - std::round(delta)) * 6;
  MapColors<float>(in, pixels, out, [shift](float r, float g, float b) {
    const Shade<float> shade(r, g, b);
    const float range = shade.Range();
    const float hue = 2 * shade.thirds + Either(range > 0, shade.lean / range, 0.0F) + shift;
    return AtHue(Either(hue < 0, hue + 6, hue), shade.least, range, shade.most);
  });
}

void ScaleSaturation(const float* in, int64_t pixels, float scale, float* out) {
  MapColors<float>(in, pixels, out, [scale](float r, float g, float b) {
    const Shade<float> shade(r, g, b);
    const float hue = shade.Hue(1 / (6 * shade.Range()), 1.0 / 3) * 6;
    const float range = WithinUnit(shade.Saturation() * scale) * shade.most;
    const float least = shade.most - range;
    return AtHue(hue, least, range, range + least);
  });
}

void ScaleContrast(const float* in, int64_t images, int64_t pixels, int64_t channels, float factor,
                   float* out) {
  const int64_t size = pixels * channels;
  ParallelFor(images, size, [&](int64_t begin, int64_t end) {
    for (int64_t at = begin * size; at < end * size; at += size) {
      ScaleContrastOfImage(in + at, pixels, channels, factor, out + at);
    }
  });
}

}  // namespace capstan::cpu
