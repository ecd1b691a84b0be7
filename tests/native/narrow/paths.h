#pragma once

#include "cpu/simd/words.h"
#include "support/catch.h"
#include "support/targets.h"

namespace capstan::testing {

// Runs `test` on each instruction set, with the machine's dot products and without them.
inline void ForEachDotPath(const std::function<void()>& test) {
  struct Restore {
    ~Restore() { cpu::HideDotInstructions(false); }
  } const restore;
  for (const bool hidden : {false, true}) {
    INFO("dot instructions hidden: " << hidden);
    cpu::HideDotInstructions(hidden);
    ForEachTarget(test);
  }
}

}  // namespace capstan::testing
