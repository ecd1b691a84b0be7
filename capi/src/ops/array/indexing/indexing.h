#pragma once

#include "cpu/copy/rows.h"  // IWYU pragma: export
#include "ops/array/array_support.h"

// Gathering and scattering, for the ops on tensors and for those on variables. A kernel's routine
// takes operands that have passed the shape check beside it, and writes nothing if it fails.

namespace capstan {

// Indices as an int64 tensor, checked to lie in [0, limit). `name` is for the error.
Tensor CheckedIndices(const Tensor& indices, int64_t limit, std::string_view name = "indices");
inline cpu::RowIndices RowsIn(const Tensor& indices) { return indices.elements<const int64_t>(); }

// The shape of one slice of input `data`, whose leading dimensions must be those of input `ids`.
Shape SliceShapeOf(const ShapeContext& c, int data, int ids);

// GatherV2. `axis` is absent if unknown; it and `batch_dims` may be negative.
Shape GatherShape(const Shape& params, const Shape& indices, std::optional<int64_t> axis,
                  int64_t batch_dims);
Tensor GatherSlices(const Tensor& params, const Tensor& indices, int64_t axis, int64_t batch_dims);
// Sparse rows along axis 0, and otherwise dense. `params` may be a variable.
Gradient GatherGradient(const Tensor& grad, const Tensor& params, const Tensor& indices,
                        const Tensor& axis, int64_t batch_dims);

// The sizes, as int64 vectors of one, of a gather from [batch, outer, length, inner] by indices of
// [batch, picks].
struct FoldedGather {
  Tensor batch;
  Tensor outer;
  Tensor length;
  Tensor inner;
  Tensor picks;
};
// Its dense gradient, as a matrix with `inner` columns.
Tensor FoldedGatherGradient(const Tensor& grad, const Tensor& indices, const FoldedGather& sizes);

// The shape of the slices of `whole` that the index tuples along the last axis of `indices` name:
// the output of GatherNd, and the updates of ScatterNd.
Shape NdSlicesShape(const Shape& whole, const Shape& indices);
void CheckNdUpdates(const Shape& whole, const Shape& indices, const Shape& updates);
// Reads and checks the op's bad_indices_policy attr.
bool IgnoresBadIndices(const Op& op);
// For each tuple, the row-major position of its slice, or -1 if it is out of range and ignored.
Tensor NdPositions(const Tensor& indices, const Shape& whole, bool ignore_bad);

Tensor GatherNdSlices(const Tensor& params, const Tensor& indices, bool ignore_bad);
// `attrs` may hold a bad_indices_policy. `params` may be a variable.
Tensor GatherNdGradient(const Tensor& grad, const Tensor& params, const Tensor& indices,
                        const Attrs& attrs = {});

// These combine `updates`, which may be a scalar, into `target`, in the order of the indices.
void ScatterSlices(Combiner combiner, const Tensor& indices, const Tensor& updates,
                   const Tensor& target);
void ScatterNdSlices(Combiner combiner, const Tensor& indices, const Tensor& updates,
                     const Tensor& target, bool ignore_bad);

}  // namespace capstan
