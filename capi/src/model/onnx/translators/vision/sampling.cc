#include "model/onnx/translators/vision/sampling.h"

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

// Each corner is a few ops, and their number grows as a power of the rank.
constexpr size_t kMostCorners = 256;

// One of the pixels that a sample blends, along one axis.
struct AxisTap {
  Tensor pixel;   // Floating, and perhaps outside the image.
  Tensor weight;  // Absent for 1.
};

using AxisTaps = std::vector<AxisTap>;

AxisTaps LinearTaps(const Tensor& position) {
  const Tensor low = Call<"Floor">({position});
  const Tensor fraction = position - low;
  return {{low, 1 - fraction}, {low + 1, fraction}};
}

AxisTaps CubicTaps(const Tensor& position) {
  const Tensor low = Call<"Floor">({position});
  const Tensor fraction = position - low;
  AxisTaps taps;
  for (const double step : {-1, 0, 1, 2}) {
    taps.push_back({low + step, CubicWeight(step > 0 ? step - fraction : fraction - step, -0.75)});
  }
  return taps;
}

// A tap along each of the first few axes.
struct Corner {
  Tensor pixel;
  Tensor is_inside;
  Tensor weight;
};

Corner Extended(const Corner& corner, const Corner& next, const Extent& length) {
  if (!corner.pixel) return next;
  return {corner.pixel * length.tensor() + next.pixel,
          Call<"LogicalAnd">({corner.is_inside, next.is_inside}),
          corner.weight ? corner.weight * next.weight : Tensor()};
}

Tensor Blended(const Tensor& images, const std::vector<AxisTaps>& axes) {
  std::vector<Corner> corners(1);
  Extent count = 1;
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (corners.size() * axes[i].size() > kMostCorners) {
      Fail(Code::kUnimplemented, "{} spatial axes are too many to interpolate", axes.size());
    }
    const Extent length = Extent::Of(images, i + 1);
    count = count * length;
    std::vector<Corner> extended;
    for (const AxisTap& tap : axes[i]) {
      const Tensor is_inside = IsWithin(tap.pixel, length);
      const Tensor pixel = Select(is_inside, tap.pixel, ScalarLike(0, tap.pixel));
      const Corner next = {Cast(pixel, DType::kInt64), is_inside, tap.weight};
      for (const Corner& corner : corners) extended.push_back(Extended(corner, next, length));
    }
    corners = std::move(extended);
  }
  const Tensor pixels = PixelsAndFill(images, Literal(Tensor::Zeros(images.dtype(), Shape())));
  Tensor sum;
  for (const Corner& corner : corners) {
    Tensor term = Take(pixels, Select(corner.is_inside, corner.pixel, count.tensor()), 1, 1);
    if (corner.weight) term = term * WithAxis(corner.weight, -1);
    sum = sum ? sum + term : term;
  }
  return sum;
}

// How a grid's coordinates lie on one axis of the image.
class GridAxis {
 public:
  GridAxis(const NodeCall& n, const Extent& length, DType dtype)
      : padding_(n.choice_attr("padding_mode", {"zeros", "border", "reflection"})),
        aligns_corners_(n.flag("align_corners")),
        last_((length - 1).tensor(dtype)),
        span_(aligns_corners_ ? last_ : length.tensor(dtype)) {}

  Tensor InPixels(const Tensor& coordinate) const {
    const Tensor scaled = (coordinate + 1) * span_;
    return (aligns_corners_ ? scaled : scaled - 1) * 0.5;
  }

  // Where the padding mode sends a position. As in PyTorch, one on the edge has no gradient.
  Tensor Folded(Tensor position) const {
    if (padding_ == "zeros") return position;
    if (padding_ == "reflection") {
      const double margin = aligns_corners_ ? 0 : 0.5;
      const Tensor span = Call<"Maximum">({span_, ScalarLike(1, span_)});
      const Tensor phase = Call<"FloorMod">({Call<"Abs">({position + margin}), span * 2});
      position = Select(Call<"Less">({phase, span}), phase, span * 2 - phase) - margin;
    }
    const Tensor zero = ScalarLike(0, position);
    return Select(Call<"LessEqual">({position, zero}), zero,
                  Select(Call<"GreaterEqual">({position, last_}), last_, position));
  }

