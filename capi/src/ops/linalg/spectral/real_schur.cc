// Eigenvectors of a general real matrix, by Francis's double shifts. The order of the values
// follows from the choice of shifts, where Eigen's releases differ from TensorFlow's copy of it.

#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "cpu/linalg/householder.h"
#include "ops/linalg/spectral/spectral.h"

namespace capstan {
namespace {

using cpu::Matrix;

// Turns a Hessenberg matrix `t` into an upper triangular one, but for a block of 2 by 2 for each
// pair of complex values. The columns of `u`, which may have no rows, turn with it.
class FrancisIteration {
 public:
  FrancisIteration(Block<double> t, Block<double> u, double epsilon)
      : t_(t), u_(u), epsilon_(epsilon) {}

  bool Run() {
    int64_t steps_left = 60 * t_.rows;
    int steps = 0;
    for (int64_t last = t_.rows - 1; last >= 0;) {
      int64_t first = last;
      while (first > 0 && !IsSplitAbove(first)) --first;
      if (first > 0) t_(first, first - 1) = 0;
      if (last - first >= 2) {
        if (--steps_left < 0) return false;
        Step(first, last, ChooseShifts(last, steps++));
        continue;
      }
      if (first < last) SplitIfReal(first);
      for (; last >= first; --last) t_(last, last) += origin_;
      steps = 0;
    }
    return true;
  }

 private:
  // They are the eigenvalues of a matrix with this diagonal, and this product of its other two.
  struct Shifts {
    double upper;
    double lower;
    double product;
  };

  bool IsSplitAbove(int64_t i) const {
    const double neighbours = std::abs(t_(i - 1, i - 1)) + std::abs(t_(i, i));
    return std::abs(t_(i, i - 1)) <= epsilon_ * std::max(neighbours, epsilon_);
  }

  Shifts CornerAt(int64_t i) const {
    return {t_(i, i), t_(i + 1, i + 1), t_(i + 1, i) * t_(i, i + 1)};
  }

  // How far the corner's real eigenvalue nearer to `upper` is from `lower`. NaN if they are
  // complex.
  static double Spread(const Shifts& corner) {
    const double half_gap = (corner.upper - corner.lower) / 2;
    const double root = std::sqrt(half_gap * half_gap + corner.product);
    return half_gap >= 0 ? half_gap + root : half_gap - root;
  }

  void MoveOrigin(int64_t last, double by) {
    origin_ += by;
    for (int64_t i = 0; i <= last; ++i) t_(i, i) -= by;
  }

  // Those of the last corner, but for every 16th step, which breaks cycles: Moler's and Wilkinson's
  // shifts in turn.
  Shifts ChooseShifts(int64_t last, int step) {
    const Shifts corner = CornerAt(last - 1);
    if (step % 32 == 16) {
      MoveOrigin(last, corner.lower);
      const double size = std::abs(t_(last, last - 1)) + std::abs(t_(last - 1, last - 2));
      return {0.75 * size, 0.75 * size, -0.4375 * size * size};
    }
    const double spread = Spread(corner);
    if (step % 32 != 0 || !(std::abs(spread) > 0)) return corner;
    MoveOrigin(last, corner.lower - corner.product / spread);
    return {0.964, 0.964, 0.964};
  }

  // t becomes m t m*, where the orthogonal `m` acts on the components from `first` on.
  template <size_t kSize>
  void Transform(const std::array<std::array<double, kSize>, kSize>& m, int64_t first,
                 int64_t last) const {
    const auto mix = [&](Block<double> lines) {
      for (int64_t j = 0; j < lines.columns; ++j) {
        std::array<double, kSize> mixed = {};
        for (size_t i = 0; i < kSize; ++i) {
          for (size_t k = 0; k < kSize; ++k) mixed[i] += m[i][k] * lines(k, j);
        }
        for (size_t i = 0; i < kSize; ++i) lines(i, j) = mixed[i];
      }
    };
    mix(t_.From(first, first));
    mix(t_.Part(0, first, std::min(first + 3, last) + 1, kSize).Transposed());
    if (!u_.empty()) mix(u_.From(0, first).Transposed());
  }

  // The reflection that leaves only the first element of `x`, which it returns.
  template <size_t kSize>
  double Reflect(std::array<double, kSize> x, int64_t first, int64_t last) const {
    const double tail = std::hypot(x[1], kSize == 3 ? x.back() : 0);
    if (tail < std::numeric_limits<double>::min() / epsilon_) return x[0];
    const double beta = x[0] >= 0 ? -std::hypot(x[0], tail) : std::hypot(x[0], tail);
    x[0] -= beta;
    std::array<std::array<double, kSize>, kSize> m;
    for (size_t i = 0; i < kSize; ++i) {
      for (size_t k = 0; k < kSize; ++k) m[i][k] = (i == k ? 1 : 0) + x[i] / beta * (x[k] / x[0]);
    }
    Transform(m, first, last);
    return beta;
  }

