#pragma once

#include <cstdint>

#include "core/dtype.h"

// Arithmetic with a parameter or a result for each channel, in float32 or float64. An output may be
// one of the inputs. No sum depends on the number of threads.

namespace capstan::cpu {

// Arrays of [outer, count, inner], none of them 0. Channels come last if inner is 1.
struct Channels {
  DType dtype;
  int64_t outer;
  int64_t count;
  int64_t inner;
};

enum class Rectifier : uint8_t { kNone, kRelu, kRelu6, kSwish, kHardSwish };

// Those are only for float32, and their output does not tell their slope.
inline bool IsSwish(Rectifier rectifier) { return rectifier >= Rectifier::kSwish; }

// (x - center) * scale + shift
struct ChannelLine {
  const void* x = nullptr;
  const void* center = nullptr;
  const void* scale = nullptr;
  const void* shift = nullptr;
};

// The gradient of a rectifier's input, given that of its output.
struct RectifiedGradient {
  bool IsDearToRepeat() const { return features != nullptr || IsSwish(rectifier); }

  const void* grad;
  Rectifier rectifier = Rectifier::kNone;
  // The rectifier's input, or the output of one that is no swish. If null, its input is the line
  // that comes with this.
  const void* features = nullptr;
};

void AddToChannels(const Channels& channels, const void* x, const void* shift, void* out);
// rectifier(line + residual), where the residual may be null.
void MapLine(const Channels& channels, const ChannelLine& line, const void* residual,
             Rectifier rectifier, void* out);
// gradient * line.scale, plus (x - center) * slope + level unless those two are null. The rectifier
// is no swish.
void MapGradient(const Channels& channels, const RectifiedGradient& gradient,
                 const ChannelLine& line, const void* slope, const void* level, void* out);

void SumChannels(const Channels& channels, const void* x, double* sums);
// The sums of x - center, and after them those of its square. A null center is zero.
void SumDeviations(const Channels& channels, const void* x, const void* center, double* sums);
// The sums of the gradient, which is also written to `kept` unless that is null. After them come
// those of gradient * (x - center), which mean nothing if the line has no x. A null center is zero.
void SumGradient(const Channels& channels, const RectifiedGradient& gradient,
                 const ChannelLine& line, void* kept, double* sums);

}  // namespace capstan::cpu
