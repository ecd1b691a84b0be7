#include "model/onnx/translators/vision/support.h"

#include <algorithm>

namespace capstan::onnx::vision {

int SpatialRank(const Value& x) {
  Check(x.rank() >= 3, "the input must have a batch, channels and a spatial axis, got {}",
        x.shape());
  return x.rank() - 2;
}

Tensor StoredAxesFrom(const Value& x, int first) {
  Dims axes;
  for (int axis = first; axis < x.rank(); ++axis) axes.push_back(x.StoredAxis(axis));
  std::ranges::sort(axes);
  return Ints(axes);
}

void RequireShape(std::string_view name, const Value& x, const Shape& shape) {
  Check(x.shape().IsCompatibleWith(shape), "{} must have shape {}, got {}", name, shape, x.shape());
}

Value Shaped(std::string_view name, const Value& x, const Shape& shape) {
  RequireShape(name, x, shape);
  return x.shape().has_rank() ? x : Call<"EnsureShape">({x.tensor()}, {{"shape", shape}});
}

int ListLength(std::string_view name, const Value& list) {
  Check(list.rank() == 1 && list.dim(0) <= int64_t{2} * kMaxRank,
        "{} must be a short vector, got {}", name, list.shape());
  if (list.dim(0) < 0) FailUntilRun(fmt::format("the length of {}", name));
  return static_cast<int>(list.dim(0));
}

void RequireFloating(std::string_view name, const Value& x) {
  Check(kFloating.Contains(x.dtype()), "{} must be floating, got {}", name, x.dtype());
}

DType WorkingType(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }

Tensor InWorkingType(const Tensor& x) {
  RequireFloating("the input", x);
  return Cast(x, WorkingType(x.dtype()));
}

Tensor AlongAxis(const Tensor& vector, int axis, int rank) {
  Extents lengths(rank, 1);
  lengths[axis] = Extent::Of(vector, 0);
  return Reshaped(vector, lengths);
}

Tensor Take(const Tensor& x, const Tensor& indices, int axis, int batch_dims) {
  return Call<"GatherV2">({x, indices, Int(axis)}, {{"batch_dims", batch_dims}});
}

Tensor Clamped(const Tensor& x, const Tensor& least, const Tensor& most) {
  return Call<"Minimum">({Call<"Maximum">({x, least}), most});
}

Extents Between(const Extent& first, Extents middle, const Extent& last) {
  middle.insert(middle.begin(), first);
  middle.push_back(last);
  return middle;
}

Extents ListedIn(const NodeCall& n, size_t input, int count) {
  const Tensor list = n.input(input);
  Check(kIndex.Contains(list.dtype()) && list.shape().IsCompatibleWith({count}),
        "a list of {} integers is needed, got {}", count, list);
  if (const std::optional<Dims> known = KnownInts(list)) return {known->begin(), known->end()};
  Extents extents;
  for (const Tensor& scalar : CallAll<"Unpack">({list}, {{"num", count}})) {
    extents.emplace_back(scalar);
  }
  return extents;
}

Tensor Reshaped(const Tensor& x, const Extents& lengths) {
  for (const Extent& length : lengths) {
    Check(!length.IsBelow(0), "a length must not be negative, got {}", length.Or(0));
  }
  return ReshapedTo(x, lengths);
}

Tensor CountUp(const Extent& count, DType dtype) { return Cast(PositionsUpTo(count), dtype); }

Tensor IsWithin(const Tensor& x, const Extent& end) {
  return Call<"LogicalAnd">(
      {Call<"GreaterEqual">({x, ScalarLike(0, x)}), Call<"Less">({x, end.tensor(x.dtype())})});
}

Tensor PixelsAndFill(const Tensor& x, const Tensor& fill) {
  const Extents all = ExtentsOf(x);
  const Tensor pixels =
      Reshaped(x, {all.front(), Multiplied({all.begin() + 1, all.end() - 1}), all.back()});
  return Call<"PadV2">({pixels, Reshaped(Ints({0, 0, 0, 1, 0, 0}), {3, 2}), fill});
}

Tensor CubicWeight(const Tensor& distance, double a) {
  const Tensor& d = distance;
  const auto is_below = [&](double bound) { return Call<"Less">({d, ScalarLike(bound, d)}); };
  const Tensor inner = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Tensor outer = (((d - 5) * d + 8) * d - 4) * a;
  return Select(is_below(1), inner, Select(is_below(2), outer, ScalarLike(0, d)));
}

Tensor AbsolutePower(const Tensor& x, int64_t p) {
  Check(p >= 1, "p must be positive, got {}", p);
  if (p == 2) return Call<"Square">({x});
  const Tensor size = Call<"Abs">({x});
  return p == 1 ? size : Call<"Pow">({size, ScalarLike(static_cast<double>(p), x)});
}

Tensor Root(const Tensor& sum, int64_t p) {
  if (p == 1) return sum;
  const Tensor zero = ScalarLike(0, sum);
  const Tensor is_zero = Call<"Equal">({sum, zero});
  const Tensor base = Select(is_zero, ScalarLike(1, sum), sum);
  const Tensor exponent = ScalarLike(1 / static_cast<double>(p), sum);
  return Select(is_zero, zero, p == 2 ? Call<"Sqrt">({base}) : Call<"Pow">({base, exponent}));
}

}  // namespace capstan::onnx::vision
