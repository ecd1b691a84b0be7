#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <type_traits>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/conv/convolution.h"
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
// A multiple of each number of neighbours.
constexpr int64_t kShareGrain = 12;
// Pixels, or sets of neighbours, that are listed together.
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
  // Where a row and a step each stand for several along a line: how far apart those are.
  Offsets row_gap = {};
  int64_t b_gap = 0;
};

// Rows of sums. Each step adds kRun products to each, from row i + r of the image for the r-th.
template <typename T, int kRows, int kRun, bool kAccumulates>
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
    if constexpr (kRun == 1 && !kAccumulates) {
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) __builtin_prefetch(next_results[i] + at);
    }
    for (const Offsets& step : p.steps) {
#pragma GCC unroll 2
      for (int j = 0; j < kVectors; ++j) {
        const T* const b = p.b + (step.other + at) + j * kLanes<T>;
        VectorOf<T> factors[kRun];
#pragma GCC unroll 8
        for (int r = 0; r < kRun; ++r) factors[r] = part.Load(b + r * p.b_gap);
#pragma GCC unroll 16
        for (int i = 0; i < kRows + kRun - 1; ++i) {
          const auto x = part.Load(images[i] + (step.image + at) + j * kLanes<T>);
#pragma GCC unroll 8
          for (int r = 0; r < kRun; ++r) {
            if (r <= i && i - r < kRows) sums[i - r][j] = hn::MulAdd(x, factors[r], sums[i - r][j]);
          }
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i) {
      T* const to = results[i / kVectors] + at + i % kVectors * kLanes<T>;
      auto sum = sums[i / kVectors][i % kVectors];
      if constexpr (kAccumulates) {
        if (kRun == 1 && i / kVectors >= count) continue;
        if constexpr (kVectors == 1) sum = hn::IfThenZeroElse(hn::FirstN(d, done), sum);
        sum = hn::Add(sum, part.Load(to));
      }
      part.Store(sum, to);
    }
  }

  const T* images[kRows + kRun - 1];
  T* results[kRows];
  const T* next_results[kRows];
  int64_t count;  // The rows after these repeat the last one.
};

