#pragma once

#include "platform/machine.h"
#include "platform/windows/win32.h"

namespace capstan {

// What a job's settings allow one of its processes, on a machine with so many cores.
GroupLimits LimitsOfJob(const JOBOBJECT_EXTENDED_LIMIT_INFORMATION& job,
                        const JOBOBJECT_CPU_RATE_CONTROL_INFORMATION& rate, int cores);

}  // namespace capstan
