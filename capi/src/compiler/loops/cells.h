#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/loops/counted_loop.h"

namespace capstan::loops {

// An LSTM's or a GRU's step in float32, among the values of a loop's body.
struct Cell {
  static std::optional<Cell> In(const CountedLoop& loop);

  bool is_lstm() const { return states.size() == 2; }

  std::vector<int> states;       // Loop variables: the hidden state, and an LSTM's cell state.
  std::vector<int> next_states;  // Before any mask.
  std::vector<int> addends;      // Their sum is the input's share of the gates.
  int kernel = -1;
  bool transposes_kernel = false;
  std::string gate_order = {};
  // A GRU's. The bias is that of the kernel's product, or -1.
  bool resets_after_product = false;
  int bias = -1;
};

}  // namespace capstan::loops
