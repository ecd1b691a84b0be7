#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "cpu/conv/window.h"
#include "cpu/gemm/epilogue.h"

namespace capstan {
class Derived;
}  // namespace capstan

namespace capstan::cpu {

// Which of a convolution's three arrays is computed from the other two.
enum class ConvolutionPass : uint8_t { kOutput, kInputGradient, kFilterGradient };

enum class FilterLayout : uint8_t {
  kPlacesFirst,   // [places, group_inputs, groups * group_outputs], as TensorFlow has it.
  kOutputsFirst,  // [groups * group_outputs, group_inputs, places], as ONNX has it.
};

// Input and output are channels-last. No array is empty, and nothing is conjugated.
struct Convolution {
  DType dtype;  // float32, float64, int32 or complex.
  ConvolutionPass pass;
  Window window;
  int64_t groups;
  int64_t group_inputs;
  int64_t group_outputs;
  void* input;
  void* filter;
  void* output;
  Epilogue epilogue = {};                            // Not for kFilterGradient.
  Derived* derived = nullptr;                        // If the filter is read, and is a weight.
  FilterLayout layout = FilterLayout::kPlacesFirst;  // Another only if the filter is read.

  int64_t InputChannels() const { return groups * group_inputs; }
  int64_t OutputChannels() const { return groups * group_outputs; }
  int64_t Places() const { return window.axes[0].size * window.axes[1].size * window.axes[2].size; }
  int64_t FilterSize() const { return Places() * group_inputs * OutputChannels(); }
};

// Picks the fastest way, on several threads if that pays.
void Convolve(const Convolution& convolution);

// The ways. Matrix products over gathered patches take anything that has its places first.
void ConvolveByPatches(const Convolution& convolution);
// For float32: products that read the image in place, and skip the padding.
void ConvolveDirectly(const Convolution& convolution);
// For float32 and float64 with one input channel in each group, and places first: vectors run along
// the channels.
void ConvolveDepthwise(const Convolution& convolution);
// For plain 3x3 filters over 16 channels or more, in tiles whose side is 2, or for float32 also 4.
// It returns false if a result is not finite, since its sums would turn infinities into NaN.
bool ConvolveByWinograd(const Convolution& convolution, int64_t side);
// The fastest side, by the shapes alone. It is 0 if that way does not fit or does not pay.
int64_t WinogradSideFor(const Convolution& convolution);

}  // namespace capstan::cpu
