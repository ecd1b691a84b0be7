#include "model/saved_model/named_tables.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/allocator.h"
#include "formats/tensorflow/graph_def/node_import.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/lookup/table.h"
#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

constexpr std::string_view kNamePrefix = "capstan_shared_";

// Empty unless the node is a table that others can ask for.
std::string NameOfTable(const proto::NodeDef& node) {
  if (!Table::IsMadeBy(node.op()) || !node.op().ends_with("V2")) return "";
  const proto::AttrValue* name = FindEntry(node.attr(), "shared_name");
  if (name != nullptr && !name->s().empty()) return name->s();
  const proto::AttrValue* by_node = FindEntry(node.attr(), "use_node_name_sharing");
  return by_node != nullptr && by_node->b() ? node.name() : "";
}

// The empty and deleted keys of a dense table.
Tensors SpecialKeysOf(const proto::NodeDef& table, const proto::FunctionDef& function,
                      FillBudget& budget) {
  Tensors keys;
  for (const std::string& input : table.input()) {
    if (input.starts_with('^')) continue;
    const auto& nodes = function.node_def();
    const auto node =
        std::ranges::find(nodes, input.substr(0, input.find(':')), &proto::NodeDef::name);
    const proto::AttrValue* value =
        node != nodes.end() ? FindEntry(node->attr(), "value") : nullptr;
    Check(value != nullptr, "the special keys of the table '{}' must be constants", table.name());
    keys.push_back(FromProto(value->tensor(), budget));
  }
  return keys;
}

// Owns the element of a table's handle, and takes the table out of the context when it goes.
class Lease final : public Object {
 public:
  explicit Lease(Table& table) : key_(table.shared_key()), table_(&table) {}
  ~Lease() override { Context::Default().resources.Remove(key_); }

  Tensor NewHandle() { return Tensor::External(DType::kResource, Shape(), &table_, this); }

 private:
  std::string key_;
  Ref<HandleTarget> table_;
};

}  // namespace

bool FindsTablesByName(const proto::MetaGraphDef& meta) {
  const auto& objects = meta.object_graph_def().nodes();
  std::map<std::string_view, const proto::FunctionDef*> functions;
  for (const auto& def : meta.graph_def().library().function())
    functions[def.signature().name()] = &def;
  std::set<int> makers;
  for (const proto::SavedObject& object : objects) {
    for (const proto::ObjectReference& child : object.children()) {
      if (child.local_name() == "_create_resource") makers.insert(child.node_id());
    }
  }
  std::vector<std::string_view> pending;
  for (int node = 0; node < objects.size(); ++node) {
    if (makers.contains(node)) continue;
    const auto& traces = objects[node].function().concrete_functions();
    pending.insert(pending.end(), traces.begin(), traces.end());
    pending.push_back(objects[node].bare_concrete_function().concrete_function_name());
  }
  while (!pending.empty()) {
    const auto function = functions.extract(pending.back());
    pending.pop_back();
    if (!function) continue;
    for (const proto::NodeDef& node : function.mapped()->node_def()) {
      if (!NameOfTable(node).empty()) return true;
      for (const proto::AttrEntry& attr : node.attr()) {
        if (attr.value().has_func()) pending.push_back(attr.value().func().name());
        for (const auto& branch : attr.value().list().func()) pending.push_back(branch.name());
      }
    }
  }
  return false;
}

Tensors ShareTables(proto::FunctionDefLibrary& library) {
  std::map<std::string, std::string> new_names;
  Tensors handles;
  FillBudget budget;
  for (proto::FunctionDef& function : *library.mutable_function()) {
    for (proto::NodeDef& node : *function.mutable_node_def()) {
      const std::string name = NameOfTable(node);
      if (name.empty()) continue;
      const proto::AttrValue* container = FindEntry(node.attr(), "container");
      std::string& new_name = new_names[(container != nullptr ? container->s() : "") + "/" + name];
      if (new_name.empty()) {
        new_name = fmt::format("{}{}", kNamePrefix, NewId());
        Attrs attrs = ReadAttrs(node, budget);
        attrs.insert(attrs.begin(), {{"shared_name", new_name}, {"container", ""}});
        const Tensor table = Execute(EmptyFrame(), Context::Default(), *Prepare(node.op(), attrs),
                                     SpecialKeysOf(node, function, budget))[0];
        handles.push_back(New<Lease>(Table::Of(table))->NewHandle());
      }
      for (const char* attr : {"container", "shared_name", "use_node_name_sharing"}) {
        EraseEntry(node.mutable_attr(), attr);
      }
      AddEntry(node.mutable_attr(), "use_node_name_sharing").set_b(true);
      AddEntry(node.mutable_attr(), "shared_name").set_s(new_name);
    }
  }
  return handles;
}

std::string SharedNameOf(const Tensor& table) {
  const std::string& key = Table::Of(table).shared_key();
  const std::string name = key.substr(key.rfind('/') + 1);
  return name.starts_with(kNamePrefix) ? name : "";
}

}  // namespace capstan
