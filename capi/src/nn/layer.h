#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "nn/random.h"

// See capstan/layer.h for what each layer takes, gives and holds.

namespace capstan::nn {

// What one kind of layer computes. Absent tensors stand for the optional inputs not given.
struct LayerKind {
  std::string name;
  // Makes the variables, under an eager frame, from the inputs' types. Empty if there are none.
  std::function<Tensors(TensorSpan inputs)> build;
  std::function<Tensors(TensorSpan inputs, TensorSpan variables, bool training)> forward;
  size_t max_inputs = 1;
};

class Layer {
 public:
  explicit Layer(LayerKind kind) : kind_(std::move(kind)), built_(!kind_.build) {}

  // In the current frame. A first call that fails leaves the layer unbuilt.
  Tensors operator()(TensorSpan inputs, bool training);

  bool built() const { return built_; }
  Tensors variables() const { return built_ ? variables_ : Tensors(); }

 private:
  Tensors Run(TensorSpan inputs, bool training);

  const LayerKind kind_;
  std::mutex building_;
  std::atomic<bool> built_;
  Tensors variables_;  // Constant once built.
};

// The values are Capstan_Activation's.
enum class Activation : uint8_t {
  kNone,
  kRelu,
  kRelu6,
  kLeakyRelu,
  kElu,
  kSelu,
  kGelu,
  kSilu,
  kSigmoid,
  kTanh,
  kSoftplus,
  kSoftmax,
  kLogSoftmax,
};

Tensor Activate(Activation activation, const Tensor& x);

// What dense and convolution layers have in common.
struct Affine {
  int outputs;
  Activation activation = Activation::kNone;
  bool use_bias = true;
  Initializer initializer = Initializer::kGlorotUniform;
};

struct Window {
  int height;
  int width;
  int stride_height = 1;
  int stride_width = 1;
  bool same_padding = false;
};

LayerKind Dense(const Affine& affine);
LayerKind Conv2D(const Affine& affine, const Window& window);
LayerKind MaxPool2D(const Window& window);
LayerKind AveragePool2D(const Window& window);
LayerKind GlobalAveragePool();
LayerKind Flatten();
LayerKind Dropout(double rate);
LayerKind Embedding(int vocabulary_size, int width, DType dtype, Initializer initializer);
LayerKind BatchNormalization(double momentum, double epsilon);
LayerKind LayerNormalization(double epsilon);
LayerKind Lstm(int units, bool return_sequences);
LayerKind MultiHeadAttention(int num_heads, int head_size, double dropout, bool causal);

}  // namespace capstan::nn
