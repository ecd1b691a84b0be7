#include "capstan/checkpoint.h"

#include "abi/capstan/nn/handles.h"
#include "nn/checkpoint.h"

using namespace capstan;
using namespace capstan::abi;

struct Capstan_Checkpoint : nn::Checkpoint {};

Capstan_Checkpoint* Capstan_NewCheckpoint(TF_Status* status) {
  return Guard(status, [] { return new Capstan_Checkpoint; });
}

void Capstan_DeleteCheckpoint(Capstan_Checkpoint* checkpoint) { delete checkpoint; }

void Capstan_CheckpointAddVariable(Capstan_Checkpoint* checkpoint, const char* name,
                                   TFE_TensorHandle* variable, TF_Status* status) {
  Guard(status, [&] {
    Require(checkpoint, "checkpoint")
        .Add(&Require(name, "name"), RequireTensor(variable, "variable"));
  });
}

void Capstan_CheckpointAddLayer(Capstan_Checkpoint* checkpoint, const char* name,
                                Capstan_Layer* layer, TF_Status* status) {
  Guard(status,
        [&] { Require(checkpoint, "checkpoint").Add(&Require(name, "name"), *HeldLayer(layer)); });
}

void Capstan_CheckpointAddOptimizer(Capstan_Checkpoint* checkpoint, const char* name,
                                    Capstan_Optimizer* optimizer, Capstan_Layer* layer,
                                    TFE_TensorHandle** variables, int num_variables,
                                    TF_Status* status) {
  Guard(status, [&] {
    std::vector<nn::NamedVariable> named;
    for (const Tensor& variable : RequireTensors(variables, num_variables, "variables")) {
      Variable::Of(variable);
      named.push_back({std::to_string(named.size()), variable});
    }
    if (layer != nullptr) named = HeldLayer(layer)->NamedVariables();
    Require(checkpoint, "checkpoint")
        .Add(&Require(name, "name"), HeldOptimizer(optimizer), std::move(named));
  });
}

void Capstan_CheckpointSave(Capstan_Checkpoint* checkpoint, const char* prefix, TF_Status* status) {
  Guard(status, [&] { Require(checkpoint, "checkpoint").Save(&Require(prefix, "prefix")); });
}

void Capstan_CheckpointRestore(Capstan_Checkpoint* checkpoint, const char* prefix,
                               TF_Status* status) {
  Guard(status, [&] { Require(checkpoint, "checkpoint").Restore(&Require(prefix, "prefix")); });
}
