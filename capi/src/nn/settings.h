#pragma once

#include <cmath>
#include <string_view>

#include "core/error.h"

// Checks on the numbers that users configure training with. None lets a NaN or an infinity pass.

namespace capstan::nn {

inline void RequirePositive(std::string_view name, auto value) {
  Check(value > 0 && std::isfinite(value), "{} must be positive, got {}", name, value);
}

inline void RequireNotNegative(std::string_view name, auto value) {
  Check(value >= 0 && std::isfinite(value), "{} must be 0 or more, got {}", name, value);
}

inline void RequireBelowOne(std::string_view name, double value) {
  Check(value >= 0 && value < 1, "{} must be at least 0 and less than 1, got {}", name, value);
}

inline void RequireAtMostOne(std::string_view name, double value) {
  Check(value >= 0 && value <= 1, "{} must be from 0 to 1, got {}", name, value);
}

}  // namespace capstan::nn
