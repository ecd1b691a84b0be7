#pragma once

#include <set>

#include "graph/function.h"
#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {

// A value of a function, and its counterpart in the ONNX graph.
struct Slot {
  static Slot Known(const Tensor& value);
  static Slot Of(const TensorType& type, Operand operand);

  Tensor stock;  // What shape rules read. It is symbolic unless its value is known.
  Operand operand;
};

using Slots = std::vector<Slot>;

// The function's ops as they are written: with calls inlined, and only those that matter.
Program ProgramOf(const Function& function);

// Who reads a value.
struct Readers {
  int count = 0;
  const Op* only = nullptr;  // Null if there are several, or the value is a result.
};
std::vector<Readers> ReadersIn(const Program& program);

// Writes functions to the current builder. It goes on past an op that has no ONNX form, so that all
// of them can be named at once.
class Walk {
 public:
  Slots Write(const Program& program, const Slots& arguments);

  // Each op that has no ONNX form, with the reason if it has one in other cases.
  std::set<std::string> refused;

 private:
  Slots Write(const Op& op, const Slots& inputs, const std::vector<Readers>& readers,
              bool is_only_reader);
  // These two are in control_flow.cc. `branches` are chosen by their index, from `first`.
  Slots WriteBranches(const Op& op, const Slots& inputs, size_t first);
  Slots WriteLoop(const Op& op, Slots inputs, const std::vector<Readers>& readers);

  int64_t instructions_ = 0;
};

}  // namespace capstan::onnx::exporter
