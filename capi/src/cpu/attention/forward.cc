#include <algorithm>
#include <atomic>
#include <cmath>

#include "cpu/attention/head_walk.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kForwardBlockRows = 48;

// One thread's state.
class ForwardPass {
 public:
  ForwardPass(const Attention& attention, const AttentionPlan& plan)
      : a_(attention),
        plan_(plan),
        walk_(a_, plan),
        values_(a_, plan, a_.value, a_.value_width, false),
        mixed_(plan.block_rows * a_.value_width) {
    softmax_.mixed = mixed_.data();
    softmax_.mixed_width = a_.value_width;
  }

  bool Run(int64_t task, const HeadArray<float>& output, SoftmaxStatistics* statistics) {
    walk_.StartTask(task);
    values_.Start(walk_.batch(), walk_.key_head());
    while (walk_.NextRows()) {
      MixValuesBefore(walk_.end_of_seen_keys());
      if (walk_.end_of_seen_keys() < a_.keys && !MayLeaveTheRest()) MixValuesBefore(a_.keys);
      for (int64_t row = 0; row < walk_.rows(); ++row) {
        const float sum = softmax_.sum[row];
        if (a_.zeroes_nan && std::isnan(sum)) return false;
        const float inverse = a_.zeroes_nan && sum == 0 ? 0 : 1 / sum;
        walk_.kernels().scale(&mixed_[row * a_.value_width], inverse, a_.value_width,
                              walk_.RowOf(output, row));
        if (statistics == nullptr) continue;
        statistics[walk_.first_row_number() + row] = {
            RunningSoftmax::ShiftFor(softmax_.largest[row]), inverse};
      }
    }
    return true;
  }

 private:
  void MixValuesBefore(int64_t end) {
    for (int64_t key = 0; key < end; key += plan_.block_keys) {
      const ScoreBlock block = walk_.Scores(key, end);
      walk_.kernels().exponentiate(block, walk_.Factors(block), softmax_);
      values_.Mix(block, mixed_.data());
    }
  }

  // A value that is not finite spoils the result even with a weight of 0.
  bool MayLeaveTheRest() {
    return std::isfinite(values_.LargestSquare(walk_.kernels())) &&
           walk_.RestIsNegligible(
               *std::min_element(softmax_.largest, softmax_.largest + walk_.rows()));
  }

  const Attention& a_;
  const AttentionPlan& plan_;
  HeadWalk walk_;
  KeyFactor values_;
  const Scratch<float> mixed_;
  RunningSoftmax softmax_;
};

}  // namespace

bool Attend(const Attention& attention, const HeadArray<float>& output,
            SoftmaxStatistics* statistics) {
  const AttentionPlan plan(attention, kForwardBlockRows);
  std::atomic<bool> is_done = true;
  ParallelFor(plan.tasks(), plan.task_cycles, [&](int64_t begin, int64_t end) {
    ForwardPass pass(attention, plan);
    for (int64_t task = begin; task < end; ++task) {
      if (!pass.Run(task, output, statistics)) is_done = false;
    }
  });
  return is_done;
}

}  // namespace capstan::cpu
