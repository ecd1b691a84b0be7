#include <algorithm>
#include <set>

#include "formats/tensorflow/model_files.h"
#include "model/saved_model/variable_roles.h"

namespace capstan {
namespace {

using Nodes = std::set<int>;

class Objects {
 public:
  explicit Objects(const proto::SavedObjectGraph& graph) : graph_(graph) {}

  // An empty one for a number that is out of range.
  const proto::SavedObject& operator[](int node) const {
    return node >= 0 && node < graph_.nodes_size() ? graph_.nodes(node)
                                                   : proto::SavedObject::default_instance();
  }

  // -1 unless the node has a list of that name.
  int ListOf(int node, std::string_view name) const {
    for (const proto::ObjectReference& child : (*this)[node].children()) {
      const std::string& kind = (*this)[child.node_id()].user_object().identifier();
      if (child.local_name() == name &&
          (kind == "trackable_list_wrapper" || kind == "trackable_tuple_wrapper")) {
        return child.node_id();
      }
    }
    return -1;
  }

  std::vector<int> ItemsOf(int list) const {
    std::vector<int> items;
    for (const auto& child : (*this)[list].children()) items.push_back(child.node_id());
    return items;
  }

  // Breadth first from the roots, and no further than `enters` allows.
  template <typename Enters>
  std::vector<int> Reach(std::vector<int> found, const Enters& enters) const {
    Nodes seen(found.begin(), found.end());
    for (size_t i = 0; i < found.size(); ++i) {
      for (const proto::ObjectReference& child : (*this)[found[i]].children()) {
        if (enters(child) && seen.insert(child.node_id()).second) found.push_back(child.node_id());
      }
    }
    return found;
  }

 private:
  const proto::SavedObjectGraph& graph_;
};

// Finds the arguments that functions update, themselves or through those that they call.
class Updates {
 public:
  explicit Updates(const proto::FunctionDefLibrary& library) {
    for (const proto::FunctionDef& def : library.function()) defs_[def.signature().name()] = &def;
  }

  // Counted from the last argument, since a call, a branch and a loop all pass on their last
  // inputs.
  const std::set<int>& Of(const std::string& function, int depth = 0) {
    constexpr int kDeepest = 100;
    const auto [entry, is_new] = found_.try_emplace(function);
    if (!is_new || !defs_.contains(function) || depth > kDeepest) return entry->second;
    const proto::FunctionDef& def = *defs_.at(function);
    std::set<std::string_view> updated;
    for (const proto::NodeDef& node : def.node_def()) {
      int num_inputs = node.input_size();
      while (num_inputs > 0 && node.input(num_inputs - 1).starts_with('^')) --num_inputs;
      if (UpdatesVariable(node.op()) && num_inputs > 0) updated.insert(node.input(0));
      const auto follow = [&](const proto::NameAttrList& callee) {
        for (const int back : Of(callee.name(), depth + 1)) {
          if (back <= num_inputs) updated.insert(node.input(num_inputs - back));
        }
      };
      for (const proto::AttrEntry& attr : node.attr()) {
        if (attr.value().has_func()) follow(attr.value().func());
        for (const proto::NameAttrList& branch : attr.value().list().func()) follow(branch);
      }
    }
    const auto& arguments = def.signature().input_arg();
    for (int i = 0; i < arguments.size(); ++i) {
      if (updated.contains(arguments[i].name())) entry->second.insert(arguments.size() - i);
    }
    return entry->second;
  }

 private:
  std::map<std::string_view, const proto::FunctionDef*> defs_;
  std::map<std::string, std::set<int>> found_;
};

// What the graph shows about its variables, each as a set of nodes.
struct Evidence {
  Evidence(const proto::MetaGraphDef& meta, const proto::KerasMetadata& keras)
      : objects(meta.object_graph_def()) {
    const std::vector<int> all = objects.Reach({0}, [](const auto&) { return true; });
    ReadLists(all);
    ReadFrozenLayers(keras);
    ReadOwners(all);
    Updates updates(meta.graph_def().library());
    for (const auto& trace : meta.object_graph_def().concrete_functions()) {
      const auto& bound = trace.value().bound_inputs();
      for (const int node : bound) idle_copies.erase(node);
      for (const int back : updates.Of(trace.key())) {
        if (back <= bound.size()) updated.insert(bound[bound.size() - back]);
      }
    }
  }

