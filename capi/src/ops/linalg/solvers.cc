// Linear systems, inverses and determinants.

#include <cmath>

#include "cpu/linalg/elimination.h"
#include "cpu/linalg/householder.h"
#include "ops/array/array_support.h"
#include "ops/linalg/matrix_op.h"

namespace capstan {
namespace {

using cpu::Triangle;

constexpr char kNotInvertible[] = "is not invertible";

void OneForEachMatrix(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, SquareMatrices(c).Slice(0, -2));
}

void SetSolutionShape(ShapeContext& c, const Shape& batch) {
  c.SetShape(0, batch.Concat({RowsOfSides(c, 1, SquareMatrices(c)[-1]), c.shape(1)[-1]}));
}

void LeastSquaresShape(ShapeContext& c) {
  const Shape batch = EqualBatches(c);
  RowsOfSides(c, 1, c.shape(0)[-2]);
  c.WithRank(2, 0);
  if (const Tensor* l2 = c.input(2).Known()) {
    Check(*l2->data<double>() >= 0, "l2_regularizer must be at least 0, got {}",
          *l2->data<double>());
  }
  c.SetShape(0, batch.Concat({c.shape(0)[-1], c.shape(1)[-1]}));
}

template <typename T>
Block<T> MaybeAdjoint(const MatrixEntry& e) {
  return e.flag("adjoint") ? e.Input<T>(0).Adjoint() : e.Input<T>(0);
}

// A large float32 matrix takes the faster float32 products, unless they are too coarse for it.
bool IsLargeAndSingle(const MatrixEntry& e) {
  constexpr int64_t kLargestWidened = 256;
  return e.is_single() && e.Input<double>(0).rows > kLargestWidened;
}

struct Narrowed : cpu::Matrix<float> {
  explicit Narrowed(Block<double> wide) : Matrix(wide.rows, wide.columns) {
    ConvertBlock(wide, *this);
  }
};

// Calls `use` with the factors, as a cpu::Lu of T or of float.
template <typename T, typename Use>
void WithLu(const MatrixEntry& e, Block<T> matrix, const Use& use) {
  if constexpr (!kIsComplex<T>) {
    if (IsLargeAndSingle(e)) {
      const cpu::Lu<float> lu((Narrowed(matrix)));
      if (!lu.singular()) return use(lu);
    }
  }
  use(cpu::Lu<T>(matrix));
}

constexpr auto kCholesky = []<typename T>(const MatrixEntry& e) {
  if (!kIsComplex<T> && IsLargeAndSingle(e)) {
    const Narrowed matrix(e.Input<double>(0));
    const cpu::Matrix<float> root(matrix.rows, matrix.rows);
    if (FindCholeskyRoot(matrix, root)) return ConvertBlock(root, e.Output<double>(0));
  }
  if (!FindCholeskyRoot(e.Input<T>(0), e.Output<T>(0))) FillWithNaN(e.Output<T>(0));
};

constexpr auto kLu = []<typename T>(const MatrixEntry& e) {
  WithLu(e, e.Input<T>(0), [&](const auto& lu) {
    e.Require(!lu.singular(), kNotInvertible);
    ConvertBlock(lu.factors(), e.Output<T>(0));
    const Block<int64_t> order = e.Output<int64_t>(1);
    for (int64_t i = 0; i < order.columns; ++i) order(0, i) = lu.source_of(i);
  });
};

constexpr auto kDeterminant = []<typename T>(const MatrixEntry& e) {
  WithLu(e, e.Input<T>(0), [&](const auto& lu) { *e.Output<T>(0).data = lu.Determinant(); });
};

constexpr auto kLogDeterminant = []<typename T>(const MatrixEntry& e) {
  WithLu(e, e.Input<T>(0), [&](const auto& lu) {
    const auto [sign, log_magnitude] = lu.Logarithm();
    *e.Output<T>(0).data = sign;
    *e.Output<T>(1).data = log_magnitude;
  });
};

// With no right-hand sides it inverts.
constexpr auto kSolve = []<typename T>(const MatrixEntry& e) {
  const Block<T> solution = e.Output<T>(0);
  WithLu(e, MaybeAdjoint<T>(e), [&]<typename U>(const cpu::Lu<U>& lu) {
    e.Require(!lu.singular(), kNotInvertible);
    const bool inverts = e.context().num_inputs() == 1;
    if constexpr (std::is_same_v<T, U>) {
      inverts ? lu.Invert(solution) : lu.Solve(e.Input<T>(1), solution);
    } else {
      const cpu::Matrix<U> narrow(solution.rows, solution.columns);
      inverts ? lu.Invert(narrow) : lu.Solve(Narrowed(e.Input<double>(1)), narrow);
      ConvertBlock(narrow, solution);
    }
  });
};

constexpr auto kSolveTriangular = []<typename T>(const MatrixEntry& e) {
  const Triangle triangle =
      e.flag("lower") != e.flag("adjoint") ? Triangle::kLower : Triangle::kUpper;
  // With few sides, narrowing the matrix would cost more than the solve.
  if (!kIsComplex<T> && IsLargeAndSingle(e) && e.Input<T>(1).columns >= 32) {
    const Narrowed sides(e.Input<double>(1));
    SolveTriangular<float>(Narrowed(MaybeAdjoint<double>(e)), triangle, sides);
    return ConvertBlock(sides, e.Output<double>(0));
  }
  CopyBlock(e.Input<T>(1), e.Output<T>(0));
  SolveTriangular(MaybeAdjoint<T>(e), triangle, e.Output<T>(0));
};

// Solves (b* b + l2 I) x = sides.
template <typename T>
void SolveNormalEquations(const MatrixEntry& e, Block<T> b, Block<T> sides) {
  const cpu::Matrix<T> gram(b.columns, b.columns);
  SetProduct<T>(gram, b.Adjoint(), b);
  for (int64_t i = 0; i < gram.rows; ++i) gram(i, i) += *e.context().input(2).data<double>();
  const cpu::Matrix<T> root(gram.rows, gram.rows);
  e.Require(FindCholeskyRoot<T>(gram, root),
            "is rank deficient or ill-conditioned: set fast to false, or raise l2_regularizer");
  SolveTriangular<T>(root, Triangle::kLower, sides);
  SolveTriangular<T>(root.Adjoint(), Triangle::kUpper, sides);
}

constexpr auto kLeastSquares = []<typename T>(const MatrixEntry& e) {
  const Block<T> matrix = e.Input<T>(0);
  const Block<T> solution = e.Output<T>(0);
  if (!e.flag("fast")) {
    if (!std::isfinite(LargestPart(matrix))) return FillWithNaN(solution);
    SolveLeastSquares(matrix, e.Input<T>(1),
                      e.epsilon() * static_cast<double>(std::min(matrix.rows, matrix.columns)),
                      solution);
  } else if (matrix.rows >= matrix.columns) {
    SetProduct(solution, matrix.Adjoint(), e.Input<T>(1));
    SolveNormalEquations(e, matrix, solution);
  } else {
    const cpu::Matrix<T> weights(e.Input<T>(1));
    SolveNormalEquations<T>(e, matrix.Adjoint(), weights);
    SetProduct<T>(solution, matrix.Adjoint(), weights);
  }
};

// The adjoint of each matrix's inverse, times that matrix's entry of `factors`.
Tensor ScaledInverse(const Tensor& matrices, const Tensor& factors) {
  const Tensor column = Call<"ExpandDims">({factors, Int(-1)});
  return Call<"ExpandDims">({column, Int(-1)}) *
         Call<"MatrixInverse">({matrices}, {{"adjoint", true}});
}

// As TensorFlow's, the result is Hermitian: it holds for changes that keep the input so.
Gradients CholeskyGradient(const Backward& b) {
  const Tensor& root = b.output(0);
  const auto solve = [&](const Tensor& sides) {
    return Call<"MatrixTriangularSolve">({root, sides}, {{"adjoint", true}});
  };
  const Tensor middle = Product(root, true, b.grad(0), false);
  const Tensor lower = Band(middle, -1, 0) - Band(middle, 0, 0) * 0.5;
  const Tensor gradient = solve(Adjoint(solve(lower)));
  return (gradient + Adjoint(gradient)) * 0.5;
}

Gradients LogDeterminantGradient(const Backward& b) {
  if (!kComplex.Contains(b.input(0).dtype())) return ScaledInverse(b.input(0), b.grad(1));
  // The magnitude moves with the real part of log(det), and the sign with its imaginary part.
  const Tensor turn = b.grad(0) * Conj(b.output(0));
  return ScaledInverse(b.input(0), (b.grad(1) + Conj(b.grad(1)) + turn - Conj(turn)) * 0.5);
}

Gradients InverseGradient(const Backward& b) {
  const bool adjoint = b.attr<bool>("adjoint");
  const Tensor& inverse = b.output(0);
  return -Product(inverse, !adjoint, Product(b.grad(0), adjoint, inverse, !adjoint), false);
}

Gradients SolveGradient(const Backward& b) {
  const bool adjoint = b.attr<bool>("adjoint");
  Attrs attrs = AttrsOf(b.op());
  attrs.insert(attrs.begin(), {"adjoint", !adjoint});
  const Tensor of_sides = CallFirst(b.op().def(), Tensors{b.input(0), b.grad(0)}, attrs);
  const auto for_matrix = [&] {
    Tensor whole = adjoint ? -Product(b.output(0), false, of_sides, true)
                           : -Product(of_sides, false, b.output(0), true);
    if (b.op().def().IndexOf("lower") < 0) return whole;
    return SumLike(b.attr<bool>("lower") ? Band(whole, -1, 0) : Band(whole, 0, -1), b.input(0));
  };
  return {b.For(0, for_matrix), b.For(1, [&] { return SumLike(of_sides, b.input_like(1)); })};
}

// (b* b + l2 I)^-1 sides.
Tensor SolveRegularised(const Tensor& b, const Tensor& l2, const Tensor& sides) {
  const Tensor gram = Product(b, true, b, false);
  return Call<"MatrixSolve">({WithDiagonal(gram, DiagonalOf(gram) + Cast(l2, b.dtype())), sides});
}

// Only the smaller of a matrix's two Gram matrices has an inverse. Its shape may be unknown, so the
// rule has the terms of both, and cuts those of the larger one down to nothing.
Gradients LeastSquaresGradient(const Backward& b) {
  if (!b.attr<bool>("fast")) Fail(Code::kUnimplemented, "there is none unless fast is true");
  const Tensor& a = b.input(0);
  const Tensor& sides = b.input(1);
  const Tensor& l2 = b.input(2);
  const Tensor of_sides = Call<"MatrixSolveLs">({Adjoint(a), b.grad(0), l2});
  const auto for_matrix = [&] {
    const Tensor is_tall = Call<"GreaterEqual">({DimOf(a, -2), DimOf(a, -1)});
    const Tensor columns = Select(is_tall, DimOf(a, -1), Int(0));
    const Tensor rows = Select(is_tall, Int(0), DimOf(a, -2));
    const Tensor left = Concat(
        {SolveRegularised(Adjoint(RowsBetween(a, {}, rows)), l2, RowsBetween(sides, {}, rows)),
         RowsBetween(sides - Product(a, b.output(0)), rows, {})},
        -2);
    const Tensor right = Concat(
        {SolveRegularised(ColumnsBetween(a, {}, columns), l2, RowsBetween(b.grad(0), {}, columns)),
         RowsBetween(b.grad(0) - Product(a, true, of_sides, false), columns, {})},
        -2);
    return Product(left, false, right, true) - Product(of_sides, false, b.output(0), true);
  };
  return {b.For(0, for_matrix), of_sides, Gradient()};
}

}  // namespace

