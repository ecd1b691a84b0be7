#pragma once

#include "cpu/linalg/row_loops.h"

// Triangular solves, and the Cholesky and LU factorisations, of square matrices. Right-hand sides
// are row-major, and are overwritten by the solution.

namespace capstan::cpu {

enum class Triangle : uint8_t { kUpper, kLower, kLowerWithUnitDiagonal };

template <typename T>
void SolveTriangular(Block<T> matrix, Triangle triangle, Block<T> sides);

// Reads the lower triangle, and writes the lower triangular L for which the matrix is L L*.
// False if there is none.
template <typename T>
bool FindCholeskyRoot(Block<T> matrix, Block<T> root);

template <typename T>
struct LogDeterminant {
  T sign;  // 0 for a singular matrix.
  double log_magnitude;
};

// L and U in one matrix, with partial pivoting.
template <typename T>
class Lu {
 public:
  explicit Lu(Block<T> matrix);

  Block<T> factors() const { return factors_; }
  // The row of the matrix that became row i.
  int64_t source_of(int64_t i) const { return order_[i]; }
  bool singular() const { return singular_; }

  T Determinant() const;
  LogDeterminant<T> Logarithm() const;
  void Solve(Block<T> sides, Block<T> solution) const;
  void Invert(Block<T> inverse) const;

 private:
  void Exchange(int64_t i, int64_t j);
  void FactorTiny();
  void Factor(int64_t begin, int64_t end);
  void FactorPanel(int64_t begin, int64_t end);
  // NaN if it leaves the range of normal numbers on the way.
  T ProductOfPivots() const;

  const Matrix<T> factors_;
  const Scratch<int64_t> order_;
  const RowLoops<T> loops_;
  double parity_ = 1;
  bool singular_ = false;
};

}  // namespace capstan::cpu
