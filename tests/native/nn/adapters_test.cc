#include "nn/adapters/adapters.h"

#include "formats/onnx/document.h"
#include "model/model_layer.h"
#include "model/onnx/onnx_model.h"
#include "model/storage.h"
#include "nn/layers/built_in.h"
#include "nn/tree/host_layer.h"
#include "nn/tree/sequential.h"
#include "runtime/adapter.h"
#include "runtime/call.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/files.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using nn::Detachment;
using nn::Layer;

constexpr int kRank = 2;
constexpr double kAlpha = 3;
constexpr double kRounding = 2e-5;

Tensor Stored(const Tensor& variable) { return Variable::Of(variable).Read(); }

void Disturb(const Layer& layer) {
  uint64_t seed = 0;
  for (const Tensor& factor : nn::AdaptersIn(layer)->Variables()) {
    Variable::Of(factor).Assign(Random(Stored(factor).shape(), ++seed, DType::kFloat32, -0.5, 0.5));
  }
}

// The oracle is the model itself after the merge: with G the gradient of a merged weight, A's must
// be scale * G * B' and B's scale * A' * G.
void CheckAdapters(const Layer& layer, const std::string& pattern, const Unary& forward,
                   const Tensor& x) {
  const auto gradients = [&](const Unary& f, const Tensors& sources) {
    return GradientsOf([&](const Tensors&) { return Tensors{Call<"Sin">({f(x)})}; }, sources);
  };
  const Unary warm = TracedUnary(forward);
  const Tensor before = forward(x);
  for (int i = 0; i < 3; ++i) warm(x);
  nn::AttachAdapters(layer, {pattern}, kRank, kAlpha);
  CHECK(Difference(forward(x), before) < kRounding);

  Disturb(layer);
  const Tensor after = forward(x);
  CHECK(Difference(after, before) > 1e-3);
  for (int i = 0; i < 3; ++i) CHECK(Difference(warm(x), after) < kRounding);
  const Tensors factors = nn::AdaptersIn(layer)->Variables();
  const Program step = Traced([&](const Tensors&) { return gradients(forward, factors); });
  const Tensors ways[] = {gradients(forward, factors), gradients(warm, factors), step({})};
  Tensors weights;
  Tensors values;
  Tensors merged;
  for (const Tensor& variable : layer.Variables()) {
    if (AdapterOf(variable)) weights.push_back(variable);
  }
  for (const Tensor& factor : factors) values.push_back(Stored(factor));
  REQUIRE(factors.size() == 2 * weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const Tensor change = Call<"MatMul">({values[2 * i], values[2 * i + 1]}) * (kAlpha / kRank);
    merged.push_back(Stored(weights[i]) + ReshapeLike(change, weights[i]));
  }

  nn::DetachAdapters(layer, Detachment::kMerge);
  CHECK(Difference(forward(x), after) < kRounding);
  CHECK(Difference(warm(x), after) < kRounding);
  const Tensors whole = gradients(forward, weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    CHECK(Difference(Stored(weights[i]), merged[i]) < kRounding);
    const Tensor& a = values[2 * i];
    const Tensor& b = values[2 * i + 1];
    const Tensor g = Reshape(whole[i], {a.dim(0), b.dim(1)}) * (kAlpha / kRank);
    for (const Tensors& got : ways) {
      REQUIRE((got[2 * i] && got[2 * i + 1]));
      CHECK(Difference(got[2 * i], Call<"MatMul">({g, b}, {{"transpose_b", true}})) < 1e-4);
      CHECK(Difference(got[2 * i + 1], Call<"MatMul">({a, g}, {{"transpose_a", true}})) < 1e-4);
    }
  }
}

Unary ForwardOf(const Ref<Layer>& layer) {
  return [layer](const Tensor& x) { return layer->Call(Tensors{x}, false)[0]; };
}

Ref<Layer> LayerWith(const Tensor& w) {
  const Ref<Layer> layer =
      nn::NewHostLayer("Own", CallbackOf([](const Tensors& x) { return x; }), nullptr, nullptr);
  layer->Add({"w", w});
  return layer;
}

Ref<Layer> TwoDense() {
  const Ref<Layer> model =
      nn::NewSequential({nn::NewLayer("Dense", "units=4"), nn::NewLayer("Dense", "units=2")});
  model->Build({{DType::kFloat32, {-1, 3}}});
  return model;
}

// As PyTorch exports two linear layers: one weight is [out, in], and the other [in, out].
Ref<ModelLayer> OnnxLayer() {
  onnx::Document document{.ir_version = 8, .opsets = {{"", 17}}};
  onnx::Graph& graph = document.graph;
  graph.name = "main";
  graph.inputs = {{"x", onnx::ElementTypeOf(DType::kFloat32), {-1, 3}}};
  graph.outputs = {{"y", onnx::ElementTypeOf(DType::kFloat32), {-1, 2}}};
  graph.initializers = {onnx::StoredTensor::Of("fc.weight", Random({4, 3}, 1)),
                        onnx::StoredTensor::Of("out.weight", Random({4, 2}, 2))};
  graph.nodes = {{"Transpose", {"fc.weight"}, {"w"}},
                 {"MatMul", {"x", "w"}, {"h"}},
                 {"MatMul", {"h", "out.weight"}, {"y"}}};
  return New<ModelLayer>(onnx::OnnxModel::From(std::move(document)));
}

