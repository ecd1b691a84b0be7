#include "capstan/layer.h"

#include <algorithm>

#include "abi/capstan/callback_handle.h"
#include "abi/capstan/nn/handles.h"
#include "abi/capstan/nn/training_arguments.h"
#include "abi/capstan/type_lists.h"
#include "abi/name_lists.h"
#include "nn/activations.h"
#include "nn/layers/built_in.h"
#include "nn/layers/wrappers.h"
#include "nn/tree/host_layer.h"
#include "nn/tree/sequential.h"
#include "nn/tree/survey.h"
#include "runtime/variable.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

Ref<const Callback> CallbackOrNull(Capstan_Callback* callback) {
  return callback != nullptr ? callback->callback : nullptr;
}

Tensors CallLayer(Capstan_Frame* frame, nn::Layer& layer, TensorSpan inputs, bool training) {
  const Frame held = HeldFrame(frame);
  const FrameScope scope(held);
  return layer.Call(Held(inputs), training);
}

Tensor NoPenalty(const nn::Layer& layer) {
  const bool is_double = std::ranges::any_of(nn::Survey::Of(layer).variables, [](const Tensor& x) {
    return Variable::Of(x).dtype() == DType::kFloat64;
  });
  return Scalar(0, is_double ? DType::kFloat64 : DType::kFloat32);
}

}  // namespace

Capstan_Layer* Capstan_NewLayer(const char* kind, const char* arguments, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Layer{nn::NewLayer(RequireText(kind, "kind"), TextOrEmpty(arguments))};
  });
}

Capstan_Layer* Capstan_NewSequential(Capstan_Layer** layers, int num_layers, TF_Status* status) {
  return Guard(status, [&] {
    std::vector<Ref<nn::Layer>> held;
    for (Capstan_Layer* layer : RequireArray(layers, num_layers, "layers")) {
      held.push_back(HeldLayer(layer, "one of the layers"));
    }
    return new Capstan_Layer{nn::NewSequential(std::move(held))};
  });
}

Capstan_Layer* Capstan_NewBidirectional(Capstan_Layer* layer, const char* merge,
                                        TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Layer{nn::NewBidirectional(HeldLayer(layer), RequireText(merge, "merge"))};
  });
}

Capstan_Layer* Capstan_NewResidual(Capstan_Layer* inner, Capstan_Layer* shortcut,
                                   TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Layer{nn::NewResidual(HeldLayer(inner, "inner"),
                                             shortcut != nullptr ? shortcut->layer : nullptr)};
  });
}

Capstan_Layer* Capstan_NewHostLayer(const char* name, Capstan_Callback* forward,
                                    Capstan_Callback* is_built, Capstan_Callback* inspect,
                                    TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_Layer{nn::NewHostLayer(&Require(name, "name"),
                                              Require(forward, "forward").callback,
                                              CallbackOrNull(is_built), CallbackOrNull(inspect))};
  });
}

void Capstan_DeleteLayer(Capstan_Layer* layer) { delete layer; }

void Capstan_LayerAddLayer(Capstan_Layer* layer, const char* name, Capstan_Layer* part,
                           TF_Status* status) {
  Guard(status, [&] {
    HeldLayer(layer)->Add({.name = &Require(name, "name"), .layer = HeldLayer(part, "part")});
  });
}

void Capstan_LayerAddVariable(Capstan_Layer* layer, const char* name, TFE_TensorHandle* variable,
                              unsigned char is_state, TF_Status* status) {
  Guard(status, [&] {
    HeldLayer(layer)->Add({&Require(name, "name"), RequireTensor(variable, "variable")});
    if (is_state != 0) Variable::Of(Borrow(variable)).set_role(Variable::Role::kState);
  });
}

void Capstan_LayerRequireAccountedFor(Capstan_Layer* layer, const char* field, Capstan_Layer* other,
                                      TFE_TensorHandle* variable, TF_Status* status) {
  Guard(status, [&] {
    nn::Layer::Part part{&Require(field, "field")};
    if (other != nullptr) {
      part.layer = other->layer;
    } else {
      part.variable = RequireTensor(variable, "variable");
    }
    HeldLayer(layer)->RequireAccountedFor(part);
  });
}

