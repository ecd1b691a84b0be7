#include "nn/tree/sequential.h"

#include "runtime/call.h"

namespace capstan::nn {
namespace {

class Sequential final : public Layer {
 public:
  explicit Sequential(std::vector<Ref<Layer>> layers)
      : Layer("Sequential"), layers_(std::move(layers)) {
    for (size_t i = 0; i < layers_.size(); ++i) {
      Add({.name = std::to_string(i), .layer = layers_[i]});
    }
  }

 private:
  Tensors Forward(TensorSpan inputs, bool training) override {
    Tensors values(inputs.begin(), inputs.end());
    for (const Ref<Layer>& layer : layers_) {
      values = layer->Call(values, training);
      if (values.size() > layer->outputs_passed_on()) values.resize(layer->outputs_passed_on());
    }
    if (!layers_.empty()) return values;
    for (Tensor& value : values) {
      Check(static_cast<bool>(value), "an input of an empty Sequential is missing");
      value = capstan::Call<"Identity">({value});
    }
    return values;
  }

  const std::vector<Ref<Layer>> layers_;
};

}  // namespace

Ref<Layer> NewSequential(std::vector<Ref<Layer>> layers) {
  return New<Sequential>(std::move(layers));
}

}  // namespace capstan::nn
