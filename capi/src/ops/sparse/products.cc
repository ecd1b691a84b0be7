// Products of a sparse matrix and a dense one. A sparse segment sum's gradient is one too.

#include <cmath>

#include "cpu/sparse/weighted_rows.h"
#include "ops/sparse/sparse_tensor.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

Shape ProductShape(const Shape& a, bool flips_a, const Shape& b, bool flips_b) {
  Check(DimsAgree(a[flips_a ? 0 : 1], b[flips_b ? 1 : 0]),
        "inner dimensions differ: a is {}{}, b is {}{}", a, flips_a ? " transposed" : "", b,
        flips_b ? " transposed" : "");
  return {a[flips_a ? 1 : 0], b[flips_b ? 0 : 1]};
}

// The matrix of `height` rows whose terms are `weights`, at these places, times `dense`.
Tensor TimesDense(const Tensor& places, int row_axis, const Tensor& weights, int64_t height,
                  const Tensor& dense) {
  Tensor out = cpu::ZerosOf(dense.dtype(), {height, dense.dim(1)});
  if (out.size() == 0) return out;
  const Coordinates terms(places);
  const Positions order = SortedOrder(terms, {row_axis});
  Positions rows(order.size());
  Positions columns(order.size());
  for (size_t i = 0; i < order.size(); ++i) {
    rows[i] = terms[order[i]][row_axis];
    columns[i] = terms[order[i]][1 - row_axis];
  }
  cpu::SumWeightedRows({rows, columns, Picked(weights, order)}, dense, out);
  return out;
}

Tensor Adjoint(const Tensor& x) { return Conj(Transpose(x, Ints({1, 0}))); }

void SparseTimesDenseShape(ShapeContext& c) {
  const Shape a = CheckSparse(c, 0).dense;
  Check(DimsAgree(a.rank(), 2), "a_shape must have 2 dimensions, got {}", a);
  c.SetShape(
      0, ProductShape(a, c.attr<bool>("adjoint_a"), c.WithRank(3, 2), c.attr<bool>("adjoint_b")));
}

void SparseTimesDense(KernelContext& c) {
  const FrameScope eager(EmptyFrame());
  const SparseTensor a = SparseTensor::Bounded(c, 0);
  const bool flips_a = c.attr<bool>("adjoint_a");
  const Tensor b = c.attr<bool>("adjoint_b") ? Adjoint(c.input(3)) : c.input(3);
  c.SetOutput(0, TimesDense(a.indices, flips_a ? 1 : 0, flips_a ? Conj(a.values) : a.values,
                            c.output_shape(0)[0], b));
}

Gradients SparseTimesDenseGradient(const Backward& b) {
  const bool flips_a = b.attr<bool>("adjoint_a");
  const bool flips_b = b.attr<bool>("adjoint_b");
  const auto for_values = [&] {
    const Tensors axes = CallAll<"Unpack">({b.input(0)}, {{"num", 2}, {"axis", 1}});
    const Tensor dense = flips_b ? Transpose(b.input(3), Ints({1, 0})) : Conj(b.input(3));
    const Tensor terms =
        Gather(b.grad(0), axes[flips_a ? 1 : 0]) * Gather(dense, axes[flips_a ? 0 : 1]);
    return flips_a ? Conj(Sum(terms, Int(1))) : Sum(terms, Int(1));
  };
  const auto for_dense = [&] {
    const Tensor product = Call<"SparseTensorDenseMatMul">(
        {b.input(0), b.input(1), b.input(2), b.grad(0)}, {{"adjoint_a", !flips_a}});
    return flips_b ? Adjoint(product) : product;
  };
  return {{}, b.For(1, for_values), {}, b.For(3, for_dense)};
}

// SparseMatMul's operands are dense, with hints that many of their elements are zero.
Tensor Float32Product(const Tensor& a, bool flips_a, const Tensor& b, bool flips_b) {
  return Call<"MatMul">({Cast(a, DType::kFloat32), Cast(b, DType::kFloat32)},
                        {{"transpose_a", flips_a}, {"transpose_b", flips_b}});
}

void HintedProductShape(ShapeContext& c) {
  const Shape a = c.WithRank(0, 2);
  c.SetShape(0, ProductShape(a, c.attr<bool>("transpose_a"), c.WithRank(1, 2),
                             c.attr<bool>("transpose_b")));
}

void HintedProduct(KernelContext& c) {
  const FrameScope eager(EmptyFrame());
  c.SetOutput(0, Float32Product(c.input(0), c.attr<bool>("transpose_a"), c.input(1),
                                c.attr<bool>("transpose_b")));
}

Gradients HintedProductGradient(const Backward& b) {
  const bool flips_a = b.attr<bool>("transpose_a");
  const bool flips_b = b.attr<bool>("transpose_b");
  const auto for_a = [&] {
    return Cast(flips_a ? Float32Product(b.input(1), flips_b, b.grad(0), true)
                        : Float32Product(b.grad(0), false, b.input(1), !flips_b),
                b.input_like(0).dtype());
  };
  const auto for_b = [&] {
    return Cast(flips_b ? Float32Product(b.grad(0), true, b.input(0), flips_a)
                        : Float32Product(b.input(0), !flips_a, b.grad(0), false),
                b.input_like(1).dtype());
  };
  return {b.For(0, for_a), b.For(1, for_b)};
}