template <typename T, int kRows, int kRun = 1, bool kAccumulates = false>
HWY_NOINLINE void MultiplyChannels(const ChannelProducts<T>& products) {
  const ChannelProducts<T> p = products;
  constexpr RowPart<T, true> kWhole = {0, kLanes<T>};
  for (int64_t first = 0; first < std::ssize(p.rows); first += kRun == 1 ? kRows : 1) {
    ChannelTile<T, kRows, kRun, kAccumulates> tile;
    tile.count = std::ssize(p.rows) - first;
#pragma GCC unroll 16
    for (int i = 0; i < kRows + kRun - 1; ++i) {
      const Offsets& row = p.rows[first + (kRun == 1 ? std::min<int64_t>(i, tile.count - 1) : 0)];
      const int gaps = kRun == 1 ? 0 : i;
      tile.images[i] = p.image + (row.image + gaps * p.row_gap.image);
      if (i < kRows) tile.results[i] = p.c + (row.other + gaps * p.row_gap.other);
      if constexpr (kRun == 1) {
        tile.next_results[i] =
            p.c + p.rows[first + std::min<int64_t>(kRows + i, tile.count - 1)].other;
      }
    }
    if (kRun == 1 && p.channels < kLanes<T>) {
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

template <typename T>
struct LineKernel {
  void (*multiply)(const ChannelProducts<T>&);
  int64_t neighbours = 1;  // Pixels along a line that share their loads of the image.
};

// For the filter's gradient, rows are taps and steps are pixels.
template <typename T>
LineKernel<T> KernelForPixels(bool sums_filter) {
  return {sums_filter ? MultiplyChannels<T, 5, 1, true> : MultiplyChannels<T, 4>};
}

// Sharing needs each pixel's taps along the line to be its neighbour's, moved on by one.
template <typename T>
LineKernel<T> KernelFor(const Region& region, int64_t channels, bool sums_filter) {
  if constexpr (std::is_same_v<T, float>) {
    const bool slides = region.taps.steps[2].image == region.pixels.steps[3].image;
    const int64_t taps = slides && channels >= kLanes<T> ? region.taps.counts[2] : 0;
    if (taps == 3 && sums_filter) return {MultiplyChannels<T, 3, 6, true>, 6};
    if (taps == 3) return {MultiplyChannels<T, 6, 3>, 6};
    if (taps == 5 && !sums_filter) return {MultiplyChannels<T, 4, 5>, 4};
    if (taps == 7 && !sums_filter) return {MultiplyChannels<T, 4, 7>, 4};
  }
  return KernelForPixels<T>(sums_filter);
}

// A convolution with one output channel for each input channel.
template <typename T>
class Channelwise {
 public:
  Channelwise(const Convolution& c, T* input)
      : c_(c),
        channels_(c.OutputChannels()),
        input_(input),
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

  // Each line is cut into sets of neighbours, and what they leave over goes pixel by pixel.
  void ComputeShare(Region region, int64_t begin, int64_t end, const Workplace& place) const {
    if (region.pixels.counts[3] == 1) {  // At the image's sides, lines run downwards.
      region.pixels.SwapAxes(2, 3);
      region.taps.SwapAxes(1, 2);
    }
    const LineKernel<T> kernel = KernelFor<T>(region, channels_, sums_filter_);
    const int64_t neighbours = kernel.neighbours;
    if (neighbours == 1) return Run(kernel, region, begin, end, place);
    const int64_t line = region.pixels.counts[3];
    const int64_t taken = line / neighbours * neighbours;
    const Offsets gap = region.pixels.steps[3];
    const auto taken_before = [&](int64_t at) {
      return at / line * taken + std::min(at % line, taken);
    };

    Region sets = region;
    sets.pixels.counts[3] = line / neighbours;
    sets.pixels.steps[3] = {gap.image * neighbours, gap.other * neighbours};
    sets.taps.counts[2] = 1;
    Run(kernel, sets, taken_before(begin) / neighbours, taken_before(end) / neighbours, place, gap);

    Region rest = region;
    rest.pixels.Skip(3, taken);
    Run(KernelForPixels<T>(sums_filter_), rest, begin - taken_before(begin),
        end - taken_before(end), place);
  }

  // `gap` is from one neighbour to the next.
  void Run(LineKernel<T> kernel, const Region& region, int64_t begin, int64_t end,
           const Workplace& place, Offsets gap = {}) const {
    if (begin == end) return;
    const OffsetList taps = region.taps.List(0, region.taps.size(), place.taps);
    const Offsets tap_gap = region.taps.steps[2];
    const int64_t stride = kernel.neighbours > 1 ? gap.other : region.pixels.steps[3].other;
    const T* const first_place = filter_ + (is_backwards_ ? c_.FilterSize() - channels_ : 0);
    std::array<Offsets, kPixelsAtOnce> list;
    for (int64_t first = begin; first < end; first += kPixelsAtOnce) {
      const int64_t stop = std::min(end, first + kPixelsAtOnce);
      const OffsetList pixels = region.pixels.List(first, stop, list.data());
      if (sums_filter_) {
        kernel.multiply({taps, pixels, channels_, input_, output_, place.sums, tap_gap, gap.other});
        continue;
      }
      kernel.multiply({pixels, taps, channels_, is_backwards_ ? output_ : input_, first_place,
                       is_backwards_ ? input_ : output_, gap, tap_gap.other});
      if (!c_.epilogue) continue;
      region.pixels.ForEachRun(first, stop, [&](Offsets at, int64_t count) {
        c_.epilogue.Apply(output_ + at.other, count * kernel.neighbours, channels_, stride);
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

// An input channel that feeds several outputs is repeated for each of them.
template <typename T>
void ConvolveRepeated(const Convolution& c) {
  T* const input = static_cast<T*>(c.input);
  const int64_t copies = c.group_outputs;
  if (copies == 1) return Channelwise(c, input).Compute();
  const int64_t size = c.window.batch * c.window.InputsPerImage() * c.groups;
  const Scratch<T> repeated(CheckedMultiply(size, copies));
  const bool is_result = c.pass == ConvolutionPass::kInputGradient;
  if (is_result) Channelwise(c, repeated.data()).Compute();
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
  if (!is_result) Channelwise(c, repeated.data()).Compute();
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
