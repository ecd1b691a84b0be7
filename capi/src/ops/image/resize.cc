#include "cpu/signal/resize.h"

#include "cpu/signal/resample.h"
#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using cpu::Interpolation;

cpu::PixelGrid GridOf(const Op& op) {
  const auto flag = [&](AttrName name) {
    return op.def().IndexOf(name) >= 0 && op.attr<bool>(name);
  };
  return {flag("align_corners"), flag("half_pixel_centers")};
}

// Sets the output to input 0 with another height and width.
void SetArea(ShapeContext& c, const Shape& area) {
  const cpu::PixelGrid grid = GridOf(c.op());
  Check(!grid.align_corners || !grid.half_pixel_centers,
        "align_corners and half_pixel_centers cannot both be true");
  const Shape images = c.WithRank(0, 4);
  Check(images[1] != 0 && images[2] != 0 && area[0] != 0 && area[1] != 0,
        "heights and widths must be positive: cannot take {} to {}", c.input(0), area);
  c.SetShape(0, {images[0], area[0], area[1], images[3]});
}

void ToListedSize(ShapeContext& c) {
  const Shape area = c.ShapeFrom(1);
  Check(!area.has_rank() || area.rank() == 2, "size must be a height and a width, got {}", area);
  SetArea(c, area);
}

void ToOriginalSize(ShapeContext& c) {
  const Shape original = c.WithRank(1, 4);
  SetArea(c, original.Slice(1, 3));
  const std::optional<Shape> shape = Merge(c.output_shape(0), original);
  if (!shape) {
    Fail(Code::kInvalidArgument, "batch or channels differ: grads is {}, original_image is {}",
         c.input(0), c.input(1));
  }
  c.SetShape(0, *shape);
}

void RunResize(KernelContext& c, Interpolation interpolation, bool backward) {
  const DType result = c.output_dtype(0);
  if (c.input(0).size() == 0) {
    c.Allocate(0);
    return;
  }
  if (c.shape(0) == c.output_shape(0)) return c.SetOutput(0, Converted(c.input(0), result));
  const bool is_wide = result == DType::kFloat64 || kInteger.Contains(result);
  const DType sums = is_wide ? DType::kFloat64 : DType::kFloat32;
  const Tensor in = backward ? Converted(c.input(0), sums) : c.input(0);
  const Tensor out = Tensor::Allocate(backward ? sums : result, c.output_shape(0));
  const Tensor& source = backward ? out : in;
  const Tensor& resized = backward ? in : out;
  const cpu::Resize resize = {interpolation, GridOf(c.op()), in.dtype(),
                              in.dim(0),     in.dim(3),      source.dim(1),
                              source.dim(2), resized.dim(1), resized.dim(2)};
  (backward ? cpu::ResizeImagesBackward : cpu::ResizeImages)(resize, in.raw(), out.raw());
  c.SetOutput(0, Converted(out, result));
}

Tensor AreaOf(const Tensor& images) {
  if (images.dim(1) >= 0 && images.dim(2) >= 0) return Ints({images.dim(1), images.dim(2)});
  return Call<"Slice">({ShapeOf(images), Ints({1}), Ints({2})});
}

// A resize and its gradient op are each other's transpose.
GradientRule BackToInputSize(const char* op) {
  return [op](const Backward& b) {
    return CallFirst(GetOp(op), Tensors{b.grad(0), AreaOf(b.input_like(0))}, AttrsOf(b.op()));
  };
}

void AddInterpolation(OpTable& ops, Interpolation interpolation, const char* resize_op,
                      const char* grad_op) {
  const std::string grid = "align_corners: bool = false, half_pixel_centers: bool = false]";
  const bool is_nearest = interpolation == Interpolation::kNearest;
  const GradientRule by_original = [grad_op](const Backward& b) {
    return CallFirst(GetOp(grad_op), Tensors{b.grad(0), b.input(0)}, AttrsOf(b.op()));
  };
  ops.Add(fmt::format("{}(images: T, size: int32) -> (resized_images: {}) [T: real, {}", resize_op,
                      is_nearest ? "T" : "float32", grid))
      .Shape(ToListedSize)
      .Kernel([interpolation](KernelContext& c) { RunResize(c, interpolation, false); })
      .Gradient(is_nearest ? Saves::Shapes() : Saves::Input(0),
                is_nearest ? BackToInputSize(grad_op) : by_original);

  ops.Add(grad_op +
          ((is_nearest ? "(grads: T, size: int32) -> (output: T) [T: real, "
                       : "(grads: float32, original_image: T) -> (output: T) [T: floating, ") +
           grid))
      .Shape(is_nearest ? ToListedSize : ToOriginalSize)
      .Kernel([interpolation](KernelContext& c) { RunResize(c, interpolation, true); })
      .Gradient(Saves::Shapes(), BackToInputSize(resize_op));
}

