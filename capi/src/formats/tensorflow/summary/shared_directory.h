#pragma once

#include <string>

// TensorBoard draws all the event files of a directory as one run, so ranks that share a directory
// would double its curves. They find that out from the files' names, with no call to one another.

namespace capstan {

// What an event file's name has in it when a rank wrote it.
std::string RankTag(int rank);

// Moves the files of all but the lowest rank in the directory to a folder for each, rank_N. Every
// rank calls this after it has made its file, so of any two, one sees the other's.
void SeparateRanks(const std::string& directory);

// Where the rank's file that was made at `path` is now.
std::string PresentPlace(const std::string& path, int rank);

}  // namespace capstan
