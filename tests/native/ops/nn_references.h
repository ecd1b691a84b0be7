#pragma once

#include "core/tensor.h"
#include "cpu/conv/window.h"

// The network and matrix ops as their definitions read, in float64 and with the channels last.

namespace capstan::testing {

// Seeded sizes and choices.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  int64_t Between(int64_t low, int64_t high);
  int64_t Pick(const Dims& choices) { return choices[Between(0, std::ssize(choices) - 1)]; }
  bool Flip() { return Between(0, 1) == 1; }
  Tensor Values(const Shape& shape, DType dtype);

 private:
  uint64_t state_;
};

// The error that rounding may leave in a sum of `terms` products of numbers up to 1.
double ToleranceFor(DType dtype, int64_t terms);

// Of two matrices of any numeric dtype, in complex128.
Tensor ReferenceProduct(const Tensor& a, const Tensor& b);

struct ConvolutionArrays {
  Tensor input;
  Tensor filter;
  Tensor output;
};

// Each array of the result comes from the other two of `given`.
ConvolutionArrays ReferenceConvolution(const cpu::Window& window, int64_t groups,
                                       const ConvolutionArrays& given);

struct PoolingArrays {
  Tensor max;
  Tensor argmax;
  Tensor max_scatter;
  Tensor max_gather;
  Tensor average;
  Tensor average_scatter;
};

// `pooled` is what gets scattered, and `unpooled` what gets gathered.
PoolingArrays ReferencePooling(const cpu::Window& window, const Tensor& input, const Tensor& pooled,
                               const Tensor& unpooled);

}  // namespace capstan::testing