// The second version gives only the rows that were used, and then their numbers.
void SegmentGradShape(ShapeContext& c) {
  c.WithRank(1, 1);
  c.WithRank(2, 1);
  c.SameShape(1, 2);
  const int64_t height = SizeFrom(c, 3);
  c.SetShape(0, WithDim(c.WithRankAtLeast(0, 1), 0, c.num_outputs() > 1 ? kUnknownDim : height));
  if (c.num_outputs() > 1) c.SetShape(1, {kUnknownDim});
}

// Each index counts for its segment's size to the power `exponent`.
Tensor SegmentWeights(cpu::RowIndices segments, const Positions& sizes, double exponent) {
  std::vector<double> of_segment(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    of_segment[i] = std::pow(static_cast<double>(sizes[i]), exponent);
  }
  return Picked(Tensor::Copy(DType::kFloat64, {std::ssize(sizes)}, of_segment.data()), segments);
}

void SegmentGrad(KernelContext& c, double exponent) {
  const Tensor& grad = c.input(0);
  int64_t height = c.input(3).ToInt();
  const Tensor indices = CheckedIndices(c.input(1), height);
  const Tensor segments = CheckedIndices(c.input(2), grad.dim(0), "segment_ids");
  const int64_t count = indices.size();
  Groups used;
  if (c.num_outputs() > 1) {
    used = GroupBy(Coordinates(indices.Reshaped({count, 1})), {0});
    height = std::ssize(used.firsts);
    c.SetOutput(1, Picked(c.input(1), used.firsts));
  }
  const Shape shape = WithDim(grad.shape(), 0, height);
  if (grad.size() == 0) return c.SetOutput(0, cpu::ZerosOf(grad.dtype(), shape));

  const cpu::RowIndices rows = c.num_outputs() > 1 ? used.of_entry : RowsIn(indices);
  const Tensor places = Tensor::Allocate(DType::kInt64, {count, 2});
  const Coordinates terms(places);
  Positions sizes(grad.dim(0), 0);
  for (int64_t i = 0; i < count; ++i) {
    terms[i][0] = rows[i];
    terms[i][1] = RowsIn(segments)[i];
    ++sizes[terms[i][1]];
  }
  const Tensor weights = Converted(SegmentWeights(RowsIn(segments), sizes, exponent), grad.dtype());
  const Tensor matrix = grad.Reshaped({grad.dim(0), grad.size() / grad.dim(0)});
  c.SetOutput(0, TimesDense(places, 0, weights, height, matrix).Reshaped(shape));
}

// The forward op would do, but for needing its segments in order.
Gradients SegmentGradGradient(const Backward& b, double exponent) {
  Tensor rows = b.input(1);
  if (b.num_outputs() > 1) {
    const Tensor found = Call<"LowerBound">({ExpandDims(b.output(1), 0), ExpandDims(rows, 0)});
    rows = Reshape(found, Dims{-1});
  }
  const Tensor& segments = b.input(2);
  const Tensor count = DimOf(b.input_like(0), 0);
  const Tensor sums = Call<"SparseSegmentSumGrad">({b.grad(0), segments, rows, count});
  if (exponent == 0) return sums;
  const Tensor ones = Cast(OnesFor(segments), DType::kFloat64);
  const Tensor sizes = Call<"UnsortedSegmentSum">({ones, segments, count});
  const Tensor weights =
      Call<"Pow">({Call<"Maximum">({sizes, ScalarLike(1, sizes)}), ScalarLike(exponent, sizes)});
  return sums * AlignLeading(Cast(weights, sums.dtype()), sums);
}

void AddSegmentGrads(OpTable& ops, const std::string& forward, double exponent) {
  for (const bool gives_rows : {false, true}) {
    ops.Add(fmt::format("{}Grad{}(grad: T, indices: Tidx, segment_ids: Tsegmentids,"
                        " {}output_dim0: int32) -> (output: T{}) [T: inexact, Tidx: index = int32,"
                        " Tsegmentids: index = int32]",
                        forward, gives_rows ? "V2" : "", gives_rows ? "dense_" : "",
                        gives_rows ? ", sorted_unique_indices: Tidx" : ""))
        .Shape(SegmentGradShape)
        .Kernel(Widened([exponent](KernelContext& c) { SegmentGrad(c, exponent); }))
        .Gradient(Saves::Shapes(),
                  [exponent](const Backward& b) { return SegmentGradGradient(b, exponent); });
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(SparseProducts) {
  ops.Add(
         "SparseTensorDenseMatMul(a_indices: Tindices, a_values: T, a_shape: int64, b: T) ->"
         " (product: T) [T: numeric, Tindices: index = int64, adjoint_a: bool = false,"
         " adjoint_b: bool = false]")
      .Shape(SparseTimesDenseShape)
      .Kernel(Widened(SparseTimesDense))
      .Gradient(Saves::Input(1, 3), SparseTimesDenseGradient);

  ops.Add(
         "SparseMatMul(a: Ta, b: Tb) -> (product: float32) [transpose_a: bool = false,"
         " transpose_b: bool = false, a_is_sparse: bool = false, b_is_sparse: bool = false,"
         " Ta: float32|bfloat16 = float32, Tb: float32|bfloat16 = float32]")
      .Shape(HintedProductShape)
      .Kernel(HintedProduct)
      .Gradient(Saves::OtherFactor(), HintedProductGradient);

  AddSegmentGrads(ops, "SparseSegmentSum", 0);
  AddSegmentGrads(ops, "SparseSegmentMean", -1);
  AddSegmentGrads(ops, "SparseSegmentSqrtN", -0.5);
}

}  // namespace capstan
