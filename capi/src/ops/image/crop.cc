// CropAndResize samples a grid of points in each box. Boxes are [y1, x1, y2, x2], in fractions of
// the image.

#include <cmath>

#include "cpu/threads/parallel.h"
#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// Where a point of the grid falls on one axis of the image.
struct Point {
  bool inside = false;
  int64_t low = 0;
  int64_t high = 0;
  float between = 0;    // From 0 at `low` to 1 at `high`.
  float along_box = 0;  // From 0 at the box's first edge to 1 at its second.
};

Point PointAt(float from, float to, int64_t index, int64_t points, int64_t pixels, bool nearest) {
  const auto last = static_cast<float>(pixels - 1);
  const auto gaps = static_cast<float>(points - 1);
  const auto place = static_cast<float>(index);
  const float at =
      points > 1 ? from * last + place * ((to - from) * last / gaps) : 0.5F * (from + to) * last;
  if (!(at >= 0 && at <= last)) return {};
  const auto pixel = [&](float whole) { return std::min(static_cast<int64_t>(whole), pixels - 1); };
  if (nearest) return {true, pixel(std::round(at)), pixel(std::round(at))};
  return {true, pixel(std::floor(at)), pixel(std::ceil(at)), at - std::floor(at),
          points > 1 ? place / gaps : 0.5F};
}

// One pixel of a crop, and the offsets of the four pixels of the image around it.
struct Sample {
  int64_t box, at;
  Point y, x;
  int64_t top_left, top_right, bottom_left, bottom_right;
};

// Input `boxes` is followed by box_ind. Visits the samples of boxes [begin, end) that hit the
// image.
template <typename Visit>
void ForEachSample(const KernelContext& c, int boxes, const Shape& image, const Shape& crops,
                   int64_t begin, int64_t end, const Visit& visit) {
  const bool nearest = c.attr<std::string>("method") == "nearest";
  for (int64_t box = begin; box < end; ++box) {
    const float* const edges = c.input(boxes).data<float>() + 4 * box;
    const int64_t source = c.input(boxes + 1).data<int32_t>()[box];
    if (source < 0 || source >= image[0]) {
      Fail(Code::kOutOfRange, "box_ind[{}] is {}, but there are {} images", box, source, image[0]);
    }
    const auto offset = [&](int64_t y, int64_t x) {
      return ((source * image[1] + y) * image[2] + x) * image[3];
    };
    for (int64_t row = 0; row < crops[1]; ++row) {
      const Point y = PointAt(edges[0], edges[2], row, crops[1], image[1], nearest);
      for (int64_t column = 0; y.inside && column < crops[2]; ++column) {
        const Point x = PointAt(edges[1], edges[3], column, crops[2], image[2], nearest);
        if (!x.inside) continue;
        visit(Sample{box, ((box * crops[1] + row) * crops[2] + column) * crops[3], y, x,
                     offset(y.low, x.low), offset(y.low, x.high), offset(y.high, x.low),
                     offset(y.high, x.high)});
      }
    }
  }
}

// Checks the operands against each other, and gives the crops' shape.
Shape CropsShape(const ShapeContext& c, int boxes, const Shape& image, const Shape& area) {
  ExpectShape(c, boxes, {kUnknownDim, 4});
  ExpectShape(c, boxes + 1, {c.shape(boxes)[0]});
  Check(image[1] != 0 && image[2] != 0 && area[0] != 0 && area[1] != 0,
        "heights and widths must be positive: cannot crop {} to {}", image, area);
  return {MergeDims(c.shape(boxes)[0], c.shape(boxes + 1)[0]), area[0], area[1], image[3]};
}

void CheckGrads(const ShapeContext& c, int boxes, const Shape& image) {
  ExpectShape(c, 0, CropsShape(c, boxes, image, c.WithRank(0, 4).Slice(1, 3)));
}

float Between(float low, float high, float fraction) {
  return fraction == 0 ? low : low + (high - low) * fraction;
}

void Crop(KernelContext& c) {
  const Tensor& crops = c.Allocate(0);
  if (crops.size() == 0) return;
  for (const float edge : c.input(1).elements<float>()) {
    Check(std::isfinite(edge), "boxes must be finite, got {}", edge);
  }
  std::ranges::fill(crops.elements<float>(), c.attr<float>("extrapolation_value"));
  const Tensor image = Converted(c.input(0), DType::kFloat32);
  const float* const in = image.data<float>();
  const int64_t channels = crops.dim(3);
  const auto blend = [&](const Sample& s) {
    for (int64_t i = 0; i < channels; ++i) {
      crops.data<float>()[s.at + i] =
          Between(Between(in[s.top_left + i], in[s.top_right + i], s.x.between),
                  Between(in[s.bottom_left + i], in[s.bottom_right + i], s.x.between), s.y.between);
    }
  };
  cpu::ParallelFor(crops.dim(0), crops.size() / crops.dim(0), [&](int64_t begin, int64_t end) {
    ForEachSample(c, 1, image.shape(), crops.shape(), begin, end, blend);
  });
}

