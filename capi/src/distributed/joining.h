#pragma once

#include <string_view>

#include "distributed/transport.h"

namespace capstan::distributed {

struct Membership {
  Transport* transport = nullptr;  // Null if this is the only rank.
  int rank = 0;
  int size = 1;
};

// Meets the processes that were launched with this one, or fails and says why. Call it once.
Membership JoinLaunchedRanks();

// For a wait that took longer than the timeout. `place` is what the others did not get to.
[[noreturn]] void FailToWait(int rank, std::string_view place);

}  // namespace capstan::distributed
