#pragma once

#include <string>

#include "formats/files/file.h"

// Files that are sound but are not what was asked for. Each of these fails if it knows the file for
// one, saying what it is and what to do, and otherwise returns.

namespace capstan {

// The schema's version and then a meta graph, whose bytes might look like anything.
inline bool StartsAsSavedModel(std::string_view head) { return head.starts_with("\x08\x01\x12"); }

// What Git LFS and git-annex leave in the place of contents that were not fetched.
void RefusePointerFile(const File& file);
// Those too, and other libraries' models, archives, and bare graphs.
void RefuseForeignFile(const File& file);
// For a zip archive with no model that we can load, which may be a .keras or .pt file.
void RefuseForeignZip(const File& file);
// For a directory with no SavedModel, which may be an unpacked .keras file.
void RefuseForeignDirectory(const std::string& directory);

}  // namespace capstan
