#include "model/saved_model/variable_roles.h"

#include <algorithm>
#include <set>

#include "formats/tensorflow/message.h"

namespace capstan {
namespace {

// A collection of our own: for each variable, its role's number, a space and its name.
constexpr char kRolesCollection[] = "capstan_variable_roles";

// Whether the last part of the name is in the list, without the number that makes it unique.
bool IsListed(std::string_view list, std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  name = name.substr(0, name.find_last_not_of("0123456789_") + 1);
  if (name.starts_with('_')) name.remove_prefix(1);
  return list.find(fmt::format(" {} ", name)) != list.npos;
}

// By the node's name.
std::map<std::string, proto::VariableDef> VariablesIn(const proto::MetaGraphDef& meta,
                                                      const char* collection) {
  std::map<std::string, proto::VariableDef> variables;
  if (const auto* list = FindEntry(meta.collection_def(), collection)) {
    for (const std::string& bytes : list->bytes_list().value()) {
      proto::VariableDef variable;
      ParseMessage(bytes, variable);
      variables[NodeNameOf(variable.variable_name())] = variable;
    }
  }
  return variables;
}

}  // namespace

proto::VariableRole RoleOf(const Variable& variable) {
  if (variable.role() == Variable::Role::kState) return proto::ROLE_STATE;
  if (variable.role() == Variable::Role::kFixed) return proto::ROLE_FIXED;
  return variable.trainable() ? proto::ROLE_TRAINABLE : proto::ROLE_FROZEN;
}

void SetRole(Variable& variable, proto::VariableRole role) {
  if (role == proto::ROLE_TRAINABLE || role == proto::ROLE_FROZEN) {
    variable.set_trainable(role == proto::ROLE_TRAINABLE);
  } else {
    variable.set_role(role == proto::ROLE_STATE ? Variable::Role::kState : Variable::Role::kFixed);
  }
}

bool IsNameOfState(std::string_view name) {
  return IsListed(
      " moving_mean moving_variance moving_stddev moving_var running_mean running_var renorm_mean"
      " renorm_stddev mean variance adapt_mean adapt_variance count total vector_u idf_weights"
      " seed_generator_state global_step beta1_power beta2_power ",
      name);
}

bool IsNameOfWeight(std::string_view name) {
  return IsListed(
      " kernel bias gamma beta alpha scale embeddings recurrent_kernel depthwise_kernel"
      " pointwise_kernel lora_kernel_a lora_kernel_b weights biases depthwise_weights ",
      name);
}

bool UpdatesVariable(std::string_view op) {
  return op.starts_with("Assign") || op.starts_with("ResourceApply") || op.starts_with("Apply") ||
         op.starts_with("ResourceScatter") || op == "ResourceStridedSliceAssign";
}

GraphRoles ReadGraphRoles(const proto::MetaGraphDef& meta) {
  GraphRoles roles;
  std::set<std::string> accumulated;
  for (const proto::NodeDef& node : meta.graph_def().node()) {
    const std::string& op = node.op();
    if (op == "VarHandleOp" || op == "VariableV2" || op == "Variable") roles[node.name()] = {};
    // Every variable is assigned to, by its initialiser and its saver.
    if (UpdatesVariable(op) && op != "Assign" && op != "AssignVariableOp" &&
        node.input_size() > 0) {
      accumulated.insert(NodeNameOf(node.input(0)));
    }
  }
  const auto trainable = VariablesIn(meta, "trainable_variables");
  auto all = VariablesIn(meta, "variables");
  for (auto& [name, role] : roles) {
    // An optimizer's slot, or a moving average, is named under its variable.
    const bool is_slot =
        name.find('/') != name.npos && roles.contains(name.substr(0, name.rfind('/')));
    role = trainable.contains(name)                                       ? proto::ROLE_TRAINABLE
           : all[name].trainable()                                        ? proto::ROLE_FROZEN
           : is_slot || accumulated.contains(name) || IsNameOfState(name) ? proto::ROLE_STATE
           : IsNameOfWeight(name)                                         ? proto::ROLE_FROZEN
                                                                          : proto::ROLE_FIXED;
  }
  if (const auto* stated = FindEntry(meta.collection_def(), kRolesCollection)) {
    for (const std::string& entry : stated->bytes_list().value()) {
      if (entry.size() > 2 && entry[0] != '0' && proto::VariableRole_IsValid(entry[0] - '0')) {
        roles[entry.substr(2)] = static_cast<proto::VariableRole>(entry[0] - '0');
      }
    }
  }
  return roles;
}

void WriteGraphRoles(const GraphRoles& roles, proto::MetaGraphDef& meta) {
  // TensorFlow goes by a flag in one collection, and by another. Those that stay keep their order.
  proto::CollectionDef trainable;
  std::set<std::string> listed;
  for (const char* name : {"trainable_variables", "variables"}) {
    for (auto& collection : *meta.mutable_collection_def()) {
      if (collection.key() != name || !collection.value().has_bytes_list()) continue;
      for (std::string& bytes :
           *collection.mutable_value()->mutable_bytes_list()->mutable_value()) {
        proto::VariableDef variable;
        ParseMessage(bytes, variable);
        const auto role = roles.find(NodeNameOf(variable.variable_name()));
        if (role != roles.end()) variable.set_trainable(role->second == proto::ROLE_TRAINABLE);
        bytes = Serialize(variable);
        if (variable.trainable() && listed.insert(variable.variable_name()).second) {
          trainable.mutable_bytes_list()->add_value(bytes);
        }
      }
    }
  }
  auto* collections = meta.mutable_collection_def();
  EraseEntry(collections, "trainable_variables");
  if (!listed.empty()) AddEntry(collections, "trainable_variables") = std::move(trainable);

  EraseEntry(collections, kRolesCollection);
  auto& stated = *AddEntry(collections, kRolesCollection).mutable_bytes_list();
  for (const auto& [name, role] : roles) {
    stated.add_value(fmt::format("{} {}", static_cast<int>(role), name));
  }
}

}  // namespace capstan
