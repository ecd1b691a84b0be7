#pragma once

#include <fstream>
#include <string>

#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {

// What tests/ORACLE/generate.py recorded for a case, as float32.
inline Tensors Answers(const std::string& name, const std::string& role,
                       const std::string& oracle = "keras") {
  std::ifstream file(CAPSTAN_TESTS_DIR "/" + oracle + "/answers.txt");
  REQUIRE(file.is_open());
  Tensors found;
  std::string line_name;
  std::string line_role;
  for (size_t rank = 0; file >> line_name >> line_role >> rank;) {
    Dims dims(rank);
    for (int64_t& dim : dims) file >> dim;
    Numbers values(Shape(dims).NumElements());
    for (double& value : values) file >> value;
    if (line_name == name && line_role == role) found.push_back(Make(dims, values));
  }
  return found;
}

}  // namespace capstan::testing
