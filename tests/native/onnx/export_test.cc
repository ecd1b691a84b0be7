#include "model/onnx/export/export.h"

#include <algorithm>
#include <sstream>

#include "model/storage.h"
#include "nn/layers/built_in.h"
#include "nn/tree/sequential.h"
#include "nn/weights.h"
#include "onnx/cases.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

TensorType Floats(const Shape& shape) { return {DType::kFloat32, shape}; }

Ref<Model> ModelOf(const Program& program, const std::vector<TensorType>& inputs,
                   const std::optional<Names>& input_names = {},
                   const std::optional<Names>& output_names = {}) {
  const auto function = New<TracedFunction>(CallbackOf(program), "f", false);
  function->SetSignature(inputs);
  const Ref<Model> model = Model::Empty();
  model->AddFunction("f", *function, input_names, output_names);
  return model;
}

// The batch is unknown.
Ref<Model> ModelOfLayers(std::vector<Ref<nn::Layer>> layers, const Shape& example) {
  const Ref<nn::Layer> all = nn::NewSequential(std::move(layers));
  const TensorType input = Floats(Shape{kUnknownDim}.Concat(example));
  all->Build({input});
  const Ref<Model> model = ModelOf([&](const Tensors& x) { return all->Call(x, false); }, {input},
                                   Names{"image"}, Names{"scores"});
  uint64_t seed = 0;
  for (const auto& [path, variable] : all->NamedVariables()) {
    Variable::Of(variable).Assign(
        Random(Read(variable).shape(), ++seed, DType::kFloat32, 0.1, 0.6));
    model->AddVariable(path, variable);
  }
  return model;
}

Ref<Model> SavedAndLoaded(const Model& model) {
  const TemporaryDirectory folder;
  SaveModel(model, folder / "model.onnx");
  return Model::Load(folder / "model.onnx");
}

void RequireSameAnswers(const Model& model, const Shape& example) {
  const Ref<Model> loaded = SavedAndLoaded(model);
  for (const int64_t batch : {1, 3}) {
    const Tensor x = Random(Shape{batch}.Concat(example), 5);
    CHECK(Difference(Serve(*loaded, {x})[0], Serve(model, {x})[0]) < 1e-5);
  }
}

int64_t CountOfOp(const onnx::Graph& graph, const std::string& op) {
  return std::ranges::count(graph.nodes, op, &onnx::Node::op);
}

std::map<std::string, Dims> WeightsOf(const onnx::Graph& graph) {
  std::map<std::string, Dims> weights;
  for (const onnx::StoredTensor& stored : graph.initializers) weights[stored.name] = stored.dims;
  return weights;
}

Ref<Model> ConvolutionalNet() {
  return ModelOfLayers(
      {nn::NewLayer("Conv2D", "filters=4, size=3, padding=same, strides=2"),
       nn::NewLayer("BatchNormalization"), nn::NewLayer("ActivationLayer", "activation=relu"),
       nn::NewLayer("MaxPool2D", "size=2"), nn::NewLayer("GlobalAveragePool"),
       nn::NewLayer("Dense", "units=2")},
      {8, 7, 3});
}

TEST_CASE("an exported convolutional net turns only its input, and keeps its names") {
  const Ref<Model> model = ConvolutionalNet();
  RequireSameAnswers(*model, {8, 7, 3});
  const onnx::Graph graph = onnx::Export(*model).graph;
  CHECK(CountOfOp(graph, "Transpose") == 1);
  CHECK(CountOfOp(graph, "BatchNormalization") == 1);
  CHECK(CountOfOp(graph, "Add") == 0);
  CHECK(WeightsOf(graph).at("0/kernel") == Dims{4, 3, 3, 3});
  CHECK(graph.inputs[0].name == "image");
  CHECK(graph.inputs[0].dim_names[0] == "image_batch");
  CHECK(graph.outputs[0].name == "scores");
  CHECK(graph.outputs[0].dim_names[0] == "image_batch");
  CHECK(graph.outputs[0].shape == Shape{kUnknownDim, 2});
}

