#include "formats/tensorflow/graph_def/def_graph.h"

#include <algorithm>
#include <charconv>

#include "formats/tensorflow/functions/stored_gradients.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/graph_def/op_def_proto.h"
#include "graph/calls.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

// Nodes that were added since rely on the outputs' types and values.
// A call may gain some, as when a client makes it save values for its gradient.
void RequireSameOutputs(const Graph& graph, const Node& node, const Op& changed) {
  std::vector<TensorType> types = InferTypes(changed, graph.InputsOf(node));
  const Tensors outputs = graph.OutputsOf(node);
  const bool is_call = CallKindOf(changed) == CallKind::kCall;
  if (is_call && types.size() > outputs.size()) types.resize(outputs.size());
  const auto keeps = [&](const TensorType& type, const Tensor& output) {
    const Shape& shape = output.shape();
    return type.dtype == output.dtype() && output.Known() == nullptr &&
           (is_call ? shape.IsCompatibleWith(type.shape) : shape.Covers(type.shape));
  };
  if (std::ranges::equal(types, outputs, keeps)) return;
  Fail(Code::kUnimplemented,
       "an attr cannot change a finished node's constant value, or its outputs' types or number");
}

template <typename Map, typename Key>
void SwapEntry(Map& map, const Key& key, Ref<const GradientOverride>& gradient) {
  std::swap(map[key], gradient);
  if (!map[key]) map.erase(key);
}

}  // namespace

std::pair<std::string_view, int> SplitOutputName(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  int index = -1;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data() + colon + 1, end, index).ptr == end;
  Check(is_number && index >= 0, "'{}' is not the name of a node's output", name);
  return {name.substr(0, colon), index};
}

void CheckNode(const NodeSpec& spec) {
  const std::vector<ArgDef>& args = spec.op->def().inputs;
  if (std::ranges::none_of(args, &ArgDef::is_ref)) return;
  AtNode(spec.name, [&] {
    const std::vector<ArgPlace> places = ArgPlaces(*spec.op, args, spec.inputs.size());
    for (size_t i = 0; i < std::min(places.size(), spec.inputs.size()); ++i) {
      const Node& source = *spec.inputs[i].node;
      Check(!places[i].arg->is_ref || IsRef(spec.inputs[i]) || source.op->name() == kUnsupportedOp,
            "{}: input {} must be a reference to a variable, and '{}' is not one", spec.op->name(),
            places[i].arg->name, source.name);
    }
  });
}

Endpoint DefGraph::OutputNamed(std::string_view name) const {
  const auto [node_name, index] = SplitOutputName(name);
  const Node* node = Find(std::string(node_name));
  if (node == nullptr) Fail(Code::kNotFound, "the graph has no node named '{}'", node_name);
  return {node, index};
}

void DefGraph::UpdateIndex() const {
  for (const int count = num_nodes(); num_indexed_ < count; ++num_indexed_) {
    const Node& added = node(num_indexed_);
    const int id = Original(added).id;
    const std::vector<std::string>* back_edges = BackEdgesOf(*added.op);
    if (back_edges != nullptr) loop_merges_.push_back(&Original(added));
    names_.insert(added.name);
    for (int i = 0; back_edges == nullptr && i < std::ssize(added.inputs); ++i) {
      edges_.insert({{Original(*added.inputs[i].node).id, added.inputs[i].index}, {id, i}});
    }
    for (const Node* control : added.control_inputs) {
      edges_.insert({{Original(*control).id, -1}, {id, -1}});
    }
  }
  // A Merge waits here until all of its NextIterations are there.
  std::erase_if(loop_merges_, [&](const Node* merge) {
    const std::vector<Endpoint> inputs = InputsWithBackEdges(*merge);
    if (inputs.size() != BackEdgesOf(*merge->op)->size()) return false;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      edges_.insert({{inputs[i].node->id, inputs[i].index}, {merge->id, i}});
    }
    return true;
  });
}

bool DefGraph::UsesScope(const std::string& scope) const {
  const std::lock_guard lock(index_mutex_);
  UpdateIndex();
  const std::string prefix = scope + "/";
  const auto next = names_.lower_bound(prefix);
  return names_.contains(scope) || (next != names_.end() && next->starts_with(prefix));
}

std::string DefGraph::UnusedScope(const std::string& scope) const {
  std::string unused = scope;
  for (int suffix = 1; UsesScope(unused); ++suffix) unused = fmt::format("{}_{}", scope, suffix);
  return unused;
}

std::vector<Endpoint> DefGraph::ConsumersOf(Endpoint output) const {
  const std::lock_guard lock(index_mutex_);
  UpdateIndex();
  const Place from(Original(*output.node).id, output.index);
  std::vector<Endpoint> consumers;
  for (auto edge = edges_.lower_bound({from, {0, -1}}); edge != edges_.end() && edge->first == from;
       ++edge) {
    const Node& consumer = node(edge->second.first);
    if (IsVisible(consumer)) consumers.push_back({&consumer, edge->second.second});
  }
  return consumers;
}

