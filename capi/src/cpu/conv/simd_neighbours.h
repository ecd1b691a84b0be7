// The sums of a few neighbours along a line of a depthwise convolution. They stay in registers, a
// vector of channels at a time, and share their loads of the image. Include it after
// cpu/simd/simd.h.

#if defined(CAPSTAN_CPU_CONV_SIMD_NEIGHBOURS_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_CPU_CONV_SIMD_NEIGHBOURS_H_
#undef CAPSTAN_CPU_CONV_SIMD_NEIGHBOURS_H_
#else
#define CAPSTAN_CPU_CONV_SIMD_NEIGHBOURS_H_
#endif

#include <algorithm>
#include <array>

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_math.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

inline constexpr int kMostNeighbours = 8;
inline constexpr int kTallestFilter = 7;

// How the neighbours meet the columns of the image that lie under them. If they are whole, all of
// them exist, and only columns within a margin of either end may be missing.
template <int kSize, int kStride, bool kBackwards, int kCount, bool kIsWhole>
struct Reach {
  static constexpr int kNeighbours = kCount;
  static constexpr int kMargin = kSize / 2;
  // Columns ahead of the one at the first neighbour.
  static constexpr int kLead = kBackwards ? (kSize - 1) / kStride : 0;
  static constexpr int kColumns =
      kBackwards ? kLead + (kNeighbours - 1) / kStride + 1 : (kNeighbours - 1) * kStride + kSize;

  // From one set of neighbours to the next, and the rows that the line before did not read.
  static constexpr int kStep = kBackwards ? kNeighbours / kStride : kNeighbours * kStride;
  static constexpr int kNewRows = kBackwards ? 1 : kStride;

  static constexpr bool Lacks(uint32_t neighbours, int i) {
    return !kIsWhole && (neighbours >> i & 1) == 0;
  }
  static constexpr bool LacksColumn(uint32_t columns, int i) {
    return (!kIsWhole || i < kMargin || i >= kColumns - kMargin) && (columns >> i & 1) == 0;
  }

  // The neighbour that has `column` under `tap`, or a negative number.
  static constexpr int NeighbourOf(int column, int tap) {
    if (!kBackwards && (column - tap) % kStride != 0) return -1;
    const int neighbour = kBackwards ? (column - kLead) * kStride + tap : (column - tap) / kStride;
    return neighbour < kNeighbours ? neighbour : -1;
  }
};

// Offsets count elements. Those of the first column and neighbour may lie outside their arrays.
struct Neighbours {
  int64_t channels;
  const float* image;
  float* filter;
  float* pixels;  // The result, or the output's gradient if the filter's is being summed.
  bool fetches_ahead;
  struct Row {
    int64_t image;
    int64_t filter;
  };
  std::array<Row, kTallestFilter> rows;
  int64_t row_count;
  int64_t column;
  int64_t pixel;
  // A bit for each that exists.
  uint32_t columns;
  uint32_t neighbours;
  // The part of the epilogue that is done in registers.
  bool finishes;
  const float* scale;
  const float* bias;
  float low;
  float high;
};

// Calls add(neighbour, tap, x) for each x of one row of the image.
template <typename R, int kSize, typename Add>
HWY_INLINE void ForEachProduct(const float* image, int64_t at, int64_t channels, uint32_t columns,
                               const Add& add) {
#pragma GCC unroll 24
  for (int column = 0; column < R::kColumns; ++column, at += channels) {
    if (HWY_UNLIKELY(R::LacksColumn(columns, column))) continue;
    const auto x = hn::LoadU(hn::ScalableTag<float>(), image + at);
#pragma GCC unroll 8
    for (int tap = 0; tap < kSize; ++tap) {
      if (R::NeighbourOf(column, tap) >= 0) add(R::NeighbourOf(column, tap), tap, x);
    }
  }
}

// The loops jump from pixel to pixel, which defeats the processor's own prefetching. So each vector
// of channels fetches its share of what the next neighbours will meet first.
template <typename R>
HWY_INLINE void FetchAhead(const Neighbours& n, int64_t channel) {
  const auto fetch = [&](const float* array, int64_t first, int pixels) {
    const uintptr_t share = reinterpret_cast<uintptr_t>(array) +
                            (first + pixels * channel) * static_cast<int64_t>(sizeof(float));
#pragma GCC unroll 16
    for (int i = 0; i < pixels * kLanes<float> * 4; i += 64) {
      __builtin_prefetch(reinterpret_cast<const void*>(share + i), 0, 2);
    }
  };
  fetch(n.pixels, n.pixel + R::kNeighbours * n.channels, R::kNeighbours);
  for (int64_t i = std::max<int64_t>(n.row_count - R::kNewRows, 0); i < n.row_count; ++i) {
    fetch(n.image, n.rows[i].image + n.column + R::kColumns * n.channels, R::kStep);
  }
}

