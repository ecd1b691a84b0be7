// Ops that read or write elements by index.

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"

namespace capstan::onnx {
namespace {

Tensor IndicesIn(const Value& given) {
  Check(kIndex.Contains(given.dtype()), "indices must be int32 or int64, got {}", given.dtype());
  return given.tensor();
}

// An index that is too low stays negative, for the stock op to refuse.
Tensor CountedFromStart(const Tensor& indices, const Tensor& lengths) {
  const Tensor wide = Cast(indices, DType::kInt64);
  return Select(Call<"Less">({wide, ScalarLike(0, wide)}), wide + lengths, wide);
}

// Indices into one axis of `x`, with none that counts from the end.
Tensor IndicesAlong(const Value& x, int axis, const Value& given) {
  Tensor indices = IndicesIn(given);
  if (const std::optional<Dims> known = KnownInts(indices)) {
    const int64_t length = x.dim(axis);
    for (const int64_t index : *known) {
      Check(length < 0 || (index >= -length && index < length),
            "index {} is out of range for axis {} of {}", index, axis, x.shape());
    }
    if (std::ranges::all_of(*known, [](int64_t index) { return index >= 0; })) return indices;
  }
  return CountedFromStart(indices, Extent::Of(x, axis).tensor());
}

// The same for tuples that index the axes of `x` from `first` on.
Tensor TuplesInto(const Tensor& x, int first, const Value& given) {
  Check(given.rank() > first, "the indices must have more than {} axes, got {}", first,
        given.shape());
  Check(given.dim(-1) <= Value(x).rank() - first, "tuples of {} indices are too long for {}",
        given.dim(-1), x.shape());
  const Tensor lengths =
      Call<"Slice">({ShapeOf(x, DType::kInt64), Packed({first}), Packed({Extent::Of(given, -1)})});
  return CountedFromStart(IndicesIn(given), lengths);
}

// The position of each element of `shape` on one of its axes.
Tensor CoordinatesOn(const Extents& shape, int axis) {
  const int trailing = static_cast<int>(shape.size()) - 1 - axis;
  return Call<"BroadcastTo">({PositionsUpTo(shape[axis], trailing), Packed(shape)});
}

Value GatherAlong(const Value& x, int axis, const Tensor& indices) {
  const Tensor picked = Call<"GatherV2">({x.stored(), indices, Int(x.StoredAxis(axis))});
  return x.order().empty() ? picked : WithAxesReplaced(x, {axis}, Value(indices).rank(), picked);
}

Value GatherData(const NodeCall& n) {
  const Value& x = n.value(0);
  const int axis = NormalizeAxis(n.int_attr("axis", 0), x.rank());
  return GatherAlong(x, axis, IndicesAlong(x, axis, n.value(1)));
}

Value Compress(const NodeCall& n) {
  const Value x = n.has_attr("axis") ? n.value(0) : Reshape(n.input(0), Dims{-1});
  const Value& condition = n.value(1);
  Check(condition.dtype() == DType::kBool && condition.rank() == 1,
        "the condition must be a vector of bool, got {}", condition.stored());
  return GatherAlong(x, NormalizeAxis(n.int_attr("axis", 0), x.rank()),
                     Reshape(Call<"Where">({condition.tensor()}), Dims{-1}));
}

// Of GatherElements and ScatterElements.
int ElementsAxis(const NodeCall& n) {
  const Value& x = n.value(0);
  const Value& indices = n.value(1);
  const int axis = NormalizeAxis(n.int_attr("axis", 0), x.rank());
  const auto fits = [&](int64_t i) {
    return i == axis || x.dim(i) < 0 || indices.dim(i) <= x.dim(i);
  };
  Check(indices.rank() == x.rank() && std::ranges::all_of(AxesBetween(0, x.rank()), fits),
        "indices of shape {} do not fit data of shape {}", indices.shape(), x.shape());
  return axis;
}

Value GatherElements(const NodeCall& n) {
  const int axis = ElementsAxis(n);
  const int last = n.value(0).rank() - 1;
  Dims axes = AxesBetween(0, last + 1);
  std::swap(axes[axis], axes[last]);
  const Value indices = StoredAs(IndicesAlong(n.value(0), axis, n.value(1)), axes);
  Tensor x = n.value(0).InOrder(axes);
  const Shape batch = indices.stored().shape().Slice(0, last);
  if (!batch.IsFullyKnown() || batch != x.shape().Slice(0, last)) {
    Extents size = ExtentsOf(indices.stored());
    size.back() = -1;
    x = Call<"Slice">({x, Packed(Extents(last + 1, 0)), Packed(size)});
  }
  return indices.WithStored(
      Call<"GatherV2">({x, indices.stored(), Int(last)}, {{"batch_dims", last}}));
}

Value GatherTuples(const NodeCall& n) {
  const Value x = n.input(0);
  const int64_t batch_dims = n.int_attr("batch_dims", 0);
  Check(batch_dims >= 0 && batch_dims < x.rank(), "batch_dims is {}, and the data is {}",
        batch_dims, x.shape());
  const int batch = static_cast<int>(batch_dims);
  const Tensor tuples = TuplesInto(x.stored(), batch, n.value(1));
  if (batch == 0) return Call<"GatherNd">({x.stored(), tuples});
  Check(x.shape().Slice(0, batch).IsCompatibleWith(tuples.shape().Slice(0, batch)),
        "data {} and indices {} differ in their first {} axes", x.shape(), tuples.shape(), batch);
  Extents shape = ExtentsOf(tuples);
  shape.back() = 1;
  Tensors columns;
  for (int axis = 0; axis < batch; ++axis) columns.push_back(CoordinatesOn(shape, axis));
  columns.append(Tensors{tuples, Int(-1)});
  return Call<"GatherNd">({x.stored(), Call<"ConcatV2">(columns)});
}

// No stock op scatters by multiplying, so this first multiplies the updates of each slice.
Tensor ScatteredProduct(const Tensor& x, const Tensor& tuples, const Tensor& updates) {
  const int64_t depth = tuples.dim(-1);
  if (depth < 0) FailUntilRun("the length of the index tuples");
  Extents shape = ExtentsOf(x);
  shape.erase(shape.begin() + depth, shape.end());
  const Extent count = Multiplied(shape);
  const Tensor slices = Call<"GatherNd">({ReshapedTo(PositionsUpTo(count), shape), tuples});
  const Tensor factors = Call<"UnsortedSegmentProd">({updates, slices, count.tensor()});
  return x * ReshapeLike(factors, x);
}

Tensor Scattered(const NodeCall& n, const Tensor& x, const Tensor& tuples) {
  const std::string reduction = n.choice_attr("reduction", {"none", "add", "mul", "max", "min"});
  const Tensor updates = n.input(2);
  if (const int64_t depth = tuples.dim(-1); depth >= 0) {
    const Shape slices =
        tuples.shape().Slice(0, -1).Concat(x.shape().Slice(static_cast<int>(depth)));
    Check(slices.IsCompatibleWith(updates.shape()), "the updates must have the shape {}, got {}",
          slices, updates.shape());
  }
  const Tensors operands = {x, tuples, updates};
  if (reduction == "none") return Call<"TensorScatterUpdate">(operands);
  if (reduction == "add") return Call<"TensorScatterAdd">(operands);
  if (reduction == "max") return Call<"TensorScatterMax">(operands);
  if (reduction == "min" || x.dtype() == DType::kBool) return Call<"TensorScatterMin">(operands);
  return ScatteredProduct(x, tuples, updates);
}

Tensor ScatterElements(const NodeCall& n) {
  const int along = ElementsAxis(n);
  const Extents shape = ExtentsOf(n.value(1));
  const Tensor indices = Cast(IndicesAlong(n.value(0), along, n.value(1)), DType::kInt64);
  Tensors coordinates;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    coordinates.push_back(axis == along ? indices : CoordinatesOn(shape, axis));
  }
  return Scattered(n, n.input(0), Call<"Pack">(coordinates, {{"axis", -1}}));
}

Tensor ScatterTuples(const NodeCall& n) {
  const Tensor x = n.input(0);
  return Scattered(n, x, TuplesInto(x, 0, n.value(1)));
}

Value UpdateCache(const NodeCall& n) {
  const int rank = n.value(0).rank();
  const int axis = NormalizeAxis(n.int_attr("axis", -2), rank);
  Check(axis > 0, "the axis must not be the batch's");
  Check(n.value(1).rank() == rank && DimsAgree(n.value(0).dim(0), n.value(1).dim(0)),
        "an update of shape {} does not fit a cache of shape {}", n.value(1).shape(),
        n.value(0).shape());
  // The tuples reach down to the sequence's axis, which spares the cache a Transpose.
  Extents shape = ExtentsOf(n.value(1));
  shape.erase(shape.begin() + axis + 1, shape.end());
  Check(n.value(0).shape().Slice(0, axis).IsCompatibleWith(n.value(1).shape().Slice(0, axis)),
        "the update {} and the cache {} differ before the axis", n.value(1).shape(),
        n.value(0).shape());
  Tensors coordinates;
  for (int i = 0; i <= axis; ++i) coordinates.push_back(CoordinatesOn(shape, i));
  Tensor& positions = coordinates.back();
  if (n.has(2)) {
    Extents column(axis + 1, 1);
    column[0] = shape[0];
    positions = positions + ReshapedTo(Cast(IndicesIn(n.value(2)), DType::kInt64), column);
  }
  if (n.choice_attr("mode", {"linear", "circular"}) == "circular") {
    positions = Call<"FloorMod">({positions, Extent::Of(n.value(0), axis).tensor()});
  }
  return Call<"TensorScatterUpdate">(
      {n.input(0), Call<"Pack">(coordinates, {{"axis", -1}}), n.input(1)});
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Indexing) {
  ops.Add("Gather(data, indices) axis", KeepingElementType<GatherData>);
  ops.Add("GatherElements(data, indices) axis", GatherElements);
  ops.Add("GatherND(data, indices) batch_dims", GatherTuples);
  ops.Add("Compress(input, condition) axis", Compress);
  ops.Add("Scatter(data, indices, updates) axis", ScatterElements);
  ops.Add("ScatterElements(data, indices, updates) axis reduction", ScatterElements);
  ops.Add("ScatterND(data, indices, updates) reduction", ScatterTuples);
  ops.Add("TensorScatter(past_cache, update, write_indices) axis mode",
          KeepingElementType<UpdateCache>);
}

}  // namespace capstan::onnx
