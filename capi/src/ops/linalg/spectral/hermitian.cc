// Eigenvectors of Hermitian matrices.

#include "ops/linalg/spectral/eigen_matrix.h"
// Only now.
#include <Eigen/Eigenvalues>
#include <cmath>

#include "cpu/linalg/householder.h"
#include "ops/linalg/spectral/spectral.h"

namespace capstan {
namespace {

using cpu::Matrix;

template <typename Real, typename T>
bool DiagonaliseTridiagonal(Block<T> matrix, Block<T> values, Block<T> vectors) {
  const int64_t size = matrix.rows;
  Eigen::Matrix<Real, Eigen::Dynamic, 1> diagonal(size);
  Eigen::Matrix<Real, Eigen::Dynamic, 1> below(size - 1);
  for (int64_t i = 0; i < size; ++i) {
    diagonal[i] = static_cast<Real>(std::real(matrix(i, i)));
    if (i > 0) below[i - 1] = static_cast<Real>(std::real(matrix(i, i - 1)));
  }
  Eigen::SelfAdjointEigenSolver<EigenMatrix<Real>> solver;
  solver.computeFromTridiagonal(
      diagonal, below, vectors.empty() ? Eigen::EigenvaluesOnly : Eigen::ComputeEigenvectors);
  if (solver.info() != Eigen::Success) return false;
  for (int64_t j = 0; j < size; ++j) {
    values(0, j) = solver.eigenvalues()[j];
    for (int64_t i = 0; i < vectors.rows; ++i) vectors(i, j) = solver.eigenvectors()(i, j);
  }
  return true;
}

}  // namespace

template <typename T>
bool FindHermitianEigenvectors(Block<T> matrix, bool single, Block<T> values, Block<T> vectors) {
  const int64_t size = matrix.rows;
  const Matrix<T> whole(size, size);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < i; ++j) whole(j, i) = cpu::Conjugate(whole(i, j) = matrix(i, j));
    whole(i, i) = std::real(matrix(i, i));
  }
  if (size == 1) {
    values(0, 0) = whole(0, 0);
    SetIdentity(vectors);
    return true;
  }
  // Eigen's test for convergence expects the largest element to be 1.
  const double largest = DivideByLargestPart<T>(whole);
  if (!std::isfinite(largest)) return false;
  const cpu::Hessenberg<T> reduced(whole);
  const Matrix<T> inner(vectors.rows, vectors.columns);
  const auto diagonalise =
      single ? DiagonaliseTridiagonal<float, T> : DiagonaliseTridiagonal<double, T>;
  if (!diagonalise(reduced.h(), values, inner)) return false;
  ScaleBlock(values, largest);
  if (vectors.empty()) return true;
  reduced.ExpandQ(whole);
  SetProduct<T>(vectors, whole, inner);
  return true;
}

template bool FindHermitianEigenvectors(Block<double>, bool, Block<double>, Block<double>);
template bool FindHermitianEigenvectors(Block<Complex128>, bool, Block<Complex128>,
                                        Block<Complex128>);

}  // namespace capstan
