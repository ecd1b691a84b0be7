#pragma once

#include <vector>

#include "graph/program.h"

namespace capstan {

// A program, and where each of its values is used for the last time. There the value is moved and
// not shared, so its memory is freed at once or reused for the output.
class Plan {
 public:
  explicit Plan(Program program);

  Tensors Run(const Frame& frame, Context& context, Tensors arguments) const;

 private:
  struct Use {
    int value = 0;
    bool is_last = false;
    Tensor constant;
  };
  struct Entry {
    Program::Instruction instruction;
    SmallVector<Use, 3> inputs;
    uint32_t donated = 0;
  };

  static Tensors Take(std::span<const Use> uses, std::span<Tensor> values);
  static Tensors RunOp(const Frame& frame, Context& context, const Entry& entry,
                       const Tensors& inputs);

  std::vector<Entry> entries_;
  std::vector<Use> results_;
  std::vector<bool> is_used_;
};

}  // namespace capstan
