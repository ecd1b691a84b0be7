#pragma once

#include "runtime/table/op.h"

namespace capstan::debug {

// Looks at one run of an op: make it before the kernel, which must leave the inputs as they are.
class NanCheck {
 public:
  NanCheck(const Op& op, TensorSpan inputs);

  // Fails with kInvalidArgument if the op computed a NaN, in an output or in a variable.
  void After(TensorSpan outputs) const;

 private:
  [[noreturn]] void Report(const Tensor& result) const;

  const Op& op_;
  const TensorSpan inputs_;
  bool variable_had_nan_ = false;
};

}  // namespace capstan::debug
