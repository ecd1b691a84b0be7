#pragma once

#include <map>
#include <string>
#include <string_view>

#include "proto/saved_model.pb.h"
#include "runtime/variable.h"

// Which of a SavedModel's variables are trainable, frozen, fixed or state. Capstan's files say so.
// TensorFlow's have a flag and some lists, which do not tell why a variable is not trained.

namespace capstan {

inline std::string NodeNameOf(const std::string& tensor) {
  return tensor.substr(0, tensor.find(':'));
}

proto::VariableRole RoleOf(const Variable& variable);
// For a variable that was just made.
void SetRole(Variable& variable, proto::VariableRole role);

// By a variable's name or attribute, as Keras and TensorFlow 1's layers give them.
bool IsNameOfState(std::string_view name);
bool IsNameOfWeight(std::string_view name);

// Of an object graph, by node.
using ObjectRoles = std::map<int, proto::VariableRole>;
ObjectRoles ReadObjectRoles(const proto::MetaGraphDef& meta, const proto::KerasMetadata& keras);
// Also brings the lists of trainable variables up to date, in the checkpoint's graph too, where
// `matches` has the node for each of the model's.
void WriteObjectRoles(const ObjectRoles& roles, const std::map<int, int>& matches,
                      proto::SavedObjectGraph& objects, proto::TrackableObjectGraph& checkpoint);

// Of a TensorFlow 1 graph, by the node's name.
using GraphRoles = std::map<std::string, proto::VariableRole>;
GraphRoles ReadGraphRoles(const proto::MetaGraphDef& meta);
void WriteGraphRoles(const GraphRoles& roles, proto::MetaGraphDef& meta);

// Whether the op changes the variable that is its first input.
bool UpdatesVariable(std::string_view op);

}  // namespace capstan
