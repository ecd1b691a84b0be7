#pragma once

#include <string>
#include <vector>

#include "support/programs.h"

namespace capstan::testing {

// A body that is traced for `types`, and then held to what its own ops give one by one.
class Rewritten {
 public:
  Rewritten(Program body, const std::vector<TensorType>& types);
  // For exactly these types, or with the first `num_unknown` sizes of each input unknown.
  Rewritten(Program body, const Tensors& like, int num_unknown = 0);

  // Calls the function in the current frame, whatever the inputs' shapes.
  Tensors Call(Tensors inputs) const;
  // How often a tape is shown that op, when the function is called under it.
  int64_t Recorded(const std::string& op, const Tensors& inputs) const;
  // How many instructions of that op a function has that is differentiated in a trace.
  int64_t InGradientTrace(const std::string& op) const;
  // How many are left in the compiled plan.
  int64_t Compiled(const std::string& op) const;

  // Values and gradients: compiled, under a tape, and under a tape in a trace.
  void Check(const Tensors& inputs) const;
  void CheckSecondDerivatives(const Tensors& inputs) const;
  // That each of those three ways fails.
  void CheckFails(const Tensors& inputs) const;
  // Check, and that `fused_op` takes the place of every `plain_op` all three ways.
  void CheckBecomes(const std::string& fused_op, const std::string& plain_op,
                    const Tensors& inputs) const;
  // Check, and that no tape sees `fused_op`.
  void CheckStays(const std::string& fused_op, const Tensors& inputs) const;

 private:
  Program Called() const;
  Trace::Closure GradientTrace() const;

  Program body_;
  std::vector<TensorType> types_;
  Trace::Closure closure_;
};

}  // namespace capstan::testing