  // The outermost object that lists a variable decides, as freezing a model freezes its layers.
  void ReadLists(const std::vector<int>& outermost_first) {
    Nodes lists_read;
    for (const int node : outermost_first) {
      const int trainable = objects.ListOf(node, "trainable_variables");
      if (trainable < 0) continue;
      const int every = objects.ListOf(node, "variables");
      const auto read = [&](int list, Nodes& verdict) {
        if (!lists_read.insert(list).second) return;
        for (const int item : objects.ItemsOf(list)) {
          if (!listed.contains(item) && !left_out.contains(item)) verdict.insert(item);
        }
      };
      read(trainable, listed);
      read(every, left_out);
      // A root with that one list, as TensorFlow Hub asks for, speaks for the whole model.
      if (node == 0 && every < 0) is_list_complete = true;
    }
  }

  // A model that tf_keras saved without its traces has no lists.
  void ReadFrozenLayers(const proto::KerasMetadata& keras) {
    std::vector<int> frozen;
    for (const proto::KerasMetadata::Layer& layer : keras.nodes()) {
      // The layer's own comes before those in its configuration.
      const size_t first = layer.metadata().find("\"trainable\": ");
      if (first != std::string::npos && first == layer.metadata().find("\"trainable\": false")) {
        frozen.push_back(layer.node_id());
      }
    }
    for (const int node : objects.Reach(frozen, [](const auto&) { return true; })) {
      if (!listed.contains(node)) left_out.insert(node);
    }
  }

  void ReadOwners(const std::vector<int>& all) {
    std::vector<int> keepers;
    Nodes lists_read;
    for (const int node : all) {
      const std::string& kind = objects[node].user_object().identifier();
      if (kind == "_tf_keras_metric" || kind == "optimizer" || kind == "experimentalOptimizer") {
        keepers.push_back(node);
      }
      if (objects[node].variable().trainable()) {
        scopes_with_weights.insert(DirectoryOf(objects[node].variable().name()));
      }
      for (const auto& slot : objects[node].slot_variables()) {
        state.insert(slot.slot_variable_node_id());
      }
      if (const int copies = objects.ListOf(node, "_all_variables");
          lists_read.insert(copies).second) {
        for (const int copy : objects.ItemsOf(copies)) idle_copies.insert(copy);
      }
      // Keras 3's layers have no identifier of their own.
      const bool is_layer =
          kind.starts_with("_tf_keras_") || objects.ListOf(node, "_inbound_nodes") >= 0;
      for (const proto::ObjectReference& child : objects[node].children()) {
        if (child.local_name() == "optimizer") keepers.push_back(child.node_id());
        if (!objects[child.node_id()].has_variable()) continue;
        if (is_layer) of_layer.insert(child.node_id());
        if (IsNameOfState(child.local_name())) state.insert(child.node_id());
        if (IsNameOfWeight(child.local_name())) named_as_weight.insert(child.node_id());
      }
    }
    // Keras 3's optimizers refer to the weights that they train.
    const auto is_own = [](const auto& child) {
      return child.local_name() != "_trainable_variables";
    };
    for (const int node : objects.Reach(keepers, is_own)) state.insert(node);
  }

