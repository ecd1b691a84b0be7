#pragma once

#include "graph/function.h"

namespace capstan {

// The values are Capstan_Optimization's.
enum class Compilation : uint8_t {
  kWhenReused = 0,  // Before a function's second run, or its first if it is marked for compiling.
  kNever = 1,
  kAlways = 2,
};

// At first it is what the environment variable CAPSTAN_OPTIMIZE says: "never" or "always". Without
// it, that is kAlways.
Compilation GetCompilation();
void SetCompilation(Compilation when);

// Whether a function that is inlined in this trace may be rewritten first.
bool TakesRewrittenOps(const Tracer& trace);

// As Function::Run, but once it is time by the compiled plan, or by that of ForRecorders if a tape
// or a trace will see the ops.
Tensors RunFunction(const Function& function, const Frame& frame, Context& context,
                    Tensors arguments);

}  // namespace capstan
