// Ops on a detector's boxes. As in PyTorch, the boxes get no gradient.

#include <cmath>
#include <functional>
#include <limits>

#include "graph/control_flow.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/vision/support.h"

namespace capstan::onnx::vision {
namespace {

// Joins the int64[any, width] that `rows_for` gives for each int64 scalar below `count`.
Tensor JoinedRows(const Extent& count, const Extent& width,
                  const std::function<Tensor(const Tensor&)>& rows_for) {
  const Tensor zero = Int(0, DType::kInt64);
  if (count.Is(1)) return rows_for(zero);
  const Attrs of_indices = {{"element_dtype", DType::kInt64}};
  const Tensor shape = Packed({kUnknownDim, width});
  const auto goes_on = NewCallback(
      [&](Invocation& trip) { trip.results = {Call<"Less">({trip.inputs[0], count.tensor()})}; });
  const auto append = NewCallback([&](Invocation& trip) {
    trip.results = {trip.inputs[0] + 1,
                    Call<"TensorListPushBack">({trip.inputs[1], rows_for(trip.inputs[0])})};
  });
  const Tensors start = {zero, Call<"EmptyTensorList">({shape, Int(-1)}, of_indices)};
  const Tensor list = Loop(CurrentFrame(), *goes_on, *append, start)[1];
  return Call<"TensorListConcatV2">({list, shape, Ints({}, DType::kInt64)}, of_indices);
}

Tensor Detached(const Tensor& x) { return Call<"StopGradient">({InWorkingType(x)}); }

Tensor ScalarInput(const NodeCall& n, const char* name, size_t input, const Tensor& otherwise) {
  if (!n.has(input) || n.value(input).stored().size() == 0) return otherwise;
  Check(DimsAgree(n.value(input).stored().size(), 1), "{} must be one number, got {}", name,
        n.value(input).shape());
  return Cast(Reshape(n.input(input), Dims()), otherwise.dtype());
}

Tensor NonMaxSuppression(const NodeCall& n) {
  Tensor boxes = Shaped("boxes", n.value(0), {kUnknownDim, kUnknownDim, 4}).tensor();
  Tensor scores = Shaped("scores", n.value(1), {boxes.dim(0), kUnknownDim, boxes.dim(1)}).tensor();
  boxes = Cast(Detached(boxes), DType::kFloat32);
  scores = Cast(Detached(scores), DType::kFloat32);
  if (n.flag("center_point_box")) {
    const Tensors halves = CallAll<"Split">({Int(2), boxes}, {{"num_split", 2}});
    const Tensor reach = halves[1] * 0.5;
    boxes = Call<"ConcatV2">({halves[0] - reach, halves[0] + reach, Int(2)});
  }
  if (!n.has(4)) {
    // The stock op always has a threshold, which not even a score of -inf should meet here.
    scores = Call<"Maximum">({scores, ScalarLike(std::numeric_limits<float>::lowest(), scores)});
  }
  const Tensor zero = Int(0, DType::kInt64);
  const Tensor most = Cast(Clamped(ScalarInput(n, "max_output_boxes_per_class", 2, zero), zero,
                                   Int(INT32_MAX, DType::kInt64)),
                           DType::kInt32);
  const Tensor overlap = ScalarInput(n, "iou_threshold", 3, ScalarLike(0, scores));
  const Tensor least = ScalarInput(n, "score_threshold", 4, ScalarLike(-HUGE_VAL, scores));
  const Extent classes = Extent::Of(scores, 1);
  // With no boxes, the other two lengths may be huge at no cost to the file.
  const Extent searches = scores.size() == 0 ? 0 : Extent::Of(scores, 0) * classes;
  return JoinedRows(searches, 3, [&](const Tensor& i) {
    const Tensor image = Call<"FloorDiv">({i, classes.AtLeast(1).tensor()});
    const Tensor label = i - image * classes.tensor();
    const Tensor chosen =
        Cast(Call<"NonMaxSuppressionV3">(
                 {Take(boxes, image), Take(Take(scores, image), label), most, overlap, least}),
             DType::kInt64);
    return Call<"Pack">({BroadcastLike(image, chosen), BroadcastLike(label, chosen), chosen},
                        {{"axis", 1}});
  });
}

// The number of each box's image's first pixel. Fails for an image that is not there.
Tensor FirstPixels(const Value& x, const Tensor& images) {
  return Take(CountUp(Extent::Of(x, 0)) * Multiplied(ExtentsOf(x, 2)).tensor(), images);
}

// One axis of RoiAlign's boxes.
class BinnedAxis {
 public:
  BinnedAxis(const NodeCall& n, const Tensor& from, const Tensor& to, int64_t bins) {
    const bool is_centered =
        n.opset() >= 16 && n.choice_attr("coordinate_transformation_mode",
                                         {"half_pixel", "output_half_pixel"}) == "half_pixel";
    const double scale = n.float_attr("spatial_scale", 1);
    const double shift = is_centered ? 0.5 : 0;
    start_ = from * scale - shift;
    Tensor extent = to * scale - shift - start_;
    if (!is_centered) extent = Call<"Maximum">({extent, ScalarLike(1, extent)});
    bin_size_ = extent / static_cast<double>(bins);
    const int64_t ratio = n.int_attr("sampling_ratio", 0);
    const Tensor zero = ScalarLike(0, from);
    samples_ = ratio > 0
                   ? BroadcastLike(ScalarLike(static_cast<double>(ratio), from), from)
                   : Select(Call<"Greater">({bin_size_, zero}), Call<"Ceil">({bin_size_}), zero);
  }

