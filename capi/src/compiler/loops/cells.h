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
  // The input's share of the gates is the sum of these, and of each one's own, by its place. Keras
  // gives each gate a product of its own if the layer has recurrent dropout.
  std::vector<int> addends;
  std::vector<std::vector<int>> own_addends = {};  // It may be empty.
  int kernel = -1;
  bool transposes_kernel = false;
  std::string gate_order = {};
  // A GRU's. The bias is that of the kernel's product, or of its candidate's part, or -1.
  bool resets_after_product = false;
  int bias = -1;
};

}  // namespace capstan::loops
