#include <algorithm>
#include <cmath>

#include "cpu/attention/head_walk.h"
#include "cpu/threads/parallel.h"

// It computes each block's weights again, from the statistics that the forward pass left.

namespace capstan::cpu {
namespace {

// The gradients of one key head's keys and values, as far as one task's rows give them.
struct KeySums {
  static int64_t SizeFor(const Attention& a) { return a.keys * (a.width + a.value_width); }
  KeySums(const Attention& a, float* memory)
      : of_keys(memory), of_values(memory + a.keys * a.width) {}

  float* of_keys;
  float* of_values;
};

// Adds up the `parts` sums that lie one after another, and writes them to their head.
void StoreKeySums(const Attention& a, const AttentionGradients& g, int64_t head, float* memory,
                  int64_t parts) {
  const int64_t size = KeySums::SizeFor(a);
  for (int64_t part = 1; part < parts; ++part) {
    const float* __restrict from = memory + part * size;
    float* __restrict to = memory;
    for (int64_t i = 0; i < size; ++i) to[i] += from[i];
  }
  const auto store = [&](const float* from, int64_t width, const HeadArray<float>& to) {
    for (int64_t key = 0; key < a.keys && to.data != nullptr; ++key) {
      std::copy_n(from + key * width, width, to.Row(head / a.key_heads, head % a.key_heads, key));
    }
  };
  const KeySums sums(a, memory);
  store(sums.of_keys, a.width, g.of_key);
  store(sums.of_values, a.value_width, g.of_value);
}

// Adds the transposes of blocks, times one matrix with a row for each of theirs, to sums by key.
class SumByKey {
 public:
  SumByKey(const float* matrix, int64_t rows, int64_t width, float* sums)
      : product_{DType::kFloat32, 0, width, rows, {}, {matrix, width}, sums, width, true},
        packed_(product_) {}

  void Add(const ScoreBlock& block) const {
    MatrixProduct product = product_;
    product.rows = block.keys;
    product.a = {block.data, 1, block.stride};
    product.c = static_cast<float*>(product.c) + block.first_key * product.c_stride;
    packed_.Multiply(product);
  }

 private:
  const MatrixProduct product_;
  const PackedMatrix packed_;
};

// One thread's state.
class BackwardPass {
 public:
  BackwardPass(const Attention& attention, const AttentionPlan& plan,
               const AttentionGradients& gradients)
      : a_(attention),
        plan_(plan),
        g_(gradients),
        walk_(a_, plan),
        keys_(a_, plan, a_.key, a_.width, false),
        values_(a_, plan, a_.value, a_.value_width, true),
        of_outputs_(plan.block_rows * a_.value_width),
        of_queries_(plan.block_rows * a_.width),
        of_scores_(walk_.block_size()) {}

  void Run(int64_t task, float* key_sums) {
    walk_.StartTask(task);
    keys_.Start(walk_.batch(), walk_.key_head());
    values_.Start(walk_.batch(), walk_.key_head());
    std::fill_n(key_sums, KeySums::SizeFor(a_), 0.0F);
    const ScoreKernels& kernels = walk_.kernels();
    while (walk_.NextRows()) {
      for (int64_t row = 0; row < walk_.rows(); ++row) {
        const float* const of_output = walk_.RowOf(g_.of_output, row);
        kernels.scale(of_output, 1, a_.value_width, &of_outputs_[row * a_.value_width]);
        means_[row] = kernels.dot(of_output, walk_.RowOf(g_.output, row), a_.value_width);
      }
      const int64_t end = walk_.end_of_seen_keys();
      PullBackKeysBefore(end < a_.keys && MayLeaveTheRest() ? end : a_.keys, KeySums(a_, key_sums));
      for (int64_t row = 0; row < walk_.rows() && g_.of_query.data != nullptr; ++row) {
        kernels.scale(&of_queries_[row * a_.width], a_.scale, a_.width,
                      walk_.RowOf(g_.of_query, row));
      }
    }
  }

 private:
  const SoftmaxStatistics* statistics() const { return g_.statistics + walk_.first_row_number(); }

