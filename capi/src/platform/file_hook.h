#pragma once

#include "platform/files.h"

namespace capstan::os {

// The error that a test's hook puts in the place of this call, if any.
std::error_code Injected(FileCall call);

}  // namespace capstan::os
