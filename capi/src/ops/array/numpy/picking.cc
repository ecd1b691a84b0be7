#include "ops/array/numpy/picking.h"

#include <algorithm>
#include <vector>

#include "ops/array/array_support.h"

namespace capstan {
namespace {

using SubscriptKind = Subscript::Kind;

bool HasTensor(std::span<const Subscript> subscripts) {
  return std::ranges::count(subscripts, SubscriptKind::kTensor, &Subscript::kind) > 0;
}

bool TakesWholeAxis(const Subscript& item) {
  return item.kind == SubscriptKind::kRange && item.begin == Subscript::kOpen &&
         item.end == Subscript::kOpen && item.stride == 1;
}

const Tensor& TensorOf(const Subscript& item, TensorSpan tensors) {
  Check(item.begin >= 0 && item.begin < std::ssize(tensors), "there is no subscript tensor {}",
        item.begin);
  const Tensor& tensor = tensors[item.begin];
  Check(kInteger.Contains(tensor.dtype()) || (tensor.dtype() == DType::kBool && tensor.rank() > 0),
        "a subscript must be integers, or a bool mask of a known rank above 0, got {}", tensor);
  return tensor;
}

int AxesUsedBy(const Subscript& item, TensorSpan tensors) {
  if (item.kind == SubscriptKind::kNewAxis || item.kind == SubscriptKind::kEllipsis) return 0;
  if (item.kind != SubscriptKind::kTensor) return 1;
  const Tensor& tensor = TensorOf(item, tensors);
  return tensor.dtype() == DType::kBool ? tensor.rank() : 1;
}

// Subscripts, as a slice that leaves some axes whole, and then positions along those.
class Picks {
 public:
  // `x` may be a variable.
  Picks(const Tensor& x, std::span<const Subscript> subscripts, TensorSpan tensors)
      : x_(x), shape_(GradientTypeOf(x).shape) {
    int used = 0;
    for (const Subscript& item : subscripts) used += AxesUsedBy(item, tensors);
    Check(!shape_.has_rank() || used <= shape_.rank(),
          "the subscripts are for {} axes, but the shape is {}", used, shape_);
    int new_axes = 0;
    int axis = 0;
    bool after_gap = false;
    for (const Subscript& item : subscripts) {
      const int count = AxesUsedBy(item, tensors);
      if (item.kind == SubscriptKind::kTensor || item.kind == SubscriptKind::kIndex) {
        adjacent_ = adjacent_ && !after_gap;
        AddPositions(item.kind == SubscriptKind::kIndex ? Int(item.begin, DType::kInt64)
                                                        : TensorOf(item, tensors),
                     axis);
        for (int i = 0; i < count; ++i) axes_.push_back(new_axes + axis + i);
        slice_.resize(slice_.size() + count);
      } else {
        after_gap = !axes_.empty();
        slice_.push_back(item);
      }
      if (item.kind == SubscriptKind::kNewAxis) ++new_axes;
      axis += item.kind == SubscriptKind::kEllipsis ? KnownRank(shape_) - used : count;
    }
  }

  // Whether the positions are for the first axes, and the others are taken whole.
  bool AreLeading() const { return !Slices() && AreFirst(); }

  // The positions, broadcast together and stacked along a last axis.
  Tensor Tuples() const {
    Tensor zeros = ZerosFor(positions_[0]);
    for (size_t i = 1; i < positions_.size(); ++i) zeros = zeros + ZerosFor(positions_[i]);
    Tensors spread;
    for (const Tensor& each : positions_) spread.push_back(each + zeros);
    return Call<"Pack">(spread, {{"axis", -1}});
  }

  Tensor From(const Tensor& whole) const {
    const Tensor y = Slices() ? ApplySubscripts(whole, slice_) : whole;
    if (axes_.size() == 1) return Call<"GatherV2">({y, positions_[0], Int(axes_[0])});
    if (AreFirst()) return Call<"GatherNd">({y, Tuples()});
    Dims order = axes_;
    for (int axis = 0; axis < KnownRank(y.shape()); ++axis) {
      if (std::ranges::count(axes_, axis) == 0) order.push_back(axis);
    }
    const Tensor tuples = Tuples();
    Tensor picked = Call<"GatherNd">({Transpose(y, Ints(order)), tuples});
    if (!adjacent_) return picked;
    // The positions' axes take the place of those that they index.
    order.clear();
    for (int axis = 0; axis < KnownRank(picked.shape()); ++axis) order.push_back(axis);
    int64_t* const others = order.data() + tuples.rank() - 1;
    std::rotate(order.data(), others, others + axes_[0]);
    return Transpose(picked, Ints(order));
  }

