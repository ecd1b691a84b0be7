// Layers that prepare images, and those that vary them in training. Each image gets numbers of its
// own, from the process's random stream, which is counter-based and which checkpoints hold.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "nn/catalog/choice.h"
#include "nn/layers/built_in.h"

namespace capstan::nn {
namespace {

Tensor AsFloatingPixels(const Tensor& x) {
  Check(kReal.Contains(x.dtype()), "the input must be of real numbers, got {}", x);
  return kFloating.Contains(x.dtype()) ? x : Cast(x, DType::kFloat32);
}

// A batch of images, as an entry's body sees it.
struct Pictures {
  Tensor Side(int axis) const { return Cast(DimOf(x, axis), DType::kFloat32); }
  // float32[batch]
  Tensor Draw(double low, double high) const {
    const Tensor shape = Call<"Pack">({DimOf(x, 0)});
    return Call<"RandomUniform">({shape}, {{"dtype", DType::kFloat32}}) * (high - low) + low;
  }
  // A number for each image, ready to meet its pixels.
  Tensor Spread(const Tensor& each) const { return Cast(Reshape(each, {-1, 1, 1, 1}), x.dtype()); }
  Tensor Chance(double share) const {
    const Tensor draws = Reshape(Draw(0, 1), {-1, 1, 1, 1});
    return Call<"Less">({draws, ScalarLike(share, draws)});
  }
  // From 1 - factor to 1 + factor.
  Tensor Gain() const { return Draw(1 - args.Float("factor"), 1 + args.Float("factor")); }
  void RequireColors() const {
    Check(DimsAgree(x.dim(3), 3), "the images must have 3 channels, got {}", x);
  }

