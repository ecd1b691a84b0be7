#pragma once

#include <vector>

#include "cpu/fused/bands.h"
#include "graph/plan.h"

namespace capstan {

// Row-wise instructions, such as a recurrent layer's, that cpu::RunBands carries out. Inputs of any
// other shapes than the program's take them one by one.
class BandedGroup final : public Program::Compound {
 public:
  // `one_by_one` computes what `program` does, in any way.
  BandedGroup(const Program& program, Program one_by_one);

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override;

 private:
  // 0 unless the inputs are as the program has them.
  int64_t CountRows(TensorSpan inputs) const;

  cpu::BandLayout layout_;
  std::vector<TensorType> arguments_;
  std::vector<TensorType> results_;
  Plan one_by_one_;
};

}  // namespace capstan
