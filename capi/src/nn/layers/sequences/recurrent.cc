#include "nn/composites/recurrence.h"
#include "nn/initializers.h"
#include "nn/layers/built_in.h"
#include "nn/layers/padding.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

constexpr int kLstmGateCount = 4;  // Input, forget, candidate and output.
constexpr int kGruGateCount = 3;   // Update, reset and candidate.

// One call of either layer.
struct RecurrentCall {
  explicit RecurrentCall(const LayerCall& call) : c(call), x(call.input()) {
    FeaturesOf(x, 3, 3);
    Check(x.dim(1) != 0, "there must be at least one time step, got {}", x);
    pass = {.time_axis = 1,
            .backwards = c.args.Bool("backwards"),
            .keeps_outputs = c.args.Bool("return_sequences"),
            .mask = TimeMaskOf(x),
            .repeats_output = true};
  }

  // Padding that is not finite would spoil the gradients.
  Tensor Projected(const Tensor& bias) const {
    return Project(WithPaddingAt(x, pass.mask, 0), c["kernel"], bias);
  }

  Tensor FirstState(size_t input) const {
    const Shape shape = {x.dim(0), c.args.Int("units")};
    Tensor given = c.input(input);
    if (!given) return ZeroState(x, 0, shape[1]);
    Check(given.dtype() == x.dtype() && given.shape().IsCompatibleWith(shape),
          "a state must be {}{}, got {}", x.dtype(), shape, given);
    return given;
  }

  Tensors Outputs(const Recurrence::Result& result) const {
    Tensors outputs = {pass.keeps_outputs ? WithMask(result.outputs, pass.mask) : result.outputs};
    outputs.append(result.states);
    return outputs;
  }

  const LayerCall& c;
  const Tensor x;
  SequencePass pass;
};

void AddRecurrentKernels(LayerBuilder& b, int gates) {
  const int64_t units = b.args.Int("units");
  const DType dtype = b.input().dtype();
  b.AddWeight("kernel", "glorot_uniform", dtype, {FeaturesOf(b.input(), 3, 3), gates * units});
  b.AddWeight("recurrent_kernel", "orthogonal", dtype, {units, gates * units});
}

void AddLstmWeights(LayerBuilder& b) {
  AddRecurrentKernels(b, kLstmGateCount);
  const int64_t units = b.args.Int("units");
  // The forget gate starts open.
  b.AddWeight("bias", Call<"Pad">({InitialValue("ones", b.input().dtype(), {units}),
                                   Reshape(Ints({units, 2 * units}, DType::kInt64), {1, 2})}));
}

Tensors ApplyLstm(const LayerCall& c) {
  const RecurrentCall call(c);
  const Tensor projected = call.Projected(c["bias"]);
  const Tensor hidden = call.FirstState(1);
  const Tensor cell = call.FirstState(2);
  return call.Outputs(
      RunLstm(projected, {c["recurrent_kernel"], kLstmGates}, hidden, cell, call.pass));
}

void AddGruWeights(LayerBuilder& b) {
  AddRecurrentKernels(b, kGruGateCount);
  const int64_t width = kGruGateCount * b.args.Int("units");
  b.AddWeight("bias", "zeros", b.input().dtype(),
              b.args.Bool("reset_after") ? Dims{2, width} : Dims{width});
}

Tensors ApplyGru(const LayerCall& c) {
  const RecurrentCall call(c);
  const bool resets_after = c.args.Bool("reset_after");
  const Tensors biases =
      resets_after ? CallAll<"Unpack">({c["bias"]}, {{"num", 2}}) : Tensors{c["bias"], Tensor()};
  const Tensor projected = call.Projected(biases[0]);
  const Tensor hidden = call.FirstState(1);
  return call.Outputs(RunGru(projected, {c["recurrent_kernel"], kGruGates}, biases[1], resets_after,
                             hidden, call.pass));
}

}  // namespace

CAPSTAN_LAYER_FAMILY(Recurrent) {
  const std::string over_sequences =
      " over sequences [batch, time, features]. It gives the last output, or with "
      "`return_sequences` every one. If it runs `backwards`, each output is still at the place of "
      "its step. A masked step keeps the state, and repeats the output before it. ";
  layers
      .Add("Lstm(units: int > 0, return_sequences: bool = false, backwards: bool = false)",
           "A long short-term memory" + over_sequences +
               "It has a `kernel` [features, 4 units], a `recurrent_kernel` [units, 4 units] and a "
               "`bias`.")
      .Build(AddLstmWeights)
      .With(Masks::kHeeded)
      .ForwardAll(ApplyLstm)
      .Offer({"call_with_state",
              "Applies the layer from the given states [batch, units], zeros by default, and "
              "gives the last ones too.",
              {"input", "hidden", "cell"},
              {"output", "hidden", "cell"}});

  layers
      .Add(
          "Gru(units: int > 0, return_sequences: bool = false, backwards: bool = false,"
          " reset_after: bool = true)",
          "A gated recurrent unit" + over_sequences +
              "It has a `kernel` [features, 3 units], a `recurrent_kernel` [units, 3 units] and a "
              "`bias`. With `reset_after`, as in Keras and PyTorch, the reset gate acts after the "
              "recurrent product, and the bias has a row for each kernel.")
      .Build(AddGruWeights)
      .With(Masks::kHeeded)
      .ForwardAll(ApplyGru)
      .Offer({"call_with_state",
              "Applies the layer from the given state [batch, units], zeros by default, and gives "
              "the last one too.",
              {"input", "hidden"},
              {"output", "hidden"}});
}

}  // namespace capstan::nn
