#pragma once

#include "cpu/linalg/row_loops.h"

// Factorisations by Householder's reflections. The signs are those of LAPACK, Eigen and TensorFlow.
// A matrix is worked on transposed, so that each of its columns is a row in memory.

namespace capstan::cpu {

// The unitary matrix Q = H(0)* H(1)* ..., where H(j) = I - tau v v* leaves the first j components
// alone. The vectors that it acts on are the rows of a block.
template <typename T>
class Reflectors {
 public:
  Reflectors(int64_t count, int64_t length);

  // Chooses the H(j) that leaves `x` real at component j and zero after it, and applies it to x.
  void Choose(int64_t j, T* x);
  // Applies H(begin), and so on to H(end - 1).
  void Apply(int64_t begin, int64_t end, Block<T> vectors) const;
  // Multiplies by H(j)* on the right: `columns` are those of a matrix.
  void ApplyAcross(int64_t j, Block<T> columns) const;
  // Writes the first columns of Q. With a square `corner`, they are those of Q diag(corner, I).
  void Expand(Block<T> out, Block<T> corner = {}) const;

 private:
  void Reflect(int64_t begin, int64_t end, bool inverse, Block<T> vectors) const;
  void ReflectAsProducts(int64_t begin, int64_t end, bool inverse, Block<T> vectors) const;

  const Matrix<T> vectors_;
  const Scratch<T> taus_;
  const RowLoops<T> loops_;
};

// matrix = Q R. With pivoting, the columns are first reordered, so that R's diagonal shrinks.
template <typename T>
class Qr {
 public:
  explicit Qr(Block<T> matrix, bool pivoting = false);

  const Reflectors<T>& q() const { return q_; }
  // Of the matrix's shape, with zeros below the diagonal.
  Block<T> r() const { return columns_.Transposed(); }
  // The column of the matrix that became column j.
  int64_t source_of(int64_t j) const { return order_[j]; }

 private:
  void Factor(int64_t begin, int64_t end);
  void BringLongestTo(int64_t j);

  const Matrix<T> columns_;
  const Scratch<int64_t> order_;
  Reflectors<T> q_;
};

// matrix = Q H Q*, where H is zero below its first subdiagonal, which is real. Of a Hermitian
// matrix, H is tridiagonal. The matrix is square and not empty.
template <typename T>
class Hessenberg {
 public:
  explicit Hessenberg(Block<T> matrix);

  Block<T> h() const { return columns_.Transposed(); }
  void ExpandQ(Block<T> out) const;

 private:
  const Matrix<T> columns_;
  Reflectors<T> q_;  // Of all but the first component.
};

// matrix = U B V*, where B is real and upper bidiagonal. The matrix is not wide, and not empty.
template <typename T>
class Bidiagonal {
 public:
  explicit Bidiagonal(Block<T> matrix);

  double diagonal(int64_t i) const { return std::real(columns_(i, i)); }
  double superdiagonal(int64_t i) const { return std::real(columns_(i + 1, i)); }
  const Reflectors<T>& u() const { return u_; }
  void ExpandV(Block<T> out) const;

 private:
  const Matrix<T> columns_;
  Reflectors<T> u_;
  Reflectors<T> v_;  // Of all but the first component.
};

// The least squares solution of least norm. A pivot counts as zero below `tolerance` times the
// largest.
template <typename T>
void SolveLeastSquares(Block<T> matrix, Block<T> sides, double tolerance, Block<T> solution);

}  // namespace capstan::cpu
