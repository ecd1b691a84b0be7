#include "capstan/loss.h"

#include "abi/capstan/callback_handle.h"
#include "abi/capstan/nn/metric_handles.h"
#include "abi/capstan/nn/training_arguments.h"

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

Capstan_LossObject* Capstan_NewLoss(const char* kind, const char* arguments, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_LossObject{nn::NewLoss(RequireText(kind, "kind"), TextOrEmpty(arguments))};
  });
}

Capstan_LossObject* Capstan_NewHostLoss(const char* name, Capstan_Callback* each,
                                        TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_LossObject{
        nn::NewHostLoss(&Require(name, "name"), Require(each, "each").callback)};
  });
}

void Capstan_DeleteLoss(Capstan_LossObject* loss) { delete loss; }

const char* Capstan_LossName(Capstan_LossObject* loss) {
  return loss != nullptr ? loss->loss->name().c_str() : "";
}

Capstan_Result Capstan_LossCall(Capstan_Frame* frame, Capstan_LossObject* loss,
                                TFE_TensorHandle* labels, TFE_TensorHandle* predictions,
                                TFE_TensorHandle* weights) {
  return GuardResult([&] {
    const Frame held = HeldFrame(frame);
    const FrameScope scope(held);
    const Ref<const nn::LossObject> object = Require(loss, "loss").loss;
    const Tensors in = {RequireTensor(labels, "labels"), RequireTensor(predictions, "predictions"),
                        Borrow(weights)};
    return ToHandle(object->Call(in[0], in[1], in[2]));
  });
}
