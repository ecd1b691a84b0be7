#pragma once

#include <functional>
#include <string>
#include <vector>

namespace capstan {

// The items 0 to n - 1, each after its `needs` and otherwise as early as its number allows.
// A cycle is an error that names a node on it.
std::vector<int> TopologicalOrder(const std::vector<std::vector<int>>& needs,
                                  const std::function<std::string(int)>& name_of);

}  // namespace capstan