void ResizeByArea(KernelContext& c) {
  const Tensor& in = c.input(0);
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const auto along = [&](int axis) {
    return cpu::SampleByArea(in.dim(axis), out.dim(axis), c.attr<bool>("align_corners"));
  };
  cpu::ResampleImages({in.dim(0), in.dim(3), along(1), along(2)}, in.dtype(), in.raw(),
                      out.data<float>());
}

// The last two inputs of ScaleAndTranslate and of its gradient op.
constexpr int kScale = 2;
constexpr int kTranslation = 3;

ShapeRule WithScaling(void (*set_area)(ShapeContext&)) {
  return [set_area](ShapeContext& c) {
    cpu::FilterNamed(c.attr<std::string>("kernel_type"));
    ExpectShape(c, kScale, {2});
    ExpectShape(c, kTranslation, {2});
    set_area(c);
  };
}

void ScaleAndTranslate(KernelContext& c, bool backward) {
  const float* const scale = c.input(kScale).data<float>();
  Check(scale[0] > 0 && scale[1] > 0, "scale must be positive, got [{},{}]", scale[0], scale[1]);
  const Tensor& in = c.input(0);
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const auto along = [&](int axis) {
    return cpu::SampleByFilter(
        (backward ? out : in).dim(1 + axis), (backward ? in : out).dim(1 + axis),
        cpu::FilterNamed(c.attr<std::string>("kernel_type")), scale[axis],
        c.input(kTranslation).data<float>()[axis], c.attr<bool>("antialias"));
  };
  const cpu::Resample resample = {in.dim(0), in.dim(3), along(0), along(1)};
  if (backward) return cpu::ResampleImagesBackward(resample, in.data<float>(), out.data<float>());
  cpu::ResampleImages(resample, in.dtype(), in.raw(), out.data<float>());
}

void AddScaleAndTranslate(OpTable& ops) {
  const std::string filter = ", kernel_type: string = 'lanczos3', antialias: bool = true]";
  ops.Add(
         "ScaleAndTranslate(images: T, size: int32, scale: float32, translation: float32) ->"
         " (resized_images: float32) [T: real" +
         filter)
      .Shape(WithScaling(ToListedSize))
      .Kernel([](KernelContext& c) { ScaleAndTranslate(c, false); })
      .Gradient(Saves::Input(0, kScale, kTranslation), [](const Backward& b) {
        const auto of_images = [&] {
          const Tensor spread =
              Call<"ScaleAndTranslateGrad">({b.grad(0), Cast(b.input(0), DType::kFloat32),
                                             b.input(kScale), b.input(kTranslation)},
                                            AttrsOf(b.op()));
          return Cast(spread, b.input(0).dtype());
        };
        return b.For(0, of_images);
      });
  ops.Add(
         "ScaleAndTranslateGrad(grads: T, original_image: T, scale: float32, translation: float32)"
         " -> (output: T) [T: float32" +
         filter)
      .Shape(WithScaling(ToOriginalSize))
      .Kernel([](KernelContext& c) { ScaleAndTranslate(c, true); })
      .Gradient(Saves::Input(kScale, kTranslation), [](const Backward& b) {
        return Call<"ScaleAndTranslate">(
            {b.grad(0), AreaOf(b.input_like(0)), b.input(kScale), b.input(kTranslation)},
            AttrsOf(b.op()));
      });
}

}  // namespace

CAPSTAN_OP_FAMILY(Resize) {
  AddInterpolation(ops, Interpolation::kNearest, "ResizeNearestNeighbor",
                   "ResizeNearestNeighborGrad");
  AddInterpolation(ops, Interpolation::kLinear, "ResizeBilinear", "ResizeBilinearGrad");
  AddInterpolation(ops, Interpolation::kCubic, "ResizeBicubic", "ResizeBicubicGrad");
  AddScaleAndTranslate(ops);
  ops.Add(
         "ResizeArea(images: T, size: int32) -> (resized_images: float32)"
         " [T: real, align_corners: bool = false]")
      .Shape(ToListedSize)
      .Kernel(ResizeByArea)
      .LacksGradient();
}

}  // namespace capstan
