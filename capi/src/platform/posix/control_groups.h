#pragma once

#include <optional>
#include <string>

#include "platform/machine.h"

namespace capstan {

// Of either version. `process` is a directory like /proc/self. Nothing if it cannot be read.
std::optional<GroupLimits> ReadControlGroups(const std::string& process);

}  // namespace capstan