 private:
  std::string padding_;
  bool aligns_corners_;
  Tensor last_;
  Tensor span_;
};

Value GridSample(const NodeCall& n) {
  const Value& x = n.value(0);
  const int rank = SpatialRank(x);
  RequireShape("grid", n.value(1), Shape{x.dim(0)}.Concat(Shape::OfRank(rank)).Concat({rank}));
  RequireFloating("grid", n.value(1));
  const std::string mode =
      n.choice_attr("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const bool is_narrow = kFloating.Contains(x.dtype()) || SizeOf(x.dtype()) < 4;
  const DType dtype = is_narrow ? WorkingType(x.dtype()) : DType::kFloat64;
  const Tensors coordinates =
      CallAll<"Unpack">({InWorkingType(n.input(1))}, {{"num", rank}, {"axis", -1}});
  std::vector<AxisTaps> axes;
  for (int i = 0; i < rank; ++i) {
    const Tensor& coordinate = coordinates[rank - 1 - i];
    const GridAxis axis(n, Extent::Of(x, i + 2), coordinate.dtype());
    const Tensor position = axis.InPixels(coordinate);
    if (mode.ends_with("linear")) {
      axes.push_back(LinearTaps(Cast(axis.Folded(position), dtype)));
      continue;
    }
    axes.push_back(mode == "nearest" ? AxisTaps{{Call<"Rint">({position}), {}}}
                                     : CubicTaps(position));
    for (AxisTap& tap : axes.back()) {
      tap = {axis.Folded(tap.pixel), tap.weight ? Cast(tap.weight, dtype) : Tensor()};
    }
  }
  const Tensor images = ChannelsLast(x);
  if (mode == "nearest") return FromChannelsLast(Blended(images, axes));
  return FromChannelsLast(Cast(Blended(Cast(images, dtype), axes), x.dtype()));
}

Tensor AffineGrid(const NodeCall& n) {
  const Value& theta = n.value(0);
  RequireShape("theta", theta, Shape::OfRank(3));
  const int64_t rank = theta.dim(1) >= 0 ? theta.dim(1) : ListLength("size", n.value(1)) - 2;
  Check(rank == 2 || rank == 3, "the grid must have 2 or 3 spatial axes, got {}", rank);
  const auto count = static_cast<int>(rank);
  const Extents size = ListedIn(n, 1, count + 2);
  RequireShape("theta", theta, {size[0].Or(kUnknownDim), rank, rank + 1});
  const Tensor matrices = InWorkingType(theta.tensor());
  const DType dtype = matrices.dtype();
  const Tensors columns = CallAll<"Unpack">({matrices}, {{"num", rank + 1}, {"axis", 2}});
  const Extents spread = Between(size[0], Extents(count, 1), rank);
  Tensor grid = Reshaped(columns[count], spread);
  for (int i = 0; i < count; ++i) {
    const Extent& length = size[i + 2];
    Check(!length.IsBelow(0), "size is negative along spatial axis {}", i);
    const Extent span = n.flag("align_corners") ? (length - 1).AtLeast(1) : length;
    const Tensor steps =
        (CountUp(length, dtype) * 2 - (length - 1).tensor(dtype)) / span.tensor(dtype);
    grid = grid + AlongAxis(steps, i + 1, count + 2) * Reshaped(columns[count - 1 - i], spread);
  }
  return Cast(grid, theta.dtype());
}

}  // namespace

Tensor SampleLinearly(const Tensor& images, const Tensors& positions) {
  std::vector<AxisTaps> axes(positions.size());
  std::ranges::transform(positions, axes.begin(), LinearTaps);
  return Blended(images, axes);
}

CAPSTAN_ONNX_FAMILY(GridSampling) {
  ops.Add("GridSample(X, grid) align_corners mode padding_mode", GridSample);
  ops.Add("AffineGrid(theta, size) align_corners", AffineGrid);
}

}  // namespace capstan::onnx::vision
