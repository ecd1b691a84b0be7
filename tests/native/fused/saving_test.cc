#include "formats/models.h"
#include "nn/composites/attention.h"
#include "nn/composites/gelu.h"
#include "nn/composites/norms.h"

namespace capstan::testing {
namespace {

// [batch, time, head, feature], and the same again.
Tensor EncoderBlock(const Tensor& x) {
  const nn::HeadsOfSequence heads = {nn::Normalize({x, ScalarLike(2, x), {}, ScalarLike(1e-3, x)}),
                                     true};
  nn::Attention attention{heads, heads, heads, ScalarLike(0.5, x)};
  attention.first_position = Int(0);
  return nn::TanhGelu(nn::Gelu(nn::Attend(attention)) + x);
}

Tensor BlocksInControlFlow(const Tensor& x) {
  Tensor repeated = Repeat(Int(2), EncoderBlock(x), EncoderBlock);
  return Cond(
      Call<"Greater">({SumAll(x * x), ScalarLike(0, x)}), [&] { return EncoderBlock(repeated); },
      [&] { return repeated; });
}

TEST_CASE("fused ops and their gradients are saved as stock ops, in loops and branches too") {
  const Unary f = GENERATE(Unary(BlocksInControlFlow), Derivative(BlocksInControlFlow));
  const Tensor x = Random({2, 5, 2, 4}, 1);
  const TemporaryDirectory directory;
  ModelOf([&](const Tensors& in) { return Tensors{f(in[0])}; },
          {{DType::kFloat32, Shape{kUnknownDim, kUnknownDim, 2, 4}}})
      ->Save(directory / "model");

  const ModelFiles files(directory / "model", Names{"serve"});
  int softmaxes = 0;
  for (const auto& function : files.meta().graph_def().library().function()) {
    for (const auto& node : function.node_def()) {
      CHECK_FALSE(node.op().starts_with("_"));
      softmaxes += node.op() == "Softmax" ? 1 : 0;
    }
  }
  CHECK(softmaxes >= 3);
  const Tensor wanted = f(x);
  CHECK(Difference(Serve(*Model::Load(directory / "model"), {x}), wanted) < 1e-4);
  CHECK(Difference(RunInSession(directory / "model", {x}), wanted) < 1e-4);
}

}  // namespace
}  // namespace capstan::testing
