#include "model/saved_model/model_writer.h"

#include <algorithm>

#include "formats/files/asset_files.h"
#include "formats/tensorflow/checkpoint/bundle.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/tensor_proto.h"
#include "model/saved_model/call_order.h"
#include "model/saved_model/serving_graph.h"
#include "model/saved_model/structure.h"
#include "model/saved_model/table_functions.h"
#include "model/saved_model/variable_roles.h"
#include "ops/lookup/table.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

constexpr int kRoot = 0;
constexpr char kPlainObject[] = "_generic_user_object";

// A function that calls this one. A saved trace has one set of names, so each entry point needs
// its own. Python takes the tensors of a dict to be in the order of their keys, and a loader of
// ours finds the function's own order in the call.
ExportedFunction Wrapped(const std::string& name, const ExportedFunction& function,
                         bool returns_dict) {
  ExportedFunction wrapper = function;
  wrapper.returns_dict = returns_dict;
  Order outputs = SameOrder(function.output_names.size());
  if (returns_dict)
    std::ranges::sort(outputs, {},
                      [&](int i) -> const std::string& { return function.output_names[i]; });
  wrapper.output_names = InOrder(function.output_names, outputs);
  wrapper.closure =
      Rearranged(name, function.closure, SameOrder(function.input_names.size()), outputs);
  return wrapper;
}

// Whoever loads the model has no default writer of ours, so its summaries would write nothing.
void DropSummaries(proto::FunctionDefLibrary& library) {
  for (proto::FunctionDef& function : *library.mutable_function()) {
    for (proto::NodeDef& node : *function.mutable_node_def()) {
      if (node.op() != "SummaryWriter" && node.op() != "WriteSummary" &&
          node.op() != "CapstanHistogramBuckets") {
        continue;
      }
      node.set_op("NoOp");
      node.clear_attr();
      auto& inputs = *node.mutable_input();
      inputs.erase(inputs.begin(), std::ranges::find_if(inputs, [](const std::string& input) {
                     return input.starts_with('^');
                   }));
    }
  }
}

class ModelWriter {
 public:
  explicit ModelWriter(const ModelDraft& draft)
      : meta_(*message_.add_meta_graphs()),
        objects_(*meta_.mutable_object_graph_def()),
        exporter_(*meta_.mutable_graph_def()->mutable_library()),
        serving_(meta_) {
    message_.set_saved_model_schema_version(1);
    meta_.mutable_meta_info_def()->add_tags("serve");
    meta_.mutable_meta_info_def()->set_stripped_default_attrs(true);
    meta_.mutable_graph_def()->mutable_versions()->set_producer(kGraphDefVersion);
    exporter_.SaveCustomGradients();

    AddUserObject(kPlainObject);
    for (size_t i = 0; i < draft.keys.size(); ++i) AddVariable(draft.keys[i], draft.variables[i]);
    for (const auto& [key, table] : draft.tables) AddTableNode(key, table);
    AddFunctions(draft);
    for (const SavedGradient& gradient : exporter_.saved_gradients()) AddGradient(gradient);
    for (const Tensor& table : tables_) AddTableMethods(table);
    AddVariableList("variables", false);
    AddVariableList("trainable_variables", true);
    DropSummaries(*meta_.mutable_graph_def()->mutable_library());
  }

  void Write(const std::string& directory) {
    const Tensor object_graph = Tensor::OfString(Serialize(CheckpointGraph()));
    serving_.AddSaver(keys_, variables_, mutable_tables_, object_graph);
    Transaction transaction = BeginModelSave(directory);
    BundleWriter writer(transaction, kVariablesPrefix);
    for (size_t i = 0; i < keys_.size(); ++i)
      writer.Add(keys_[i], Variable::Of(variables_[i]).Read());
    for (const auto& [stem, handle] : mutable_tables_) {
      const Table::Entries entries = Table::Of(handle).Export();
      writer.Add(stem + kTableKeysSuffix, entries.keys);
      writer.Add(stem + kTableValuesSuffix, entries.values);
    }
    writer.Add(kObjectGraphKey, object_graph);
    writer.Finish();
    for (const auto& [name, asset] : assets_) {
      for (const auto& [rest, source] : AssetFiles::Of(asset)->files()) {
        CopyFile(source(), transaction.Stage(fmt::format("assets/{}{}", name, rest)));
      }
    }
    CommitModelSave(transaction, message_);
  }