// Counts the ops that make a value of one shape.
struct ShapeCounter final : Recorder {
  void Record(const Op& op, TensorSpan /*inputs*/, TensorSpan outputs) override {
    count += !outputs.empty() && outputs[0].shape() == shape && op.name() != "ReadVariableOp";
  }
  bool Wants(TensorSpan /*inputs*/) override { return true; }
  bool closed() const override { return false; }

  Shape shape;
  int count = 0;
};

}  // namespace

TEST_CASE("adapters follow the formula in the built-in layers") {
  const Tensor x = Random({2, 4, 3}, 7);
  const Ref<Layer> embedding = nn::NewLayer("Embedding", "vocabulary_size=5, width=3");
  const std::tuple<Ref<Layer>, const char*, Tensor> cases[] = {
      {TwoDense(), "*kernel", x},
      {embedding, "embeddings", Make({2, 2}, {4, 0, 4, 1}, DType::kInt32)},
      {nn::NewLayer("Lstm", "units=2"), "*kernel", x},
      {nn::NewLayer("MultiHeadAttention", "head_count=2, head_size=2"), "*/kernel", x}};
  for (const auto& [layer, pattern, input] : cases) {
    INFO(layer->name());
    CheckAdapters(*layer, pattern, ForwardOf(layer), input);
  }
}

TEST_CASE("adapters follow the formula however a layer uses its weight") {
  const Tensor w = NewVariable(Random({3, 3}, 1));
  const Ref<Layer> layer = LayerWith(w);
  const auto flipped = [&] { return Call<"Transpose">({Read(w), Ints({1, 0})}); };
  const Unary uses[] = {
      [&](const Tensor& x) { return Call<"MatMul">({x, Read(w)}, {{"transpose_b", true}}); },
      [&](const Tensor& x) { return Call<"MatMul">({x, flipped()}, {{"transpose_a", true}}); },
      [&](const Tensor& x) { return Call<"MatMul">({Read(w), x}, {{"transpose_b", true}}); },
      [&](const Tensor& x) { return Call<"BatchMatMulV2">({flipped(), Reshape(x, {3, 3, 1})}); },
      [&](const Tensor&) { return Call<"MatMul">({Read(w), flipped()}); },
      [&](const Tensor& x) {
        return Call<"MatMul">({x, Reshape(Reshape(flipped(), {9}), {3, 3})});
      },
      [&](const Tensor& x) { return Call<"MatMul">({x, -Read(w)}); },
      [&](const Tensor&) { return Call<"GatherV2">({Read(w), Ints({2, 2}), Int(0)}); },
      [&](const Tensor&) { return Call<"GatherV2">({flipped(), Ints({2, 0}), Int(0)}); },
      [&](const Tensor& x) {
        return Repeat(Int(2), x, [&](const Tensor& h) { return Call<"MatMul">({h, Read(w)}); });
      }};
  for (size_t i = 0; i < std::size(uses); ++i) {
    INFO(i);
    Variable::Of(w).Assign(Random({3, 3}, 1));
    CheckAdapters(*layer, "w", uses[i], Random({3, 3}, 2));
  }
}

TEST_CASE("adapters follow the formula in loaded models, inside their loops and branches too") {
  const std::tuple<const char*, const char*, Tensor> cases[] = {
      {"keras_mlp", "*kernel", Random({2, 6}, 1)},
      {"keras_lstm", "*kernel", Random({2, 4, 3}, 2)},
      {"tf1_ref_variables", "*/w", Random({2, 4}, 3)}};
  for (const auto& [name, pattern, input] : cases) {
    INFO(name);
    const auto layer = New<ModelLayer>(Model::Load(TestFile("models/saved/") + name));
    CheckAdapters(*layer, pattern, ForwardOf(layer), input);
  }
  const Tensor tokens = Make({2, 5}, {1, 4, 3, 0, 2, 2, 2, 4, 0, 1}, DType::kInt32);
  for (const auto& [name, pattern, other, input] :
       {std::tuple("control_flow", "w", Int(4), Random({2, 3}, 5)),
        {"keras_attention", "*/kernel", tokens, tokens},
        {"keras_attention", "*embeddings", tokens, tokens}}) {
    INFO(name);
    const auto layer = New<ModelLayer>(Model::Load(TestFile("models/saved/") + name));
    const Ref<const ModelFunction> serve = layer->model().GetSignature(kDefaultSignature);
    const Names names =
        input.dtype() == DType::kInt32 ? Names{"positions", "tokens"} : Names{"trips", "x"};
    const auto forward = [&, first = other](const Tensor& x) {
      return serve->Call(CurrentFrame(), names, Tensors{first, x})[0];
    };
    CheckAdapters(*layer, pattern, forward, input);
  }
  const Ref<Layer> layer = OnnxLayer();
  CheckAdapters(*layer, "*.weight", ForwardOf(layer), Random({5, 3}, 4));
}

