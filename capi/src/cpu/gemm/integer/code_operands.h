#pragma once

#include "core/tensor.h"
#include "cpu/gemm/integer/code_product.h"

namespace capstan::cpu {

// The inputs of the ops _CodeProduct and _CodeConvolution, as the kernels take them.
class CodeOperands {
 public:
  enum Input : uint8_t { kCodes, kWeights, kCodeZero, kWeightZeros, kOffsets, kUnits, kResultZero };

  explicit CodeOperands(TensorSpan inputs) : inputs_(inputs) {}

  // Whether the kernels take sums of this depth.
  bool SumsFit(int64_t depth) const;
  HeldCodes FirstFactor(bool is_signed) const;
  CodeMatrix SecondFactor(int64_t depth, int64_t columns, bool is_transposed,
                          int64_t places = 1) const;
  // Of floats, which are not coded.
  CodeResult Result(void* data) const;

 private:
  TensorSpan inputs_;
};

}  // namespace capstan::cpu
