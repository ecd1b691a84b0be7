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
  if (c.num_inputs() > kFillValue) c.WithRank(kFillValue, 0);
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
    if (c.num_inputs() <= kFillValue) return 0;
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

// The four pixels that are blended differ in whether their row and their column are odd. This image
// has a channel that marks each such kind, then the same times the row, and then times the column.
// Once warped, it tells the weight and the place of each of the four.
Tensor Probe(const Tensor& height, const Tensor& width, DType dtype) {
  const Tensor rows = Reshape(Call<"Range">({Int(0), height, Int(1)}), {-1, 1, 1});
  const Tensor columns = Reshape(Call<"Range">({Int(0), width, Int(1)}), {1, -1, 1});
  const Tensor kinds = Call<"FloorMod">({rows, Int(2)}) * 2 + Call<"FloorMod">({columns, Int(2)});
  const Tensor marks = Cast(Call<"Equal">({kinds, Ints({0, 1, 2, 3})}), dtype);
  return Call<"ConcatV2">({marks, marks * Cast(rows, dtype), marks * Cast(columns, dtype), Int(2)});
}

// TensorFlow warps the gradient by the inverse transform, which is the derivative only of a shift
// or a flip. This shares it out to the pixels that were read.
Tensor WarpGradient(const Backward& b) {
  const Tensor& images = b.input_like(kImages);
  const Tensor& transforms = b.input(kTransforms);
  const DType dtype = images.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  const Tensor height = DimOf(images, 1);
  const Tensor width = DimOf(images, 2);
  const Tensor probes = Call<"BroadcastTo">(
      {Probe(height, width, dtype), Call<"Pack">({DimOf(transforms, 0), height, width, Int(12)})});
  const Tensor warped = Call<"ImageProjectiveTransformV3">(
      {probes, transforms, b.input(kOutputShape), Scalar(0, DType::kFloat32)}, AttrsOf(b.op()));
  const Tensors parts = CallAll<"Split">({Int(3), warped}, {{"num_split", 3}});
  const Tensor& weights = parts[0];
  const auto place = [&](const Tensor& weighted) {
    return Cast(Call<"Round">({Call<"DivNoNan">({weighted, weights})}), DType::kInt64);
  };

  const auto dim = [&](int axis) { return DimOf(images, axis, DType::kInt64); };
  const Tensor zero = Int(0, DType::kInt64);
  const Tensor image = Reshape(Call<"Range">({zero, dim(0), zero + 1}), {-1, 1, 1, 1});
  const Tensor pixels = (image * dim(1) + place(parts[1])) * dim(2) + place(parts[2]);
  const Tensor is_read = Call<"NotEqual">({weights, Scalar(0, dtype)});
  const Tensor shares =
      Call<"ExpandDims">({Cast(b.grad(0), dtype), Int(3)}) * Call<"ExpandDims">({weights, Int(4)});
  const Tensor sums = Call<"UnsortedSegmentSum">(
      {shares, Select(is_read, pixels, zero - 1), dim(0) * dim(1) * dim(2)});
  return ReshapeLike(Cast(sums, images.dtype()), images);
}

}  // namespace

CAPSTAN_OP_FAMILY(Warp) {
  for (const int version : {2, 3}) {
    ops.Add(fmt::format("ImageProjectiveTransformV{}(images: dtype, transforms: float32,"
                        " output_shape: int32{}) -> (transformed_images: dtype)"
                        " [dtype: uint8|index|floating, interpolation: string,"
                        " fill_mode: string = 'CONSTANT']",
                        version, version == 3 ? ", fill_value: float32" : ""))
        .Shape(WarpShape)
        .Kernel(WarpKernel)
        .Gradient(Saves::Input(kTransforms), [](const Backward& b) {
          return b.For(kImages, [&] { return WarpGradient(b); });
        });
  }
}

}  // namespace capstan
