#include <algorithm>

#include "abi/tensorflow/eager/eager_op.h"
#include "abi/tensorflow/graph/function_body.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/message.h"
#include "tensorflow/c/eager/c_api.h"

using namespace capstan;
using namespace capstan::abi;

struct TF_Function {
  proto::FunctionDef def;
  // The functions that the library made for it, such as the bodies of its loops' gradients.
  proto::FunctionDefLibrary helpers = {};
};

namespace {

void AddTo(FunctionLibrary& library, const TF_Function& function) {
  proto::FunctionDefLibrary all = function.helpers;
  *all.add_function() = function.def;
  library.Register(function.def.signature().name(), all);
}

proto::FunctionDef ParseFunction(const void* proto, size_t length) {
  proto::FunctionDef def;
  ParseMessage(RequireBytes(proto, length, "the FunctionDef"), def);
  Check(!def.signature().name().empty(), "the FunctionDef has no name");
  return def;
}

// Empty if none are given.
std::vector<std::string> NamesOf(const char* const* given, size_t count) {
  std::vector<std::string> names(given != nullptr ? count : 0);
  for (size_t i = 0; i < names.size(); ++i) names[i] = RequireText(given[i], "a name");
  return names;
}

// `num_opers` of -1 stands for the whole graph.
std::vector<const Node*> BodyNodes(const TF_Graph& graph, int num_opers,
                                   const TF_Operation* const* opers) {
  if (num_opers != -1) return NodesOf(graph, opers, num_opers, "opers");
  std::vector<const Node*> nodes;
  for (int id = 0, count = graph.num_nodes(); id < count; ++id) {
    if (graph.IsVisible(graph.node(id))) nodes.push_back(&graph.node(id));
  }
  return nodes;
}

}  // namespace

TF_Function* TF_GraphToFunctionWithControlOutputs(
    const TF_Graph* fn_body, const char* fn_name, unsigned char append_hash_to_fn_name,
    int num_opers, const TF_Operation* const* opers, int ninputs, const TF_Output* inputs,
    int noutputs, const TF_Output* outputs, const char* const* output_names, int ncontrol_outputs,
    const TF_Operation* const* control_outputs, const char* const* control_output_names,
    const TF_FunctionOptions*, const char* description, TF_Status* status) {
  return Guard(status, [&] {
    const TF_Graph& graph = Require(fn_body, "the graph");
    const GraphPart part{BodyNodes(graph, num_opers, opers),
                         EndpointsOf(inputs, ninputs, "inputs"),
                         EndpointsOf(outputs, noutputs, "outputs"),
                         NodesOf(graph, control_outputs, ncontrol_outputs, "control_outputs"),
                         NamesOf(output_names, noutputs),
                         NamesOf(control_output_names, ncontrol_outputs)};
    auto function = std::make_unique<TF_Function>();
    function->def = ToFunctionDef(graph, &Require(fn_name, "the name"), part, function->helpers);
    proto::OpDef& signature = *function->def.mutable_signature();
    if (append_hash_to_fn_name != 0) {
      const uint64_t hash = AttrName(Serialize(function->def)).hash();
      signature.set_name(fmt::format("{}_{:016x}", fn_name, hash));
    }
    if (description != nullptr) signature.set_description(description);
    return function.release();
  });
}

TF_Function* TF_GraphToFunction(const TF_Graph* fn_body, const char* fn_name,
                                unsigned char append_hash_to_fn_name, int num_opers,
                                const TF_Operation* const* opers, int ninputs,
                                const TF_Output* inputs, int noutputs, const TF_Output* outputs,
                                const char* const* output_names, const TF_FunctionOptions* opts,
                                const char* description, TF_Status* status) {
  return TF_GraphToFunctionWithControlOutputs(
      fn_body, fn_name, append_hash_to_fn_name, num_opers, opers, ninputs, inputs, noutputs,
      outputs, output_names, 0, nullptr, nullptr, opts, description, status);
}

TF_Function* TF_FunctionImportFunctionDef(const void* proto, size_t proto_len, TF_Status* status) {
  return Guard(status, [&] { return new TF_Function{ParseFunction(proto, proto_len)}; });
}

