#pragma once

#include "model/model.h"

namespace capstan {

// Fails with kFailedPrecondition if the model's functions, as they would be saved, lack an adapter
// that they run with.
void RequireAdaptersSaved(const Model& model);

}  // namespace capstan
