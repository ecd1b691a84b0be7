#pragma once

#include <cstdint>

#include "cpu/reduce/reduce.h"

// The single-threaded loops under reductions, for wide dtypes and bool.

namespace capstan::cpu {

// Reduces `split.outer` matrices, none empty, over their rows, which are `stride` elements apart.
using ReduceLoop = void (*)(const void* in, AxisSplit split, int64_t stride, void* out);
ReduceLoop ReduceLoopFor(Combiner combiner, DType dtype);

// Finds the row of the extreme in each of at most kSearchColumns columns.
inline constexpr int64_t kSearchColumns = 256;
using SearchLoop = void (*)(const void* in, int64_t rows, int64_t columns, int64_t stride,
                            int64_t* positions);
SearchLoop SearchLoopFor(Combiner combiner, DType dtype);

}  // namespace capstan::cpu
