#include <algorithm>
#include <new>

#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/graph_def/import.h"
#include "formats/tensorflow/message.h"
#include "proto/graph.pb.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace capstan;
using namespace capstan::abi;

struct TF_ImportGraphDefOptions : ImportOptions {
  TF_Status mistake;  // The setters have no status, so the import reports their errors.
};

struct TF_ImportGraphDefResults {
  std::vector<TF_Output> outputs;
  std::vector<TF_Operation*> operations;
  std::vector<ImportOptions::Source> missing;
  std::vector<const char*> missing_names;
  std::vector<int> missing_indexes;
};

namespace {

template <typename Change>
void Update(TF_ImportGraphDefOptions* opts, const Change& change) {
  if (opts != nullptr && opts->mistake.code == Code::kOk) Guard(&opts->mistake, change);
}

std::string NameOf(const char* name) { return &Require(name, "a name in the import's options"); }

std::unique_ptr<TF_ImportGraphDefResults> Import(TF_Graph* graph, const TF_Buffer* graph_def,
                                                 const TF_ImportGraphDefOptions* options) {
  const TF_Status& mistake = Require(options, "the options").mistake;
  if (mistake.code != Code::kOk) throw Error(mistake.code, mistake.message);
  proto::GraphDef def;
  ParseMessage(RequireBytes(graph_def, "the GraphDef"), def);
  ImportResults imported = ImportGraph(def, *options, Require(graph, "the graph"));

  auto results = std::make_unique<TF_ImportGraphDefResults>();
  for (const Endpoint output : imported.outputs) results->outputs.push_back(ToOutput(output));
  for (const Node* node : imported.nodes) results->operations.push_back(ToOperation(node));
  results->missing = std::move(imported.missing_sources);
  for (const auto& [name, index] : results->missing) {
    results->missing_names.push_back(name.c_str());
    results->missing_indexes.push_back(index);
  }
  return results;
}

template <typename T>
void Lend(TF_ImportGraphDefResults* results, std::vector<T> TF_ImportGraphDefResults::* member,
          int* count, T** items) {
  if (count != nullptr)
    *count = results != nullptr ? static_cast<int>((results->*member).size()) : 0;
  if (items != nullptr) *items = results != nullptr ? (results->*member).data() : nullptr;
}

}  // namespace

TF_ImportGraphDefOptions* TF_NewImportGraphDefOptions() {
  return new (std::nothrow) TF_ImportGraphDefOptions;
}

void TF_DeleteImportGraphDefOptions(TF_ImportGraphDefOptions* opts) { delete opts; }

void TF_ImportGraphDefOptionsSetPrefix(TF_ImportGraphDefOptions* opts, const char* prefix) {
  Update(opts, [&] { opts->prefix = NameOf(prefix); });
}

void TF_ImportGraphDefOptionsSetDefaultDevice(TF_ImportGraphDefOptions* opts, const char* device) {
  Update(opts, [&] { opts->default_device = NameOf(device); });
}

void TF_ImportGraphDefOptionsSetUniquifyNames(TF_ImportGraphDefOptions* opts,
                                              unsigned char uniquify_names) {
  Update(opts, [&] { opts->uniquify_names = uniquify_names != 0; });
}

void TF_ImportGraphDefOptionsSetUniquifyPrefix(TF_ImportGraphDefOptions* opts,
                                               unsigned char uniquify_prefix) {
  Update(opts, [&] { opts->uniquify_prefix = uniquify_prefix != 0; });
}

void TF_ImportGraphDefOptionsSetValidateColocationConstraints(TF_ImportGraphDefOptions*,
                                                              unsigned char) {}

void TF_ImportGraphDefOptionsAddInputMapping(TF_ImportGraphDefOptions* opts, const char* src_name,
                                             int src_index, TF_Output dst) {
  Update(opts, [&] {
    opts->input_map[{NameOf(src_name), src_index}] = src_index == ImportOptions::kControl
                                                         ? Endpoint{&NodeOf(dst.oper), src_index}
                                                         : EndpointOf(dst);
  });
}

