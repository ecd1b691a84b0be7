#pragma once

#include <functional>
#include <set>
#include <string>

#include "formats/files.h"

namespace capstan::testing {

// Saves one of several versions of something, and finds which is there.
struct Subject {
  std::function<void(const std::string& directory, int version)> save;
  std::function<double(const std::string& directory)> version;
};

// A checkpoint, a new model, or a loaded one.
Subject SubjectNumber(int number);

// The paths under a directory, folders too.
std::set<std::string> Everything(const std::string& directory);

}  // namespace capstan::testing
