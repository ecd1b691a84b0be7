#include "model/onnx/export/builder.h"

#include <bit>

namespace capstan::onnx::exporter {
namespace {

constexpr size_t kLargestComparedConstant = 256;

thread_local Builder* current_builder = nullptr;

// Empty for a node that is not worth comparing.
std::string ContentOf(const Node& node, int num_outputs) {
  std::string content = fmt::format("{} {}", node.op, num_outputs);
  for (const std::string& input : node.inputs)
    content += fmt::format(" {}:{}", input.size(), input);
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graphs.empty() || !attribute.tensors.empty()) return "";
    content += fmt::format(" {}{}", attribute.name, attribute.ints);
    for (const float value : attribute.floats) {
      content += std::to_string(std::bit_cast<uint32_t>(value));
    }
    for (const std::string& text : attribute.texts) content += text;
  }
  return content;
}

}  // namespace

Builder::Builder() : outer_(std::exchange(current_builder, this)), levels_(1) {}
Builder::~Builder() { current_builder = outer_; }
Builder& Builder::Current() { return *current_builder; }

std::string Builder::NewName(const std::string& wanted) {
  std::string name = wanted;
  while (name.empty() || !names_.insert(name).second) {
    name = fmt::format("{}_{}", wanted, ++suffixes_[wanted]);
  }
  return name;
}

Operand Builder::AddWeight(const std::string& name, const Tensor& value) {
  weights_.push_back(StoredTensor::Of(name, value));
  return {name, value.dtype(), value.shape()};
}

// A constant is a node and no initializer, which sets it apart from the weights.
std::string Builder::NameOf(const Operand& x) {
  if (!x.constant) return x.name;
  const Tensor& value = x.constant;
  const bool is_small = kPlain.Contains(value.dtype()) && value.bytes() <= kLargestComparedConstant;
  std::string& name =
      constant_names_[ToString(value) + (is_small ? std::string(value.data<char>(), value.bytes())
                                                  : fmt::format("{}", value.raw()))];
  if (name.empty()) {
    const Attribute attribute = AttributeOf({"value", value});
    name = NewName("Constant");
    constants_.push_back({"Constant", {}, {name}, {attribute}});
  }
  return name;
}

std::vector<std::string> Builder::Add(Node node, int num_outputs) {
  Level& level = levels_.back();
  if (const std::string content = ContentOf(node, num_outputs); !content.empty()) {
    const auto [twin, is_new] = level.by_content.try_emplace(content, level.nodes.size());
    if (!is_new) return level.nodes[twin->second].outputs;
  }
  node.outputs.clear();
  for (int i = 0; i < num_outputs; ++i) {
    level.by_output[node.outputs.emplace_back(NewName(node.op))] = level.nodes.size();
  }
  return level.nodes.emplace_back(std::move(node)).outputs;
}

const Node* Builder::ProducerOf(const std::string& name) const {
  const Level& level = levels_.back();
  const auto found = level.by_output.find(name);
  return found == level.by_output.end() ? nullptr : &level.nodes[found->second];
}

Graph Builder::Subgraph(const std::string& name, const std::function<void(Graph&)>& fill) {
  Graph graph{name};
  levels_.emplace_back();
  try {
    fill(graph);
  } catch (...) {
    levels_.pop_back();
    throw;
  }
  graph.nodes = std::move(levels_.back().nodes);
  levels_.pop_back();
  return graph;
}

Graph Builder::Finish() {
  Graph graph{"model", std::move(constants_), std::move(weights_)};
  for (Node& node : levels_[0].nodes) graph.nodes.push_back(std::move(node));
  return graph;
}

Attribute AttributeOf(const Attr& attr) {
  Attribute attribute{attr.name, Attribute::Kind::kInt};
  const AttrValue& value = attr.value;
  switch (value.kind()) {
    case AttrKind::kBool:
      attribute.ints = {int64_t{value.get<bool>()}};
      break;
    case AttrKind::kType:
      attribute.ints = {static_cast<int64_t>(ElementTypeOf(value.get<DType>()))};
      break;
    case AttrKind::kIntList:
      attribute.kind = Attribute::Kind::kInts;
      attribute.ints = value.get<Dims>();
      break;
    case AttrKind::kFloat:
      attribute.kind = Attribute::Kind::kFloat;
      attribute.floats = {value.get<float>()};
      break;
    case AttrKind::kString:
      attribute.kind = Attribute::Kind::kText;
      attribute.texts = {value.get<std::string>()};
      break;
    case AttrKind::kTensor:
      attribute.kind = Attribute::Kind::kTensor;
      attribute.tensors = {StoredTensor::Of("", value.get<Tensor>())};
      break;
    default:
      attribute.ints = {value.get<int64_t>()};
  }
  return attribute;
}

}  // namespace capstan::onnx::exporter
