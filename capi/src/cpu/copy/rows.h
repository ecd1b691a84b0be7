#pragma once

#include <cstdint>
#include <span>

#include "cpu/elementwise/loop_table.h"
#include "cpu/reduce/reduce.h"

// Moving and combining rows by index. The indices are already checked.

namespace capstan::cpu {

using RowIndices = std::span<const int64_t>;

// Combines one run of elements into another, on this thread. kAssign takes any dtype.
class RowCombiner {
 public:
  RowCombiner(Combiner combiner, DType dtype);

  // If `repeated`, `terms` is one element that stands for all `count`.
  void operator()(char* into, const char* terms, int64_t count, bool repeated = false) const;

 private:
  DType dtype_;
  const Loop* loop_ = nullptr;
};

// out[o, k, :] = from[o, rows[k], :], or nothing for a negative index. With several `batches`, the
// outer dimension and `rows` are cut into that many parts, which pair up.
void GatherRows(const Tensor& from, AxisSplit split, RowIndices rows, const Tensor& out,
                int64_t batches = 1);

// Combines row i of `updates`, or row sources[i] if there are `sources`, into row rows[i] of
// `target`, in order of i. Negative rows are skipped. A scalar `updates` stands for every element.
void ScatterRows(Combiner combiner, const Tensor& updates, RowIndices rows, int64_t row_size,
                 const Tensor& target, RowIndices sources = {});

}  // namespace capstan::cpu
