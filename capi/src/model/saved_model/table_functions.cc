#include "model/saved_model/table_functions.h"

#include "formats/tensorflow/message.h"
#include "model/saved_model/named_tables.h"
#include "runtime/call.h"

namespace capstan {
namespace {

using MethodParameters = std::vector<std::pair<std::string, TensorType>>;

ExportedFunction TracedMethod(const char* name, const MethodParameters& parameters,
                              const std::function<Tensors(const Tensors&)>& body) {
  const auto trace = New<Trace>(EmptyFrame());
  const Frame frame = trace->FrameInside(EmptyFrame());
  const FrameScope scope(frame);
  Names names;
  Tensors arguments;
  for (const auto& [parameter, type] : parameters) {
    names.push_back(parameter);
    arguments.push_back(trace->AddArgument(type));
  }
  const Tensors results = body(arguments);
  return {trace->Close(name, results), names, Names(results.size())};
}

}  // namespace

ExportedFunction TableMaker(const Tensor& table, const std::string& shared_name) {
  return TracedMethod("_create_resource", {}, [&](const Tensors&) {
    Table::Recipe recipe = Table::Of(table).recipe();
    for (Tensor& key : recipe.inputs) key = Literal(key);
    // Without that flag, Python gives the table a name of its own when it loads it.
    recipe.attrs.push_back({"shared_name", shared_name});
    recipe.attrs.push_back({"use_node_name_sharing", !SharedNameOf(table).empty()});
    return CallAll(GetOp(recipe.op), recipe.inputs, recipe.attrs);
  });
}

ExportedFunction TableFiller(const Tensor& table, const Table::Entries* entries) {
  return TracedMethod("_initialize", {}, [&](const Tensors&) {
    if (entries != nullptr) Call<"LookupTableImportV2">({table, entries->keys, entries->values});
    return Tensors{Int(1)};
  });
}

ExportedFunction TableSaver(const Tensor& table) {
  const MethodParameters stem = {{"checkpoint_key", {DType::kString, Shape()}}};
  return TracedMethod("save_table", stem, [&](const Tensors& arguments) {
    const Tensors entries = CallAll<"LookupTableExportV2">(
        {table},
        {{"Tkeys", Table::Of(table).key_dtype()}, {"Tvalues", Table::Of(table).value_dtype()}});
    Tensors results;
    for (const int i : {0, 1}) {
      const Tensor suffix = Tensor::OfString(i == 0 ? kTableKeysSuffix : kTableValuesSuffix);
      results.push_back(Call<"StringJoin">({arguments[0], Literal(suffix)}));
      results.push_back(Literal(Tensor::OfString("")));
      results.push_back(entries[i]);
    }
    return results;
  });
}

void NestAsSaveSpecs(proto::SavedConcreteFunction& trace) {
  const proto::StructuredValue::Sequence flat = trace.output_signature().tuple_value();
  auto next = flat.values().begin();
  while (next != flat.values().end()) {
    auto& spec = *trace.mutable_output_signature()->mutable_list_value()->add_values();
    for (const char* field : {"name", "slice_spec", "tensor"}) {
      AddEntry(spec.mutable_dict_value()->mutable_fields(), field) = *next++;
    }
  }
}

ExportedFunction TableRestorer(const Tensor& table) {
  const MethodParameters entries = {{"keys", {Table::Of(table).key_dtype()}},
                                    {"values", {Table::Of(table).value_dtype()}}};
  return TracedMethod("restore_table", entries, [&](const Tensors& arguments) {
    Call<"LookupTableImportV2">({table, arguments[0], arguments[1]});
    return Tensors{Int(1)};
  });
}

}  // namespace capstan
