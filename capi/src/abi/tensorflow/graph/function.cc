#include <algorithm>
#include <unordered_set>

#include "abi/tensorflow/eager/eager_op.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/nodes.h"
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

std::vector<std::string> NamesOf(const std::vector<Endpoint>& outputs, const char* const* given) {
  std::vector<std::string> names(outputs.size());
  std::unordered_set<std::string> seen;
  for (size_t i = 0; i < outputs.size(); ++i) {
    names[i] = given != nullptr ? RequireText(given[i], "a name") : outputs[i].node->name;
    Check(given == nullptr || seen.insert(names[i]).second, "two outputs are named '{}'", names[i]);
  }
  return names;
}

// `num_opers` of -1 stands for all but the arguments' nodes.
std::vector<const Node*> BodyNodes(const TF_Graph& graph, int num_opers,
                                   const TF_Operation* const* opers, const FunctionSpec& spec) {
  if (num_opers != -1) return NodesOf(graph, opers, num_opers, "opers");
  std::unordered_set<const Node*> arguments;
  for (const Endpoint argument : spec.arguments) arguments.insert(argument.node);
  std::vector<const Node*> nodes;
  for (int id = 0, count = graph.num_nodes(); id < count; ++id) {
    const Node& node = graph.node(id);
    if (graph.IsVisible(node) && !arguments.contains(&node)) nodes.push_back(&node);
  }
  return nodes;
}

Ref<const Function> FunctionOf(const TF_Graph& graph, const std::vector<const Node*>& body,
                               FunctionSpec spec) {
  std::unordered_set<std::string_view> allowed;
  for (const Node* node : body) {
    allowed.insert(node->name);
    if (node->op->def().stateful) spec.targets.push_back(node);
  }
  Ref<const Function> function = New<Function>(graph, std::move(spec));
  for (const Function::Instruction& instruction : function->instructions()) {
    Check(allowed.contains(instruction.name),
          "the function needs node '{}', which is neither in its body nor an input",
          instruction.name);
    const bool is_portable = instruction.op->name() != kUnsupportedOp &&
                             BackEdgesOf(*instruction.op) == nullptr &&
                             std::ranges::none_of(instruction.op->def().outputs, &ArgDef::is_ref);
    if (is_portable) continue;
    Fail(Code::kUnimplemented, "node '{}': {} cannot be put in a function", instruction.name,
         OpTypeOf(*instruction.op));
  }
  return function;
}

std::unique_ptr<TF_Function> Export(const Ref<const Function>& function,
                                    const FunctionLibrary& library) {
  auto exported = std::make_unique<TF_Function>();
  FunctionExporter(exported->helpers, &library).Add(function);
  // A function is written after those that it calls.
  auto& all = *exported->helpers.mutable_function();
  exported->def = std::move(all[all.size() - 1]);
  all.RemoveLast();
  exported->def.mutable_signature()->set_name(function->name());
  return exported;
}

void NameControlOutputs(proto::FunctionDef& def, const std::vector<const Node*>& nodes,
                        const char* const* names) {
  for (size_t i = 0; names != nullptr && i < nodes.size(); ++i) {
    for (int k = 0; k < def.control_ret_size(); ++k) {
      if (def.control_ret(k).value() != nodes[i]->name) continue;
      def.mutable_control_ret(k)->set_key(&Require(names[i], "a name"));
      def.mutable_signature()->set_control_output(k, names[i]);
    }
  }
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
    const std::vector<const Node*> controls =
        NodesOf(graph, control_outputs, ncontrol_outputs, "control_outputs");
    FunctionSpec spec{&Require(fn_name, "the name"), EndpointsOf(inputs, ninputs, "inputs"),
                      EndpointsOf(outputs, noutputs, "outputs"), controls};
    spec.argument_names = NamesOf(spec.arguments, nullptr);
    spec.result_names = NamesOf(spec.results, output_names);
    const std::vector<const Node*> body = BodyNodes(graph, num_opers, opers, spec);
    auto function = Export(FunctionOf(graph, body, std::move(spec)), *graph.library());
    NameControlOutputs(function->def, controls, control_output_names);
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
