#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/update_rules.cc"
#include "cpu/nn/update_rules.h"

#include <algorithm>
#include <cmath>
#include <complex>

#include "cpu/simd/denormals.h"
#include "cpu/simd/simd.h"
#include "cpu/threads/parallel.h"

// The loops are plain C++, which the compiler vectorises for each of Highway's targets.
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"  // Not those on complex numbers.
#endif

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

template <typename T>
struct Pass {
  T* var;
  std::array<T*, 3> slots;
  const T* grad;
  std::array<T, kMaxUpdateScalars> scalars;
  int64_t count;
  bool option;
};

template <typename T>
void GradientDescent(const Pass<T> p) {
  const T lr = p.scalars[0];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) p.var[i] -= lr * p.grad[i];
}

template <typename T>
void Momentum(const Pass<T> p, T into_velocity, T into_var) {
  const T momentum = p.scalars[1];
  T* const velocity = p.slots[0];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) {
    const T push = p.grad[i] * into_velocity;
    const T v = velocity[i] * momentum + push;
    velocity[i] = v;
    p.var[i] += (p.option ? v * momentum + push : v) * into_var;
  }
}

template <typename T>
void Adagrad(const Pass<T> p) {
  const T lr = p.scalars[0];
  const T epsilon = p.scalars[1];
  T* const sums = p.slots[0];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T sum = p.option ? sums[i] + g * g : sums[i];
    sums[i] = sum;
    p.var[i] -= g * lr / (std::sqrt(sum) + epsilon);
  }
}

template <typename T>
void Adadelta(const Pass<T> p) {
  const T lr = p.scalars[0];
  const T rho = p.scalars[1];
  const T epsilon = p.scalars[2];
  T* const squares = p.slots[0];
  T* const squared_steps = p.slots[1];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    squares[i] = squares[i] * rho + g * g * (T(1) - rho);
    const T step = std::sqrt(squared_steps[i] + epsilon) / std::sqrt(squares[i] + epsilon) * g;
    p.var[i] -= step * lr;
    squared_steps[i] = squared_steps[i] * rho + step * step * (T(1) - rho);
  }
}

template <typename T, bool kAmsgrad>
void Adam(const Pass<T> p) {
  const T rate = p.scalars[2] * std::sqrt(T(1) - p.scalars[1]) / (T(1) - p.scalars[0]);
  const T beta1 = p.scalars[3];
  const T beta2 = p.scalars[4];
  const T epsilon = p.scalars[5];
  T* const means = p.slots[0];
  T* const squares = p.slots[1];
  T* const peaks = p.slots[2];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T m = means[i] + (g - means[i]) * (T(1) - beta1);
    T v = squares[i] + (g * g - squares[i]) * (T(1) - beta2);
    means[i] = m;
    squares[i] = v;
    if constexpr (kAmsgrad) peaks[i] = v = peaks[i] > v ? peaks[i] : v;
    const T direction = p.option ? g * (T(1) - beta1) + beta1 * m : m;
    p.var[i] -= direction * rate / (std::sqrt(v) + epsilon);
  }
}

template <typename T, bool kCentered>
void RmsProp(const Pass<T> p) {
  const T lr = p.scalars[0];
  const T rho = p.scalars[1];
  const T momentum = p.scalars[2];
  const T epsilon = p.scalars[3];
  T* const means = p.slots[0];
  T* const squares = p.slots[kCentered ? 1 : 0];
  T* const velocity = p.slots[kCentered ? 2 : 1];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    T spread = squares[i] += (g * g - squares[i]) * (T(1) - rho);
    if constexpr (kCentered) {
      const T mean = means[i] += (g - means[i]) * (T(1) - rho);
      spread -= mean * mean;
    }
    const T step = velocity[i] * momentum + g * lr / std::sqrt(spread + epsilon);
    velocity[i] = step;
    p.var[i] -= step;
  }
}

template <typename T>
void AdaMax(const Pass<T> p) {
  const T rate = p.scalars[1] / (1 - p.scalars[0]);
  const T beta1 = p.scalars[2];
  const T beta2 = p.scalars[3];
  const T epsilon = p.scalars[4];
  T* const means = p.slots[0];
  T* const peaks = p.slots[1];
#pragma omp simd
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T m = means[i] += (g - means[i]) * (1 - beta1);
    const T decayed = beta2 * peaks[i];
    const T peak = decayed > std::abs(g) ? decayed : std::abs(g);
    peaks[i] = peak;
    p.var[i] -= rate * (m / (peak + epsilon));
  }
}

template <typename T>
void Ftrl(const Pass<T> p, T shrinkage, T power) {
  // With the option, `linear` and all that it is compared with carry a factor of the rate.
  const T scale = p.option ? p.scalars[0] : 1;
  const T divisor = p.option ? 1 : p.scalars[0];
  const T l1 = p.scalars[1] * scale;
  const T l2 = p.scalars[2] * scale;
  T* const sums = p.slots[0];
  T* const linear = p.slots[1];
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T before = std::pow(sums[i], power);
    const T after = std::pow(sums[i] += g * g, power);
    const T z = linear[i] +=
        (g + 2 * shrinkage * p.var[i]) * scale - (after - before) / divisor * p.var[i];
    p.var[i] = std::abs(z) > l1 ? (std::copysign(l1, z) - z) / (after / divisor + 2 * l2) : 0;
  }
}

