#pragma once

#include <vector>

#include "cpu/fused/tiled_loops.h"
#include "graph/plan.h"

namespace capstan {

// How an instruction can be part of fused loops.
struct Fusible {
  enum class Rule : uint8_t {
    kBroadcast,    // Its inputs broadcast against each other.
    kSameShapes,   // They all have the output's shape.
    kBias,         // The second is a vector along the first one's last axis.
    kBroadcastTo,  // It has no loop: its first input is spread to the constant shape in its second.
  };

  static std::optional<Fusible> Of(const Program& program, const Program::Instruction& instruction);

  Rule rule = Rule::kBroadcast;
  cpu::Loop loop = {};
};

// Elementwise instructions that run as cpu::TiledLoops, if all their outputs have one shape, and
// otherwise one by one.
class FusedLoops final : public Program::Compound {
 public:
  // Every instruction of `program` is Fusible, and every result comes from a different one.
  explicit FusedLoops(const Program& program);

  Tensors Run(const Frame& frame, Context& context, Tensors inputs) const override;

 private:
  // What a stage asks of the shapes.
  struct Demand {
    Fusible::Rule rule;
    Shape target = {};  // For kBroadcastTo.
  };

  // The shape that every stage has for these inputs, if they all have the same.
  const Shape* CommonShape(TensorSpan inputs) const;

  cpu::TiledLoops tiles_;
  std::vector<Demand> demands_;
  Plan one_by_one_;
};

}  // namespace capstan
