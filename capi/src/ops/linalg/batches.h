#pragma once

#include "runtime/table/op_context.h"

namespace capstan {

// The broadcast shape of all but the last two axes of inputs 0 and 1, whose ranks it checks.
Shape BroadcastBatches(const ShapeContext& c);
// The same where they must be equal.
Shape EqualBatches(const ShapeContext& c);

// Which of `matrices` belongs to entry `index` of the broadcast `result`.
int64_t BatchIndex(const Tensor& matrices, const Tensor& result, int64_t index);

// A saturating estimate of work, for ParallelFor.
inline int64_t CostOf(double cycles) { return static_cast<int64_t>(cycles < 1e15 ? cycles : 1e15); }

}  // namespace capstan
