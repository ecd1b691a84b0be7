#include "formats/tensorflow/summary/shared_directory.h"

#include <charconv>
#include <map>

#include "formats/files/path.h"

namespace capstan {
namespace {

constexpr std::string_view kRankTag = ".rank_";

std::string PlaceApart(const std::string& path, int rank) {
  return JoinPath(DirectoryOf(path), fmt::format("rank_{}/{}", rank, BaseNameOf(path)));
}

}  // namespace

std::string RankTag(int rank) { return fmt::format("{}{}", kRankTag, rank); }

void SeparateRanks(const std::string& directory) {
  std::multimap<int, std::string> files;
  for (const std::string& name : NamesIn(directory)) {
    const size_t tag = name.rfind(kRankTag);
    if (!name.starts_with("events.out.tfevents.") || tag == name.npos) continue;
    int rank = -1;
    std::from_chars(name.data() + tag + kRankTag.size(), name.data() + name.size(), rank);
    if (rank >= 0) files.emplace(rank, JoinPath(directory, name));
  }
  for (const auto& [rank, path] : files) {
    if (rank == files.begin()->first) continue;
    MakeDirectories(DirectoryOf(PlaceApart(path, rank)));
    RenameIfPresent(path, PlaceApart(path, rank));
  }
}

std::string PresentPlace(const std::string& path, int rank) {
  return !path.empty() && Exists(PlaceApart(path, rank)) ? PlaceApart(path, rank) : path;
}

}  // namespace capstan
