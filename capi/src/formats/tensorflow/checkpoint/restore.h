#pragma once

#include <string>
#include <vector>

#include "formats/tensorflow/checkpoint/bundle.h"

namespace capstan {

// Gives each variable the value of its key, whose type fits it. If anything fails, all keep the
// values that they had. Up to `staging_bytes` in all, the new values are read into memory first.
// Above that they are read straight into the variables, while a temporary file holds the old ones.
void AssignAllOrNone(const BundleReader& reader, const std::vector<std::string>& keys,
                     TensorSpan variables, int64_t staging_bytes);

}  // namespace capstan
