#pragma once

#include "targets.h"

namespace capstan::fuzz {

// An image file of any format.
void ReadAnyPhoto(std::string_view file);
std::string MutatePhoto(std::string_view file, Dice& dice);

// A .npy or .npz file.
void ReadNumPy(std::string_view file);
std::string MutateNumPy(std::string_view file, Dice& dice);

}  // namespace capstan::fuzz
