#pragma once

#include <optional>
#include <vector>

#include "core/allocator.h"
#include "cpu/attention/score_kernels.h"
#include "cpu/gemm/packed_matrix.h"

// What attention's forward and backward passes share. A *row* is a query of one head, and the rows
// of all the heads that share a key head are taken together, in the order of their queries.

namespace capstan::cpu {

// How the work is cut up. A task has every `parts`-th block of a key head's rows, which evens out
// what causality hides.
struct AttentionPlan {
  AttentionPlan(const Attention& attention, int64_t most_block_rows);

  int64_t tasks() const { return key_heads * parts; }

  int64_t key_heads;  // Of the whole batch.
  int64_t rows;
  bool packs;  // Whether there are enough rows to repay packing the keys and values.
  int64_t block_keys;
  int64_t block_rows;
  int64_t parts;
  int64_t task_cycles;  // Of the forward pass.
};

// A head's keys or values, as the second factor of products with a block of them each.
class KeyFactor {
 public:
  // If `transposed`, the keys are the factor's columns.
  KeyFactor(const Attention& attention, const AttentionPlan& plan,
            const HeadArray<const float>& array, int64_t width, bool transposed);

  void Start(int64_t batch, int64_t key_head);
  // The block's numbers become, or are multiplied by, its part of the factor. `rows` has one of the
  // factor's width for each of the block's.
  void Compare(const float* rows, const ScoreBlock& block);
  void Mix(const ScoreBlock& block, float* rows);
  // The greatest squared length of a key or value. NaN if any is.
  float LargestSquare(const ScoreKernels& kernels);

 private:
  void Multiply(int64_t first_key, MatrixProduct product);

  const AttentionPlan& plan_;
  const HeadArray<const float> array_;
  const int64_t keys_;
  const int64_t width_;
  const bool transposed_;
  const float* head_ = nullptr;
  std::vector<std::optional<PackedMatrix>> blocks_;  // Each is packed when it is first needed.
  std::optional<float> largest_square_;
};

// One thread's way through tasks, a block of rows at a time.
class HeadWalk {
 public:
  HeadWalk(const Attention& attention, const AttentionPlan& plan);

  void StartTask(int64_t task);
  // False after the task's last.
  bool NextRows();

  int64_t batch() const { return batch_; }
  int64_t key_head() const { return key_head_; }
  int64_t rows() const { return rows_; }
  template <typename T>
  T* RowOf(const HeadArray<T>& array, int64_t row) const {
    return array.Row(batch_, places_[row].head, places_[row].query);
  }
  // The number of the block's first row among all of the attention's.
  int64_t first_row_number() const { return task_ / plan_.parts * plan_.rows + first_row_; }
  const float* scaled_queries() const { return queries_.data(); }
  const ScoreKernels& kernels() const { return kernels_; }

  // The keys from this one on are hidden from all the rows, or have a very low bias. It is above 0.
  int64_t end_of_seen_keys() const { return end_of_seen_; }
  // Whether those keys surely have weights of 0, beside a score of at least `least_shift`.
  bool RestIsNegligible(float least_shift);

  // The masked scores of a block of keys, which is cut short at `end`.
  ScoreBlock Scores(int64_t first_key, int64_t end);
  // For that block's weights. Null if they are all 1.
  const float* Factors(const ScoreBlock& block) const;
  int64_t block_size() const { return plan_.block_rows * stride_; }

 private:
  struct Place {
    int64_t head;
    int64_t query;
  };

  QueryMasks MasksOf(int64_t row) const;
  void FindEndOfSeenKeys();

  const Attention& a_;
  const AttentionPlan& plan_;
  const ScoreKernels kernels_ = GetScoreKernels();
  const bool hides_;
  const bool has_factors_;
  const int64_t stride_;
  KeyFactor keys_;
  const Scratch<float> queries_;
  const Scratch<float> scores_;  // And then the factors.

  int64_t task_ = 0;
  int64_t batch_ = 0;
  int64_t key_head_ = 0;
  int64_t first_row_ = 0;
  int64_t next_row_ = 0;
  int64_t rows_ = 0;
  Place places_[kMostBlockQueries];
  QueryMasks masks_[kMostBlockQueries];
  int64_t end_of_seen_ = 0;
  float ceiling_ = 0;  // The most that is added to a score after that.
};

}  // namespace capstan::cpu
