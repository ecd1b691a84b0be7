#include "nn/composites/recurrence.h"
#include "nn/initializers.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

constexpr int kGates = 4;  // Input, forget, candidate and output.

Tensor FirstState(const Tensor& given, const Tensor& x, int64_t units) {
  if (!given) return ZeroState(x, 0, units);
  const Shape shape = {x.dim(0), units};
  Check(given.dtype() == x.dtype() && given.shape().IsCompatibleWith(shape),
        "a state must be {}{}, got {}", x.dtype(), shape, given);
  return given;
}

void AddLstmWeights(LayerBuilder& b) {
  const int64_t units = b.args.Int("units");
  const int64_t width = kGates * units;
  const DType dtype = b.input().dtype();
  b.AddWeight("kernel", "glorot_uniform", dtype, {FeaturesOf(b.input(), 3, 3), width});
  b.AddWeight("recurrent_kernel", "orthogonal", dtype, {units, width});
  // The forget gate starts open.
  b.AddWeight("bias", Call<"Pad">({InitialValue("ones", dtype, {units}),
                                   Reshape(Ints({units, width / 2}, DType::kInt64), {1, 2})}));
}

Tensors RunLstm(const LayerCall& c) {
  const Tensor x = c.input();
  const int64_t units = c.args.Int("units");
  FeaturesOf(x, 3, 3);
  Check(x.dim(1) != 0, "there must be at least one time step, got {}", x);
  const Tensor kernel = c["kernel"];
  const Tensor recurrent_kernel = c["recurrent_kernel"];
  const Tensor projected = Project(x, kernel, c["bias"]);
  const auto sigmoid = [](const Tensor& gate) { return Call<"Sigmoid">({gate}); };
  const auto tanh = [](const Tensor& gate) { return Call<"Tanh">({gate}); };
  const LstmCell cell = {sigmoid, tanh, tanh};
  const auto advance = [&](const Tensors& states, const Tensors& steps) {
    const Tensors gates =
        CallAll<"Split">({Int(1), steps[0] + Call<"MatMul">({states[0], recurrent_kernel})},
                         {{"num_split", kGates}});
    return cell.Advance({gates[0], gates[1], gates[2], gates[3]}, states[1]);
  };
  const Recurrence recurrence = {
      .advance = advance, .time_axis = 1, .keeps_outputs = c.args.Bool("return_sequences")};
  const auto [last, outputs] = recurrence.Run(
      {FirstState(c.input(1), x, units), FirstState(c.input(2), x, units)}, {projected});
  return {outputs ? outputs : last[0], last[0], last[1]};
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Recurrent) {
  layers
      .Add("Lstm(units: int > 0, return_sequences: bool = false)",
           "A long short-term memory over sequences [batch, time, features]. It gives the last "
           "output, or with `return_sequences` every one. It has a `kernel` [features, 4 units], a "
           "`recurrent_kernel` [units, 4 units] and a `bias`.")
      .Build(AddLstmWeights)
      .Forward("call_with_state",
               "Applies the layer from the given states [batch, units], zeros by default, and "
               "gives the last ones too.",
               {"input", "hidden", "cell"}, {"output", "hidden", "cell"}, RunLstm);
}

}  // namespace capstan::nn
