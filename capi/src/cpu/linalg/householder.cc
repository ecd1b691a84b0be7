#include "cpu/linalg/householder.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "cpu/linalg/elimination.h"

namespace capstan::cpu {
namespace {

// So many reflections are applied at a time, as two matrix products.
constexpr int64_t kReflectionsAtOnce = 24;
// Products repay their preparation from this many vectors, of this many elements in all.
constexpr int64_t kFewestVectorsForProducts = 32;
constexpr int64_t kFewestElementsForProducts = 48 * 48;
// Below this, a number's digits begin to fall among the denormals.
template <typename T>
constexpr RealOf<T> kSmallestSafe =
    std::numeric_limits<RealOf<T>>::min() / std::numeric_limits<RealOf<T>>::epsilon();

// `squares` is the plain sum of them, which may have left the range.
template <typename T>
RealOf<T> LengthOf(T* x, int64_t count, RealOf<T> squares) {
  if (count == 0 || (squares >= kSmallestSafe<T> && std::isfinite(squares)))
    return std::sqrt(squares);
  const auto largest = static_cast<RealOf<T>>(LargestPart<T>({x, 1, count, count}));
  if (largest == 0 || !std::isfinite(largest)) return largest;
  RealOf<T> sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += std::norm(x[i] / largest);
  return largest * std::sqrt(sum);
}

template <typename T>
RealOf<T> LengthOf(const RowLoops<T>& loops, T* x, int64_t count) {
  return LengthOf(x, count, std::real(loops.dot(x, x, count)));
}

template <typename T>
void ExpandBelowFirst(const Reflectors<T>& q, Block<T> out) {
  SetIdentity(out);
  if (out.rows > 1) q.Expand(out.From(1, 1));
}

}  // namespace

template <typename T>
Reflectors<T>::Reflectors(int64_t count, int64_t length)
    : vectors_(count, length), taus_(count + 1), loops_(RowLoops<T>::Best()) {}

template <typename T>
void Reflectors<T>::Choose(int64_t j, T* x) {
  T* const v = vectors_.Row(j);
  const int64_t length = vectors_.columns;
  const T head = x[j];
  const RealOf<T> tail = LengthOf(loops_, x + j + 1, length - j - 1);
  std::fill_n(v, length, T{0});
  std::swap_ranges(x + j + 1, x + length, v + j + 1);
  v[j] = 1;
  if (tail <= kSmallestSafe<T> && std::abs(std::imag(head)) <= kSmallestSafe<T>) {
    taus_[j] = 0;
    x[j] = std::real(head);
    return;
  }
  T parts[] = {head, tail};
  const RealOf<T> norm = LengthOf(parts, 2, std::norm(head) + tail * tail);
  const RealOf<T> beta = std::real(head) >= 0 ? -norm : norm;
  loops_.divide(v + j + 1, length - j - 1, head - beta);
  taus_[j] = Conjugate((beta - head) / beta);
  x[j] = beta;
}

template <typename T>
void Reflectors<T>::Apply(int64_t begin, int64_t end, Block<T> vectors) const {
  for (int64_t first = begin; first < end; first += kReflectionsAtOnce) {
    Reflect(first, std::min(first + kReflectionsAtOnce, end), false, vectors);
  }
}

template <typename T>
void Reflectors<T>::Reflect(int64_t begin, int64_t end, bool inverse, Block<T> vectors) const {
  if (vectors.empty()) return;
  if (end - begin >= kReflectionsAtOnce / 3 && vectors.rows >= kFewestVectorsForProducts &&
      vectors.rows * (vectors.columns - begin) >= kFewestElementsForProducts) {
    return ReflectAsProducts(begin, end, inverse, vectors.From(0, begin));
  }
  for (int64_t turn = begin; turn < end; ++turn) {
    const int64_t j = inverse ? begin + end - 1 - turn : turn;
    if (taus_[j] == T{0}) continue;
    loops_.reflect(&vectors_(j, j), inverse ? Conjugate(taus_[j]) : taus_[j], vectors.From(0, j));
  }
}

// Each x loses y(j) v(j) for every j, where y(j) = tau(j) (v(j)* x - the sum of y(k) v(j)* v(k)
// over the earlier k). That recurrence is a triangular solve.
template <typename T>
void Reflectors<T>::ReflectAsProducts(int64_t begin, int64_t end, bool inverse,
                                      Block<T> vectors) const {
  const int64_t count = end - begin;
  const Block<T> v = vectors_.Part(begin, begin, count, vectors.columns);
  const Matrix<T> adjoint(v.Adjoint());
  const Matrix<T> overlaps(count, count);
  SetProduct<T>(overlaps, v, adjoint);
  const Matrix<T> weights(count, count);
  FillBlock<T>(weights, 0);
  for (int64_t turn = 0; turn < count; ++turn) {
    const int64_t j = inverse ? count - 1 - turn : turn;
    const int64_t first = inverse ? j + 1 : 0;
    weights(j, j) = 1;
    if (turn > 0) {
      loops_.subtract(weights.Row(j), &overlaps(first, j), overlaps.row_stride,
                      weights.Part(first, 0, turn, count));
    }
    const T tau = inverse ? Conjugate(taus_[begin + j]) : taus_[begin + j];
    for (int64_t k = 0; k < count; ++k) weights(j, k) *= tau;
  }
  const Matrix<T> dots(vectors.rows, count);
  const Matrix<T> amounts(vectors.rows, count);
  SetProduct<T>(dots, vectors, adjoint);
  SetProduct<T>(amounts, dots, weights.Transposed());
  SubtractProduct<T>(vectors, amounts, v);
}

template <typename T>
void Reflectors<T>::ApplyAcross(int64_t j, Block<T> columns) const {
  if (taus_[j] == T{0} || columns.empty()) return;
  const Matrix<T> negated_image(1, columns.columns);
  FillBlock<T>(negated_image, 0);
  loops_.subtract(negated_image.data, &vectors_(j, j), 1, columns.From(j, 0));
  for (int64_t k = j; k < columns.rows; ++k) {
    const T factor = -Conjugate(taus_[j] * vectors_(j, k));
    loops_.subtract(columns.Row(k), &factor, 1, negated_image);
  }
}

template <typename T>
void Reflectors<T>::Expand(Block<T> out, Block<T> corner) const {
  if (out.empty()) return;
  const Matrix<T> columns(out.columns, out.rows);
  SetIdentity<T>(columns);
  CopyBlock(corner.Transposed(), columns.Part(0, 0, corner.columns, corner.rows));
  for (int64_t end = vectors_.rows; end > 0;) {
    const int64_t begin = (end - 1) / kReflectionsAtOnce * kReflectionsAtOnce;
    // H(j) does nothing to the identity's columns before j.
    if (!corner.empty() || columns.rows - end >= kFewestVectorsForProducts) {
      Reflect(begin, end, true, columns.From(corner.empty() ? begin : 0, 0));
    } else {
      for (int64_t j = end - 1; j >= begin; --j) Reflect(j, j + 1, true, columns.From(j, 0));
    }
    end = begin;
  }
  CopyBlock(columns.Transposed(), out);
}

template <typename T>
Qr<T>::Qr(Block<T> matrix, bool pivoting)
    : columns_(matrix.Transposed()),
      order_(matrix.columns + 1),
      q_(std::min(matrix.rows, matrix.columns), matrix.rows) {
  std::iota(order_.data(), order_.data() + matrix.columns, 0);
  const int64_t count = std::min(matrix.rows, matrix.columns);
  const int64_t step = pivoting ? 1 : kReflectionsAtOnce;
  for (int64_t begin = 0; begin < count; begin += step) {
    const int64_t end = std::min(begin + step, count);
    if (pivoting) BringLongestTo(begin);
    Factor(begin, end);
    q_.Apply(begin, end, columns_.From(end, 0));
  }
}

template <typename T>
void Qr<T>::Factor(int64_t begin, int64_t end) {
  for (int64_t j = begin; j < end; ++j) {
    q_.Choose(j, columns_.Row(j));
    q_.Apply(j, j + 1, columns_.Part(j + 1, 0, end - j - 1, columns_.columns));
  }
}

template <typename T>
void Qr<T>::BringLongestTo(int64_t j) {
  const auto loops = RowLoops<T>::Best();
  int64_t best = j;
  double longest = 0;
  for (int64_t k = j; k < columns_.rows; ++k) {
    const double length = LengthOf(loops, &columns_(k, j), columns_.columns - j);
    if (length > longest) {
      best = k;
      longest = length;
    }
  }
  if (best == j) return;
  std::swap_ranges(columns_.Row(j), columns_.Row(j) + columns_.columns, columns_.Row(best));
  std::swap(order_[j], order_[best]);
}

template <typename T>
Hessenberg<T>::Hessenberg(Block<T> matrix)
    : columns_(matrix.Transposed()), q_(matrix.rows - 1, matrix.rows - 1) {
  for (int64_t j = 0; j + 1 < matrix.rows; ++j) {
    q_.Choose(j, &columns_(j, 1));
    q_.Apply(j, j + 1, columns_.From(j + 1, 1));
    q_.ApplyAcross(j, columns_.From(1, 0));
  }
}

template <typename T>
void Hessenberg<T>::ExpandQ(Block<T> out) const {
  ExpandBelowFirst(q_, out);
}

template <typename T>
Bidiagonal<T>::Bidiagonal(Block<T> matrix)
    : columns_(matrix.Transposed()),
      u_(matrix.columns, matrix.rows),
      v_(matrix.columns - 1, matrix.columns - 1) {
  const Scratch<T> row(matrix.columns);
  for (int64_t j = 0; j < matrix.columns; ++j) {
    u_.Choose(j, columns_.Row(j));
    if (j + 1 == matrix.columns) break;
    u_.Apply(j, j + 1, columns_.From(j + 1, 0));
    for (int64_t k = j + 1; k < matrix.columns; ++k) row[k - 1] = Conjugate(columns_(k, j));
    v_.Choose(j, row.data());
    columns_(j + 1, j) = row[j];
    v_.ApplyAcross(j, columns_.From(1, j + 1));
  }
}

template <typename T>
void Bidiagonal<T>::ExpandV(Block<T> out) const {
  ExpandBelowFirst(v_, out);
}

// The rows of R that count are S* Z*, from a second QR, and the solution lies in the span of Z.
template <typename T>
void SolveLeastSquares(Block<T> matrix, Block<T> sides, double tolerance, Block<T> solution) {
  const Qr<T> qr(matrix, true);
  const Block<T> r = qr.r();
  int64_t rank = 0;
  while (rank < std::min(r.rows, r.columns) &&
         std::abs(r(rank, rank)) > tolerance * std::abs(r(0, 0))) {
    ++rank;
  }
  const Matrix<T> rotated(sides.Transposed());
  qr.q().Apply(0, rank, rotated);
  const Matrix<T> reduced(rotated.Part(0, 0, rotated.rows, rank).Transposed());
  const Matrix<T> unordered(solution.rows, solution.columns);
  if (rank == r.columns) {
    SolveTriangular<T>(r.Part(0, 0, rank, rank), Triangle::kUpper, reduced);
    CopyBlock<T>(reduced, unordered);
  } else {
    const Qr<T> second(r.Part(0, 0, rank, r.columns).Adjoint());
    SolveTriangular<T>(second.r().Part(0, 0, rank, rank).Adjoint(), Triangle::kLower, reduced);
    const Matrix<T> z(r.columns, rank);
    second.q().Expand(z);
    SetProduct<T>(unordered, z, reduced);
  }
  for (int64_t i = 0; i < solution.rows; ++i) {
    std::copy_n(unordered.Row(i), solution.columns, solution.Row(qr.source_of(i)));
  }
}

template class Reflectors<float>;
template class Reflectors<double>;
template class Reflectors<Complex128>;
template class Qr<float>;
template class Qr<double>;
template class Qr<Complex128>;
template class Hessenberg<double>;
template class Hessenberg<Complex128>;
template class Bidiagonal<double>;
template class Bidiagonal<Complex128>;
template void SolveLeastSquares(Block<double>, Block<double>, double, Block<double>);
template void SolveLeastSquares(Block<Complex128>, Block<Complex128>, double, Block<Complex128>);

}  // namespace capstan::cpu
