// The singular value decomposition. It takes TensorFlow's route for each shape, so that the signs
// agree. Eigen 3.4's divide and conquer can read out of bounds, so QR steps stand in for it.

#include "ops/linalg/spectral/eigen_matrix.h"
// Only now.
#include <Eigen/SVD>
#include <cmath>
#include <limits>
#include <vector>

#include "cpu/linalg/householder.h"
#include "ops/linalg/spectral/spectral.h"

namespace capstan {
namespace {

using cpu::Matrix;

// Jacobi's method takes fewer columns than this.
constexpr int64_t kFewestBidiagonalised = 16;
// A matrix that is so many times taller than wide is made square first.
constexpr int64_t kTallness = 4;

template <typename T>
void DecomposeByJacobi(Block<T> square, Block<T> values, Block<T> u, Block<T> v) {
  const Eigen::JacobiSVD<EigenMatrix<T>, Eigen::NoQRPreconditioner> svd(
      EigenCopyOf(square), u.empty() ? 0 : Eigen::ComputeFullU | Eigen::ComputeFullV);
  for (int64_t j = 0; j < square.rows; ++j) values(0, j) = svd.singularValues()[j];
  if (u.empty()) return;
  CopyBlock(BlockOf(svd.matrixU()), u);
  CopyBlock(BlockOf(svd.matrixV()), v);
}

// A pivoted QR makes it square: of the adjoint, if it is wide.
template <typename T>
void DecomposeByQrAndJacobi(Block<T> matrix, Block<T> values, Block<T> u, Block<T> v) {
  const bool wide = matrix.rows < matrix.columns;
  const cpu::Qr<T> qr(wide ? matrix.Adjoint() : matrix, true);
  const Block<T> r = qr.r().Part(0, 0, values.columns, values.columns);
  const int64_t size = u.empty() ? 0 : values.columns;
  const Matrix<T> left(size, size);
  const Matrix<T> right(size, size);
  DecomposeByJacobi<T>(wide ? r.Adjoint() : r, values, left, right);
  qr.q().Expand(wide ? v : u, wide ? right : left);
  for (int64_t i = 0; i < size; ++i) {
    std::copy_n((wide ? left : right).Row(i), size, (wide ? u : v).Row(qr.source_of(i)));
  }
}

// Golub and Kahan's QR steps on a real upper bidiagonal matrix. The singular vectors are the rows
// of `left` and `right`, which may have no columns.
class BidiagonalIteration {
 public:
  BidiagonalIteration(Block<double> bidiagonal, Block<double> left, Block<double> right)
      : d_(bidiagonal.rows),
        e_(bidiagonal.rows),
        left_(left),
        right_(right),
        negligible_(std::numeric_limits<double>::epsilon() * LargestPart(bidiagonal)) {
    for (int64_t i = 0; i < bidiagonal.rows; ++i) {
      d_[i] = bidiagonal(i, i);
      if (i > 0) e_[i - 1] = bidiagonal(i - 1, i);
    }
    SetIdentity(left);
    SetIdentity(right);
  }

  bool Run(Block<double> values) {
    int64_t steps_left = 60 * values.columns;
    for (int64_t last = values.columns - 1; last > 0;) {
      int64_t first = last;
      while (first > 0 && std::abs(e_[first - 1]) > negligible_) --first;
      if (first > 0) e_[first - 1] = 0;
      if (first == last) {
        --last;
        continue;
      }
      if (--steps_left < 0) return false;
      int64_t zero = first;
      while (zero < last && std::abs(d_[zero]) > negligible_) ++zero;
      zero < last ? ClearRow(zero, last) : Step(first, last);
    }
    Sort(values);
    return true;
  }

 private:
  struct Rotation {
    double c;
    double s;
    double length;
  };

  // The rotation that turns (x, y) to (length, 0), applied to rows i and j of `vectors`.
  Rotation Rotate(double x, double y, Block<double> vectors, int64_t i, int64_t j) const {
    const double length = std::hypot(x, y);
    if (length < std::numeric_limits<double>::min()) return {1, 0, x};
    loops_.rotate(vectors.Row(i), vectors.Row(j), vectors.columns, x / length, y / length);
    return {x / length, y / length, length};
  }

  // With a zero on the diagonal, the rest of its row can be rotated away.
  void ClearRow(int64_t row, int64_t last) {
    d_[row] = 0;
    double bulge = std::exchange(e_[row], 0);
    for (int64_t i = row + 1; i <= last; ++i) {
      const auto [c, s, length] = Rotate(d_[i], bulge, left_, i, row);
      d_[i] = length;
      bulge = -s * e_[i];
      e_[i] *= c;
    }
  }

  // Wilkinson's, from the last two rows and columns of the matrix's square.
  double Shift(int64_t first, int64_t last) const {
    const double above = last - 1 > first ? e_[last - 2] : 0;
    const double corner = d_[last] * d_[last] + e_[last - 1] * e_[last - 1];
    const double half_gap = (d_[last - 1] * d_[last - 1] + above * above - corner) / 2;
    const double link = d_[last - 1] * e_[last - 1];
    return corner - link * link / (half_gap + std::copysign(std::hypot(half_gap, link), half_gap));
  }