  Tensor x;
  const Arguments& args;
};

using PictureBody = Tensor (*)(const Pictures&);

// With no `otherwise`, the images stay as they are outside training.
std::function<Tensor(const LayerCall&)> OnImages(PictureBody in_training,
                                                 PictureBody otherwise = nullptr) {
  return [=](const LayerCall& c) {
    Tensor x = AsFloatingPixels(c.input());
    Check(x.rank() == 3 || x.rank() == 4,
          "the input must be images [batch, height, width, channels], or one image, got {}", x);
    const PictureBody body = c.training() ? in_training : otherwise;
    if (body == nullptr) return x;
    if (x.rank() == 4) return Cast(body({x, c.args}), x.dtype());
    const Tensor batch = body({Call<"ExpandDims">({x, Int(0)}), c.args});
    return Cast(Call<"Squeeze">({batch}, {{"squeeze_dims", Dims{0}}}), x.dtype());
  };
}

Tensor ScaleInStyle(const Pictures& p) {
  Check(DimsAgree(p.x.dim(3), 3) || p.x.dim(3) == 1,
        "the images must have 1 or 3 channels, on their last axis, got {}", p.x);
  const auto colors = [&](const std::array<double, 3>& values) {
    return Cast(Literal(Tensor::Copy(DType::kFloat64, {3}, values.data())), p.x.dtype());
  };
  const std::string_view style = p.args.Option("style");
  if (style == "caffe") {
    return Call<"ReverseV2">({p.x, Ints({3})}) - colors({103.939, 116.779, 123.68});
  }
  if (style == "symmetric") return p.x / 127.5 - colors({1, 1, 1});
  return (p.x / 255 - colors({0.485, 0.456, 0.406})) / colors({0.229, 0.224, 0.225});
}

Tensor MoveChannels(const Tensor& x, bool to_front) {
  Check(x.rank() >= 3, "the input must have a batch, positions and channels, got {}", x);
  Dims order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, to_front ? order.end() - 1 : order.begin() + 2, order.end());
  return Call<"Transpose">({x, Ints(order)});
}

Tensor ResizePictures(const Pictures& p) {
  return Call<"ResizeBilinear">({p.x, Ints(p.args.Ints("size"))}, {{"half_pixel_centers", true}});
}

// The rows or columns that a crop leaves over.
Tensor SlackOfCrop(const Pictures& p, int axis) {
  const Dims& size = p.args.Ints("size");
  Check(p.x.dim(axis) < 0 || p.x.dim(axis) >= size[axis - 1], "a crop of {} does not fit in {}",
        size, p.x);
  return p.x.dim(axis) >= 0 ? Int(p.x.dim(axis) - size[axis - 1])
                            : DimOf(p.x, axis) - Int(size[axis - 1]);
}

Tensor CropMiddles(const Pictures& p) {
  const auto start = [&](int axis) { return Call<"FloorDiv">({SlackOfCrop(p, axis), Int(2)}); };
  const Dims& size = p.args.Ints("size");
  return Call<"Slice">(
      {p.x, Call<"Pack">({Int(0), start(1), start(2), Int(0)}), Ints({-1, size[0], size[1], -1})});
}

// The pixel at column x and row y comes from (m0 x + m1 y + m2, m3 x + m4 y + m5). Each is a
// vector.
Tensor WarpPictures(const Pictures& p, Tensors m, const Tensor& size, const char* interpolation,
                    std::string fill) {
  m.resize(8, Call<"ZerosLike">({m[2]}));
  for (char& letter : fill) letter = static_cast<char>(letter - 'a' + 'A');
  return Call<"ImageProjectiveTransformV2">(
      {p.x, Call<"Pack">(m, {{"axis", 1}}), size},
      {{"interpolation", interpolation}, {"fill_mode", fill}});
}

// Turns and scales about the middle, by the matrix [[a, -b], [b, a]], and then moves.
Tensor MovePictures(const Pictures& p, const Tensor& a, const Tensor& b, const Tensor& right,
                    const Tensor& down) {
  const Tensor x = (p.Side(2) - 1) / 2;
  const Tensor y = (p.Side(1) - 1) / 2;
  return WarpPictures(p, {a, -b, x - a * x + b * y - right, b, a, y - b * x - a * y - down},
                      Call<"Pack">({DimOf(p.x, 1), DimOf(p.x, 2)}), "BILINEAR",
                      p.args.Option("fill"));
}

Tensor FlipAtRandom(const Pictures& p) {
  Tensor x = p.x;
  for (const int axis : {2, 1}) {
    if (!p.args.Bool(axis == 2 ? "horizontal" : "vertical")) continue;
    x = Select(p.Chance(0.5), Call<"ReverseV2">({x, Ints({axis})}), x);
  }
  return x;
}

Tensor CropAtRandom(const Pictures& p) {
  const auto padding = static_cast<double>(p.args.Int("padding"));
  const auto start = [&](int axis) {
    const Tensor places = Cast(SlackOfCrop(p, axis), DType::kFloat32) + (2 * padding + 1);
    return Call<"Floor">({p.Draw(0, 1) * places}) - padding;
  };
  const Tensor top = start(1);
  const Tensor left = start(2);
  const Tensor zero = Call<"ZerosLike">({top});
  return WarpPictures(p, {zero + 1, zero, left, zero, zero + 1, top}, Ints(p.args.Ints("size")),
                      "NEAREST", "constant");
}

Tensor CropAndResizeAtRandom(const Pictures& p) {
  const double most_stretch = std::log(4.0 / 3) / 2;
  const Tensor side = Call<"Sqrt">({p.Draw(p.args.Float("min_area"), 1)});
  const Tensor stretch = Call<"Exp">({p.Draw(-most_stretch, most_stretch)});
  const Tensor height = Call<"Minimum">({side / stretch, ScalarLike(1, side)});
  const Tensor width = Call<"Minimum">({side * stretch, ScalarLike(1, side)});
  const Tensor top = p.Draw(0, 1) * (1 - height) * p.Side(1);
  const Tensor left = p.Draw(0, 1) * (1 - width) * p.Side(2);
  const Dims& size = p.args.Ints("size");
  const Tensor down = height * p.Side(1) / static_cast<double>(size[0]);
  const Tensor across = width * p.Side(2) / static_cast<double>(size[1]);
  const Tensor zero = Call<"ZerosLike">({top});
  return WarpPictures(p, {across, zero, left + (across - 1) / 2, zero, down, top + (down - 1) / 2},
                      Ints(size), "BILINEAR", "nearest");
}

Tensor RotateAtRandom(const Pictures& p) {
  const double most = 2 * std::numbers::pi * p.args.Float("factor");
  const Tensor angle = p.Draw(-most, most);
  const Tensor zero = ScalarLike(0, angle);
  return MovePictures(p, Call<"Cos">({angle}), Call<"Sin">({angle}), zero, zero);
}

Tensor ZoomAtRandom(const Pictures& p) {
  const Tensor scale = p.Gain();
  const Tensor zero = Call<"ZerosLike">({scale});
  return MovePictures(p, scale, zero, zero, zero);
}

Tensor TranslateAtRandom(const Pictures& p) {
  const auto shift = [&](const char* factor, int axis) {
    return p.Draw(-p.args.Float(factor), p.args.Float(factor)) * p.Side(axis);
  };
  const Tensor down = shift("height_factor", 1);
  const Tensor right = shift("width_factor", 2);
  const Tensor zero = Call<"ZerosLike">({down});
  return MovePictures(p, zero + 1, zero, right, down);
}

Tensor EraseAtRandom(const Pictures& p) {
  const double most_stretch = std::log(3.0) / 2;
  const Tensor side = Call<"Sqrt">({p.Draw(0, p.args.Float("max_area"))});
  const Tensor stretch = Call<"Exp">({p.Draw(-most_stretch, most_stretch)});
  const auto band = [&](const Tensor& share, int axis) {
    const Tensor start = Reshape(p.Draw(0, 1) * (1 - share), {-1, 1, 1, 1});
    const Tensor numbers = Cast(Call<"Range">({Int(0), DimOf(p.x, axis), Int(1)}), DType::kFloat32);
    const Tensor place =
        Reshape((numbers + 0.5) / p.Side(axis), axis == 1 ? Dims{1, -1, 1, 1} : Dims{1, 1, -1, 1});
    return Call<"LogicalAnd">({Call<"GreaterEqual">({place, start}),
                               Call<"Less">({place, start + Reshape(share, {-1, 1, 1, 1})})});
  };
  const Tensor rows = band(side / stretch, 1);
  const Tensor columns = band(side * stretch, 2);
  const Tensor chosen = Call<"LogicalAnd">({p.Chance(p.args.Float("rate")), rows});
  return Select(Call<"LogicalAnd">({chosen, columns}), ScalarLike(0, p.x), p.x);
}

// Keeps pixels from 0 to 255, but does not spoil an image that has been scaled beyond that.
Tensor WithinPixelRange(const Pictures& p, const Tensor& y) {
  const Tensor axes = Ints({1, 2, 3});
  const Tensor least =
      Call<"Minimum">({Call<"Min">({p.x, axes}, {{"keep_dims", true}}), ScalarLike(0, y)});
  const Tensor most =
      Call<"Maximum">({Call<"Max">({p.x, axes}, {{"keep_dims", true}}), ScalarLike(255, y)});
  return Call<"Minimum">({Call<"Maximum">({y, least}), most});
}

Tensor MeanOfPictures(const Tensor& x, const Dims& axes) {
  return Call<"Mean">({x, Ints(axes)}, {{"keep_dims", true}});
}

Tensor AwayFrom(const Pictures& p, const Tensor& middle) {
  return WithinPixelRange(p, (p.x - middle) * p.Spread(p.Gain()) + middle);
}

Tensor SaturateAtRandom(const Pictures& p) {
  p.RequireColors();
  constexpr float kLuma[] = {0.299F, 0.587F, 0.114F};
  const Tensor weights = Cast(Literal(Tensor::Copy(DType::kFloat32, {3}, kLuma)), p.x.dtype());
  return AwayFrom(p, Sum(p.x * weights, Int(3), true));
}

// Turns each colour about the axis of the greys.
Tensor TurnHuesAtRandom(const Pictures& p) {
  p.RequireColors();
  const double most = 2 * std::numbers::pi * p.args.Float("factor");
  const Tensor angle = p.Draw(-most, most);
  const auto channels = [&](const Dims& order) {
    return Call<"GatherV2">({p.x, Ints(order), Int(3)});
  };
  const Tensor grey = MeanOfPictures(p.x, {3});
  const Tensor across = (channels({2, 0, 1}) - channels({1, 2, 0})) * std::numbers::inv_sqrt3;
  return WithinPixelRange(p, grey + (p.x - grey) * p.Spread(Call<"Cos">({angle})) +
                                 across * p.Spread(Call<"Sin">({angle})));
}

}  // namespace

