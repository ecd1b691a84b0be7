#pragma once

#include "graph/function.h"

namespace capstan {

// The values are Capstan_Optimization's.
enum class Compilation : uint8_t {
  kWhenReused = 0,  // Before a function's second run, or its first if it is marked for compiling.
  kNever = 1,
  kAlways = 2,
};

// At first it is what the environment variable CAPSTAN_OPTIMIZE says: "never" or "always".
Compilation GetCompilation();
void SetCompilation(Compilation when);

// As Function::Run, but by the compiled plan if no tape or trace will see the ops, and it is time.
Tensors RunFunction(const Function& function, const Frame& frame, Context& context,
                    Tensors arguments);

}  // namespace capstan
