#pragma once

#include <map>
#include <memory>
#include <string>

#include "formats/tensorflow/model_files.h"
#include "model/model.h"
#include "session/session.h"

// A SavedModel by way of its graph: for sessions, and for TensorFlow 1 models, which have no more.

namespace capstan {

// Imports the graph into that of `session`, restores the variables and runs the init op.
void LoadSession(const ModelFiles& files, DefGraph& graph, Session& session);

Ref<Model> LoadGraphModel(std::unique_ptr<const ModelFiles> files);

// For a model whose restore op calls a function, as TensorFlow 2 writes it: the checkpoint key
// that each VarHandleOp of the graph is restored from.
std::map<std::string, std::string> RestoredKeys(const proto::MetaGraphDef& meta);

// Whether the error is about a part of TensorFlow that we lack.
inline bool IsUnsupported(const Error& error) {
  return error.code() == Code::kNotFound || error.code() == Code::kUnimplemented;
}

}  // namespace capstan
