#pragma once

#include <memory>
#include <vector>

#include "compiler/wiring.h"
#include "cpu/fused/activation.h"
#include "cpu/fused/column_affine.h"
#include "cpu/gemm/epilogue.h"

namespace capstan {

// What is done to a product that an epilogue can do: scales and shifts of its columns, a residual,
// bounds and an activation, in that order, with any changes of shape between them.
struct Tail {
  enum class Kind : uint8_t {
    kReshape,
    kAdd,
    kBiasAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kBatchNorm,
    kResidual,
  };
  struct Step {
    Kind kind;
    Ref<const Op> op;
    size_t num_operands;  // The op's inputs besides the product.
  };

  // The longest that follows `product`, whose last `column_axes` axes are its columns. It may have
  // no members.
  static Tail After(const Program& program, const Wiring& wiring, int product, int column_axes);

  // Sets `epilogue`, which then refers to `affine`, and returns `output` in its last shape. Absent
  // if an epilogue cannot do the work for these operands, none of which is empty.
  Tensor Fit(Tensor output, int64_t columns, TensorSpan given, cpu::ColumnAffine& affine,
             cpu::Epilogue& epilogue) const;
  bool IsOnlyResidual() const { return members.size() == 1 && HasResidual(); }
  bool HasResidual() const;

  std::vector<int> members;  // Instructions, in their order.
  SmallVector<int, 4> operands;
  std::vector<Step> steps;
  cpu::Epilogue bounds;
  std::unique_ptr<const cpu::Activation> activation;
};

// The most elementwise instructions that make one value of nothing but `value` and constant
// scalars. They are appended to `members`. Null if there are none.
std::unique_ptr<const cpu::Activation> FindActivation(const Program& program, const Wiring& wiring,
                                                      int value, std::vector<int>& members);

}  // namespace capstan
