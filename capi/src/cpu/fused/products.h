#pragma once

#include "core/tensor.h"
#include "cpu/conv/window.h"
#include "cpu/gemm/epilogue.h"

// Products that take in the op after them. No operand is empty, and the shapes fit.

namespace capstan::cpu {

struct Factors {
  const Tensor& a;
  const Tensor& b;
  bool transpose_a;
  bool transpose_b;
};

void MultiplyWithEpilogue(const Factors& factors, const Epilogue& epilogue, const Tensor& output);
// Adds the product to `sum`, or returns false if that would round otherwise than adding afterwards.
bool TryToAddProduct(const Factors& factors, const Tensor& sum);
// For channels-last images.
void ConvolveWithEpilogue(const Tensor& input, const Tensor& filter, const Window& window,
                          const Epilogue& epilogue, const Tensor& output);

}  // namespace capstan::cpu