CAPSTAN_OP_FAMILY(Solvers) {
  ops.Add("Cholesky(input: T) -> (output: T) [T: inexact]")
      .Shape(SameSquareShape)
      .Kernel(ForEachMatrix(2, kCholesky))
      .Gradient(Saves::Output(0), CholeskyGradient);

  ops.Add("MatrixDeterminant(input: T) -> (output: T) [T: inexact]")
      .Shape(OneForEachMatrix)
      .Kernel(ForEachMatrix(0, kDeterminant))
      .Gradient(Saves::Input(0) | Saves::Output(0), [](const Backward& b) {
        return ScaledInverse(b.input(0), b.grad(0) * Conj(b.output(0)));
      });

  ops.Add("LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T) [T: inexact]")
      .Shape(OneForEachMatrix)
      .Kernel(ForEachMatrix(0, kLogDeterminant))
      .Gradient(Saves::Input(0) | Saves::Output(0), LogDeterminantGradient);

  ops.Add("MatrixInverse(input: T) -> (output: T) [adjoint: bool = false, T: inexact]")
      .Shape(SameSquareShape)
      .Kernel(ForEachMatrix(2, kSolve))
      .Gradient(Saves::Output(0), InverseGradient);

  ops.Add("MatrixSolve(matrix: T, rhs: T) -> (output: T) [adjoint: bool = false, T: inexact]")
      .Shape([](ShapeContext& c) { SetSolutionShape(c, EqualBatches(c)); })
      .Kernel(ForEachMatrix(2, kSolve))
      .Gradient(Saves::Input(0) | Saves::Output(0), SolveGradient);

  ops.Add(
         "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T) "
         "[lower: bool = true, adjoint: bool = false, T: inexact]")
      .Shape([](ShapeContext& c) { SetSolutionShape(c, BroadcastBatches(c)); })
      .Kernel(ForEachMatrix(2, kSolveTriangular))
      .Gradient(Saves::Input(0) | Saves::Output(0), SolveGradient);

  ops.Add(
         "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64) -> (output: T) "
         "[T: inexact, fast: bool = true]")
      .Shape(LeastSquaresShape)
      .Kernel(ForEachMatrix(2, kLeastSquares))
      .Gradient(Saves::AllInputs() | Saves::Output(0), LeastSquaresGradient);

  ops.Add(
         "Lu(input: T) -> (lu: T, p: output_idx_type) [T: inexact, output_idx_type: index = int32]")
      .Shape([](ShapeContext& c) {
        SameSquareShape(c);
        c.SetShape(1, SquareMatrices(c).Slice(0, -1));
      })
      .Kernel(ForEachMatrix(2, kLu))
      .LacksGradient();
}

}  // namespace capstan
