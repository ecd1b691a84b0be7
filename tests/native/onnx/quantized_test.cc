// What finite differences and fixed answers cannot show: gradients through rounding, and draws.

#include <cmath>

#include "onnx/cases.h"
#include "ops/random/streams.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using AttributeKind = onnx::Attribute::Kind;

// Codes from -128 to 127, in steps of a half.
Program OnCodes(const std::string& op) {
  return ProgramOfNodes({{"QuantizeLinear", {"x", "scale", "zero"}, {"q"}},
                         {op, {"q"}, {"r"}},
                         {"DequantizeLinear", {"r", "scale", "zero"}, {"y"}}},
                        {onnx::StoredTensor::Of("scale", Tensor::Of(0.5F)),
                         onnx::StoredTensor::Of("zero", Tensor::Of(int8_t{0}))});
}

Tensor FloatsOf(const std::vector<float>& values) {
  return Tensor::Copy(DType::kFloat32, {std::ssize(values)}, values.data());
}

Tensor GradientOfFirstInput(const OnnxCase& c) {
  const Ref<Model> model = c.Load();
  const Program mixed = [&](const Tensors& first) {
    Tensors inputs = c.inputs;
    inputs[0] = first[0];
    const Tensor y = Serve(*model, inputs)[0];
    return Tensors{y * Random(y.shape(), 5)};
  };
  return GradientsOf(mixed, {c.inputs[0]})[0];
}

double MeanOf(const Tensor& x) { return Value(SumAll(x)) / static_cast<double>(x.size()); }

TEST_CASE("a gradient passes through an ONNX code that rounds to within the range") {
  const Tensor x = FloatsOf({-64.3F, -64.2F, 0.1F, 63.7F, 63.8F, INFINITY});
  CHECK(Values(OnCodes("Identity")({x})[0]) == Numbers{-64, -64, 0, 63.5, 63.5, 63.5});
  CHECK(Values(GradientsOf(OnCodes("Identity"), {x})[0]) == Numbers{0, 1, 1, 1, 0, 0});
}

TEST_CASE("a gradient through integer arithmetic on ONNX codes is an error") {
  const Tensor x = FloatsOf({1, -2});
  CHECK(Values(OnCodes("Neg")({x})[0]) == Numbers{-1, 2});
  CHECK_THROWS_WITH(GradientsOf(OnCodes("Neg"), {x}),
                    ContainsSubstring("no gradient passes through Neg on quantized integers"));
}

TEST_CASE("a gradient through ONNX codes that leave a subgraph is an error") {
  onnx::Graph branch = {"branch", {{"QuantizeLinear", {"x", "scale"}, {"inner"}}}};
  branch.outputs = {{"inner"}};
  const auto taking = [&](const char* name) {
    return onnx::Attribute{.name = name, .kind = AttributeKind::kGraph, .graphs = {branch}};
  };
  const Program model =
      ProgramOfNodes({{"If", {"yes"}, {"q"}, {taking("then_branch"), taking("else_branch")}},
                      {"DequantizeLinear", {"q", "scale"}, {"y"}}},
                     {onnx::StoredTensor::Of("scale", Tensor::Of(0.5F)),
                      onnx::StoredTensor::Of("yes", Tensor::Of(true))});
  const Tensor x = FloatsOf({1.1F, INFINITY});
  CHECK(Values(model({x})[0]) == Numbers{1, 127.5});
  CHECK_THROWS_WITH(GradientsOf(model, {x}), ContainsSubstring("no gradient passes through If"));
}

