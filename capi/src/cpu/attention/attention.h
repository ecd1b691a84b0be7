#pragma once

#include <cstdint>
#include <optional>

#include "cpu/random/random.h"

// Scaled dot-product attention in float32. It works on a block of scores at a time, so its memory
// grows only linearly with the lengths. ops/fused/attention.cc has what it means, in stock ops.

namespace capstan::cpu {

// An array [batch, head, time, last]. The strides are in elements, and 0 where it broadcasts.
template <typename T>
struct HeadArray {
  T* Row(int64_t batch, int64_t head, int64_t time) const {
    return data + batch * batch_stride + head * head_stride + time * time_stride;
  }

  T* data = nullptr;
  int64_t batch_stride = 0;
  int64_t head_stride = 0;
  int64_t time_stride = 0;
  bool last_varies = true;  // Otherwise a row is one element. Only masks and biases have that.
};

// A query's weights are exp(score - shift) * inverse_sum.
struct SoftmaxStatistics {
  float shift;
  float inverse_sum;
};

// No size is 0.
struct Attention {
  int64_t batch;
  int64_t heads;
  int64_t key_heads;  // It divides `heads`.
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;

  HeadArray<const float> query;
  HeadArray<const float> key;
  HeadArray<const float> value;
  float scale;

  HeadArray<const float> bias = {};
  HeadArray<const bool> mask = {};
  std::optional<int64_t> first_position = {};
  float hidden = 0;
  bool replaces_hidden = false;
  bool zeroes_hidden = false;
  bool zeroes_nan = false;

  float dropout = 0;
  Philox draws = {};  // One word for each weight, in the order [batch, head, query, key].
};

// `statistics` is null, or has room for each query of each head. False, with nothing of use
// written, if `zeroes_nan` meets a NaN among the scores.
bool Attend(const Attention& attention, const HeadArray<float>& output,
            SoftmaxStatistics* statistics);

struct AttentionGradients {
  HeadArray<const float> output;  // What Attend gave.
  const SoftmaxStatistics* statistics;
  HeadArray<const float> of_output;
  // Those that have no data are not wanted. None broadcasts.
  HeadArray<float> of_query;
  HeadArray<float> of_key;
  HeadArray<float> of_value;
  HeadArray<float> of_bias;  // For every score, so the caller sums where the bias broadcasts.
};

// False, with nothing written, if `zeroes_nan` changed any weight.
bool AttendBackward(const Attention& attention, const AttentionGradients& gradients);

}  // namespace capstan::cpu
