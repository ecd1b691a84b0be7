#pragma once

#include "model/model.h"

// Where a path decides a model's format. Model::Load is here too.

namespace capstan {

// An ONNX file if the path ends in .onnx, and otherwise a SavedModel's directory.
void SaveModel(const Model& model, const std::string& path);

}  // namespace capstan
