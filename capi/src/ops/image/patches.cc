// Copies parts out of images: every place of a sliding window, or one glimpse of each image.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "cpu/random/random.h"
#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

cpu::Window PatchWindow(const ShapeContext& c, int spatial_rank) {
  const ImageLayout layout(c.op(), spatial_rank);
  const auto& sizes = c.attr<Dims>("ksizes");
  const auto& strides = c.attr<Dims>("strides");
  const Dims* const rates = spatial_rank == 2 ? &c.attr<Dims>("rates") : nullptr;
  layout.CheckSpatialSizes("ksizes", sizes);
  layout.CheckSpatialSizes("strides", strides);
  if (rates != nullptr) layout.CheckSpatialSizes("rates", *rates);
  cpu::Window window =
      layout.Slide(c.WithRank(0, layout.rank()), layout.Spatial(sizes), strides, rates);
  if (spatial_rank == 3 && c.attr<std::string>("padding") == "SAME") {
    // TensorFlow centres the patches of a volume even if they need no padding.
    for (cpu::WindowAxis& axis : window.axes) {
      if (axis.input > 0)
        axis.before = ((axis.output - 1) * axis.stride - axis.input + axis.size) / 2;
    }
  }
  return window;
}

void PatchesShape(ShapeContext& c, int spatial_rank) {
  const cpu::Window window = PatchWindow(c, spatial_rank);
  int64_t depth = c.shape(0)[-1];
  for (const cpu::WindowAxis& axis : window.axes) {
    if (depth > 0) depth = CheckedMultiply(depth, axis.size);
  }
  c.SetShape(0, ImageLayout(c.op(), spatial_rank).OutputShape(window, depth));
}

// The input pixel under a place of a window, or -1 for padding.
int64_t PixelUnder(const cpu::WindowAxis& axis, int64_t window, int64_t place) {
  const int64_t pixel = window * axis.stride - axis.before + place * axis.dilation;
  return pixel >= 0 && pixel < axis.input ? pixel : -1;
}

// `row` is null where all of it is padding.
void CopyPatchRow(const cpu::WindowAxis& across, int64_t window, const char* row,
                  size_t pixel_bytes, char* out) {
  const bool is_one_run = across.dilation == 1 && PixelUnder(across, window, 0) >= 0 &&
                          PixelUnder(across, window, across.size - 1) >= 0;
  const int64_t run = is_one_run || row == nullptr ? across.size : 1;
  for (int64_t place = 0; place < across.size; place += run) {
    const int64_t x = row == nullptr ? -1 : PixelUnder(across, window, place);
    if (x < 0) {
      std::memset(out + place * pixel_bytes, 0, run * pixel_bytes);
    } else {
      std::memcpy(out + place * pixel_bytes, row + x * pixel_bytes, run * pixel_bytes);
    }
  }
}

void ExtractPatches(KernelContext& c, int spatial_rank) {
  const Tensor& input = c.input(0);
  const Tensor& patches = c.Allocate(0);
  if (patches.size() == 0) return;
  const cpu::Window window = PatchWindow(c, spatial_rank);
  const cpu::WindowAxis& deep = window.axes[0];
  const cpu::WindowAxis& down = window.axes[1];
  const cpu::WindowAxis& across = window.axes[2];
  const size_t pixel_bytes = input.dim(-1) * SizeOf(input.dtype());
  const size_t run_bytes = across.size * pixel_bytes;
  const size_t patch_bytes = deep.size * down.size * run_bytes;
  const auto copy_rows = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t slice = row / down.output;
      for (int64_t run = 0; run < deep.size * down.size; ++run) {
        const int64_t z = PixelUnder(deep, slice % deep.output, run / down.size);
        const int64_t y = PixelUnder(down, row % down.output, run % down.size);
        const int64_t source = (slice / deep.output * deep.input + z) * down.input + y;
        const char* const from =
            z < 0 || y < 0 ? nullptr : input.data<char>() + source * across.input * pixel_bytes;
        char* const to = patches.data<char>() + row * across.output * patch_bytes + run * run_bytes;
        for (int64_t x = 0; x < across.output; ++x) {
          CopyPatchRow(across, x, from, pixel_bytes, to + x * patch_bytes);
        }
      }
    }
  };
  cpu::ParallelFor(window.Outputs() / across.output, across.output * patches.dim(-1), copy_rows);
}

