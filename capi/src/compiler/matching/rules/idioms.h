#pragma once

#include <cmath>

#include "compiler/matching/pattern.h"

// Patterns that several rules have.

namespace capstan::matching {

inline Pattern Squared(const Pattern& x) {
  return OneOf({Is("Square", {x}), x * x, Is("Pow", {x, 2})});
}

// A constant with one element, which is a number, and any rank.
inline Pattern AnyOneNumber() {
  return Any().Where([](const Program::Value& v) { return !std::isnan(NumberOf(v.constant)); });
}

inline Pattern OneNumber(double number) {
  return Any().Where([number](const Program::Value& v) { return NumberOf(v.constant) == number; });
}

// A constant vector or scalar of axes or sizes.
inline Pattern AnyInts() {
  return AnyConstant().Where([](const Program::Value& v) {
    return kIndex.Contains(v.dtype) && v.constant.rank() <= 1 && v.constant.size() <= kMaxRank;
  });
}

}  // namespace capstan::matching
