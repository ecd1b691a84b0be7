#include "capstan/layer.h"

#include "abi/capstan/nn/training_arguments.h"
#include "nn/layer.h"

using namespace capstan;
using namespace capstan::abi;
using namespace capstan::nn;

struct Capstan_Layer : Layer {
  using Layer::Layer;
};

namespace {

template <typename MakeKind>
Capstan_Layer* NewLayer(TF_Status* status, const MakeKind& make_kind) {
  return Guard(status, [&] { return new Capstan_Layer(make_kind()); });
}

Activation ActivationOf(Capstan_Activation activation) {
  return RequireEnum(activation, Activation::kLogSoftmax, "activation");
}

Initializer InitializerOf(Capstan_Initializer initializer) {
  return RequireEnum(initializer, Initializer::kOnes, "initializer");
}

bool IsSame(Capstan_Padding padding) {
  return RequireEnum(padding, CAPSTAN_PADDING_SAME, "padding") == CAPSTAN_PADDING_SAME;
}

}  // namespace

Capstan_Result Capstan_Activate(Capstan_Frame* frame, Capstan_Activation activation,
                                TFE_TensorHandle* input) {
  return TensorResult(
      frame, [&] { return Activate(ActivationOf(activation), RequireTensor(input, "input")); });
}

Capstan_Layer* Capstan_NewDense(int units, Capstan_Activation activation, unsigned char use_bias,
                                Capstan_Initializer initializer, TF_Status* status) {
  return NewLayer(status, [&] {
    return Dense({units, ActivationOf(activation), use_bias != 0, InitializerOf(initializer)});
  });
}

Capstan_Layer* Capstan_NewConv2D(int filters, int height, int width, int stride_height,
                                 int stride_width, Capstan_Padding padding,
                                 Capstan_Activation activation, unsigned char use_bias,
                                 Capstan_Initializer initializer, TF_Status* status) {
  return NewLayer(status, [&] {
    return Conv2D({filters, ActivationOf(activation), use_bias != 0, InitializerOf(initializer)},
                  {height, width, stride_height, stride_width, IsSame(padding)});
  });
}

Capstan_Layer* Capstan_NewMaxPool2D(int height, int width, int stride_height, int stride_width,
                                    Capstan_Padding padding, TF_Status* status) {
  return NewLayer(status, [&] {
    return MaxPool2D({height, width, stride_height, stride_width, IsSame(padding)});
  });
}

Capstan_Layer* Capstan_NewAveragePool2D(int height, int width, int stride_height, int stride_width,
                                        Capstan_Padding padding, TF_Status* status) {
  return NewLayer(status, [&] {
    return AveragePool2D({height, width, stride_height, stride_width, IsSame(padding)});
  });
}

Capstan_Layer* Capstan_NewGlobalAveragePool(TF_Status* status) {
  return NewLayer(status, GlobalAveragePool);
}

Capstan_Layer* Capstan_NewFlatten(TF_Status* status) { return NewLayer(status, Flatten); }

Capstan_Layer* Capstan_NewBatchNormalization(double momentum, double epsilon, TF_Status* status) {
  return NewLayer(status, [&] { return BatchNormalization(momentum, epsilon); });
}

Capstan_Layer* Capstan_NewLayerNormalization(double epsilon, TF_Status* status) {
  return NewLayer(status, [&] { return LayerNormalization(epsilon); });
}

Capstan_Layer* Capstan_NewDropout(double rate, TF_Status* status) {
  return NewLayer(status, [&] { return Dropout(rate); });
}

Capstan_Layer* Capstan_NewEmbedding(int vocabulary_size, int width, TF_DataType dtype,
                                    Capstan_Initializer initializer, TF_Status* status) {
  return NewLayer(status, [&] {
    return Embedding(vocabulary_size, width, DTypeFromCode(dtype), InitializerOf(initializer));
  });
}

Capstan_Layer* Capstan_NewLstm(int units, unsigned char return_sequences, TF_Status* status) {
  return NewLayer(status, [&] { return Lstm(units, return_sequences != 0); });
}

Capstan_Layer* Capstan_NewMultiHeadAttention(int num_heads, int head_size, double dropout,
                                             unsigned char causal, TF_Status* status) {
  return NewLayer(status,
                  [&] { return MultiHeadAttention(num_heads, head_size, dropout, causal != 0); });
}

void Capstan_DeleteLayer(Capstan_Layer* layer) { delete layer; }

Capstan_Result Capstan_LayerCall(Capstan_Frame* frame, Capstan_Layer* layer,
                                 TFE_TensorHandle* input, unsigned char training) {
  return TensorResult(frame, [&] {
    return Require(layer, "layer")(BorrowAll(&input, 1, "input"), training != 0)[0];
  });
}

Capstan_TensorList* Capstan_LayerCallAll(Capstan_Frame* frame, Capstan_Layer* layer,
                                         TFE_TensorHandle** inputs, int num_inputs,
                                         unsigned char training, TF_Status* status) {
  return Guard(status, [&] {
    const FrameScope scope(FrameOf(frame));
    return new Capstan_TensorList{
        Require(layer, "layer")(BorrowAll(inputs, num_inputs, "inputs"), training != 0)};
  });
}

unsigned char Capstan_LayerIsBuilt(Capstan_Layer* layer) {
  return layer != nullptr && layer->built() ? 1 : 0;
}

Capstan_TensorList* Capstan_LayerVariables(Capstan_Layer* layer, TF_Status* status) {
  return Guard(status, [&] { return new Capstan_TensorList{Require(layer, "layer").variables()}; });
}
