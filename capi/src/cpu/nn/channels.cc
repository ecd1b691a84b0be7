#include "cpu/nn/channels.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/gemm/lookahead.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/channels.cc"
#include "cpu/simd/simd.h"
// After Highway is set up.
#include "cpu/nn/channel_rows.h"
#include "cpu/simd/simd_swish.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// The places of a line's parameters, and then of a gradient's.
constexpr int kCenter = 0;
constexpr int kScale = 1;
constexpr int kShift = 2;
constexpr int kSlope = 3;
constexpr int kLevel = 4;

// Both directions compute it here, so they agree on which side of a bound it lies.
template <typename V, typename OfRow, typename Part>
HWY_INLINE V LineAt(V centered, const OfRow& p, Part part) {
  return hn::MulAdd(centered, p.Get(kScale, part), p.Get(kShift, part));
}

// Sums go through several rows at once, which defeats the processor's own prefetching.
template <typename T, typename Part>
HWY_INLINE void FetchAheadOf(const T* row, Part part) {
  constexpr int64_t kAheadBytes = 8 << 10;
  FetchLater(row + part.offset, kAheadBytes);
}

// No comparison with NaN holds, so that stands for no bound.
template <typename T>
T UpperBound(Rectifier rectifier) {
  return rectifier == Rectifier::kRelu6 ? T{6} : std::numeric_limits<T>::quiet_NaN();
}

template <typename T, bool kIsSwish = false>
struct GradientReader {
  explicit GradientReader(const RectifiedGradient& gradient)
      : grad(static_cast<const T*>(gradient.grad)),
        features(static_cast<const T*>(gradient.features)),
        rectifier(gradient.rectifier),
        high(hn::Set(hn::ScalableTag<T>(), UpperBound<T>(gradient.rectifier))) {}

  template <typename Part, typename OfRow>
  HWY_INLINE VectorOf<T> Read(Part part, int64_t at, const OfRow& p, VectorOf<T> centered) const {
    const auto whole = part.Load(grad + at);
    if (!kIsSwish && rectifier == Rectifier::kNone) return whole;
    const auto z = features != nullptr ? part.Load(features + at) : LineAt(centered, p, part);
    if constexpr (kIsSwish) {
      return hn::Mul(
          whole, rectifier == Rectifier::kSwish ? math::SwishSlope(z) : math::HardSwishSlope(z));
    }
    const auto is_positive = hn::Gt(z, hn::Zero(hn::ScalableTag<T>()));
    return hn::IfThenElseZero(hn::AndNot(hn::Ge(z, high), is_positive), whole);
  }

  const T* grad;
  const T* features;
  Rectifier rectifier;
  VectorOf<T> high;
};

template <typename T>
void AddAs(const Channels& channels, const T* x, const void* shift, T* out) {
  MapAllRows(ChannelParameters<T>(ChannelRows(channels), {shift}),
             [=](auto part, int64_t at, const auto& p)
                 HWY_ATTR { part.Store(hn::Add(part.Load(x + at), p.Get(0, part)), out + at); });
}

template <bool kIsSwish, typename T>
void MapLineAs(const Channels& channels, const ChannelLine& line, const T* residual,
               Rectifier rectifier, T* out) {
  const hn::ScalableTag<T> d;
  const T* const x = static_cast<const T*>(line.x);
  [[maybe_unused]] const auto low =
      hn::Set(d, rectifier == Rectifier::kNone ? std::numeric_limits<T>::quiet_NaN() : T{0});
  [[maybe_unused]] const auto high = hn::Set(d, UpperBound<T>(rectifier));
  MapAllRows(ChannelParameters<T>(ChannelRows(channels), {line.center, line.scale, line.shift}),
             [=](auto part, int64_t at, const auto& p) HWY_ATTR {
               auto z = LineAt(hn::Sub(part.Load(x + at), p.Get(kCenter, part)), p, part);
               if (residual != nullptr) z = hn::Add(z, part.Load(residual + at));
               if constexpr (kIsSwish) {
                 z = rectifier == Rectifier::kSwish ? math::Swish(z) : math::HardSwish(z);
               } else {
                 z = math::AtMost(math::AtLeast(z, low), high);
               }
               part.Store(z, out + at);
             });
}

template <typename T>
void MapGradientAs(const Channels& channels, const RectifiedGradient& gradient,
                   const ChannelLine& line, const void* slope, const void* level, T* out) {
  const GradientReader<T> reader(gradient);
  const T* const x = static_cast<const T*>(line.x);
  MapAllRows(ChannelParameters<T>(ChannelRows(channels),
                                  {line.center, line.scale, line.shift, slope, level}),
             [=](auto part, int64_t at, const auto& p) HWY_ATTR {
               const auto centered = hn::Sub(part.Load(x + at), p.Get(kCenter, part));
               const auto grad = reader.Read(part, at, p, centered);
               auto rest = p.Get(kLevel, part);
               if (slope != nullptr) rest = hn::MulAdd(centered, p.Get(kSlope, part), rest);
               part.Store(hn::MulAdd(grad, p.Get(kScale, part), rest), out + at);
             });
}

template <typename T>
void SumAs(const Channels& channels, const T* x, double* sums) {
  SumAllRows<1>(ChannelParameters<T>(ChannelRows(channels), {}), sums,
                [=](auto part, int64_t at, const auto&) HWY_ATTR {
                  return TwoTerms<T>{part.Load(x + at), hn::Zero(hn::ScalableTag<T>())};
                });
}