template <typename R, int kSize>
HWY_FLATTEN void SumPixels(const Neighbours& n) {
  const hn::ScalableTag<float> d;
  const int64_t channels = n.channels;
  const uint32_t columns = n.columns;
  const uint32_t neighbours = n.neighbours;
  float* const pixels = n.pixels;
  // The last vector overlaps the one before it, so there is no partial one.
  for (int64_t next = 0; next < channels; next += kLanes<float>) {
    const int64_t channel = std::min(next, channels - kLanes<float>);
    if (n.fetches_ahead) FetchAhead<R>(n, channel);
    VectorOf<float> sums[R::kNeighbours];
#pragma GCC unroll 8
    for (auto& sum : sums) sum = hn::Zero(d);
    for (int64_t row = 0; row < n.row_count; ++row) {
      const float* const taps = n.filter + n.rows[row].filter + channel;
      VectorOf<float> factors[kSize];
#pragma GCC unroll 8
      for (int tap = 0; tap < kSize; ++tap) factors[tap] = hn::LoadU(d, taps + tap * channels);
      ForEachProduct<R, kSize>(n.image, n.rows[row].image + n.column + channel, channels, columns,
                               [&](int i, int tap, VectorOf<float> x)
                                   HWY_ATTR { sums[i] = hn::MulAdd(x, factors[tap], sums[i]); });
    }
    if (n.finishes) {
      const auto scale = n.scale != nullptr ? hn::LoadU(d, n.scale + channel) : hn::Set(d, 1.F);
      const auto bias = n.bias != nullptr ? hn::LoadU(d, n.bias + channel) : hn::Set(d, -0.F);
      const auto low = hn::Set(d, n.low);
      const auto high = hn::Set(d, n.high);
#pragma GCC unroll 8
      for (auto& sum : sums) {
        sum = math::AtMost(math::AtLeast(hn::MulAdd(sum, scale, bias), low), high);
      }
    }
    int64_t at = n.pixel + channel;
#pragma GCC unroll 8
    for (int i = 0; i < R::kNeighbours; ++i, at += channels) {
      if (HWY_LIKELY(!R::Lacks(neighbours, i))) hn::StoreU(sums[i], d, pixels + at);
    }
  }
}

// Missing neighbours count as zeros, so an infinity of the image may turn a sum into NaN.
template <typename R, int kSize>
HWY_FLATTEN void SumTaps(const Neighbours& n) {
  const hn::ScalableTag<float> d;
  const int64_t channels = n.channels;
  const uint32_t columns = n.columns;
  for (int64_t next = 0; next < channels; next += kLanes<float>) {
    const int64_t channel = std::min(next, channels - kLanes<float>);
    if (n.fetches_ahead) FetchAhead<R>(n, channel);
    const auto is_done = hn::FirstN(d, next - channel);
    VectorOf<float> gradients[R::kNeighbours];
#pragma GCC unroll 8
    for (int i = 0; i < R::kNeighbours; ++i) {
      gradients[i] = R::Lacks(n.neighbours, i)
                         ? hn::Zero(d)
                         : hn::LoadU(d, n.pixels + (n.pixel + channel + i * channels));
    }
    for (int64_t row = 0; row < n.row_count; ++row) {
      VectorOf<float> sums[kSize];
#pragma GCC unroll 8
      for (auto& sum : sums) sum = hn::Zero(d);
      ForEachProduct<R, kSize>(n.image, n.rows[row].image + n.column + channel, channels, columns,
                               [&](int i, int tap, VectorOf<float> x) HWY_ATTR {
                                 sums[tap] = hn::MulAdd(x, gradients[i], sums[tap]);
                               });
      float* to = n.filter + n.rows[row].filter + channel;
#pragma GCC unroll 8
      for (int tap = 0; tap < kSize; ++tap, to += channels) {
        hn::StoreU(hn::LoadU(d, to) + hn::IfThenZeroElse(is_done, sums[tap]), d, to);
      }
    }
  }
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
