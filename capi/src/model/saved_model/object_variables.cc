#include "model/saved_model/object_variables.h"

#include <set>

#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/message.h"
#include "model/saved_model/graph_loader.h"
#include "model/saved_model/structure.h"
#include "ops/lookup/table.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

// The checkpoint has an object graph of its own. Its nodes are matched by their paths from the
// root, as TensorFlow does, since it may have been written later than the model.
std::map<int, int> MatchNodes(const proto::SavedObjectGraph& model,
                              const proto::TrackableObjectGraph& saved) {
  std::map<int, int> matches;
  std::vector<int> order;
  const auto match = [&](int node, int saved_node) {
    const bool exist = node >= 0 && node < model.nodes_size() && saved_node >= 0 &&
                       saved_node < saved.nodes_size();
    if (exist && matches.emplace(node, saved_node).second) order.push_back(node);
  };
  match(0, 0);
  for (size_t i = 0; i < order.size(); ++i) {
    std::map<std::string_view, int> children;
    for (const auto& child : saved.nodes(matches[order[i]]).children()) {
      children[child.local_name()] = child.node_id();
    }
    for (const auto& child : model.nodes(order[i]).children()) {
      const auto found = children.find(child.local_name());
      if (found != children.end()) match(child.node_id(), found->second);
    }
  }
  // An optimizer's slots hang off the variables that they are for.
  for (const int node : std::vector(order)) {
    std::map<std::pair<int, std::string_view>, int> slots;
    for (const auto& slot : saved.nodes(matches[node]).slot_variables()) {
      slots[{slot.original_variable_node_id(), slot.slot_name()}] = slot.slot_variable_node_id();
    }
    for (const auto& slot : model.nodes(node).slot_variables()) {
      const auto owner = matches.find(slot.original_variable_node_id());
      if (owner == matches.end()) continue;
      const auto found = slots.find({owner->second, slot.slot_name()});
      if (found != slots.end()) match(slot.slot_variable_node_id(), found->second);
    }
  }
  return matches;
}

std::map<int, std::string> KeysByNode(const proto::SavedObjectGraph& model,
                                      const proto::TrackableObjectGraph& saved,
                                      const std::map<int, int>& matches,
                                      const BundleReader& reader) {
  std::map<int, std::string> keys;
  for (int node = 0; node < model.nodes_size(); ++node) {
    if (!model.nodes(node).has_variable()) continue;
    if (!matches.contains(node) || saved.nodes(matches.at(node)).attributes().empty()) {
      Fail(Code::kNotFound, "the checkpoint '{}' has no value for the variable '{}'",
           reader.prefix(), model.nodes(node).variable().name());
    }
    keys[node] = saved.nodes(matches.at(node)).attributes(0).checkpoint_key();
  }
  return keys;
}

// A table's node has an attribute for the stem of its two keys, or one for each key.
std::map<int, std::string> TableStemsByNode(const proto::TrackableObjectGraph& saved,
                                            const std::map<int, int>& matches,
                                            const BundleReader& reader) {
  const std::string_view suffix = kTableKeysSuffix;
  std::map<int, std::string> stems;
  for (const auto& [node, saved_node] : matches) {
    for (const auto& attribute : saved.nodes(saved_node).attributes()) {
      const std::string& key = attribute.checkpoint_key();
      const std::string stem =
          key.substr(0, key.size() - (key.ends_with(suffix) ? suffix.size() : 0));
      if (reader.Has(stem + kTableKeysSuffix)) stems[node] = stem;
    }
  }
  return stems;
}

// Keras 3 saves each weight under two keys. The object graph binds a function to one, and the graph
// calls that same function with the other. Returns the first for each key of the second kind.
std::map<std::string, std::string> FindCopies(const proto::MetaGraphDef& meta,
                                              const std::map<int, std::string>& keys) {
  std::map<std::string_view, const proto::SavedConcreteFunction*> traces;
  std::set<std::string> bound_keys;
  for (const auto& entry : meta.object_graph_def().concrete_functions()) {
    traces[entry.key()] = &entry.value();
    for (const int node : entry.value().bound_inputs()) {
      if (keys.contains(node)) bound_keys.insert(keys.at(node));
    }
  }
  const std::map<std::string, std::string> restored = RestoredKeys(meta);
  std::map<std::string, std::string> originals;
  for (const proto::NodeDef& call : meta.graph_def().node()) {
    const proto::AttrValue* callee = FindEntry(call.attr(), "f");
    if (callee == nullptr || !traces.contains(callee->func().name())) continue;
    const auto& bound = traces.at(callee->func().name())->bound_inputs();
    int num_inputs = call.input_size();
    while (num_inputs > 0 && call.input(num_inputs - 1).starts_with('^')) --num_inputs;
    for (int i = 1; i <= std::min(bound.size(), num_inputs); ++i) {
      const auto key = keys.find(bound[bound.size() - i]);
      const auto copy = restored.find(call.input(num_inputs - i));
      if (key != keys.end() && copy != restored.end() && !bound_keys.contains(copy->second)) {
        originals[copy->second] = key->second;
      }
    }
  }
  return originals;
}

