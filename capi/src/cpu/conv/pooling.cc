#include "cpu/conv/pooling.h"

#include <algorithm>
#include <cstring>

#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/pooling.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// Calls body(part, offset of the window in the input, offset of its pixel in the output).
template <typename T, typename Body>
HWY_INLINE void ForEachWindow(const WindowRun& run, int64_t channels, const Body& body) {
  int64_t window = 0;
  int64_t pooled = run.first * channels;
  const int64_t stride = run.stride * channels;
  for (int64_t left = run.count; left > 0; --left, window += stride, pooled += channels) {
    ForEachPart<T>(channels, [&](auto part) HWY_ATTR { body(part, window, pooled); });
  }
}

template <typename T, typename Part>
HWY_INLINE VectorOf<T> Largest(const T* window, std::span<const Tap> taps, int64_t channels,
                               Part part) {
  auto largest = part.Load(window + taps[0].pixel * channels);
  for (const Tap& tap : taps.subspan(1)) {
    const auto x = part.Load(window + tap.pixel * channels);
    largest = hn::IfThenElse(hn::Or(hn::Gt(x, largest), hn::IsNaN(x)), x, largest);
  }
  return largest;
}

// Calls body(offset of a tap in the window, the lanes whose winner is there).
template <typename T, typename Part, typename Body>
HWY_INLINE void ForEachWinner(const T* window, std::span<const Tap> taps, int64_t channels,
                              Part part, const Body& body) {
  const auto largest = Largest(window, taps, channels, part);
  auto decided = hn::Lt(largest, largest);
  for (const Tap& tap : taps) {
    const int64_t offset = tap.pixel * channels;
    const auto x = part.Load(window + offset);
    const auto matches = hn::Or(hn::Eq(x, largest), hn::IsNaN(x));
    body(offset, hn::AndNot(decided, matches));
    decided = hn::Or(decided, matches);
  }
}

// Unless windows overlap, scattering writes without reading.
template <typename T>
void PoolRun(const Pooling& p, const WindowRun& run, bool overlaps) {
  const hn::ScalableTag<T> d;
  const T* from = static_cast<const T*>(p.from);
  const T* original = static_cast<const T*>(p.original);
  T* to = static_cast<T*>(p.to);
  const int64_t channels = p.channels;
  const std::span<const Tap> taps = run.taps;
  const auto share = hn::Set(d, 1 / static_cast<T>(taps.size()));
  const auto scatter = [=](auto part, VectorOf<T> value, T* place) HWY_ATTR {
    part.Store(overlaps ? hn::Add(value, part.Load(place)) : value, place);
  };
  switch (p.pass) {
    case PoolingPass::kMax:
      return ForEachWindow<T>(run, channels, [=](auto part, auto window, auto pooled) HWY_ATTR {
        part.Store(Largest(from + window, taps, channels, part), to + pooled);
      });
    case PoolingPass::kMaxScatter:
      return ForEachWindow<T>(run, channels, [=](auto part, auto window, auto pooled) HWY_ATTR {
        const auto value = part.Load(from + pooled);
        ForEachWinner(original + window, taps, channels, part, [&](auto tap, auto wins) HWY_ATTR {
          scatter(part, hn::IfThenElseZero(wins, value), to + window + tap);
        });
      });
    case PoolingPass::kMaxGather:
      return ForEachWindow<T>(run, channels, [=](auto part, auto window, auto pooled) HWY_ATTR {
        auto value = hn::Zero(d);
        ForEachWinner(original + window, taps, channels, part, [&](auto tap, auto wins) HWY_ATTR {
          value = hn::IfThenElse(wins, part.Load(from + window + tap), value);
        });
        part.Store(value, to + pooled);
      });
    case PoolingPass::kAverage:
      return ForEachWindow<T>(run, channels, [=](auto part, auto window, auto pooled) HWY_ATTR {
        auto sum = hn::Zero(d);
        for (const Tap& tap : taps) {
          sum = hn::Add(sum, part.Load(from + window + tap.pixel * channels));
        }
        part.Store(hn::Mul(sum, share), to + pooled);
      });
    case PoolingPass::kAverageScatter:
      return ForEachWindow<T>(run, channels, [=](auto part, auto window, auto pooled) HWY_ATTR {
        const auto value = hn::Mul(part.Load(from + pooled), share);
        for (const Tap& tap : taps) scatter(part, value, to + window + tap.pixel * channels);
      });
  }
}

void PoolPixels(const Pooling& p, int64_t begin, int64_t end, bool overlaps) {
  const auto pool = p.dtype == DType::kFloat32 ? PoolRun<float> : PoolRun<double>;
  ForEachRun(p.window, begin, end, [&](const WindowRun& run) { pool(p, run, overlaps); });
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(PoolPixels);

void Pool(const Pooling& p) {
  const Window& window = p.window;
  const auto pool = [&](int64_t begin, int64_t end, bool overlaps) {
    HWY_DYNAMIC_DISPATCH(PoolPixels)(p, begin, end, overlaps);
  };
  const int64_t cost = window.MaxTaps() * (p.channels / 4 + 2);
  const bool scatters =
      p.pass == PoolingPass::kMaxScatter || p.pass == PoolingPass::kAverageScatter;
  const bool tiles = std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
    return axis.size == axis.stride && axis.output * axis.size - axis.before >= axis.input;
  });
  if (!scatters || tiles) {
    ParallelFor(window.Outputs(), cost,
                [&](int64_t begin, int64_t end) { pool(begin, end, false); });
    return;
  }
  const bool overlaps = std::ranges::any_of(
      window.axes, [](const WindowAxis& axis) { return axis.size > axis.stride; });
  const int64_t pixels = window.OutputsPerImage();
  const size_t image_bytes = window.InputsPerImage() * p.channels * SizeOf(p.dtype);
  ParallelFor(window.batch, pixels * cost, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      std::memset(static_cast<char*>(p.to) + image * image_bytes, 0, image_bytes);
      pool(image * pixels, (image + 1) * pixels, overlaps);
    }
  });
}

}  // namespace capstan::cpu
#endif