TEST_CASE("an exported output's length has an input's name only if it follows that length") {
  const auto program = [](const Tensors& in) {
    const Tensor first_rows = Call<"StridedSlice">({in[0], Ints({0}), Ints({100}), Ints({1})});
    return Tensors{Call<"Transpose">({in[0], Ints({1, 0, 2})}), -in[1], in[0] + in[1], first_rows,
                   Call<"ConcatV2">({in[1], in[1], Int(0)})};
  };
  const Ref<Model> model =
      ModelOf(program, {Floats({kUnknownDim, kUnknownDim, 3}), Floats({kUnknownDim, 1, 3})},
              Names{"a", "b"}, Names{"p", "q", "r", "s", "t"});
  const onnx::Graph graph = onnx::Export(*model).graph;
  Names firsts;
  firsts.reserve(graph.outputs.size());
  for (const onnx::ValueInfo& output : graph.outputs) firsts.push_back(output.dim_names[0]);
  CHECK(firsts == Names{"a_dim1", "b_batch", "r_batch", "s_batch", "t_batch"});
  CHECK(graph.outputs[0].dim_names[1] == "a_batch");

  const Ref<Model> recurrent = ModelOfLayers({nn::NewLayer("Lstm", "units=2")}, {kUnknownDim, 3});
  CHECK(onnx::Export(*recurrent).graph.outputs[0].dim_names[0] == "image_batch");
}

TEST_CASE("an exported model's weights can be trained again, and its statistics cannot") {
  const Model::Contents loaded = SavedAndLoaded(*ConvolutionalNet())->contents();
  Names trainable;
  for (size_t i = 0; i < loaded.keys.size(); ++i) {
    if (Variable::Of(loaded.variables[i]).trainable()) trainable.push_back(loaded.keys[i]);
  }
  std::ranges::sort(trainable);
  CHECK(trainable == Names{"0/bias", "0/kernel", "1/beta", "1/gamma", "5/bias", "5/kernel"});
}

TEST_CASE("a backbone under a new head is exported with its own weights") {
  const Ref<Model> original = ConvolutionalNet();
  const Ref<Model> backbone = SavedAndLoaded(*original);
  const Tensor head = nn::NewVariable("head", Random({2, 5}, 1));
  const Ref<Model> model = ModelOf(
      [&](const Tensors& x) {
        return Tensors{Call<"MatMul">({Serve(*backbone, x)[0], Read(head)})};
      },
      {Floats({kUnknownDim, 8, 7, 3})});
  RequireSameAnswers(*model, {8, 7, 3});
  const onnx::Graph graph = onnx::Export(*model).graph;
  CHECK(CountOfOp(graph, "Transpose") == 1);
  std::map<std::string, Dims> expected = WeightsOf(onnx::Export(*original).graph);
  expected["head"] = {2, 5};
  CHECK(WeightsOf(graph) == expected);
}

TEST_CASE("sequence layers are exported for one length and for any") {
  for (const int64_t steps : {int64_t{4}, kUnknownDim}) {
    const Ref<Model> model =
        ModelOfLayers({nn::NewLayer("MultiHeadAttention", "head_count=2, head_size=3, causal=true"),
                       nn::NewLayer("LayerNormalization"),
                       nn::NewLayer("Lstm", "units=3, return_sequences=true")},
                      {steps, 5});
    RequireSameAnswers(*model, {4, 5});
    CHECK(CountOfOp(onnx::Export(*model).graph, "Loop") == (steps < 0 ? 1 : 0));
  }
}

TEST_CASE("a weight that is used in two orders is exported once") {
  const Tensor tied = nn::NewVariable("tied", Random({3, 2}, 1));
  const Ref<Model> model = ModelOf(
      [&](const Tensors& x) {
        const Tensor inner = Call<"BatchMatMulV2">({x[0], Read(tied)});
        return Tensors{Call<"BatchMatMulV2">({inner, Read(tied)}, {{"adj_y", true}})};
      },
      {Floats({kUnknownDim, 4, 3})});
  RequireSameAnswers(*model, {4, 3});
  CHECK(WeightsOf(onnx::Export(*model).graph) == std::map<std::string, Dims>{{"tied", {3, 2}}});
}

