#include "model/saved_model/object_loader.h"

#include <algorithm>
#include <set>

#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/functions/function_library.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"
#include "graph/calls.h"
#include "model/saved_model/call_order.h"
#include "model/saved_model/graph_loader.h"
#include "model/saved_model/named_tables.h"
#include "model/saved_model/object_variables.h"
#include "model/saved_model/structure.h"
#include "runtime/context.h"
#include "runtime/variable.h"

// A TensorFlow 2 SavedModel by way of its object graph, as tf.saved_model.load reads it.

namespace capstan {
namespace {

using Overloads = std::vector<ModelFunction::Overload>;

// No path that anyone would type is longer. It keeps a deep graph's names from growing quadratic.
constexpr size_t kLongestPath = 1024;
constexpr size_t kMostDescribedBytes = 32 << 20;

// What the functions need at their first calls, which may come after the model is gone.
struct Bindings {
  Trace::Closure Bind(const std::string& name, const std::vector<int>& bound_nodes) const {
    // First, since an object is mostly missing for the same reason, and this names every op.
    Trace::Closure closure{library->Get(name), {}};
    for (const int node : bound_nodes) {
      if (!values.contains(node)) {
        Fail(Code::kUnimplemented, "function '{}' captures object {}, which could not be loaded{}",
             name, node, problems.contains(node) ? ": " + problems.at(node) : "");
      }
      closure.captures.push_back(values.at(node));
    }
    if (named_tables.empty()) return closure;
    const Function& body = *closure.function;
    Check(std::ssize(closure.captures) <= body.num_arguments(),
          "function '{}' has too few arguments for its captures", name);
    return Rearranged("with_tables", closure,
                      SameOrder(body.num_arguments() - closure.captures.size()),
                      SameOrder(body.num_results()), named_tables);
  }

  std::shared_ptr<FunctionLibrary> library = std::make_shared<FunctionLibrary>();
  std::map<int, Tensor> values;  // By node.
  std::map<int, std::string> problems;
  Tensors named_tables;
};

// What a resource is bound to if its maker gives a placeholder, as that of TFX's initializers does.
struct UnusedResource final : HandleTarget {
  Ref<const HandleData> Describe() const override { return nullptr; }
};

// The library, less the functions that save and restore for sessions. They are most of a model
// with many variables, and no object calls them.
proto::FunctionDefLibrary WithoutSaver(const proto::MetaGraphDef& meta) {
  std::set<std::string_view> left_out;
  for (const proto::NodeDef& node : meta.graph_def().node()) {
    const proto::AttrValue* callee = FindEntry(node.attr(), "f");
    if (callee != nullptr && (node.name() == NodeNameOf(meta.saver_def().save_tensor_name()) ||
                              node.name() == NodeNameOf(meta.saver_def().restore_op_name()))) {
      left_out.insert(callee->func().name());
    }
  }
  for (const auto& trace : meta.object_graph_def().concrete_functions())
    left_out.erase(trace.key());
  const proto::FunctionDefLibrary& whole = meta.graph_def().library();
  proto::FunctionDefLibrary library;
  for (const proto::FunctionDef& def : whole.function()) {
    if (!left_out.contains(def.signature().name())) *library.add_function() = def;
  }
  *library.mutable_gradient() = whole.gradient();
  return library;
}

class ObjectLoader {
 public:
  ObjectLoader(const ModelFiles& files, ObjectVariables& variables)
      : files_(files), objects_(files.meta().object_graph_def()) {
    for (const auto& entry : objects_.concrete_functions()) traces_[entry.key()] = &entry.value();
    proto::FunctionDefLibrary library = WithoutSaver(files.meta());
    if (FindsTablesByName(files.meta())) bindings_->named_tables = ShareTables(library);
    bindings_->library->Add(std::move(library));
    for (const proto::SavedObject& object : objects_.nodes()) {
      if (object.user_object().identifier() != "signature_map") continue;
      for (const proto::ObjectReference& child : object.children()) {
        signature_traces_.insert(
            NodeAt(child.node_id()).bare_concrete_function().concrete_function_name());
      }
    }
    for (const auto& [node, entry] : variables.entries()) bindings_->values[node] = entry.handle;
    LoadConstants();
    LoadGradients();
    LoadResources(variables);
  }

  // Breadth first, so that each function goes by its shortest paths.
  void ListFunctions(Model::Contents& contents) const {
    std::vector<std::pair<int, std::string>> parents = {{0, ""}};
    std::set<int> seen = {0};
    std::map<int, Ref<const ModelFunction>> made;
    for (size_t i = 0; i < parents.size(); ++i) {
      const auto [parent, prefix] = parents[i];
      const bool are_signatures =
          NodeAt(parent).user_object().identifier() == "signature_map" && prefix == "signatures/";
      for (const proto::ObjectReference& child : NodeAt(parent).children()) {
        const int node = child.node_id();
        const std::string path = prefix + child.local_name();
        if (!NodeAt(node).has_function() && !NodeAt(node).has_bare_concrete_function()) {
          if (path.size() < kLongestPath && seen.insert(node).second) {
            parents.emplace_back(node, path + "/");
          }
          continue;
        }
        const std::string& name = are_signatures ? child.local_name() : path;
        if (!made.contains(node)) made[node] = FunctionAt(node, name);
        if (made[node])
          (are_signatures ? contents.signatures : contents.functions)[name] = made[node];
      }
    }
  }