Capstan_Result Capstan_LayerCall(Capstan_Frame* frame, Capstan_Layer* layer,
                                 TFE_TensorHandle* input, unsigned char training) {
  return GuardResult([&] {
    const Ref<nn::Layer> held = HeldLayer(layer);
    Tensors outputs = CallLayer(frame, *held, {&RequireTensor(input, "input"), 1}, training != 0);
    Check(!outputs.empty(), "{} gave no output", held->name());
    return ToHandle(std::move(outputs[0]));
  });
}

Capstan_TensorList* Capstan_LayerCallAll(Capstan_Frame* frame, Capstan_Layer* layer,
                                         TFE_TensorHandle** inputs, int num_inputs,
                                         unsigned char training, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{CallLayer(
        frame, *HeldLayer(layer), BorrowAll(inputs, num_inputs, "inputs"), training != 0)};
  });
}

void Capstan_LayerBuild(Capstan_Layer* layer, const int* dtypes, const int* ranks, int num_inputs,
                        const int64_t* dims, int num_dims, TF_Status* status) {
  Guard(status,
        [&] { HeldLayer(layer)->Build(RequireTypes(dtypes, ranks, num_inputs, dims, num_dims)); });
}

unsigned char Capstan_LayerIsBuilt(Capstan_Layer* layer, TF_Status* status) {
  return Guard(status, [&] { return HeldLayer(layer)->IsBuilt(); }) ? 1 : 0;
}

unsigned char Capstan_LayerIsTrainable(Capstan_Layer* layer, TF_Status* status) {
  return Guard(status, [&] { return HeldLayer(layer)->trainable(); }) ? 1 : 0;
}

void Capstan_LayerSetTrainable(Capstan_Layer* layer, const char* path, unsigned char trainable,
                               TF_Status* status) {
  Guard(status, [&] {
    const Ref<nn::Layer> held = HeldLayer(layer);
    path != nullptr ? held->SetTrainable(path, trainable != 0) : held->SetTrainable(trainable != 0);
  });
}

void Capstan_LayerRegularize(Capstan_Layer* layer, double l1, double l2, TFE_TensorHandle* patterns,
                             TF_Status* status) {
  Guard(status, [&] {
    HeldLayer(layer)->SetRegularizer(nn::Regularizer{l1, l2, NamesOrNone(patterns, "patterns")});
  });
}

Capstan_Result Capstan_LayerRegularizationLoss(Capstan_Frame* frame, Capstan_Layer* layer) {
  return GuardResult([&] {
    const Ref<nn::Layer> held = HeldLayer(layer);
    const Frame held_frame = HeldFrame(frame);
    const FrameScope scope(held_frame);
    Tensor loss = held->RegularizationLoss();
    return ToHandle(loss ? std::move(loss) : NoPenalty(*held));
  });
}

Capstan_TensorList* Capstan_LayerVariables(Capstan_Layer* layer, unsigned char trainable_only,
                                           TF_Status* status) {
  return Guard(status, [&] {
    const Ref<nn::Layer> held = HeldLayer(layer);
    return new Capstan_TensorList{trainable_only != 0 ? held->TrainableVariables()
                                                      : held->Variables()};
  });
}

Capstan_TensorList* Capstan_LayerNamedVariables(Capstan_Layer* layer, TF_Status* status) {
  return Guard(status, [&] {
    std::vector<std::string> paths;
    Tensors items(1);
    for (auto& [path, variable] : HeldLayer(layer)->NamedVariables()) {
      paths.push_back(std::move(path));
      items.push_back(std::move(variable));
    }
    items[0] = NamesToTensor(paths);
    return new Capstan_TensorList{std::move(items)};
  });
}

Capstan_Result Capstan_Activate(Capstan_Frame* frame, const char* activation,
                                TFE_TensorHandle* input) {
  return TensorResult(frame, [&] {
    return nn::Activate(RequireText(activation, "activation"), RequireTensor(input, "input"));
  });
}
