#pragma once

#include "compiler/loops/before_loop.h"

// The ways to replace a loop. Each adds all that takes its place, or says no and adds nothing.

namespace capstan::loops {

// By one fused op, if it runs an LSTM or a GRU and gives nothing else.
bool FuseCell(const CountedLoop& loop, BeforeLoop& before);

// By a loop that reads the products of its steps' inputs from lists.
bool HoistProducts(const CountedLoop& loop, BeforeLoop& before);

// Follows either. A loop that no tape sees needs the memory of one step, and its replacement that
// of all steps, so this keeps the loop for the runs in which that is much.
void KeepLoopForLargeInputs(const CountedLoop& loop, BeforeLoop& before);

}  // namespace capstan::loops