void TF_FunctionToFunctionDef(TF_Function* func, TF_Buffer* output_func_def, TF_Status* status) {
  Guard(status, [&] { FillBuffer(output_func_def, Serialize(Require(func, "the function").def)); });
}

const char* TF_FunctionName(TF_Function* func) {
  return func != nullptr ? func->def.signature().name().c_str() : "";
}

void TF_FunctionSetAttrValueProto(TF_Function* func, const char* attr_name, const void* proto,
                                  size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    auto& attrs = *Require(func, "the function").def.mutable_attr();
    const std::string name(RequireText(attr_name, "the attr's name"));
    proto::AttrValue value;
    ParseMessage(RequireBytes(proto, proto_len, "the AttrValue"), value);
    EraseEntry(&attrs, name);
    AddEntry(&attrs, name) = std::move(value);
  });
}

void TF_FunctionGetAttrValueProto(TF_Function* func, const char* attr_name,
                                  TF_Buffer* output_attr_value, TF_Status* status) {
  Guard(status, [&] {
    const proto::AttrValue* value = FindEntry(Require(func, "the function").def.attr(),
                                              RequireText(attr_name, "the attr's name"));
    Check(value != nullptr, "Function '{}' has no attr named '{}'.", TF_FunctionName(func),
          attr_name);
    FillBuffer(output_attr_value, Serialize(*value));
  });
}

void TF_DeleteFunction(TF_Function* func) { delete func; }

void TF_GraphCopyFunction(TF_Graph* g, const TF_Function* func, const TF_Function* grad,
                          TF_Status* status) {
  Guard(status, [&] {
    FunctionLibrary& library = *Require(g, "the graph").library();
    AddTo(library, Require(func, "the function"));
    if (grad == nullptr) return;
    AddTo(library, *grad);
    library.SetGradient(func->def.signature().name(), grad->def.signature().name());
  });
}

int TF_GraphNumFunctions(TF_Graph* g) {
  return Guard(nullptr,
               [&] { return static_cast<int>(Require(g, "the graph").library()->Names().size()); });
}

int TF_GraphGetFunctions(TF_Graph* g, TF_Function** funcs, int max_func, TF_Status* status) {
  return Guard(status, [&] {
    const FunctionLibrary& library = *Require(g, "the graph").library();
    const std::vector<std::string> names = library.Names();
    const size_t count = std::min(names.size(), RequireArray(funcs, max_func, "funcs").size());
    std::vector<std::unique_ptr<TF_Function>> copies(count);
    for (size_t i = 0; i < count; ++i) {
      copies[i] = std::make_unique<TF_Function>(TF_Function{*library.Find(names[i])});
    }
    for (size_t i = 0; i < count; ++i) funcs[i] = copies[i].release();
    return static_cast<int>(count);
  });
}

void TFE_ContextAddFunctionDef(TFE_Context* ctx, const char* serialized_function_def, size_t size,
                               TF_Status* status) {
  Guard(status, [&] {
    AddTo(*Require(ctx, "the context").library, {ParseFunction(serialized_function_def, size)});
  });
}

void TFE_ContextAddFunction(TFE_Context* ctx, TF_Function* function, TF_Status* status) {
  Guard(status,
        [&] { AddTo(*Require(ctx, "the context").library, Require(function, "the function")); });
}

void TFE_ContextRemoveFunction(TFE_Context* ctx, const char* name, TF_Status* status) {
  Guard(status, [&] {
    const bool removed = Require(ctx, "the context").library->Remove(&Require(name, "the name"));
    Check(removed, "the context has no function named '{}'", name);
  });
}

// Returns a whole int under the declared name, because TensorFlow.NET reads four bytes.
extern "C" TF_CAPI_EXPORT int ContextHasFunction(TFE_Context* ctx, const char* name)
    CAPSTAN_EXPORTED_AS(TFE_ContextHasFunction);

int ContextHasFunction(TFE_Context* ctx, const char* name) {
  return Guard(nullptr, [&] {
    return Require(ctx, "the context").library->Find(&Require(name, "the name")) ? 1 : 0;
  });
}
