#pragma once

#include <cstdint>
#include <string_view>

#include "core/dtype.h"

namespace capstan {

// The values of one Feature message, counted but not yet read.
struct ValueList {
  static ValueList Of(std::string_view feature);

  // `out` has room for `count` elements of `dtype`.
  void ReadInto(void* out) const;

  std::string_view bytes;
  int64_t count = 0;
  DType dtype = DType::kInvalid;  // Invalid if the feature has no list at all.
};

}  // namespace capstan
