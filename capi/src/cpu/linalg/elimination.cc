#include "cpu/linalg/elimination.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "cpu/threads/parallel.h"

// Each algorithm works by blocks, so that nearly all the work is in matrix products.

namespace capstan::cpu {
namespace {

// Up to these, the row loops are faster than products.
constexpr int64_t kLargestUnsplitTriangle = 32;
constexpr int64_t kWidestPanel = 16;
constexpr int64_t kLargestPanelOfAnyWidth = 48 * 48;
// Up to this size, plain loops are faster still.
constexpr int64_t kLargestTiny = 10;
constexpr int64_t kCholeskyBand = 24;
// Fewer right-hand sides than this cannot fill a vector.
constexpr int64_t kFewestSolvedTogether = 4;

// About half, and a whole number of the products' tiles.
int64_t FirstHalfOf(int64_t size) { return size < 48 ? size / 16 * 8 : (size + 24) / 48 * 24; }

template <typename T>
void SubstituteByRows(const RowLoops<T>& loops, Block<T> matrix, Triangle triangle,
                      Block<T> sides) {
  for (int64_t done = 0; done < matrix.rows; ++done) {
    const int64_t i = triangle == Triangle::kUpper ? matrix.rows - 1 - done : done;
    if (done > 0) {
      const int64_t first = triangle == Triangle::kUpper ? i + 1 : 0;
      loops.subtract(sides.Row(i), &matrix(i, first), matrix.column_stride,
                     sides.Part(first, 0, done, sides.columns));
    }
    if (triangle != Triangle::kLowerWithUnitDiagonal) {
      loops.divide(sides.Row(i), sides.columns, matrix(i, i));
    }
  }
}

// For one contiguous right-hand side. The vectors run along the matrix, whichever way it lies.
template <typename T>
void SubstituteAlongMatrix(const RowLoops<T>& loops, Block<T> matrix, Triangle triangle, T* x) {
  const bool upper = triangle == Triangle::kUpper;
  for (int64_t done = 0; done < matrix.rows; ++done) {
    const int64_t left = matrix.rows - 1 - done;
    const int64_t i = upper ? left : done;
    if (matrix.column_stride == 1) {
      const int64_t first = upper ? i + 1 : 0;
      x[i] -= loops.dot(matrix.Row(i) + first, x + first, done);
    }
    if (triangle != Triangle::kLowerWithUnitDiagonal) x[i] /= matrix(i, i);
    if (matrix.column_stride != 1) {
      const int64_t first = upper ? 0 : i + 1;
      loops.subtract(x + first, x + i, 1, matrix.Transposed().Part(i, first, 1, left));
    }
  }
}

template <typename T>
void Substitute(const RowLoops<T>& loops, Block<T> matrix, Triangle triangle, Block<T> sides) {
  if (matrix.rows <= kLargestUnsplitTriangle) {
    return SubstituteByRows(loops, matrix, triangle, sides);
  }
  const int64_t top = FirstHalfOf(matrix.rows);
  const bool upper = triangle == Triangle::kUpper;
  const int64_t first = upper ? top : 0;
  const int64_t second = upper ? 0 : top;
  const int64_t size = upper ? matrix.rows - top : top;
  const int64_t rest = matrix.rows - size;
  const Block<T> solved = sides.Part(first, 0, size, sides.columns);
  const Block<T> unsolved = sides.Part(second, 0, rest, sides.columns);
  Substitute(loops, matrix.Part(first, first, size, size), triangle, solved);
  SubtractProduct(unsolved, matrix.Part(second, first, rest, size), solved);
  Substitute(loops, matrix.Part(second, second, rest, rest), triangle, unsolved);
}

// Calls solve(first, count) on strips of the right-hand sides, one for each thread that pays.
template <typename Solve>
void ForEachStrip(int64_t size, int64_t columns, const Solve& solve) {
  constexpr int64_t kGrain = 8;
  constexpr int64_t kNarrowestStrip = 32;
  if (size <= kLargestUnsplitTriangle) return solve(0, columns);
  const int64_t strips = std::clamp<int64_t>(columns / kNarrowestStrip, 1, ThreadsAvailable());
  const int64_t width = CeilDivide(CeilDivide(columns, strips), kGrain) * kGrain;
  ParallelFor(CeilDivide(columns, width), size * size / 8 * width, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) solve(i * width, std::min(width, columns - i * width));
  });
}

template <typename T>
bool FindTinyCholeskyRoot(Block<T> matrix, Block<T> root) {
  for (int64_t j = 0; j < root.rows; ++j) {
    T* const pivot_row = root.Row(j);
    const auto reduced = [&](int64_t i) {
      T sum = matrix(i, j);
      for (int64_t k = 0; k < j; ++k) {
        const T product = root.Row(i)[k] * Conjugate(pivot_row[k]);
        sum -= product;
      }
      return sum;
    };
    const double square = std::real(reduced(j));
    if (square <= 0) return false;
    const double pivot = std::sqrt(square);
    pivot_row[j] = pivot;
    for (int64_t i = j + 1; i < root.rows; ++i) {
      root.Row(i)[j] = reduced(i) / pivot;
      pivot_row[i] = 0;
    }
  }
  return true;
}

