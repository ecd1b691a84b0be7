// Draws boxes, and samples a crop that shows enough of one. Boxes are [top, left, bottom, right],
// in fractions of the image.

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ops/op_family.h"
#include "ops/random/streams.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

// In pixels.
struct Rectangle {
  int64_t top, left, bottom, right;

  float Area() const { return static_cast<float>((bottom - top) * (right - left)); }
};

// Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
constexpr float kOutlineColors[][4] = {
    {1, 1, 0, 1},     {0, 0, 1, 1},   {1, 0, 0, 1},   {0, 1, 0, 1}, {0.5, 0, 0.5, 1},
    {0.5, 0.5, 0, 1}, {0.5, 0, 0, 1}, {0, 0, 0.5, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}};

void DrawingShape(ShapeContext& c) {
  const Shape images = c.WithRank(0, 4);
  Check(DimsAgree(images[3], 1) || images[3] == 3 || images[3] == 4,
        "images must have 1, 3 or 4 channels, got {}", c.input(0));
  ExpectShape(c, 1, {images[0], kUnknownDim, 4});
  if (c.num_inputs() > 2) {
    const int64_t depth = c.WithRank(2, 2)[1];
    Check(depth < 0 || depth >= images[3], "colors has too few channels: it is {}, images is {}",
          c.input(2), c.input(0));
  }
  c.SetShape(0, images);
}

const float* OutlineColor(const KernelContext& c, int64_t box) {
  if (c.num_inputs() > 2 && c.input(2).size() > 0) {
    return c.input(2).data<float>() + box % c.input(2).dim(0) * c.input(2).dim(1);
  }
  // The first channel of yellow is white.
  return kOutlineColors[c.shape(0)[3] == 1 ? 0 : box % std::ssize(kOutlineColors)];
}

void DrawOutlines(KernelContext& c) {
  const Tensor canvas = c.input(0).Clone();
  const int64_t height = canvas.dim(1);
  const int64_t width = canvas.dim(2);
  const int64_t channels = canvas.dim(3);
  const int64_t per_image = c.input(1).dim(1);
  // Every place outside the image on one side is alike.
  const auto pixel = [](float fraction, int64_t size) {
    const float place = fraction * static_cast<float>(size - 1);
    return static_cast<int64_t>(std::fmin(std::fmax(place, -1), static_cast<double>(size)));
  };
  for (int64_t i = 0; i < c.input(1).size() / 4 && canvas.size() > 0; ++i) {
    const auto edges = c.input(1).elements<float>().subspan(4 * i, 4);
    const Rectangle box = {pixel(edges[0], height), pixel(edges[1], width), pixel(edges[2], height),
                           pixel(edges[3], width)};
    const bool has_nan = std::ranges::any_of(edges, [](float edge) { return std::isnan(edge); });
    if (has_nan || box.top > box.bottom || box.left > box.right) continue;
    const float* const color = OutlineColor(c, i % per_image);
    const auto paint = [&](int64_t y, int64_t x) {
      if (y < 0 || y >= height || x < 0 || x >= width) return;
      const int64_t at = (i / per_image * height + y) * width + x;
      std::copy_n(color, channels, canvas.data<float>() + at * channels);
    };
    for (int64_t x = box.left; x <= box.right; ++x) {
      paint(box.top, x);
      paint(box.bottom, x);
    }
    for (int64_t y = box.top; y <= box.bottom; ++y) {
      paint(y, box.left);
      paint(y, box.right);
    }
  }
  c.SetOutput(0, canvas);
}

// One word of a stream at a time.
class WordStream {
 public:
  explicit WordStream(const cpu::Philox& start) : start_(start) {}

  int64_t Below(int64_t limit) { return Next() % limit; }
  float Fraction() { return static_cast<float>(Next() & 0x7fffff) * 0x1p-23F; }

 private:
  uint32_t Next() {
    if (taken_ % 4 == 0) block_ = start_.Skipped(taken_ / 4).Block();
    return block_[taken_++ % 4];
  }

  cpu::Philox start_;
  std::array<uint32_t, 4> block_ = {};
  uint64_t taken_ = 0;
};

int64_t NearestWhole(float x) { return std::llrint(std::clamp(x, -0x1p31F, 0x1p31F)); }

