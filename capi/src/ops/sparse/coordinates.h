#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor.h"

// Sorting, grouping and matching the indices of sparse tensors. They are compared axis by axis and
// never flattened, so any numbers will do, in any order.

namespace capstan {

// Numbers of entries, or of rows. -1 stands for none.
using Positions = std::vector<int64_t>;

// The rows of an int64 matrix, which it does not keep alive.
struct Coordinates {
  explicit Coordinates(const Tensor& matrix)
      : data(matrix.data<int64_t>()), count(matrix.dim(0)), rank(matrix.dim(1)) {}

  int64_t* operator[](int64_t entry) const { return data + entry * rank; }
  Dims Copy(int64_t entry) const { return Dims((*this)[entry], (*this)[entry + 1]); }

  int64_t* data;
  int64_t count;
  int64_t rank;
};

// The axes from 0 up to `count`.
Dims FirstAxes(int64_t count);

// The entries, sorted by these axes. Ties keep their order.
Positions SortedOrder(const Coordinates& entries, const Dims& axes);

// Sets of entries that agree in some axes, numbered in sorted order.
struct Groups {
  Positions of_entry;
  Positions firsts;
};
Groups GroupBy(const Coordinates& entries, const Dims& axes);

// For each index that either has, in sorted order, its entry in each. Repeats pair off in turn.
struct Pairing {
  Positions in_a;
  Positions in_b;
};
Pairing PairUp(const Coordinates& a, const Coordinates& b);

// For each of `wanted`, the entry of `among` that it pairs with.
Positions Matches(const Coordinates& wanted, const Coordinates& among);

// These rows of `from`, with zeros for none.
Tensor Picked(const Tensor& from, std::span<const int64_t> rows);

// The row of each value, given row splits that are already checked.
Positions RowsOfValues(const Dims& splits);
// The same for `count` values in rows of one width.
Positions RowsOfValues(int64_t count, int64_t width);

}  // namespace capstan
