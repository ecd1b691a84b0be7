#pragma once

#include <span>

#include "runtime/table/attr.h"

namespace capstan {

// One item between the brackets of NumPy's indexing, laid out as Capstan_Subscript takes it.
struct Subscript {
  enum class Kind : int64_t { kIndex, kRange, kNewAxis, kEllipsis, kTensor };
  static constexpr int64_t kOpen = INT64_MIN;

  Kind kind = Kind::kRange;
  int64_t begin = kOpen;
  int64_t end = kOpen;
  int64_t stride = 1;
};

// The first inputs of StridedSlice and its kin, and their attrs. No subscript may be a tensor.
std::pair<Tensors, Attrs> SliceFor(const Tensor& tensor, std::span<const Subscript> subscripts);

// One StridedSlice, in the current frame.
Tensor ApplySubscripts(const Tensor& tensor, std::span<const Subscript> subscripts);

}  // namespace capstan
