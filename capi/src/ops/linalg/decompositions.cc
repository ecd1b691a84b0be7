#include "ops/linalg/decompositions.h"

// Threads are ours to manage, and a host's thread may have a small stack.
#define EIGEN_DONT_PARALLELIZE
#define EIGEN_STACK_ALLOCATION_LIMIT 16384

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "cpu/gemm/matmul.h"

// Each algorithm works by halves, so that nearly all the work is our own matrix products. Eigen's
// are compiled for the oldest processors, and take one thread.

namespace capstan {
namespace {

// Below these, halving costs more than it saves.
constexpr int64_t kSmallestHalvedRoot = 64;
constexpr int64_t kNarrowestHalvedPanel = 16;
constexpr int64_t kLeastHalvedSubstitution = 2048;

// A matrix from some corner on. Only one whose rows are contiguous is written.
template <typename T>
struct Block {
  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  T Read(int64_t i, int64_t j) const {
    return conjugate ? Eigen::numext::conj((*this)(i, j)) : (*this)(i, j);
  }
  Block From(int64_t i, int64_t j) const {
    return {&(*this)(i, j), row_stride, column_stride, conjugate};
  }
  Block Adjoint() const { return {data, column_stride, row_stride, !conjugate}; }

  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;
  bool conjugate = false;
};

template <typename T>
Block<T> Square(const T* matrix, int64_t size, bool adjoint) {
  const Block<T> block = {const_cast<T*>(matrix), size};
  return adjoint ? block.Adjoint() : block;
}

template <typename T>
void SubtractMultiple(T* row, T factor, const T* other, int64_t count) {
  for (int64_t j = 0; j < count; ++j) row[j] -= factor * other[j];
}

// c[rows, columns] -= a[rows, depth] * b[depth, columns]
template <typename T>
void SubtractProduct(Block<T> c, Block<T> a, Block<T> b, int64_t rows, int64_t columns,
                     int64_t depth) {
  const Scratch<T> negated(depth * columns);
  for (int64_t k = 0; k < depth; ++k) {
    std::transform(&b(k, 0), &b(k, 0) + columns, &negated[k * columns], std::negate());
  }
  cpu::MatMul({.dtype = kDTypeOf<T>,
               .rows = rows,
               .columns = columns,
               .depth = depth,
               .a = {a.data, a.row_stride, a.column_stride, a.conjugate},
               .b = {negated.data(), columns},
               .c = c.data,
               .c_stride = c.row_stride,
               .accumulate = true});
}

enum class Triangle : uint8_t { kUpper, kLower, kLowerWithUnitDiagonal };

template <typename T>
void SubstituteByRows(Block<T> matrix, Triangle triangle, int64_t size, Block<T> sides,
                      int64_t columns) {
  const auto row_at = [&](int64_t turn) {
    return triangle == Triangle::kUpper ? size - 1 - turn : turn;
  };
  for (int64_t turn = 0; turn < size; ++turn) {
    const int64_t i = row_at(turn);
    T* const row = &sides(i, 0);
    for (int64_t done = 0; done < turn; ++done) {
      SubtractMultiple(row, matrix.Read(i, row_at(done)), &sides(row_at(done), 0), columns);
    }
    if (triangle == Triangle::kLowerWithUnitDiagonal) continue;
    const T factor = 1.0 / matrix.Read(i, i);
    for (int64_t j = 0; j < columns; ++j) row[j] *= factor;
  }
}

template <typename T>
void Substitute(Block<T> matrix, Triangle triangle, int64_t size, Block<T> sides, int64_t columns) {
  if (size == 1 || size * size * columns < kLeastHalvedSubstitution) {
    return SubstituteByRows(matrix, triangle, size, sides, columns);
  }
  const int64_t half = size / 2;
  const int64_t first = triangle == Triangle::kUpper ? size - half : 0;
  const int64_t rest = triangle == Triangle::kUpper ? 0 : half;
  Substitute(matrix.From(first, first), triangle, half, sides.From(first, 0), columns);
  SubtractProduct(sides.From(rest, 0), matrix.From(rest, first), sides.From(first, 0), size - half,
                  columns, half);
  Substitute(matrix.From(rest, rest), triangle, size - half, sides.From(rest, 0), columns);
}

// Replaces the upper triangle by the U for which the matrix is U* U. False if there is none.
template <typename T>
bool FindUpperRoot(Block<T> matrix, int64_t size) {
  if (size < kSmallestHalvedRoot) {
    // Eigen goes by columns, so it sees the lower triangle of the transpose.
    using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
    Eigen::Map<Matrix, 0, Eigen::OuterStride<>> view(matrix.data, size, size, matrix.row_stride);
    return Eigen::LLT<Eigen::Ref<Matrix>>(view).info() == Eigen::Success;
  }
  const int64_t half = size / 2;
  const int64_t rest = size - half;
  if (!FindUpperRoot(matrix, half)) return false;
  const Block<T> corner = matrix.From(0, half);
  Substitute(matrix.Adjoint(), Triangle::kLower, half, corner, rest);
  SubtractProduct(matrix.From(half, half), corner.Adjoint(), corner, rest, rest, half);
  return FindUpperRoot(matrix.From(half, half), rest);
}

// L and U in one matrix, with partial pivoting.
template <typename T>
class Lu {
 public:
  Lu(Block<T> matrix, int64_t size) : size_(size), storage_(size * size), order_(size) {
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j) factors_(i, j) = matrix.Read(i, j);
    }
    std::iota(order_.begin(), order_.end(), 0);
    Factor(0, size);
  }

