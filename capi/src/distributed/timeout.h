#pragma once

#include <atomic>

namespace capstan::distributed {

// The seconds that a rank waits for the others: as last set, or as CAPSTAN_DISTRIBUTED_TIMEOUT
// says, or half an hour. Infinity is for ever. A wait that has begun follows a change.
const std::atomic<double>& Timeout();
void SetTimeout(double seconds);

}  // namespace capstan::distributed
