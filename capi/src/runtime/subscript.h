#pragma once

#include <span>

#include "core/tensor.h"

namespace capstan {

// One item between the brackets of NumPy's basic indexing, laid out as Capstan_Subscript takes it.
struct Subscript {
  enum class Kind : int64_t { kIndex, kRange, kNewAxis, kEllipsis };
  static constexpr int64_t kOpen = INT64_MIN;

  Kind kind = Kind::kRange;
  int64_t begin = kOpen;
  int64_t end = kOpen;
  int64_t stride = 1;
};

// One StridedSlice, in the current frame.
Tensor ApplySubscripts(const Tensor& tensor, std::span<const Subscript> subscripts);

}  // namespace capstan
