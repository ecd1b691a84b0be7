#include "model/onnx/joined_nodes.h"

#include <algorithm>

#include "model/onnx/translators/quantized/code_products.h"

namespace capstan::onnx {
namespace {

constexpr DTypeSet kByteDTypes = {DType::kInt8, DType::kUInt8};

// Nothing if the attribute is not a plain integer.
std::optional<int64_t> PlainInt(const Node& node, std::string_view name, int64_t otherwise) {
  const auto found = std::ranges::find(node.attributes, name, &Attribute::name);
  if (found == node.attributes.end()) return otherwise;
  const bool is_plain =
      found->kind == Attribute::Kind::kInt && found->ints.size() == 1 && found->reference.empty();
  return is_plain ? std::optional(found->ints[0]) : std::nullopt;
}

bool HasOnly(const Node& node, std::string_view attribute) {
  return std::ranges::all_of(node.attributes,
                             [&](const Attribute& a) { return a.name == attribute; });
}

bool IsOneOf(const Tensor* x, DTypeSet dtypes) {
  return x != nullptr && x->size() == 1 && x->rank() <= 1 && dtypes.Contains(x->dtype());
}

}  // namespace

NodeJoiner::NodeJoiner(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const bool is_part = node.op == "DequantizeLinear" || node.op == "MatMulInteger";
    if (is_part && node.domain.empty() && node.outputs.size() == 1)
      makers_[node.outputs[0]] = &node;
  }
  if (makers_.empty()) return;
  for (const StoredTensor& stored : graph.initializers) initializers_[stored.name] = &stored;
}

const Node* NodeJoiner::MakerOf(const std::string& name, std::string_view op) const {
  const auto found = makers_.find(name);
  return !name.empty() && found != makers_.end() && found->second->op == op ? found->second
                                                                            : nullptr;
}

const Tensor* NodeJoiner::Constant(const std::vector<std::string>& names, size_t i) const {
  const auto found = i < names.size() ? initializers_.find(names[i]) : initializers_.end();
  if (found == initializers_.end()) return nullptr;
  const StoredTensor& stored = *found->second;
  // Neither a variable, nor the packed bytes of a narrow type.
  return stored.value.dtype() == FindDType(stored.type) ? &stored.value : nullptr;
}

const Node* NodeJoiner::DequantizerOfActivations(const std::string& name) const {
  const Node* node = MakerOf(name, "DequantizeLinear");
  // The zero point shows the type of the codes.
  const bool fits = node != nullptr && node->inputs.size() == 3 && HasOnly(*node, "axis") &&
                    IsOneOf(Constant(node->inputs, 1), {DType::kFloat32}) &&
                    IsOneOf(Constant(node->inputs, 2), kByteDTypes);
  return fits ? node : nullptr;
}

const Node* NodeJoiner::DequantizerOfWeights(const std::string& name, int rank,
                                             int output_axis) const {
  const Node* node = MakerOf(name, "DequantizeLinear");
  if (node == nullptr || node->inputs.size() > 3 || !HasOnly(*node, "axis")) return nullptr;
  const Tensor* codes = Constant(node->inputs, 0);
  const Tensor* scale = Constant(node->inputs, 1);
  if (codes == nullptr || codes->rank() != rank || !kByteDTypes.Contains(codes->dtype()) ||
      scale == nullptr || scale->dtype() != DType::kFloat32) {
    return nullptr;
  }
  const std::optional<int64_t> axis = PlainInt(*node, "axis", 1);
  const auto is_by_output = [&](const Tensor* x) {
    return x != nullptr && x->rank() <= 1 &&
           (x->size() == 1 || axis == output_axis || axis == output_axis - rank);
  };
  const bool has_zero = node->inputs.size() == 3 && !node->inputs[2].empty();
  return is_by_output(scale) && (!has_zero || is_by_output(Constant(node->inputs, 2))) ? node
                                                                                       : nullptr;
}

std::optional<JoinedNode> NodeJoiner::JoinCast(const Node& cast) const {
  const Node* product = MakerOf(cast.inputs[0], "MatMulInteger");
  if (product == nullptr || !product->attributes.empty() || cast.inputs.size() != 1 ||
      PlainInt(cast, "to", 0) != static_cast<int64_t>(ElementType::kFloat32)) {
    return std::nullopt;
  }
  JoinedNode joined = {cast, &quantized::CastOfMatMulInteger()};
  joined.node.inputs = product->inputs;
  return joined;
}

std::optional<JoinedNode> NodeJoiner::JoinProduct(const Node& product) const {
  const bool is_convolution = product.op == "Conv";
  if (product.inputs.size() < 2 || PlainInt(product, "group", 1) != 1) return std::nullopt;
  const Node* x = DequantizerOfActivations(product.inputs[0]);
  const Node* w = is_convolution ? DequantizerOfWeights(product.inputs[1], 4, 0)
                                 : DequantizerOfWeights(product.inputs[1], 2, 1);
  if (x == nullptr || w == nullptr) return std::nullopt;
  JoinedNode joined = {product, is_convolution ? &quantized::ConvOfDequantized()
                                               : &quantized::MatMulOfDequantized()};
  std::vector<std::string>& inputs = joined.node.inputs = x->inputs;
  inputs.insert(inputs.end(), w->inputs.begin(), w->inputs.end());
  inputs.resize(6);
  inputs.insert(inputs.end(), product.inputs.begin() + 2, product.inputs.end());
  return joined;
}

std::optional<JoinedNode> NodeJoiner::Join(const Node& last) const {
  if (makers_.empty() || !last.domain.empty() || last.inputs.empty()) return std::nullopt;
  if (last.op == "Cast") return JoinCast(last);
  if (last.op == "MatMul" || last.op == "Conv") return JoinProduct(last);
  return std::nullopt;
}

}  // namespace capstan::onnx
