#include "model/saved_model/serving_graph.h"

#include <cctype>

#include "core/tstring.h"
#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/checkpoint/checkpoint.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/model_files.h"
#include "model/saved_model/named_tables.h"
#include "ops/lookup/table.h"
#include "runtime/variable.h"

namespace capstan {
namespace {

Tensor Strings(const Names& texts) {
  Tensor tensor = Tensor::Allocate(DType::kString, {std::ssize(texts)});
  for (size_t i = 0; i < texts.size(); ++i) tensor.data<TString>()[i] = std::string_view(texts[i]);
  return tensor;
}

void WriteInfo(const std::string& tensor, const Tensor& like, proto::TensorInfo& out) {
  out.set_name(tensor);
  out.set_dtype(ToProto(like.dtype()));
  ToProto(like.shape(), out.mutable_tensor_shape());
}

}  // namespace

std::string ServingGraph::Add(const std::string& stem, const char* op, const Names& inputs,
                              const Attrs& attrs) {
  std::string legal;
  for (const char c : stem) legal += c > 0 && (std::isalnum(c) != 0 || c == '/') ? c : '_';
  if (legal.empty() || std::isalnum(legal[0]) == 0) legal.insert(0, "node");
  std::string name = legal;
  while (!names_.insert(name).second) name = fmt::format("{}_{}", legal, ++last_suffix_[legal]);

  proto::NodeDef& node = *meta_.mutable_graph_def()->add_node();
  node.set_name(name);
  node.set_op(op);
  for (const std::string& input : inputs) node.add_input(input);
  for (const Attr& attr : attrs) ToProto(attr.value, &AddEntry(node.mutable_attr(), attr.name));
  return name;
}

std::string ServingGraph::AddConstant(const std::string& stem, const Tensor& value) {
  return Add(stem, "Const", {}, {{"dtype", value.dtype()}, {"value", value}});
}

const std::string& ServingGraph::NodeFor(const Tensor& captured) {
  std::string& name = captured_[captured.id()];
  if (!name.empty()) return name;
  if (captured.dtype() != DType::kResource) return name = AddConstant("Const", captured);
  if (const auto* table = captured.As<Table>()) {
    const Table::Recipe& recipe = table->recipe();
    Names keys;
    for (const Tensor& key : recipe.inputs) keys.push_back(AddConstant("Const", key));
    name = Add("hash_table", recipe.op.c_str(), keys, recipe.attrs);
  } else {
    const Variable& variable = Variable::Of(captured);
    const TensorType type = variable.Describe()->types[0];
    name = Add(variable.name().empty() ? "Variable" : variable.name(), "VarHandleOp", {},
               {{"dtype", type.dtype}, {"shape", type.shape}});
  }
  AddEntry(LastNode().mutable_attr(), "shared_name").set_s(SharedNameFor(captured));
  return name;
}

std::string ServingGraph::SharedNameFor(const Tensor& captured) {
  const std::string own = captured.As<Table>() != nullptr ? SharedNameOf(captured) : "";
  return own.empty() ? NodeFor(captured) : own;
}

// A loader feeds the path only to the init op, so a variable keeps it for the signatures.
void ServingGraph::AddAsset(const Tensor& path, const std::string& name) {
  const Attrs type = {{"dtype", DType::kString}, {"shape", Shape()}};
  const std::string fed = Add("asset_path", "Placeholder", {}, type);
  proto::AssetFileDef& asset = *meta_.add_asset_file_def();
  asset.set_filename(name);
  asset.mutable_tensor_info()->set_name(fed + ":0");
  const std::string kept = Add(fed + "/variable", "VarHandleOp", {}, type);
  AddEntry(LastNode().mutable_attr(), "shared_name").set_s(kept);
  AddToInit(Add(fed + "/assign", "AssignVariableOp", {kept, fed}, {type[0]}));
  captured_[path.id()] = Add(fed + "/read", "ReadVariableOp", {kept}, {type[0]});
}

void ServingGraph::AddToInit(const std::string& node) {
  if (init_op_ == nullptr) {
    auto& signature = AddEntry(meta_.mutable_signature_def(), kInitSignature);
    AddEntry(signature.mutable_outputs(), kInitSignature).set_name(Add("init", "NoOp", {}, {}));
    init_op_ = &LastNode();
  }
  init_op_->add_input("^" + node);
}

void ServingGraph::FillOnLoad(const Tensor& table, const Tensor& keys, const Tensor& values) {
  AddToInit(Add("init/LookupTableImportV2", "LookupTableImportV2",
                {NodeFor(table), NodeFor(keys), NodeFor(values)},
                {{"Tin", keys.dtype()}, {"Tout", values.dtype()}}));
}

void ServingGraph::AddSignature(const std::string& name, const ExportedFunction& function,
                                const std::string& library_name) {
  const Function& body = *function.closure.function;
  proto::SignatureDef& signature = AddEntry(meta_.mutable_signature_def(), name);
  signature.set_method_name("tensorflow/serving/predict");
  Names inputs;
  for (const std::string& input : KeywordsFor(function.input_names)) {
    const Tensor& like = body.value(static_cast<int>(inputs.size()));
    inputs.push_back(Add(fmt::format("{}_{}", name, input), "Placeholder", {},
                         {{"dtype", like.dtype()}, {"shape", like.shape()}}));
    WriteInfo(inputs.back() + ":0", like, AddEntry(signature.mutable_inputs(), input));
  }
  for (const Tensor& capture : function.closure.captures) inputs.push_back(NodeFor(capture));

  std::vector<DType> dtypes(body.num_arguments());
  for (int i = 0; i < body.num_arguments(); ++i) dtypes[i] = body.value(i).dtype();
  const std::string call =
      Add("StatefulPartitionedCall", "StatefulPartitionedCall", inputs,
          {{"Tin", dtypes}, {"Tout", body.ResultDTypes()}, {"f", FunctionRef{library_name}}});
  for (int i = 0; i < body.num_results(); ++i) {
    WriteInfo(fmt::format("{}:{}", call, i), body.result(i),
              AddEntry(signature.mutable_outputs(), function.output_names[i]));
  }
}

void ServingGraph::AddSaver(const Names& keys, TensorSpan variables,
                            const std::map<std::string, Tensor>& tables,
                            const Tensor& object_graph) {
  const std::string prefix =
      Add("saver_filename", "Placeholder", {}, {{"dtype", DType::kString}, {"shape", Shape()}});
  Names all_keys = keys;
  std::vector<DType> dtypes;
  for (const Tensor& variable : variables) dtypes.push_back(Variable::Of(variable).dtype());
  for (const auto& [stem, table] : tables) {
    all_keys.insert(all_keys.end(), {stem + kTableKeysSuffix, stem + kTableValuesSuffix});
    dtypes.insert(dtypes.end(), {Table::Of(table).key_dtype(), Table::Of(table).value_dtype()});
  }
  all_keys.emplace_back(kObjectGraphKey);
  dtypes.push_back(DType::kString);
  Names operands = {prefix, AddConstant("save/tensor_names", Strings(all_keys)),
                    AddConstant("save/shape_and_slices", Strings(Names(all_keys.size())))};
  const std::string restored = Add("save/RestoreV2", "RestoreV2", operands, {{"dtypes", dtypes}});

  Names assignments;
  for (size_t i = 0; i < variables.size(); ++i) {
    const std::string& handle = NodeFor(variables[i]);
    const Attrs attrs = {{"dtype", dtypes[i]}};
    operands.push_back(Add(handle + "/Read/ReadVariableOp", "ReadVariableOp", {handle}, attrs));
    assignments.push_back("^" + Add("save/AssignVariableOp", "AssignVariableOp",
                                    {handle, fmt::format("{}:{}", restored, i)}, attrs));
  }
  size_t at = variables.size();
  for (const auto& [stem, table] : tables) {
    const std::string& handle = NodeFor(table);
    const std::string entries = Add(handle + "/export", "LookupTableExportV2", {handle},
                                    {{"Tkeys", dtypes[at]}, {"Tvalues", dtypes[at + 1]}});
    operands.insert(operands.end(), {entries + ":0", entries + ":1"});
    assignments.push_back("^" + Add("save/LookupTableImportV2", "LookupTableImportV2",
                                    {handle, fmt::format("{}:{}", restored, at),
                                     fmt::format("{}:{}", restored, at + 1)},
                                    {{"Tin", dtypes[at]}, {"Tout", dtypes[at + 1]}}));
    at += 2;
  }
  operands.push_back(AddConstant("save/object_graph", object_graph));
  const std::string save = Add("save/SaveV2", "SaveV2", operands, {{"dtypes", dtypes}});

  proto::SaverDef& saver = *meta_.mutable_saver_def();
  saver.set_version(proto::SaverDef::V2);
  saver.set_filename_tensor_name(prefix + ":0");
  saver.set_save_tensor_name(
      Add("save/Identity", "Identity", {prefix, "^" + save}, {{"T", DType::kString}}) + ":0");
  saver.set_restore_op_name(Add("save/restore_all", "NoOp", assignments, {}));
}

}  // namespace capstan
