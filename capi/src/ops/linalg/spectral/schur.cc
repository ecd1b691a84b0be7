// What follows from a complex matrix's Schur form: eigenvectors, the square root and the logarithm.

#include "ops/linalg/spectral/eigen_matrix.h"
// Only now.
#include <Eigen/Eigenvalues>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "cpu/linalg/elimination.h"
#include "cpu/linalg/householder.h"
#include "ops/linalg/spectral/spectral.h"

namespace capstan {
namespace {

using ComplexBlock = Block<Complex128>;
using ComplexMatrix = cpu::Matrix<Complex128>;

// The matrix times `factor` is U T U*, where T is upper triangular.
struct SchurForm {
  SchurForm(ComplexBlock matrix, bool with_u)
      : t(matrix), u(matrix.rows, matrix.rows), factor(NormalisingFactor(matrix)) {
    if (std::isnan(factor)) return;
    ScaleBlock(t, factor);
    const cpu::Hessenberg<Complex128> reduced(t);
    // A first row and column of zeros keep Eigen 3.4's exceptional shift within the matrix.
    const EigenMatrix<Complex128> h(t.rows + 1, t.rows + 1);
    const EigenMatrix<Complex128> q(t.rows + 1, t.rows + 1);
    FillBlock<Complex128>(BlockOf(h).Transposed(), 0);
    SetIdentity(BlockOf(q).Transposed());
    CopyBlock(reduced.h(), BlockOf(h).From(1, 1));
    if (with_u) {
      reduced.ExpandQ(u);
      CopyBlock(u, BlockOf(q).From(1, 1));
    }
    Eigen::ComplexSchur<EigenMatrix<Complex128>> schur(1);
    found = schur.computeFromHessenberg(h, q, with_u).info() == Eigen::Success;
    CopyBlock(BlockOf(schur.matrixT()).From(1, 1), t);
    if (with_u) CopyBlock(BlockOf(schur.matrixU()).From(1, 1), u);
  }

  // U f U*.
  void Restore(ComplexBlock f, ComplexBlock out) const {
    const ComplexMatrix left(u.rows, u.rows);
    SetProduct(left, u, f);
    SetProduct(out, left, u.Adjoint());
  }