 private:
  int LastNode() const { return objects_.nodes_size() - 1; }

  int AddUserObject(const char* identifier) {
    auto& object = *objects_.add_nodes()->mutable_user_object();
    object.set_identifier(identifier);
    object.mutable_version()->set_producer(1);
    object.mutable_version()->set_min_consumer(1);
    return LastNode();
  }

  void Link(int parent, const std::string& name, int child) {
    proto::ObjectReference& reference = *objects_.mutable_nodes(parent)->add_children();
    reference.set_node_id(child);
    reference.set_local_name(name);
    children_[{parent, name}] = child;
  }

  void LinkAtPath(const std::string& path, int node) {
    int parent = kRoot;
    size_t start = 0;
    for (size_t slash = 0; (slash = path.find('/', start)) != path.npos; start = slash + 1) {
      const std::string part = path.substr(start, slash - start);
      if (!children_.contains({parent, part})) Link(parent, part, AddUserObject(kPlainObject));
      parent = children_.at({parent, part});
    }
    Link(parent, path.substr(start), node);
  }

  int AddVariable(const std::string& key, const Tensor& handle) {
    const Variable& variable = Variable::Of(handle);
    auto& saved = *objects_.add_nodes()->mutable_variable();
    saved.set_dtype(ToProto(variable.dtype()));
    ToProto(variable.Describe()->types[0].shape, saved.mutable_shape());
    saved.set_capstan_role(RoleOf(variable));
    saved.set_trainable(saved.capstan_role() == proto::ROLE_TRAINABLE);
    saved.set_name(variable.name());
    const int node = node_of_[handle.id()] = LastNode();
    LinkAtPath(key, node);
    keys_.push_back(key + std::string(kVariableKeySuffix));
    variables_.push_back(handle);
    return node;
  }

  // Python's models have these, and code that fine-tunes one looks for them.
  void AddVariableList(const std::string& name, bool only_trainable) {
    if (children_.contains({kRoot, name})) return;
    const int list = AddUserObject("trackable_list_wrapper");
    Link(kRoot, name, list);
    for (const Tensor& handle : variables_) {
      if (only_trainable && !Variable::Of(handle).trainable()) continue;
      Link(list, std::to_string(objects_.nodes(list).children_size()), node_of_.at(handle.id()));
    }
  }

  std::string FreeKey(const char* stem, size_t number) const {
    std::string key = fmt::format("{}_{}", stem, number);
    while (children_.contains({kRoot, key})) key += '_';
    return key;
  }

  int AddAsset(const Tensor& path) {
    // Two models may have different files of one name.
    const std::string base = BaseNameOf(path.ToStringView());
    std::string name = base;
    for (size_t n = 1; name.empty() || name == "." || assets_.contains(name); ++n)
      name = fmt::format("{}_{}", n, base);
    assets_[name] = path;
    objects_.add_nodes()->mutable_asset()->set_asset_file_def_index(meta_.asset_file_def_size());
    serving_.AddAsset(path, name);
    const int node = node_of_[path.id()] = LastNode();
    Link(kRoot, FreeKey("asset", node), node);
    return node;
  }

  int AddTableNode(const std::string& key, const Tensor& handle) {
    objects_.add_nodes()->mutable_resource();
    Link(kRoot, key, LastNode());
    tables_.push_back(handle);
    if (Table::IfMutable(handle) != nullptr) mutable_tables_[key + kTableAttribute] = handle;
    return node_of_[handle.id()] = LastNode();
  }

