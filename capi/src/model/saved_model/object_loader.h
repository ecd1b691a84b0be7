#pragma once

#include "formats/tensorflow/model_files.h"
#include "model/model.h"

namespace capstan {

// For a SavedModel of either TensorFlow.
Ref<Model> LoadSavedModel(std::unique_ptr<ModelFiles> owned);

}  // namespace capstan
