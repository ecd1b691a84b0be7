// What the compiler makes of recurrent loops.

#include <set>

#include "compiler/compile.h"
#include "compiler/for_recorders.h"
#include "compiler/matching/composites.h"
#include "formats/models.h"
#include "matching/keras_loop.h"
#include "platform/memory.h"

namespace capstan::testing {
namespace {

std::string EachKerasCell() {
  return GENERATE(as<std::string>(), "lstm", "gru_after", "gru_before");
}

// What a trace gets of a program: its ops, but not those in its loops.
std::set<std::string> OpsTracedBy(const Program& program, const Tensors& inputs) {
  const auto trace = New<Trace>(EmptyFrame());
  const Frame frame = trace->FrameInside(EmptyFrame());
  const FrameScope scope(frame);
  Tensors arguments;
  for (const Tensor& input : inputs) arguments.push_back(trace->AddArgument(input.type()));
  capstan::Program whole = trace->Close("test", program(arguments)).function->ToProgram();
  Simplify(whole);
  Prune(whole);
  FindComposites(whole, Function::Audience::kRecorders);
  std::set<std::string> names;
  for (const auto& instruction : whole.instructions) {
    names.insert(instruction.op ? instruction.op->name() : "a compound");
  }
  return names;
}

bool HasLoop(const std::set<std::string>& ops) {
  return ops.contains("While") || ops.contains("StatelessWhile");
}

// Holds the loop, traced for any batch and length, to the same ops called one by one. Gives the ops
// that the pass leaves of it.
std::set<std::string> CheckRewrittenLoop(const KerasLoop& layer) {
  CAPTURE(layer.cell, layer.masking, layer.returns_sequences, layer.has_bias, layer.twist);
  const Tensors inputs = layer.Inputs(5);
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  for (const int i : {kSteps, kStepMask})
    types[i].shape = {kUnknownDim, kUnknownDim, inputs[i].dim(2)};
  for (const int i : {kFirstHidden, kFirstCell}) types[i].shape = {kUnknownDim, KerasLoop::kUnits};
  const Ref<const Function> function = New<TracedFunction>(CallbackOf(layer), "test", false)
                                           ->ClosureFor(EmptyFrame(), types)
                                           .function;
  const Plan plan(ForRecorders(function->ToProgram()));
  const Program rewritten = [&](const Tensors& in) {
    return plan.Run(CurrentFrame(), Context::Default(), in);
  };

  const auto with_gradients = [](const Program& forward) -> Program {
    return [forward](const Tensors& in) {
      Tensors all = forward(in);
      const auto squares = [&](const Tensors& watched) {
        Tensors results = forward(watched);
        for (Tensor& result : results) result = result * result;
        return results;
      };
      const Tensors gradients = GradientsOf(squares, in);
      for (size_t i = 0; i < in.size(); ++i)
        all.push_back(gradients[i] ? gradients[i] : ZerosFor(in[i]));
      return all;
    };
  };
  const Tensors wanted = with_gradients(layer)(inputs);
  for (const Program& run : {with_gradients(rewritten), Traced(with_gradients(rewritten)),
                             Traced(with_gradients(rewritten), types)}) {
    const Tensors got = run(inputs);
    for (size_t i = 0; i < wanted.size(); ++i) {
      CAPTURE(i);
      CHECK(Difference(got[i], wanted[i]) < 2e-5);
    }
  }
  const Tensors compiled =
      Plan(Compile(function->ToProgram())).Run(EmptyFrame(), Context::Default(), inputs);
  for (size_t i = 0; i < compiled.size(); ++i) CHECK(Difference(compiled[i], wanted[i]) < 2e-5);
  const auto trace = New<Trace>(EmptyFrame());
  Tensors arguments;
  for (const TensorType& type : types) arguments.push_back(trace->AddArgument(type));
  const Tensors results = plan.Run(trace->FrameInside(EmptyFrame()), Context::Default(), arguments);
  const Ref<const Function> traced = trace->Close("test", results).function;
  std::set<std::string> names;
  for (const auto& instruction : traced->instructions()) names.insert(instruction.op->name());
  return names;
}

bool IsFusedLoop(const KerasLoop& layer) {
  const std::set<std::string> ops = CheckRewrittenLoop(layer);
  return ops.contains(layer.cell == "lstm" ? "_Lstm" : "_Gru") && !HasLoop(ops);
}

TEST_CASE("Keras's LSTM and GRU loops become fused ops", "[recurrent]") {
  const std::string cell = EachKerasCell();
  for (const char* masking : {"none", "zero", "repeat"}) {
    CHECK(IsFusedLoop({cell, masking, true, true}));
    CHECK(IsFusedLoop({cell, masking, false, false}));
  }
}

TEST_CASE("a loop with a product for each gate becomes the fused op", "[recurrent]") {
  const std::string cell = EachKerasCell();
  CHECK(IsFusedLoop({cell, "none", true, true, Twist::kNone, true}));
  CHECK(IsFusedLoop({cell, "repeat", false, false, Twist::kInputDropout, true}));
  CHECK(HasLoop(CheckRewrittenLoop({cell, "none", true, true, Twist::kSameGateTwice, true})));
}

TEST_CASE("ONNX's Loop around a cell becomes the fused op, and makes as many steps",
          "[recurrent]") {
  for (const OnnxTest test : {OnnxTest{9, true},
                              {3, true},
                              {3, false},
                              {-2, true},
                              {9, true, false},
                              {2.5, true, true, DType::kFloat32}}) {
    CAPTURE(test.limit, test.looks_ahead, test.starts);
    CHECK(IsFusedLoop({.cell = test.looks_ahead ? "gru_after" : "lstm", .onnx_test = test}));
  }
  const auto ops = CheckRewrittenLoop({.cell = "plain", .onnx_test = OnnxTest{4, true}});
  CHECK(ops.contains("BatchMatMulV2"));
}

TEST_CASE("a fused loop still stops early and broadcasts", "[recurrent]") {
  const Twist twist = GENERATE(Twist::kInputDropout, Twist::kFewerSteps, Twist::kSharedFirstState,
                               Twist::kFactorsOfOnes);
  CHECK(IsFusedLoop({.cell = EachKerasCell(), .masking = "zero", .twist = twist}));
}

TEST_CASE("a loop that is nearly a known cell stays a loop", "[recurrent]") {
  const Twist twist =
      GENERATE(Twist::kOtherActivation, Twist::kForgetBias, Twist::kSameGateTwice,
               Twist::kStoppedGradient, Twist::kListsOtherValue, Twist::kOnesWhenMasked,
               Twist::kUnmaskedHidden, Twist::kCountsByTwo, Twist::kListReadOtherwise);
  const std::string masking = GENERATE("zero", "repeat");
  CHECK(HasLoop(CheckRewrittenLoop({.cell = EachKerasCell(), .masking = masking, .twist = twist})));
}

TEST_CASE("the product of a step's input is taken out of any counted loop", "[recurrent]") {
  const Twist twist = GENERATE(Twist::kNone, Twist::kFewerSteps, Twist::kCountsByTwo);
  const auto ops = CheckRewrittenLoop({.cell = "plain", .masking = "repeat", .twist = twist});
  CHECK(HasLoop(ops));
  CHECK(ops.contains("BatchMatMulV2") == (twist != Twist::kCountsByTwo));
}

TEST_CASE("inference does not hold the products of all steps if they are large", "[recurrent]") {
  const KerasLoop layer = {.cell = "lstm",
                           .returns_sequences = false,
                           .twist = GENERATE(Twist::kNone, Twist::kOtherActivation)};
  constexpr int64_t kLimit = 160 << 20;
  constexpr int64_t kLength = 50;
  const int64_t batch = kLimit / (kLength * layer.width() * int64_t{sizeof(float)});
  Tensors inputs = layer.Inputs(kLength, 1);
  const Tensors wanted = layer(inputs);
  const Program compiled = Traced([&](Tensors in) {
    for (const int i : {kFirstHidden, kFirstCell}) in[i] = Call<"Tile">({in[i], Ints({batch, 1})});
    in[kSteps] = Call<"Tile">({in[kSteps], Ints({1, batch, 1})});
    return Tensors{Call<"GatherV2">({layer(in)[0], Ints({batch - 1}), Int(1)})};
  });
  const std::shared_ptr<void> restore(nullptr, [](void*) { LowerMemoryLimit(SIZE_MAX); });
  LowerMemoryLimit(kLimit);
  CHECK(Difference(compiled(inputs)[0], wanted[0]) < 2e-5);
}

TEST_CASE("loaded Keras models lose their recurrent loops", "[recurrent]") {
  const auto [name, input] = GENERATE(
      table<std::string, Tensor>({{"keras_lstm", Random({2, 4, 3}, 1)},
                                  {"keras_gru", Make({1, 5}, {1, 2, 1, 0, 0}, DType::kInt32)}}));
  const Ref<Model> model = Model::Load(TestFile("models/saved/" + name));
  const auto serve = [&](const Tensors& in) {
    return model->GetSignature("serve")->Call(CurrentFrame(), {}, in);
  };
  CHECK_FALSE(HasLoop(OpsTracedBy(serve, {input})));
}

TEST_CASE("a saved loop of our own is fused again when it is loaded", "[recurrent]") {
  const bool keeps_outputs = GENERATE(false, true);
  const bool is_lstm = GENERATE(false, true);
  const Tensor x = Random({2, 5, is_lstm ? 12 : 9}, 1);
  const auto layer = [&](const Tensors& in) {
    const Tensor first = nn::ZeroState(in[0], 0, 3);
    const Tensor kernel = Literal(Random({x.dim(2), 3}, 2));
    const SequencePass pass = {1, true, keeps_outputs,
                               Call<"Greater">({Sum(in[0], Int(2)), ScalarLike(0, x)}),
                               keeps_outputs};
    return Tensors{is_lstm
                       ? nn::RunLstm(in[0], {kernel, "iofc", true}, first, first, pass).outputs
                       : nn::RunGru(in[0], {kernel, "ruc", true}, {}, true, first, pass).outputs};
  };
  const TemporaryDirectory directory;
  ModelOf(layer, {{DType::kFloat32, Shape{kUnknownDim, kUnknownDim, x.dim(2)}}})
      ->Save(directory / "model");
  const Ref<Model> model = Model::Load(directory / "model");
  CHECK(Difference(Serve(*model, {x}), layer({x})[0]) < 1e-5);
  CHECK_FALSE(
      HasLoop(OpsTracedBy([&](const Tensors& in) { return Tensors{Serve(*model, in)}; }, {x})));
}

}  // namespace
}  // namespace capstan::testing
