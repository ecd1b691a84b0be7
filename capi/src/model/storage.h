#pragma once

#include "model/model.h"

// Where a path decides a model's format. Model::Load is here too.

namespace capstan {

// As Model::Load, from the contents of a zip archive, an ONNX file or a saved_model.pb.
Ref<Model> LoadModelFromBytes(std::string_view bytes, const std::optional<Names>& tags);

// An ONNX file if the path ends in .onnx, and otherwise a SavedModel's directory.
void SaveModel(const Model& model, const std::string& path);

}  // namespace capstan
