// Grayscale dilation: the largest sum of input and filter in each window.

#include <limits>

#include "core/dispatch.h"
#include "cpu/threads/parallel.h"
#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

enum class Result : uint8_t { kOutput, kInputGradient, kFilterGradient };

cpu::Window WindowOf(const ShapeContext& c) {
  const ImageLayout layout(c.op(), 2);
  const auto& strides = c.attr<Dims>("strides");
  const auto& rates = c.attr<Dims>("rates");
  layout.CheckSpatialSizes("strides", strides);
  layout.CheckSpatialSizes("rates", rates);
  const Shape filter = c.WithRank(1, 3);
  return layout.Slide(c.WithRank(0, 4), {filter[0], filter[1]}, strides, &rates);
}

void InferDilationShape(ShapeContext& c, Result result) {
  const cpu::Window window = WindowOf(c);
  Check(DimsAgree(c.shape(0)[3], c.shape(1)[2]), "channels differ: input is {}, filter is {}",
        c.input(0), c.input(1));
  const Shape output =
      ImageLayout(c.op(), 2).OutputShape(window, MergeDims(c.shape(0)[3], c.shape(1)[2]));
  if (result != Result::kOutput) ExpectShape(c, 2, output);
  c.SetShape(0, result == Result::kOutput          ? output
                : result == Result::kInputGradient ? c.WithRank(0, 4)
                                                   : c.WithRank(1, 3));
}

// Integers wrap.
template <typename T>
T Plus(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  } else {
    return a + b;
  }
}

template <typename T>
void Dilate(const KernelContext& c, const cpu::Window& window, Result result, T* out) {
  const int64_t channels = c.input(0).dim(3);
  const T* const input = c.input(0).data<T>();
  const T* const filter = c.input(1).data<T>();
  const auto visit = [&](const cpu::WindowRun& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      for (int64_t j = 0; j < channels; ++j) {
        const auto in_input = [&](const cpu::Tap& tap) {
          return (tap.pixel + i * run.stride) * channels + j;
        };
        T largest = std::numeric_limits<T>::lowest();
        const cpu::Tap* winner = run.taps.data();
        for (const cpu::Tap& tap : run.taps) {
          const T sum = Plus(input[in_input(tap)], filter[tap.place * channels + j]);
          if (!(sum > largest)) continue;
          largest = sum;
          winner = &tap;
        }
        const int64_t at = (run.first + i) * channels + j;
        if (result == Result::kOutput) {
          out[at] = largest;
        } else if (!run.taps.empty()) {
          T& total = out[result == Result::kInputGradient ? in_input(*winner)
                                                          : winner->place * channels + j];
          total = Plus(total, c.input(2).data<T>()[at]);
        }
      }
    }
  };
  // Threads take parts that write to no common element.
  const int64_t part = result == Result::kOutput          ? 1
                       : result == Result::kInputGradient ? window.OutputsPerImage()
                                                          : window.Outputs();
  cpu::ParallelFor(window.Outputs() / part, part * window.MaxTaps() * channels,
                   [&](int64_t begin, int64_t end) {
                     cpu::ForEachRun(window, begin * part, end * part, visit);
                   });
}

void RunDilation(KernelContext& c, Result result) {
  const Tensor& out = c.AllocateZeros(0);
  if ((result == Result::kOutput ? out : c.input(2)).size() == 0) return;
  DispatchReal(out.dtype(), [&]<typename T>() { Dilate(c, WindowOf(c), result, out.data<T>()); });
}

Gradients DilationGradient(const Backward& b) {
  const Tensors inputs = {b.input(0), b.input(1), b.grad(0)};
  return {b.For(0, [&] { return Call<"Dilation2DBackpropInput">(inputs, AttrsOf(b.op())); }),
          b.For(1, [&] { return Call<"Dilation2DBackpropFilter">(inputs, AttrsOf(b.op())); })};
}

}  // namespace

CAPSTAN_OP_FAMILY(Dilation) {
  const auto add = [&](const std::string& call, Result result) {
    return ops
        .Add(call +
             " [T: real, strides: list(int) >= 4, rates: list(int) >= 4, padding: SAME|VALID]")
        .Shape([=](ShapeContext& c) { InferDilationShape(c, result); })
        .Kernel(Widened([=](KernelContext& c) { RunDilation(c, result); }));
  };
  add("Dilation2D(input: T, filter: T) -> (output: T)", Result::kOutput)
      .Gradient(Saves::Input(0, 1), DilationGradient);
  add("Dilation2DBackpropInput(input: T, filter: T, out_backprop: T) -> (in_backprop: T)",
      Result::kInputGradient)
      .LacksGradient();
  add("Dilation2DBackpropFilter(input: T, filter: T, out_backprop: T) -> (filter_backprop: T)",
      Result::kFilterGradient)
      .LacksGradient();
}

}  // namespace capstan