TEST_CASE("an ONNX product of dequantized codes gives what its nodes give one by one") {
  const bool is_convolution = GENERATE(false, true);
  // Only scales along the outputs let the nodes be joined.
  const int64_t axis = GENERATE(0, 1);
  const auto stored = [](const char* name, const Shape& shape, DType dtype, double low,
                         double high) {
    return onnx::StoredTensor::Of(name, Cast(Random(shape, 1, DType::kFloat32, low, high), dtype));
  };
  // An Identity keeps the nodes apart.
  const auto model = [&](const char* weights) {
    const onnx::Attribute along = {"axis", AttributeKind::kInt, {axis}};
    return ProgramOfNodes(
        {{"QuantizeLinear", {"x", "scale", "zero"}, {"q"}},
         {"DequantizeLinear", {"q", "scale", "zero"}, {"a"}},
         {"DequantizeLinear", {"codes", "scales", "zeros"}, {"w"}, {along}},
         {"Identity", {"w"}, {"apart"}},
         {is_convolution ? "Conv" : "MatMul", {"a", weights}, {"y"}}},
        {stored("scale", {}, DType::kFloat32, 0.005, 0.01), stored("zero", {}, DType::kInt8, 3, 9),
         stored("codes", is_convolution ? Shape{5, 5, 2, 3} : Shape{5, 5}, DType::kUInt8, 0, 255),
         stored("scales", {5}, DType::kFloat32, 0.001, 0.01),
         stored("zeros", {5}, DType::kUInt8, 100, 150)});
  };
  const Tensor x = Random({2, 5, 4, 5}, 2);
  CHECK(Difference(model("w")({x})[0], model("apart")({x})[0]) < 1e-5);
  CHECK(Difference(GradientsOf(model("w"), {x})[0], GradientsOf(model("apart"), {x})[0]) < 1e-5);
}

TEST_CASE("a quantized ONNX model has nearly the gradient of the model that it was made from") {
  Tensor exact;  // Each model comes in floats first.
  ForEachOnnxCase([](const OnnxCase& c) { return c.name.starts_with("quantized_models/"); },
                  [&](const OnnxCase& c) {
                    if (c.name.ends_with(": float")) exact = GradientOfFirstInput(c);
                    if (!exact) return;
                    const Tensor gradient = GradientOfFirstInput(c);
                    Check(static_cast<bool>(gradient), "it has no gradient");
                    const Tensor miss = gradient - exact;
                    const double share = std::sqrt(MeanOf(miss * miss) / MeanOf(exact * exact));
                    Check(share < 0.25, "the gradient is off by {} of its length", share);
                  });
}

TEST_CASE("each float weight of a quantized ONNX model has a gradient") {
  ForEachOnnxCase([](const OnnxCase& c) { return c.name.ends_with("QDQ with float weights"); },
                  [](const OnnxCase& c) {
                    const Ref<Model> model = c.Load();
                    const Program run = [&](const Tensors&) {
                      const Tensor y = Serve(*model, c.inputs)[0];
                      return Tensors{y * y};
                    };
                    const Tensors gradients = GradientsOf(run, model->contents().variables);
                    Check(gradients.size() >= 3, "it has {} weights", gradients.size());
                    for (const Tensor& g : gradients) {
                      Check(g && MeanOf(g * g) > 0, "a weight has no gradient");
                    }
                  });
}

TEST_CASE("ONNX's draws have the stated moments, differ by call, and follow the global seed") {
  const Tensor x = Call<"Fill">({Ints({4000}), Scalar(0.25, DType::kFloat32)});
  const auto real = [](const char* name, float value) {
    return onnx::Attribute{name, AttributeKind::kFloat, {}, {value}};
  };
  const std::vector<std::tuple<onnx::Node, double, double>> draws = {
      {{"RandomUniformLike", {"x"}, {"y"}, {real("low", 1), real("high", 4)}}, 2.5, 0.75},
      {{"RandomNormalLike", {"x"}, {"y"}, {real("mean", 1), real("scale", 0.5)}}, 1, 0.25},
      {{"RandomNormalLike", {"x"}, {"y"}, {real("seed", 0)}}, 0, 1},
      {{"Bernoulli", {"x"}, {"y"}}, 0.25, 0.1875},
      {{"Dropout", {"x", "ratio", "training"}, {"y"}}, 0.25, 0.1875}};
  for (const auto& [node, mean, variance] : draws) {
    INFO(node.op);
    const Program draw =
        ProgramOfNodes({node}, {onnx::StoredTensor::Of("ratio", Tensor::Of(0.75F)),
                                onnx::StoredTensor::Of("training", Tensor::Of(true))});
    SetRandomSeed(1);
    const Tensor y = draw({x})[0];
    CHECK(std::abs(MeanOf(y) - mean) < 0.07 * std::sqrt(variance));
    CHECK(std::abs(MeanOf((y - mean) * (y - mean)) / variance - 1) < 0.1);
    CHECK(Values(draw({x})[0]) != Values(y));
    SetRandomSeed(1);
    CHECK(Values(draw({x})[0]) == Values(y));
  }
}

}  // namespace
}  // namespace capstan::testing
