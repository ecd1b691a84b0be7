#pragma once

#include "targets.h"

namespace capstan::fuzz {

// Each takes a byte of settings, and then a file: see record_files.cc.
void ReadRecordFile(std::string_view input);
void ReadLineFile(std::string_view input);
void ReadCsvFile(std::string_view input);
std::string MutateRecordFile(std::string_view input, Dice& dice);

}  // namespace capstan::fuzz
