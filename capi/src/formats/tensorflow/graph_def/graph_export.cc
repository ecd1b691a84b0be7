#include <algorithm>

#include "formats/tensorflow/attr_proto.h"
#include "formats/tensorflow/functions/stored_gradients.h"
#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/node_import.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"

namespace capstan {
namespace {

// TensorFlow's own oldest reader for graphs that have functions.
constexpr int kMinConsumer = 12;

proto::NodeDef StoredNode(const Op& unsupported) {
  proto::NodeDef node;
  ParseMessage(unsupported.attr<std::string>("node_def"), node);
  return node;
}

void WriteHandleData(const TensorType& type, proto::NodeDef* out) {
  if (!type.handle) return;
  std::vector<DType> dtypes;
  std::vector<Shape> shapes;
  for (const TensorType& held : type.handle->types) {
    dtypes.push_back(held.dtype);
    shapes.push_back(held.shape);
  }
  ToProto(dtypes, &AddEntry(out->mutable_attr(), "_handle_dtypes"));
  ToProto(shapes, &AddEntry(out->mutable_attr(), "_handle_shapes"));
}

// So that whoever imports the graph guards the same feeds, also where a shape was set by hand.
void WriteWhatGradientsAssume(const DefGraph& graph, const Node& node, proto::NodeDef* out) {
  if (graph.IsGradient(node) && FindEntry(out->attr(), kIsGradientAttr) == nullptr) {
    AddEntry(out->mutable_attr(), kIsGradientAttr).set_b(true);
  }
  std::vector<Shape> shapes;
  for (const Tensor& output : graph.OutputsOf(graph.Latest(node))) shapes.push_back(output.shape());
  for (int i = 0; i < node.num_outputs; ++i) shapes[i] = graph.TensorOf({&node, i}).shape();
  if (!shapes.empty() && FindEntry(out->attr(), "_output_shapes") == nullptr) {
    ToProto(shapes, &AddEntry(out->mutable_attr(), "_output_shapes"));
  }
}

}  // namespace

Attrs VisibleAttrs(const Node& node) {
  const Node& latest = node.graph->Latest(node);
  const Op& op = *latest.op;
  if (op.name() == kUnsupportedOp) {
    proto::NodeDef stored = StoredNode(op);
    stored.clear_op();  // Then an attr that we cannot read is left out, and is no error.
    FillBudget budget;
    return ReadAttrs(stored, budget);
  }
  Attrs attrs =
      OpTypeOf(op) != op.name() ? op.extra_attrs() : op.AllAttrs(node.graph->InputsOf(latest));
  const std::vector<std::string>* back_edges = BackEdgesOf(op);
  for (Attr& attr : attrs) {
    if (back_edges != nullptr && attr.name == "N") attr.value = int64_t{std::ssize(*back_edges)};
  }
  std::erase_if(attrs, [](const Attr& attr) { return attr.name.starts_with(kPrivateAttrPrefix); });
  return attrs;
}

void ExportNode(const Node& node, FunctionExporter& functions, proto::NodeDef* out) {
  const Graph& graph = *node.graph;
  const Node& latest = graph.Latest(node);
  const Op& op = *latest.op;
  if (op.name() == kUnsupportedOp) {
    *out = StoredNode(op);
  } else if (OpTypeOf(op) != op.name() || BackEdgesOf(op) != nullptr) {
    out->set_op(OpTypeOf(op));
    for (const Attr& attr : VisibleAttrs(node)) {
      ToProto(attr.value, &AddEntry(out->mutable_attr(), attr.name));
    }
  } else {
    AtNode(node.name,
           [&] { functions.WriteOp(op, graph.InputsOf(latest), graph.OutputsOf(latest), out); });
  }
  if (op.name() == "Placeholder") WriteHandleData(graph.TensorOf({&node, 0}).type(), out);
  // A GraphDef cannot hold the host's code, but its reader must not fall back on Identity's rule.
  if (op.name() == "IdentityN" && op.gradient_override() != nullptr &&
      FindEntry(out->attr(), kGradientTypeAttr) == nullptr) {
    AddEntry(out->mutable_attr(), kGradientTypeAttr).set_s("CustomGradient-" + node.name);
  }
  out->set_name(node.name);
  out->set_device(latest.device);
  for (const Endpoint input : InputsWithBackEdges(node)) {
    const std::string& source = graph.Original(*input.node).name;
    out->add_input(input.index == 0 ? source : fmt::format("{}:{}", source, input.index));
  }
  for (const Node* control : latest.control_inputs) {
    out->add_input("^" + graph.Original(*control).name);
  }
}

void ExportGraph(const DefGraph& graph, proto::GraphDef* out) {
  const int count = graph.num_nodes();
  graph.library()->ToProto(out->mutable_library());
  FunctionExporter functions(*out->mutable_library(), graph.library().get());
  bool has_gradients = false;
  for (int id = 0; id < count; ++id) has_gradients |= graph.IsGradient(graph.node(id));
  for (int id = 0; id < count; ++id) {
    const Node& node = graph.node(id);
    if (!graph.IsVisible(node)) continue;
    proto::NodeDef* written = out->add_node();
    ExportNode(node, functions, written);
    if (has_gradients) WriteWhatGradientsAssume(graph, node, written);
  }
  out->mutable_versions()->set_producer(kGraphDefVersion);
  if (out->library().function_size() > 0) out->mutable_versions()->set_min_consumer(kMinConsumer);
}

}  // namespace capstan