  void PullBackKeysBefore(int64_t end, const KeySums& sums) {
    const ScoreKernels& kernels = walk_.kernels();
    const SumByKey to_keys(walk_.scaled_queries(), walk_.rows(), a_.width, sums.of_keys);
    const SumByKey to_values(of_outputs_.data(), walk_.rows(), a_.value_width, sums.of_values);
    for (int64_t key = 0; key < end; key += plan_.block_keys) {
      const ScoreBlock weights = walk_.Scores(key, end);
      const ScoreBlock of_scores = weights.In(of_scores_.data());
      values_.Compare(of_outputs_.data(), of_scores);
      kernels.pull_back(weights, walk_.Factors(weights), of_scores.data, statistics(), means_);
      if (a_.replaces_hidden) kernels.zero_hidden(of_scores);
      if (g_.of_value.data != nullptr) to_values.Add(weights);
      if (g_.of_key.data != nullptr) to_keys.Add(of_scores);
      if (g_.of_query.data != nullptr) keys_.Mix(of_scores, of_queries_.data());
      if (g_.of_bias.data != nullptr) StoreBiasGradients(of_scores);
    }
  }

  void StoreBiasGradients(const ScoreBlock& of_scores) const {
    walk_.kernels().zero_hidden(of_scores);
    for (int64_t row = 0; row < of_scores.rows; ++row) {
      std::copy_n(of_scores.Row(row), of_scores.keys,
                  walk_.RowOf(g_.of_bias, row) + of_scores.first_key);
    }
  }

  // What is not finite spoils the gradients even through a weight of 0.
  bool MayLeaveTheRest() {
    if (g_.of_bias.data != nullptr) return false;
    const float value_square = values_.LargestSquare(walk_.kernels());
    float least_shift = std::numeric_limits<float>::infinity();
    for (int64_t row = 0; row < walk_.rows(); ++row) {
      const float* const of_output = &of_outputs_[row * a_.value_width];
      const float square = walk_.kernels().dot(of_output, of_output, a_.value_width);
      if (!std::isfinite(square * value_square + means_[row] + statistics()[row].inverse_sum)) {
        return false;
      }
      least_shift = std::min(least_shift, statistics()[row].shift);
    }
    return walk_.RestIsNegligible(least_shift);
  }

  const Attention& a_;
  const AttentionPlan& plan_;
  const AttentionGradients& g_;
  HeadWalk walk_;
  KeyFactor keys_;
  KeyFactor values_;
  const Scratch<float> of_outputs_;
  const Scratch<float> of_queries_;
  const Scratch<float> of_scores_;
  float means_[kMostBlockQueries];
};

}  // namespace

bool AttendBackward(const Attention& a, const AttentionGradients& gradients) {
  const AttentionPlan plan(a, kMostBlockQueries);
  const auto was_zeroed = [](const SoftmaxStatistics& row) { return row.inverse_sum == 0; };
  const SoftmaxStatistics* const first = gradients.statistics;
  if (a.zeroes_nan && std::any_of(first, first + plan.key_heads * plan.rows, was_zeroed)) {
    return false;
  }
  const int64_t size = KeySums::SizeFor(a);
  const int64_t cycles = 3 * plan.task_cycles;
  if (plan.parts == 1) {
    ParallelFor(plan.tasks(), cycles, [&](int64_t begin, int64_t end) {
      BackwardPass pass(a, plan, gradients);
      const Scratch<float> sums(size);
      for (int64_t head = begin; head < end; ++head) {
        pass.Run(head, sums.data());
        StoreKeySums(a, gradients, head, sums.data(), 1);
      }
    });
    return true;
  }
  // Each task has sums of its own, so the result does not depend on which thread runs it.
  const Scratch<float> sums(plan.tasks() * size);
  ParallelFor(plan.tasks(), cycles, [&](int64_t begin, int64_t end) {
    BackwardPass pass(a, plan, gradients);
    for (int64_t task = begin; task < end; ++task) pass.Run(task, &sums[task * size]);
  });
  ParallelFor(plan.key_heads, plan.parts * size / 2, [&](int64_t begin, int64_t end) {
    for (int64_t head = begin; head < end; ++head) {
      StoreKeySums(a, gradients, head, &sums[head * plan.parts * size], plan.parts);
    }
  });
  return true;
}

}  // namespace capstan::cpu
