#pragma once

#include <string>

#include "core/tensor.h"
#include "proto/saved_model.pb.h"

// A TensorFlow 1 model inside a later one, as TFX and TensorFlow Hub make, does not capture its
// lookup tables. Each function asks for them by a shared name, in the context that it runs in.

namespace capstan {

// Whether a function other than those that make the model's resources asks for a table by name.
bool FindsTablesByName(const proto::MetaGraphDef& meta);

// Gives the library's tables names that no other model in the process has, and makes them in the
// default context. Each stays there until its handle is freed, so callers must capture the handles.
Tensors ShareTables(proto::FunctionDefLibrary& library);

// The name that functions ask for the table by, if it is one of those. Otherwise empty.
std::string SharedNameOf(const Tensor& table);

}  // namespace capstan
