#include <algorithm>

#include "core/dispatch.h"
#include "ops/linalg/batches.h"
#include "ops/linalg/decompositions.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

// The shape of input 0, which holds square matrices.
Shape SquareMatrices(const ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  Check(DimsAgree(shape[-2], shape[-1]), "the matrices must be square, got {}", c.input(0));
  const int64_t size = MergeDims(shape[-2], shape[-1]);
  return shape.Slice(0, -2).Concat({size, size});
}

void SameSquareShape(ShapeContext& c) { c.SetShape(0, SquareMatrices(c)); }

void OneForEachMatrix(ShapeContext& c) {
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, SquareMatrices(c).Slice(0, -2));
}

void SetSolutionShape(ShapeContext& c, const Shape& batch) {
  const int64_t size = SquareMatrices(c)[-1];
  Check(DimsAgree(size, c.shape(1)[-2]), "rows differ: matrix is {}, rhs is {}", c.input(0),
        c.input(1));
  c.SetShape(0, batch.Concat({MergeDims(size, c.shape(1)[-2]), c.shape(1)[-1]}));
}

// A kernel's inputs and outputs in double precision.
template <typename T>
struct Problem {
  const T* Matrix(int64_t i) const { return inputs[0].data<T>() + i * size * size; }
  // A copy of right-hand sides `from`, as entry i of the output.
  T* Sides(int64_t from, int64_t i) const {
    T* const sides = Output(0, i);
    std::copy_n(inputs[1].data<T>() + from * size * columns, size * columns, sides);
    return sides;
  }
  T* Output(int output, int64_t i) const { return outputs[output].data<T>() + i * entry; }

  const Op& op;
  Tensors inputs;
  Tensors outputs;
  int64_t size;
  int64_t columns;
  int64_t entry;  // The elements that each output has for one matrix.
};

// Makes a kernel of solve(problem, i), which fills in entry i of the outputs.
template <typename Solve>
KernelFn ForEachMatrix(bool yields_matrices, Solve solve) {
  return [=](KernelContext& c) {
    const auto run = [&]<typename T>() {
      const Shape& shape = c.output_shape(0);
      Problem<T> p = {.op = c.op(), .size = c.input(0).dim(-1)};
      p.columns = yields_matrices ? shape[-1] : 0;
      p.entry = yields_matrices ? p.size * p.columns : 1;
      for (const Tensor& input : c.inputs()) p.inputs.push_back(Converted(input, kDTypeOf<T>));
      for (int i = 0; i < c.num_outputs(); ++i) {
        p.outputs.push_back(Tensor::Allocate(kDTypeOf<T>, shape));
      }
      const auto size = static_cast<double>(p.size);
      cpu::ParallelFor(p.entry == 0 ? 0 : p.outputs[0].size() / p.entry,
                       CostOf(size * size * size / 4 + 500), [&](int64_t begin, int64_t end) {
                         for (int64_t i = begin; i < end; ++i) solve(p, i);
                       });
      for (int i = 0; i < c.num_outputs(); ++i) {
        c.SetOutput(i, Converted(p.outputs[i], c.output_dtype(i)));
      }
    };
    const bool is_complex = kComplex.Contains(c.output_dtype(0));
    Dispatch<double, Complex128>(is_complex ? DType::kComplex128 : DType::kFloat64, run);
  };
}

constexpr auto kCholesky = []<typename T>(const Problem<T>& p, int64_t i) {
  Decompositions<T>::Cholesky(p.Matrix(i), p.size, p.Output(0, i));
};

constexpr auto kDeterminant = []<typename T>(const Problem<T>& p, int64_t i) {
  const Determinant<T> result =
      p.size == 0 ? Determinant<T>{1, 1, 0} : Decompositions<T>::DeterminantOf(p.Matrix(i), p.size);
  const bool as_logarithm = p.outputs.size() == 2;
  *p.Output(0, i) = as_logarithm ? result.sign : result.value;
  if (as_logarithm) *p.Output(1, i) = result.log_magnitude;
};

