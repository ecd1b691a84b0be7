#include "cpu/nn/batch_norm.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "cpu/elementwise/convert.h"
#include "cpu/fused/column_affine.h"

namespace capstan::cpu {
namespace {

using PerChannel = std::vector<double>;

// Squares about a guess lose as many bits as it is off, so one that is worse is made again.
constexpr double kMostSquaredError = 8;  // In variances.

PerChannel Doubles(const Tensor& vector) {
  PerChannel values(vector.size());
  Convert(vector.dtype(), vector.raw(), DType::kFloat64, values.data(), vector.size());
  return values;
}

Tensor VectorFrom(std::span<const double> values, DType dtype) {
  Tensor vector = Tensor::Allocate(dtype, {std::ssize(values)});
  Convert(DType::kFloat64, values.data(), dtype, vector.raw(), vector.size());
  return vector;
}

Tensor InDType(const Tensor& vector, DType dtype) {
  return !vector || vector.dtype() == dtype ? vector : VectorFrom(Doubles(vector), dtype);
}

double ElementsOfEach(const Channels& channels) {
  return static_cast<double>(channels.outer * channels.inner);
}

// The mean of a few elements, from places that follow no period of an image.
template <typename T>
PerChannel GuessMeans(const Channels& channels, const T* x) {
  constexpr double kPlaces[] = {0.1459, 0.3820, 0.5279, 0.8541};
  PerChannel means(channels.count);
  for (const double place : kPlaces) {
    const auto at = static_cast<int64_t>(place * ElementsOfEach(channels));
    const T* const first =
        x + at / channels.inner * channels.count * channels.inner + at % channels.inner;
    for (int64_t i = 0; i < channels.count; ++i) {
      const double element = first[i * channels.inner];
      if (std::isfinite(element)) means[i] += element / std::size(kPlaces);
    }
  }
  return means;
}

// Improves `mean`, and says whether it was near enough for `variance` to be accurate.
bool MeasureAbout(const Channels& channels, const Tensor& x, PerChannel& mean,
                  PerChannel& variance) {
  const Tensor center = VectorFrom(mean, channels.dtype);
  mean = Doubles(center);
  PerChannel sums(2 * channels.count);
  SumDeviations(channels, x.raw(), center.raw(), sums.data());
  const double share = 1 / ElementsOfEach(channels);
  bool is_accurate = true;
  for (int64_t i = 0; i < channels.count; ++i) {
    const double error = sums[i] * share;
    variance[i] = std::max(sums[channels.count + i] * share - error * error, 0.0);
    if (error * error > kMostSquaredError * variance[i]) is_accurate = false;
    mean[i] += error;
  }
  return is_accurate;
}

}  // namespace

Moments Moments::CopiedFrom(const float* both, int64_t count) {
  return {Tensor::Copy(DType::kFloat32, {count}, both),
          Tensor::Copy(DType::kFloat32, {count}, both + count)};
}

void Moments::CopyTo(float* both) const {
  std::copy_n(variance.data<float>(), variance.size(),
              std::copy_n(mean.data<float>(), mean.size(), both));
}

bool ActsAsChain(const Tensor& scale, double epsilon) {
  return epsilon > 0 && AreFinite(scale.dtype(), scale.raw(), scale.size());
}

Moments MomentsOf(const Channels& channels, const Tensor& x) {
  PerChannel mean(channels.count, NAN);
  PerChannel variance(channels.count, NAN);
  if (channels.outer > 0) {
    mean = channels.dtype == DType::kFloat32 ? GuessMeans(channels, x.data<float>())
                                             : GuessMeans(channels, x.data<double>());
    if (!MeasureAbout(channels, x, mean, variance)) {
      const PerChannel first = mean;
      MeasureAbout(channels, x, mean, variance);
      // About an infinite mean there is only NaN.
      for (int64_t i = 0; i < channels.count; ++i) {
        if (std::isinf(first[i])) mean[i] = first[i];
      }
    }
  }
  return {VectorFrom(mean, channels.dtype), VectorFrom(variance, channels.dtype)};
}

Moments RunningMoments(const Channels& channels, const Moments& batch, const Moments& old,
                       double factor) {
  const auto moved = [&](const Tensor& from, const Tensor& towards, double correction) {
    PerChannel values = Doubles(towards);
    for (double& value : values) value *= correction * factor;
    if (factor != 1) {
      const PerChannel before = Doubles(from);
      for (int64_t i = 0; i < channels.count; ++i) values[i] += (1 - factor) * before[i];
    }
    return VectorFrom(values, channels.dtype);
  };
  const double count = ElementsOfEach(channels);
  return {factor == 1 ? batch.mean : moved(old.mean, batch.mean, 1),
          moved(old.variance, batch.variance, count / std::max(count - 1, 1.0))};
}

BatchNorm::BatchNorm(const Channels& channels, const Tensor& x, const Tensor& scale,
                     const Tensor& offset, const Moments& moments, double epsilon)
    : channels_(channels),
      inverse_deviation_(Doubles(moments.variance)),
      center_(InDType(moments.mean, channels.dtype)),
      offset_(InDType(offset, channels.dtype)) {
  PerChannel gain = Doubles(scale);
  for (int64_t i = 0; i < channels.count; ++i) {
    inverse_deviation_[i] = 1 / std::sqrt(inverse_deviation_[i] + epsilon);
    gain[i] *= inverse_deviation_[i];
  }
  gain_ = VectorFrom(gain, channels.dtype);
  line_ = {x.raw(), center_.raw(), gain_.raw(), offset_ ? offset_.raw() : nullptr};
}

void BatchNorm::Forward(const Tensor& y, const void* residual, Rectifier rectifier) const {
  if (channels_.outer > 0) MapLine(channels_, line_, residual, rectifier, y.raw());
}

BatchNorm::ParameterGradients BatchNorm::Backward(RectifiedGradient gradient, bool moves_moments,
                                                  const Tensor& of_x, const Tensor& kept) const {
  const DType dtype = channels_.dtype;
  const int64_t count = channels_.count;
  if (channels_.outer == 0) return {Tensor::Zeros(dtype, {count}), Tensor::Zeros(dtype, {count})};
  const Tensor& room = kept || !gradient.IsDearToRepeat() ? kept : of_x;
  PerChannel sums(2 * count);
  SumGradient(channels_, gradient, line_, room ? room.raw() : nullptr, sums.data());
  if (room) gradient = {room.raw()};
  const std::span<double> of_offset = std::span(sums).first(count);
  const std::span<double> of_scale = std::span(sums).last(count);
  for (int64_t i = 0; i < count; ++i) of_scale[i] *= inverse_deviation_[i];

  if (of_x && moves_moments) {
    PerChannel level = Doubles(gain_);
    PerChannel slope(count);
    const double share = -1 / ElementsOfEach(channels_);
    for (int64_t i = 0; i < count; ++i) {
      slope[i] = level[i] * share * inverse_deviation_[i] * of_scale[i];
      level[i] *= share * of_offset[i];
    }
    MapGradient(channels_, gradient, line_, VectorFrom(slope, dtype).raw(),
                VectorFrom(level, dtype).raw(), of_x.raw());
  } else if (of_x) {
    MapGradient(channels_, gradient, line_, nullptr, nullptr, of_x.raw());
  }
  return {VectorFrom(of_scale, dtype), VectorFrom(of_offset, dtype)};
}

}  // namespace capstan::cpu