  Block<T> factors() const { return factors_; }
  // The row of the matrix that became row i.
  int64_t source_of(int64_t i) const { return order_[i]; }
  double parity() const { return parity_; }

 private:
  void Factor(int64_t begin, int64_t end) {
    if (end - begin <= kNarrowestHalvedPanel) {
      for (int64_t j = begin; j < end; ++j) Eliminate(j, end);
      return;
    }
    const int64_t middle = std::midpoint(begin, end);
    const Block<T> corner = factors_.From(begin, middle);
    Factor(begin, middle);
    Substitute(factors_.From(begin, begin), Triangle::kLowerWithUnitDiagonal, middle - begin,
               corner, end - middle);
    SubtractProduct(factors_.From(middle, middle), factors_.From(middle, begin), corner,
                    size_ - middle, end - middle, middle - begin);
    Factor(middle, end);
  }

  // Clears column j below the diagonal, and updates the columns from there to `end`.
  void Eliminate(int64_t j, int64_t end) {
    int64_t best = j;
    double largest = std::abs(factors_(j, j));
    for (int64_t i = j + 1; i < size_; ++i) {
      const double magnitude = std::abs(factors_(i, j));
      if (magnitude > largest) std::tie(best, largest) = std::pair(i, magnitude);
    }
    if (best != j) {
      std::swap_ranges(&factors_(j, 0), &factors_(j, 0) + size_, &factors_(best, 0));
      std::swap(order_[j], order_[best]);
      parity_ = -parity_;
    }
    const T* const pivot = &factors_(j, j);
    if (*pivot == T{0}) return;
    for (int64_t i = j + 1; i < size_; ++i) {
      T* const row = &factors_(i, j);
      *row /= *pivot;
      SubtractMultiple(row + 1, *row, pivot + 1, end - j - 1);
    }
  }

  const int64_t size_;
  const Scratch<T> storage_;
  const Block<T> factors_ = {storage_.data(), size_};
  std::vector<int64_t> order_;
  double parity_ = 1;
};

}  // namespace

template <typename T>
void Decompositions<T>::Cholesky(const T* matrix, int64_t size, T* root) {
  const Block<T> out = {root, size};
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < size; ++j) out(i, j) = j < i ? T{0} : matrix[j * size + i];
  }
  if (!FindUpperRoot(out, size)) {
    std::fill_n(root, size * size, T{std::numeric_limits<double>::quiet_NaN()});
    return;
  }
  for (int64_t i = 0; i < size; ++i) {
    for (int64_t j = 0; j < i; ++j) out(i, j) = std::exchange(out(j, i), T{0});
  }
}

template <typename T>
Determinant<T> Decompositions<T>::DeterminantOf(const T* matrix, int64_t size) {
  const Lu<T> lu(Square(matrix, size, false), size);
  Determinant<T> result = {lu.parity(), lu.parity(), 0};
  bool stayed_in_range = true;
  for (int64_t i = 0; i < size; ++i) {
    const T pivot = lu.factors()(i, i);
    result.value *= pivot;
    result.sign *= pivot == T{0} ? pivot : pivot / std::abs(pivot);
    result.log_magnitude += std::log(std::abs(pivot));
    stayed_in_range &= std::isnormal(std::abs(result.value));
  }
  if (!stayed_in_range) result.value = result.sign * std::exp(result.log_magnitude);
  return result;
}

template <typename T>
bool Decompositions<T>::Solve(const T* matrix, int64_t size, bool adjoint, T* sides,
                              int64_t columns) {
  const Lu<T> lu(Square(matrix, size, adjoint), size);
  const std::vector<T> unordered(sides, sides + size * columns);
  for (int64_t i = 0; i < size; ++i) {
    if (lu.factors()(i, i) == T{0}) return false;
    std::copy_n(unordered.data() + lu.source_of(i) * columns, columns, sides + i * columns);
  }
  for (const Triangle triangle : {Triangle::kLowerWithUnitDiagonal, Triangle::kUpper}) {
    Substitute(lu.factors(), triangle, size, {sides, columns}, columns);
  }
  return true;
}

template <typename T>
void Decompositions<T>::SolveTriangular(const T* matrix, int64_t size, bool lower, bool adjoint,
                                        T* sides, int64_t columns) {
  Substitute(Square(matrix, size, adjoint), lower != adjoint ? Triangle::kLower : Triangle::kUpper,
             size, {sides, columns}, columns);
}

template struct Decompositions<double>;
template struct Decompositions<std::complex<double>>;

}  // namespace capstan
