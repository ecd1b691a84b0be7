#pragma once

#include <cstdint>
#include <optional>

// What each system says of the machine. limits.cc makes of it what this process may use.

namespace capstan {

int64_t PhysicalMemory();
int OnlineCores();
// Those in this process's affinity mask.
int AllowedCores();

// The tightest limits on the groups that hold a process: control groups, or a job object.
struct GroupLimits {
  int64_t memory = INT64_MAX;       // Past this, the process is killed or gets no more.
  int64_t soft_memory = INT64_MAX;  // Past this, it is slowed down.
  int64_t cores = INT64_MAX;        // The processor quota, rounded up.
};

// Nothing if they cannot be read.
std::optional<GroupLimits> ReadGroupLimits();

}  // namespace capstan
