#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace capstan {

// The tightest limits on a process's control groups and on the groups around them.
struct GroupLimits {
  int64_t memory = INT64_MAX;       // Past this, the process is killed.
  int64_t soft_memory = INT64_MAX;  // Past this, it is slowed down.
  int64_t cores = INT64_MAX;        // The processor quota, rounded up.
};

// Of either version. `process` is a directory like /proc/self. Nothing if it cannot be read.
std::optional<GroupLimits> ReadGroupLimits(const std::string& process);
// This process's. With CAPSTAN_PROC_SELF, a test names a directory to stand in for /proc/self.
std::optional<GroupLimits> ReadGroupLimits();

}  // namespace capstan