  // How many samples a bin of each box has, as float64.
  Tensor samples() const { return Cast(samples_, DType::kFloat64); }

  // The two pixels around each sample and their weights, both [samples, 2].
  std::pair<Tensor, Tensor> Taps(const Tensor& box, const Tensor& bin, const Tensor& sample,
                                 const Extent& length) const {
    const DType dtype = start_.dtype();
    const Tensor size = Take(bin_size_, box);
    const Tensor position = Take(start_, box) + Cast(bin, dtype) * size +
                            (Cast(sample, dtype) + 0.5) * size / Take(samples_, box);
    const Tensor counts =
        Call<"Equal">({position, Clamped(position, Scalar(-1, dtype), length.tensor(dtype))});
    const Tensor zero = Scalar(0, dtype);
    const Tensor last = (length - 1).tensor(dtype);
    const Tensor inside = Select(counts, Clamped(position, zero, last), zero);
    const Tensor low = Call<"Floor">({inside});
    const Tensor fraction = inside - low;
    const Attrs as_columns = {{"axis", 1}};
    return {Cast(Call<"Pack">({low, Call<"Minimum">({low + 1, last})}, as_columns), DType::kInt64),
            Call<"Pack">({Cast(counts, dtype) - fraction, fraction}, as_columns)};
  }

