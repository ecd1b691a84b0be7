#pragma once

#include "cpu/gemm/matmul.h"

namespace capstan::cpu {

// Whether MatMul hands this product to MultiplyInBfloat16. Thin ones are bound by memory, and are
// left alone. It does not matter how the rows of a row-major a are cut.
bool SuitsBfloat16(const MatrixProduct& product);

// Where HasBfloat16Products(), and no size is 0. The factors are float32, which is rounded, or
// bfloat16. Sums and c are float32 either way. Denormal numbers count as zero.
void MultiplyInBfloat16(const MatrixProduct& product);

}  // namespace capstan::cpu
