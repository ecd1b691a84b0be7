#include "model/onnx/weights.h"

#include <algorithm>

#include "nn/checkpoint.h"
#include "nn/optimizers/optimizer.h"
#include "runtime/call.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using onnx::Attribute;
using onnx::Graph;
using onnx::StoredTensor;

// A graph from the input "x" to the output "y", which is never run.
struct Sketch {
  explicit Sketch(std::vector<onnx::Node> nodes) {
    document.graph = {.nodes = std::move(nodes), .inputs = {{"x"}}, .outputs = {{"y"}}};
  }

  Sketch& With(const std::string& name, const Tensor& value) {
    document.graph.initializers.push_back(StoredTensor::Of(name, value));
    return *this;
  }
  Sketch& With(std::initializer_list<const char*> names, const Shape& shape) {
    for (const char* name : names) With(name, Random(shape, 1));
    return *this;
  }

  // The variables' names in order, with a mark after those that are state (!) or fixed (?).
  std::string Variables() {
    onnx::MakeVariables(document);
    std::string listed;
    const auto list = [&](const StoredTensor& stored) {
      if (stored.value.dtype() != DType::kResource) return;
      const Variable& variable = Variable::Of(stored.value);
      listed += (listed.empty() ? "" : " ") + variable.name();
      if (!variable.trainable()) listed += variable.role() == Variable::Role::kState ? "!" : "?";
    };
    ForEachGraph(document.graph, [&](const Graph& graph) {
      std::ranges::for_each(graph.initializers, list);
      for (const onnx::Node& node : graph.nodes) {
        for (const Attribute& attribute : node.attributes) {
          std::ranges::for_each(attribute.tensors, list);
        }
      }
    });
    return listed;
  }

  onnx::Document document;
};

onnx::Node ConstantNode(const std::string& name, const Tensor& value) {
  const Attribute held = {
      .name = "value", .kind = Attribute::Kind::kTensor, .tensors = {StoredTensor::Of("", value)}};
  return {"Constant", {}, {name}, {held}};
}

Attribute GraphAttribute(const std::string& name, const Sketch& sketch) {
  return {.name = name, .kind = Attribute::Kind::kGraph, .graphs = {sketch.document.graph}};
}

TEST_CASE("ONNX weights are trained, statistics are kept, and settings stay constant") {
  Sketch sketch({{"Cast", {"k"}, {"wide"}},
                 {"QuantizeLinear", {"wide", "k.weight_scale"}, {"q"}},
                 {"DequantizeLinear", {"q", "k.weight_scale"}, {"kernel"}},
                 {"Conv", {"x", "kernel"}, {"1"}},
                 {"BatchNormalization", {"1", "s", "o", "m", "v"}, {"2"}},
                 {"PRelu", {"2", "leak"}, {"3"}},
                 {"Clip", {"3", "low", "high"}, {"4"}},
                 {"Pow", {"4", "pool.p"}, {"5"}},
                 {"Resize", {"5", "", "zoom"}, {"y"}}});
  sketch.With({"k"}, {4, 4, 1, 1}).With({"k.weight_scale", "s", "o", "m", "v", "zoom"}, {4});
  sketch.With({"leak", "low", "high", "pool.p", "unused.weight"}, {});
  CHECK(sketch.Variables() == "k s o m! v! leak");
}

TEST_CASE("ONNX operands of activations are judged by name, shape and elements") {
  const auto judged = [](const char* op, const std::string& name, const Tensor& value) {
    Sketch sketch(
        {{"PRelu", {"x", ""}, {"h"}}, {op, {"h", name}, {"z"}}, {"PRelu", {"z", ""}, {"y"}}});
    return sketch.With(name, value).Variables();
  };
  CHECK(judged("Concat", "cls_token", Make({1, 2}, {0, 0})) == "cls_token");
  CHECK(judged("Add", "onnx::Add_7", Random({3, 8}, 1)) == "onnx::Add_7");
  CHECK(judged("Mul", "view_3", Random({8, 1, 1}, 1)) == "view_3");
  CHECK(judged("Mul", "block.gain", Make(0.3)) == "block.gain");
  CHECK(judged("Sub", "bn.running_mean", Random({8}, 1)) == "bn.running_mean!");
  CHECK(judged("Div", "spread", Random({8}, 1)) == "spread?");
  CHECK(judged("Mul", "val_2", Random({3, 8}, 1)) == "val_2?");
  CHECK(judged("Add", "val_2", Make(1e-5)).empty());
  CHECK(judged("Mul", "auto.cast.3", Make({1}, {0.26})).empty());
  CHECK(judged("Max", "block.floor", Make(0.3)).empty());
  CHECK(judged("Mul", "attn.bias", Make({2, 2}, {1, 0, 1, 1})).empty());
  CHECK(judged("Add", "stack_1", Make({6}, {-0.5, 0.5, 1.5, 2.5, 3.5, 4.5})).empty());
  CHECK(judged("Mul", "head.anchor_grid", Random({3, 2}, 1)).empty());
  CHECK(judged("Concat", "zeros", Tensor::Zeros(DType::kFloat32, {8})).empty());
}

