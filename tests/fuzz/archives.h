#pragma once

#include "targets.h"

namespace capstan::fuzz {

// Takes a zip archive. Its checksums keep most edits from the model, which has targets of its own.
void ReadArchive(std::string_view file);
std::string MutateArchive(std::string_view file, Dice& dice);

}  // namespace capstan::fuzz
