#include "compiler/against_plain.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

using Binary = std::function<Tensor(const Tensor&, const Tensor&)>;

struct ProductCase {
  const char* name;
  Dims x;
  Dims w;
  Binary multiply;
};

Binary EinsumOf(const char* equation) {
  return [equation](const Tensor& x, const Tensor& w) {
    return Call<"Einsum">({x, w}, {{"equation", equation}});
  };
}

Tensor ZeroPadded(const Tensor& x) {
  return Call<"Pad">({x, Reshape(Ints({0, 0, 0, 1, 2, 1, 0, 0}), {4, 2})});
}

std::vector<ProductCase> ProductCases() {
  using T = const Tensor&;
  const Binary same = [](T x, T w) { return Call<"Conv2D">({x, w}, Sliding("SAME")); };
  const Binary onnx = [=](T x, T w) { return same(x, Permuted(w, {2, 3, 1, 0})); };
  const Binary spread = [](T x, T w) {
    return Call<"Conv2DBackpropInput">({Ints({2, 6, 8, w.dim(2)}), w, x}, Sliding("SAME", 2));
  };
  return {
      {"matrices", {301, 23}, {23, 77}, [](T x, T w) { return Call<"MatMul">({x, w}); }},
      {"one row",
       {1, 600},
       {19, 600},
       [](T x, T w) { return Call<"MatMul">({x, w}, {{"transpose_b", true}}); }},
      {"batch", {3, 7, 9}, {9, 21}, [](T x, T w) { return Call<"BatchMatMulV2">({x, w}); }},
      {"reshaped",
       {301, 9},
       {9, 21},
       [](T x, T w) { return Reshape(Call<"MatMul">({x, w}), {7, -1, 21}); }},
      {"from heads", {2, 5, 3, 4}, {3, 4, 17}, EinsumOf("abcd,cde->abe")},
      {"ellipsis", {2, 5, 6}, {17, 6}, EinsumOf("...c,dc->...d")},
      {"convolution", {2, 9, 7, 17}, {3, 3, 17, 21}, same},
      {"pointwise", {2, 9, 7, 17}, {1, 1, 17, 21}, same},
      {"ONNX's filter", {2, 9, 7, 6}, {20, 3, 3, 2}, onnx},
      {"ONNX's depthwise filter", {2, 9, 7, 19}, {19, 1, 3, 3}, onnx},
      {"ONNX's filter for rows",
       {2, 1, 9, 5},
       {7, 5, 3},
       [=](T x, T w) { return same(x, Call<"ExpandDims">({Permuted(w, {2, 1, 0}), Int(0)})); }},
      {"padded depthwise",
       {2, 9, 8, 19},
       {3, 3, 19, 2},
       [](T x, T w) {
         return Call<"DepthwiseConv2dNative">({ZeroPadded(x), w}, Sliding("VALID", 2));
       }},
      {"transposed", {2, 3, 4, 5}, {3, 3, 19, 5}, spread},
      {"ONNX's transposed",
       {2, 3, 4, 5},
       {5, 19, 3, 3},
       [=](T x, T w) { return spread(x, Permuted(w, {2, 3, 1, 0})); }},
  };
}

Tensor FrozenNorm(const Tensor& x, const Tensors& vectors) {
  return Call<"FusedBatchNormV3">({x, vectors[0], vectors[1], vectors[2], vectors[3]},
                                  {{"is_training", false}, {"epsilon", 0.0F}});
}

}  // namespace

TEST_CASE("every product takes scales, shifts, a residual and an activation as one instruction") {
  const DType dtype = GENERATE(DType::kFloat32, DType::kFloat64);
  for (const ProductCase& product : ProductCases()) {
    CAPTURE(product.name, dtype);
    const Tensor x = Random(product.x, 1, dtype);
    const Tensor w = NewVariable(Random(product.w, 2, dtype));
    const Shape shape = product.multiply(x, Read(w)).shape();
    const Tensors inputs = {x, Random({shape[-1]}, 3, dtype), Positive({1, shape[-1]}, 4, dtype),
                            Random(shape[0] == 1 ? Shape() : shape, 5, dtype)};
    const AgainstPlain plan(
        [&](const Tensors& in) {
          const Tensor biased = Call<"BiasAdd">({product.multiply(in[0], Read(w)), in[1]});
          const Tensor y = Call<"Relu6">({in[3] + ((in[2] * biased - in[1]) / in[2] * 0.5 + 1.0)});
          return Tensors{y * Call<"Sigmoid">({y * 1.0})};
        },
        inputs);
    CHECK(plan.Length() == 1);
    plan.Check(inputs);
    Call<"AssignAddVariableOp">({w, Random(product.w, 6, dtype)});
    plan.Check(inputs);
    if (dtype != DType::kFloat32) continue;
    plan.Check({WithElement(x, 11, NAN), inputs[1], inputs[2], inputs[3]});
    plan.Check({x, WithElement(inputs[1], 2, INFINITY), WithElement(inputs[2], 1, 0), inputs[3]});
  }
}

