// Depthwise convolutions of images by the usual filters. A few neighbours along a line are summed
// in registers, a vector of channels at a time, and share their loads of the image.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "core/shape.h"
#include "cpu/conv/depthwise.h"
#include "cpu/conv/partial_sums.h"
#include "cpu/threads/parallel.h"
#include "platform/caches.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/depthwise_lines.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_math.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

constexpr int kMostNeighbours = 8;
constexpr int kTallestFilter = 7;
// The filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kMostLineParts = 16;
constexpr int64_t kFewestPartPixels = 128;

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

struct LineKernel {
  void (*sum)(const Neighbours&);
  // It is faster, for neighbours that all exist and have these columns.
  void (*sum_whole)(const Neighbours&);
  uint32_t inner_columns;
  int64_t neighbours;
  int64_t lead;
  int64_t columns;
};

template <int kSize, int kStride, bool kBackwards, int kCount>
LineKernel LineKernelOf(bool sums_filter) {
  // The most neighbours serve for fewer too.
  using Any = Reach<kSize, kStride, kBackwards, kMostNeighbours, false>;
  using Whole = Reach<kSize, kStride, kBackwards, kCount, true>;
  constexpr uint32_t kInner = (1U << (Whole::kColumns - Whole::kMargin)) - (1U << Whole::kMargin);
  LineKernel kernel = {SumPixels<Any, kSize>, SumPixels<Whole, kSize>, kInner, kCount,
                       Whole::kLead,          Whole::kColumns};
  if constexpr (!kBackwards) {
    if (sums_filter) {
      kernel.sum = SumTaps<Any, kSize>;
      kernel.sum_whole = SumTaps<Whole, kSize>;
    }
  }
  return kernel;
}

// Images are mostly a power of two wide, or seven times one.
template <int kSize, int kStride, bool kBackwards>
LineKernel LineKernelAlong(int64_t width, bool sums_filter) {
  if constexpr (!kBackwards || kStride == 1) {
    if (width % 7 == 0 && width % kMostNeighbours != 0) {
      return LineKernelOf<kSize, kStride, kBackwards, 7>(sums_filter);
    }
  }
  return LineKernelOf<kSize, kStride, kBackwards, kMostNeighbours>(sums_filter);
}

template <int kSize, int kStride>
LineKernel LineKernelFor(ConvolutionPass pass, const WindowAxis& line) {
  return pass == ConvolutionPass::kInputGradient
             ? LineKernelAlong<kSize, kStride, true>(line.input, false)
             : LineKernelAlong<kSize, kStride, false>(line.output,
                                                      pass == ConvolutionPass::kFilterGradient);
}

// Its `sum` is null if there is none.
LineKernel FindLineKernel(const Convolution& c) {
  const WindowAxis& rows = c.window.axes[1];
  const WindowAxis& line = c.window.axes[2];
  const auto is_usual = [](const WindowAxis& axis) {
    return axis.size <= kTallestFilter && axis.stride <= 2 && axis.dilation == 1 &&
           axis.before < axis.size;
  };
  if (!c.window.IsFlat() || !is_usual(rows) || !is_usual(line)) return {};
  if (c.OutputChannels() < kLanes<float>) return {};
  const bool is_dense = line.stride == 1;
  if (line.size == 3) return (is_dense ? LineKernelFor<3, 1> : LineKernelFor<3, 2>)(c.pass, line);
  if (line.size == 5) return (is_dense ? LineKernelFor<5, 1> : LineKernelFor<5, 2>)(c.pass, line);
  return line.size == 7 && is_dense ? LineKernelFor<7, 1>(c.pass, line) : LineKernel{};
}

// A bit for each of `count` positions from `first` that is in [0, length).
uint32_t BitsWithin(int64_t first, int64_t count, int64_t length) {
  const auto below = [&](int64_t position) {
    return (uint32_t{1} << std::clamp<int64_t>(position - first, 0, count)) - 1;
  };
  return below(length) & ~below(0);
}

// The lines are those of the output, or of the input for its gradient.
class Lines {
 public:
  Lines(const Convolution& c, const LineKernel& kernel)
      : c_(c),
        kernel_(kernel),
        is_backwards_(c.pass == ConvolutionPass::kInputGradient),
        down_(c.window.axes[1]),
        across_(c.window.axes[2]),
        height_(is_backwards_ ? down_.input : down_.output),
        width_(is_backwards_ ? across_.input : across_.output),
        // Backwards, the first neighbour is always under the start of a window.
        overhang_(is_backwards_ ? across_.before % across_.stride : 0),
        line_sets_(CeilDivide(width_ + overhang_, kernel.neighbours)),
        sets_(c.window.batch * height_ * line_sets_),
        set_cost_(c.OutputChannels() * (c.Places() + 4) * kernel.neighbours / kLanes<float>),
        is_beyond_cache_(c.window.batch * c.window.InputsPerImage() * c.InputChannels() *
                             int64_t{sizeof(float)} >
                         ThreadsAvailable() * SecondLevelCacheBytes() / 2) {}

  void ComputePixels() const {
    ParallelFor(sets_, set_cost_, [&](int64_t begin, int64_t end) {
      Sum(begin, end, static_cast<float*>(c_.filter));
    });
  }

