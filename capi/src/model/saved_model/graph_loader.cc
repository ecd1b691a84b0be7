#include "model/saved_model/graph_loader.h"

#include <algorithm>
#include <set>

#include "core/log.h"
#include "core/tstring.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/stored_tensors.h"
#include "formats/tensorflow/graph_def/import.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"
#include "model/saved_model/call_order.h"
#include "model/saved_model/structure.h"
#include "model/saved_model/variable_roles.h"
#include "ops/lookup/table.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

const Node& NodeNamed(const DefGraph& graph, const std::string& tensor) {
  const Node* node = graph.Find(NodeNameOf(tensor));
  if (node == nullptr) Fail(Code::kNotFound, "the SavedModel's graph has no node '{}'", tensor);
  return *node;
}

// Empty if there is none.
std::string InitOpOf(const proto::MetaGraphDef& meta) {
  if (const auto* signature = FindEntry(meta.signature_def(), kInitSignature)) {
    if (const auto* op = FindEntry(signature->outputs(), kInitSignature)) return op->name();
  }
  for (const char* key : {"saved_model_main_op", "legacy_init_op"}) {
    const auto* ops = FindEntry(meta.collection_def(), key);
    if (ops != nullptr && !ops->node_list().value().empty()) return ops->node_list().value(0);
  }
  return "";
}

// Runs the ops that restore, initialise and save a model, with the paths of its files fed.
class Setup {
 public:
  Setup(const ModelFiles& files, Session& session) : session_(session) {
    for (size_t i = 0; i < files.assets().size(); ++i) {
      Feed(files.assets()[i].tensor_info().name(), files.asset_paths()[i]);
    }
  }

  void Feed(const std::string& tensor, const Tensor& path) {
    const Endpoint fed = session_.graph().OutputNamed(tensor);
    // TensorFlow 1 lists an asset once for each part of the model that uses it.
    if (std::ranges::find(spec_.feeds, fed) != spec_.feeds.end()) return;
    spec_.feeds.push_back(fed);
    values_.push_back(path);
  }

  void Run(const Node& target) {
    spec_.targets = {&target};
    session_.Run(spec_, values_);
  }

  // Leaves out the parts of a group that need ops that we lack, such as another library's.
  // Whatever uses that needs such ops too, and fails when it is run. Returns whether all ran.
  bool RunSupported(const Node& target) {
    RunSpec runnable = spec_;
    runnable.targets.clear();
    bool is_whole = true;
    std::set<const Node*> seen;
    for (std::vector<const Node*> pending = {&target}; !pending.empty();) {
      const Node* node = pending.back();
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      if (node->op->name() == "NoOp" && (node != &target || !CanRun(*node))) {
        pending.insert(pending.end(), node->control_inputs.begin(), node->control_inputs.end());
      } else if (CanRun(*node)) {
        runnable.targets.push_back(node);
      } else {
        is_whole = false;
      }
    }
    session_.Run(runnable, values_);
    return is_whole;
  }

 private:
  bool CanRun(const Node& target) {
    spec_.targets = {&target};
    try {
      session_.ClosureFor(spec_);
      return true;
    } catch (const Error& error) {
      if (!IsUnsupported(error)) throw;
      Log(LogLevel::kInfo, fmt::format("loading leaves out '{}': {}", target.name, error.what()));
      return false;
    }
  }

  Session& session_;
  RunSpec spec_;
  Tensors values_;
};

class GraphModel final : public Model {
 public:
  explicit GraphModel(std::unique_ptr<const ModelFiles> files) : files_(std::move(files)) {
    const auto graph = New<DefGraph>();
    session_ = New<Session>(graph);
    LoadSession(*files_, *graph, *session_);
    ListVariables();
    if (files_->HasCheckpoint()) {
      const std::set<std::string> own = KeysOfSaver();
      others_ = {BundleReader(files_->VariablesPrefix()),
                 [&](const auto& key) { return !own.contains(key); }};
    }
    for (const auto& entry : files_->meta().signature_def()) {
      if (entry.key().starts_with("__saved_model_")) continue;
      contents_.signatures[entry.key()] =
          New<ModelFunction>(entry.key(), std::vector{OverloadOf(entry.value())});
    }
  }

  void Save(const std::string& directory) const override {
    Transaction transaction = BeginModelSave(directory);
    StageVariables(transaction);
    std::optional<proto::SavedModel> edited;
    if (const GraphRoles roles = PresentRoles(); roles != first_roles_) {
      edited = files_->CopyOfMessage();
      WriteGraphRoles(roles, *edited->mutable_meta_graphs(files_->meta_index()));
    }
    files_->Commit(transaction, edited);
  }

