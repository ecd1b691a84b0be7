#pragma once

#include "core/tensor.h"

namespace capstan {

// A host's number as a scalar of a numeric dtype. Floating-point dtypes round it; it is an error if
// an integer dtype cannot hold it exactly.
Tensor NumberAs(double number, DType dtype);
Tensor NumberAs(int64_t number, DType dtype);

}  // namespace capstan
