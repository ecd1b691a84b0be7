// QR, singular values, eigenvalues and functions of matrices.

#include <cmath>

#include "cpu/linalg/householder.h"
#include "ops/array/array_support.h"
#include "ops/linalg/matrix_op.h"
#include "ops/linalg/spectral/spectral.h"

namespace capstan {
namespace {

constexpr char kNoEigenvalues[] = "holds NaN or infinity, or its eigenvalues did not converge";

double IterativeCost(double rows, double columns) { return 40 * CubicCost(rows, columns) + 2000; }

void QrShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  const int64_t inner = c.attr<bool>("full_matrices") ? shape[-2] : ShorterSide(shape);
  c.SetShape(0, shape.Slice(0, -2).Concat({shape[-2], inner}));
  c.SetShape(1, shape.Slice(0, -2).Concat({inner, shape[-1]}));
}

void SvdShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  c.SetShape(0, shape.Slice(0, -2).Concat({ShorterSide(shape)}));
  for (const int i : {1, 2}) {
    const int64_t side = shape[i - 3];
    const int64_t count = c.attr<bool>("full_matrices") ? side : ShorterSide(shape);
    c.SetShape(i, c.attr<bool>("compute_uv") ? shape.Slice(0, -2).Concat({side, count}) : Shape{0});
  }
}

void EigenvectorsShape(ShapeContext& c) {
  c.SetShape(0, SquareMatrices(c).Slice(0, -1));
  c.SetShape(1, c.attr<bool>("compute_v") ? SquareMatrices(c) : Shape{0});
}

template <typename T>
void FindQr(Block<T> matrix, Block<T> q, Block<T> r) {
  const cpu::Qr<T> qr(matrix);
  qr.q().Expand(q);
  CopyBlock(qr.r().Part(0, 0, r.rows, r.columns), r);
}

// Reflections lose little to rounding, so a large float32 matrix takes the faster float32 products.
constexpr auto kQr = []<typename T>(const MatrixEntry& e) {
  constexpr int64_t kLargestWidened = 64;
  const Block<T> matrix = e.Input<T>(0);
  if constexpr (!kIsComplex<T>) {
    if (e.is_single() && std::min(matrix.rows, matrix.columns) > kLargestWidened) {
      const auto narrow = [](Block<T> like) { return cpu::Matrix<float>(like.rows, like.columns); };
      const cpu::Matrix<float> input = narrow(matrix);
      const cpu::Matrix<float> q = narrow(e.Output<T>(0));
      const cpu::Matrix<float> r = narrow(e.Output<T>(1));
      ConvertBlock(matrix, input);
      FindQr(input, q, r);
      ConvertBlock(q, e.Output<T>(0));
      return ConvertBlock(r, e.Output<T>(1));
    }
  }
  FindQr(matrix, e.Output<T>(0), e.Output<T>(1));
};

constexpr auto kSvd = []<typename T>(const MatrixEntry& e) {
  if (e.Input<T>(0).empty()) {
    for (const int i : {1, 2}) SetIdentity(e.Output<T>(i));
  } else if (!FindSingularVectors(e.Input<T>(0), e.Output<T>(0), e.Output<T>(1), e.Output<T>(2))) {
    for (const int i : {0, 1, 2}) FillWithNaN(e.Output<T>(i));
  }
};

constexpr auto kHermitianEig = []<typename T>(const MatrixEntry& e) {
  e.Require(FindHermitianEigenvectors(e.Input<T>(0), e.is_single(), e.Output<T>(0), e.Output<T>(1)),
            kNoEigenvalues);
};

constexpr auto kEig = []<typename T>(const MatrixEntry& e) {
  const Block<Complex128> values = e.Output<Complex128>(0);
  const Block<Complex128> vectors = e.Output<Complex128>(1);
  if constexpr (kIsComplex<T>) {
    e.Require(FindEigenvectors(e.Input<T>(0), values, vectors), kNoEigenvalues);
  } else {
    e.Require(FindEigenvectors(e.Input<T>(0), e.epsilon(), values, vectors), kNoEigenvalues);
  }
};

constexpr auto kSquareRoot = []<typename T>(const MatrixEntry& e) {
  if (!FindSquareRoot(e.Input<T>(0), e.Output<T>(0))) FillWithNaN(e.Output<T>(0));
};

void LogarithmOfEntry(const MatrixEntry& e) {
  const Block<Complex128> logarithm = e.Output<Complex128>(0);
  if (!FindLogarithm(e.Input<Complex128>(0), logarithm)) FillWithNaN(logarithm);
}