CAPSTAN_CHOICE_FAMILY(EdgeFill) {
  choices.Add("EdgeFill", "What a moved image shows beyond its edges.").options = {
      {"reflect", "Its mirror image."},
      {"constant", "Zeros."},
      {"nearest", "The nearest pixel of the edge."},
      {"wrap", "Its other side."}};
}

CAPSTAN_CHOICE_FAMILY(PixelStyle) {
  choices.Add("PixelStyle", "The pixels that a pretrained model was trained on.").options = {
      {"torch",
       "Red, green and blue from 0 to 1, less ImageNet's means and over its deviations, as in "
       "torchvision."},
      {"caffe",
       "Blue, green and red from 0 to 255, less ImageNet's means, as in Caffe and in Keras's "
       "ResNet-50 and VGG."},
      {"symmetric", "Red, green and blue from -1 to 1, as in Keras's MobileNetV2 and Inception."}};
}

CAPSTAN_LAYER_FAMILY(Preprocessing) {
  layers
      .Add("ImageNetScaling(style: PixelStyle)",
           "Turns grey or RGB images from 0 to 255 into the three channels that a pretrained model "
           "wants.")
      .Forward(OnImages(ScaleInStyle, ScaleInStyle));
  layers.Add("ChannelsFirst()", "Moves the last axis to after the batch, as ONNX models want it.")
      .Forward([](const LayerCall& c) { return MoveChannels(c.input(), true); });
  layers.Add("ChannelsLast()", "Moves the axis after the batch to the end, as layers want it.")
      .Forward([](const LayerCall& c) { return MoveChannels(c.input(), false); });
  layers
      .Add("Rescaling(scale: float, offset: float = 0)",
           "Multiplies by `scale` and adds `offset`. Integers become float32.")
      .With(Masks::kKept)
      .Forward([](const LayerCall& c) {
        const Tensor y = AsFloatingPixels(c.input()) * c.args.Float("scale");
        return c.args.Float("offset") == 0 ? y : y + c.args.Float("offset");
      });
  layers.Add("Resizing(size: size > 0)", "Stretches images to `size`, bilinearly.")
      .Forward(OnImages(ResizePictures, ResizePictures));
  layers.Add("CenterCrop(size: size > 0)", "Cuts `size` out of the middle of images.")
      .Forward(OnImages(CropMiddles, CropMiddles));
}