  const ComplexMatrix t;
  const ComplexMatrix u;
  const double factor;
  bool found = false;
};

// Björck and Hammarling's recurrence, in place.
void TakeTriangularRoot(ComplexBlock t) {
  for (int64_t i = t.rows - 1; i >= 0; --i) {
    Complex128* const row = t.Row(i);
    row[i] = std::sqrt(row[i]);
    for (int64_t j = i + 1; j < t.rows; ++j) {
      if (row[j] == 0.0) continue;
      row[j] /= row[i] + t(j, j);
      for (int64_t k = j + 1; k < t.rows; ++k) row[k] -= row[j] * t(j, k);
    }
  }
}

double DistanceFromIdentity(ComplexBlock t) {
  double largest = 0;
  for (int64_t i = 0; i < t.rows; ++i) {
    double sum = std::abs(t(i, i) - 1.0);
    for (int64_t j = i + 1; j < t.rows; ++j) sum += std::abs(t(i, j));
    if (std::isnan(sum)) return sum;
    largest = std::max(largest, sum);
  }
  return largest;
}

// log(I + X) is the integral over s of X / (I + s X). Gauss's rule of 7 points has every digit of
// it where the norm of X is at most kReachOfQuadrature.
constexpr double kReachOfQuadrature = 0.25;

void LogarithmNearIdentity(ComplexBlock t, ComplexBlock logarithm) {
  constexpr double kNodes[] = {0, 0.4058451513773972, 0.7415311855993945, 0.9491079123427585};
  constexpr double kWeights[] = {0.4179591836734694, 0.3818300505051189, 0.2797053914892767,
                                 0.1294849661688697};
  for (int64_t i = 0; i < t.rows; ++i) t(i, i) -= 1.0;
  FillBlock<Complex128>(logarithm, 0);
  for (int k = -3; k <= 3; ++k) {
    const ComplexMatrix denominator(t);
    ScaleBlock(denominator, (1 + std::copysign(kNodes[std::abs(k)], k)) / 2);
    for (int64_t i = 0; i < t.rows; ++i) denominator(i, i) += 1.0;
    const ComplexMatrix term(t);
    SolveTriangular(denominator, cpu::Triangle::kUpper, term);
    for (int64_t i = 0; i < t.rows; ++i) {
      for (int64_t j = i; j < t.rows; ++j)
        logarithm(i, j) += kWeights[std::abs(k)] / 2 * term(i, j);
    }
  }
}

// The eigenvector of `t` for its kth value, in an `x` of zeros.
void FindTriangularEigenvector(ComplexBlock t, int64_t k, Complex128* x) {
  x[k] = 1;
  for (int64_t i = k - 1; i >= 0; --i) {
    const Complex128 gap = t(k, k) - t(i, i);
    x[i] = std::inner_product(x + i + 1, x + k + 1, &t(i, i + 1), Complex128()) /
           (gap == 0.0 ? -std::numeric_limits<double>::epsilon() : gap);
    // Equal values make it grow with each row.
    if (const double size = std::abs(x[i]); size > 1e50)
      ScaleBlock(ComplexBlock{x, 1, k + 1}, 1 / size);
  }
}

}  // namespace

bool FindEigenvectors(ComplexBlock matrix, ComplexBlock values, ComplexBlock vectors) {
  const SchurForm schur(matrix, !vectors.empty());
  if (!schur.found) return false;
  const int64_t size = matrix.rows;
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  const auto magnitude = [&](int64_t k) { return std::abs(schur.t(k, k)); };
  for (auto next = order.begin(); next != order.end(); ++next) {
    std::iter_swap(next, std::ranges::min_element(next, order.end(), {}, magnitude));
  }
  for (int64_t j = 0; j < size; ++j) values(0, j) = schur.t(order[j], order[j]) / schur.factor;
  if (vectors.empty()) return true;
  const ComplexMatrix inner(size, size);
  FillBlock<Complex128>(inner, 0);
  for (int64_t j = 0; j < size; ++j) {
    Complex128* const x = inner.Row(j);
    FindTriangularEigenvector(schur.t, order[j], x);
    const double squares = cpu::RowLoops<Complex128>::Best().dot(x, x, size).real();
    ScaleBlock(inner.Part(j, 0, 1, size), 1 / std::sqrt(squares));
  }
  SetProduct(vectors, schur.u, inner.Transposed());
  return true;
}

bool FindSquareRoot(ComplexBlock matrix, ComplexBlock root) {
  const SchurForm schur(matrix, true);
  if (!schur.found) return false;
  TakeTriangularRoot(schur.t);
  schur.Restore(schur.t, root);
  ScaleBlock(root, 1 / std::sqrt(schur.factor));
  return true;
}

// A real matrix with a negative eigenvalue has no real principal root.
bool FindSquareRoot(Block<double> matrix, Block<double> root) {
  const ComplexMatrix complex(matrix.rows, matrix.rows);
  ConvertBlock(matrix, complex);
  if (!FindSquareRoot(complex, complex)) return false;
  // Rounding can take an eigenvalue of 0 below it, and the root magnifies that.
  const double noise = 1e-7 * LargestPart<Complex128>(complex);
  for (int64_t i = 0; i < matrix.rows; ++i) {
    for (int64_t j = 0; j < matrix.rows; ++j) {
      if (std::abs(complex(i, j).imag()) > noise) return false;
      root(i, j) = complex(i, j).real();
    }
  }
  return true;
}

// Each square root halves the logarithm, until the quadrature can find it.
bool FindLogarithm(ComplexBlock matrix, ComplexBlock logarithm) {
  const SchurForm schur(matrix, true);
  if (!schur.found) return false;
  const ComplexMatrix roots(static_cast<ComplexBlock>(schur.t));
  for (int64_t i = 0; i < roots.rows; ++i) {
    if (roots(i, i) == 0.0) return false;
  }
  int halvings = 0;
  for (; DistanceFromIdentity(roots) > kReachOfQuadrature; ++halvings) {
    if (halvings == std::numeric_limits<double>::max_exponent) return false;
    TakeTriangularRoot(roots);
  }
  const ComplexMatrix inner(roots.rows, roots.rows);
  LogarithmNearIdentity(roots, inner);
  ScaleBlock(inner, std::ldexp(1.0, halvings));
  for (int64_t i = 0; i < inner.rows; ++i) inner(i, i) = std::log(schur.t(i, i) / schur.factor);
  schur.Restore(inner, logarithm);
  return true;
}

}  // namespace capstan
