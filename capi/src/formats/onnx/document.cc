#include "formats/onnx/document.h"

#include <algorithm>

namespace capstan::onnx {
namespace {

struct TypeFacts {
  DType dtype = DType::kInvalid;
  const char* narrow_name = nullptr;
  int narrow_bits = 0;
};

// In the order of ElementType.
constexpr TypeFacts kTypeFacts[] = {
    {},
    {DType::kFloat32},
    {DType::kUInt8},
    {DType::kInt8},
    {DType::kUInt16},
    {DType::kInt16},
    {DType::kInt32},
    {DType::kInt64},
    {DType::kString},
    {DType::kBool},
    {DType::kFloat16},
    {DType::kFloat64},
    {DType::kUInt32},
    {DType::kUInt64},
    {DType::kComplex64},
    {DType::kComplex128},
    {DType::kBFloat16},
    {DType::kInvalid, "float8e4m3fn", 8},
    {DType::kInvalid, "float8e4m3fnuz", 8},
    {DType::kInvalid, "float8e5m2", 8},
    {DType::kInvalid, "float8e5m2fnuz", 8},
    {DType::kInvalid, "uint4", 4},
    {DType::kInvalid, "int4", 4},
    {DType::kInvalid, "float4e2m1", 4},
    {DType::kInvalid, "float8e8m0", 8},
    {DType::kInvalid, "uint2", 2},
    {DType::kInvalid, "int2", 2},
};

const TypeFacts& FactsOf(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kTypeFacts[index < std::size(kTypeFacts) ? index : 0];
}

template <typename AnyGraph>
void VisitGraphs(AnyGraph& graph, const std::function<void(AnyGraph&)>& visit) {
  visit(graph);
  for (auto& node : graph.nodes) {
    for (auto& attribute : node.attributes) {
      for (auto& inner : attribute.graphs) VisitGraphs(inner, visit);
    }
  }
}

}  // namespace

std::string ToString(ElementType type) {
  const TypeFacts& facts = FactsOf(type);
  if (facts.dtype != DType::kInvalid) return ToString(facts.dtype);
  if (facts.narrow_name != nullptr) return facts.narrow_name;
  return fmt::format("number {}", static_cast<int32_t>(type));
}

DType FindDType(ElementType type) { return FactsOf(type).dtype; }

DType DTypeOf(ElementType type) {
  const DType dtype = FindDType(type);
  if (dtype == DType::kInvalid) {
    Fail(Code::kUnimplemented, "the element type {} is not supported here", type);
  }
  return dtype;
}

ElementType ElementTypeOf(DType dtype) {
  const TypeFacts* found = std::ranges::find(kTypeFacts, dtype, &TypeFacts::dtype);
  if (found == std::end(kTypeFacts)) Fail(Code::kUnimplemented, "ONNX has no type {}", dtype);
  return static_cast<ElementType>(found - kTypeFacts);
}

int BitsOf(ElementType type) {
  const TypeFacts& facts = FactsOf(type);
  return kPlain.Contains(facts.dtype) ? static_cast<int>(8 * SizeOf(facts.dtype))
                                      : facts.narrow_bits;
}

StoredTensor StoredTensor::Of(std::string name, const Tensor& value) {
  return {std::move(name), ElementTypeOf(value.dtype()), value.shape().dims(), value};
}

void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit) {
  VisitGraphs(graph, visit);
}

void ForEachGraph(const Graph& graph, const std::function<void(const Graph&)>& visit) {
  VisitGraphs(graph, visit);
}

}  // namespace capstan::onnx
