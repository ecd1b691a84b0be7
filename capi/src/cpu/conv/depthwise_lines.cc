// Depthwise convolutions of images by the usual filters, a line of the result at a time.

#include <algorithm>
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
// It needs Highway set up.
#include "cpu/conv/simd_neighbours.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// The filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kMostLineParts = 16;
constexpr int64_t kFewestPartPixels = 128;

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
