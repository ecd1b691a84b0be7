#pragma once

#include <vector>

#include "compiler/bands/band_layout.h"
#include "graph/plan.h"

namespace capstan {

// Row-wise steps, such as a recurrent layer's. A thread takes a band of rows through all of them,
// so it never waits for another, and its values stay in its own cache. Inputs of any other shapes
// than the program's take the steps one by one.
class BandedSteps final : public Program::Compound {
 public:
  // `one_by_one` computes what `program` does, in any way.
  BandedSteps(const Program& program, Program one_by_one);

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override;

 private:
  class Pass;

  // 0 unless the inputs are as the program has them.
  int64_t CountRows(TensorSpan inputs) const;

  BandLayout layout_;
  std::vector<TensorType> arguments_;
  std::vector<TensorType> results_;
  Plan one_by_one_;
};

}  // namespace capstan