TEST_CASE("a step makes no gradient of the weight's size, and a trace no sum of that size") {
  const auto made = [](const Ref<Layer>& layer, const char* path, const Shape& shape, bool traced) {
    layer->SetTrainable(false);
    nn::AttachAdapters(*layer, {path}, 1, 1);
    const Unary forward = traced ? TracedUnary(ForwardOf(layer)) : ForwardOf(layer);
    const auto counter = New<ShapeCounter>();
    counter->shape = shape;
    const Frame frame = EmptyFrame().WithTape(counter);
    const FrameScope scope(frame);
    GradientsOf([&](const Tensors&) { return Tensors{forward(Random({5, 3}, 1))}; },
                layer->TrainableVariables());
    return counter->count;
  };
  CHECK(made(TwoDense(), "0/kernel", {3, 4}, false) == 2);  // A * B, and its sum with the weight.
  CHECK(made(TwoDense(), "0/kernel", {3, 4}, true) == 0);
  CHECK(made(OnnxLayer(), "fc.weight", {4, 3}, false) == 0);
  CHECK(made(OnnxLayer(), "fc.weight", {3, 4}, false) == 0);
}

TEST_CASE("a bad choice attaches no adapter") {
  const Ref<Layer> model = TwoDense();
  const auto attach = [&](const char* pattern, int rank = 1) {
    nn::AttachAdapters(*model, {"0/kernel", pattern}, rank, 1);
  };
  CHECK_THROWS_WITH(attach("*query*"), ContainsSubstring("matches '*query*'; it has '0/kernel'"));
  CHECK_THROWS_WITH(attach("1/*"), ContainsSubstring("'1/bias' is float32[2]"));
  CHECK_THROWS_WITH(attach("1/kernel", 0), ContainsSubstring("must be positive"));
  CHECK(model->TrainableVariables().size() == 4);
  CHECK_THROWS_WITH(nn::DetachAdapters(*model, Detachment::kMerge),
                    ContainsSubstring("no adapters"));
  attach("0/kernel");
  CHECK_THROWS_WITH(attach("1/kernel"), ContainsSubstring("'0/kernel' already has"));
  CHECK(model->Variables().size() == 6);
  const Tensor kernel = model->Variables()[0];
  CHECK_THROWS_WITH(Call<"AssignVariableOp">({kernel, Read(kernel)}), ContainsSubstring("twice"));
}

TEST_CASE("a saved model has its adapters, or the save is refused") {
  const TemporaryDirectory directory;
  const Tensor x = Random({2, 3}, 1);
  const auto reloaded = [&](const Model& model, const char* name) {
    SaveModel(model, directory / name);
    return ForwardOf(New<ModelLayer>(Model::Load(directory / name)))(x);
  };
  const Ref<ModelLayer> loaded = OnnxLayer();
  nn::AttachAdapters(*loaded, {"fc.weight"}, kRank, kAlpha);
  Disturb(*loaded);
  for (const char* name : {"a.onnx", "a"}) {
    CHECK(Difference(reloaded(loaded->model(), name), ForwardOf(loaded)(x)) < kRounding);
  }

  const Ref<Layer> dense = TwoDense();
  const auto exported = [&] {
    const auto function = New<TracedFunction>(
        CallbackOf([&](const Tensors& in) { return dense->Call(in, false); }), "f", false);
    function->SetSignature({x.type()});
    const Ref<Model> model = Model::Empty();
    model->AddFunction("f", *function, std::nullopt, std::nullopt);
    return model;
  };
  const Ref<Model> early = exported();
  nn::AttachAdapters(*dense, {"kernel"}, kRank, kAlpha);
  Disturb(*dense);
  const Ref<Model> late = exported();
  const Tensor expected = ForwardOf(dense)(x);
  for (const char* name : {"b.onnx", "b"}) {
    CHECK_THROWS_WITH(reloaded(*early, name), ContainsSubstring("merge the adapters first"));
    CHECK(Difference(reloaded(*late, name), expected) < kRounding);
  }
  nn::DetachAdapters(*dense, Detachment::kMerge);
  for (const Ref<Model>& model : {early, late}) {
    CHECK(Difference(reloaded(*model, "b"), expected) < kRounding);
  }

  const auto again = New<ModelLayer>(Model::Load(TestFile("models/saved/keras_mlp")));
  nn::AttachAdapters(*again, {"*kernel"}, kRank, kAlpha);
  CHECK_THROWS_WITH(reloaded(again->model(), "c"), ContainsSubstring("merge the adapters first"));
}

}  // namespace capstan::testing
