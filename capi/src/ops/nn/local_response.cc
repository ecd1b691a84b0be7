#include <algorithm>
#include <cmath>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "ops/op_family.h"

// y = x * norm^-beta, where norm = bias + alpha * (the sum of x^2 over nearby channels).

namespace capstan {
namespace {

void InferResponseShape(ShapeContext& c) {
  const int64_t radius = c.attr<int64_t>("depth_radius");
  Check(radius >= 0 && radius <= INT32_MAX,
        "depth_radius must be a 32-bit integer and not negative, got {}", radius);
  c.SetShape(0, c.WithRank(0, 4));
  for (int i = 1; i < c.num_inputs(); ++i) {
    c.WithRank(i, 4);
    c.SameShape(0, i);
    c.SameShape(i - 1, i);
  }
}

// The arithmetic for one pixel's channels.
template <typename T>
class Response {
 public:
  Response(const Op& op, int64_t channels)
      : channels_(channels),
        radius_(std::min(op.attr<int64_t>("depth_radius"), channels - 1)),
        bias_(op.attr<float>("bias")),
        alpha_(op.attr<float>("alpha")),
        beta_(op.attr<float>("beta")),
        terms_(channels + 2 * radius_),
        sums_(channels) {
    std::fill_n(terms_.data(), channels + 2 * radius_, T{0});
  }

  void Normalize(const T* x, T* y) const {
    SumNearby([&](int64_t i) { return x[i] * x[i]; });
    ForEachPower([&](int64_t i, T /*norm*/, T power) { y[i] = x[i] * power; });
  }

  void Backprop(const T* dy, const T* x, const T* y, T* dx) const {
    SumNearby([&](int64_t i) { return x[i] * x[i]; });
    ForEachPower([&](int64_t i, T norm, T power) {
      dx[i] = dy[i] * power;
      sums_[i] = dy[i] * y[i] / norm;
    });
    SumNearby([&](int64_t i) { return sums_[i]; });
#pragma omp simd
    for (int64_t i = 0; i < channels_; ++i) dx[i] -= 2 * alpha_ * beta_ * x[i] * sums_[i];
  }

 private:
  // Each sum starts afresh: a running one would lose small terms after a large one.
  template <typename Term>
  void SumNearby(const Term& term) const {
#pragma omp simd
    for (int64_t i = 0; i < channels_; ++i) terms_[radius_ + i] = term(i);
    std::copy_n(terms_.data(), channels_, sums_.data());
    for (int64_t shift = 1; shift <= 2 * radius_; ++shift) {
#pragma omp simd
      for (int64_t i = 0; i < channels_; ++i) sums_[i] += terms_[i + shift];
    }
  }

  // Calls body(channel, norm, norm^-beta). The usual exponents need only square roots.
  template <typename Body>
  void ForEachPower(const Body& body) const {
    const auto run = [&](const auto& power) {
#pragma omp simd
      for (int64_t i = 0; i < channels_; ++i) {
        const T norm = bias_ + alpha_ * sums_[i];
        body(i, norm, power(norm));
      }
    };
    if (beta_ == 0.5) return run([](T norm) { return 1 / std::sqrt(norm); });
    if (beta_ == 0.75) return run([](T norm) { return std::sqrt(std::sqrt(norm)) / norm; });
    run([&](T norm) { return std::pow(norm, -beta_); });
  }

  int64_t channels_;
  int64_t radius_;
  T bias_;
  T alpha_;
  T beta_;
  Scratch<T> terms_;  // With zeros at both ends.
  Scratch<T> sums_;
};

void RunResponse(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const int64_t channels = out.dim(3);
  DispatchFloating(out.dtype(), [&]<typename T>() {
    cpu::ParallelFor(out.size() / channels, 8 * channels, [&](int64_t begin, int64_t end) {
      const Response<T> response(c.op(), channels);
      for (int64_t at = begin * channels; at < end * channels; at += channels) {
        const auto input = [&](int i) { return c.input(i).data<T>() + at; };
        if (c.num_inputs() == 1) {
          response.Normalize(input(0), out.data<T>() + at);
        } else {
          response.Backprop(input(0), input(1), input(2), out.data<T>() + at);
        }
      }
    });
  });
}

Gradients ResponseGradGradient(const Backward& b) {
  const Tensor& dy = b.input(0);
  const Tensor& x = b.input(1);
  const Tensor& y = b.input(2);
  const Tensor& grad = b.grad(0);
  const double alpha = b.attr<float>("alpha");
  const double beta = b.attr<float>("beta");

  // Sums over nearby channels are products with a band of ones.
  const Tensor channels = DimOf(x, 3, DType::kInt64);
  const Tensor radius =
      Call<"Minimum">({Int(b.attr<int64_t>("depth_radius"), DType::kInt64), channels});
  const Tensor ones = Call<"Fill">({Call<"Pack">({channels, channels}), ScalarLike(1, x)});
  const Tensor band = Call<"MatrixBandPart">({ones, radius, radius});
  const auto nearby = [&](const Tensor& v) { return Call<"BatchMatMulV2">({v, band}); };

  const Tensor norm = nearby(x * x) * alpha + b.attr<float>("bias");
  const Tensor direct = grad * Call<"Pow">({norm, ScalarLike(-beta, x)});
  const Tensor shared = nearby(grad * x) * (-2 * alpha * beta) / norm;
  const auto for_x = [&] {
    const Tensor of_norm = (direct * beta + shared * y) * dy / norm;
    return (grad * nearby(dy * y / norm) * beta + x * nearby(of_norm)) * (-2 * alpha);
  };
  return {b.For(0, [&] { return direct + shared * y; }), b.For(1, for_x),
          b.For(2, [&] { return shared * dy; })};
}

}  // namespace

CAPSTAN_OP_FAMILY(LocalResponse) {
  const std::string rest =
      " -> (output: T) [depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, "
      "beta: float = 0.5, T: floating = float32]";
  ops.Add("LRN(input: T)" + rest)
      .Shape(InferResponseShape)
      .Kernel(Widened(RunResponse))
      .Gradient(Saves::Input(0) | Saves::Output(0), [](const Backward& b) {
        return Call<"LRNGrad">({b.grad(0), b.input(0), b.output(0)}, AttrsOf(b.op()));
      });

  ops.Add("LRNGrad(input_grads: T, input_image: T, output_image: T)" + rest)
      .Shape(InferResponseShape)
      .Kernel(Widened(RunResponse))
      .Gradient(Saves::AllInputs(), ResponseGradGradient);
}

}  // namespace capstan
