#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/conv/convolution.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/depthwise.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// The filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kMaxParts = 16;
constexpr int64_t kMinPartPixels = 256;
// Windows computed together, which share their loads of the filter.
constexpr int kWindowsAtOnce = 4;

// A convolution with one output channel for each input channel.
template <typename T>
struct Arrays {
  int64_t channels;
  T* input;
  T* filter;
  T* output;
};

template <typename T>
void OutputOfRun(Arrays<T> a, const WindowRun& run) {
  const int64_t stride = run.stride * a.channels;
  const std::span<const Tap> taps = run.taps;
  for (int64_t first = 0; first < run.count; first += kWindowsAtOnce) {
    const int64_t last = std::min<int64_t>(kWindowsAtOnce, run.count - first) - 1;
    T* const output = a.output + (run.first + first) * a.channels;
    ForEachPart<T>(a.channels, [&](auto part) HWY_ATTR {
      VectorOf<T> sums[kWindowsAtOnce];
      for (auto& sum : sums) sum = hn::Zero(hn::ScalableTag<T>());
      for (const Tap& tap : taps) {
        const auto weight = part.Load(a.filter + tap.place * a.channels);
        const T* input = a.input + tap.pixel * a.channels + first * stride;
        for (int64_t i = 0; i < kWindowsAtOnce; ++i) {
          sums[i] = hn::MulAdd(part.Load(input + std::min(i, last) * stride), weight, sums[i]);
        }
      }
      for (int64_t i = 0; i < kWindowsAtOnce; ++i) {
        if (i <= last) part.Store(sums[i], output + i * a.channels);
      }
    });
  }
}

template <typename T>
void InputGradientOfRun(Arrays<T> a, const WindowRun& run) {
  const int64_t stride = run.stride * a.channels;
  const int64_t count = run.count;
  const T* const output = a.output + run.first * a.channels;
  for (const Tap tap : run.taps) {
    T* const input = a.input + tap.pixel * a.channels;
    ForEachPart<T>(a.channels, [&](auto part) HWY_ATTR {
      const auto weight = part.Load(a.filter + tap.place * a.channels);
      for (int64_t i = 0; i < count; ++i) {
        T* const sum = input + i * stride;
        part.Store(hn::MulAdd(part.Load(output + i * a.channels), weight, part.Load(sum)), sum);
      }
    });
  }
}

template <typename T>
void FilterGradientOfRun(Arrays<T> a, const WindowRun& run) {
  const int64_t stride = run.stride * a.channels;
  const int64_t count = run.count;
  const T* const output = a.output + run.first * a.channels;
  for (const Tap tap : run.taps) {
    const T* const input = a.input + tap.pixel * a.channels;
    T* const weight = a.filter + tap.place * a.channels;
    ForEachPart<T>(a.channels, [&](auto part) HWY_ATTR {
      auto sum = hn::Zero(hn::ScalableTag<T>());
      for (int64_t i = 0; i < count; ++i) {
        sum = hn::MulAdd(part.Load(output + i * a.channels), part.Load(input + i * stride), sum);
      }
      part.Store(hn::Add(sum, part.Load(weight)), weight);
    });
  }
}

template <typename T>
void ConvolveChannels(const Convolution& c, T* input) {
  const Window& window = c.window;
  const Arrays<T> all = {c.OutputChannels(), input, static_cast<T*>(c.filter),
                         static_cast<T*>(c.output)};
  const int64_t cost = c.Places() * (all.channels / 8 + 1);
  const auto apply = [&](auto of_run, Arrays<T> arrays, int64_t begin, int64_t end) {
    ForEachRun(window, begin, end, [&](const WindowRun& run) { of_run(arrays, run); });
  };
  if (c.pass == ConvolutionPass::kOutput) {
    ParallelFor(window.Outputs(), cost,
                [&](int64_t begin, int64_t end) { apply(OutputOfRun<T>, all, begin, end); });
  } else if (c.pass == ConvolutionPass::kInputGradient) {
    const int64_t pixels = window.OutputsPerImage();
    const int64_t image_size = window.InputsPerImage() * all.channels;
    ParallelFor(window.batch, pixels * cost, [&](int64_t begin, int64_t end) {
      for (int64_t image = begin; image < end; ++image) {
        std::memset(input + image * image_size, 0, image_size * sizeof(T));
        apply(InputGradientOfRun<T>, all, image * pixels, (image + 1) * pixels);
      }
    });
  } else {
    const int64_t pixels = window.Outputs();
    const int64_t size = c.FilterSize();
    const int64_t parts = std::clamp<int64_t>(pixels / kMinPartPixels, 1, kMaxParts);
    const Scratch<T> sums((parts - 1) * size + 1);
    ParallelFor(parts, pixels / parts * cost, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        Arrays<T> own = all;
        if (part > 0) own.filter = &sums[(part - 1) * size];
        std::memset(own.filter, 0, size * sizeof(T));
        apply(FilterGradientOfRun<T>, own, pixels * part / parts, pixels * (part + 1) / parts);
      }
    });
    for (int64_t part = 1; part < parts; ++part) {
      for (int64_t i = 0; i < size; ++i) all.filter[i] += sums[(part - 1) * size + i];
    }
  }
}

// An input channel that feeds several outputs is repeated for each of them.
template <typename T>
void ConvolveRepeated(const Convolution& c) {
  T* const input = static_cast<T*>(c.input);
  const int64_t copies = c.group_outputs;
  if (copies == 1) return ConvolveChannels(c, input);
  const int64_t size = c.window.batch * c.window.InputsPerImage() * c.groups;
  const Scratch<T> repeated(CheckedMultiply(size, copies));
  const bool is_result = c.pass == ConvolutionPass::kInputGradient;
  if (is_result) ConvolveChannels(c, repeated.data());
  ParallelFor(size, copies, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      T* const first = &repeated[i * copies];
      if (is_result) {
        input[i] = std::accumulate(first, first + copies, T{0});
      } else {
        std::fill_n(first, copies, input[i]);
      }
    }
  });
  if (!is_result) ConvolveChannels(c, repeated.data());
}

void Depthwise(const Convolution& c) {
  (c.dtype == DType::kFloat32 ? ConvolveRepeated<float> : ConvolveRepeated<double>)(c);
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(Depthwise);

void ConvolveDepthwise(const Convolution& convolution) {
  HWY_DYNAMIC_DISPATCH(Depthwise)(convolution);
}

}  // namespace capstan::cpu
#endif