void SpreadOverImage(KernelContext& c) {
  const Tensor& grads = c.input(0);
  const Tensor image = Tensor::Zeros(DType::kFloat32, c.output_shape(0));
  float* const out = image.data<float>();
  const auto spread = [&](const Sample& s) {
    for (int64_t i = 0; i < grads.dim(3); ++i) {
      const float grad = grads.data<float>()[s.at + i];
      out[s.top_left + i] += grad * (1 - s.y.between) * (1 - s.x.between);
      out[s.top_right + i] += grad * (1 - s.y.between) * s.x.between;
      out[s.bottom_left + i] += grad * s.y.between * (1 - s.x.between);
      out[s.bottom_right + i] += grad * s.y.between * s.x.between;
    }
  };
  if (grads.size() > 0) ForEachSample(c, 1, image.shape(), grads.shape(), 0, grads.dim(0), spread);
  c.SetOutput(0, Converted(image, c.output_dtype(0)));
}

void CollectAtBoxes(KernelContext& c) {
  const Tensor& grads = c.input(0);
  float* const out = c.AllocateZeros(0).data<float>();
  if (grads.size() == 0) return;
  const Tensor image = Converted(c.input(1), DType::kFloat32);
  const float* const in = image.data<float>();
  ForEachSample(c, 2, image.shape(), grads.shape(), 0, grads.dim(0), [&](const Sample& s) {
    float down = 0;
    float across = 0;
    for (int64_t i = 0; i < grads.dim(3); ++i) {
      const float grad = grads.data<float>()[s.at + i];
      down += grad * Between(in[s.bottom_left + i] - in[s.top_left + i],
                             in[s.bottom_right + i] - in[s.top_right + i], s.x.between);
      across += grad * Between(in[s.top_right + i] - in[s.top_left + i],
                               in[s.bottom_right + i] - in[s.bottom_left + i], s.y.between);
    }
    down *= static_cast<float>(image.dim(1) - 1);
    across *= static_cast<float>(image.dim(2) - 1);
    float* const edges = out + 4 * s.box;
    edges[0] += down * (1 - s.y.along_box);
    edges[1] += across * (1 - s.x.along_box);
    edges[2] += down * s.y.along_box;
    edges[3] += across * s.x.along_box;
  });
}

Tensor BoxesGradient(const Backward& b, const Tensor& grads, const Tensor& image) {
  // The nearest pixel stays the same while a box moves a little.
  if (b.attr<std::string>("method") == "nearest") return ZerosFor(b.input(1));
  return Call<"CropAndResizeGradBoxes">({grads, image, b.input(1), b.input(2)});
}

Gradients CropGradient(const Backward& b) {
  const auto of_image = [&] {
    return Call<"CropAndResizeGradImage">(
        {b.grad(0), b.input(1), b.input(2), ShapeOf(b.input(0))},
        {{"T", b.input(0).dtype()}, {"method", b.attr<std::string>("method")}});
  };
  const auto of_boxes = [&] { return BoxesGradient(b, b.grad(0), b.input(0)); };
  return {b.For(0, of_image), b.For(1, of_boxes)};
}

Gradients SpreadGradient(const Backward& b) {
  const auto of_grads = [&] {
    const Tensor area = Call<"Slice">({ShapeOf(b.input(0)), Ints({1}), Ints({2})});
    return Call<"CropAndResize">({b.grad(0), b.input(1), b.input(2), area},
                                 {{"method", b.attr<std::string>("method")}});
  };
  const auto of_boxes = [&] { return BoxesGradient(b, b.input(0), b.grad(0)); };
  return {b.For(0, of_grads), b.For(1, of_boxes)};
}

}  // namespace

CAPSTAN_OP_FAMILY(Crop) {
  ops.Add(
         "CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32) ->"
         " (crops: float32) [T: real, method: bilinear|nearest = 'bilinear',"
         " extrapolation_value: float = 0]")
      .Shape([](ShapeContext& c) {
        c.SetShape(0, CropsShape(c, 1, c.WithRank(0, 4), ListedShape(c, 3, 2)));
      })
      .Kernel(Crop)
      .Gradient(Saves::Input(0, 1), CropGradient);
  ops.Add(
         "CropAndResizeGradImage(grads: float32, boxes: float32, box_ind: int32, image_size: int32)"
         " -> (output: T) [T: floating, method: bilinear|nearest = 'bilinear']")
      .Shape([](ShapeContext& c) {
        c.SetShape(0, ListedShape(c, 3, 4));
        CheckGrads(c, 1, c.output_shape(0));
      })
      .Kernel(SpreadOverImage)
      .Gradient(Saves::Input(0, 1), SpreadGradient);
  ops.Add(
         "CropAndResizeGradBoxes(grads: float32, image: T, boxes: float32, box_ind: int32) ->"
         " (output: float32) [T: real, method: string = 'bilinear']")
      .Shape([](ShapeContext& c) {
        const auto& method = c.attr<std::string>("method");
        Check(method == "bilinear", "method must be bilinear, got {}", method);
        CheckGrads(c, 2, c.WithRank(1, 4));
        c.SetShape(0, {c.shape(2)[0], 4});
      })
      .Kernel(CollectAtBoxes)
      .LacksGradient();
}

}  // namespace capstan
