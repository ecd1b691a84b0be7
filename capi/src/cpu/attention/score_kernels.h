#pragma once

#include <limits>

#include "cpu/attention/attention.h"

// The vector loops of attention, other than its products.

namespace capstan::cpu {

inline constexpr int64_t kMostBlockQueries = 96;
inline constexpr int64_t kMostBlockKeys = 1024;
// A multiple of any vector's length.
inline constexpr int64_t kKeyGrain = 16;

// What one query sees, by the number of the key.
struct QueryMasks {
  const float* bias;  // If it is null, `uniform_bias` serves all keys.
  float uniform_bias;
  const bool* mask;  // May be null.
  int64_t end;       // The keys from this one on are hidden.
  uint64_t first_draw;
};

// A number for each of some queries and keys. The rows have room up to a multiple of kKeyGrain.
struct ScoreBlock {
  float* Row(int64_t row) const { return data + row * stride; }
  ScoreBlock In(float* other) const { return {other, stride, rows, first_key, keys, masks}; }

  float* data;
  int64_t stride;
  int64_t rows;
  int64_t first_key;
  int64_t keys;
  const QueryMasks* masks;
};

// The softmaxes of a block's queries, over the keys so far.
struct RunningSoftmax {
  // What is taken from a query's scores. With no finite score, all its terms are then 0.
  static float ShiftFor(float largest) {
    return largest == -std::numeric_limits<float>::infinity() ? 0 : largest;
  }

  float largest[kMostBlockQueries];
  float sum[kMostBlockQueries];
  float* mixed;  // The values so far, each times its term of the sum.
  int64_t mixed_width;
};

struct ScoreKernels {
  // Applies the biases, and `hidden` as Attention has it.
  void (*mask)(const ScoreBlock& scores, float hidden, bool replaces);
  void (*zero_hidden)(const ScoreBlock& block);
  // What `zeroes_hidden` and dropout multiply the weights by.
  void (*fill_factors)(const ScoreBlock& factors, const Attention& attention);
  // Turns scores into terms, times `factors` unless that is null. Unless they are those of the
  // first keys, it brings what `softmax` holds to their shifts.
  void (*exponentiate)(const ScoreBlock& scores, const float* factors, RunningSoftmax& softmax);
  // Turns scores into weights, and the weights' gradients into the scores'. `means` has each
  // query's weighted mean of those gradients.
  void (*pull_back)(const ScoreBlock& scores, const float* factors, float* gradients,
                    const SoftmaxStatistics* statistics, const float* means);
  // Where a last run of numbers no greater than `limit` begins, though not before `begin`. It
  // raises `largest` to them.
  int64_t (*start_of_low_run)(const float* x, int64_t begin, int64_t end, float limit,
                              float& largest);
  void (*scale)(const float* from, float factor, int64_t count, float* to);
  float (*dot)(const float* x, const float* y, int64_t count);
};

// Those of the best target that the machine runs.
ScoreKernels GetScoreKernels();

}  // namespace capstan::cpu
