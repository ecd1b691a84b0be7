#pragma once

#include <optional>

#include "cpu/elementwise/loop_table.h"
#include "graph/program.h"

namespace capstan {

// How an instruction makes each row of its outputs from the same row of its inputs. A row is an
// index along the first axis, and only the number of rows may be unknown.
struct RowWise {
  enum class Kind : uint8_t {
    kLoop,
    kProduct,
    kCut,   // Each output is a stretch of the input's row.
    kJoin,  // The inputs' rows lie side by side in the output's.
  };
  // What a row of the outputs needs of an input.
  enum class Need : uint8_t {
    kRow,
    kElement,  // Its own row, whose one element is repeated.
    kWhole,
    kScalar,
    kNothing,  // An axis, or the sizes of the parts.
  };

  // Empty unless the program's shapes are what the op's own rule gives. So where they hold for the
  // inputs, they hold for the outputs.
  static std::optional<RowWise> Of(const Program& program, const Program::Instruction& instruction);

  bool FollowsRows(size_t input) const {
    return needs[input] == Need::kRow || needs[input] == Need::kElement;
  }

  Kind kind = Kind::kLoop;
  SmallVector<Need, 4> needs;
  cpu::Loop loop = {};
};

}  // namespace capstan