// The place of the first of the largest.
template <typename T>
int64_t FindPivot(const T* column, int64_t stride, int64_t count) {
  int64_t best = 0;
  double largest = std::abs(*column);
  for (int64_t i = 1; i < count; ++i) {
    const double magnitude = std::abs(column[i * stride]);
    best = magnitude > largest ? i : best;
    largest = magnitude > largest ? magnitude : largest;
  }
  return best;
}

}  // namespace

template <typename T>
void SolveTriangular(Block<T> matrix, Triangle triangle, Block<T> sides) {
  if (sides.empty()) return;
  const auto loops = RowLoops<T>::Best();
  if constexpr (kIsComplex<T>) {
    if (matrix.conjugate) return SolveTriangular<T>(Matrix<T>(matrix), triangle, sides);
  } else if (sides.columns < kFewestSolvedTogether && matrix.rows > kWidestPanel) {
    const Matrix<T> columns(sides.Transposed());
    for (int64_t j = 0; j < columns.rows; ++j) {
      SubstituteAlongMatrix(loops, matrix, triangle, columns.Row(j));
    }
    return CopyBlock(columns.Transposed(), sides);
  }
  ForEachStrip(sides.rows, sides.columns, [&](int64_t first, int64_t count) {
    Substitute(loops, matrix, triangle, sides.Part(0, first, sides.rows, count));
  });
}

// The upper triangle holds L* meanwhile, so that both factors of each product lie in rows.
template <typename T>
bool FindCholeskyRoot(Block<T> matrix, Block<T> root) {
  const int64_t size = matrix.rows;
  if (size <= kLargestTiny) return FindTinyCholeskyRoot(matrix, root);
  const auto loops = RowLoops<T>::Best();
  for (int64_t top = 0, height = 0; top < size; top += height) {
    height = size - top <= kLargestUnsplitTriangle ? size - top : kCholeskyBand;
    const Block<T> band = root.Part(top, top, height, size - top);
    CopyBlock(matrix.Part(top, top, band.columns, height).Adjoint(), band);
    SubtractProduct(band, root.Part(top, 0, height, top), root.Part(0, top, top, band.columns));
    for (int64_t i = 0; i < height; ++i) {
      T* const row = &band(i, i);
      loops.subtract(row, band.Row(i), 1, band.Part(0, i, i, band.columns - i));
      if (std::real(*row) <= 0) return false;
      *row = std::sqrt(std::real(*row));
      loops.divide(row + 1, band.columns - i - 1, *row);
      for (int64_t j = i + 1; j < height; ++j) band(j, i) = Conjugate(band(i, j));
    }
    if (height == band.columns) break;
    CopyBlock(band.From(0, height).Adjoint(),
              root.Part(top + height, top, band.columns - height, height));
  }
  for (int64_t i = 0; i < size; ++i) std::fill(root.Row(i) + i + 1, root.Row(i) + size, T{0});
  return true;
}

template <typename T>
Lu<T>::Lu(Block<T> matrix)
    : factors_(matrix), order_(matrix.rows + 1), loops_(RowLoops<T>::Best()) {
  std::iota(order_.data(), order_.data() + matrix.rows, 0);
  matrix.rows <= kLargestTiny ? FactorTiny() : Factor(0, matrix.rows);
}

template <typename T>
void Lu<T>::Exchange(int64_t i, int64_t j) {
  std::swap_ranges(factors_.Row(i), factors_.Row(i) + factors_.columns, factors_.Row(j));
  std::swap(order_[i], order_[j]);
  parity_ = -parity_;
}

// No product is fused with its subtraction, so that [[1, 2], [3, 6]] ends in an exact zero.
template <typename T>
void Lu<T>::FactorTiny() {
  const int64_t size = factors_.rows;
  for (int64_t j = 0; j < size; ++j) {
    const T* const pivot_row = factors_.Row(j);
    const int64_t best = j + FindPivot(pivot_row + j, factors_.row_stride, size - j);
    if (best != j) Exchange(j, best);
    const T pivot = pivot_row[j];
    singular_ |= pivot == T{0};
    for (int64_t i = j + 1; i < size && pivot != T{0}; ++i) {
      T* const row = factors_.Row(i);
      const T factor = row[j] /= pivot;
      for (int64_t k = j + 1; k < size; ++k) {
        const T product = factor * pivot_row[k];
        row[k] -= product;
      }
    }
  }
}

