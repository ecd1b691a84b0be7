#pragma once

#include <string>
#include <string_view>

// The nearest names that TensorFlow's files allow. One that is allowed stays as it is.

namespace capstan {

std::string ValidNodeName(std::string_view name);
// For a function's argument or result.
std::string ParameterName(std::string_view name);

}  // namespace capstan
