#include <numeric>

#include "compiler/against_plain.h"
#include "runtime/variable.h"
#include "support/targets.h"

namespace capstan::testing {
namespace {

using Norm = std::function<Tensors(const Tensor& x, const Tensor& scale, const Tensor& offset)>;

// As Keras writes it. Either parameter may be absent. `after_moments` is shown them, and gives the
// scale.
Tensors ChainOfMoments(const Tensor& x, const Tensor& scale, const Tensor& offset, bool spreads,
                       const Unary& after_moments = nullptr) {
  Dims axes(x.rank() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  Dims shape(x.rank(), 1);
  shape.back() = x.dim(-1);
  const auto average = [&](const Tensor& of) {
    return Call<"Mean">({of, Ints(axes)}, {{"keep_dims", true}});
  };
  const auto spread = [&](const Tensor& vector) {
    return spreads ? Reshape(vector, shape) : vector;
  };
  const Tensor kept = average(x);
  const Tensor squares = average(Call<"SquaredDifference">({x, Call<"StopGradient">({kept})}));
  const Tensor mean = Call<"Squeeze">({kept}, {{"squeeze_dims", axes}});
  const Tensor variance = Call<"Squeeze">({squares}, {{"squeeze_dims", axes}});
  const Tensor moving = Call<"ConcatV2">({mean, variance, Int(0)});
  const Tensor factor = after_moments ? after_moments(moving) : scale;
  Tensor gain = Call<"Rsqrt">({spread(variance) + 1e-3});
  if (factor) gain = gain * spread(factor);
  return {x * gain + (offset ? spread(offset) - spread(mean) * gain : -spread(mean) * gain),
          moving};
}

Tensors StockNorm(const Tensor& x, const Tensor& scale, const Tensor& offset, bool is_training) {
  const Tensors all = CallAll<"FusedBatchNormV3">(
      {x, scale, offset, Call<"StopGradient">({offset}), Call<"StopGradient">({scale})},
      {{"is_training", is_training}, {"exponential_avg_factor", 0.25F}});
  return {all[0], Call<"ConcatV2">({all[1], all[2], Int(0)})};
}

// The swishes are functions, as in a loaded model.
Tensor Activated(std::string_view activation, const Tensor& x) {
  const Program swish = [](const Tensors& in) {
    return Tensors{in[0] * Call<"Sigmoid">({1.0 * in[0]})};
  };
  if (activation == "swish") return Traced(swish)({x})[0];
  if (activation != "hard swish") return CallAll(*Prepare(activation), Tensors{x})[0];
  return Traced([](const Tensors& in) { return Tensors{in[0] * Call<"Relu6">({in[0] + 3}) / 6}; })(
      {x})[0];
}

// The results of norm, residual and activation, and the gradients of a weighted sum of the first.
// The inputs are x, the scale, the offset, the residual and the weights.
Program StepOf(const Norm& norm, bool has_residual, const char* activation) {
  return [=](const Tensors& in) {
    Tensors results;
    const Tensors gradients = GradientsOf(
        [&](const Tensors& x) {
          results = norm(x[0], x[1], x[2]);
          const Tensor sum = has_residual ? x[3] + results[0] : results[0];
          results[0] = Activated(activation, sum);
          return Tensors{results[0] * in[4]};
        },
        {in.begin(), in.begin() + (has_residual ? 4 : 3)});
    results.append(gradients);
    return results;
  };
}

Tensors StepInputs(const Shape& shape) {
  return {Random(shape, 1), Random({shape[-1]}, 2, DType::kFloat32, 1, 5), Random({shape[-1]}, 3),
          Random(shape, 4), Random(shape, 5)};
}

}  // namespace

TEST_CASE("a batch norm takes in its residual and rectifier, forwards and backwards") {
  const bool has_residual = GENERATE(false, true);
  const char* const activation = GENERATE("Identity", "Relu", "Relu6", "swish", "hard swish");
  const Program chain =
      Traced([](const Tensors& in) { return ChainOfMoments(in[0], in[1], in[2], false); });
  const std::vector<Norm> norms = {
      [](auto& x, auto& scale, auto& offset) { return StockNorm(x, scale, offset, true); },
      [](auto& x, auto& scale, auto& offset) { return StockNorm(x, scale, offset, false); },
      [&](auto& x, auto& scale, auto& offset) { return chain({x, scale, offset}); }};
  for (size_t kind = 0; kind < norms.size(); ++kind) {
    for (const Shape& shape : {Shape{1, 1, 1, 3}, Shape{3, 5, 7, 19}, Shape{3, 23, 21, 72}}) {
      CAPTURE(has_residual, activation, kind, ToString(shape));
      Tensors inputs = StepInputs(shape);
      const AgainstPlain plan(StepOf(norms[kind], has_residual, activation), inputs);
      for (const char* op : {"Relu", "Relu6", "ReluGrad", "Relu6Grad", "SquaredDifference",
                             "Sigmoid", "_SwishGrad", "_HardSwishGrad"}) {
        CHECK(plan.Count(op) == 0);
      }
      if (!has_residual)
        CHECK(plan.Count("_BatchNorm") + plan.Count("FusedBatchNormV3") ==
              (activation == std::string("Identity") ? 1 : 0));
      plan.Check(inputs, 1e-4);
      inputs[0] = WithElement(WithElement(inputs[0], 0, NAN), 1, INFINITY);
      plan.Check(inputs, 1e-4);
    }
  }
}

TEST_CASE("the fused batch norm has the values and two derivatives of the chain of moments") {
  const int left_out = GENERATE(0, 1, 2);
  const bool spreads = GENERATE(false, true);
  const Program chain = [&](const Tensors& in) {
    const Tensors results = ChainOfMoments(in[0], left_out == 1 ? Tensor() : in[1],
                                           left_out == 2 ? Tensor() : in[2], spreads);
    return Tensors{Call<"Tanh">({results[0]}) + in[1] * in[2]};
  };
  const auto derivatives = [](const Program& f, const Tensors& in) {
    Tensors all = GradientsOf(f, in);
    all.append(
        GradientsOf([&](const Tensors& x) { return Tensors{GradientsOf(f, x)[0] * in[0]}; }, in));
    return all;
  };
  Tensors inputs = {Random({7, 3, 5}, 1), Positive({5}, 2), Random({5}, 3)};
  const AgainstPlain plan(chain, inputs);
  CHECK(plan.Count("Mean") == 0);
  plan.Check(inputs);
  const Tensors wanted = derivatives(chain, inputs);
  const Tensors got = derivatives(Traced(chain), inputs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto dense = [&](const Tensor& x) { return x ? x : ZerosFor(inputs[i % inputs.size()]); };
    CHECK(Difference(dense(got[i]), dense(wanted[i])) < 1e-4);
  }
  plan.Check({Random({0, 3, 5}, 1), inputs[1], inputs[2]});
  plan.Check({inputs[0], WithElement(inputs[1], 0, INFINITY), inputs[2]});
  if (!spreads) plan.Check({inputs[0], Positive({3, 1}, 4), inputs[2]});
}

TEST_CASE(
    "a chain of moments is fused even if its scale is read after its statistics are written") {
  const Tensor moving = NewVariable(Random({10}, 1));
  const Tensor scale = NewVariable(Positive({5}, 2));
  const Program chain = [&](const Tensors& in) {
    const auto update_and_read = [&](const Tensor& moments) {
      Call<"AssignVariableOp">({moving, moments});
      return Read(scale);
    };
    return Tensors{ChainOfMoments(in[0], {}, in[1], false, update_and_read)[0], Read(moving)};
  };
  const Program called = Traced(chain);
  const Tensors inputs = {Random({7, 3, 5}, 3), Random({5}, 4), Random({7, 3, 5}, 5)};
  const auto step = [](const Program& f) -> Program {
    return [&f](const Tensors& in) {
      return GradientsOf([&](const Tensors& x) { return Tensors{f(x)[0] * in[2]}; },
                         {in[0], in[1]});
    };
  };
  const AgainstPlain plan(step(called), inputs);
  CHECK(plan.Count("_BatchNorm") == 1);
  CHECK(Difference(plan.Run(inputs)[0], step(chain)(inputs)[0]) < 1e-4);
  AgainstPlain(chain, inputs).Check(inputs);
}

TEST_CASE("a batch norm and its swish run one by one for a gradient that turns out to broadcast") {
  Tensors inputs = StepInputs({2, 3, 3, 5});
  const AgainstPlain plan(
      [](const Tensors& in) {
        const Tensors norm = CallAll<"FusedBatchNormV3">({in[0], in[1], in[2], in[2], in[1]});
        // The gradient that tf.nn.silu saves.
        const Tensor scaled = 1.0 * norm[0];
        const Tensor gate = Call<"Sigmoid">({scaled});
        const Tensor grad = in[3] * (gate * (1.0 + scaled * (1.0 - gate)));
        return Tensors{
            CallAll<"FusedBatchNormGradV3">({grad, in[0], in[1], norm[3], norm[4], norm[5]})[0]};
      },
      inputs);
  CHECK(plan.Length() == 2);
  plan.Check(inputs);
  inputs[3] = Random({3, 1}, 6);
  plan.Check(inputs);
}

TEST_CASE("moments are accurate far from zero and with outliers, on every instruction set") {
  const Shape shape = GENERATE(Shape{4, 25, 25, 3}, Shape{1, 50, 50, 40});
  const Tensor x = Random(shape, 1, DType::kFloat32, 1000, 1001);
  // One of the rows from which the mean is first guessed.
  for (int64_t i = 0; i < shape[-1]; ++i) x.data<float>()[364 * shape[-1] + i] = 3000;
  const Tensor ones = Call<"Fill">({Ints({shape[-1]}), Scalar(1, DType::kFloat32)});
  const Tensor wanted = ChainOfMoments(Cast(x, DType::kFloat64), {}, {}, false)[1];
  ForEachTarget([&] {
    for (const bool first : {false, true}) {
      const Tensors all = CallAll<"FusedBatchNormV3">(
          {first ? Permuted(x, {0, 3, 1, 2}) : x, ones, ones, ones, ones},
          {{"data_format", first ? "NCHW" : "NHWC"}});
      CHECK(Difference(Call<"ConcatV2">({all[3], all[4], Int(0)}), wanted) < 5e-6);
    }
  });
}

TEST_CASE("a residual that turns out to broadcast is added by its own op") {
  Tensors inputs = StepInputs({2, 3, 3, 5});
  const AgainstPlain plan(
      [](const Tensors& in) {
        return Tensors{Call<"Relu">({StockNorm(in[0], in[1], in[2], true)[0] + in[3]})};
      },
      inputs);
  CHECK(plan.Length() == 1);
  inputs[3] = Random({3, 1}, 6);
  plan.Check(inputs);
  inputs[1] = Random({4}, 7);
  CHECK_THROWS_WITH(plan.Run(inputs), ContainsSubstring("node 'FusedBatchNormV3'"));
}

TEST_CASE("a rectifier's gradient is made in the pass that sums it for a bias and a scale") {
  const bool scales = GENERATE(false, true);
  const Norm affine = [&](const Tensor& x, const Tensor& scale, const Tensor& offset) {
    return Tensors{scales ? x * scale + offset : Call<"BiasAdd">({x * SumAll(scale), offset})};
  };
  Tensors inputs = StepInputs({131, 9, 37});
  inputs[1] = inputs[1] * 0.25;
  const AgainstPlain plan(StepOf(affine, false, "Relu6"), inputs);
  CHECK(plan.Count("Relu6Grad") + plan.Count("BiasAddGrad") == 0);
  if (scales) CHECK(plan.Count("Sum") == 0);
  plan.Check(inputs, 1e-4);
}

TEST_CASE("a frozen batch norm goes into its convolution even under a gradient") {
  const Tensors inputs = {Random({2, 5, 5, 3}, 1), Random({3, 3, 3, 7}, 2), Positive({7}, 3)};
  const AgainstPlain plan(
      [](const Tensors& in) {
        return GradientsOf(
            [&](const Tensors& x) {
              const Tensor y = Call<"Conv2D">(x, Sliding("SAME"));
              return Tensors{Call<"Relu">({StockNorm(y, in[2], in[2], false)[0]})};
            },
            {in[0], in[1]});
      },
      inputs);
  CHECK(plan.Count("Conv2D") == 0);
  plan.Check(inputs);
}

}  // namespace capstan::testing