template <typename T>
void SumDeviationsAs(const Channels& channels, const T* x, const void* center, double* sums) {
  SumAllRows<2>(ChannelParameters<T>(ChannelRows(channels), {center}), sums,
                [=](auto part, int64_t at, const auto& p) HWY_ATTR {
                  FetchAheadOf(x + at, part);
                  const auto centered = hn::Sub(part.Load(x + at), p.Get(kCenter, part));
                  return TwoTerms<T>{centered, hn::Mul(centered, centered)};
                });
}

template <bool kIsSwish, typename T>
void SumGradientAs(const Channels& channels, const RectifiedGradient& gradient,
                   const ChannelLine& line, T* kept, double* sums) {
  const GradientReader<T, kIsSwish> reader(gradient);
  const T* const x = static_cast<const T*>(line.x != nullptr ? line.x : gradient.grad);
  SumAllRows<2>(ChannelParameters<T>(ChannelRows(channels), {line.center, line.scale, line.shift}),
                sums, [=](auto part, int64_t at, const auto& p) HWY_ATTR {
                  FetchAheadOf(x + at, part);
                  FetchAheadOf(reader.grad + at, part);
                  if (reader.features != nullptr) FetchAheadOf(reader.features + at, part);
                  const auto centered = hn::Sub(part.Load(x + at), p.Get(kCenter, part));
                  const auto grad = reader.Read(part, at, p, centered);
                  if (kept != nullptr) part.Store(grad, kept + at);
                  return TwoTerms<T>{grad, hn::Mul(grad, centered)};
                });
}

template <typename Body>
void WithTypeOf(const Channels& channels, const Body& body) {
  if (channels.dtype == DType::kFloat32) return body.template operator()<float>();
  body.template operator()<double>();
}

void AddEach(const Channels& channels, const void* x, const void* shift, void* out) {
  WithTypeOf(channels, [&]<typename T>() {
    AddAs(channels, static_cast<const T*>(x), shift, static_cast<T*>(out));
  });
}

void MapEachLine(const Channels& channels, const ChannelLine& line, const void* residual,
                 Rectifier rectifier, void* out) {
  if (IsSwish(rectifier)) {
    return MapLineAs<true>(channels, line, static_cast<const float*>(residual), rectifier,
                           static_cast<float*>(out));
  }
  WithTypeOf(channels, [&]<typename T>() {
    MapLineAs<false>(channels, line, static_cast<const T*>(residual), rectifier,
                     static_cast<T*>(out));
  });
}

void MapEachGradient(const Channels& channels, const RectifiedGradient& gradient,
                     const ChannelLine& line, const void* slope, const void* level, void* out) {
  WithTypeOf(channels, [&]<typename T>() {
    MapGradientAs(channels, gradient, line, slope, level, static_cast<T*>(out));
  });
}

void SumEach(const Channels& channels, const void* x, double* sums) {
  WithTypeOf(channels, [&]<typename T>() { SumAs(channels, static_cast<const T*>(x), sums); });
}

void SumEachDeviation(const Channels& channels, const void* x, const void* center, double* sums) {
  WithTypeOf(channels, [&]<typename T>() {
    SumDeviationsAs(channels, static_cast<const T*>(x), center, sums);
  });
}

void SumEachGradient(const Channels& channels, const RectifiedGradient& gradient,
                     const ChannelLine& line, void* kept, double* sums) {
  if (IsSwish(gradient.rectifier)) {
    return SumGradientAs<true>(channels, gradient, line, static_cast<float*>(kept), sums);
  }
  WithTypeOf(channels, [&]<typename T>() {
    SumGradientAs<false>(channels, gradient, line, static_cast<T*>(kept), sums);
  });
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(AddEach);
HWY_EXPORT(MapEachLine);
HWY_EXPORT(MapEachGradient);
HWY_EXPORT(SumEach);
HWY_EXPORT(SumEachDeviation);
HWY_EXPORT(SumEachGradient);

void AddToChannels(const Channels& channels, const void* x, const void* shift, void* out) {
  HWY_DYNAMIC_DISPATCH(AddEach)(channels, x, shift, out);
}

void MapLine(const Channels& channels, const ChannelLine& line, const void* residual,
             Rectifier rectifier, void* out) {
  HWY_DYNAMIC_DISPATCH(MapEachLine)(channels, line, residual, rectifier, out);
}

void MapGradient(const Channels& channels, const RectifiedGradient& gradient,
                 const ChannelLine& line, const void* slope, const void* level, void* out) {
  HWY_DYNAMIC_DISPATCH(MapEachGradient)(channels, gradient, line, slope, level, out);
}

void SumChannels(const Channels& channels, const void* x, double* sums) {
  HWY_DYNAMIC_DISPATCH(SumEach)(channels, x, sums);
}

void SumDeviations(const Channels& channels, const void* x, const void* center, double* sums) {
  HWY_DYNAMIC_DISPATCH(SumEachDeviation)(channels, x, center, sums);
}

void SumGradient(const Channels& channels, const RectifiedGradient& gradient,
                 const ChannelLine& line, void* kept, double* sums) {
  HWY_DYNAMIC_DISPATCH(SumEachGradient)(channels, gradient, line, kept, sums);
}

}  // namespace capstan::cpu
#endif
