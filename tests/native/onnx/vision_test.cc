// What finite differences cannot show: the gradients at ties and kinks, which are PyTorch's.

#include "onnx/cases.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using AttributeKind = onnx::Attribute::Kind;

// The gradient of the sum of one node's result, for its last input.
Numbers SlopesOfNode(const std::string& op, const std::vector<onnx::Attribute>& attributes,
                     const Tensors& inputs) {
  onnx::Document document = {10, {{"", 22}}, {"one node"}};
  onnx::Node node = {op, {}, {"y"}, attributes};
  for (const Tensor& input : inputs) {
    node.inputs.push_back(fmt::format("x{}", node.inputs.size()));
    document.graph.inputs.push_back(
        {node.inputs.back(), onnx::ElementType::kFloat32, input.shape()});
  }
  document.graph.nodes = {node};
  document.graph.outputs = {{"y", onnx::ElementType::kFloat32}};
  const Ref<Model> model = onnx::OnnxModel::From(std::move(document));
  return Values(GradientsOf([&](const Tensors& x) { return Serve(*model, x); }, inputs).back());
}

TEST_CASE("an ONNX max pool gives the whole gradient to the first of equal elements") {
  const Tensor x = Make({1, 1, 3, 3}, {0, 0, 1, 0, 0, 0, 1, 0, 1});
  const Numbers first = {0, 0, 1, 0, 0, 0, 0, 0, 0};
  CHECK(SlopesOfNode("GlobalMaxPool", {}, {x}) == first);
  CHECK(SlopesOfNode("MaxPool", {{"kernel_shape", AttributeKind::kInts, {3, 3}}}, {x}) == first);
  CHECK(SlopesOfNode("MaxPool",
                     {{"kernel_shape", AttributeKind::kInts, {2, 2}},
                      {"dilations", AttributeKind::kInts, {2, 2}}},
                     {x}) == first);
}

TEST_CASE("an ONNX LpPool of zeros has a gradient of zero") {
  CHECK(SlopesOfNode("LpPool", {{"kernel_shape", AttributeKind::kInts, {2}}},
                     {Make({1, 1, 3}, {0, 0, 2})}) == Numbers{0, 0, 1});
}

TEST_CASE("an ONNX GridSample gives no gradient to a point on the border that it repeats") {
  const Tensor image = Make({1, 1, 1, 3}, {1, 2, 5});
  const Tensor grid = Make({1, 1, 3, 2}, {-1, 0, 0, 0, 1, 0});
  CHECK(SlopesOfNode("GridSample",
                     {{"align_corners", AttributeKind::kInt, {1}},
                      {"padding_mode", AttributeKind::kText, {}, {}, {"border"}}},
                     {image, grid}) == Numbers{0, 0, 3, 0, 0, 0});
}

}  // namespace
}  // namespace capstan::testing