TEST_CASE("activations of several ops are folded, up to a value that is used again") {
  using T = const Tensor&;
  const std::vector<Unary> activations = {
      [](T x) { return x * Call<"Relu6">({x + 3.0}) / 6.0; },
      [](T x) { return Call<"LeakyRelu">({x}, {{"alpha", 0.3F}}); },
      [](T x) { return Select(Call<"Greater">({x, ScalarLike(0.5, x)}), x, ScalarLike(0, x)); },
      [](T x) { return Call<"ClipByValue">({x, ScalarLike(-1, x), ScalarLike(0.5, x)}); },
      [](T x) { return Call<"ClipByValue">({x, ScalarLike(1, x), ScalarLike(0.5, x)}); },
      [](T x) { return Call<"Minimum">({ScalarLike(-1, x), Call<"Relu">({x})}); },
      [](T x) { return Call<"Maximum">({x, ScalarLike(NAN, x)}); },
      [](T x) { return 1.0 - x; }};
  const Tensors inputs = {WithElement(Random({300, 9}, 1), 20, NAN), Random({9, 601}, 2)};
  for (const Unary& activation : activations) {
    const AgainstPlain once(
        [&](const Tensors& in) { return Tensors{activation(Call<"MatMul">(in))}; }, inputs);
    CHECK(once.Length() == 1);
    once.Check(inputs);
  }
  AgainstPlain(
      [](const Tensors& in) {
        const Tensor y = Call<"MatMul">(in) * 2.0;
        const Tensor gate = Call<"Sigmoid">({y});
        return Tensors{y * gate, gate};
      },
      inputs)
      .Check(inputs);
}

TEST_CASE("a projection to heads takes a bias for each head and feature") {
  const Tensors inputs = {Random({2, 5, 6}, 1), Random({6, 3, 7}, 2), Random({3, 7}, 3)};
  const AgainstPlain plan(
      [](const Tensors& in) {
        return Tensors{(EinsumOf("abc,cde->abde")(in[0], in[1]) + in[2]) * 0.25};
      },
      inputs);
  CHECK(plan.Length() == 1);
  plan.Check(inputs);
  for (const Shape& shape : {Shape{7}, Shape{3, 1}, Shape{1, 1, 1, 3, 7}, Shape{5, 3, 7}}) {
    plan.Check({inputs[0], inputs[1], Random(shape, 4)});
  }
  CHECK_THROWS_WITH(plan.Run({inputs[0], inputs[1], Random({7, 3}, 5)}),
                    ContainsSubstring("node 'AddV2'"));
}

TEST_CASE("a convolution takes its padding and a frozen batch norm, whatever the hints said") {
  const Tensors inputs = {Random({1, 6, 7, 3}, 1), Random({3, 3, 3, 5}, 2), Random({5}, 3),
                          Positive({5}, 4), Random({1, 5, 8, 5}, 5)};
  const AgainstPlain plan(
      [](const Tensors& in) {
        const Tensor y = Call<"Conv2D">({ZeroPadded(in[0]), in[1]}, Sliding("VALID"));
        return Tensors{Call<"Relu">({FrozenNorm(y, {in[2], in[3], in[2], in[3]}) + in[4]})};
      },
      inputs);
  CHECK(plan.Length() == 1);
  const auto with = [&](size_t i, const Tensor& other) {
    Tensors changed = inputs;
    changed[i] = other;
    return changed;
  };
  plan.Check(inputs);
  plan.Check(with(0, Random({3, 6, 7, 3}, 6)));
  plan.Check(with(0, Random({0, 6, 7, 3}, 6)));
  plan.Check(with(1, WithElement(inputs[1], 0, INFINITY)));
  plan.Check(with(3, WithElement(inputs[3], 0, 0)));
  plan.Check(with(4, Random({8, 1}, 7)));
  CHECK_THROWS_WITH(plan.Run(with(0, Random({6, 7, 3}, 8))), ContainsSubstring("node 'Pad'"));
  CHECK_THROWS_WITH(plan.Run(with(3, Positive({1}, 9))),
                    ContainsSubstring("node 'FusedBatchNormV3'"));
}

TEST_CASE("a padded convolution's gradients pad and slice nothing") {
  const bool is_depthwise = GENERATE(false, true);
  const Tensors inputs = {Random({2, 8, 9, 5}, 1), Random({3, 3, 5, is_depthwise ? 1 : 5}, 2),
                          Random({2, 4, 5, 5}, 3)};
  const AgainstPlain plan(
      [&](const Tensors& in) {
        const Ref<const Op> op =
            Prepare(is_depthwise ? "DepthwiseConv2dNative" : "Conv2D", Sliding("VALID", 2));
        return GradientsOf(
            [&](const Tensors& x) {
              return Tensors{CallAll(*op, Tensors{ZeroPadded(x[0]), x[1]})[0] * in[2]};
            },
            {in[0], in[1]});
      },
      inputs);
  CHECK(plan.Count("Pad") + plan.Count("Slice") == 0);
  plan.Check(inputs);
  plan.Check({inputs[0], inputs[1], WithElement(inputs[2], 0, INFINITY)});
}

TEST_CASE("a pool does without zeros only where they cannot win") {
  const bool rectifies = GENERATE(false, true);
  const int64_t size = GENERATE(2, 3);
  const Tensors x = {WithElement(Random({2, 6, 7, 3}, 1), 0, NAN)};
  const AgainstPlain plan(
      [&](const Tensors& in) {
        Attrs attrs = Sliding("VALID", 2);
        attrs.push_back({"ksize", Dims{1, size, size, 1}});
        return Tensors{Call<"MaxPool">({ZeroPadded(rectifies ? Call<"Relu">(in) : in[0])}, attrs)};
      },
      x);
  CHECK(plan.Count("Pad") == (rectifies && size == 3 ? 0 : 1));
  plan.Check(x, 0);
}

}  // namespace capstan::testing