 private:
  static int KnownRank(const Shape& shape) {
    Check(shape.has_rank(), "these subscripts need tensors whose ranks are known");
    return shape.rank();
  }

  bool Slices() const { return !std::ranges::all_of(slice_, TakesWholeAxis); }
  bool AreFirst() const { return axes_.back() + 1 == std::ssize(axes_); }

  void AddPositions(const Tensor& given, int axis) {
    if (given.dtype() == DType::kBool) {
      for (int i = 0; i < given.rank(); ++i) RequireSameLength(given, i, axis + i);
      positions_.append(
          CallAll<"Unpack">({Call<"Where">({given})}, {{"num", given.rank()}, {"axis", 1}}));
      return;
    }
    Tensor positions = Cast(given, DType::kInt64);
    if (kSigned.Contains(given.dtype())) {
      // One that is out of range stays as it was written, for the error to show.
      const Tensor zero = Int(0, DType::kInt64);
      const Tensor wrapped = positions + DimOf(x_, axis, DType::kInt64);
      const Tensor from_end = Call<"LogicalAnd">(
          {Call<"Less">({positions, zero}), Call<"GreaterEqual">({wrapped, zero})});
      positions = Select(from_end, wrapped, positions);
    }
    positions_.push_back(positions);
  }

  void RequireSameLength(const Tensor& mask, int mask_axis, int axis) const {
    Check(DimsAgree(mask.dim(mask_axis), shape_[axis]),
          "the mask {} does not fit the shape {} at axis {}", mask, shape_, axis);
    if (mask.dim(mask_axis) >= 0 && shape_[axis] >= 0) return;
    const Tensor own = DimOf(mask, mask_axis, DType::kInt64);
    const Tensor wanted = DimOf(x_, axis, DType::kInt64);
    const Tensor text = Literal(Tensor::OfString("a mask and its axis differ in length:"));
    Call<"Assert">({Call<"Equal">({own, wanted}), text, own, wanted});
  }

  Tensor x_;
  Shape shape_;
  std::vector<Subscript> slice_;
  Dims axes_;  // Of the slice.
  Tensors positions_;
  bool adjacent_ = true;
};

}  // namespace

Tensor PickedFrom(const Tensor& x, std::span<const Subscript> subscripts, TensorSpan tensors) {
  if (!HasTensor(subscripts)) return ApplySubscripts(x, subscripts);
  return Picks(x, subscripts, tensors).From(x);
}

void AssignPicked(const Tensor& variable, std::span<const Subscript> subscripts, TensorSpan tensors,
                  const Tensor& value) {
  Check(variable.dtype() == DType::kResource, "{} is not a variable", variable);
  if (!HasTensor(subscripts)) {
    auto [inputs, masks] = SliceFor(variable, subscripts);
    inputs.push_back(value);
    CallAll<"ResourceStridedSliceAssign">(inputs, masks);
    return;
  }
  const Picks picks(variable, subscripts, tensors);
  const Tensor shape = ShapeOf(variable, DType::kInt64);
  if (picks.AreLeading()) {
    const Tensor tuples = picks.Tuples();
    const Tensor part =
        Concat({Head(ShapeOf(tuples, DType::kInt64), Int(-1)), Tail(shape, DimOf(tuples, -1))});
    CallAll<"ResourceScatterNdUpdate">({variable, tuples, Call<"BroadcastTo">({value, part})});
    return;
  }
  // The same subscripts, on a tensor of every element's place, say where the values go.
  const Tensor all = Iota(Int(0, DType::kInt64), CountOf(variable, DType::kInt64));
  const Tensor places = picks.From(ReshapeLike(all, variable));
  const Tensor columns = Call<"UnravelIndex">({Reshape(places, Dims{-1}), shape});
  CallAll<"ResourceScatterNdUpdate">({variable, Transpose(columns, Ints({1, 0})),
                                      Reshape(BroadcastLike(value, places), Dims{-1})});
}

}  // namespace capstan