void TF_ImportGraphDefOptionsRemapControlDependency(TF_ImportGraphDefOptions* opts,
                                                    const char* src_name, TF_Operation* dst) {
  TF_ImportGraphDefOptionsAddInputMapping(opts, src_name, ImportOptions::kControl, {dst, 0});
}

void TF_ImportGraphDefOptionsAddControlDependency(TF_ImportGraphDefOptions* opts,
                                                  TF_Operation* oper) {
  Update(opts, [&] { opts->control_inputs.push_back(&NodeOf(oper)); });
}

void TF_ImportGraphDefOptionsAddReturnOutput(TF_ImportGraphDefOptions* opts, const char* oper_name,
                                             int index) {
  Update(opts, [&] { opts->return_outputs.emplace_back(NameOf(oper_name), index); });
}

int TF_ImportGraphDefOptionsNumReturnOutputs(const TF_ImportGraphDefOptions* opts) {
  return opts != nullptr ? static_cast<int>(opts->return_outputs.size()) : 0;
}

void TF_ImportGraphDefOptionsAddReturnOperation(TF_ImportGraphDefOptions* opts,
                                                const char* oper_name) {
  Update(opts, [&] { opts->return_nodes.push_back(NameOf(oper_name)); });
}

int TF_ImportGraphDefOptionsNumReturnOperations(const TF_ImportGraphDefOptions* opts) {
  return opts != nullptr ? static_cast<int>(opts->return_nodes.size()) : 0;
}

TF_ImportGraphDefResults* TF_GraphImportGraphDefWithResults(TF_Graph* graph,
                                                            const TF_Buffer* graph_def,
                                                            const TF_ImportGraphDefOptions* options,
                                                            TF_Status* status) {
  return Guard(status, [&] { return Import(graph, graph_def, options).release(); });
}

void TF_GraphImportGraphDefWithReturnOutputs(TF_Graph* graph, const TF_Buffer* graph_def,
                                             const TF_ImportGraphDefOptions* options,
                                             TF_Output* return_outputs, int num_return_outputs,
                                             TF_Status* status) {
  Guard(status, [&] {
    const int wanted = TF_ImportGraphDefOptionsNumReturnOutputs(options);
    Check(num_return_outputs == wanted, "the options ask for {} outputs, but there is room for {}",
          wanted, num_return_outputs);
    RequireArray(return_outputs, num_return_outputs, "return_outputs");
    std::ranges::copy(Import(graph, graph_def, options)->outputs, return_outputs);
  });
}

void TF_GraphImportGraphDef(TF_Graph* graph, const TF_Buffer* graph_def,
                            const TF_ImportGraphDefOptions* options, TF_Status* status) {
  Guard(status, [&] { Import(graph, graph_def, options); });
}

void TF_ImportGraphDefResultsReturnOutputs(TF_ImportGraphDefResults* results, int* num_outputs,
                                           TF_Output** outputs) {
  Lend(results, &TF_ImportGraphDefResults::outputs, num_outputs, outputs);
}

void TF_ImportGraphDefResultsReturnOperations(TF_ImportGraphDefResults* results, int* num_opers,
                                              TF_Operation*** opers) {
  Lend(results, &TF_ImportGraphDefResults::operations, num_opers, opers);
}

void TF_ImportGraphDefResultsMissingUnusedInputMappings(TF_ImportGraphDefResults* results,
                                                        int* num_missing_unused_input_mappings,
                                                        const char*** src_names,
                                                        int** src_indexes) {
  Lend(results, &TF_ImportGraphDefResults::missing_names, num_missing_unused_input_mappings,
       src_names);
  Lend(results, &TF_ImportGraphDefResults::missing_indexes, nullptr, src_indexes);
}

void TF_DeleteImportGraphDefResults(TF_ImportGraphDefResults* results) { delete results; }
