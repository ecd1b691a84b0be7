#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "abi/tensorflow/graph/graph_handles.h"
#include "abi/tensors.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/op_def_proto.h"
#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

Tensor TensorOf(const TF_Graph* graph, TF_Output output) {
  return Require(graph, "the graph").TensorOf(EndpointOf(output));
}

// Absent if the value depends on a feed or on state.
Tensor EvaluateConstant(const TF_Graph& graph, Endpoint output) {
  if (const Tensor whole = graph.TensorOf(output); whole.Known() != nullptr) return *whole.Known();
  FunctionSpec spec{"constant", {}, {output}};
  Tensors known;
  std::unordered_set<uint64_t> seen;
  std::vector<const Node*> pending = {output.node};
  while (!pending.empty()) {
    const Node& node = graph.Latest(*pending.back());
    pending.pop_back();
    const OpDef& def = node.op->def();
    // The internal ops are placeholders, references, control flow and calls.
    if (def.stateful || def.internal || !node.control_inputs.empty()) return {};
    for (const Endpoint input : node.inputs) {
      const Tensor tensor = graph.TensorOf(input);
      if (!seen.insert(tensor.id()).second) continue;
      if (tensor.Known() == nullptr) {
        pending.push_back(input.node);
      } else {
        spec.arguments.push_back(input);
        known.push_back(*tensor.Known());
      }
    }
  }
  return New<Function>(graph, std::move(spec))->Run(EmptyFrame(), Context::Default(), known)[0];
}

}  // namespace

TF_Buffer* TF_GetAllOpList() {
  return Guard(nullptr, [] {
    proto::OpList list;
    for (const OpDef* def : AllOps()) {
      if (!def->name.starts_with('_')) ToProto(*def, list.add_op());
    }
    return ToBuffer(Serialize(list));
  });
}

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&] {
    proto::TensorProto message;
    ParseMessage(RequireBytes(from, "the TensorProto"), message);
    FillBudget budget;
    Require(to, "the tensor").tensor = FromProto(message, budget);
  });
}

TF_Graph* TF_NewGraph() {
  return Guard(nullptr, [] { return New<TF_Graph>().Detach(); });
}

void TF_DeleteGraph(TF_Graph* graph) {
  if (graph == nullptr) return;
  graph->ClearGradients();  // A payload may hold a session, which holds the graph.
  graph->Release();
}

TF_Operation* TF_GraphOperationByName(TF_Graph* graph, const char* oper_name) {
  return Guard(nullptr, [&] {
    return ToOperation(Require(graph, "the graph").Find(&Require(oper_name, "the name")));
  });
}

TF_Operation* TF_GraphNextOperation(TF_Graph* graph, size_t* pos) {
  if (graph == nullptr || pos == nullptr) return nullptr;
  // Only the low half is touched, because TensorFlow.NET passes a 32-bit counter.
  uint32_t next = 0;
  std::memcpy(&next, pos, sizeof(next));
  while (std::cmp_less(next, graph->num_nodes())) {
    const Node& node = graph->node(static_cast<int>(next++));
    std::memcpy(pos, &next, sizeof(next));
    if (graph->IsVisible(node)) return ToOperation(&node);
  }
  return nullptr;
}

void TF_GraphToGraphDef(TF_Graph* graph, TF_Buffer* output_graph_def, TF_Status* status) {
  Guard(status, [&] {
    proto::GraphDef def;
    ExportGraph(Require(graph, "the graph"), &def);
    FillBuffer(output_graph_def, Serialize(def));
  });
}

void TF_GraphGetOpDef(TF_Graph* graph, const char* op_name, TF_Buffer* output_op_def,
                      TF_Status* status) {
  Guard(status, [&] {
    proto::OpDef def;
    if (const auto function =
            Require(graph, "the graph").library()->Find(&Require(op_name, "the name"))) {
      def = function->signature();
    } else {
      ToProto(GetOp(op_name), &def);
    }
    FillBuffer(output_op_def, Serialize(def));
  });
}

void TF_GraphVersions(TF_Graph* graph, TF_Buffer* output_version_def, TF_Status* status) {
  Guard(status, [&] {
    Require(graph, "the graph");
    proto::VersionDef versions;
    versions.set_producer(kGraphDefVersion);
    FillBuffer(output_version_def, Serialize(versions));
  });
}

void TF_GraphSetTensorShape(TF_Graph* graph, TF_Output output, const int64_t* dims, int num_dims,
                            TF_Status* status) {
  Guard(status, [&] {
    const DType dtype = TensorOf(graph, output).dtype();
    graph->Refine(EndpointOf(output), {dtype, PartialShape(dims, num_dims)});
  });
}

int TF_GraphGetTensorNumDims(TF_Graph* graph, TF_Output output, TF_Status* status) {
  int rank = -1;
  Guard(status, [&] { rank = TensorOf(graph, output).rank(); });
  return rank;
}

void TF_GraphGetTensorShape(TF_Graph* graph, TF_Output output, int64_t* dims, int num_dims,
                            TF_Status* status) {
  Guard(status, [&] {
    const Tensor tensor = TensorOf(graph, output);
    Check(num_dims == tensor.rank(), "'{}' is {}, so it does not have {} dimensions",
          tensor.symbol()->name, tensor, num_dims);
    if (num_dims > 0) std::ranges::copy(tensor.shape().dims(), &Require(dims, "dims"));
  });
}

TF_Buffer* TF_GetHandleShapeAndType(TF_Graph* graph, TF_Output output) {
  return Guard(nullptr, [&] {
    proto::HandleData data;
    HandleDataToProto(TensorOf(graph, output).type(), &data);
    return ToBuffer(Serialize(data));
  });
}

void TF_SetHandleShapeAndType(TF_Graph* graph, TF_Output output, const void* proto,
                              size_t proto_len, TF_Status* status) {
  Guard(status, [&] {
    const DType dtype = TensorOf(graph, output).dtype();
    proto::HandleData data;
    ParseMessage(RequireBytes(proto, proto_len, "the HandleData"), data);
    data.set_is_set(true);
    graph->Refine(EndpointOf(output), {dtype, Shape::Unknown(), FromProto(data)});
  });
}

// Returns a whole int under the declared name, because TensorFlow.NET reads four bytes.
extern "C" TF_CAPI_EXPORT int TryEvaluateConstant(TF_Graph* graph, TF_Output output,
                                                  TF_Tensor** result, TF_Status* status)
    CAPSTAN_EXPORTED_AS(TF_TryEvaluateConstant);

int TryEvaluateConstant(TF_Graph* graph, TF_Output output, TF_Tensor** result, TF_Status* status) {
  return Guard(status, [&] {
    Require(result, "result") = nullptr;
    const Tensor value = EvaluateConstant(Require(graph, "the graph"), EndpointOf(output));
    if (value) *result = ToTfTensor(value.Clone());
    return value ? 1 : 0;
  });
}