// Taylor's series of a matrix halved until its norm is below 1, and then as many squarings.
constexpr auto kExponential = []<typename T>(const MatrixEntry& e) {
  constexpr int kTerms = 18;
  const Block<T> sum = e.Output<T>(0);
  const double bound = 2 * LargestPart(e.Input<T>(0)) * static_cast<double>(sum.rows);
  if (!std::isfinite(bound)) return FillWithNaN(sum);
  const int halvings = bound < 1 ? 0 : std::ilogb(bound) + 1;
  const cpu::Matrix<T> small(e.Input<T>(0));
  const cpu::Matrix<T> product(sum.rows, sum.rows);
  ScaleBlock(small, std::ldexp(1.0, -halvings));
  SetIdentity(sum);
  for (int k = kTerms; k > 0; --k) {
    SetProduct<T>(product, small, sum);
    ScaleBlock(product, 1.0 / k);
    CopyBlock<T>(product, sum);
    for (int64_t i = 0; i < sum.rows; ++i) sum(i, i) += 1;
  }
  for (int k = 0; k < halvings; ++k) {
    SetProduct<T>(product, sum, sum);
    CopyBlock<T>(product, sum);
  }
};

Tensor ShorterSideOf(const Tensor& like) {
  return Call<"Minimum">({DimOf(like, -2), DimOf(like, -1)});
}
Tensor AsRow(const Tensor& vectors) { return ExpandDims(vectors, -2); }

// As in TensorFlow, it is 0 at 0, so that repeated values give a finite gradient.
Tensor SoftReciprocal(const Tensor& x) { return x * Call<"Reciprocal">({x * x + 1e-20}); }

// Element (i, j) is 1 / (values[j] - values[i]), and the diagonal is zero.
Tensor InverseGaps(const Tensor& values) {
  return WithDiagonal(SoftReciprocal(AsRow(values) - ExpandDims(values, -1)), ZerosFor(values));
}

// A wide matrix is a square one, X = Q U, beside Y = Q V.
Gradients QrGradient(const Backward& b) {
  const Tensor k = ShorterSideOf(b.input_like(0));
  const Tensor q = ColumnsBetween(b.output(0), {}, k);
  const Tensor r = RowsBetween(b.output(1), {}, k);
  const Tensor dr = RowsBetween(b.grad(1), {}, k);
  const Tensor u = ColumnsBetween(r, {}, k);
  const Tensor du = ColumnsBetween(dr, {}, k);
  const Tensor dv = ColumnsBetween(dr, k, {});
  Tensor dq = ColumnsBetween(b.grad(0), {}, k) +
              Product(q, Product(ColumnsBetween(r, k, {}), false, dv, true));
  if (b.attr<bool>("full_matrices") && b.has_grad(0)) {
    dq = Provided(Call<"Equal">({k, DimOf(b.input_like(0), -2)}),
                  "the full q of a tall matrix is not unique, and has no gradient", dq);
  }
  // The Hermitian matrix that has the lower triangle of m.
  const Tensor m = Product(u, false, du, true) - Product(dq, true, q, false);
  const Tensor lower = Band(m, -1, 0);
  const Tensor mirrored = WithDiagonal(lower + Adjoint(lower), RealPart(DiagonalOf(m)));
  const Tensor dx =
      Call<"MatrixTriangularSolve">({u, Adjoint(dq + Product(q, mirrored))}, {{"lower", false}});
  return Concat({Adjoint(dx), Product(q, dv)}, -1);
}

// One of an SVD's two sets of vectors, with its gradient.
struct SingularSide {
  SingularSide(const Backward& b, int output, const Tensor& count)
      : vectors(ColumnsBetween(b.output(output), {}, count)),
        overlaps(Product(vectors, true, ColumnsBetween(b.grad(output), {}, count), false)) {
    const Tensor spare = DimOf(b.output(output), -2) - count;
    is_longer = Call<"Greater">({spare, Int(0)});
    outside = ColumnsBetween(b.grad(output), {}, count) - Product(vectors, overlaps);
    if (b.attr<bool>("full_matrices") && b.has_grad(output)) {
      const Tensor turns = Product(ColumnsBetween(b.grad(output), count, {}), true, vectors, false);
      outside = Provided(Call<"Less">({spare, Int(2)}),
                         "full singular vectors are not unique, and have no gradient, where the "
                         "sides differ by more than 1",
                         outside - Product(ColumnsBetween(b.output(output), count, {}), turns));
    }
    // On the shorter side it is only rounding, which a small value would magnify.
    outside = Select(is_longer, outside, ScalarLike(0, outside));
  }

  Tensor vectors;
  Tensor overlaps;
  Tensor is_longer;
  Tensor outside;  // The part of the gradient that leads out of the vectors' span.
};

Gradients SvdGradient(const Backward& b) {
  const Tensor ds = RealPart(b.grad(0));
  if (!b.attr<bool>("compute_uv")) {
    const Tensors svd = CallAll<"Svd">({b.input(0)});
    return Product(svd[1] * AsRow(ds), false, svd[2], true);
  }
  const Tensor& s = b.output(0);
  const Tensor count = ShorterSideOf(b.input_like(0));
  const SingularSide u(b, 1, count);
  const SingularSide v(b, 2, count);
  const Tensor gaps = InverseGaps(s * s);
  const Tensor inverse = SoftReciprocal(s);
  const auto turning = [&](const SingularSide& side) {
    return gaps * (side.overlaps - Adjoint(side.overlaps));
  };
  Tensor diagonal = ds;
  if (kComplex.Contains(s.dtype())) {
    // A pair of vectors shares one free phase. TensorFlow reads its gradient from the longer one.
    const Tensor phase = Select(u.is_longer, DiagonalOf(u.overlaps), -DiagonalOf(v.overlaps));
    diagonal = diagonal + (phase - RealPart(phase)) * inverse;
  }
  const Tensor core =
      WithDiagonal(turning(u) * AsRow(s) + ExpandDims(s, -1) * turning(v), diagonal);
  return Product(Product(u.vectors, core) + u.outside * AsRow(inverse), false, v.vectors, true) +
         Product(u.vectors * AsRow(inverse), false, v.outside, true);
}

