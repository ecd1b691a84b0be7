#pragma once

#include <optional>

#include "model/onnx/node_call.h"

// Exact sums of products of codes. The integer kernels take a matrix or an ungrouped filter of
// 8-bit weights. All else runs on the floating kernels, in a dtype that holds every sum.

namespace capstan::onnx::quantized {

inline constexpr size_t kNoInput = SIZE_MAX;

// Codes, with parameters that may differ along `axis`. The scale and the zero point may be absent.
struct Factor {
  static Factor Of(const NodeCall& n, size_t codes, size_t scale, size_t zero);

  Tensor Spread(const Value& parameter) const;
  Value CenteredIn(DType dtype) const;
  bool IsOfIntegers() const;

  Value codes;
  Value scale;
  Value zero;
  int64_t axis = 0;
};

// What becomes of the sums, whose columns or channels come last. Any part may be absent.
struct Finish {
  Tensor offsets = {};  // They are added first.
  // What a sum of 1 stands for, in float32. Without it the result is the sums, as held integers.
  Tensor unit = {};
  std::optional<ElementType> coded_as = {};
  Tensor zero = {};  // Of those codes.
};

// A parameter of a filter, as a scalar or a vector.
Tensor ByOutputChannel(const Factor& w, const Value& parameter);

// Matrices, or batches of them.
Value MultiplyCodes(const Factor& a, const Factor& b, const Finish& finish);
// As Convolve.
Value ConvolveCodes(const NodeCall& n, const Factor& x, const Factor& w, const Finish& finish);

}  // namespace capstan::onnx::quantized
