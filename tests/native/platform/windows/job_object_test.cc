#include "platform/windows/job_object.h"

#include "support/catch.h"

namespace capstan::testing {

TEST_CASE("the tighter of a job's limits on memory binds, if its flag is set") {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {.ProcessMemoryLimit = 300, .JobMemoryLimit = 200};
  CHECK(LimitsOfJob(job, {}, 8).memory == INT64_MAX);
  job.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_PROCESS_MEMORY;
  CHECK(LimitsOfJob(job, {}, 8).memory == 300);
  job.BasicLimitInformation.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
  CHECK(LimitsOfJob(job, {}, 8).memory == 200);
}

TEST_CASE("a job's cap on processor time is a number of cores, and its weight is none") {
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {JOB_OBJECT_CPU_RATE_CONTROL_ENABLE, {3000}};
  CHECK(LimitsOfJob({}, rate, 8).cores == INT64_MAX);
  rate.ControlFlags |= JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  CHECK(LimitsOfJob({}, rate, 8).cores == 3);
}

}  // namespace capstan::testing
