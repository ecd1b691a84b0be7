#pragma once

#include <optional>

#include "runtime/call.h"

namespace capstan::onnx {

// The only element of a real tensor, if it is known and no gradient can be asked for it.
std::optional<double> ConstantNumber(const Tensor& x);

// Half floats as float32, for steps that would overflow or round too much in them.
Tensor WithoutHalves(const Tensor& x);
// The same, and integers as float64.
Tensor AsWideFloats(const Tensor& x);

template <OpName kComparison>
Tensor Compared(const Tensor& x, double number) {
  return Call<kComparison>({x, ScalarLike(number, x)});
}

}  // namespace capstan::onnx
