#pragma once

#include <map>
#include <string>

#include "formats/files/file.h"

namespace capstan {

// The contents of a LevelDB table, which is what a checkpoint's index is.
using Table = std::map<std::string, std::string>;

// Verifies the checksums. Fails with kDataLoss, naming the file.
Table ReadTable(const File& file);
std::string EncodeTable(const Table& table);

}  // namespace capstan