// Only the lower triangle is read, so only that has a gradient.
Gradients HermitianEigGradient(const Backward& b) {
  const bool has_vectors = b.attr<bool>("compute_v");
  const Tensor v = has_vectors ? b.output(1) : CallAll<"SelfAdjointEigV2">({b.input(0)})[1];
  Tensor left = v * AsRow(b.grad(0));
  if (has_vectors && b.has_grad(1)) {
    left = left + Product(v, InverseGaps(b.output(0)) * Product(v, true, b.grad(1), false));
  }
  const Tensor whole = Product(left, false, v, true);
  return WithDiagonal(Band(whole + Adjoint(whole), -1, 0), RealPart(DiagonalOf(whole)));
}

Gradients EigGradient(const Backward& b) {
  const bool has_vectors = b.attr<bool>("compute_v");
  const Tensor v =
      has_vectors ? b.output(1) : CallAll<"Eig">({b.input(0)}, {{"Tout", b.output(0).dtype()}})[1];
  const Tensor adjoint = Adjoint(v);
  Tensor right = ExpandDims(b.grad(0), -1) * adjoint;
  if (has_vectors && b.has_grad(1)) {
    // Each vector keeps its length of 1.
    const Tensor overlaps = Product(adjoint, b.grad(1));
    const Tensor stretch = Product(adjoint, v) * AsRow(RealPart(DiagonalOf(overlaps)));
    right = right + Product(Conj(InverseGaps(b.output(0))) * (overlaps - stretch), adjoint);
  }
  const Tensor whole = Call<"MatrixSolve">({adjoint, right});
  const DType dtype = b.input(0).dtype();
  if (kComplex.Contains(dtype)) return Cast(whole, dtype);
  return Cast(Call<"Real">({whole}, {{"Tout", RealPartOf(whole.dtype())}}), dtype);
}

// A function of [[A, E], [0, A]] has its derivative at A, in the direction E, in the upper corner.
Gradients SquareRootGradient(const Backward& b) {
  const Tensor a = Adjoint(b.input(0));
  const Tensor doubled = Concat({Concat({a, b.grad(0)}, -1), Concat({ZerosFor(a), a}, -1)}, -2);
  const Tensor size = DimOf(a, -1);
  return ColumnsBetween(RowsBetween(Call<"MatrixSquareRoot">({doubled}), {}, size), size, {});
}

}  // namespace

CAPSTAN_OP_FAMILY(Factorisations) {
  ops.Add("Qr(input: T) -> (q: T, r: T) [full_matrices: bool = false, T: inexact]")
      .Shape(QrShape)
      .Kernel(ForEachMatrix(2, kQr))
      .Gradient(Saves::AllOutputs(), QrGradient);

  ops.Add(
         "Svd(input: T) -> (s: T, u: T, v: T) "
         "[compute_uv: bool = true, full_matrices: bool = false, T: inexact]")
      .Shape(SvdShape)
      .Kernel(ForEachMatrix(1, kSvd, IterativeCost))
      .Gradient(Saves::Input(0) | Saves::AllOutputs(), SvdGradient);

  ops.Add("SelfAdjointEigV2(input: T) -> (e: T, v: T) [compute_v: bool = true, T: inexact]")
      .Shape(EigenvectorsShape)
      .Kernel(ForEachMatrix(1, kHermitianEig, IterativeCost))
      .Gradient(Saves::Input(0) | Saves::AllOutputs(), HermitianEigGradient);

  ops.Add("Eig(input: T) -> (e: Tout, v: Tout) [compute_v: bool = true, T: inexact, Tout: complex]")
      .Shape(EigenvectorsShape)
      .Kernel(ForEachMatrix(1, kEig, IterativeCost))
      .Gradient(Saves::Input(0) | Saves::AllOutputs(), EigGradient);

  ops.Add("MatrixSquareRoot(input: T) -> (output: T) [T: inexact]")
      .Shape(SameSquareShape)
      .Kernel(ForEachMatrix(2, kSquareRoot, IterativeCost))
      .Gradient(Saves::Input(0), SquareRootGradient);

  ops.Add("MatrixLogarithm(input: T) -> (output: T) [T: complex]")
      .Shape(SameSquareShape)
      .Kernel(MatrixKernel(2, IterativeCost, nullptr, LogarithmOfEntry))
      .LacksGradient();

  ops.Add("MatrixExponential(input: T) -> (output: T) [T: inexact]")
      .Shape(SameSquareShape)
      .Kernel(ForEachMatrix(2, kExponential, IterativeCost))
      .LacksGradient();
}

}  // namespace capstan