// With no right-hand sides it solves for the identity.
constexpr auto kSolve = []<typename T>(const Problem<T>& p, int64_t i) {
  T* const sides = p.inputs.size() == 2 ? p.Sides(i, i) : p.Output(0, i);
  if (p.inputs.size() == 1) {
    std::fill_n(sides, p.entry, T{0});
    for (int64_t j = 0; j < p.size; ++j) sides[j * p.size + j] = 1;
  }
  const bool adjoint = p.op.template attr<bool>("adjoint");
  Check(Decompositions<T>::Solve(p.Matrix(i), p.size, adjoint, sides, p.columns),
        "matrix {} of an input of shape {} is not invertible", i, p.inputs[0].shape());
};

constexpr auto kSolveTriangular = []<typename T>(const Problem<T>& p, int64_t i) {
  const auto index = [&](int input) { return BatchIndex(p.inputs[input], p.outputs[0], i); };
  Decompositions<T>::SolveTriangular(p.Matrix(index(0)), p.size, p.op.template attr<bool>("lower"),
                                     p.op.template attr<bool>("adjoint"), p.Sides(index(1), i),
                                     p.columns);
};

Tensor Product(const Tensor& x, bool adj_x, const Tensor& y, bool adj_y) {
  return Call<"BatchMatMulV2">({x, y}, {{"adj_x", adj_x}, {"adj_y", adj_y}});
}

// Einsum, unlike Transpose, need not know the rank.
Tensor Adjoint(const Tensor& x) {
  return Conj(Call<"Einsum">({x}, {{"equation", "...ij->...ji"}}));
}

Tensor Band(const Tensor& x, int below, int above) {
  return Call<"MatrixBandPart">({x, Int(below, DType::kInt64), Int(above, DType::kInt64)});
}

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

}  // namespace

CAPSTAN_OP_FAMILY(Solvers) {
  ops.Add("Cholesky(input: T) -> (output: T) [T: inexact]")
      .Shape(SameSquareShape)
      .Kernel(ForEachMatrix(true, kCholesky))
      .Gradient(Saves::Output(0), CholeskyGradient);

  ops.Add("MatrixDeterminant(input: T) -> (output: T) [T: inexact]")
      .Shape(OneForEachMatrix)
      .Kernel(ForEachMatrix(false, kDeterminant))
      .Gradient(Saves::Input(0) | Saves::Output(0), [](const Backward& b) {
        return ScaledInverse(b.input(0), b.grad(0) * Conj(b.output(0)));
      });

  ops.Add("LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T) [T: inexact]")
      .Shape(OneForEachMatrix)
      .Kernel(ForEachMatrix(false, kDeterminant))
      .Gradient(Saves::Input(0) | Saves::Output(0), LogDeterminantGradient);

  ops.Add("MatrixInverse(input: T) -> (output: T) [adjoint: bool = false, T: inexact]")
      .Shape(SameSquareShape)
      .Kernel(ForEachMatrix(true, kSolve))
      .Gradient(Saves::Output(0), InverseGradient);

  ops.Add("MatrixSolve(matrix: T, rhs: T) -> (output: T) [adjoint: bool = false, T: inexact]")
      .Shape([](ShapeContext& c) { SetSolutionShape(c, EqualBatches(c)); })
      .Kernel(ForEachMatrix(true, kSolve))
      .Gradient(Saves::Input(0) | Saves::Output(0), SolveGradient);

  ops.Add(
         "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T) "
         "[lower: bool = true, adjoint: bool = false, T: inexact]")
      .Shape([](ShapeContext& c) { SetSolutionShape(c, BroadcastBatches(c)); })
      .Kernel(ForEachMatrix(true, kSolveTriangular))
      .Gradient(Saves::Input(0) | Saves::Output(0), SolveGradient);
}

}  // namespace capstan
