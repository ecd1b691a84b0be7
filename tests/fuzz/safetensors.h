#pragma once

#include "targets.h"

namespace capstan::fuzz {

// Takes a header or an index, and after a line break the tensors' bytes.
void ReadSafetensors(std::string_view input);
std::string MutateSafetensors(std::string_view input, Dice& dice);

}  // namespace capstan::fuzz
