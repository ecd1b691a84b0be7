#include "platform/windows/job_object.h"

#include <algorithm>

namespace capstan {

GroupLimits LimitsOfJob(const JOBOBJECT_EXTENDED_LIMIT_INFORMATION& job,
                        const JOBOBJECT_CPU_RATE_CONTROL_INFORMATION& rate, int cores) {
  GroupLimits limits;
  const auto tighten = [&](int64_t& limit, DWORD flag, uint64_t bytes) {
    if ((job.BasicLimitInformation.LimitFlags & flag) == 0) return;
    limit = static_cast<int64_t>(std::min<uint64_t>(limit, bytes));
  };
  tighten(limits.memory, JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit);
  tighten(limits.memory, JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit);
  tighten(limits.soft_memory, JOB_OBJECT_LIMIT_WORKINGSET,
          job.BasicLimitInformation.MaximumWorkingSetSize);

  constexpr DWORD kHasRange = 0x10;  // JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE
  constexpr int64_t kWholeMachine = 10'000;
  const DWORD flags = rate.ControlFlags;
  if ((flags & JOB_OBJECT_CPU_RATE_CONTROL_ENABLE) != 0 &&
      (flags & (JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP | kHasRange)) != 0) {
    // A range has its top in the upper half.
    const int64_t share = (flags & kHasRange) != 0 ? rate.CpuRate >> 16 : rate.CpuRate;
    limits.cores = (share * cores + kWholeMachine - 1) / kWholeMachine;
  }
  return limits;
}

std::optional<GroupLimits> ReadGroupLimits() {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {};
  if (!QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof(job),
                                 nullptr)) {
    return std::nullopt;
  }
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {};
  QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof(rate),
                            nullptr);
  return LimitsOfJob(job, rate, OnlineCores());
}

}  // namespace capstan