  void Step(int64_t first, int64_t last) {
    double kept = d_[first] * d_[first] - Shift(first, last);
    double bulge = d_[first] * e_[first];
    for (int64_t k = first; k < last; ++k) {
      const Rotation right = Rotate(kept, bulge, right_, k, k + 1);
      if (k > first) e_[k - 1] = right.length;
      const double beside = right.c * e_[k] - right.s * d_[k];
      const double next = right.c * d_[k + 1];
      const Rotation left =
          Rotate(right.c * d_[k] + right.s * e_[k], right.s * d_[k + 1], left_, k, k + 1);
      d_[k] = left.length;
      d_[k + 1] = left.c * next - left.s * beside;
      kept = left.c * beside + left.s * next;
      bulge = left.s * e_[k + 1];
      e_[k + 1] *= left.c;
    }
    e_[last - 1] = kept;
  }

  void Sort(Block<double> values) {
    const int64_t length = left_.columns;
    for (int64_t j = 0; j < values.columns; ++j) {
      const auto magnitude = [](double x) { return std::abs(x); };
      const int64_t k =
          std::ranges::max_element(d_.begin() + j, d_.end(), {}, magnitude) - d_.begin();
      std::swap(d_[j], d_[k]);
      values(0, j) = std::abs(d_[j]);
      if (length == 0) continue;
      // Divide and conquer leaves each left vector negative where it first split the matrix.
      const double sign = left_(k, length / 2) > 0 ? -1 : 1;
      for (int64_t i = 0; i < length; ++i) {
        std::swap(left_(j, i), left_(k, i));
        std::swap(right_(j, i), right_(k, i));
        left_(j, i) *= sign;
        right_(j, i) *= d_[j] < 0 ? -sign : sign;
      }
    }
  }

  std::vector<double> d_;
  std::vector<double> e_;  // With a last element of zero.
  const Block<double> left_;
  const Block<double> right_;
  const double negligible_;
  const cpu::RowLoops<double> loops_ = cpu::RowLoops<double>::Best();
};

template <typename T>
bool DecomposeTall(Block<T> matrix, Block<T> values, Block<T> u, Block<T> v) {
  const int64_t count = matrix.columns;
  const int64_t size = u.empty() ? 0 : count;
  const Matrix<T> inner(size, size);
  if (matrix.rows / kTallness > count) {
    const cpu::Qr<T> qr(matrix);
    if (!DecomposeTall<T>(qr.r().Part(0, 0, count, count), values, inner, v)) return false;
    qr.q().Expand(u, inner);
    return true;
  }
  const cpu::Bidiagonal<T> reduced(matrix);
  const Matrix<double> bidiagonal(count, count);
  FillBlock<double>(bidiagonal, 0);
  for (int64_t i = 0; i < count; ++i) {
    bidiagonal(i, i) = reduced.diagonal(i);
    if (i > 0) bidiagonal(i - 1, i) = reduced.superdiagonal(i - 1);
  }
  const Matrix<double> real_values(1, count);
  const Matrix<double> left(count, size);
  const Matrix<double> right(count, size);
  const bool small = count < kFewestBidiagonalised;
  if (small) {
    DecomposeByQrAndJacobi<double>(bidiagonal.Transposed(), real_values, right, left);
  } else if (!BidiagonalIteration(bidiagonal, left, right).Run(real_values)) {
    return false;
  }
  ConvertBlock(real_values, values);
  if (u.empty()) return true;
  ConvertBlock(small ? Block<double>(left) : left.Transposed(), inner);
  reduced.u().Expand(u, inner);
  ConvertBlock(small ? Block<double>(right) : right.Transposed(), inner);
  const Matrix<T> outer(count, count);
  reduced.ExpandV(outer);
  SetProduct<T>(v, outer, inner);
  return true;
}

}  // namespace

template <typename T>
bool FindSingularVectors(Block<T> matrix, Block<T> values, Block<T> u, Block<T> v) {
  const double factor = NormalisingFactor(matrix);
  if (std::isnan(factor)) return false;
  const Matrix<T> scaled(matrix);
  ScaleBlock(scaled, factor);
  if (matrix.columns >= kFewestBidiagonalised) {
    const bool wide = matrix.rows < matrix.columns;
    if (!DecomposeTall<T>(wide ? scaled.Adjoint() : Block<T>(scaled), values, wide ? v : u,
                          wide ? u : v)) {
      return false;
    }
  } else if (matrix.rows == matrix.columns) {
    DecomposeByJacobi<T>(scaled, values, u, v);
  } else {
    DecomposeByQrAndJacobi<T>(scaled, values, u, v);
  }
  ScaleBlock(values, 1 / factor);
  return true;
}

template bool FindSingularVectors(Block<double>, Block<double>, Block<double>, Block<double>);
template bool FindSingularVectors(Block<Complex128>, Block<Complex128>, Block<Complex128>,
                                  Block<Complex128>);

}  // namespace capstan