void DefGraph::SetAttr(const Node& node, Attr attr) {
  const Node& latest = Latest(node);
  const bool is_declared = latest.op->def().IndexOf(AttrName(attr.name)) >= 0;
  Attrs attrs = GivenAttrs(*latest.op);
  // Clients set Tout next, but the node must be whole in between.
  if (CallKindOf(*latest.op) == CallKind::kCall && attr.value.kind() == AttrKind::kFunction &&
      attr.name == "f") {
    const auto callee =
        AtNode(node.name, [&] { return library_->Get(attr.value.get<FunctionRef>().name); });
    attrs.insert(attrs.begin(), {"Tout", callee->ResultDTypes()});
  }
  attrs.insert(attrs.begin(), std::move(attr));
  NodeSpec spec = latest;
  AtNode(node.name, [&] {
    spec.op = library_->PrepareOp(latest.op->name(), std::move(attrs),
                                  FunctionLibrary::OnFailure::kDeferIfUnsupported);
    if (is_declared) RequireSameOutputs(*this, latest, *spec.op);
  });
  spec.name = node.name + "/_changed";
  Replace(latest, AddUnique(std::move(spec)));
}

bool DefGraph::KnowsOpType(const std::string& op_type) const {
  if (FindOp(op_type) != nullptr || IsTensorFlowOp(op_type) || library_->Find(op_type) != nullptr ||
      library_->FindSavedGradient(op_type)) {
    return true;
  }
  for (int i = 0; i < num_nodes(); ++i) {
    const AttrValue* renamed = FindAttr(node(i).op->extra_attrs(), kGradientTypeAttr);
    if (renamed != nullptr && renamed->get<std::string>() == op_type) return true;
  }
  return false;
}

// In these three, the old gradient is released after the lock, since that may call the host.
void DefGraph::SetGradient(const std::string& op_type, Ref<const GradientOverride> gradient) {
  if (!KnowsOpType(op_type)) {
    Fail(Code::kNotFound, "there is no op named '{}', and the graph has no such function or {}",
         op_type, kGradientTypeAttr);
  }
  const std::lock_guard lock(gradients_mutex_);
  SwapEntry(gradients_by_type_, op_type, gradient);
}

void DefGraph::SetGradient(const Node& node, Ref<const GradientOverride> gradient) {
  const std::lock_guard lock(gradients_mutex_);
  SwapEntry(gradients_by_node_, &node, gradient);
}

void DefGraph::ClearGradients() {
  decltype(gradients_by_type_) by_type;
  decltype(gradients_by_node_) by_node;
  const std::lock_guard lock(gradients_mutex_);
  by_type.swap(gradients_by_type_);
  by_node.swap(gradients_by_node_);
}

void DefGraph::MarkAsGradients(int first_node, int end) {
  const std::lock_guard lock(gradients_mutex_);
  is_gradient_.resize(std::max<size_t>(is_gradient_.size(), end));
  std::fill(is_gradient_.begin() + first_node, is_gradient_.begin() + end, true);
}

bool DefGraph::IsGradient(const Node& node) const {
  if (FindAttr(node.op->extra_attrs(), kIsGradientAttr) != nullptr) return true;
  const std::lock_guard lock(gradients_mutex_);
  return node.id < std::ssize(is_gradient_) && is_gradient_[node.id];
}

CustomGradients DefGraph::custom_gradients() const {
  CustomGradients custom = {[this](const Node& node) { return GradientFor(node); }, nullptr};
  const std::lock_guard lock(gradients_mutex_);
  if (!gradients_by_type_.empty()) {
    custom.in_bodies = [this](const Op& op) { return GradientFor(op); };
  }
  return custom;
}

Ref<const GradientOverride> DefGraph::GradientFor(const Node& node) const {
  const Op& op = *Latest(node).op;
  std::unique_lock lock(gradients_mutex_);
  if (gradients_by_node_.contains(&node)) return gradients_by_node_.at(&node);
  lock.unlock();
  return GradientFor(op);
}

Ref<const GradientOverride> DefGraph::GradientFor(const Op& op) const {
  const AttrValue* renamed = FindAttr(op.extra_attrs(), kGradientTypeAttr);
  const std::lock_guard lock(gradients_mutex_);
  if (renamed != nullptr && gradients_by_type_.contains(renamed->get<std::string>())) {
    return gradients_by_type_.at(renamed->get<std::string>());
  }
  const auto found = gradients_by_type_.find(OpTypeOf(op));
  return found != gradients_by_type_.end() ? found->second : nullptr;
}

}  // namespace capstan
