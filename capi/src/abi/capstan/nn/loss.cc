#include "capstan/loss.h"

#include "abi/capstan/nn/training_arguments.h"
#include "nn/losses.h"

using namespace capstan;
using namespace capstan::abi;

Capstan_Result Capstan_Loss(Capstan_Frame* frame, const char* kind, const char* arguments,
                            TFE_TensorHandle* labels, TFE_TensorHandle* predictions,
                            TFE_TensorHandle* weights) {
  return TensorResult(frame, [&] {
    return nn::Loss(RequireText(kind, "kind"), TextOrEmpty(arguments),
                    RequireTensor(labels, "labels"), RequireTensor(predictions, "predictions"),
                    Borrow(weights));
  });
}
