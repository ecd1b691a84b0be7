#pragma once

#include <string>

#include "runtime/frame.h"
#include "runtime/variable.h"

// What layers and optimizers do with variables.

namespace capstan::nn {

// The handle of a new variable. `value` must have data.
Tensor NewVariable(std::string name, const Tensor& value,
                   Variable::Role role = Variable::Role::kWeight);

// Reads a variable through an op, so that tapes and traces see it.
Tensor Read(const Tensor& variable);

// While it lives, ops still go to the current trace, but no tape records them.
class Unrecorded {
 public:
  Unrecorded() : frame_(CurrentFrame()), scope_(frame_) {
    frame_.tapes.clear();
    frame_.may_stray = false;
  }

 private:
  Frame frame_;
  FrameScope scope_;
};

}  // namespace capstan::nn
