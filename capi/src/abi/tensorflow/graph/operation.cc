#include <algorithm>

#include "abi/tensorflow/attr_values.h"
#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// What TensorFlow adds to a dtype's number for a reference to it.
constexpr int kRefOffset = 100;

const Node& LatestOf(const TF_Operation* oper) {
  const Node& node = NodeOf(oper);
  return node.graph->Latest(node);
}

TF_DataType TypeOf(Endpoint output, bool is_ref) {
  const int code = static_cast<int>(output.node->graph->TensorOf(output).dtype());
  return static_cast<TF_DataType>(is_ref ? code + kRefOffset : code);
}

Endpoint SourceOf(TF_Input input) {
  const Node& latest = LatestOf(input.oper);
  if (BackEdgesOf(*latest.op) == nullptr) return latest.inputs.at(input.index);
  return InputsWithBackEdges(NodeOf(input.oper)).at(input.index);
}

int ListLength(const TF_Operation* oper, const char* name, bool is_input) {
  const Node& node = LatestOf(oper);
  const std::string_view wanted = RequireText(name, "the argument's name");
  if (const auto function = DefGraph::Of(node).library()->Find(OpTypeOf(*node.op))) {
    const proto::OpDef& signature = function->signature();
    for (const auto& arg : is_input ? signature.input_arg() : signature.output_arg()) {
      if (arg.name() == wanted) return 1;
    }
  }
  for (const ArgDef& arg : is_input ? node.op->def().inputs : node.op->def().outputs) {
    if (arg.name != wanted) continue;
    return node.op->LengthOf(arg, static_cast<int>(InputsWithBackEdges(NodeOf(oper)).size()));
  }
  Fail(Code::kInvalidArgument, "node '{}' has no {} named '{}'", NodeOf(oper).name,
       is_input ? "input" : "output", wanted);
}

// Writes as many as fit, and returns how many there are.
template <typename Item, typename Out, typename Convert>
int Fill(const std::vector<Item>& items, Out* out, int room, const Convert& convert) {
  const int count = static_cast<int>(items.size());
  for (int i = 0; out != nullptr && i < std::min(count, room); ++i) out[i] = convert(items[i]);
  return count;
}

}  // namespace

const char* TF_OperationName(TF_Operation* oper) {
  return oper != nullptr ? NodeOf(oper).name.c_str() : "";
}

const char* TF_OperationOpType(TF_Operation* oper) {
  return oper != nullptr ? OpTypeOf(*LatestOf(oper).op).c_str() : "";
}

const char* TF_OperationDevice(TF_Operation* oper) {
  return oper != nullptr ? NodeOf(oper).device.c_str() : "";
}

void TF_OperationToNodeDef(TF_Operation* oper, TF_Buffer* output_node_def, TF_Status* status) {
  Guard(status, [&] {
    const Node& node = NodeOf(oper);
    proto::FunctionDefLibrary callees;
    FunctionExporter functions(callees, DefGraph::Of(node).library().get());
    proto::NodeDef def;
    ExportNode(node, functions, &def);
    FillBuffer(output_node_def, Serialize(def));
  });
}

int TF_OperationNumOutputs(TF_Operation* oper) {
  return oper != nullptr ? LatestOf(oper).num_outputs : 0;
}

TF_DataType TF_OperationOutputType(TF_Output oper_out) {
  return Guard(nullptr, [&] { return TypeOf(EndpointOf(oper_out), IsRef(EndpointOf(oper_out))); });
}

int TF_OperationNumInputs(TF_Operation* oper) {
  return Guard(nullptr, [&] { return static_cast<int>(InputsWithBackEdges(NodeOf(oper)).size()); });
}

TF_DataType TF_OperationInputType(TF_Input oper_in) {
  return Guard(nullptr, [&] {
    const Endpoint source = SourceOf(oper_in);
    // An op that takes references has no other list.
    const std::vector<ArgDef>& args = LatestOf(oper_in.oper).op->def().inputs;
    return TypeOf(source, args[std::min<size_t>(oper_in.index, args.size() - 1)].is_ref);
  });
}

TF_Output TF_OperationInput(TF_Input oper_in) {
  TF_Output output = {nullptr, -1};
  Guard(nullptr, [&] { output = ToOutput(SourceOf(oper_in)); });
  return output;
}

void TF_OperationAllInputs(TF_Operation* oper, TF_Output* inputs, int max_inputs) {
  Guard(nullptr, [&] { Fill(InputsWithBackEdges(NodeOf(oper)), inputs, max_inputs, ToOutput); });
}

int TF_OperationInputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  int length = -1;
  Guard(status, [&] { length = ListLength(oper, arg_name, true); });
  return length;
}

int TF_OperationOutputListLength(TF_Operation* oper, const char* arg_name, TF_Status* status) {
  int length = -1;
  Guard(status, [&] { length = ListLength(oper, arg_name, false); });
  return length;
}

int TF_OperationOutputNumConsumers(TF_Output oper_out) {
  return TF_OperationOutputConsumers(oper_out, nullptr, 0);
}

int TF_OperationOutputConsumers(TF_Output oper_out, TF_Input* consumers, int max_consumers) {
  return Guard(nullptr, [&] {
    const Endpoint output = EndpointOf(oper_out);
    return Fill(DefGraph::Of(*output.node).ConsumersOf(output), consumers, max_consumers,
                [](Endpoint use) { return TF_Input{ToOperation(use.node), use.index}; });
  });
}

int TF_OperationNumControlInputs(TF_Operation* oper) {
  return TF_OperationGetControlInputs(oper, nullptr, 0);
}

int TF_OperationGetControlInputs(TF_Operation* oper, TF_Operation** control_inputs,
                                 int max_control_inputs) {
  return Guard(nullptr, [&] {
    return Fill(NodeOf(oper).control_inputs, control_inputs, max_control_inputs, ToOperation);
  });
}

int TF_OperationNumControlOutputs(TF_Operation* oper) {
  return TF_OperationGetControlOutputs(oper, nullptr, 0);
}

int TF_OperationGetControlOutputs(TF_Operation* oper, TF_Operation** control_outputs,
                                  int max_control_outputs) {
  return Guard(nullptr, [&] {
    const Node& node = NodeOf(oper);
    return Fill(DefGraph::Of(node).ConsumersOf({&node, -1}), control_outputs, max_control_outputs,
                [](Endpoint use) { return ToOperation(use.node); });
  });
}

void TF_SetAttr(TF_Graph* graph, TF_Operation* op, const char* attr_name,
                TF_Buffer* attr_value_proto, TF_Status* status) {
  Guard(status, [&] {
    const Node& node = NodeOf(Require(graph, "the graph"), op);
    const std::string name(RequireText(attr_name, "the attr's name"));
    Check(!name.starts_with(kPrivateAttrPrefix), "the attr name {} is reserved", name);
    const std::string_view bytes = RequireBytes(attr_value_proto, "the AttrValue");
    graph->SetAttr(node, {name, ParseAttr(bytes.data(), bytes.size())});
  });
}
