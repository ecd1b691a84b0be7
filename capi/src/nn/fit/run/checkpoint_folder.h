#pragma once

#include <optional>
#include <string>

// A run's directory holds the checkpoints fit-000001, fit-000002 and so on, and `best`. A numbered
// one is never written over, so a kill at any moment leaves the one before it whole.

namespace capstan::nn::fit {

// The prefix of the newest one that is whole. Fails if there are only damaged ones.
std::optional<std::string> LatestCheckpoint(const std::string& directory);
std::string NextCheckpoint(const std::string& directory);
std::string BestCheckpoint(const std::string& directory);
void KeepLastCheckpoints(const std::string& directory, size_t count);

}  // namespace capstan::nn::fit
