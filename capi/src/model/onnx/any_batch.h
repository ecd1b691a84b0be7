#pragma once

#include "model/model.h"

namespace capstan::onnx {

// An ONNX model that takes any number of examples, and shares the variables of one whose file fixes
// that number. It fails unless a trial shows that the examples get the results that they had.
Ref<Model> WithAnyBatch(const Model& model);

}  // namespace capstan::onnx
