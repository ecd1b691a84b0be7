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

// `bound` is as a signature writes it.
inline void RequireBound(std::string_view name, std::string_view bound, auto value) {
  if (bound == ">0") return RequirePositive(name, value);
  if (bound == ">=0") return RequireNotNegative(name, value);
  if (bound == "<1") return Check(value < 1, "{} must be less than 1, got {}", name, value);
  if (bound == "<=1") return Check(value <= 1, "{} must be at most 1, got {}", name, value);
  Fail(Code::kInternal, "{} has the unknown bound {}", name, bound);
}

}  // namespace capstan::nn