CAPSTAN_LAYER_FAMILY(Augmentation) {
  layers
      .Add("RandomFlip(horizontal: bool = true, vertical: bool = false)",
           "In training, mirrors half of the images along each chosen axis.")
      .Forward(OnImages(FlipAtRandom));
  layers
      .Add("RandomCrop(size: size > 0, padding: int >= 0 = 0)",
           "In training, cuts `size` out of each image, which may overhang by `padding` pixels of "
           "zeros. Otherwise it cuts out the middle.")
      .Forward(OnImages(CropAtRandom, CropMiddles));
  layers
      .Add("RandomResizedCrop(size: size > 0, min_area: float > 0 <= 1 = 0.08)",
           "In training, stretches a part of each image to `size`. The part has from about "
           "`min_area` to all of the area. Otherwise it stretches the whole.")
      .Forward(OnImages(CropAndResizeAtRandom, ResizePictures));
  layers
      .Add("RandomRotation(factor: float >= 0 <= 1, fill: EdgeFill = reflect)",
           "In training, turns each image either way by up to `factor` of a full turn.")
      .Forward(OnImages(RotateAtRandom));
  layers
      .Add("RandomZoom(factor: float >= 0 < 1, fill: EdgeFill = reflect)",
           "In training, shows from 1 - `factor` to 1 + `factor` times the sides of each image.")
      .Forward(OnImages(ZoomAtRandom));
  layers
      .Add(
          "RandomTranslation(height_factor: float >= 0 <= 1, width_factor: float >= 0 <= 1, fill: "
          "EdgeFill = reflect)",
          "In training, moves each image either way by up to those shares of its height and width.")
      .Forward(OnImages(TranslateAtRandom));
  layers
      .Add("RandomErasing(rate: float >= 0 <= 1 = 0.5, max_area: float > 0 <= 1 = 0.33)",
           "In training, zeroes a rectangle of up to `max_area` in the share `rate` of the images.")
      .Forward(OnImages(EraseAtRandom));
  layers
      .Add("RandomBrightness(factor: float >= 0 <= 1)",
           "In training, multiplies each image by a number from 1 - `factor` to 1 + `factor`.")
      .Forward(OnImages(
          [](const Pictures& p) { return WithinPixelRange(p, p.x * p.Spread(p.Gain())); }));
  layers
      .Add("RandomContrast(factor: float >= 0 <= 1)",
           "In training, scales each image's distances from its mean colour by from 1 - `factor` "
           "to 1 + `factor`.")
      .Forward(
          OnImages([](const Pictures& p) { return AwayFrom(p, MeanOfPictures(p.x, {1, 2})); }));
  layers
      .Add("RandomSaturation(factor: float >= 0 <= 1)",
           "In training, scales each image's distances from grey by from 1 - `factor` to 1 + "
           "`factor`.")
      .Forward(OnImages(SaturateAtRandom));
  layers
      .Add("RandomHue(factor: float >= 0 <= 1)",
           "In training, turns each image's hues either way by up to `factor` of the colour wheel.")
      .Forward(OnImages(TurnHuesAtRandom));
}

}  // namespace capstan::nn
