#pragma once

#include <vector>

#include "core/tensor.h"
#include "cpu/nn/channels.h"

// Vectors have an element for each channel, of any floating-point dtype, and those that are made
// here have the channels' dtype. In an empty batch, `outer` is 0.

namespace capstan::cpu {

struct Moments {
  // For float32, with the variance after the mean.
  static Moments CopiedFrom(const float* both, int64_t count);
  void CopyTo(float* both) const;

  Tensor mean;
  Tensor variance;
};

// The variance is the biased one. Most often they take one pass over x.
Moments MomentsOf(const Channels& channels, const Tensor& x);
// `old`, moved by `factor` towards the batch's mean and unbiased variance. A factor of 1 does not
// read it.
Moments RunningMoments(const Channels& channels, const Moments& batch, const Moments& old,
                       double factor);

// Whether x * gain + (offset - mean * gain) is infinite or NaN just where BatchNorm's result is.
bool ActsAsChain(const Tensor& scale, double epsilon);

// (x - mean) / sqrt(variance + epsilon) * scale + offset
class BatchNorm {
 public:
  struct ParameterGradients {
    Tensor scale;
    Tensor offset;
  };

  // `x` must outlive this. The offset may be absent if nothing needs the result.
  BatchNorm(const Channels& channels, const Tensor& x, const Tensor& scale, const Tensor& offset,
            const Moments& moments, double epsilon);

  // y = rectifier(result + residual). `y` may be x or the residual.
  void Forward(const Tensor& y, const void* residual = nullptr,
               Rectifier rectifier = Rectifier::kNone) const;
  // Writes the gradient of x to `of_x`, and the rectified one to `kept`; either may be absent, and
  // either may be the memory of the incoming one. `moves_moments` says that they are x's own. A
  // gradient that is dear to repeat waits in `of_x` unless it is kept, so that must then not be x.
  ParameterGradients Backward(RectifiedGradient gradient, bool moves_moments, const Tensor& of_x,
                              const Tensor& kept = {}) const;

 private:
  Channels channels_;
  std::vector<double> inverse_deviation_;
  Tensor center_;
  Tensor gain_;
  Tensor offset_;
  ChannelLine line_;
};

}  // namespace capstan::cpu
