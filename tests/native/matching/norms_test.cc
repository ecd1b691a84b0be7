#include <map>

#include "compiler/run.h"
#include "graph/calls.h"
#include "matching/rewritten.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor MeanOver(const Tensor& x, const Dims& axes = {-1}, bool keep_dims = true) {
  return Call<"Mean">({x, Ints(axes)}, {{"keep_dims", keep_dims}});
}

Tensor Squares(const Tensor& x) { return Call<"Square">({x}); }
Tensor Root(const Tensor& x) { return Call<"Sqrt">({x}); }
Tensor InverseRoot(const Tensor& x) { return Call<"Rsqrt">({x}); }
Tensor Power(const Tensor& x, double p) { return Call<"Pow">({x, ScalarLike(p, x)}); }
Tensor Stopped(const Tensor& x) { return Call<"StopGradient">({x}); }

Tensors NormInputs(const Shape& shape = {3, 5, 7}) {
  return {Random(shape, 1), Random({shape[-1]}, 2), Random({shape[-1]}, 3)};
}

Tensor InverseDeviation(const Tensor& x, const Tensor& mean, const Dims& axes) {
  return InverseRoot(MeanOver(Call<"SquaredDifference">({x, Stopped(mean)}), axes) + 1e-3);
}

Tensors Keras3Norm(const Tensors& in) {
  const Tensor mean = MeanOver(in[0]);
  const Tensor factor = InverseDeviation(in[0], mean, {-1}) * Reshape(in[1], {1, 1, -1});
  return {in[0] * factor + (-mean * factor + Reshape(in[2], {1, 1, -1}))};
}

Tensor Standardized(const Tensor& x, const Dims& mean_axes, const Dims& variance_axes) {
  const Tensor deviation = x - MeanOver(x, mean_axes);
  return deviation / Root(MeanOver(Power(deviation, 2), variance_axes) + 1e-5);
}

Tensors TorchNorm(const Tensors& in) { return {Standardized(in[0], {2}, {2}) * in[1] + in[2]}; }

Tensors NormThroughBatchNorm(const Tensors& in, double scale = 1) {
  const Tensor& x = in[0];
  const Tensor rows = DimOf(x, 0) * DimOf(x, 1);
  const auto filled = [&](double number) {
    return Call<"Fill">({Call<"Pack">({rows}), ScalarLike(number, x)});
  };
  const Tensor none = Literal(Tensor::Allocate(DType::kFloat32, {0}));
  const Tensor image = Call<"Reshape">({x, Call<"Pack">({Int(1), rows, DimOf(x, 2), Int(1)})});
  const Tensor normal = Call<"FusedBatchNormV3">({image, filled(scale), filled(0), none, none},
                                                 {{"data_format", "NCHW"}, {"epsilon", 1e-3F}});
  return {Call<"Reshape">({normal, ShapeOf(x)}) * in[1] + in[2]};
}

const std::map<std::string, Program>& NormSpellings() {
  static const std::map<std::string, Program> spellings = {
      {"Keras 3", Keras3Norm},
      {"PyTorch", TorchNorm},
      {"Keras 3, with no weights",
       [](const Tensors& in) {
         const Tensor mean = MeanOver(in[0]);
         const Tensor factor = InverseDeviation(in[0], mean, {-1});
         return Tensors{in[0] * factor + -mean * factor};
       }},
      {"Keras 2, with only an offset",
       [](const Tensors& in) {
         const Tensor mean = MeanOver(in[0], {2});
         const Tensor factor = InverseDeviation(in[0], mean, {2});
         return Tensors{in[0] * factor + (in[2] - mean * factor)};
       }},
      {"the scale first, and casts and identities between",
       [](const Tensors& in) {
         const Tensor deviation =
             Call<"Cast">({in[0] - MeanOver(in[0])}, {{"DstT", DType::kFloat32}});
         const Tensor variance = Call<"Identity">({MeanOver(deviation * deviation)});
         return Tensors{in[2] + in[1] * (in[0] - MeanOver(in[0])) / Root(1e-5 + variance)};
       }},
      {"two axes",
       [](const Tensors& in) { return Tensors{Standardized(in[0], {1, 2}, {-1, -2}) * in[1]}; }},
      {"RMS",
       [](const Tensors& in) {
         return Tensors{in[0] * InverseRoot(MeanOver(Squares(in[0])) + 1e-6) * in[1]};
       }},
      {"Llama's RMS",
       [](const Tensors& in) {
         return Tensors{in[1] * (in[0] * (1 / Root(MeanOver(Squares(in[0]), {2}) + 1e-6)))};
       }},
      {"RMS by powers", [](const Tensors& in) {
         return Tensors{Power(MeanOver(Power(in[0], 2)) + 1e-6, -0.5) * in[1] * in[0]};
       }}};
  return spellings;
}

TEST_CASE("each spelling of a norm becomes the fused op") {
  for (const auto& [name, body] : NormSpellings()) {
    CAPTURE(name);
    for (const int num_unknown : {0, 2}) {
      Rewritten(body, NormInputs(), num_unknown).CheckBecomes("_LayerNorm", "Mean", NormInputs());
    }
  }
}