  Objects objects;
  Nodes listed;    // Among the trainable variables.
  Nodes left_out;  // Of a list of trainable variables that would have had it.
  bool is_list_complete = false;
  Nodes state;
  Nodes updated;
  Nodes idle_copies;  // Keras 3's second copies of weights, if no function uses them.
  Nodes of_layer;
  Nodes named_as_weight;
  std::set<std::string> scopes_with_weights;
};

proto::VariableRole Judge(int node, const Evidence& evidence, bool is_ours) {
  const proto::SavedObject::Variable& saved = evidence.objects[node].variable();
  const proto::VariableRole stated = saved.capstan_role();
  if (stated != proto::ROLE_UNSTATED && proto::VariableRole_IsValid(stated)) return stated;
  const bool is_listed = evidence.listed.contains(node);
  const bool is_left_out = evidence.left_out.contains(node);
  if (!is_listed && !is_left_out && evidence.idle_copies.contains(node)) return proto::ROLE_STATE;
  // Keras leaves this flag set when it freezes a weight that exists already.
  if (saved.trainable()) {
    const bool is_frozen = !is_listed && (is_left_out || evidence.is_list_complete);
    return is_frozen ? proto::ROLE_FROZEN : proto::ROLE_TRAINABLE;
  }
  if (is_listed) return proto::ROLE_FROZEN;
  if (evidence.state.contains(node) || IsNameOfState(saved.name())) return proto::ROLE_STATE;
  // In some releases, a layer that is frozen before it is built clears the flag of all its weights.
  const bool may_be_frozen = (is_left_out || evidence.of_layer.contains(node)) &&
                             !evidence.scopes_with_weights.contains(DirectoryOf(saved.name()));
  if ((is_ours || may_be_frozen) &&
      (evidence.named_as_weight.contains(node) || IsNameOfWeight(saved.name()))) {
    return proto::ROLE_FROZEN;
  }
  return evidence.updated.contains(node) ? proto::ROLE_STATE : proto::ROLE_FIXED;
}

template <typename Node>
void SetItems(Node& list, const std::vector<int>& items) {
  list.clear_children();
  for (const int item : items) {
    proto::ObjectReference& child = *list.add_children();
    child.set_node_id(item);
    child.set_local_name(std::to_string(list.children_size() - 1));
  }
}

}  // namespace

ObjectRoles ReadObjectRoles(const proto::MetaGraphDef& meta, const proto::KerasMetadata& keras) {
  const Evidence evidence(meta, keras);
  ObjectRoles roles;
  for (int node = 0; node < meta.object_graph_def().nodes_size(); ++node) {
    if (evidence.objects[node].has_variable()) roles[node] = Judge(node, evidence, IsOurs(meta));
  }
  return roles;
}

void WriteObjectRoles(const ObjectRoles& roles, const std::map<int, int>& matches,
                      proto::SavedObjectGraph& graph, proto::TrackableObjectGraph& checkpoint) {
  for (const auto& [node, role] : roles) {
    proto::SavedObject::Variable& saved = *graph.mutable_nodes(node)->mutable_variable();
    saved.set_capstan_role(role);
    if (role != proto::ROLE_STATE) saved.set_trainable(role == proto::ROLE_TRAINABLE);
  }

  // Python finds its variables by the root's lists, and matches those with the checkpoint's by
  // place.
  const Objects objects(graph);
  const int every = objects.ListOf(0, "variables");
  const std::vector<int> all = objects.ItemsOf(every);
  const Nodes known(all.begin(), all.end());
  if (!std::ranges::all_of(all, [&](int node) { return matches.contains(node); })) return;
  for (const bool trainable : {true, false}) {
    const int list =
        objects.ListOf(0, trainable ? "trainable_variables" : "non_trainable_variables");
    const std::vector<int> before = objects.ItemsOf(list);
    // What leaves the list must still be found through `variables`.
    if (!matches.contains(list) || list == every ||
        !std::ranges::all_of(before, [&](int node) { return known.contains(node); })) {
      continue;
    }
    std::vector<int> items;
    std::vector<int> saved_items;
    for (const int node : all) {
      if (objects[node].variable().trainable() != trainable) continue;
      items.push_back(node);
      saved_items.push_back(matches.at(node));
    }
    SetItems(*graph.mutable_nodes(list), items);
    SetItems(*checkpoint.mutable_nodes(matches.at(list)), saved_items);
  }
}

}  // namespace capstan