// A crop with a random ratio of width to height, if one with an allowed area fits. Every rounding
// and every draw is TensorFlow's, so that a seed gives the same crop.
std::optional<Rectangle> TryCrop(const KernelContext& c, int64_t full_height, int64_t full_width,
                                 WordStream& words) {
  const auto& ratios = c.attr<std::vector<float>>("aspect_ratio_range");
  const auto& areas = c.attr<std::vector<float>>("area_range");
  const float ratio = std::fma(words.Fraction(), ratios[1] - ratios[0], ratios[0]);
  if (ratio <= 0 || full_height == 0 || full_width == 0 || areas[0] > areas[1]) return std::nullopt;
  const float least = areas[0] * static_cast<float>(full_width) * static_cast<float>(full_height);
  const float most = areas[1] * static_cast<float>(full_width) * static_cast<float>(full_height);
  const auto width_at = [&](int64_t h) { return NearestWhole(static_cast<float>(h) * ratio); };
  const auto area_at = [&](int64_t h) { return static_cast<float>(h * width_at(h)); };

  int64_t tallest = NearestWhole(std::sqrt(most / ratio));
  if (width_at(tallest) > full_width) {
    tallest = static_cast<int64_t>((static_cast<double>(full_width) + 0.5 - 1e-7F) / ratio);
    if (width_at(tallest) > full_width) --tallest;
  }
  tallest = std::min(tallest, full_height);
  int64_t height = std::min(NearestWhole(std::sqrt(least / ratio)), tallest);
  if (height < tallest) height += words.Below(tallest - height + 1);
  if (area_at(height) < least) ++height;
  if (area_at(height) > most) --height;

  const int64_t width = width_at(height);
  const bool fits = height > 0 && height <= full_height && width > 0 && width <= full_width;
  if (!fits || area_at(height) < least || area_at(height) > most) return std::nullopt;
  const int64_t top = height < full_height ? words.Below(full_height - height) : 0;
  const int64_t left = width < full_width ? words.Below(full_width - width) : 0;
  return Rectangle{top, left, top + height, left + width};
}

bool ShowsEnough(const Rectangle& crop, const Rectangle& object, float least_share) {
  const Rectangle shared = {std::max(crop.top, object.top), std::max(crop.left, object.left),
                            std::min(crop.bottom, object.bottom),
                            std::min(crop.right, object.right)};
  const float area = shared.top > shared.bottom || shared.left > shared.right ? 0 : shared.Area();
  return object.Area() >= 1 && area / object.Area() >= least_share;
}

std::vector<Rectangle> ObjectsIn(const KernelContext& c, int64_t height, int64_t width) {
  const auto pixel = [&](int64_t i, int64_t size) {
    const float fraction = c.input(1).data<float>()[i];
    Check(fraction >= 0 && fraction <= 1, "bounding_boxes must be in [0, 1], got {}", fraction);
    return static_cast<int64_t>(fraction * static_cast<float>(size));
  };
  std::vector<Rectangle> objects;
  for (int64_t i = 0; i < c.input(1).size(); i += 4) {
    objects.push_back(
        {pixel(i, height), pixel(i + 1, width), pixel(i + 2, height), pixel(i + 3, width)});
  }
  if (!objects.empty()) return objects;
  Check(c.attr<bool>("use_image_if_no_bounding_boxes"),
        "bounding_boxes is empty, and use_image_if_no_bounding_boxes is false");
  return {{0, 0, height, width}};
}

void SampledCropShape(ShapeContext& c) {
  const auto check_range = [&](AttrName name, float limit, const char* allowed) {
    const auto& range = c.attr<std::vector<float>>(name);
    const auto is_allowed = [=](float x) { return x > 0 && x <= limit && std::isfinite(x); };
    Check(range.size() == 2 && std::ranges::all_of(range, is_allowed), "{} must be two numbers {}",
          name.text(), allowed);
  };
  check_range("aspect_ratio_range", HUGE_VALF, "above 0");
  check_range("area_range", 1, "in (0, 1]");
  constexpr int64_t kMostAttempts = 1 << 20;
  const auto attempts = c.attr<int64_t>("max_attempts");
  Check(attempts > 0 && attempts <= kMostAttempts, "max_attempts must be from 1 to {}, got {}",
        kMostAttempts, attempts);
  ExpectShape(c, 0, {3});
  ExpectShape(c, 1, {kUnknownDim, kUnknownDim, 4});
  if (c.num_inputs() > 2) c.WithRank(2, 0);
  if (c.num_inputs() > 3) ExpectShape(c, 3, {2});
  c.SetShape(0, {3});
  c.SetShape(1, {3});
  c.SetShape(2, {1, 1, 4});
}

