#pragma once

#include <optional>
#include <string>

#include "runtime/table/op.h"

// The part that each axis of a tensor plays in attention, as a letter: B batch, H head, Q query,
// K key, F feature. An empty string says that the ops are not attention's.

namespace capstan::matching {

using Roles = std::string;

// Of a Transpose's output from those of its input, and the other way.
Roles RolesAfter(const Roles& input, const Dims& order);
Roles RolesBefore(const Roles& output, const Dims& order);
// The order for a Transpose.
Dims OrderFrom(const Roles& input, const Roles& output);

// An Einsum or a batch of matrix products, in which all three tensors have one rank.
class LabelledProduct {
 public:
  static constexpr int kOutput = 2;

  static std::optional<LabelledProduct> Of(const Op& op, int rank);

  // Of operand 0 or 1 or kOutput, given those of another. The axis that one lacks is F.
  Roles RolesOf(int wanted, int given, const Roles& roles) const;
  // Whether a B or H of size 1 stretches to fit.
  bool broadcasts() const { return broadcasts_; }

 private:
  std::string labels_[3];
  bool broadcasts_ = false;
};

}  // namespace capstan::matching
