#pragma once

#include "model/model.h"
#include "nn/tree/layer.h"
#include "nn/tree/table_holder.h"

namespace capstan {

// Whether the key is of the optimizer or the metrics that Python trained the model with.
bool IsOfTraining(const std::string& key);

// A model as a node of a layer tree. Its parts are its variables, under their keys.
class ModelLayer final : public nn::Layer, public nn::TableHolder {
 public:
  explicit ModelLayer(Ref<Model> model);

  Model& model() const { return *model_; }
  std::map<std::string, Tensor> Tables() const override { return model_->contents().tables; }
  // What a call as a layer takes, if there can be one.
  std::optional<std::vector<TensorType>> InputTypes() const;

  // Names a layer's variables in a new model, with their paths under `key`.
  void AddVariablesOf(const std::string& key, const nn::Layer& layer);
  // Call it after adding to the model.
  void Refresh();

 private:
  // What a call as a layer runs.
  struct Entry : Object {
    Ref<const ModelFunction> inference;
    Ref<const ModelFunction> training;  // Null if Python traced none.
    Tensors first_trainable;
    Tensors statistics;
  };

  Tensors Forward(TensorSpan inputs, bool training) override;

  const Ref<Model> model_;
  std::mutex mutex_;
  Ref<const Entry> entry_;
};

}  // namespace capstan