TEST_CASE("a norm by way of batch norm becomes the fused op") {
  const Program norm = [](const Tensors& in) { return NormThroughBatchNorm(in); };
  Rewritten(norm, NormInputs()).CheckBecomes("_LayerNorm", "FusedBatchNormV3", NormInputs());
  const Rewritten of_any_length(norm, NormInputs(), 2);
  of_any_length.Check(NormInputs({2, 4, 7}));
  CHECK(of_any_length.Recorded("_LayerNorm", NormInputs({2, 4, 7})) == 1);
  Rewritten([](const Tensors& in) { return NormThroughBatchNorm(in, 2); }, NormInputs())
      .CheckStays("_LayerNorm", NormInputs());
}

TEST_CASE("a norm keeps its second derivatives, whether or not its mean is stopped") {
  Rewritten(Keras3Norm, NormInputs()).CheckSecondDerivatives(NormInputs());
  Rewritten(TorchNorm, NormInputs()).CheckSecondDerivatives(NormInputs());
}

TEST_CASE("what is nearly a norm stays as it is") {
  const std::map<std::string, Unary> misses = {
      {"another axis", [](const Tensor& x) { return Standardized(x, {1}, {1}); }},
      {"the variance over another axis", [](const Tensor& x) { return Standardized(x, {2}, {1}); }},
      {"no kept axis",
       [](const Tensor& x) { return x * InverseRoot(MeanOver(Squares(x), {-1}, false) + 1e-6); }},
      {"another power",
       [](const Tensor& x) { return x * InverseRoot(MeanOver(Power(x, 4)) + 1e-6); }},
      {"a stopped variance",
       [](const Tensor& x) { return x * InverseRoot(Stopped(MeanOver(Squares(x))) + 1e-6); }},
      {"a variance that is used twice", [](const Tensor& x) {
         const Tensor variance = MeanOver(Squares(x));
         return x * InverseRoot(variance + 1e-6) + variance;
       }}};
  const Tensors inputs = {Random({4, 4, 4}, 1)};
  for (const auto& miss : misses) {
    CAPTURE(miss.first);
    Rewritten([&](const Tensors& in) { return Tensors{miss.second(in[0])}; }, inputs)
        .CheckStays("_LayerNorm", inputs);
  }
}

TEST_CASE("a norm that is given other shapes than its trace does what its ops would") {
  const Rewritten norm(TorchNorm, NormInputs());
  const Tensors of_rank_4 = NormInputs({2, 3, 5, 7});
  norm.CheckStays("_LayerNorm", of_rank_4);
  norm.Check({Random({3, 5, 7}, 1), Random({2, 1, 5, 1}, 2), Make(0.5)});
  CHECK_THROWS_AS(norm.Call(NormInputs({5, 7})), Error);
  CHECK_THROWS_AS(norm.Call({Random({3, 5, 7}, 1), Random({6}, 2), Random({7}, 3)}), Error);
}

TEST_CASE("a norm in a loop's body and a branch is differentiated as the fused op") {
  const Program looped = [](const Tensors& in) {
    const Unary norm = [&](const Tensor& x) { return Keras3Norm({x, in[1], in[2]})[0]; };
    const Tensor positive = Call<"Greater">({SumAll(Squares(in[1])), ScalarLike(0, in[1])});
    return Tensors{
        Cond(positive, [&] { return Repeat(Int(3), in[0], norm); }, [&] { return in[0]; })};
  };
  const Rewritten rewritten(looped, NormInputs());
  rewritten.Check(NormInputs());
  CHECK(rewritten.Recorded("_LayerNorm", NormInputs()) == 3);
}

TEST_CASE("the plan for tapes keeps stopped gradients, reads and writes around a norm") {
  const Tensor count = NewVariable(Make(0));
  const Program body = [&](const Tensors& in) {
    Call<"AssignVariableOp">({count, ScalarLike(1, in[0])});
    const Tensor before = Read(count);
    Call<"AssignAddVariableOp">({count, ScalarLike(2, in[0])});
    return Tensors{TorchNorm({in[0] * before, Stopped(in[1]), in[2]})[0] * Read(count)};
  };
  const Rewritten rewritten(body, NormInputs());
  rewritten.CheckBecomes("_LayerNorm", "Mean", NormInputs());
  CHECK(rewritten.Recorded("ReadVariableOp", NormInputs()) == 2);
}

TEST_CASE("a trace gets the plain ops if the optimiser is off or gradients go by op type") {
  const Trace::Closure norm = New<TracedFunction>(CallbackOf(TorchNorm), "norm", false)
                                  ->ClosureFor(EmptyFrame(), {{DType::kFloat32, {3, 5, 7}},
                                                              {DType::kFloat32, {7}},
                                                              {DType::kFloat32, {7}}});
  const auto has_plain_root = [&](Compilation when, OpGradients gradients) {
    const auto trace = New<Trace>(EmptyFrame());
    trace->set_body_gradients(std::move(gradients));
    const Compilation before = GetCompilation();
    SetCompilation(when);
    const Tensors results = RunFunction(*norm.function, trace->FrameInside(EmptyFrame()),
                                        Context::Default(), NormInputs());
    SetCompilation(before);
    const Trace::Closure inlined = trace->Close("inlined", results);
    return std::ranges::any_of(inlined.function->instructions(),
                               [](const auto& step) { return step.op->name() == "Sqrt"; });
  };
  CHECK_FALSE(has_plain_root(Compilation::kAlways, nullptr));
  CHECK(has_plain_root(Compilation::kNever, nullptr));
  CHECK(has_plain_root(Compilation::kAlways,
                       [](const Op&) { return Ref<const GradientOverride>(); }));
}

}  // namespace
}  // namespace capstan::testing