  bool ComputeFilter() const {
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(
        std::min(sets_, c_.window.Outputs() / kFewestPartPixels), 1, kMostLineParts)));
    const int64_t size = c_.FilterSize();
    const PartialSums sums(static_cast<float*>(c_.filter), size, parts);
    std::atomic<bool> is_finite = true;
    ParallelFor(parts, sets_ / parts * set_cost_, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        float* const sum = sums[part];
        std::fill_n(sum, size, 0.F);
        Sum(sets_ * part / parts, sets_ * (part + 1) / parts, sum);
        auto total = hn::Zero(hn::ScalableTag<float>());
        ForEachPart<float>(size, [&](auto lanes) HWY_ATTR { total = total + lanes.Load(sum); });
        if (!hn::AllTrue(hn::ScalableTag<float>(), hn::IsFinite(total))) is_finite = false;
      }
    });
    sums.AddUp();
    return is_finite;
  }

 private:
  // From the top down.
  void ListRows(int64_t line, Neighbours& n) const {
    const int64_t y = line % height_;
    const int64_t height = is_backwards_ ? down_.output : down_.input;
    const int64_t width = is_backwards_ ? across_.output : across_.input;
    n.row_count = 0;
    for (int64_t i = 0; i < down_.size; ++i) {
      const int64_t tap = is_backwards_ ? down_.size - 1 - i : i;
      const int64_t start = y + down_.before - tap;
      if (is_backwards_ && start % down_.stride != 0) continue;
      const int64_t row =
          is_backwards_ ? start / down_.stride : y * down_.stride - down_.before + tap;
      if (row < 0 || row >= height) continue;
      n.rows[n.row_count++] = {(line / height_ * height + row) * width * n.channels,
                               tap * across_.size * n.channels};
    }
  }

  void Sum(int64_t begin, int64_t end, float* filter) const {
    Neighbours n = {.channels = c_.OutputChannels(),
                    .image = static_cast<const float*>(is_backwards_ ? c_.output : c_.input),
                    .filter = filter,
                    .pixels = static_cast<float*>(is_backwards_ ? c_.input : c_.output),
                    .fetches_ahead = is_beyond_cache_};
    const Epilogue rest = TakeEpilogue(n);
    for (int64_t line = begin / line_sets_; line * line_sets_ < end; ++line) {
      ListRows(line, n);
      const int64_t stop = std::min(end - line * line_sets_, line_sets_);
      for (int64_t set = std::max<int64_t>(begin - line * line_sets_, 0); set < stop; ++set) {
        const int64_t x = set * kernel_.neighbours - overhang_;
        // The stride is 1 or 2.
        const int64_t column = is_backwards_
                                   ? ((x + across_.before) >> (across_.stride - 1)) - kernel_.lead
                                   : x * across_.stride - across_.before;
        n.column = column * n.channels;
        n.pixel = (line * width_ + x) * n.channels;
        n.columns =
            BitsWithin(column, kernel_.columns, is_backwards_ ? across_.output : across_.input);
        n.neighbours = BitsWithin(x, kernel_.neighbours, width_);
        const bool is_whole =
            x >= 0 && x + kernel_.neighbours <= width_ && (~n.columns & kernel_.inner_columns) == 0;
        (is_whole ? kernel_.sum_whole : kernel_.sum)(n);
        if (!rest) continue;
        rest.Apply(n.pixels + (n.pixel + std::countr_zero(n.neighbours) * n.channels),
                   std::popcount(n.neighbours), n.channels, n.channels);
      }
    }
  }

  // Gives the neighbours what they can do of the epilogue, and returns the rest.
  Epilogue TakeEpilogue(Neighbours& n) const {
    Epilogue rest = c_.epilogue;
    const Epilogue none;
    const bool bounds_wait = rest.residual_offset != 0;
    n.finishes = static_cast<bool>(rest);
    n.scale = static_cast<const float*>(std::exchange(rest.scale, nullptr));
    n.bias = static_cast<const float*>(std::exchange(rest.bias, nullptr));
    n.low = static_cast<float>(bounds_wait ? none.low : std::exchange(rest.low, none.low));
    n.high = static_cast<float>(bounds_wait ? none.high : std::exchange(rest.high, none.high));
    return bounds_wait || rest.activation != nullptr ? rest : none;
  }

  const Convolution& c_;
  LineKernel kernel_;
  bool is_backwards_;
  WindowAxis down_;
  WindowAxis across_;
  int64_t height_;
  int64_t width_;
  int64_t overhang_;
  int64_t line_sets_;
  int64_t sets_;  // Of neighbours.
  int64_t set_cost_;
  bool is_beyond_cache_;
};

bool ConvolveLines(const Convolution& c) {
  const LineKernel kernel = FindLineKernel(c);
  if (kernel.sum == nullptr) return false;
  const Lines lines(c, kernel);
  if (c.pass == ConvolutionPass::kFilterGradient) return lines.ComputeFilter();
  lines.ComputePixels();
  return true;
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(ConvolveLines);

bool ConvolveChannelsByLines(const Convolution& c) {
  return c.dtype == DType::kFloat32 && HWY_DYNAMIC_DISPATCH(ConvolveLines)(c);
}

}  // namespace capstan::cpu
#endif
