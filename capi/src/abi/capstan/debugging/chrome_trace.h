#pragma once

#include <string>

#include "runtime/debug/profile.h"

namespace capstan::abi {

// For each thread a track of ops and one of layers, and one for the memory in use.
std::string ChromeTrace(const debug::Profile::Timeline& timeline);

}  // namespace capstan::abi
