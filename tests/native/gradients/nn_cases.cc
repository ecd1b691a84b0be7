#include "gradients/cases.h"

namespace capstan::testing {
namespace {

// One convolution and both its backprops.
void AddConvolutions(GradientCases& cases, const std::string& op, const Dims& input,
                     const Dims& filter, const Attrs& attrs, decltype(X)& make = X) {
  const Input x = make(input, -1, 1);
  const Input w = make(filter, -1, 1);
  const Input dy = make(CallFirst(GetOp(op), Tensors{x.value, w.value}, attrs).shape(), -1, 1);
  const char* version = op == "Conv3D" ? "V2" : "";
  cases.Op(op, {x, w}, attrs);
  cases.Op(op + "BackpropInput" + version, {Ints(input), w, dy}, attrs);
  cases.Op(op + "BackpropFilter" + version, {x, Ints(filter), dy}, attrs);
}

Attrs Window(const Dims& sizes, const Dims& strides, const char* padding, const char* format) {
  return {{"ksize", sizes}, {"strides", strides}, {"padding", padding}, {"data_format", format}};
}

void AddPools(GradientCases& cases, const std::string& rank, const Dims& input,
              const Attrs& attrs) {
  const Input x = X(input);
  const Tensor y = CallFirst(GetOp("MaxPool" + rank), Tensors{x.value}, attrs);
  cases.Op("MaxPool" + rank, {x}, attrs).Order(3);
  cases.Op("MaxPool" + rank + "Grad", {x, y, X(y.shape())}, attrs);
  cases.Op("MaxPool" + rank + "GradGrad", {x, y, X(input)}, attrs);
  cases.Op("AvgPool" + rank, {x}, attrs);
  cases.Op("AvgPool" + rank + "Grad", {Ints(input), X(y.shape())}, attrs);
}

void AddBatchNorms(GradientCases& cases, const std::string& version, const char* format,
                   const Shape& shape, bool training) {
  const Attrs attrs = {{"data_format", format},
                       {"is_training", training},
                       {"epsilon", 0.125F},
                       {"exponential_avg_factor", 0.25F}};
  const OpDef& norm = GetOp("FusedBatchNorm" + version);
  const OpDef& grad = GetOp("FusedBatchNormGrad" + version);
  const Shape vector = {3};
  const std::vector<Input> inputs = {X(shape), X(vector, 0.5, 2), X(vector), X(vector),
                                     X(vector, 0.5, 2)};
  cases.Chain(fmt::format("{} in {}, training: {}", norm.name, format, training), inputs,
              [&norm, attrs](const Tensors& x) { return CallAll(norm, x, attrs); });

  std::vector<Input> with_dy = inputs;
  with_dy.push_back(X(shape));
  if (!version.empty()) with_dy[1].varies = false;  // These take it as float32.
  cases.Chain(fmt::format("{} in {}, training: {}", grad.name, format, training), with_dy,
              [&norm, &grad, attrs](const Tensors& x) {
                const Tensors y = CallAll(norm, TensorSpan(x).first(5), attrs);
                const bool narrows = grad.inputs[2].dtype == DType::kFloat32;
                Tensors operands = {x[5], x[0], narrows ? Cast(x[1], DType::kFloat32) : x[1]};
                operands.append(TensorSpan(y).subspan(3));
                const Tensors grads = CallAll(grad, operands, attrs);
                return Tensors{grads[0], grads[1], grads[2]};
              });
}

}  // namespace

CAPSTAN_GRADIENT_CASES(Convolution) {
  const Attrs same = {{"strides", Dims{1, 2, 1, 1}}, {"padding", "SAME"}};
  AddConvolutions(cases, "Conv2D", {2, 4, 3, 2}, {3, 2, 2, 3}, same);
  AddConvolutions(cases, "Conv2D", {1, 3, 3, 4}, {2, 2, 2, 4}, same);
  AddConvolutions(cases, "Conv2D", {1, 3, 2, 2}, {2, 2, 2, 1}, same, Z);
  const Attrs dilated = {{"strides", Dims{1, 1, 1, 1}},
                         {"padding", "EXPLICIT"},
                         {"explicit_paddings", Dims{0, 0, 0, 0, 1, 0, 2, 1}},
                         {"dilations", Dims{1, 1, 2, 1}},
                         {"data_format", "NCHW"}};
  AddConvolutions(cases, "Conv2D", {1, 2, 4, 2}, {2, 2, 2, 2}, dilated);
  AddConvolutions(cases, "DepthwiseConv2dNative", {2, 3, 3, 2}, {2, 2, 2, 1}, same);
  AddConvolutions(cases, "DepthwiseConv2dNative", {1, 2, 4, 2}, {2, 2, 2, 2}, dilated);
  AddConvolutions(cases, "Conv3D", {1, 3, 2, 3, 2}, {2, 1, 2, 2, 2},
                  {{"strides", Dims{1, 1, 1, 2, 1}}, {"padding", "SAME"}});
  AddConvolutions(cases, "Conv3D", {1, 2, 4, 2, 2}, {2, 2, 1, 2, 1},
                  {{"strides", Dims{1, 1, 1, 1, 1}},
                   {"padding", "VALID"},
                   {"dilations", Dims{1, 1, 2, 1, 1}},
                   {"data_format", "NCDHW"}});
}

CAPSTAN_GRADIENT_CASES(Pooling) {
  const Dims sizes = {1, 2, 3, 1};
  const Dims strides = {1, 1, 2, 1};
  AddPools(cases, "", {2, 3, 4, 2}, Window(sizes, strides, "SAME", "NHWC"));
  AddPools(cases, "", {1, 2, 5, 4}, Window({1, 1, 2, 2}, {1, 1, 2, 2}, "VALID", "NCHW"));
  AddPools(cases, "", {1, 2, 2, 4}, Window({1, 1, 1, 2}, {1, 1, 1, 2}, "VALID", "NHWC"));
  AddPools(cases, "3D", {1, 3, 2, 3, 2}, Window({1, 2, 2, 2, 1}, {1, 1, 2, 2, 1}, "SAME", "NDHWC"));
  AddPools(cases, "3D", {1, 2, 3, 2, 3},
           Window({1, 1, 2, 1, 2}, {1, 1, 1, 1, 1}, "VALID", "NCDHW"));

  const Input x = X({2, 3, 4, 2});
  cases.Op("MaxPool", {x},
           {{"ksize", sizes},
            {"strides", strides},
            {"padding", "EXPLICIT"},
            {"explicit_paddings", Dims{0, 0, 1, 0, 2, 1, 0, 0}}});
  const Attrs same = {{"padding", "SAME"}};
  cases.Op("MaxPoolWithArgmax", {x}, {{"ksize", sizes}, {"strides", strides}, same[0]});
  const Tensor y = Call<"MaxPoolV2">({x.value, Ints(sizes), Ints(strides)}, same);
  cases.Op("MaxPoolV2", {x, Ints(sizes), Ints(strides)}, same);
  cases.Op("MaxPoolGradV2", {x, y, X(y.shape()), Ints(sizes), Ints(strides)}, same);
  cases.Op("MaxPoolGradGradV2", {x, y, X(x.value.shape()), Ints(sizes), Ints(strides)}, same);
}

CAPSTAN_GRADIENT_CASES(Classification) {
  for (const char* format : {"NHWC", "NCHW"}) {
    cases.Op("BiasAdd", {X({2, 3, 3}), X({3})}, {{"data_format", format}});
    cases.Op("BiasAddGrad", {X({2, 3, 4})}, {{"data_format", format}});
  }
  cases.Op("BiasAdd", {Z({2, 3}), Z({3})});
  cases.Op("Softmax", {X({2, 2, 3})});
  cases.Op("LogSoftmax", {X({2, 2, 3})});
  cases.Op("SparseSoftmaxCrossEntropyWithLogits", {X({3, 4}), Ints({3, 0, 1})}).Order(3);
  for (const auto& [logits, labels] :
       {std::pair<Shape, Shape>{{2, 3}, {2, 3}}, {{2, 3}, {3}}, {{1, 3}, {2, 3}}}) {
    cases.Op("SoftmaxCrossEntropyWithLogits", {X(logits), X(labels)});
  }
  cases.Op("L2Loss", {X({2, 3})});
}

CAPSTAN_GRADIENT_CASES(Normalisation) {
  for (const bool training : {true, false}) {
    AddBatchNorms(cases, "", "NHWC", {2, 2, 1, 3}, training);
    AddBatchNorms(cases, "V2", "NCHW", {2, 3, 1, 2}, training);
    AddBatchNorms(cases, "V3", "NCDHW", {2, 3, 1, 2, 1}, training);
  }
  const Shape shape = {1, 2, 1, 5};
  for (const float beta : {0.5F, 0.75F, 1.25F}) {
    const Attrs attrs = {{"depth_radius", beta > 1 ? 7 : 1}, {"alpha", 0.5F}, {"beta", beta}};
    cases.Op("LRN", {X(shape)}, attrs);
    cases.Op("LRNGrad", {X(shape), X(shape), X(shape)}, attrs);
  }
}

CAPSTAN_GRADIENT_CASES(Resize) {
  for (const Attrs& grid :
       {Attrs{}, Attrs{{"align_corners", true}}, Attrs{{"half_pixel_centers", true}}}) {
    const Input images = X({2, 3, 4, 2});
    const Input grads = X({2, 5, 3, 2});
    cases.Op("ResizeNearestNeighbor", {images, Ints({5, 3})}, grid);
    cases.Op("ResizeNearestNeighborGrad", {grads, Ints({3, 4})}, grid);
    cases.Op("ResizeBilinear", {images, Ints({5, 3})}, grid).Float32();
    cases.Op("ResizeBilinearGrad", {grads, images}, grid).Float32();
    cases.Op("ResizeBicubic", {images, Ints({5, 3})}, grid).Float32();
    cases.Op("ResizeBicubicGrad", {grads, images}, grid).Float32();
  }
}

}  // namespace capstan::testing
