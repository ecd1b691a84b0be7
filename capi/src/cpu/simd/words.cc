#include "cpu/simd/words.h"

#include <atomic>

namespace capstan::cpu {
namespace {

std::atomic<bool> dots_are_hidden = false;

}  // namespace

DotInstructions UsableDotInstructions() {
  static const DotInstructions found = FindDotInstructions();
  return dots_are_hidden.load(std::memory_order_relaxed) ? DotInstructions() : found;
}

void HideDotInstructions(bool hidden) { dots_are_hidden = hidden; }

}  // namespace capstan::cpu
