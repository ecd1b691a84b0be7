#pragma once

#include <cstdint>

namespace capstan::cpu {

// A row is normalised as (x - mean) * inverse_deviation.
struct RowMoments {
  float mean;
  float inverse_deviation;
};

// A layer norm of each row, or without `centers` an RMS norm. Neither size is 0.
struct RowNorm {
  int64_t rows;
  int64_t width;
  const float* x;
  const float* scale;   // For each column. May be null, if the offset is.
  const float* offset;  // May be null.
  float epsilon;
  bool centers;
};

// `y` may be x. `moments` may be null.
void NormalizeRows(const RowNorm& norm, float* y, RowMoments* moments);

struct RowNormGradients {
  const RowMoments* moments;
  const float* of_y;
  // Those that are null are not wanted.
  float* of_x;
  float* of_scale;
  float* of_offset;
};

void NormalizeRowsBackward(const RowNorm& norm, const RowNormGradients& gradients);

}  // namespace capstan::cpu