  // It makes a bulge below the subdiagonal, and chases that out of the matrix.
  void Step(int64_t first, int64_t last, const Shifts& shifts) const {
    const double upper = shifts.upper - t_(first, first);
    const double lower = shifts.lower - t_(first, first);
    Reflect<3>(
        {(upper * lower - shifts.product) / t_(first + 1, first) + t_(first, first + 1),
         t_(first + 1, first + 1) - t_(first, first) - upper - lower, t_(first + 2, first + 1)},
        first, last);
    for (int64_t k = first + 1; k < last; ++k) {
      const auto take = [&](int64_t i) { return std::exchange(t_(i, k - 1), 0); };
      t_(k, k - 1) = k + 1 < last ? Reflect<3>({take(k), take(k + 1), take(k + 2)}, k, last)
                                  : Reflect<2>({take(k), take(k + 1)}, k, last);
    }
  }

  void SplitIfReal(int64_t i) const {
    const double spread = Spread(CornerAt(i));
    if (std::isnan(spread)) return;
    const double length = std::hypot(spread, t_(i + 1, i));
    const double c = spread / length;
    const double s = t_(i + 1, i) / length;
    Transform<2>({{{c, s}, {-s, c}}}, i, i + 1);
    t_(i + 1, i) = 0;
  }

  const Block<double> t_;
  const Block<double> u_;
  const double epsilon_;
  double origin_ = 0;  // What has been taken from the diagonal of the rows that are not done.
};

// Completes an eigenvector of the block triangular `t`, of which x[known..] is known.
void SubstituteUpwards(Block<double> t, Complex128 value, int64_t known, Block<Complex128> x) {
  const auto rest = [&](int64_t i) {
    Complex128 sum = 0;
    for (int64_t j = known; j < x.columns; ++j) sum += t(i, j) * x(0, j);
    return sum;
  };
  const auto nonzero = [](Complex128 gap) {
    return gap == 0.0 ? -std::numeric_limits<double>::epsilon() : gap;
  };
  while (known > 0) {
    const int64_t i = known - 1;
    const Complex128 lower = value - t(i, i);
    if (i > 0 && t(i, i - 1) != 0) {
      const Complex128 upper = value - t(i - 1, i - 1);
      const Complex128 determinant = nonzero(upper * lower - t(i, i - 1) * t(i - 1, i));
      x(0, i - 1) = (lower * rest(i - 1) + t(i - 1, i) * rest(i)) / determinant;
      x(0, i) = (upper * rest(i) + t(i, i - 1) * rest(i - 1)) / determinant;
      known -= 2;
    } else {
      x(0, i) = rest(i) / nonzero(lower);
      --known;
    }
    // Equal values make it grow with each row.
    if (const double size = LargestPart(x.Part(0, known, 1, i + 1 - known)); size > 1e50)
      ScaleBlock(x, 1 / size);
  }
}

}  // namespace

bool FindEigenvectors(Block<double> matrix, double epsilon, Block<Complex128> values,
                      Block<Complex128> vectors) {
  const int64_t size = matrix.rows;
  const Matrix<double> t(matrix);
  const double largest = DivideByLargestPart<double>(t);
  if (!std::isfinite(largest)) return false;
  const cpu::Hessenberg<double> reduced(t);
  const Matrix<double> columns(size, vectors.rows);
  const Block<double> u = columns.Transposed();
  CopyBlock<double>(reduced.h(), t);
  if (!u.empty()) {
    const Matrix<double> q(size, size);
    reduced.ExpandQ(q);
    CopyBlock<double>(q, u);
  }
  if (!FrancisIteration(t, u, epsilon).Run()) return false;

  const Matrix<Complex128> inner(1, size);
  const Matrix<Complex128> outer(1, size);
  for (int64_t first = 0, last = 0; first < size; first = last + 1) {
    last = first + 1 < size && t(first + 1, first) != 0 ? first + 1 : first;
    const double half_gap = (t(first, first) - t(last, last)) / 2;
    const double imaginary =
        first == last ? 0
                      : std::sqrt(std::abs(half_gap * half_gap + t(last, first) * t(first, last)));
    const Complex128 value = {t(last, last) + half_gap, imaginary};
    values(0, last) = std::conj(value) * largest;
    values(0, first) = value * largest;
    if (u.empty()) continue;
    inner(0, last) = first == last ? Complex128(1) : Complex128(0, 1);
    if (first < last) inner(0, first) = (value - t(last, last)) * inner(0, last) / t(last, first);
    SubstituteUpwards(t, value, first, inner.Part(0, 0, 1, last + 1));
    FillBlock<Complex128>(outer, 0);
    double squares = 0;
    for (int64_t k = 0; k <= last; ++k) {
      squares += std::norm(inner(0, k));
      for (int64_t i = 0; i < size; ++i) outer(0, i) += columns(k, i) * inner(0, k);
    }
    ScaleBlock(outer, 1 / std::sqrt(squares));
    CopyBlock(outer.Adjoint(), vectors.Part(0, last, size, 1));
    CopyBlock(outer.Transposed(), vectors.Part(0, first, size, 1));
  }
  return true;
}

}  // namespace capstan
