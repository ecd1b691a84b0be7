#pragma once

#include <memory>
#include <string>

#include "graph/plan.h"

namespace capstan {

// Pure ops on weights. Their results are kept with the first argument for as long as no argument
// changes, and are weights themselves. Plans that do the same work share them.
class Remembered final : public Program::Compound {
 public:
  // `program` has an argument, no compounds, and only small constants inside.
  explicit Remembered(Program program);

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override;

 private:
  Tensors Compute(Frame frame, Context& context, Tensors inputs) const;

  std::shared_ptr<const std::string> description_;  // Equal only for programs that do the same.
  int64_t hash_;
  Plan plan_;
};

}  // namespace capstan