  int NodeFor(const Tensor& captured) {
    if (node_of_.contains(captured.id())) return node_of_.at(captured.id());
    if (AssetFiles::Of(captured) != nullptr) return AddAsset(captured);
    if (captured.dtype() != DType::kResource) {
      objects_.add_nodes()->mutable_constant()->set_operation(serving_.NodeFor(captured));
    } else if (captured.As<Table>() != nullptr) {
      return AddTableNode(FreeKey("lookup_table", objects_.nodes_size()), captured);
    } else {
      // Only a custom gradient uses it.
      return AddVariable(FreeKey("gradient_variable", variables_.size()), captured);
    }
    return node_of_[captured.id()] = LastNode();
  }

  // Returns its name in the library.
  std::string AddTrace(const ExportedFunction& function) {
    const Function& body = *function.closure.function;
    std::string name = exporter_.Add(&body);
    proto::SavedConcreteFunction& trace = AddEntry(objects_.mutable_concrete_functions(), name);
    for (const Tensor& capture : function.closure.captures)
      trace.add_bound_inputs(NodeFor(capture));
    auto& inputs = WritePositionalCall(trace.mutable_canonicalized_input_signature());
    for (int i = 0; i < std::ssize(function.input_names); ++i) {
      WriteTensorSpec(function.input_names[i], body.value(i).type(), inputs.add_values());
    }
    proto::StructuredValue* results = trace.mutable_output_signature();
    function.returns_dict ? void(results->mutable_dict_value())
                          : void(results->mutable_tuple_value());
    for (int i = 0; i < body.num_results(); ++i) {
      const std::string& output = function.output_names[i];
      proto::StructuredValue* result = results;
      if (function.returns_dict) {
        result = &AddEntry(results->mutable_dict_value()->mutable_fields(), output);
      } else if (body.num_results() > 1) {
        result = results->mutable_tuple_value()->add_values();
      }
      WriteTensorSpec(output, body.result(i).type(), result);
    }
    return name;
  }

  void AddFunctions(const ModelDraft& draft) {
    const int signatures = AddUserObject("signature_map");
    Link(kRoot, "signatures", signatures);
    // The default goes first, so that its nodes have the names that clients expect.
    Names order;
    if (!draft.default_function.empty()) order.push_back(draft.default_function);
    for (const auto& [name, function] : draft.functions) {
      if (name != draft.default_function) order.push_back(name);
    }
    for (const std::string& name : order) {
      const ExportedFunction& function = draft.functions.at(name);
      const ExportedFunction signature = Wrapped(name, function, true);
      const std::string signature_trace = AddTrace(signature);
      const Names keywords = KeywordsFor(function.input_names);
      AddBareFunction(signature_trace, keywords);
      Names keys = {name};
      if (name == draft.default_function && name != kDefaultSignature) {
        keys.insert(keys.begin(), kDefaultSignature);
      }
      for (const std::string& key : keys) {
        Link(signatures, key, LastNode());
        serving_.AddSignature(key, signature, signature_trace);
      }

      const std::string trace =
          function.returns_dict ? signature_trace : AddTrace(Wrapped(name, function, false));
      LinkAtPath(name, AddMethod(trace, keywords));
    }
  }

  int AddBareFunction(const std::string& trace, const Names& input_names) {
    auto& bare = *objects_.add_nodes()->mutable_bare_concrete_function();
    bare.set_concrete_function_name(trace);
    for (const std::string& input : input_names) bare.add_argument_keywords(input);
    bare.set_allowed_positional_arguments(std::ssize(input_names));
    WriteFunctionSpec(input_names, bare.mutable_function_spec());
    return LastNode();
  }

  int AddMethod(const std::string& trace, const Names& input_names) {
    auto& saved = *objects_.add_nodes()->mutable_function();
    saved.add_concrete_functions(trace);
    WriteFunctionSpec(input_names, saved.mutable_function_spec());
    return LastNode();
  }

