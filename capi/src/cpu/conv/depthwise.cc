#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/partial_sums.h"
#include "cpu/conv/regions.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/depthwise.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// Each part of the pixels lists each region's taps anew.
constexpr int64_t kDepthwisePartPixels = 512;
// The filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kMaxDepthwiseParts = 16;
constexpr int64_t kMinSummedPartPixels = 256;
constexpr int64_t kShareGrain = 4;
// Pixels that are listed together.
constexpr int64_t kPixelsAtOnce = 32;

// As an IndexedProduct, but each column has a channel of the image to itself: c[row.other + j] is
// the sum over the steps of image[row.image + step.image + j] * b[step.other + j].
template <typename T>
struct ChannelProducts {
  OffsetList rows;
  OffsetList steps;
  int64_t channels;
  const T* image;
  const T* b;
  T* c;
};

// Rows of sums.
template <typename T, int kRows, bool kAccumulates>
struct ChannelTile {
  // Computes kVectors like `part`, side by side, from channel `at`. The sums of the first `done`
  // lanes are there already.
  template <int kVectors, typename Part>
  HWY_INLINE void Sum(const ChannelProducts<T>& p, Part part, int64_t at, int64_t done = 0) const {
    const hn::ScalableTag<T> d;
    VectorOf<T> sums[kRows][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
    // Results that lie apart, as under a stride, defeat the processor's own prefetching.
    if constexpr (!kAccumulates) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) __builtin_prefetch(next_results[i] + at);
    }
    for (const Offsets& step : p.steps) {
#pragma GCC unroll 2
      for (int j = 0; j < kVectors; ++j) {
        const auto factor = part.Load(p.b + (step.other + at) + j * kLanes<T>);
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
          const auto x = part.Load(images[i] + (step.image + at) + j * kLanes<T>);
          sums[i][j] = hn::MulAdd(x, factor, sums[i][j]);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* const to = results[i / kVectors] + at + i % kVectors * kLanes<T>;
      auto sum = sums[i / kVectors][i % kVectors];
      if constexpr (kAccumulates) {
        if (i / kVectors >= count) continue;
        if constexpr (kVectors == 1) sum = hn::IfThenZeroElse(hn::FirstN(d, done), sum);
        sum = hn::Add(sum, part.Load(to));
      }
      part.Store(sum, to);
    }
  }

  const T* images[kRows];
  T* results[kRows];
  const T* next_results[kRows];
  int64_t count;  // The rows after these repeat the last one.
};

template <typename T, int kRows, bool kAccumulates>
HWY_NOINLINE void MultiplyChannels(const ChannelProducts<T>& products) {
  const ChannelProducts<T> p = products;
  constexpr RowPart<T, true> kWhole = {0, kLanes<T>};
  for (int64_t first = 0; first < std::ssize(p.rows); first += kRows) {
    ChannelTile<T, kRows, kAccumulates> tile;
    tile.count = std::ssize(p.rows) - first;
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
      const Offsets& row = p.rows[first + std::min<int64_t>(i, tile.count - 1)];
      tile.images[i] = p.image + row.image;
      tile.results[i] = p.c + row.other;
      tile.next_results[i] =
          p.c + p.rows[first + std::min<int64_t>(kRows + i, tile.count - 1)].other;
    }
    if (p.channels < kLanes<T>) {
      tile.template Sum<1>(p, RowPart<T, false>{0, static_cast<size_t>(p.channels)}, 0);
      continue;
    }
    int64_t next = 0;
    for (; next + 2 * kLanes<T> <= p.channels; next += 2 * kLanes<T>) {
      tile.template Sum<2>(p, kWhole, next);
    }
    // The last vector overlaps the one before it, so there is no partial one.
    for (; next < p.channels; next += kLanes<T>) {
      const int64_t at = std::min(next, p.channels - kLanes<T>);
      tile.template Sum<1>(p, kWhole, at, next - at);
    }
  }
}

// A convolution with one output channel for each input channel.
template <typename T>
class Channelwise {
 public:
  explicit Channelwise(const Convolution& c)
      : c_(c),
        channels_(c.OutputChannels()),
        input_(static_cast<T*>(c.input)),
        filter_(static_cast<T*>(c.filter)),
        output_(static_cast<T*>(c.output)),
        is_backwards_(c.pass == ConvolutionPass::kInputGradient),
        sums_filter_(c.pass == ConvolutionPass::kFilterGradient),
        regions_(c.window, is_backwards_,
                 {channels_, channels_, 1, is_backwards_ ? -channels_ : channels_}),
        cost_(c.window.Outputs() * c.Places() * (channels_ / 8 + 1)) {}

