#include "nn/layer.h"

#include <numbers>

#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan::nn {

Tensors Layer::operator()(TensorSpan inputs, bool training) {
  try {
    Check(!inputs.empty() && inputs[0], "the first input is missing");
    Check(inputs.size() <= kind_.max_inputs, "got {} inputs, but takes at most {}", inputs.size(),
          kind_.max_inputs);
    Tensors padded(inputs.begin(), inputs.end());
    padded.resize(kind_.max_inputs);
    return Run(padded, training);
  } catch (Error& error) {
    error.Prefix(kind_.name);
    throw;
  }
}

Tensors Layer::Run(TensorSpan inputs, bool training) {
  if (!built_) {
    const std::lock_guard lock(building_);
    if (!built_) {
      {
        const FrameScope eager(EmptyFrame());
        variables_ = kind_.build(inputs);
      }
      Tensors outputs = kind_.forward(inputs, variables_, training);
      built_ = true;
      return outputs;
    }
  }
  return kind_.forward(inputs, variables_, training);
}

Tensor Activate(Activation activation, const Tensor& x) {
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kRelu:
      return Call<"Relu">({x});
    case Activation::kRelu6:
      return Call<"Relu6">({x});
    case Activation::kLeakyRelu:
      return Call<"LeakyRelu">({x});
    case Activation::kElu:
      return Call<"Elu">({x});
    case Activation::kSelu:
      return Call<"Selu">({x});
    case Activation::kGelu:
      return x * 0.5 * (Call<"Erf">({x * (1 / std::numbers::sqrt2)}) + 1);
    case Activation::kSilu:
      return x * Call<"Sigmoid">({x});
    case Activation::kSigmoid:
      return Call<"Sigmoid">({x});
    case Activation::kTanh:
      return Call<"Tanh">({x});
    case Activation::kSoftplus:
      return Call<"Softplus">({x});
    case Activation::kSoftmax:
      return Call<"Softmax">({x});
    case Activation::kLogSoftmax:
      return Call<"LogSoftmax">({x});
  }
  return x;
}

}  // namespace capstan::nn
