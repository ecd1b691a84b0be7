#pragma once

#include <algorithm>
#include <limits>

#include "cpu/linalg/matrix.h"
#include "ops/linalg/batches.h"  // IWYU pragma: export
#include "ops/op_family.h"       // IWYU pragma: export

// What the ops on batches of matrices share.

namespace capstan {

using cpu::Block;

// Shape rules.

// The shape of input 0, which holds square matrices.
Shape SquareMatrices(const ShapeContext& c);
void SameSquareShape(ShapeContext& c);
// The rows of the right-hand sides in `input`, which must be `rows`.
int64_t RowsOfSides(const ShapeContext& c, int input, int64_t rows);
// The lesser of the last two dimensions.
int64_t ShorterSide(const Shape& shape);

// Kernels.

// An input or output of a kernel.
struct MatrixOperand {
  Tensor whole;  // In the kernel's own dtype.
  int64_t rows;
  int64_t columns;
  char* first;  // The elements of the entries being worked on, from entry `origin`.
  int64_t origin;
  int64_t bytes;  // Of one entry.
};

// One entry of a batch, in double precision. A vector or a scalar is a block of one row.
class MatrixEntry {
 public:
  MatrixEntry(const KernelContext& c, const MatrixOperand* operands, int64_t index)
      : c_(c), operands_(operands), index_(index) {}

  template <typename T>
  Block<T> Input(int i) const {
    return BlockFor<T>(operands_[i]);
  }
  // Integers are int64_t. An output that the attrs leave out is empty.
  template <typename T>
  Block<T> Output(int i) const {
    return BlockFor<T>(operands_[c_.num_inputs() + i]);
  }
  const KernelContext& context() const { return c_; }
  bool flag(AttrName name) const { return c_.attr<bool>(name); }
  // Whether the results will be rounded to float32, or to something narrower.
  bool is_single() const { return RealPartOf(c_.output_dtype(0)) != DType::kFloat64; }
  double epsilon() const {
    return is_single() ? std::numeric_limits<float>::epsilon()
                       : std::numeric_limits<double>::epsilon();
  }
  // Fails, with a message that names the matrix and ends in `complaint`.
  void Require(bool condition, const char* complaint) const {
    Check(condition, "matrix {} of an input of shape {} {}", index_, c_.shape(0), complaint);
  }

 private:
  template <typename T>
  Block<T> BlockFor(const MatrixOperand& operand) const {
    return {reinterpret_cast<T*>(operand.first + (index_ - operand.origin) * operand.bytes),
            operand.rows, operand.columns, operand.columns};
  }

  const KernelContext& c_;
  const MatrixOperand* operands_;
  int64_t index_;
};

using EntryFn = void (*)(const MatrixEntry&);
// Rough cycles for an entry, from the last two dimensions of input 0.
using EntryCost = double (*)(double rows, double columns);
inline double CubicCost(double rows, double columns) {
  return rows * columns * std::min(rows, columns) / 4;
}
inline double LinearCost(double rows, double columns) { return rows * columns; }

// Runs `real` or `complex` on each entry, unless all outputs are empty. The inputs' batch
// dimensions broadcast, and output 0 has `output_rank` dimensions more than the batch.
KernelFn MatrixKernel(int output_rank, EntryCost cost, EntryFn real, EntryFn complex);

// The same, from a lambda []<typename T>(const MatrixEntry&).
template <typename Solve>
KernelFn ForEachMatrix(int output_rank, Solve /*solve*/, EntryCost cost = CubicCost) {
  return MatrixKernel(
      output_rank, cost, [](const MatrixEntry& e) { Solve().template operator()<double>(e); },
      [](const MatrixEntry& e) { Solve().template operator()<Complex128>(e); });
}

template <typename T>
void FillWithNaN(Block<T> block) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  FillBlock(block, kNaN * T{1});
}

// Gradient rules. None needs to know a rank or a dimension.

Tensor Product(const Tensor& x, const Tensor& y);
Tensor Product(const Tensor& x, bool adj_x, const Tensor& y, bool adj_y);
Tensor Transposed(const Tensor& x);
Tensor Adjoint(const Tensor& x);
Tensor Band(const Tensor& x, int below, int above);
Tensor DiagonalOf(const Tensor& matrices);
Tensor WithDiagonal(const Tensor& matrices, const Tensor& diagonal);
// Of the same dtype.
Tensor RealPart(const Tensor& x);
// Positions [begin, end) of axis -2, or of axis -1. The bounds are int32 scalars, and an absent one
// is the edge.
Tensor RowsBetween(const Tensor& x, const Tensor& begin, const Tensor& end);
Tensor ColumnsBetween(const Tensor& x, const Tensor& begin, const Tensor& end);
// `x`, or the error `message` unless the scalar `condition` holds, when that becomes known.
Tensor Provided(const Tensor& condition, const char* message, const Tensor& x);

}  // namespace capstan