 private:
  // The graph's own saver knows the keys and slices that its restore op will ask for.
  void StageVariables(Transaction& transaction) const {
    const std::string scratch = transaction.Scratch();
    Names parts;
    std::optional<BundleReader> written;
    const proto::SaverDef& saver = files_->meta().saver_def();
    if (!saver.save_tensor_name().empty()) {
      parts.push_back(JoinPath(scratch, "own"));
      Setup setup(*files_, *session_);
      setup.Feed(saver.filename_tensor_name(), Tensor::OfString(parts[0]));
      const Confinement confinement(scratch, Confinement::Access::kReadAndWrite);
      setup.Run(NodeNamed(session_->graph(), saver.save_tensor_name()));
      if (!others_.empty()) written.emplace(parts[0]);
    }
    if (!others_.empty()) {
      Transaction rest(scratch);
      BundleWriter writer(rest, "others");
      others_.AddTo(writer, [&](const std::string& key) { return !written || !written->Has(key); });
      writer.Finish();
      rest.Commit();
      parts.push_back(JoinPath(scratch, "others"));
    }
    if (!parts.empty()) StageMerged(transaction, kVariablesPrefix, parts);
  }

  // Those that the saver is seen to write.
  std::set<std::string> KeysOfSaver() const {
    const DefGraph& graph = session_->graph();
    std::set<std::string> keys;
    std::set<const Node*> seen = {nullptr};
    std::vector<const Node*> pending = {
        graph.Find(NodeNameOf(files_->meta().saver_def().save_tensor_name()))};
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      for (const Endpoint input : node->inputs) pending.push_back(input.node);
      pending.insert(pending.end(), node->control_inputs.begin(), node->control_inputs.end());
      if (node->op->name() != "SaveV2") continue;
      const Tensor names = graph.TensorOf(node->inputs[1]);
      if (names.Known() == nullptr) continue;
      for (const TString& key : names.Known()->elements<TString>()) keys.emplace(key.view());
    }
    return keys;
  }

  GraphRoles PresentRoles() const {
    GraphRoles roles;
    for (size_t i = 0; i < contents_.keys.size(); ++i) {
      roles[contents_.keys[i]] = RoleOf(Variable::Of(contents_.variables[i]));
    }
    return roles;
  }

  // One of a kind that we lack fails only the calls that use it.
  void ListTable(const Node& node) {
    try {
      const Tensor handle = session_->ResourceOf(node);
      contents_.tables[node.name] = handle;
    } catch (const Error& error) {
      if (!IsUnsupported(error)) throw;
    }
  }

  void ListVariables() {
    const GraphRoles roles = ReadGraphRoles(files_->meta());
    const DefGraph& graph = session_->graph();
    std::set<uint64_t> listed;
    for (int i = 0; i < graph.num_nodes(); ++i) {
      const Node& node = graph.node(i);
      const std::string& op = node.op->name();
      if (op.starts_with("Mutable") && Table::IsMadeBy(op)) ListTable(node);
      if (op != "VarHandleOp" && op != "VariableV2" && op != "Variable") continue;
      const Tensor handle = session_->ResourceOf(node);
      if (!listed.insert(handle.id()).second) continue;
      Variable& variable = Variable::Of(handle);
      if (roles.contains(node.name)) SetRole(variable, roles.at(node.name));
      // Local variables, such as a metric's, have no value until the caller initialises them.
      if (!variable.IsInitialized()) continue;
      contents_.keys.push_back(node.name);
      contents_.variables.push_back(handle);
    }
    first_roles_ = PresentRoles();
  }

  ModelFunction::Overload OverloadOf(const proto::SignatureDef& signature) const {
    const auto by_name = [](const auto& entries) {
      std::map<std::string, const proto::TensorInfo*> sorted;
      for (const auto& entry : entries) sorted[entry.key()] = &entry.value();
      Names names;
      for (const auto& [name, info] : sorted) names.push_back(name);
      return InOrder(std::vector<std::pair<std::string, const proto::TensorInfo*>>(sorted.begin(),
                                                                                   sorted.end()),
                     NumberedOrder(names));
    };
    ModelFunction::Overload overload;
    Names feeds;
    Names fetches;
    for (const auto& [name, info] : by_name(signature.inputs())) {
      DescribeInput(name, *info, overload, feeds);
    }
    for (const auto& [name, info] : by_name(signature.outputs())) {
      DescribeOutput(name, *info, overload, fetches);
    }
    // The graph's own value for an asset is its path on the machine that saved it.
    Tensors assets;
    for (size_t i = 0; i < files_->assets().size(); ++i) {
      const std::string& tensor = files_->assets()[i].tensor_info().name();
      if (std::ranges::find(feeds, tensor) != feeds.end()) continue;
      feeds.push_back(tensor);
      assets.push_back(files_->asset_paths()[i]);
    }
    overload.bind = [session = session_, feeds, fetches, assets] {
      const auto endpoint = [&](const auto& name) { return session->graph().OutputNamed(name); };
      RunSpec spec;
      for (const std::string& name : feeds) spec.feeds.push_back(endpoint(name));
      for (const std::string& name : fetches) spec.fetches.push_back(endpoint(name));
      const Trace::Closure closure = session->ClosureFor(spec);
      Tensors captures = assets;
      captures.append(closure.captures);
      return Trace::Closure{closure.function, captures};
    };
    return overload;
  }

  std::unique_ptr<const ModelFiles> files_;
  Ref<Session> session_;
  GraphRoles first_roles_;
  StoredTensors others_;  // What the saver does not write, such as other meta graphs' variables.
};

