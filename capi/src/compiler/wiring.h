#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "graph/program.h"

namespace capstan {

// Which instructions make and read each value of a program. It holds while instructions are only
// replaced in their places by others that read no value more often.
class Wiring {
 public:
  explicit Wiring(const Program& program);

  // The op that makes `value`, if it has that name.
  const Program::Instruction* Producer(int value, std::string_view op) const;
  // -1 for an argument or a constant.
  int ProducerOf(int value) const { return producers_[value]; }
  // In their order, and once for each time that they read it.
  std::span<const int> ReadersOf(int value) const { return readers_[value]; }
  bool IsResult(int value) const { return is_result_[value]; }
  bool IsUsed(int value) const { return IsResult(value) || !readers_[value].empty(); }
  // The op that has the only use of `value` and runs only for its outputs, or -1.
  int SoleReaderOf(int value) const;

 private:
  const Program& program_;
  std::vector<int> producers_;
  std::vector<SmallVector<int, 2>> readers_;
  std::vector<bool> is_result_;
};

inline bool Is(const Program::Instruction& instruction, std::string_view op) {
  return instruction.op && instruction.op->name() == op;
}
inline bool IsAddition(const Program::Instruction& instruction) {
  return Is(instruction, "AddV2") || Is(instruction, "Add");
}
inline bool IsBatchNorm(const Program::Instruction& instruction) {
  return Is(instruction, "FusedBatchNormV3") || Is(instruction, "FusedBatchNormV2") ||
         Is(instruction, "FusedBatchNorm");
}
// Whether its output is its first input in another shape.
bool OnlyReshapes(const Program::Instruction& instruction);

// Negative if unknown.
double HintedBytes(const Program::Value& value);
// The value of a floating-point constant of rank 0.
std::optional<double> ConstantScalar(const Program& program, int value);
// The elements of an integer constant of that rank.
std::optional<Dims> ConstantInts(const Program& program, int value, int rank);

// What a Pad of images adds before and after each axis, if it adds zeros to the height and width.
std::optional<Dims> ZerosAroundImages(const Program& program,
                                      const Program::Instruction& instruction);
// An op with VALID padding as one that pads by `sizes`, or null for any other.
Ref<const Op> WithExplicitPadding(const Op& op, const Dims& sizes);

// The op, with these attrs in place of its own.
Ref<const Op> WithAttrs(const Op& op, Attrs attrs);

// Drops the instructions that a pass has emptied.
void EraseEmptied(Program& program);

}  // namespace capstan