// `x` moved towards zero by `distance`, but not past it.
template <typename T>
T Shrunk(T x, T distance) {
  return distance > 0 ? std::copysign(std::max<T>(std::abs(x) - distance, 0), x) : x;
}

template <typename T>
void Proximal(const Pass<T> p, bool adapts) {
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T rate = adapts ? p.scalars[0] / std::sqrt(p.slots[0][i] += g * g) : p.scalars[0];
    p.var[i] = Shrunk(p.var[i] - rate * g, rate * p.scalars[1]) / (1 + rate * p.scalars[2]);
  }
}

template <typename T>
void DualAveraging(const Pass<T> p) {
  const T lr = p.scalars[0];
  const T steps = p.scalars[3];
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T sum = Shrunk(p.slots[0][i] += g, steps * p.scalars[1]);
    p.var[i] = -lr * sum / (p.scalars[2] * steps * lr + std::sqrt(p.slots[1][i] += g * g));
  }
}

// The step is longer where the gradient has the sign of its moving average.
template <typename T>
void BySigns(const Pass<T> p, bool is_power) {
  const auto sign = [](T x) { return static_cast<T>((x > 0) - (x < 0)); };
  const T beta = p.scalars[3];
  for (int64_t i = 0; i < p.count; ++i) {
    const T g = p.grad[i];
    const T mean = p.slots[0][i] = p.slots[0][i] * beta + g * (1 - beta);
    const T agreement = p.scalars[2] * sign(g) * sign(mean);
    p.var[i] -= p.scalars[0] * g *
                (is_power ? std::exp(p.scalars[1] * agreement) : p.scalars[1] + agreement);
  }
}

template <typename T>
Pass<T> PassOf(const Update& update, int64_t offset, const void* gradients, int64_t count) {
  const auto at = [&](int i) {
    return update.state[i] != nullptr ? static_cast<T*>(update.state[i]) + offset : nullptr;
  };
  Pass<T> p{at(0), {at(1), at(2), at(3)}, static_cast<const T*>(gradients), {},
            count, update.option};
  std::copy_n(static_cast<const T*>(update.scalars), kMaxUpdateScalars, p.scalars.begin());
  return p;
}

template <typename T>
void RunRare(const Update& update, int64_t offset, const void* gradients, int64_t count) {
  const Pass<T> p = PassOf<T>(update, offset, gradients, count);
  switch (update.rule) {
    case UpdateRule::kFtrl:
      return Ftrl<T>(p, 0, -p.scalars[3]);
    case UpdateRule::kFtrlV2:
      return Ftrl(p, p.scalars[3], -p.scalars[4]);
    case UpdateRule::kAdagradDA:
      return DualAveraging(p);
    case UpdateRule::kAddSign:
    case UpdateRule::kPowerSign:
      return BySigns(p, update.rule == UpdateRule::kPowerSign);
    default:
      return Proximal(p, update.rule == UpdateRule::kProximalAdagrad);
  }
}

template <typename T>
void Run(const Update& update, int64_t offset, const void* gradients, int64_t count) {
  const Pass<T> p = PassOf<T>(update, offset, gradients, count);
  switch (update.rule) {
    case UpdateRule::kGradientDescent:
      return GradientDescent(p);
    case UpdateRule::kMomentum:
      return Momentum(p, T(1), -p.scalars[0]);
    case UpdateRule::kKerasMomentum:
      return Momentum(p, -p.scalars[0], T(1));
    case UpdateRule::kAdagrad:
      return Adagrad(p);
    case UpdateRule::kAdadelta:
      return Adadelta(p);
    case UpdateRule::kAdam:
      return Adam<T, false>(p);
    case UpdateRule::kRmsProp:
      return RmsProp<T, false>(p);
    case UpdateRule::kCenteredRmsProp:
      return RmsProp<T, true>(p);
    default:
      break;
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (update.rule == UpdateRule::kAmsgrad) Adam<T, true>(p);
    if (update.rule == UpdateRule::kAdaMax) AdaMax(p);
  }
}

void RunReal(const Update& update, int64_t offset, const void* gradients, int64_t count) {
  (update.dtype == DType::kFloat32 ? Run<float> : Run<double>)(update, offset, gradients, count);
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(RunReal);

void ApplyUpdate(const Update& update, int64_t offset, const void* gradients, int64_t count) {
  // Threads split at whole tiles, so an element meets the same instructions on any number of them.
  constexpr int64_t kTile = 256;
  const int64_t cost = update.rule == UpdateRule::kGradientDescent ? kTile / 2 : 2 * kTile;
  ParallelFor((count + kTile - 1) / kTile, cost, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kTile;
    const int64_t length = std::min(end * kTile, count) - first;
    const void* part = static_cast<const char*>(gradients) + first * SizeOf(update.dtype);
    const FlushDenormals flush;
    if (update.dtype == DType::kComplex128) {
      HWY_STATIC_DISPATCH(Run)<std::complex<double>>(update, offset + first, part, length);
    } else if (update.rule >= UpdateRule::kFtrl) {
      (update.dtype == DType::kFloat32
           ? HWY_STATIC_DISPATCH(RunRare) < float >
           : HWY_STATIC_DISPATCH(RunRare) < double >)(update, offset + first, part, length);
    } else {
      HWY_DYNAMIC_DISPATCH(RunReal)(update, offset + first, part, length);
    }
  });
}

}  // namespace capstan::cpu
#endif