// The patches of an image of the pixels' numbers tell where each part of the gradient belongs.
Tensor PatchesGradient(const Backward& b, int spatial_rank) {
  const Tensor& input = b.input_like(0);
  const Tensor area = Call<"Slice">({ShapeOf(input), Ints({1}), Ints({spatial_rank})});
  const Tensor pixels = Call<"Prod">({area, Int(0)});
  const Tensor numbers = Call<"Reshape">({Call<"Range">({Int(1), pixels + 1, Int(1)}),
                                          Call<"ConcatV2">({Ints({1}), area, Ints({1}), Int(0)})});
  // Padding is 0, and so becomes -1, which is left out of the sums.
  const Tensor sources =
      Reshape(CallFirst(b.op().def(), Tensors{numbers}, AttrsOf(b.op())), {-1}) - 1;
  const Tensor by_source = Call<"Pack">({DimOf(input, 0), CountOf(sources), DimOf(input, -1)});
  const auto swapped = [](const Tensor& x) { return Call<"Transpose">({x, Ints({1, 0, 2})}); };
  const Tensor sums = Call<"UnsortedSegmentSum">(
      {swapped(Call<"Reshape">({b.grad(0), by_source})), sources, pixels});
  return ReshapeLike(swapped(sums), input);
}

enum class Noise : uint8_t { kUniform, kGaussian, kZero };

Noise NoiseOf(const ShapeContext& c) {
  const auto& name = c.attr<std::string>("noise");
  const bool is_uniform = c.attr<bool>("uniform_noise");
  if (name == "uniform" || (name.empty() && is_uniform)) return Noise::kUniform;
  Check(name.empty() || name == "gaussian" || name == "zero",
        "noise must be uniform, gaussian or zero, got '{}'", name);
  Check(!is_uniform, "noise is '{}', so uniform_noise must be false", name);
  return name == "zero" ? Noise::kZero : Noise::kGaussian;
}

void GlimpseShape(ShapeContext& c) {
  NoiseOf(c);
  const Shape images = c.WithRank(0, 4);
  const Shape size = ListedShape(c, 1, 2);
  ExpectShape(c, 2, {images[0], 2});
  c.SetShape(0, {MergeDims(images[0], c.shape(2)[0]), size[0], size[1], images[3]});
}

// The first version takes every offset for the glimpse's centre, and the second only some.
int64_t GlimpseStart(const KernelContext& c, int64_t image, int axis) {
  const bool is_first_version = c.op().name() == "ExtractGlimpse";
  const bool is_normalized = c.attr<bool>("normalized");
  const bool is_centered = c.attr<bool>("centered");
  const auto length = static_cast<float>(c.shape(0)[1 + axis]);
  float start = c.input(2).data<float>()[2 * image + axis];
  Check(!std::isnan(start), "offsets must not be NaN");
  if (is_normalized) start *= length;
  if (is_centered) start = (is_first_version || is_normalized ? start / 2 : start) + length / 2;
  if (is_first_version || (is_normalized && is_centered)) {
    start -= static_cast<float>(c.output_shape(0)[1 + axis]) / 2;
  }
  return static_cast<int64_t>(std::fmin(std::fmax(start, -0x1p60F), 0x1p60F));
}

