// Rotates, zooms, shifts and shears images, as the layers for augmentation do.

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

enum : uint8_t { kImages, kTransforms, kOutputShape, kFillValue };
enum class FillMode : uint8_t { kConstant, kNearest, kReflect, kWrap };

FillMode FillModeOf(const Op& op) {
  const auto& name = op.attr<std::string>("fill_mode");
  constexpr std::string_view kNames[] = {"CONSTANT", "NEAREST", "REFLECT", "WRAP"};
  const auto* found = std::ranges::find(kNames, name);
  Check(found != std::end(kNames), "fill_mode must be CONSTANT, NEAREST, REFLECT or WRAP, got '{}'",
        name);
  return static_cast<FillMode>(found - kNames);
}

bool IsBilinear(const Op& op) {
  const auto& name = op.attr<std::string>("interpolation");
  Check(name == "NEAREST" || name == "BILINEAR",
        "interpolation must be NEAREST or BILINEAR, got '{}'", name);
  return name == "BILINEAR";
}

void WarpShape(ShapeContext& c) {
  FillModeOf(c.op());
  IsBilinear(c.op());
  const Shape images = c.WithRank(kImages, 4);
  const Shape transforms = c.WithRank(kTransforms, 2);
  Check(DimsAgree(transforms[1], 8) && (DimsAgree(transforms[0], images[0]) || transforms[0] == 1),
        "transforms must be a row of 8, or one for each image: images is {}, transforms is {}",
        c.input(kImages), c.input(kTransforms));
  Check(DimsAgree(c.WithRank(kOutputShape, 1)[0], 2), "output_shape must be 2 numbers, got {}",
        c.input(kOutputShape));
  c.WithRank(kFillValue, 0);
  const Shape size = c.ShapeFrom(kOutputShape);
  Check(size[0] != 0 && size[1] != 0, "output_shape must be positive, got {}", size);
  c.SetShape(0, {images[0], size[0], size[1], images[3]});
}

// Brings a coordinate from outside an image of this length back in, unless the mode is constant.
float Inside(float x, float length, FillMode mode) {
  const float last = length - 1;
  if (mode == FillMode::kConstant || (x >= 0 && x <= last)) return x;
  if (last <= 0) return 0;
  if (mode == FillMode::kReflect) {
    x = std::fmod(x, 2 * length);
    if (x < 0) x = x < -length ? x + 2 * length : -x - 1;
    if (x >= length) x = 2 * length - x - 1;
  } else if (mode == FillMode::kWrap) {
    // As in TensorFlow, periods are counted by the last index but are a whole length long.
    x -= length * (std::trunc(x / last) - (x < 0 ? 1.F : 0.F));
  }
  return std::clamp(x, 0.F, last);
}

template <typename T>
class Warp {
 public:
  explicit Warp(const KernelContext& c)
      : images_(Converted(c.input(kImages), kDTypeOf<T>)),
        transforms_(c.input(kTransforms)),
        height_(static_cast<float>(images_.dim(1))),
        width_(static_cast<float>(images_.dim(2))),
        channels_(images_.dim(3)),
        mode_(FillModeOf(c.op())),
        is_bilinear_(IsBilinear(c.op())),
        fill_(channels_, FillValue(c)) {}

  void WritePixel(int64_t image, float row, float column, T* out) const {
    const float* t = transforms_.data<float>() + (transforms_.dim(0) == 1 ? 0 : 8 * image);
    const float depth = t[6] * column + t[7] * row + 1;
    const float x = Inside((t[0] * column + t[1] * row + t[2]) / depth, width_, mode_);
    const float y = Inside((t[3] * column + t[4] * row + t[5]) / depth, height_, mode_);
    if (depth == 0 || !std::isfinite(x) || !std::isfinite(y)) {
      std::ranges::copy(fill_, out);
    } else if (!is_bilinear_) {
      std::copy_n(Pixel(image, std::round(y), std::round(x)), channels_, out);
    } else {
      Blend(image, y, x, out);
    }
  }

 private:
  static T FillValue(const KernelContext& c) {
    const Tensor as_pixel = Converted(c.input(kFillValue), c.output_dtype(0));
    return *Converted(as_pixel, kDTypeOf<T>).template data<T>();
  }

  const T* Pixel(int64_t image, float y, float x) const {
    if (y < 0 || y >= height_ || x < 0 || x >= width_) return fill_.data();
    const int64_t row = image * images_.dim(1) + static_cast<int64_t>(y);
    return images_.data<T>() + (row * images_.dim(2) + static_cast<int64_t>(x)) * channels_;
  }

  void Blend(int64_t image, float y, float x, T* out) const {
    const float top = std::floor(y);
    const float left = std::floor(x);
    const auto across = [&](const T* from, const T* to, int64_t i) {
      return (left + 1 - x) * from[i] + (x - left) * to[i];
    };
    const T* corners[] = {Pixel(image, top, left), Pixel(image, top, left + 1),
                          Pixel(image, top + 1, left), Pixel(image, top + 1, left + 1)};
    for (int64_t i = 0; i < channels_; ++i) {
      out[i] = (top + 1 - y) * across(corners[0], corners[1], i) +
               (y - top) * across(corners[2], corners[3], i);
    }
  }

  const Tensor images_;
  const Tensor& transforms_;
  const float height_;
  const float width_;
  const int64_t channels_;
  const FillMode mode_;
  const bool is_bilinear_;
  const std::vector<T> fill_;
};

void WarpKernel(KernelContext& c) {
  const DType dtype = c.output_dtype(0);
  const bool fits_float = SizeOf(dtype) <= 2 || dtype == DType::kFloat32;
  const Tensor out =
      Tensor::Allocate(fits_float ? DType::kFloat32 : DType::kFloat64, c.output_shape(0));
  const int64_t width = out.dim(2);
  const int64_t channels = out.dim(3);
  DispatchFloating(out.dtype(), [&]<typename T>() {
    if (out.size() == 0) return;
    const Warp<T> warp(c);
    cpu::ParallelFor(out.dim(0) * out.dim(1), width * (40 + 2 * channels),
                     [&](int64_t begin, int64_t end) {
                       for (int64_t row = begin; row < end; ++row) {
                         for (int64_t column = 0; column < width; ++column) {
                           warp.WritePixel(row / out.dim(1), static_cast<float>(row % out.dim(1)),
                                           static_cast<float>(column),
                                           out.data<T>() + (row * width + column) * channels);
                         }
                       }
                     });
  });
  c.SetOutput(0, Converted(out, dtype));
}

}  // namespace

CAPSTAN_OP_FAMILY(Warp) {
  // TensorFlow's gradient is the inverse warp, which is not the derivative.
  ops.Add(
         "ImageProjectiveTransformV3(images: dtype, transforms: float32, output_shape: int32,"
         " fill_value: float32) -> (transformed_images: dtype) [dtype: uint8|index|floating,"
         " interpolation: string, fill_mode: string = 'CONSTANT']")
      .Shape(WarpShape)
      .Kernel(WarpKernel)
      .LacksGradient();
}

}  // namespace capstan