TEST_CASE("loaded SavedModels are exported, with their loops") {
  RequireSameAnswers(*Model::Load(TestFile("models/saved/keras_lstm")), {6, 3});
}

TEST_CASE("every op without an ONNX form is named at once, and nothing is written") {
  const Tensor count = NewVariable(Make(0));
  const Ref<Model> model = ModelOf(
      [&](const Tensors& x) {
        Call<"AssignAddVariableOp">({count, SumAll(x[0])});
        Tensor precise = Call<"Erf">({Cast(Call<"Lgamma">({x[0]}), DType::kFloat64)});
        return Tensors{Cond(
            Call<"Less">({Read(count), Make(2)}), [&] { return Call<"Digamma">({precise}); },
            [&] { return precise; })};
      },
      {Floats({kUnknownDim})});
  const TemporaryDirectory folder;
  const auto save = [&] { SaveModel(*model, folder / "model.onnx"); };
  CHECK_THROWS_WITH(save(), ContainsSubstring("these ops have no ONNX form: AssignAddVariableOp, "
                                              "Digamma, Erf (of float64), Lgamma"));
  CHECK(CodeOf(save) == Code::kUnimplemented);
  CHECK(FilesUnder(folder.path()).empty());
}

TEST_CASE("a signature that ONNX cannot state is refused") {
  const Program negate = [](const Tensors& x) { return Tensors{-x[0]}; };
  CHECK_THROWS_WITH(onnx::Export(*Model::Empty()), ContainsSubstring("has no signature"));
  CHECK_THROWS_WITH(onnx::Export(*ModelOf(negate, {Floats(Shape::Unknown())})),
                    ContainsSubstring("known rank, and the input 'input_0' is float32[*]"));
  CHECK_THROWS_WITH(onnx::Export(*ModelOf(negate, {Floats({2})}, Names{"x"}, Names{"x"})),
                    ContainsSubstring("the output 'x' to have a name of its own"));
}

TEST_CASE("an exported model may give its input, a weight, a constant, and one value twice") {
  const Tensor weight = nn::NewVariable("output_1", Make({2}, {1, 2}));
  const Ref<Model> model = ModelOf(
      [&](const Tensors& x) {
        return Tensors{x[0], Read(weight), Scalar(7, x[0].dtype()), -x[0], -x[0]};
      },
      {Floats({})});
  std::vector<Numbers> outputs;
  for (const Tensor& y : Serve(*SavedAndLoaded(*model), {Make(3)})) outputs.push_back(Values(y));
  CHECK(outputs == std::vector<Numbers>{{3}, {1, 2}, {7}, {-3}, {-3}});
}

std::map<std::string, std::string> UnexportedCases() {
  std::map<std::string, std::string> reasons;
  std::istringstream lines(Contents(TestFile("onnx/unexported.txt")));
  for (std::string line; std::getline(lines, line);) {
    const size_t bar = line.find(" | ");
    if (bar != line.npos) reasons[line.substr(0, bar)] = line.substr(bar + 3);
  }
  return reasons;
}

TEST_CASE("each ONNX case is exported from its trace, but for those that are listed") {
  const std::map<std::string, std::string> unexported = UnexportedCases();
  ForEachOnnxCase([](const OnnxCase& c) { return !c.Has("error") && !c.Has("untraceable"); },
                  [&](const OnnxCase& c) {
                    const Ref<Model> loaded = c.Load();
                    std::vector<TensorType> types;
                    for (const Tensor& x : c.inputs) types.push_back(x.type());
                    const Ref<Model> traced =
                        ModelOf([&](const Tensors& x) { return Serve(*loaded, x); }, types);
                    if (const auto listed = unexported.find(c.name); listed != unexported.end()) {
                      INFO(c.name);
                      CHECK_THROWS_WITH(onnx::Export(*traced), ContainsSubstring(listed->second));
                    } else {
                      RequireOutputs(
                          c, Serve(*onnx::OnnxModel::From(onnx::Export(*traced)), c.inputs));
                    }
                  });
}

}  // namespace
}  // namespace capstan::testing
