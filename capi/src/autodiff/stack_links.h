#pragma once

#include "runtime/table/op.h"

// In a graph nothing ties a pop to the push whose value it gets, so no gradient can pass between
// them. These links make that an error, where it would otherwise be left out.

namespace capstan {

struct Recording;

// Of values that could have a gradient.
struct StackUse {
  bool pushes = false;
  bool pops = false;
};

// What a tape needs to know of a function that an op runs.
class FunctionBody : public Object {
 public:
  virtual StackUse stack_use() const = 0;
};

StackUse StackUseOf(const Op& op, TensorSpan outputs);

// Follows Recording::Add, for the same call.
void LinkStacks(Recording& recording, const Op& op, TensorSpan inputs, TensorSpan outputs);

}  // namespace capstan
