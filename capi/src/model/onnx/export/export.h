#pragma once

#include "formats/onnx/document.h"
#include "model/model.h"

namespace capstan::onnx {

// The model's serving_default or only signature, with its variables' present values. Fails with
// kUnimplemented, naming all the ops that have no ONNX form.
Document Export(const Model& model);

}  // namespace capstan::onnx
