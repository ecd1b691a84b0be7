#pragma once

#include <string>

#include "formats/files/file.h"

// Files that are sound but are not what was asked for. Each of these fails if it knows the file for
// one, saying what it is and what to do, and otherwise returns.

namespace capstan {

// What Git LFS and git-annex leave in the place of contents that were not fetched.
void RefusePointerFile(const File& file);
// Those too, and other libraries' models, archives, and bare graphs.
void RefuseForeignFile(const File& file);
// For a directory with no SavedModel, which may be an unpacked .keras file.
void RefuseForeignDirectory(const std::string& directory);

}  // namespace capstan
