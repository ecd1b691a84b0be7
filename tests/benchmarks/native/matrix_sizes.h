#pragma once

#include <cstdint>

namespace bench {

// The batches of square float32 matrices that each solve and factorisation is timed on.
struct MatrixSize {
  const char* suffix;
  int64_t count;
  int64_t size;
};
inline constexpr MatrixSize kMatrixSizes[] = {{"_500", 1, 500}, {"_32", 128, 32}, {"_8", 1024, 8}};

// The right-hand sides of a general solve. A triangular one has as many as it has rows.
inline constexpr int64_t kSolvedColumns = 4;

}  // namespace bench