 private:
  const proto::SavedObject& NodeAt(int node) const {
    Check(node >= 0 && node < objects_.nodes_size(), "the object graph has no node {}", node);
    return objects_.nodes(node);
  }

  const proto::SavedConcreteFunction& TraceNamed(const std::string& name) const {
    Check(traces_.contains(name), "the object graph has no function '{}'", name);
    return *traces_.at(name);
  }

  void LoadConstants() {
    std::map<std::string_view, const proto::AttrValue*> constants;
    for (const proto::NodeDef& node : files_.meta().graph_def().node()) {
      constants[node.name()] = FindEntry(node.attr(), "value");
    }
    FillBudget budget;
    std::map<const proto::AttrValue*, Tensor> parsed;
    for (int node = 0; node < objects_.nodes_size(); ++node) {
      const proto::SavedObject& object = NodeAt(node);
      if (object.has_asset()) {
        const int index = object.asset().asset_file_def_index();
        Check(index >= 0 && index < std::ssize(files_.assets()), "there is no asset {}", index);
        bindings_->values[node] = files_.asset_paths()[index];
      } else if (object.has_constant()) {
        const proto::AttrValue* value = constants[object.constant().operation()];
        Check(value != nullptr, "the graph has no constant '{}'", object.constant().operation());
        UnlessUnsupported(node, [&] {
          if (!parsed[value]) parsed[value] = FromProto(value->tensor(), budget);
          bindings_->values[node] = parsed[value].Alias();
        });
      }
    }
  }

  // One that cannot be bound stays unregistered, which fails a gradient that reaches it.
  void LoadGradients() {
    for (const auto& registered : files_.meta().graph_def().library().registered_gradients()) {
      if (!traces_.contains(registered.gradient_func())) continue;
      const proto::SavedConcreteFunction& trace = TraceNamed(registered.gradient_func());
      SavedGradient gradient{registered.registered_op_type(),
                             registered.gradient_func(),
                             TensorPlaces(trace.output_signature()),
                             {}};
      for (const int node : trace.bound_inputs()) {
        if (NodeAt(node).has_captured_tensor()) {
          const auto& captured = NodeAt(node).captured_tensor();
          gradient.captures.push_back({Tensor(), captured.concrete_function(), captured.name()});
        } else if (bindings_->values.contains(node)) {
          gradient.captures.push_back({bindings_->values.at(node)});
        }
      }
      if (std::ssize(gradient.captures) == trace.bound_inputs_size()) {
        bindings_->library->AddSavedGradient(std::move(gradient));
      }
    }
  }

  // Whether the function has a resource placeholder. One that Python saved again only calls
  // another.
  bool GivesPlaceholder(int node) const {
    const auto& traces = NodeAt(node).function().concrete_functions();
    std::set<std::string> seen;
    for (std::string name = traces.empty() ? "" : traces[0]; seen.insert(name).second;) {
      const auto def = bindings_->library->Find(name);
      if (def == nullptr) break;
      for (const proto::NodeDef& inner : def->node_def()) {
        const proto::AttrValue* dtype = FindEntry(inner.attr(), "dtype");
        if (inner.op() == "Placeholder" && dtype != nullptr && dtype->type() == proto::DT_RESOURCE)
          return true;
        if (const auto* callee = FindEntry(inner.attr(), "f")) name = callee->func().name();
      }
    }
    return false;
  }

  // Tables and the like, which the model's own functions make and fill.
  void LoadResources(ObjectVariables& variables) {
    // A context of their own, since another model may give a different table the same shared name.
    const Ref<Context> context =
        bindings_->named_tables.empty() ? New<Context>() : Ref(&Context::Default());
    for (const std::string_view method : {"_create_resource", "_initialize"}) {
      if (method == "_initialize") variables.RestoreTables(files_, bindings_->values);
      for (int node = 0; node < objects_.nodes_size(); ++node) {
        if (!NodeAt(node).has_resource() || bindings_->problems.contains(node)) continue;
        const auto& children = NodeAt(node).children();
        const auto child = std::ranges::find(children, method, &proto::ObjectReference::local_name);
        if (child == children.end()) continue;
        const Ref<const ModelFunction> function = FunctionAt(child->node_id(), child->local_name());
        if (!function) continue;
        if (method == "_create_resource" && GivesPlaceholder(child->node_id())) {
          bindings_->values[node] = Tensor::OfHandle(DType::kResource, New<UnusedResource>());
          continue;
        }
        UnlessUnsupported(node, [&] {
          const Trace::Closure closure = function->first().bind();
          const Tensors results = closure.function->Run(EmptyFrame(), *context, closure.captures);
          if (!results.empty()) bindings_->values.try_emplace(node, results[0]);
        });
      }
    }
  }

