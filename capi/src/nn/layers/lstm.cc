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

Tensors ApplyLstm(const LayerCall& c) {
  const Tensor x = c.input();
  const int64_t units = c.args.Int("units");
  FeaturesOf(x, 3, 3);
  Check(x.dim(1) != 0, "there must be at least one time step, got {}", x);
  const Tensor projected = Project(x, c["kernel"], c["bias"]);
  const auto [last, outputs] =
      RunLstm(projected, {c["recurrent_kernel"], kLstmGates}, FirstState(c.input(1), x, units),
              FirstState(c.input(2), x, units),
              {.time_axis = 1, .keeps_outputs = c.args.Bool("return_sequences")});
  return {outputs, last[0], last[1]};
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
               {"input", "hidden", "cell"}, {"output", "hidden", "cell"}, ApplyLstm);
}

}  // namespace capstan::nn
