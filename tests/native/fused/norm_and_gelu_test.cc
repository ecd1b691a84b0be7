#include <limits>

#include "fused/against_body.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

FusedCall NormOf(const Tensor& x, const Tensors& affine, bool centers, int num_axes = 1) {
  FusedCall call{
      "_LayerNorm", {x, Make(1e-3)}, {{"centers", centers}, {"num_axes", num_axes}}, {0}};
  for (const Tensor& weight : affine) {
    call.sources.push_back(static_cast<int>(call.inputs.size()));
    call.inputs.push_back(weight);
  }
  return call;
}

TEST_CASE("layer and RMS norms give their bodies' results at any size") {
  const bool centers = GENERATE(true, false);
  const Shape shape = GENERATE(Shape{1}, Shape{3, 5}, Shape{2, 3, 64}, Shape{301, 131},
                               Shape{2, 9001}, Shape{0, 4}, Shape{4, 0});
  CAPTURE(centers, ToString(shape));
  const Tensor x = Random(shape, 1);
  const Tensor scale = Random({shape[-1]}, 2);
  const Tensor offset = Random({shape[-1]}, 3);
  ForEachTarget([&] {
    for (const Tensors& affine : {Tensors{}, Tensors{scale}, Tensors{scale, offset}}) {
      NormOf(x, affine, centers).CheckGradients();
    }
  });
}

TEST_CASE("a norm spans several axes, and its weights broadcast") {
  const Tensor x = Random({3, 4, 4}, 1);
  for (const Shape& shape : {Shape{4, 4}, Shape{1, 4, 4}, Shape{4}, Shape{4, 1}, Shape{},
                             Shape{3, 1, 4}, Shape{1, 1, 1, 4}, Shape{2, 1, 1, 4}}) {
    CAPTURE(ToString(shape));
    for (const int num_axes : {1, 2}) {
      NormOf(x, {Random(shape, 2), Random(shape, 3)}, true, num_axes).CheckGradients();
    }
  }
}

TEST_CASE("a layer norm is as accurate as its body far from zero") {
  const Tensor x = Random({8, 1000}, 1, DType::kFloat32, 10000, 10001);
  const FusedCall call = NormOf(x, {}, true);
  const Tensor exact = call.Body({Cast(x, DType::kFloat64), Make(1e-3, DType::kFloat64)})[0];
  ForEachTarget([&] {
    const double error = Difference(call.Fused(call.inputs)[0], exact);
    CHECK(error <= Difference(call.Body(call.inputs)[0], exact) + 1e-5);
    CHECK(error < 3e-3);
  });
}

TEST_CASE("NaN and infinity spoil what they spoil in a norm's body") {
  const bool centers = GENERATE(true, false);
  const float special = GENERATE(std::numeric_limits<float>::quiet_NaN(),
                                 std::numeric_limits<float>::infinity(), -1e30F);
  CAPTURE(centers, special);
  const Tensor x = Random({3, 21}, 1);
  x.data<float>()[41] = special;
  ForEachTarget([&] { NormOf(x, {Random({21}, 2), Random({21}, 3)}, centers).CheckGradients(); });
}

TEST_CASE("norms have their bodies' derivatives of second order, eagerly and in traces") {
  FusedCall call =
      NormOf(Random({3, 7}, 1), {Random({7}, 2), Random({7}, 3)}, GENERATE(true, false));
  call.CheckEveryUse();
  call.sources = {2};
  call.CheckGradients();
  call.sources = {1, 3};
  call.CheckGradients();
}

TEST_CASE("GELU and the swishes give their bodies' results on the whole number line") {
  const std::string op = GENERATE("_Gelu", "_TanhGelu", "_Swish", "_HardSwish");
  CAPTURE(op);
  const Tensor line = Vector(NumberLine(DType::kFloat32), DType::kFloat32);
  ForEachVectorTarget([&] { FusedCall{op, {line}}.CheckGradients(); });
  FusedCall{op, {Random({0, 3}, 1)}}.CheckGradients();
  FusedCall{op, {Random({3, 7}, 1, DType::kFloat32, -4, 4)}}.CheckEveryUse();
}

}  // namespace
}  // namespace capstan::testing