Tensor RestoreVariable(const proto::SavedObject::Variable& saved, proto::VariableRole role,
                       const BundleReader& reader, const std::string& key) {
  const TensorType type = TypeOrInvalid(saved.dtype(), saved.shape());
  const TensorType stored = reader.TypeOf(key);
  Check(stored.dtype == type.dtype && type.shape.Covers(stored.shape),
        "'{}' is {} in the checkpoint '{}', but the variable is {}", key, stored, reader.prefix(),
        type);
  const auto variable = New<Variable>(type.dtype, type.shape, saved.name());
  SetRole(*variable, role);
  variable->Assign(reader.Read(key));
  return variable->NewHandle();
}

}  // namespace

ObjectVariables::ObjectVariables(const ModelFiles& files) {
  const proto::SavedObjectGraph& objects = files.meta().object_graph_def();
  const BundleReader reader(files.VariablesPrefix());
  checkpoint_graph_ = reader.Read(kObjectGraphKey).ToStringView();
  proto::TrackableObjectGraph saved;
  if (!TryParseMessage(checkpoint_graph_, saved)) {
    Fail(Code::kDataLoss, "the checkpoint '{}' has a corrupt object graph", reader.prefix());
  }
  const std::map<int, int> matches = MatchNodes(objects, saved);
  const std::map<int, std::string> keys = KeysByNode(objects, saved, matches, reader);
  table_stems_ = TableStemsByNode(saved, matches, reader);
  const ObjectRoles roles = ReadObjectRoles(files.meta(), files.ReadKerasMetadata());
  const std::map<std::string, std::string> originals = FindCopies(files.meta(), keys);
  const auto unless_unsupported = [&](const auto& read) {
    try {
      read();
    } catch (const Error& error) {
      if (error.code() != Code::kUnimplemented) throw;
    }
  };

  // Each key is read once, however many nodes name it.
  std::map<std::string, Tensor> by_key;
  const auto restore = [&](int node, const std::string& key) {
    const auto original = originals.find(key);
    const std::string& source = original != originals.end() ? original->second : key;
    const bool is_copy = by_key.contains(source);
    if (!is_copy) {
      by_key.emplace(
          source, RestoreVariable(objects.nodes(node).variable(), roles.at(node), reader, source));
    }
    entries_[node] = {key, by_key[key] = by_key[source], is_copy};
  };
  for (const bool copies : {false, true}) {
    for (const auto& entry : keys) {
      if (originals.contains(entry.second) != copies) continue;
      unless_unsupported([&] { restore(entry.first, entry.second); });
    }
  }
  first_roles_ = PresentRoles();
  others_ = {reader,
             [&](const auto& key) { return !by_key.contains(key) && key != kObjectGraphKey; }};
}

void ObjectVariables::RestoreTables(const ModelFiles& files, const std::map<int, Tensor>& values) {
  std::optional<BundleReader> reader;
  for (const auto& [node, stem] : table_stems_) {
    Table* table = values.contains(node) ? Table::IfMutable(values.at(node)) : nullptr;
    if (table == nullptr) continue;
    if (!reader) reader.emplace(files.VariablesPrefix());
    table->Import({reader->Read(stem + kTableKeysSuffix), reader->Read(stem + kTableValuesSuffix)});
    tables_[stem] = values.at(node);
    for (const char* suffix : {kTableKeysSuffix, kTableValuesSuffix}) others_.Drop(stem + suffix);
  }
}

ObjectRoles ObjectVariables::PresentRoles() const {
  ObjectRoles roles;
  for (const auto& [node, entry] : entries_) roles[node] = RoleOf(Variable::Of(entry.handle));
  return roles;
}

std::optional<proto::SavedModel> ObjectVariables::Save(const ModelFiles& files,
                                                       Transaction& transaction) const {
  // One read serves both copies of a weight, even while another thread trains it.
  std::map<uint64_t, std::set<std::string>> keys_by_variable;
  for (const auto& [node, entry] : entries_) keys_by_variable[entry.handle.id()].insert(entry.key);
  BundleWriter writer(transaction, kVariablesPrefix);
  for (const auto& [node, entry] : entries_) {
    if (entry.is_copy) continue;
    const Tensor value = Variable::Of(entry.handle).Read();
    for (const std::string& key : keys_by_variable[entry.handle.id()]) writer.Add(key, value);
  }
  for (const auto& [stem, handle] : tables_) {
    const Table::Entries entries = Table::Of(handle).Export();
    writer.Add(stem + kTableKeysSuffix, entries.keys);
    writer.Add(stem + kTableValuesSuffix, entries.values);
  }
  others_.AddTo(writer, [](const std::string&) { return true; });

  std::optional<proto::SavedModel> edited;
  std::string checkpoint_graph = checkpoint_graph_;
  if (const ObjectRoles roles = PresentRoles(); roles != first_roles_) {
    edited = files.CopyOfMessage();
    auto& objects = *edited->mutable_meta_graphs(files.meta_index())->mutable_object_graph_def();
    proto::TrackableObjectGraph saved;
    ParseMessage(checkpoint_graph_, saved);
    WriteObjectRoles(roles, MatchNodes(objects, saved), objects, saved);
    checkpoint_graph = Serialize(saved);
  }
  writer.Add(kObjectGraphKey, Tensor::OfString(checkpoint_graph));
  writer.Finish();
  return edited;
}

}  // namespace capstan
