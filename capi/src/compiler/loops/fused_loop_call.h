#pragma once

#include "runtime/table/attr.h"

namespace capstan::loops {

// The call of a fused op that gives what a loop gave, whatever the loop broadcast or left unset.
struct FusedLoopCall {
  // The inputs are the op's, with a mask of rank 3, and then the length of the list of outputs.
  Tensors operator()(const Tensors& inputs) const;

  bool is_lstm;
  Attrs attrs;
  bool keeps_outputs;
  bool gives_list;  // If not, the one output is given as it is.
};

// Each gate's sequence, side by side.
Tensors JoinGates(Tensors gates);

}  // namespace capstan::loops
