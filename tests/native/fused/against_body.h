#pragma once

#include <string>

#include "runtime/table/attr.h"
#include "support/programs.h"

namespace capstan::testing {

// A call of a fused op, which can be held to the op's body. Both give no workspace.
struct FusedCall {
  Tensors Fused(const Tensors& operands) const;
  Tensors Body(const Tensors& operands) const;

  // These fail the test for a Difference above the tolerance.
  void CheckValues() const;
  // Values and first derivatives, eagerly.
  void CheckGradients() const;
  // Values, and first and second derivatives: eagerly, in a trace, and through one.
  void CheckEveryUse() const;

  std::string op;
  Tensors inputs;
  Attrs attrs = {};
  // The inputs to differentiate by. If empty, all of float32.
  std::vector<int> sources = {};
  double tolerance = 2e-5;
};

}  // namespace capstan::testing
