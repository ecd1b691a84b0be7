#include "ops/array/indexing/indexing.h"

#include <algorithm>

namespace capstan {
namespace {

int NormalizeBatchDims(int64_t batch_dims, const Shape& indices) {
  Check(batch_dims >= -indices.rank() && batch_dims <= indices.rank(),
        "batch_dims {} is out of range for indices of shape {}", batch_dims, indices);
  return static_cast<int>(batch_dims < 0 ? batch_dims + indices.rank() : batch_dims);
}

// The gradient ops take neither of the 16-bit index types.
Tensor WideIndices(const Tensor& indices) {
  return kIndex.Contains(indices.dtype()) ? indices : Cast(indices, DType::kInt32);
}

Gradient RowsGradient(const Tensor& grad, const Tensor& params, const Tensor& indices) {
  const Tensor shape = ShapeOf(params, DType::kInt64);
  if (indices.rank() == 1) return Gradient::Rows(grad, indices, shape);
  const Shape rows = Shape{indices.size()}.Concat(GradientTypeOf(params).shape.Slice(1));
  const Tensor rows_shape =
      rows.IsFullyKnown()
          ? Ints(rows.dims(), DType::kInt64)
          : Concat({ExpandDims(CountOf(indices, DType::kInt64), 0), Tail(shape, Int(1))});
  return Gradient::Rows(Reshape(grad, rows_shape), Reshape(indices, Dims{-1}), shape);
}

}  // namespace

Tensor CheckedIndices(const Tensor& indices, int64_t limit, std::string_view name) {
  Tensor wide = Converted(indices, DType::kInt64);
  const cpu::RowIndices rows = RowsIn(wide);
  const auto bad = std::ranges::find_if(rows, [=](int64_t row) { return row < 0 || row >= limit; });
  if (bad != rows.end()) {
    Fail(Code::kInvalidArgument, "element {} of {} is {}, which is not in [0, {})",
         bad - rows.begin(), name, *bad, limit);
  }
  return wide;
}

Shape SliceShapeOf(const ShapeContext& c, int data, int ids) {
  const int rank = c.shape(ids).rank();
  if (rank < 0) return Shape::Unknown();
  if (!c.shape(data).Slice(0, rank).IsCompatibleWith(c.shape(ids))) {
    Fail(Code::kInvalidArgument, "the shape of {}, {}, must start with that of {}, {}",
         c.input_name(data), c.input(data), c.input_name(ids), c.input(ids));
  }
  return c.shape(data).Slice(rank);
}

Shape GatherShape(const Shape& params, const Shape& indices, std::optional<int64_t> axis,
                  int64_t batch_dims) {
  Check(!params.IsScalar(), "params must have rank 1 or more, got a scalar");
  if (!params.has_rank() || !indices.has_rank()) return Shape::Unknown();
  const int batch = NormalizeBatchDims(batch_dims, indices);
  if (!axis) return Shape::OfRank(params.rank() - 1 + indices.rank() - batch);
  const int along = NormalizeAxis(*axis, params.rank());
  Check(batch <= along, "batch_dims {} must not be above axis {}", batch, along);
  const std::optional<Shape> batches = Merge(params.Slice(0, batch), indices.Slice(0, batch));
  if (!batches) {
    Fail(Code::kInvalidArgument, "params {} and indices {} differ in their first {} dimensions",
         params, indices, batch);
  }
  return batches->Concat(params.Slice(batch, along))
      .Concat(indices.Slice(batch))
      .Concat(params.Slice(along + 1));
}

Tensor GatherSlices(const Tensor& params, const Tensor& indices, int64_t axis, int64_t batch_dims) {
  const Shape shape = GatherShape(params.shape(), indices.shape(), axis, batch_dims);
  const Dims& dims = params.shape().dims();
  const AxisSplit split = AxisSplit::Of(dims, NormalizeAxis(axis, params.rank()));
  const Tensor rows = CheckedIndices(indices, split.length);
  const int64_t batches =
      AxisSplit::Of(dims, NormalizeBatchDims(batch_dims, indices.shape())).outer;
  Tensor out = Tensor::Allocate(params.dtype(), shape);
  cpu::GatherRows(params, split, RowsIn(rows), out, batches);
  return out;
}

Gradient GatherGradient(const Tensor& grad, const Tensor& params, const Tensor& indices,
                        const Tensor& axis, int64_t batch_dims) {
  const std::optional<Dims> known = KnownInts(axis);
  const int rank = GradientTypeOf(params).shape.rank();
  if (known && (known->front() == 0 || (rank > 0 && known->front() == -rank))) {
    return RowsGradient(grad, params, WideIndices(indices));
  }
  const Tensor shape = ShapeOf(params, DType::kInt64);
  const Tensor along = Call<"FloorMod">({Cast(axis, DType::kInt32), RankOf(params)});
  const Tensor batch = batch_dims < 0 ? RankOf(indices) + Int(batch_dims) : Int(batch_dims);
  const Tensor rest = Tail(shape, along);
  const FoldedGather sizes{
      .batch = ProductOf(Head(shape, batch)),
      .outer = ProductOf(Tail(Head(shape, along), batch)),
      .length = Head(rest, Int(1)),
      .inner = ProductOf(Tail(rest, Int(1))),
      .picks = ProductOf(Tail(ShapeOf(indices, DType::kInt64), batch)),
  };
  return Reshape(FoldedGatherGradient(grad, indices, sizes), shape);
}

Tensor FoldedGatherGradient(const Tensor& grad, const Tensor& indices, const FoldedGather& sizes) {
  const Tensor one = Ints({1}, DType::kInt64);
  const Tensor slabs = Reshape(sizes.batch * sizes.outer, Dims{});
  const Tensor starts = Iota(Int(0, DType::kInt64), slabs) * sizes.length;
  const Tensor rows =
      Reshape(starts, Concat({sizes.batch, sizes.outer, one})) +
      Reshape(Cast(indices, DType::kInt64), Concat({sizes.batch, one, sizes.picks}));
  const Tensor slices = Reshape(grad, Concat({sizes.batch, sizes.outer, sizes.picks, sizes.inner}));
  return Call<"UnsortedSegmentSum">({slices, rows, Reshape(slabs * sizes.length, Dims{})});
}

Shape NdSlicesShape(const Shape& whole, const Shape& indices) {
  Check(!whole.IsScalar(), "cannot index into a scalar");
  Check(!indices.IsScalar(), "indices must have rank 1 or more, got a scalar");
  const int64_t depth = indices[-1];
  if (depth < 0 || !whole.has_rank()) return Shape::Unknown();
  Check(depth <= whole.rank(), "indices of shape {} hold tuples of {}, too long for shape {}",
        indices, depth, whole);
  return indices.Slice(0, -1).Concat(whole.Slice(static_cast<int>(depth)));
}

void CheckNdUpdates(const Shape& whole, const Shape& indices, const Shape& updates) {
  const Shape slices = NdSlicesShape(whole, indices);
  Check(slices.IsCompatibleWith(updates),
        "updates must have shape {} for indices of shape {} into {}, got {}", slices, indices,
        whole, updates);
}

bool IgnoresBadIndices(const Op& op) {
  const auto& policy = op.attr<std::string>("bad_indices_policy");
  Check(policy.empty() || policy == "DEFAULT" || policy == "ERROR" || policy == "IGNORE",
        "attr bad_indices_policy must be DEFAULT, ERROR or IGNORE, got '{}'", policy);
  return policy == "IGNORE";
}

Tensor NdPositions(const Tensor& indices, const Shape& whole, bool ignore_bad) {
  const Tensor tuples = Converted(indices, DType::kInt64);
  const int64_t depth = indices.dim(-1);
  const int64_t* dims = whole.dims().data();
  Tensor positions = Tensor::Allocate(DType::kInt64, indices.shape().Slice(0, -1));
  const int64_t* tuple = tuples.data<int64_t>();
  for (int64_t& position : positions.elements<int64_t>()) {
    position = 0;
    for (int64_t i = 0; i < depth && position >= 0; ++i) {
      position = tuple[i] >= 0 && tuple[i] < dims[i] ? position * dims[i] + tuple[i] : -1;
    }
    if (position < 0 && !ignore_bad) {
      Fail(Code::kInvalidArgument, "index {} is out of range for shape {}",
           Dims(tuple, tuple + depth), whole);
    }
    tuple += depth;
  }
  return positions;
}

Tensor GatherNdSlices(const Tensor& params, const Tensor& indices, bool ignore_bad) {
  const Shape shape = NdSlicesShape(params.shape(), indices.shape());
  const Tensor positions = NdPositions(indices, params.shape(), ignore_bad);
  Tensor out =
      ignore_bad ? cpu::ZerosOf(params.dtype(), shape) : Tensor::Allocate(params.dtype(), shape);
  const int depth = static_cast<int>(indices.dim(-1));
  cpu::GatherRows(params, AxisSplit::Of(params.shape().dims(), 0, depth), RowsIn(positions), out);
  return out;
}

Tensor GatherNdGradient(const Tensor& grad, const Tensor& params, const Tensor& indices,
                        const Attrs& attrs) {
  const Tensor wide = WideIndices(indices);
  return Call<"ScatterNd">({wide, grad, ShapeOf(params, wide.dtype())}, attrs);
}

void ScatterSlices(Combiner combiner, const Tensor& indices, const Tensor& updates,
                   const Tensor& target) {
  const AxisSplit split = AxisSplit::Of(target.shape().dims(), 0);
  const Tensor rows = CheckedIndices(indices, split.length);
  cpu::ScatterRows(combiner, updates, RowsIn(rows), split.inner, target);
}

void ScatterNdSlices(Combiner combiner, const Tensor& indices, const Tensor& updates,
                     const Tensor& target, bool ignore_bad) {
  const Tensor positions = NdPositions(indices, target.shape(), ignore_bad);
  const AxisSplit split =
      AxisSplit::Of(target.shape().dims(), 0, static_cast<int>(indices.dim(-1)));
  cpu::ScatterRows(combiner, updates, RowsIn(positions), split.inner, target);
}

}  // namespace capstan