TEST_CASE("a number that TensorFlow's converter has spread into a norm's scale stays constant") {
  Sketch sketch({{"Expand", {"net/softmax/sub/x:0", "rows"}, {"ones"}},
                 {"BatchNormalization", {"x", "ones"}, {"y"}}});
  CHECK(sketch.With("net/softmax/sub/x:0", Make(1)).Variables().empty());
}

TEST_CASE("ONNX tables that only look like weights are not trained") {
  CHECK(Sketch({{"Mul", {"x", "gain"}, {"y"}}}).With({"gain"}, {3, 1, 1}).Variables().empty());
  Sketch decoded({{"PRelu", {"x", ""}, {"1"}}, {"Add", {"1", "cat_2"}, {"y"}}});
  CHECK(decoded.With({"cat_2"}, {6, 4}).Variables() == "cat_2?");
  Sketch frozen({{"Conv", {"x", "k"}, {"1"}},
                 {"Mul", {"1", "onnx::Mul_1"}, {"2"}},
                 {"Add", {"2", "onnx::Add_2"}, {"y"}}});
  CHECK(frozen.With({"k", "onnx::Mul_1", "onnx::Add_2"}, {8, 1, 1}).Variables() ==
        "k onnx::Mul_1? onnx::Add_2?");
  Sketch rotary({{"Expand", {"val_1", "shape"}, {"1"}},
                 {"MatMul", {"1", "x"}, {"2"}},
                 {"Concat", {"2", "2"}, {"3"}},
                 {"Cos", {"3"}, {"y"}}});
  CHECK(rotary.With({"val_1"}, {8, 1}).Variables().empty());
  Sketch quantized({{"DynamicQuantizeLinear", {"x"}, {"q", "scale", "zero"}},
                    {"MatMulInteger", {"q", "w", "zero"}, {"1"}},
                    {"Cast", {"1"}, {"2"}},
                    {"Mul", {"scale", "fc.weight_scale"}, {"3"}},
                    {"Mul", {"2", "3"}, {"4"}},
                    {"Add", {"4", "fc.bias"}, {"y"}}});
  CHECK(quantized.With({"fc.weight_scale", "fc.bias"}, {8}).Variables() == "fc.bias");
}

TEST_CASE("ONNX Constant nodes may be weights") {
  Sketch paddle({ConstantNode("linear_0.w_0", Random({8, 8}, 1)),
                 ConstantNode("linear_0.b_0", Random({8}, 1)),
                 ConstantNode("sixth", Make(0.17)),
                 {"MatMul", {"x", "linear_0.w_0"}, {"1"}},
                 {"Add", {"1", "linear_0.b_0"}, {"2"}},
                 {"Mul", {"2", "sixth"}, {"y"}}});
  CHECK(paddle.Variables() == "linear_0.w_0 linear_0.b_0");
  Sketch pytorch({ConstantNode("/blur/Constant_output_0", Random({8, 1, 3, 3}, 1)),
                  {"Conv", {"x", "/blur/Constant_output_0"}, {"1"}},
                  {"Conv", {"1", "k"}, {"y"}}});
  CHECK(pytorch.With({"k"}, {8, 8, 1, 1}).Variables() == "k");
}

TEST_CASE("ONNX weights are found in subgraphs and through functions, under unique names") {
  Sketch branch({{"Gemm", {"x", "k", "outer"}, {"1"}}, {"Norm", {"1", "stat"}, {"y"}}});
  branch.With({"k"}, {2, 2}).document.graph.inputs.clear();
  Sketch sketch({{"If",
                  {"x"},
                  {"y"},
                  {GraphAttribute("then_branch", branch), GraphAttribute("else_branch", branch)}}});
  sketch.document.functions.emplace_back().body = {
      .name = "Norm",
      .nodes = {{"BatchNormalization", {"a", "", "", "b", "b"}, {"c"}}},
      .inputs = {{"a"}, {"b"}},
      .outputs = {{"c"}}};
  CHECK(sketch.With({"outer", "stat"}, {2}).Variables() == "outer stat! k k_1");
}

