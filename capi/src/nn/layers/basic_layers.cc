#include "nn/layer.h"
#include "nn/layers/parts.h"
#include "nn/settings.h"
#include "nn/weights.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

Tensors KernelAndBias(const Affine& affine, DType dtype, Dims dims) {
  dims.push_back(affine.outputs);
  Tensors variables = {NewWeight("kernel", affine.initializer, dtype, dims)};
  if (affine.use_bias) {
    variables.push_back(NewWeight("bias", Initializer::kZeros, dtype, {affine.outputs}));
  }
  return variables;
}

Attrs WindowAttrs(const Window& window) {
  RequirePositive("height", window.height);
  RequirePositive("width", window.width);
  RequirePositive("stride_height", window.stride_height);
  RequirePositive("stride_width", window.stride_width);
  return {{"strides", Dims{1, window.stride_height, window.stride_width, 1}},
          {"padding", window.same_padding ? "SAME" : "VALID"}};
}

LayerKind WithoutVariables(std::string name, std::function<Tensor(const Tensor&)> apply) {
  return {std::move(name), nullptr,
          [apply = std::move(apply)](TensorSpan inputs, TensorSpan, bool) {
            return Tensors{apply(inputs[0])};
          }};
}

LayerKind Pool(std::string name, std::string_view op_name, const Window& window) {
  Attrs attrs = WindowAttrs(window);
  attrs.push_back({"ksize", Dims{1, window.height, window.width, 1}});
  return WithoutVariables(std::move(name), [op = Prepare(op_name, attrs)](const Tensor& x) {
    return CallAll(*op, {&x, 1})[0];
  });
}

}  // namespace

LayerKind Dense(const Affine& affine) {
  RequirePositive("units", affine.outputs);
  const auto build = [=](TensorSpan inputs) {
    return KernelAndBias(affine, inputs[0].dtype(), {FeaturesOf(inputs[0])});
  };
  const auto forward = [=](TensorSpan inputs, TensorSpan variables, bool) {
    const Tensor kernel = Read(variables[0]);
    const Tensor y = Project(inputs[0], kernel, affine.use_bias ? Read(variables[1]) : Tensor());
    return Tensors{Activate(affine.activation, y)};
  };
  return {"Dense", build, forward};
}

LayerKind Conv2D(const Affine& affine, const Window& window) {
  RequirePositive("filters", affine.outputs);
  const auto build = [=](TensorSpan inputs) {
    return KernelAndBias(affine, inputs[0].dtype(),
                         {window.height, window.width, FeaturesOf(inputs[0], 4, 4)});
  };
  const Ref<const Op> op = Prepare("Conv2D", WindowAttrs(window));
  const auto forward = [=](TensorSpan inputs, TensorSpan variables, bool) {
    const Tensor kernel = Read(variables[0]);
    // The op would take a multiple of the channels as a grouped convolution.
    Check(FeaturesOf(inputs[0], 4, 4) == kernel.dim(2), "built for {} channels, got {}",
          kernel.dim(2), inputs[0]);
    Tensor y = CallAll(*op, Tensors{inputs[0], kernel})[0];
    if (affine.use_bias) y = Call<"BiasAdd">({y, Read(variables[1])});
    return Tensors{Activate(affine.activation, y)};
  };
  return {"Conv2D", build, forward};
}

LayerKind MaxPool2D(const Window& window) { return Pool("MaxPool2D", "MaxPool", window); }

LayerKind AveragePool2D(const Window& window) { return Pool("AveragePool2D", "AvgPool", window); }

LayerKind GlobalAveragePool() {
  return WithoutVariables("GlobalAveragePool", [](const Tensor& x) {
    FeaturesOf(x, 3);
    Dims axes;
    for (int axis = 1; axis + 1 < x.rank(); ++axis) axes.push_back(axis);
    return Call<"Mean">({x, Ints(axes)});
  });
}

LayerKind Flatten() {
  return WithoutVariables("Flatten", [](const Tensor& x) {
    Check(!x.shape().IsScalar(), "the input must have rank 1 or more, got {}", x);
    const int64_t width = x.shape().Slice(1).NumElements();
    if (width >= 0) return ReshapeAfter(x, x, 1, {width});
    return Call<"Reshape">({x, Call<"Pack">({DimOf(x, 0), Int(-1)})});
  });
}

LayerKind Dropout(double rate) {
  RequireBelowOne("rate", rate);
  return {"Dropout", nullptr, [=](TensorSpan inputs, TensorSpan, bool training) {
            return Tensors{DropOut(inputs[0], training ? rate : 0)};
          }};
}

LayerKind Embedding(int vocabulary_size, int width, DType dtype, Initializer initializer) {
  RequirePositive("vocabulary_size", vocabulary_size);
  RequirePositive("width", width);
  Check(kFloating.Contains(dtype), "embeddings must be floating-point, not {}", dtype);
  const auto build = [=](TensorSpan) {
    return Tensors{NewWeight("embeddings", initializer, dtype, {vocabulary_size, width})};
  };
  const auto forward = [=](TensorSpan inputs, TensorSpan variables, bool) {
    return CallAll<"ResourceGather">({variables[0], AsIndices(inputs[0], "the input")},
                                     {{"dtype", dtype}});
  };
  return {"Embedding", build, forward};
}

}  // namespace capstan::nn
