#include "capstan/debugging.h"
#include "debugging/models.h"
#include "runtime/debug/scopes.h"

namespace capstan::testing {
namespace {

// Its shapes are always right, so it can fail only when it runs.
Tensor PickByValue(const Tensor& x) {
  return Call<"GatherV2">({x, Cast(Reshape(x, {-1}), DType::kInt32), Int(0)});
}

size_t Occurrences(const std::string& text, const std::string& part) {
  const size_t at = text.find(part);
  return at == text.npos ? 0 : 1 + Occurrences(text.substr(at + 1), part);
}

}  // namespace

TEST_CASE("a wrong shape names the innermost layer and its inputs, once") {
  const Ref<Layer> model = NewSequential({NewLayer("Flatten", ""), NewSequential({DenseOf(2)})});
  model->Build({{DType::kFloat32, {-1, 3}}});
  const Unary call = InWay(AnyWay(), Applying(model));
  const std::string message = FailureOf([&] { call(Random({5, 2, 2}, 1)); });
  CHECK(message.ends_with("\n  in layer Sequential/1/0 (Dense), called with float32[5,4]"));
  CHECK(Occurrences(message, "in layer") == 1);
}

TEST_CASE("an op that fails on its values names its layer however it comes to run") {
  const Ref<Layer> model = NewSequential({OwnLayer("Twice", [](const Tensor& x) { return x * 2; }),
                                          OwnLayer("Pick", PickByValue), NewLayer("Flatten", "")});
  const Unary call = InWay(AnyWay(), Applying(model));
  CHECK(Values(call(Make({2, 1}, {0.5, 0}))) == Numbers{0, 1});
  CHECK_THAT(FailureOf([&] { call(Make({2, 1}, {7, 0})); }),
             ContainsSubstring("\n  in layer Sequential/1 (Pick), called with float32[2,1]"));
}

TEST_CASE("an error keeps its code, and outside layers its text") {
  const Unary failing = [](const Tensor&) -> Tensor { Fail(Code::kDataLoss, "gone"); };
  CHECK(FailureOf([&] { Applying(OwnLayer("Own", failing))(Make(1)); }, Code::kDataLoss) ==
        "gone\n  in layer Own, called with float32[]");
  CHECK(FailureOf([&] { TracedUnary(failing)(Make(1)); }, Code::kDataLoss) == "gone");
}

TEST_CASE("a shared layer is named by the use that failed") {
  const Ref<Layer> shared = DenseOf(3);
  const Ref<Layer> model = NewSequential({shared, DenseOf(5), shared});
  CHECK_THAT(FailureOf([&] { Applying(model)(Random({1, 3}, 1)); }),
             ContainsSubstring("Sequential/2 (Dense), called with float32[1,5]"));
  const Ref<Layer> other = OwnLayer("Other", Applying(shared));
  other->Add({.name = "tied", .layer = shared});
  CHECK_THAT(FailureOf([&] { Applying(other)(Random({1, 4}, 1)); }),
             ContainsSubstring("in layer Other/tied (Dense)"));
}

TEST_CASE("the tree supplies the layers that were not called through the library") {
  const Ref<Layer> pick = OwnLayer("Pick", PickByValue);
  const Ref<Layer> block = OwnLayer("Block", Applying(pick));
  block->Add({.name = "pick", .layer = pick});
  Ref<Layer> net = OwnLayer("Net", Applying(pick));
  net->Add({.name = "block", .layer = block});
  const auto failure = [](const Ref<Layer>& layer) {
    return FailureOf([&] { Applying(layer)(Make({1}, {9})); });
  };
  CHECK_THAT(failure(net), ContainsSubstring("in layer Net/block/pick (Pick)"));
  CHECK_THAT(failure(pick), ContainsSubstring("in layer Net/block/pick (Pick)"));
  net = nullptr;
  CHECK_THAT(failure(pick), ContainsSubstring("in layer Block/pick (Pick)"));
}

TEST_CASE("a function that two layers share is put down to its present caller") {
  const Unary pick = TracedUnary(PickByValue);
  const Ref<Layer> model = NewSequential(
      {OwnLayer("First", [&](const Tensor& x) { return pick(x) + 9; }), OwnLayer("Second", pick)});
  CHECK_THAT(FailureOf([&] { InWay(AnyWay(), Applying(model))(Make({1}, {0})); }),
             ContainsSubstring("in layer Sequential/1 (Second)"));
}

TEST_CASE("a trace names its layers after they are gone") {
  Ref<Layer> model = NewSequential({NewSequential({OwnLayer("Pick", PickByValue)})});
  const Unary traced = TracedUnary([&](const Tensor& x) { return Applying(model)(x); });
  traced(Make({1}, {0}));
  CHECK(model->IsUnique());
  model = nullptr;
  CHECK_THAT(FailureOf([&] { traced(Make({1}, {9})); }),
             ContainsSubstring("Sequential/0/0 (Pick)"));
}

TEST_CASE("runaway recursion through a layer is an error, and deep nesting has its path") {
  Layer* self = nullptr;
  const Ref<Layer> endless =
      OwnLayer("Endless", [&](const Tensor& x) { return Applying(self)(x * 2); });
  self = endless.get();
  const Unary call = GENERATE(false, true) ? Derivative(Applying(endless)) : Applying(endless);
  CHECK_THAT(FailureOf([&] { call(Make(1)); }, Code::kResourceExhausted),
             ContainsSubstring("\n  in layer Endless, called with float32[]"));

  Ref<Layer> model = OwnLayer("Pick", PickByValue);
  std::string path = "Sequential";
  for (int level = 0; level < 300; ++level, path += "/0") model = NewSequential({model});
  CHECK_THAT(FailureOf([&] { TracedUnary(Applying(model))(Make({1}, {9})); }),
             ContainsSubstring("in layer " + path + " (Pick)"));
}

TEST_CASE("an error in a gradient names the layer of the forward op") {
  const Ref<Layer> model = NewSequential(
      {OwnLayer("Blocked", [](const Tensor& x) { return Call<"PreventGradient">({x}); }),
       DenseOf(1)});
  const Unary gradient =
      InWay(AnyWay(), Derivative(InWay(GENERATE(Way::kEager, Way::kTraced), Applying(model))));
  CHECK_THROWS_WITH(gradient(Random({1, 2}, 1)),
                    ContainsSubstring("in layer Sequential/0 (Blocked), called with float32[1,2], "
                                      "in the backward pass"));
}

TEST_CASE("a loaded layer is named with its inputs") {
  const Ref<Layer> model =
      NewSequential({NewLayer("Flatten", ""),
                     Loaded(GENERATE("models/saved/keras_mlp", "saving/onnx/two_layers.onnx"))});
  const std::string message = FailureOf([&] { Applying(model)(Random({2, 101}, 1)); });
  CHECK_THAT(message, ContainsSubstring("in layer Sequential/1 ("));
  CHECK_THAT(message, ContainsSubstring("), called with float32[2,101]"));
}

TEST_CASE("an op keeps the source line that was set while it was traced") {
  const auto at = [](const char* line, const Unary& f) {
    return [=](const Tensor& x) {
      debug::SourceScope source(CurrentFrame());
      Capstan_SetSourceLine(line);
      Tensor y = f(x);
      Capstan_SetSourceLine("later.c:99");
      return y;
    };
  };
  const Unary inner = TracedUnary(at("inner.c:1", PickByValue));
  const Unary outer = TracedUnary(at("outer.c:2", inner));
  CHECK(FailureOf([&] { outer(Make({1}, {9})); }).ends_with("\n  traced at inner.c:1"));
  const Unary square = at("square.c:3", [](const Tensor& x) { return x * x; });
  const Unary gradient = TracedUnary(
      at("gradient.c:4", Derivative([&](const Tensor& x) { return Call<"Sqrt">({square(x)}); })));
  const Frame checked = debug::WithNanCheck({}, true);
  const FrameScope scope(checked);
  CHECK(FailureOf([&] { gradient(Make(0)); }).ends_with("\n  traced at square.c:3"));
  CHECK(Occurrences(FailureOf([&] { at("eager.c:5", PickByValue)(Make({1}, {9})); }), ".c:") == 0);
}

TEST_CASE("a C callback that fails while it is traced is given its last line") {
  Capstan_Callback* const body = Capstan_NewCallback(
      [](void*, Capstan_Invocation*, TF_Status* status) {
        Capstan_SetSourceLine("model.c:7");
        TF_SetStatus(status, TF_ABORTED, "no");
      },
      nullptr, nullptr);
  TF_Status* const status = TF_NewStatus();
  Capstan_Layer* const layer = Capstan_NewHostLayer("Own", body, nullptr, nullptr, status);
  const int dtype = TF_FLOAT;
  const int unknown_rank = -1;
  Capstan_LayerBuild(layer, &dtype, &unknown_rank, 1, nullptr, 0, status);
  CHECK(TF_GetCode(status) == TF_ABORTED);
  CHECK(std::string(TF_Message(status)) ==
        "no\n  in layer Own, called with float32[*]\n  traced at model.c:7");
  Capstan_DeleteLayer(layer);
  Capstan_DeleteCallback(body);
  TF_DeleteStatus(status);
}

}  // namespace capstan::testing
