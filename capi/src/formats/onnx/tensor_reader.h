#pragma once

#include "formats/onnx/document.h"
#include "formats/onnx/external_data.h"
#include "formats/onnx/field_reader.h"

namespace capstan::onnx {

// These allocate only once the data is known to be there.
StoredTensor ReadTensor(const FieldReader& message, ExternalData& external);
// The result is dense.
StoredTensor ReadSparseTensor(FieldReader message, ExternalData& external);

}  // namespace capstan::onnx
