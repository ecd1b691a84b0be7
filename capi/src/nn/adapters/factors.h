#pragma once

#include <optional>

#include "runtime/adapter.h"

// A read of an adapted weight remembers its terms, so that a product can use them in its place.
// The sum then gets no gradient, and a trace that does not need it drops it.

namespace capstan::nn {

// A value that is stored + a * b, reshaped, or else the transpose of that matrix.
struct Factors {
  Tensor stored;
  Tensor a;
  Tensor b;
  bool is_transposed = false;

  // Reads a weight and its adapter, in the current frame.
  static Factors Read(const Tensor& variable, const Adapter& adapter);
  // Nothing unless `value` came from Sum, by ops that KeepsFactors.
  static std::optional<Factors> Of(const Tensor& value, const Frame& frame);

  Tensor Sum() const;
  // The shape of the value as a matrix.
  Shape MatrixShape() const;
  // Those of the output of an op whose first input has these, if it has any.
  std::optional<Factors> After(const Op& op, TensorSpan inputs, const Tensor& output) const;
  // The same value, for Of to know.
  Tensor Marked(Tensor value) const;
};

// Whether the op only rearranges its first input.
bool KeepsFactors(const Op& op);

}  // namespace capstan::nn
