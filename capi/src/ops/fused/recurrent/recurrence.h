#pragma once

#include <functional>
#include <limits>

#include "core/tensor.h"

// The loop that runs a cell over a sequence, in stock ops.

namespace capstan {

// A tensor whose rows a loop takes one at a time, at a cost that does not grow with their number.
class RowList {
 public:
  explicit RowList(const Tensor& all);
  // `index` is an int32 scalar.
  Tensor operator[](const Tensor& index) const;

 private:
  DType dtype_;
  Dims row_dims_;
  Tensor list_;
};

struct Recurrence {
  struct Result {
    Tensors states;
    Tensor outputs;  // After each step if it `keeps_outputs`, or else after the last one.
  };

  // The sequences have rank 3 and one length, and the states rank 2. The first is the output.
  Result Run(const Tensors& states, const Tensors& sequences) const;

  // Gives the next states, from these and one step of each sequence.
  std::function<Tensors(const Tensors& states, const Tensors& steps)> advance;
  int time_axis = 0;  // 0 or 1.
  bool keeps_outputs = true;
  // A trace has a While op for a sequence that is longer, or of unknown length.
  int64_t most_unrolled = std::numeric_limits<int64_t>::max();
};

// A recurrence over one sequence, in either direction, that may skip steps.
struct SequencePass {
  using Cell = std::function<Tensors(const Tensors& states, const Tensor& step)>;

  // An output has the place of its step, whatever the direction.
  Recurrence::Result Run(const Cell& cell, const Tensors& states, const Tensor& sequence) const;

  int time_axis = 0;
  bool backwards = false;
  bool keeps_outputs = true;
  // Bools with the sequence's first two dimensions, or absent. A step where it is false keeps the
  // states. Its output is zero, or with `repeats_output` the one before it if there is any.
  Tensor mask = {};
  bool repeats_output = false;
  int64_t most_unrolled = std::numeric_limits<int64_t>::max();
};

}  // namespace capstan
