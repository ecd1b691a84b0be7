#pragma once

#include <array>
#include <vector>

#include "compiler/matching/rules/axis_roles.h"

namespace capstan::matching {

// What a match knows of attention before it has the tensors. T stands for Q or K.
struct AttentionForm {
  struct Operand {
    // A shape of it as [B, H, T, F].
    Shape AsUsual(const Shape& shape) const;

    Roles roles;
    // As [B, H, T, F], what the matched ops assume of it.
    Shape assumed = Shape::OfRank(4);
  };

  // B, H, T and F in their order. At rank 3 there is no B.
  static Roles UsualRoles(size_t rank) { return Roles("BHTF").substr(4 - rank); }

  std::array<Operand, 3> operands;  // The query, the key and the value.
  Roles output;
  int64_t repeats = 1;  // How many heads of the query share one of the others.
  bool scores_broadcast = false;
  bool mix_broadcasts = false;
  double scale = 1;  // The constant part.
  bool is_causal = false;
  bool mask_hides = false;  // Whether true means hidden.
  Attrs attrs;              // For the fused op.
};

struct AttentionTensors {
  std::array<Tensor, 3> operands;
  Tensors multipliers;  // Of the scale.
  Tensors divisors;
  Tensors added;  // To the scores.
  Tensors subtracted;
  Tensor mask;  // May be absent.
};

// By the fused op. Absent if the matched ops would broadcast these tensors otherwise, or fail.
Tensor TryFusedAttention(const AttentionForm& form, const AttentionTensors& tensors);

}  // namespace capstan::matching