  void Compute() const {
    const int64_t parts = Parts();
    const PartialSums sums(filter_, c_.FilterSize(), sums_filter_ ? parts : 1);
    ParallelFor(parts, cost_ / parts, [&](int64_t first_part, int64_t end_part) {
      const Scratch<Offsets> list(c_.Places());
      for (int64_t part = first_part; part < end_part; ++part) {
        const Workplace place = {list.data(), sums_filter_ ? sums[part] : nullptr};
        if (sums_filter_) std::fill_n(place.sums, c_.FilterSize(), T{0});
        regions_.ForEachShare(part, parts, kShareGrain,
                              [&](const Region& region, int64_t begin, int64_t end) {
                                ComputeShare(region, begin, end, place);
                              });
      }
    });
    if (sums_filter_) sums.AddUp();
  }

 private:
  struct Workplace {
    Offsets* taps;
    T* sums;  // Of the filter's gradient.
  };

  int64_t Parts() const {
    if (sums_filter_) {
      return static_cast<int64_t>(std::bit_floor<uint64_t>(
          std::clamp<int64_t>(regions_.pixels() / kMinSummedPartPixels, 1, kMaxDepthwiseParts)));
    }
    const int64_t threads = cost_ < kParallelThreshold ? 1 : ThreadsAvailable();
    return CeilDivide(regions_.PartsOf(kDepthwisePartPixels), threads) * threads;
  }

  // For the filter's gradient, rows are taps and steps are pixels.
  void ComputeShare(const Region& region, int64_t begin, int64_t end,
                    const Workplace& place) const {
    const OffsetList taps = region.taps.List(0, region.taps.size(), place.taps);
    const T* const first_place = filter_ + (is_backwards_ ? c_.FilterSize() - channels_ : 0);
    T* const result = is_backwards_ ? input_ : output_;
    std::array<Offsets, kPixelsAtOnce> list;
    for (int64_t first = begin; first < end; first += kPixelsAtOnce) {
      const int64_t stop = std::min(end, first + kPixelsAtOnce);
      const OffsetList pixels = region.pixels.List(first, stop, list.data());
      if (sums_filter_) {
        MultiplyChannels<T, 5, true>({taps, pixels, channels_, input_, output_, place.sums});
        continue;
      }
      MultiplyChannels<T, 4, false>(
          {pixels, taps, channels_, is_backwards_ ? output_ : input_, first_place, result});
      if (!c_.epilogue) continue;
      region.pixels.ForEachRun(first, stop, [&](Offsets at, int64_t count) {
        c_.epilogue.Apply(result + at.other, count, channels_, region.pixels.steps[3].other);
      });
    }
  }

  const Convolution& c_;
  int64_t channels_;
  T* input_;
  T* filter_;
  T* output_;
  bool is_backwards_;
  bool sums_filter_;
  Regions regions_;
  int64_t cost_;
};

template <typename T>
void ConvolveChannels(const Convolution& c) {
  if (!ConvolveChannelsByLines(c)) Channelwise<T>(c).Compute();
}

// An input channel that feeds several outputs is repeated for each of them.
template <typename T>
void ConvolveRepeated(const Convolution& c) {
  T* const input = static_cast<T*>(c.input);
  const int64_t copies = c.group_outputs;
  if (copies == 1) return ConvolveChannels<T>(c);
  const int64_t size = c.window.batch * c.window.InputsPerImage() * c.groups;
  const Scratch<T> repeated(CheckedMultiply(size, copies));
  const bool is_result = c.pass == ConvolutionPass::kInputGradient;
  Convolution wide = c;
  wide.groups = c.OutputChannels();
  wide.group_outputs = 1;
  wide.input = repeated.data();
  if (is_result) {
    wide.epilogue = {};
    ConvolveChannels<T>(wide);
  }
  ParallelFor(size, copies, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* const first = &repeated[i * copies];
      if (is_result) {
        input[i] = std::accumulate(first, first + copies, T{0});
      } else {
        std::fill_n(first, copies, input[i]);
      }
    }
  });
  if (!is_result) return ConvolveChannels<T>(wide);
  c.epilogue.ApplyInParallel(input, size / c.groups, c.groups);
}

void Depthwise(const Convolution& c) {
  (c.dtype == DType::kFloat32 ? ConvolveRepeated<float> : ConvolveRepeated<double>)(c);
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(Depthwise);

void ConvolveDepthwise(const Convolution& convolution) {
  HWY_DYNAMIC_DISPATCH(Depthwise)(convolution);
}

}  // namespace capstan::cpu
#endif