TEST_CASE("ONNX tensors that an exporter merged are separate variables") {
  const Tensor ones = Make({2}, {1, 1});
  Sketch aliased({{"Identity", {"a.weight"}, {"b.weight"}, {}, "Identity_0"},
                  {"Identity", {"a.weight"}, {"b.running_var"}, {}, "Identity_1"},
                  {"Identity", {"onnx::MatMul_1"}, {"onnx::MatMul_2"}, {}, "Identity_2"},
                  {"LayerNormalization", {"x", "a.weight"}, {"1"}},
                  {"BatchNormalization", {"1", "b.weight", "", "", "b.running_var"}, {"2"}},
                  {"MatMul", {"2", "onnx::MatMul_1"}, {"3"}},
                  {"MatMul", {"3", "onnx::MatMul_2"}, {"y"}}});
  CHECK(aliased.With("a.weight", ones).With({"onnx::MatMul_1"}, {2, 2}).Variables() ==
        "a.weight onnx::MatMul_1 b.weight b.running_var!");
  const std::vector<StoredTensor>& stored = aliased.document.graph.initializers;
  nn::NewOptimizer("Sgd", "learning_rate=1")->Apply(Tensors{stored[0].value}, Tensors{ones});
  CHECK(Values(Read(stored[0].value)) == Numbers{0, 0});
  CHECK(Values(Read(stored[2].value)) == Numbers{1, 1});

  Sketch shared({{"BatchNormalization", {"x", "bn.weight", "", "", "bn.weight"}, {"y"}}});
  CHECK(shared.With("bn.weight", ones).Variables() == "bn.weight bn.weight_statistic!");
}

TEST_CASE("the search for ONNX weights survives cycles, recursion and long chains") {
  Sketch tangled({{"Concat", {"k", "2"}, {"1"}},
                  {"Again", {"1"}, {"2"}},
                  {"MatMul", {"x", "2"}, {"y"}},
                  {"Identity"},
                  {"Constant"},
                  {"Loop", {}, {}, {{.kind = Attribute::Kind::kGraph, .graphs = {Graph()}}}}});
  tangled.document.functions.emplace_back().body = {
      .name = "Again",
      .nodes = {{"Again", {"a"}, {"b"}}, {"Concat", {"a", "b"}, {"c"}}},
      .inputs = {{"a"}},
      .outputs = {{"c"}}};
  CHECK(tangled.With({"k"}, {2, 2}).Variables() == "k");

  constexpr int kLength = 50000;
  std::vector<onnx::Node> nodes = {{"MatMul", {"x", std::to_string(kLength)}, {"y"}}};
  for (int i = 0; i < kLength; ++i) {
    nodes.push_back({"Concat", {std::to_string(i), std::to_string(i)}, {std::to_string(i + 1)}});
  }
  Sketch chain(std::move(nodes));
  CHECK(chain.With({"0"}, {2, 2}).Variables() == "0");
}

TEST_CASE("16-bit weights follow float32 ones, through steps too small for them") {
  const DType dtype = GENERATE(DType::kFloat16, DType::kBFloat16);
  const char* kind = GENERATE("Adam", "AdamW", "RmsProp");
  const bool traced = GENERATE(false, true);
  const Tensor start = Make({4}, {1, -2, 4, 0.5}, dtype);
  // One is zero, one has a square that underflows in float16, and one a square that overflows.
  const Tensor gradient = Make({4}, {1, 0, 1e-4, -1000}, dtype);
  const Tensors weights = {NewVariable(start), NewVariable(Cast(start, DType::kFloat32))};
  const auto optimizer = nn::NewOptimizer(kind, "learning_rate=0.0002");
  Program step = [&](const Tensors& inputs) {
    optimizer->Apply(weights, Tensors{inputs[0], Cast(inputs[0], DType::kFloat32)});
    return Tensors();
  };
  if (traced) step = Traced(step);
  for (int i = 0; i < 200; ++i) step({gradient});
  CHECK(Values(Read(weights[0])) == Values(Cast(Read(weights[1]), dtype)));
  CHECK(Values(Read(weights[0]))[0] < 0.97);

  const TemporaryDirectory directory;
  nn::Checkpoint checkpoint;
  checkpoint.Add("optimizer", optimizer, {{"narrow", weights[0]}, {"wide", weights[1]}});
  checkpoint.Save(directory / "state");
  const Tensor remainder = optimizer->SlotsOf(weights[0]).back();
  const Numbers saved = Values(Read(remainder));
  step({gradient});
  CHECK(Values(Read(remainder)) != saved);
  checkpoint.Restore(directory / "state");
  CHECK(Values(Read(remainder)) == saved);
}

}  // namespace
}  // namespace capstan::testing