template <typename T>
void Lu<T>::Factor(int64_t begin, int64_t end) {
  const Block<T> rest = factors_.Part(begin, begin, factors_.rows - begin, end - begin);
  if (rest.columns <= kWidestPanel || rest.rows * rest.columns <= kLargestPanelOfAnyWidth) {
    return FactorPanel(begin, end);
  }
  const int64_t half = FirstHalfOf(rest.columns);
  const Block<T> corner = rest.Part(0, half, half, rest.columns - half);
  Factor(begin, begin + half);
  SolveTriangular(rest.Part(0, 0, half, half), Triangle::kLowerWithUnitDiagonal, corner);
  SubtractProduct(rest.From(half, half), rest.Part(half, 0, rest.rows - half, half), corner);
  Factor(begin + half, end);
}

// Crout's order: a column of L, and then a row of U. A transposed copy of L puts both in rows.
template <typename T>
void Lu<T>::FactorPanel(int64_t begin, int64_t end) {
  const Block<T> panel = factors_.Part(begin, begin, factors_.rows - begin, end - begin);
  const Matrix<T> columns(panel.Transposed());
  for (int64_t j = 0; j < panel.columns; ++j) {
    T* const column = columns.Row(j);
    loops_.subtract(column + j, &panel(0, j), panel.row_stride,
                    columns.Part(0, j, j, panel.rows - j));
    if (const int64_t best = j + FindPivot(column + j, 1, panel.rows - j); best != j) {
      Exchange(begin + j, begin + best);
      for (int64_t k = 0; k < panel.columns; ++k)
        std::swap(columns.Row(k)[j], columns.Row(k)[best]);
    }
    if (column[j] == T{0}) {
      singular_ = true;
    } else {
      loops_.divide(column + j + 1, panel.rows - j - 1, column[j]);
    }
    T* const row = panel.Row(j);
    for (int64_t k = 0; k <= j; ++k) row[k] = columns.Row(k)[j];
    loops_.subtract(row + j + 1, row, 1, panel.Part(0, j + 1, j, panel.columns - j - 1));
  }
  if (panel.rows == panel.columns) return;
  CopyBlock(columns.From(0, panel.columns).Transposed(), panel.From(panel.columns, 0));
}

template <typename T>
T Lu<T>::ProductOfPivots() const {
  T product = parity_;
  for (int64_t i = 0; i < factors_.rows; ++i) {
    product *= factors_(i, i);
    if (!std::isnormal(std::abs(product))) return std::numeric_limits<double>::quiet_NaN();
  }
  return product;
}

template <typename T>
T Lu<T>::Determinant() const {
  if (const T product = ProductOfPivots(); !std::isnan(std::real(product))) return product;
  const auto [sign, log_magnitude] = Logarithm();
  return sign * std::exp(log_magnitude);
}

template <typename T>
LogDeterminant<T> Lu<T>::Logarithm() const {
  if (const T product = ProductOfPivots(); !std::isnan(std::real(product))) {
    return {product / std::abs(product), std::log(std::abs(product))};
  }
  LogDeterminant<T> result = {static_cast<T>(parity_), 0};
  for (int64_t i = 0; i < factors_.rows; ++i) {
    const T pivot = factors_(i, i);
    result.sign *= pivot == T{0} ? pivot : pivot / std::abs(pivot);
    result.log_magnitude += std::log(std::abs(pivot));
  }
  return result;
}

template <typename T>
void Lu<T>::Solve(Block<T> sides, Block<T> solution) const {
  for (int64_t i = 0; i < sides.rows; ++i) {
    std::copy_n(sides.Row(order_[i]), sides.columns, solution.Row(i));
  }
  SolveTriangular<T>(factors_, Triangle::kLowerWithUnitDiagonal, solution);
  SolveTriangular<T>(factors_, Triangle::kUpper, solution);
}

// The columns are put in order last, so that the first solve can skip the identity's zeros.
template <typename T>
void Lu<T>::Invert(Block<T> inverse) const {
  constexpr int64_t kStrip = 96;
  const int64_t size = factors_.rows;
  const Matrix<T> unordered(size, size);
  SetIdentity<T>(unordered);
  ParallelFor(CeilDivide(size, kStrip), size * size * 8, [&](int64_t begin, int64_t end) {
    for (int64_t first = begin * kStrip; first < std::min(size, end * kStrip); first += kStrip) {
      Substitute(loops_, factors_.From(first, first), Triangle::kLowerWithUnitDiagonal,
                 unordered.Part(first, first, size - first, std::min(kStrip, size - first)));
    }
  });
  SolveTriangular<T>(factors_, Triangle::kUpper, unordered);
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < size; ++j) inverse.Row(i)[order_[j]] = unordered.Row(i)[j];
  }
}

template void SolveTriangular(Block<float>, Triangle, Block<float>);
template void SolveTriangular(Block<double>, Triangle, Block<double>);
template void SolveTriangular(Block<Complex128>, Triangle, Block<Complex128>);
template bool FindCholeskyRoot(Block<float>, Block<float>);
template bool FindCholeskyRoot(Block<double>, Block<double>);
template bool FindCholeskyRoot(Block<Complex128>, Block<Complex128>);
template class Lu<float>;
template class Lu<double>;
template class Lu<Complex128>;

}  // namespace capstan::cpu
