#pragma once

#include <cstdint>

namespace capstan {

// A number that moves on whenever any variable changes, or the host is let write any weight. While
// it stays the same, nothing that was read from a weight is stale.
uint64_t WeightEpoch();
// For one who changes a variable, before its lock is released.
void AdvanceWeightEpoch();

}  // namespace capstan