  // A loader calls two methods, which make the table and then fill it from constants. A mutable one
  // is filled from the checkpoint instead.
  void AddTableMethods(const Tensor& handle) {
    const int node = node_of_.at(handle.id());
    const auto add_method = [&](const char* name, const ExportedFunction& function) {
      Link(node, name, AddMethod(AddTrace(function), {}));
    };
    add_method("_create_resource", TableMaker(handle, serving_.SharedNameFor(handle)));
    if (Table::IfMutable(handle) == nullptr) {
      const Table::Entries entries = Table::Of(handle).Export();
      add_method("_initialize", TableFiller(handle, &entries));
      serving_.FillOnLoad(handle, entries.keys, entries.values);
      return;
    }
    add_method("_initialize", TableFiller(handle, nullptr));
    const ExportedFunction saver = TableSaver(handle);
    const int save = AddBareFunction(AddTrace(saver), saver.input_names);
    NestAsSaveSpecs(*objects_.mutable_concrete_functions()->rbegin()->mutable_value());
    const ExportedFunction restorer = TableRestorer(handle);
    const int restore = AddBareFunction(AddTrace(restorer), restorer.input_names);
    auto& saveable = AddEntry(objects_.mutable_nodes(node)->mutable_saveable_objects(), "table");
    saveable.set_save_function(save);
    saveable.set_restore_function(restore);
  }

  void AddGradient(const SavedGradient& gradient) {
    auto& trace = AddEntry(objects_.mutable_concrete_functions(), gradient.function);
    for (const SavedGradient::Capture& capture : gradient.captures) {
      if (capture.value) {
        trace.add_bound_inputs(NodeFor(capture.value));
        continue;
      }
      auto& captured = *objects_.add_nodes()->mutable_captured_tensor();
      captured.set_concrete_function(capture.function);
      captured.set_name(capture.tensor);
      trace.add_bound_inputs(LastNode());
    }
    const auto& library = meta_.graph_def().library().function();
    const proto::OpDef& signature = std::ranges::find_if(library, [&](const auto& def) {
                                      return def.signature().name() == gradient.function;
                                    })->signature();
    // Python's gradient functions take the op, and a gradient for each output.
    auto& inputs = WritePositionalCall(trace.mutable_canonicalized_input_signature());
    inputs.add_values()->mutable_none_value();
    auto& results = *trace.mutable_output_signature()->mutable_list_value();
    for (int i = 0; i < signature.input_arg_size() - trace.bound_inputs_size(); ++i) {
      const auto& argument = signature.input_arg(i);
      WriteTensorSpec(argument.name(), {FromProto(argument.type())}, inputs.add_values());
      results.add_values()->mutable_none_value();
    }
    for (int i = 0; i < std::ssize(gradient.input_of_result); ++i) {
      WriteTensorSpec("", {FromProto(signature.output_arg(i).type())},
                      results.mutable_values(gradient.input_of_result[i]));
    }
  }

  proto::TrackableObjectGraph CheckpointGraph() const {
    proto::TrackableObjectGraph graph;
    for (const proto::SavedObject& object : objects_.nodes()) {
      *graph.add_nodes()->mutable_children() = object.children();
    }
    for (size_t i = 0; i < keys_.size(); ++i) {
      auto& value = *graph.mutable_nodes(node_of_.at(variables_[i].id()))->add_attributes();
      value.set_name("VARIABLE_VALUE");
      value.set_checkpoint_key(keys_[i]);
    }
    for (const auto& [stem, handle] : mutable_tables_) {
      auto& value = *graph.mutable_nodes(node_of_.at(handle.id()))->add_attributes();
      value.set_name("table");
      value.set_checkpoint_key(stem);
    }
    return graph;
  }

  proto::SavedModel message_;
  proto::MetaGraphDef& meta_;
  proto::SavedObjectGraph& objects_;
  FunctionExporter exporter_;
  ServingGraph serving_;
  std::map<std::pair<int, std::string>, int> children_;
  std::map<uint64_t, int> node_of_;  // By the id of a variable, a table or a constant.
  Names keys_;
  Tensors variables_;
  Tensors tables_;
  std::map<std::string, Tensor> mutable_tables_;  // By the stem of their keys.
  std::map<std::string, Tensor> assets_;          // By the name in the new model.
};

}  // namespace

void WriteModel(const ModelDraft& draft, const std::string& directory) {
  ModelWriter(draft).Write(directory);
}

}  // namespace capstan
