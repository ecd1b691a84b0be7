#pragma once

#include <vector>

#include "cpu/elementwise/loop_table.h"
#include "graph/plan.h"

namespace capstan {

// How a step can be part of fused loops.
struct Fusible {
  enum class Rule : uint8_t {
    kBroadcast,    // Its inputs broadcast against each other.
    kSameShapes,   // They all have the output's shape.
    kBias,         // The second is a vector along the first one's last axis.
    kBroadcastTo,  // It has no loop: its first input is spread to the constant shape in its second.
  };

  static std::optional<Fusible> Of(const Program& program, const Program::Step& step);

  Rule rule = Rule::kBroadcast;
  cpu::Loop loop = {};
};

// Elementwise steps that run together over tiles which stay in the cache, so that the values
// between them are never written out. Inputs of any other shapes take the steps one by one.
class FusedLoops final : public Program::Compound {
 public:
  // Every step of `program` is Fusible, and every result comes from a different one.
  explicit FusedLoops(const Program& program);

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override;

 private:
  struct Stage {
    Fusible how;
    SmallVector<int, 3> operands;  // The inputs come first, and then each stage's output.
    DType dtype = DType::kInvalid;
    Shape target;     // For kBroadcastTo.
    int result = -1;  // Which of the outputs it is.
    int buffer = -1;  // Or else which tile holds it.
  };
  class Pass;

  void AssignBuffers();
  // The shape that every stage has for these inputs, if they all have the same.
  const Shape* CommonShape(TensorSpan inputs) const;

  int num_inputs_;
  int num_results_;
  int num_buffers_ = 0;
  int64_t cost_of_block_ = 0;
  std::vector<Stage> stages_;
  std::vector<int> last_use_;  // The last stage that reads each operand.
  Plan one_by_one_;
};

}  // namespace capstan
