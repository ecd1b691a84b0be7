#include "capstan/loss.h"

#include "abi/capstan/nn/training_arguments.h"
#include "nn/losses.h"

using namespace capstan;
using namespace capstan::abi;
using namespace capstan::nn;

namespace {

template <typename Loss>
Capstan_Result Reduced(Capstan_Frame* frame, TFE_TensorHandle* labels,
                       TFE_TensorHandle* predictions, Capstan_Reduction reduction, Loss loss) {
  return TensorResult(frame, [&] {
    return Reduce(loss(RequireTensor(labels, "labels"), RequireTensor(predictions, "predictions")),
                  RequireEnum(reduction, Reduction::kNone, "reduction"));
  });
}

}  // namespace

Capstan_Result Capstan_HuberLoss(Capstan_Frame* frame, TFE_TensorHandle* labels,
                                 TFE_TensorHandle* predictions, double delta,
                                 Capstan_Reduction reduction) {
  return Reduced(
      frame, labels, predictions, reduction,
      [&](const Tensor& wanted, const Tensor& got) { return HuberLoss(wanted, got, delta); });
}

Capstan_Result Capstan_MeanSquaredError(Capstan_Frame* frame, TFE_TensorHandle* labels,
                                        TFE_TensorHandle* predictions,
                                        Capstan_Reduction reduction) {
  return Reduced(frame, labels, predictions, reduction, MeanSquaredError);
}

Capstan_Result Capstan_MeanAbsoluteError(Capstan_Frame* frame, TFE_TensorHandle* labels,
                                         TFE_TensorHandle* predictions,
                                         Capstan_Reduction reduction) {
  return Reduced(frame, labels, predictions, reduction, MeanAbsoluteError);
}

Capstan_Result Capstan_BinaryCrossEntropy(Capstan_Frame* frame, TFE_TensorHandle* labels,
                                          TFE_TensorHandle* logits, Capstan_Reduction reduction) {
  return Reduced(frame, labels, logits, reduction, BinaryCrossEntropy);
}

Capstan_Result Capstan_CategoricalCrossEntropy(Capstan_Frame* frame, TFE_TensorHandle* labels,
                                               TFE_TensorHandle* logits,
                                               Capstan_Reduction reduction) {
  return Reduced(frame, labels, logits, reduction, CategoricalCrossEntropy);
}

Capstan_Result Capstan_SparseCategoricalCrossEntropy(Capstan_Frame* frame, TFE_TensorHandle* labels,
                                                     TFE_TensorHandle* logits,
                                                     Capstan_Reduction reduction) {
  return Reduced(frame, labels, logits, reduction, SparseCategoricalCrossEntropy);
}