// `tensor` is a value in the function, as in "node:output:2". Empty unless RestoreV2 gives it.
std::string KeyOfRestored(const std::map<std::string, const proto::NodeDef*>& nodes,
                          std::string tensor) {
  const auto node_of = [&](const std::string& name, std::string_view op) -> const proto::NodeDef* {
    const auto found = nodes.find(NodeNameOf(name));
    return found != nodes.end() && found->second->op() == op ? found->second : nullptr;
  };
  const proto::NodeDef* identity = node_of(tensor, "Identity");
  if (identity != nullptr && identity->input_size() > 0) tensor = identity->input(0);
  const proto::NodeDef* restore = node_of(tensor, "RestoreV2");
  if (restore == nullptr || restore->input_size() < 2) return "";
  const proto::NodeDef* names = node_of(restore->input(1), "Const");
  const proto::AttrValue* keys = names != nullptr ? FindEntry(names->attr(), "value") : nullptr;
  const int index = SplitOutputName(tensor.substr(tensor.find(':') + 1)).second;
  if (keys == nullptr || index < 0 || index >= keys->tensor().string_val_size()) return "";
  return keys->tensor().string_val(index);
}

}  // namespace

void LoadSession(const ModelFiles& files, DefGraph& graph, Session& session) {
  const proto::MetaGraphDef& meta = files.meta();
  const Confinement confinement = files.Confine();
  ImportGraph(meta.graph_def(), {.defer_errors = true}, graph);

  // A model with no variables need not have a checkpoint.
  const bool has_variables = std::ranges::any_of(meta.graph_def().node(), [](const auto& node) {
    return node.op() == "VarHandleOp" || node.op() == "VariableV2" || node.op() == "Variable";
  });
  const proto::SaverDef& saver = meta.saver_def();
  if (!saver.restore_op_name().empty() && (has_variables || files.HasCheckpoint())) {
    Setup restore(files, session);
    restore.Feed(saver.filename_tensor_name(), Tensor::OfString(files.VariablesPrefix()));
    if (!restore.RunSupported(NodeNamed(graph, saver.restore_op_name()))) {
      // One function restores everything, so one such op would hold back the variables.
      const BundleReader reader(files.VariablesPrefix());
      for (const auto& [node, key] : RestoredKeys(meta)) {
        if (NodeNamed(graph, node).op->name() != "VarHandleOp") continue;
        Variable::Of(session.ResourceOf(NodeNamed(graph, node))).Assign(reader.Read(key));
      }
    }
  }
  if (const std::string init = InitOpOf(meta); !init.empty()) {
    Setup(files, session).RunSupported(NodeNamed(graph, init));
  }
}

Ref<Model> LoadGraphModel(std::unique_ptr<const ModelFiles> files) {
  return New<GraphModel>(std::move(files));
}

std::map<std::string, std::string> RestoredKeys(const proto::MetaGraphDef& meta) {
  const proto::GraphDef& graph = meta.graph_def();
  const auto call = std::ranges::find(graph.node(), NodeNameOf(meta.saver_def().restore_op_name()),
                                      &proto::NodeDef::name);
  const proto::AttrValue* callee =
      call != graph.node().end() ? FindEntry(call->attr(), "f") : nullptr;
  if (callee == nullptr) return {};
  const auto& functions = graph.library().function();
  const auto function = std::ranges::find_if(
      functions, [&](const auto& def) { return def.signature().name() == callee->func().name(); });
  if (function == functions.end()) return {};

  std::map<std::string, std::string> handle_of_argument;
  for (int i = 0; i < std::min(call->input_size(), function->signature().input_arg_size()); ++i) {
    handle_of_argument[function->signature().input_arg(i).name()] = NodeNameOf(call->input(i));
  }
  std::map<std::string, const proto::NodeDef*> nodes;
  for (const proto::NodeDef& node : function->node_def()) nodes[node.name()] = &node;
  std::map<std::string, std::string> keys;
  for (const proto::NodeDef& node : function->node_def()) {
    if (node.op() != "AssignVariableOp" || node.input_size() < 2) continue;
    const auto handle = handle_of_argument.find(node.input(0));
    const std::string key = KeyOfRestored(nodes, node.input(1));
    if (handle != handle_of_argument.end() && !key.empty()) keys[handle->second] = key;
  }
  return keys;
}

}  // namespace capstan