// Uniform noise spans the image's values. Gaussian noise has each channel's mean and deviation, and
// stays within its values.
void FillWithNoise(Noise noise, const cpu::Philox& stream, std::span<const float> image,
                   int64_t channels, std::span<float> out) {
  if (noise == Noise::kZero || image.empty()) {
    std::ranges::fill(out, 0.0F);
    return;
  }
  const bool is_uniform = noise == Noise::kUniform;
  (is_uniform ? cpu::FillUniform : cpu::FillNormal)(stream, DType::kFloat32, out.data(),
                                                    std::ssize(out));
  const size_t step = is_uniform ? 1 : channels;
  const size_t count = image.size() / step;
  for (size_t channel = 0; channel < step; ++channel) {
    double least = image[channel];
    double most = least;
    double sum = 0;
    double squares = 0;
    for (size_t i = channel; i < image.size(); i += step) {
      const double value = image[i];
      least = std::min(least, value);
      most = std::max(most, value);
      sum += value;
      squares += value * value;
    }
    const double mean = sum / static_cast<double>(count);
    const double variance = std::max(squares / static_cast<double>(count) - mean * mean, 0.0);
    const double base = is_uniform ? least : mean;
    const double scale = is_uniform ? most - least : std::sqrt(variance);
    for (size_t i = channel; i < out.size(); i += step) {
      out[i] = static_cast<float>(std::min(std::max(base + scale * out[i], least), most));
    }
  }
}

void ExtractGlimpses(KernelContext& c) {
  const Tensor& images = c.input(0);
  const Tensor& glimpses = c.Allocate(0);
  if (glimpses.size() == 0) return;
  const int64_t channels = images.dim(3);
  const int64_t image_size = images.size() / images.dim(0);
  const int64_t glimpse_size = glimpses.size() / images.dim(0);
  cpu::ParallelFor(images.dim(0), glimpse_size, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const auto image = images.elements<const float>().subspan(i * image_size, image_size);
      const auto out = glimpses.elements<float>().subspan(i * glimpse_size, glimpse_size);
      const int64_t top = GlimpseStart(c, i, 0);
      const int64_t left = GlimpseStart(c, i, 1);
      const int64_t first_row = std::max<int64_t>(top, 0);
      const int64_t first_column = std::max<int64_t>(left, 0);
      const int64_t rows = std::min(top + glimpses.dim(1), images.dim(1)) - first_row;
      const int64_t columns = std::min(left + glimpses.dim(2), images.dim(2)) - first_column;
      if (rows < glimpses.dim(1) || columns < glimpses.dim(2)) {
        // The op has no state, so its noise follows from its inputs.
        uint64_t seed = i;
        for (const float value : image) seed = seed * 31 + std::bit_cast<uint32_t>(value);
        const uint64_t place = (static_cast<uint64_t>(top) << 32) + left;
        FillWithNoise(NoiseOf(c), cpu::ScrambleSeeds(seed, place), image, channels, out);
      }
      for (int64_t y = first_row; y < first_row + rows && columns > 0; ++y) {
        std::copy_n(&image[(y * images.dim(2) + first_column) * channels], columns * channels,
                    &out[((y - top) * glimpses.dim(2) + first_column - left) * channels]);
      }
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Patches) {
  const auto add_patches = [&](int spatial_rank, const char* signature) {
    ops.Add(signature)
        .Shape([=](ShapeContext& c) { PatchesShape(c, spatial_rank); })
        .Kernel([=](KernelContext& c) { ExtractPatches(c, spatial_rank); })
        .Gradient(Saves::Shapes(),
                  [=](const Backward& b) { return PatchesGradient(b, spatial_rank); });
  };
  add_patches(2,
              "ExtractImagePatches(images: T) -> (patches: T) [ksizes: list(int) >= 4,"
              " strides: list(int) >= 4, rates: list(int) >= 4, T: plain, padding: SAME|VALID]");
  add_patches(3,
              "ExtractVolumePatches(input: T) -> (patches: T) [ksizes: list(int) >= 5,"
              " strides: list(int) >= 5, T: real, padding: SAME|VALID]");

  const auto add_glimpse = [&](const std::string& name) {
    return ops
        .Add(name +
             "(input: float32, size: int32, offsets: float32) -> (glimpse: float32)"
             " [centered: bool = true, normalized: bool = true, uniform_noise: bool = true,"
             " noise: string = 'uniform']")
        .Shape(GlimpseShape)
        .Kernel(ExtractGlimpses);
  };
  add_glimpse("ExtractGlimpse").NotDifferentiable();
  add_glimpse("ExtractGlimpseV2").LacksGradient();
}

}  // namespace capstan