  template <typename Load>
  void UnlessUnsupported(int node, const Load& load) {
    try {
      load();
    } catch (const Error& error) {
      if (!IsUnsupported(error)) throw;
      bindings_->values.erase(node);
      bindings_->problems[node] = error.what();
    }
  }

  ModelFunction::Overload OverloadOf(const std::string& name, const proto::FunctionSpec& spec,
                                     const Names& keywords) const {
    const proto::SavedConcreteFunction& trace = TraceNamed(name);
    const auto def = bindings_->library->Find(name);
    Check(def != nullptr, "the graph has no function '{}'", name);
    // Many nodes can name one large trace, at a few bytes each.
    described_bytes_ +=
        trace.ByteSizeLong() + spec.ByteSizeLong() + def->signature().ByteSizeLong();
    if (described_bytes_ > kMostDescribedBytes) {
      Fail(Code::kResourceExhausted, "the functions' signatures take more than {} MiB in all",
           kMostDescribedBytes >> 20);
    }
    ModelFunction::Overload overload = DescribeTrace(trace, spec, def->signature(), keywords);
    const std::vector<int> bound(trace.bound_inputs().begin(), trace.bound_inputs().end());
    overload.bind = [bindings = bindings_, name, bound] { return bindings->Bind(name, bound); };
    if (signature_traces_.contains(name)) {
      described_bytes_ += def->node_def_size();
      NameParts(*def, overload);
      RestoreOrder(*def, IsOurs(files_.meta()), overload);
    }
    return overload;
  }

  // Python saves the trace of the function behind a signature only if an object holds it too.
  void NameParts(const proto::FunctionDef& wrapper, ModelFunction::Overload& signature) const {
    const std::string name = CalleeOf(wrapper);
    const auto def = bindings_->library->Find(name);
    if (def == nullptr || !traces_.contains(name)) return;
    described_bytes_ += TraceNamed(name).ByteSizeLong() + def->signature().ByteSizeLong();
    const auto callee = DescribeTrace(TraceNamed(name), {}, def->signature(), {});
    NamePartsAfter(callee,
                   PlacesInWrapper(wrapper, static_cast<int>(signature.input_names.size()),
                                   static_cast<int>(callee.input_names.size())),
                   signature);
  }

  // Null unless the node is a function that was traced.
  Ref<const ModelFunction> FunctionAt(int node, const std::string& name) const {
    Overloads overloads;
    const proto::SavedObject& object = NodeAt(node);
    for (const std::string& trace : object.function().concrete_functions()) {
      overloads.push_back(OverloadOf(trace, object.function().function_spec(), {}));
    }
    if (object.has_bare_concrete_function()) {
      const auto& bare = object.bare_concrete_function();
      const Names keywords(bare.argument_keywords().begin(), bare.argument_keywords().end());
      overloads.push_back(
          OverloadOf(bare.concrete_function_name(), bare.function_spec(), keywords));
    }
    if (overloads.empty()) return nullptr;
    return New<ModelFunction>(name, std::move(overloads));
  }

  const ModelFiles& files_;
  const proto::SavedObjectGraph& objects_;
  std::map<std::string_view, const proto::SavedConcreteFunction*> traces_;
  std::set<std::string_view> signature_traces_;
  std::shared_ptr<Bindings> bindings_ = std::make_shared<Bindings>();
  mutable size_t described_bytes_ = 0;
};

// Saving writes the original message back, so nothing is lost that we do not understand.
class ObjectModel final : public Model {
 public:
  explicit ObjectModel(std::unique_ptr<const ModelFiles> files)
      : files_(std::move(files)), variables_(*files_) {
    ObjectLoader(*files_, variables_).ListFunctions(contents_);
    for (const auto& [node, entry] : variables_.entries()) {
      if (entry.is_copy) continue;
      const size_t suffix = entry.key.ends_with(kVariableKeySuffix) ? kVariableKeySuffix.size() : 0;
      contents_.keys.push_back(entry.key.substr(0, entry.key.size() - suffix));
      contents_.variables.push_back(entry.handle);
    }
    for (const auto& [stem, handle] : variables_.tables()) {
      contents_.tables[stem.substr(0, stem.rfind("/.ATTRIBUTES/"))] = handle;
    }
  }

  void Save(const std::string& directory) const override {
    Transaction transaction = BeginModelSave(directory);
    files_->Commit(transaction, variables_.Save(*files_, transaction));
  }

 private:
  std::unique_ptr<const ModelFiles> files_;
  ObjectVariables variables_;
};

}  // namespace

Ref<Model> LoadSavedModel(std::unique_ptr<ModelFiles> owned) {
  ModelFiles& files = *owned;
  const Confinement confinement = files.Confine();
  const bool has_objects = !files.meta().object_graph_def().nodes().empty();
  const Ref<Model> model =
      !has_objects ? LoadGraphModel(std::move(owned)) : New<ObjectModel>(std::move(owned));
  files.ReleaseCheckpoint();
  if (has_objects) files.ReleaseMessage();
  return model;
}

}  // namespace capstan
