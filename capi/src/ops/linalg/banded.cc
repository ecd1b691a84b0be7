// Tridiagonal and banded matrices, which are stored as their diagonals.

#include <cmath>
#include <utility>

#include "ops/array/array_support.h"
#include "ops/linalg/matrix_op.h"

namespace capstan {
namespace {

void TridiagonalSolveShape(ShapeContext& c) {
  const Shape batch = EqualBatches(c);
  Check(DimsAgree(c.shape(0)[-2], 3), "diagonals must have 3 rows, got {}", c.input(0));
  Check(c.attr<bool>("partial_pivoting") || !c.attr<bool>("perturb_singular"),
        "perturb_singular needs partial_pivoting");
  c.SetShape(0, batch.Concat({RowsOfSides(c, 1, c.shape(0)[-1]), c.shape(1)[-1]}));
}

void TridiagonalProductShape(ShapeContext& c) {
  const Shape& sides = c.WithRankAtLeast(3, 2);
  const Shape diagonal = sides.Slice(0, -2).Concat({1, sides[-2]});
  for (int i = 0; i < 3; ++i) {
    Check(c.WithRankAtLeast(i, 2).IsCompatibleWith(diagonal),
          "{} must have shape {} for rhs {}, got {}", c.input_name(i), diagonal, c.input(3),
          c.input(i));
  }
  c.SetShape(0, sides);
}

void BandedSolveShape(ShapeContext& c) {
  const Shape batch = BroadcastBatches(c);
  Check(c.input(0).size() != 0 && c.input(1).size() != 0,
        "neither input may be empty: matrix is {}, rhs is {}", c.input(0), c.input(1));
  c.SetShape(0, batch.Concat({RowsOfSides(c, 1, c.shape(0)[-1]), c.shape(1)[-1]}));
}

template <typename T>
void TakeMultipleOfRow(Block<T> x, int64_t i, T factor, int64_t source) {
  for (int64_t j = 0; j < x.columns; ++j) x(i, j) -= factor * x(source, j);
}

template <typename T>
void DivideRowBy(Block<T> x, int64_t i, T divisor) {
  for (int64_t j = 0; j < x.columns; ++j) x(i, j) /= divisor;
}

// Moves a pivot away from zero, by steps that double, until `numerator` over it is in range.
template <typename T>
T PerturbedPivot(T pivot, double step, double numerator, double smallest) {
  step = std::copysign(std::max(step, smallest), std::real(pivot));
  for (; std::abs(pivot) < 1 && std::abs(pivot) <= numerator * smallest; step *= 2) pivot += step;
  return pivot;
}

// Gaussian elimination. An exchange of rows gives U a second superdiagonal. A singular matrix gives
// NaN, as in TensorFlow, unless its pivots are perturbed for the sake of inverse iteration.
constexpr auto kTridiagonalSolve = []<typename T>(const MatrixEntry& e) {
  const Block<T> diagonals = e.Input<T>(0);
  const Block<T> x = e.Output<T>(0);
  const int64_t size = x.rows;
  const bool pivots = e.flag("partial_pivoting");
  const bool perturbs = e.flag("perturb_singular");
  const auto above = [&](int64_t i) { return i + 1 < size ? diagonals(0, i) : T{0}; };
  CopyBlock(e.Input<T>(1), x);
  const cpu::Matrix<T> u(size, 3);
  T row[] = {diagonals(1, 0), above(0), T{0}};
  double scale = std::abs(row[0]) + std::abs(row[1]);
  for (int64_t i = 0; i + 1 < size; ++i) {
    T next[] = {diagonals(2, i + 1), diagonals(1, i + 1), above(i + 1)};
    // With perturbation, LAPACK compares the pivots as shares of their rows.
    const double next_scale =
        perturbs ? std::abs(next[0]) + std::abs(next[1]) + std::abs(next[2]) : 1;
    const double share = perturbs && scale > 0 ? std::abs(row[0]) / scale : std::abs(row[0]);
    if (pivots && std::abs(next[0]) / next_scale > share) {
      std::swap(row, next);
      std::swap_ranges(x.Row(i), x.Row(i + 1), x.Row(i + 1));
    } else {
      scale = next_scale;
    }
    std::copy_n(row, 3, u.Row(i));
    const T factor = next[0] == T{0} ? T{0} : next[0] / row[0];
    TakeMultipleOfRow(x, i + 1, factor, i);
    row[0] = next[1] - factor * row[1];
    row[1] = next[2] - factor * row[2];
    row[2] = 0;
  }
  std::copy_n(row, 3, u.Row(size - 1));

  const double smallest =
      e.is_single() ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const double step = perturbs ? e.epsilon() * LargestPart<T>(u) : 0;
  for (int64_t i = size - 1; i >= 0; --i) {
    for (int64_t k = 1; k < 3 && i + k < size; ++k) TakeMultipleOfRow(x, i, u(i, k), i + k);
    if (perturbs)
      u(i, 0) = PerturbedPivot(u(i, 0), step, LargestPart(x.Part(i, 0, 1, x.columns)), smallest);
    if (u(i, 0) == T{0}) return FillWithNaN(x);
    DivideRowBy(x, i, u(i, 0));
  }
};

constexpr auto kTridiagonalProduct = []<typename T>(const MatrixEntry& e) {
  const Block<T> x = e.Input<T>(3);
  const Block<T> out = e.Output<T>(0);
  FillBlock(out, T{0});
  for (int k = 0; k < 3; ++k) {
    const Block<T> diagonal = e.Input<T>(k);
    for (int64_t i = k == 2 ? 1 : 0; i < x.rows - (k == 0 ? 1 : 0); ++i) {
      for (int64_t j = 0; j < x.columns; ++j) out(i, j) += diagonal(0, i) * x(i + 1 - k, j);
    }
  }
};

// Each column of `bands` holds a row of the matrix, from right to left.
constexpr auto kBandedSolve = []<typename T>(const MatrixEntry& e) {
  const Block<T> bands = e.Input<T>(0);
  const Block<T> x = e.Output<T>(0);
  const bool adjoint = e.flag("adjoint");
  const int64_t main = e.flag("lower") ? 0 : bands.rows - 1;
  const bool downwards = e.flag("lower") != adjoint;
  const auto element = [&](int64_t i, int64_t j) {
    return adjoint ? cpu::Conjugate(bands(main + j - i, j)) : bands(main + i - j, i);
  };
  CopyBlock(e.Input<T>(1), x);
  for (int64_t done = 0; done < x.rows; ++done) {
    const int64_t i = downwards ? done : x.rows - 1 - done;
    for (int64_t k = std::min(done, bands.rows - 1); k > 0; --k) {
      const int64_t source = downwards ? i - k : i + k;
      TakeMultipleOfRow(x, i, element(i, source), source);
    }
    e.Require(element(i, i) != T{0}, "is not invertible");
    DivideRowBy(x, i, element(i, i));
  }
};

// Each row takes the place of the one before it, or after it. Zeros fill the gap.
Tensor RowsRaised(const Tensor& x) {
  return Concat({RowsBetween(x, Int(1), {}), ZerosFor(RowsBetween(x, {}, Int(1)))}, -2);
}
Tensor RowsLowered(const Tensor& x) {
  return Concat({ZerosFor(RowsBetween(x, {}, Int(1))), RowsBetween(x, {}, Int(-1))}, -2);
}

// The superdiagonal, diagonal or subdiagonal of x y*, as a row.
Tensor DiagonalOfProduct(const Tensor& x, const Tensor& y, int which) {
  const Tensor shifted = which == 1 ? y : (which == 0 ? RowsRaised(y) : RowsLowered(y));
  return ExpandDims(Sum(x * Conj(shifted), Int(-1)), -2);
}

Gradients TridiagonalSolveGradient(const Backward& b) {
  const Tensor columns = Adjoint(b.input(0));
  const auto column = [&](int i) { return ColumnsBetween(columns, Int(i), Int(i + 1)); };
  const Tensor adjoint =
      Transposed(Concat({RowsRaised(column(2)), column(1), RowsLowered(column(0))}, -1));
  const Tensor of_sides = Call<"TridiagonalSolve">({adjoint, b.grad(0)}, AttrsOf(b.op()));
  const auto diagonal = [&](int which) { return DiagonalOfProduct(of_sides, b.output(0), which); };
  return {b.For(0, [&] { return -Concat({diagonal(0), diagonal(1), diagonal(2)}, -2); }), of_sides};
}

Gradients TridiagonalProductGradient(const Backward& b) {
  const auto diagonal = [&](int i) {
    return b.For(i, [&] { return DiagonalOfProduct(b.grad(0), b.input(3), i); });
  };
  const auto term = [&](int i) { return Adjoint(b.input(i)) * b.grad(0); };
  return {diagonal(0), diagonal(1), diagonal(2),
          b.For(3, [&] { return RowsLowered(term(0)) + term(1) + RowsRaised(term(2)); })};
}

// Only the bands of the outer product are formed.
Gradients BandedSolveGradient(const Backward& b) {
  const bool lower = b.attr<bool>("lower");
  const bool adjoint = b.attr<bool>("adjoint");
  const Tensor& bands = b.input(0);
  const Tensor of_sides =
      Call<"BandedTriangularSolve">({bands, b.grad(0)}, {{"lower", lower}, {"adjoint", !adjoint}});
  const auto for_bands = [&] {
    const Tensor count = DimOf(bands, -2);
    const Tensor size = DimOf(bands, -1);
    const Tensor main = lower ? Int(0) : count - Int(1);
    // The column of the matrix that each element of the bands lies in.
    const Tensor columns = Iota(main, main + size) - ExpandDims(Iota(Int(0), count), -1);
    const Tensor inside = Call<"ClipByValue">({columns, Int(0), size - Int(1)});
    const Tensor right =
        Call<"GatherV2">({Conj(adjoint ? of_sides : b.output(0)), inside, Int(-2)});
    const Tensor sums = Sum(ExpandDims(adjoint ? b.output(0) : of_sides, -3) * right, Int(-1));
    return SumLike(Select(Call<"Equal">({columns, inside}), -sums, ScalarLike(0, sums)), bands);
  };
  return {b.For(0, for_bands), b.For(1, [&] { return SumLike(of_sides, b.input_like(1)); })};
}

}  // namespace

CAPSTAN_OP_FAMILY(Banded) {
  ops.Add(
         "TridiagonalSolve(diagonals: T, rhs: T) -> (output: T) "
         "[partial_pivoting: bool = true, perturb_singular: bool = false, T: inexact]")
      .Shape(TridiagonalSolveShape)
      .Kernel(ForEachMatrix(2, kTridiagonalSolve, LinearCost))
      .Gradient(Saves::Input(0) | Saves::Output(0), TridiagonalSolveGradient);

  ops.Add(
         "TridiagonalMatMul(superdiag: T, maindiag: T, subdiag: T, rhs: T) -> (output: T) [T: "
         "inexact]")
      .Shape(TridiagonalProductShape)
      .Kernel(ForEachMatrix(2, kTridiagonalProduct, LinearCost))
      .Gradient(Saves::AllInputs(), TridiagonalProductGradient);

  ops.Add(
         "BandedTriangularSolve(matrix: T, rhs: T) -> (output: T) "
         "[lower: bool = true, adjoint: bool = false, T: inexact]")
      .Shape(BandedSolveShape)
      .Kernel(ForEachMatrix(2, kBandedSolve, LinearCost))
      .Gradient(Saves::Input(0) | Saves::Output(0), BandedSolveGradient);
}

}  // namespace capstan