cpu::Philox CropStream(const KernelContext& c) {
  if (c.num_inputs() <= 3) return ReserveRandomBlocks(c, c.attr<int64_t>("max_attempts"));
  const Dims seeds = c.input(3).ToInts();
  return cpu::ScrambleSeeds(seeds[0], seeds[1]);
}

void SampleCrop(KernelContext& c) {
  const Dims size = c.input(0).ToInts();
  const int64_t height = size[0];
  const int64_t width = size[1];
  Check(height >= 0 && height < INT32_MAX && width >= 0 && width < INT32_MAX,
        "image_size must fit int32 and not be negative, got {}", size);
  const float least_share =
      c.num_inputs() > 2 ? *c.input(2).data<float>() : c.attr<float>("min_object_covered");
  Check(least_share >= 0, "min_object_covered must not be negative, got {}", least_share);
  const std::vector<Rectangle> objects = ObjectsIn(c, height, width);

  WordStream words(CropStream(c));
  Rectangle crop = {0, 0, height, width};
  for (auto attempts = c.attr<int64_t>("max_attempts"); attempts > 0; --attempts) {
    const std::optional<Rectangle> tried = TryCrop(c, height, width, words);
    const auto shows = [&](const Rectangle& it) { return ShowsEnough(*tried, it, least_share); };
    if (tried && std::ranges::any_of(objects, shows)) {
      crop = *tried;
      break;
    }
  }

  const auto set = [&](int i, const Dims& values) {
    c.SetOutput(i, Converted(Tensor::OfInts(values), c.output_dtype(i)));
  };
  set(0, {crop.top, crop.left, 0});
  set(1, {crop.bottom - crop.top, crop.right - crop.left, -1});
  const Dims edges = {crop.top, crop.left, crop.bottom, crop.right};
  auto* const fractions = c.Allocate(2).data<float>();
  for (int i = 0; i < 4; ++i) {
    fractions[i] = static_cast<float>(edges[i]) / static_cast<float>(size[i % 2]);
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(BoundingBoxes) {
  const auto add_drawing = [&](const std::string& call) {
    return ops.Add(call + " -> (output: T) [T: float16|float32 = float32]")
        .Shape(DrawingShape)
        .Kernel(Widened(DrawOutlines));
  };
  add_drawing("DrawBoundingBoxes(images: T, boxes: float32)").NotDifferentiable();
  add_drawing("DrawBoundingBoxesV2(images: T, boxes: float32, colors: float32)").LacksGradient();

  const auto add_sampling = [&](const char* name, const char* inputs, const char* attrs) {
    return ops
        .Add(fmt::format(
            "{}(image_size: T, bounding_boxes: float32{}) -> (begin: T, size: T, bboxes: float32)"
            " [T: uint8|signed, {}, aspect_ratio_range: list(float) = [0.75,1.33],"
            " area_range: list(float) = [0.05,1], max_attempts: int = 100,"
            " use_image_if_no_bounding_boxes: bool = false]",
            name, inputs, attrs))
        .Shape(SampledCropShape)
        .Kernel(SampleCrop)
        .NotDifferentiable();
  };
  add_sampling("SampleDistortedBoundingBox", "",
               "seed: int = 0, seed2: int = 0, min_object_covered: float = 0.1")
      .Stateful();
  add_sampling("SampleDistortedBoundingBoxV2", ", min_object_covered: float32",
               "seed: int = 0, seed2: int = 0")
      .Stateful();
  add_sampling("StatelessSampleDistortedBoundingBox", ", min_object_covered: float32, seed: Tseed",
               "Tseed: index");
}

}  // namespace capstan
