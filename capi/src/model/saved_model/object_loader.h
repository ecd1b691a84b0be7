#pragma once

#include "model/model.h"

namespace capstan {

// As Model::Load, for a SavedModel of either TensorFlow.
Ref<Model> LoadSavedModel(const std::string& path, const std::optional<Names>& tags);

}  // namespace capstan
