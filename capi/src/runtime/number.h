#pragma once

#include <span>

#include "core/tensor.h"

// Numbers on their way between a host program and tensors. A floating-point dtype may round one.
// Any other change of value is an error, since only a cast asks for it.

namespace capstan {

// A scalar.
Tensor NumberAs(double number, DType dtype);
Tensor NumberAs(int64_t number, DType dtype);
// The same for what the program wrote as floating-point. Even a whole one never becomes an integer,
// since `image / 255f` does not ask for an integer division.
Tensor FloatAs(double number, DType dtype);
// A vector.
Tensor IntegersAs(std::span<const int64_t> numbers, DType dtype);

// Copies the elements of a plain tensor to `out`, which has room for them as `dtype`.
void ReadAs(const Tensor& tensor, DType dtype, void* out);

}  // namespace capstan
