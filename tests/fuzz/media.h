#pragma once

#include "targets.h"

// Each of these takes a file, and decodes it in several ways.

namespace capstan::fuzz {

void ReadJpeg(std::string_view file);
void ReadPng(std::string_view file);
void ReadGif(std::string_view file);
void ReadBmp(std::string_view file);
void ReadWav(std::string_view file);

std::string MutateFile(std::string_view file, Dice& dice);
// Mends the checksums afterwards, so that edits get past them.
std::string MutatePng(std::string_view file, Dice& dice);

}  // namespace capstan::fuzz
