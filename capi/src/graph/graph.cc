#include "graph/graph.h"

#include <charconv>

#include "core/allocator.h"
#include "graph/draw_site.h"
#include "graph/known_values.h"
#include "runtime/call.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

Tensor NewOutput(const Node& node, int index, const TensorType& type, KnownValue value) {
  const auto symbol = New<Symbol>();
  symbol->graph_id = node.graph->id();
  symbol->node = node.id;
  symbol->output = index;
  symbol->name = fmt::format("{}:{}", node.name, index);
  symbol->handle = type.handle;
  symbol->known = std::move(value.whole);
  symbol->partial = std::move(value.partial);
  return Tensor::Symbolic({type.dtype, symbol->known ? symbol->known.shape() : type.shape}, symbol);
}

// Whether `name` is a stem and a number that the stem's count has passed. Some node then has it.
bool IsCountedPast(std::string_view name, const std::unordered_map<std::string, int>& last_suffix) {
  const size_t digits = name.rfind('_') + 1;
  if (digits == 0 || digits == name.size() || name[digits] < '1') return false;
  int suffix = 0;
  const char* const end = name.data() + name.size();
  const auto [rest, problem] = std::from_chars(name.data() + digits, end, suffix);
  if (rest != end || problem != std::errc()) return false;
  const auto stem = last_suffix.find(std::string(name.substr(0, digits - 1)));
  return stem != last_suffix.end() && suffix <= stem->second;
}

}  // namespace

Graph::Graph() : id_(NewId()) {}

void Graph::CheckOwns(Endpoint output) const {
  Check(output.node != nullptr, "an input or output has no node");
  Check(output.node->graph == this, "node '{}' belongs to another graph", output.node->name);
  if (output.index < 0 || output.index >= output.node->num_outputs) {
    Fail(Code::kOutOfRange, "node '{}' has {} output(s), so it has no output {}", output.node->name,
         output.node->num_outputs, output.index);
  }
}

std::string Graph::ReserveName(const std::string& name, bool make_unique) {
  if (!by_name_.contains(name) && !IsCountedPast(name, last_suffix_)) return name;
  Check(make_unique, "the graph already has a node named '{}'", name);
  int& suffix = last_suffix_[name];
  std::string unique;
  while (unique.empty() || by_name_.contains(unique)) unique = fmt::format("{}_{}", name, ++suffix);
  return unique;
}

const Node& Graph::Insert(NodeSpec spec, bool make_name_unique) {
  std::vector<TensorType> types;
  std::vector<KnownValue> values;
  try {
    Tensors inputs;
    for (const Endpoint input : spec.inputs) inputs.push_back(TensorOf(input));
    for (const Node* control : spec.control_inputs) {
      Check(control != nullptr && control->graph == this, "a control input is not of this graph");
    }
    types = InferTypes(*spec.op, inputs);
    for (const TensorType& type : types) type.shape.NumElements();  // Refuses an overflow.
    values = InferValues(*spec.op, inputs, types);
  } catch (Error& error) {
    error.Prefix(fmt::format("node '{}'", spec.name));
    throw;
  }

  spec.op = WithOwnSite(spec.op);
  const std::lock_guard lock(mutex_);
  Node added;
  static_cast<NodeSpec&>(added) = std::move(spec);
  std::string name = ReserveName(added.name, make_name_unique);
  const bool is_numbered = name.size() > added.name.size();
  added.name = std::move(name);
  added.graph = this;
  added.id = static_cast<int>(nodes_.size());
  added.num_outputs = static_cast<int>(types.size());
  for (int i = 0; i < added.num_outputs; ++i) {
    added.outputs_.push_back(NewOutput(added, i, types[i], std::move(values[i])));
  }
  Node& node = nodes_.emplace_back(std::move(added));
  node.original_ = node.latest_ = &node;
  // Most names in a trace are numbered and never looked up, so those are left for Find to list.
  if (!is_numbered) by_name_.emplace(node.name, &node);
  return node;
}

Endpoint Graph::ConstantFor(const Tensor& tensor, const std::string& name) {
  const std::lock_guard lock(constants_mutex_);
  if (const auto found = constants_.find(tensor.id()); found != constants_.end()) {
    return found->second;
  }
  const auto op =
      Prepare(OpDefOf<"Const">(), {{"value", *tensor.Known()}, {"dtype", tensor.dtype()}});
  return constants_[tensor.id()] = {&AddUnique({name, op, {}}), 0};
}

int Graph::num_nodes() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int>(nodes_.size());
}

const Node& Graph::node(int id) const {
  const std::lock_guard lock(mutex_);
  return nodes_.at(id);
}

const Node* Graph::Find(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  auto& listed = const_cast<Graph*>(this)->by_name_;
  for (auto node = nodes_.rbegin(); listed.size() < nodes_.size(); ++node) {
    listed.try_emplace(node->name, &*node);
  }
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

Tensor Graph::TensorOf(Endpoint output) const {
  CheckOwns(output);
  const std::lock_guard lock(mutex_);
  return output.node->outputs_[output.index];
}

Endpoint Graph::EndpointOf(const Tensor& tensor) const {
  const Symbol* symbol = tensor.symbol();
  Check(symbol != nullptr, "{} is not a tensor of a graph", tensor);
  Check(symbol->graph_id == id_, "'{}' belongs to another graph", symbol->name);
  return {&node(symbol->node), symbol->output};
}

Tensors Graph::InputsOf(const Node& node) const {
  Tensors inputs;
  for (const Endpoint input : node.inputs) inputs.push_back(TensorOf(input));
  return inputs;
}

Tensors Graph::OutputsOf(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return node.outputs_;
}

void Graph::Refine(Endpoint output, const TensorType& type) {
  CheckOwns(output);
  const std::lock_guard lock(mutex_);
  Tensor& tensor = nodes_[output.node->id].outputs_[output.index];
  const Symbol& symbol = *tensor.symbol();
  const std::optional<Shape> shape = Merge(tensor.shape(), type.shape);
  if (!shape) {
    Fail(Code::kInvalidArgument, "'{}' is {}, so its shape cannot be {}", symbol.name, tensor,
         type.shape);
  }
  tensor = NewOutput(*output.node, output.index,
                     {tensor.dtype(), *shape, type.handle ? type.handle : symbol.handle},
                     {symbol.known, symbol.partial});
}

void Graph::Replace(const Node& old, const Node& replacement) {
  const std::lock_guard lock(mutex_);
  Node& original = nodes_[old.original_->id];
  if (original.latest_ != &old) {
    Fail(Code::kAborted, "another thread is differentiating node '{}'; try again", original.name);
  }
  original.latest_ = &replacement;
  nodes_[replacement.id].original_ = &original;
}

const Node& Graph::Latest(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return *node.original_->latest_;
}

const Node& Graph::Original(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return *node.original_;
}

Attrs GivenAttrs(const Op& op) {
  Attrs attrs;
  for (int i = 0; i < std::ssize(op.def().attrs); ++i) {
    if (op.attr_at(i)) attrs.push_back({op.def().attrs[i].name, op.attr_at(i)});
  }
  attrs.insert(attrs.end(), op.extra_attrs().begin(), op.extra_attrs().end());
  return attrs;
}

}  // namespace capstan