 private:
  Tensor start_;
  Tensor bin_size_;
  Tensor samples_;
};

// ONNX takes the largest of all the weighted corners, and not of the interpolated samples.
Tensor LargestCorners(const Tensor& pixels, const Tensor& places, const Tensor& weights,
                      const Tensor& bins, const Tensor& counts) {
  const Attrs by_corner = {{"num", 4}, {"axis", 1}};
  const Tensors corners = CallAll<"Unpack">({places}, by_corner);
  const Tensors shares = CallAll<"Unpack">({weights}, by_corner);
  Tensor largest;
  for (size_t i = 0; i < corners.size(); ++i) {
    const Tensor terms = Take(pixels, corners[i]) * WithAxis(shares[i], 1);
    largest = largest ? Call<"Maximum">({largest, terms}) : terms;
  }
  return Select(WithAxis(Call<"Greater">({counts, ScalarLike(0, counts)}), 1),
                Call<"UnsortedSegmentMax">({largest, bins, CountOf(counts, DType::kInt64)}),
                ScalarLike(0, largest));
}

// The samples of all bins form one list, since each box may have another number of them. The
// averages are then a sparse matrix times the pixels, which needs no memory for samples' channels.
Value RoiAlign(const NodeCall& n) {
  const Value x = Shaped("X", n.value(0), Shape::OfRank(4));
  const Tensor rois = Shaped("rois", n.value(1), {kUnknownDim, 4}).tensor();
  const Tensor images = Shaped("batch_indices", n.value(2), {rois.dim(0)}).tensor();
  const int64_t height = n.int_attr("output_height", 1);
  const int64_t width = n.int_attr("output_width", 1);
  Check(height >= 1 && width >= 1, "the output must not be empty, got {} by {}", height, width);
  const Extents shape = ExtentsOf(x);
  const Extent num_pixels = shape[0] * shape[2] * shape[3];
  const Tensor pixels = Reshaped(InWorkingType(ChannelsLast(x)), {num_pixels, shape[1]});
  const Tensors edges =
      CallAll<"Unpack">({Cast(Detached(rois), pixels.dtype())}, {{"num", 4}, {"axis", 1}});
  const BinnedAxis rows(n, edges[1], edges[3], height);
  const BinnedAxis columns(n, edges[0], edges[2], width);

  const auto divided = [](const Tensor& number, const Tensor& by) {
    return std::pair(Call<"FloorDiv">({number, by}), Call<"FloorMod">({number, by}));
  };
  const Extent num_boxes = Extent::Of(rois, 0);
  const Extent bins_per_box = Extent(height) * width;
  const Extent num_bins = num_boxes * bins_per_box;
  // Counted in float64, so that a vast box is refused for its memory and cannot overflow.
  const Tensor counts = Take(rows.samples() * columns.samples(),
                             Call<"FloorDiv">({CountUp(num_bins), bins_per_box.tensor()}));
  const Extent num_samples(
      Cast(Call<"Minimum">({SumAll(counts), ScalarLike(0x1p50, counts)}), DType::kInt64));
  const Tensor numbers = CountUp(num_samples, DType::kFloat64);
  const Tensor ends = Call<"Cumsum">({counts, Int(0)});
  const Tensor bins = Reshaped(
      Call<"UpperBound">({WithAxis(ends, 0), WithAxis(numbers, 0)}, {{"out_type", DType::kInt64}}),
      {num_samples});
  const auto [box, bin] = divided(bins, bins_per_box.tensor());
  const auto [bin_row, bin_column] = divided(bin, Extent(width).tensor());
  const auto [row, column] =
      divided(numbers - Take(ends - counts, bins), Take(columns.samples(), box));
  const auto [ys, y_weights] = rows.Taps(box, bin_row, row, shape[2]);
  const auto [xs, x_weights] = columns.Taps(box, bin_column, column, shape[3]);
  const Tensor lines = ys * shape[3].tensor() + WithAxis(Take(FirstPixels(x, images), box), 1);
  const Tensor places = Reshaped(WithAxis(lines, 2) + WithAxis(xs, 1), {num_samples, 4});
  const Tensor weights =
      Reshaped(WithAxis(y_weights, 2) * WithAxis(x_weights, 1), {num_samples, 4});

  Tensor y;
  if (n.choice_attr("mode", {"avg", "max"}) == "max") {
    y = LargestCorners(pixels, places, weights, bins, counts);
  } else {
    const Tensor terms =
        Call<"Pack">({BroadcastLike(WithAxis(bins, 1), places), places}, {{"axis", 2}});
    const Tensor shares = weights / WithAxis(Cast(Take(counts, bins), weights.dtype()), 1);
    y = Call<"SparseTensorDenseMatMul">({Reshape(terms, Dims{-1, 2}), Reshape(shares, Dims{-1}),
                                         Packed({num_bins, num_pixels}), pixels});
  }
  return FromChannelsLast(Cast(Reshaped(y, {num_boxes, height, width, shape[1]}), x.dtype()));
}

// One axis of MaxRoiPool's boxes: where each bin begins and ends, as int64[boxes, bins].
std::pair<Tensor, Tensor> BinBounds(const NodeCall& n, const Tensor& from, const Tensor& to,
                                    int64_t bins, const Extent& length) {
  const DType dtype = from.dtype();
  const auto rounded = [&](const Tensor& edge) {
    const Tensor scaled = WithAxis(edge, 1) * n.float_attr("spatial_scale", 1);
    return Call<"Sign">({scaled}) * Call<"Floor">({Call<"Abs">({scaled}) + 0.5});
  };
  const Tensor start = rounded(from);
  const Tensor size =
      Call<"Maximum">({rounded(to) - start + 1, Scalar(1, dtype)}) / static_cast<double>(bins);
  const auto bounded = [&](const Tensor& offset) {
    const Tensor zero = Scalar(0, dtype);
    const Tensor edge = Clamped(start + offset, zero, length.tensor(dtype));
    return Cast(Select(Call<"IsNan">({edge}), zero, edge), DType::kInt64);
  };
  const Tensor bin = CountUp(bins, dtype);
  return {bounded(Call<"Floor">({bin * size})), bounded(Call<"Ceil">({(bin + 1) * size}))};
}

// The pixels of one box's bins, as [bins, the most in one]. A smaller bin repeats its last.
Tensor BinPixels(const std::pair<Tensor, Tensor>& bounds, const Tensor& box) {
  const Tensor begins = WithAxis(Take(bounds.first, box), 1);
  const Tensor ends = WithAxis(Take(bounds.second, box), 1);
  const Extent most(Call<"Max">({ends - begins, Ints({0, 1})}));
  return Call<"Minimum">({begins + CountUp(most.AtLeast(1)), ends - 1});
}

// Finds the winners box by box, which bounds the memory, and then gathers them all at once.
Value MaxRoiPool(const NodeCall& n) {
  const Value x = Shaped("X", n.value(0), Shape::OfRank(4));
  const Tensor rois = Shaped("rois", n.value(1), {kUnknownDim, 5}).tensor();
  const Dims area = n.ints_attr("pooled_shape");
  Check(area.size() == 2 && area[0] >= 1 && area[1] >= 1,
        "pooled_shape must be a positive height and width, got {}", area);
  const Extents shape = ExtentsOf(x);
  const Extent& channels = shape[1];
  const Extent num_pixels = shape[0] * shape[2] * shape[3];
  const Tensor pixels = Reshaped(PixelsAndFill(WithAxis(ChannelsLast(x), 0), Scalar(0, x.dtype())),
                                 {num_pixels + 1, channels});
  const Tensor compared = Detached(pixels);
  const Tensors edges = CallAll<"Unpack">({Detached(rois)}, {{"num", 5}, {"axis", 1}});
  const Tensor firsts = FirstPixels(x, Cast(edges[0], DType::kInt64));
  const std::pair rows = BinBounds(n, edges[2], edges[4], area[0], shape[2]);
  const std::pair columns = BinBounds(n, edges[1], edges[3], area[1], shape[3]);
  const Tensor is_filled =
      Call<"LogicalAnd">({WithAxis(Call<"Less">({rows.first, rows.second}), 2),
                          WithAxis(Call<"Less">({columns.first, columns.second}), 1)});
  const Extent num_boxes = Extent::Of(rois, 0);
  const Extent bins = Extent(area[0]) * area[1];
  const Tensor winners = JoinedRows(num_boxes, channels, [&](const Tensor& box) {
    const Tensor lines = BinPixels(rows, box) * shape[3].tensor() + Take(firsts, box);
    const Tensor all = WithAxis(WithAxis(lines, 1), 3) + WithAxis(BinPixels(columns, box), 1);
    const Tensor places =
        Select(Reshaped(Take(is_filled, box), {bins, 1}),
               Reshaped(all, {bins, Multiplied(ExtentsOf(all, 2))}), num_pixels.tensor());
    return Take(places, Call<"ArgMax">({Take(compared, places), Int(1)}), 1, 1);
  });
  const Tensor y = Take(Reshape(pixels, Dims{-1}), winners * channels.tensor() + CountUp(channels));
  return FromChannelsLast(Reshaped(y, {num_boxes, area[0], area[1], channels}));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Regions) {
  ops.Add(
      "NonMaxSuppression(boxes, scores, max_output_boxes_per_class, iou_threshold, "
      "score_threshold) center_point_box",
      NonMaxSuppression);
  ops.Add(
      "RoiAlign(X, rois, batch_indices) coordinate_transformation_mode mode output_height "
      "output_width sampling_ratio spatial_scale",
      RoiAlign);
  ops.Add("MaxRoiPool(X, rois) pooled_shape spatial_scale", MaxRoiPool);
}

}  // namespace capstan::onnx::vision
