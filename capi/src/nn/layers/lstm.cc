#include "graph/control_flow.h"
#include "nn/initializers.h"
#include "nn/layers/built_in.h"
#include "nn/layers/parts.h"

namespace capstan::nn {
namespace {

constexpr int kGates = 4;  // Input, forget, candidate and output.

struct State {
  Tensor hidden;
  Tensor cell;
};

// `projected` is one step's input, already multiplied by the kernel and biased.
State Advance(const State& state, const Tensor& projected, const Tensor& recurrent_kernel) {
  const Tensors gates =
      CallAll<"Split">({Int(1), projected + Call<"MatMul">({state.hidden, recurrent_kernel})},
                       {{"num_split", kGates}});
  const auto opening = [&](int gate) { return Call<"Sigmoid">({gates[gate]}); };
  const Tensor cell = opening(1) * state.cell + opening(0) * Call<"Tanh">({gates[2]});
  return {opening(3) * Call<"Tanh">({cell}), cell};
}

Tensor FirstState(const Tensor& given, const Tensor& x, int64_t units) {
  const Shape shape = {x.dim(0), units};
  if (given) {
    Check(given.dtype() == x.dtype() && given.shape().IsCompatibleWith(shape),
          "a state must be {}{}, got {}", x.dtype(), shape, given);
    return given;
  }
  const Tensor zeros = Call<"Fill">({Call<"Pack">({DimOf(x, 0), Int(units)}), ScalarLike(0, x)});
  return zeros.shape() == shape ? zeros : Call<"EnsureShape">({zeros}, {{"shape", shape}});
}

Tensors Unrolled(const Tensor& projected, const State& first, const Tensor& recurrent_kernel,
                 bool return_sequences) {
  State state = first;
  Tensors outputs;
  for (const Tensor& step :
       CallAll<"Unpack">({projected}, {{"num", projected.dim(1)}, {"axis", 1}})) {
    state = Advance(state, step, recurrent_kernel);
    if (return_sequences) outputs.push_back(state.hidden);
  }
  return {return_sequences ? Call<"Pack">(outputs, {{"axis", 1}}) : state.hidden, state.hidden,
          state.cell};
}

// For a trace that does not know the number of steps.
Tensors Looped(const Tensor& projected, const State& first, const Tensor& recurrent_kernel,
               bool return_sequences) {
  const auto swap_batch_and_time = [](const Tensor& x) {
    return Call<"Transpose">({x, Ints({1, 0, 2})});
  };
  const Attrs of_dtype = {{"element_dtype", projected.dtype()}};
  const Dims step_dims = {projected.dim(0), projected.dim(2)};
  const Dims state_dims = {projected.dim(0), recurrent_kernel.dim(0)};
  const Tensor length = DimOf(projected, 1);
  const Tensor steps =
      Call<"TensorListFromTensor">({swap_batch_and_time(projected), Ints(step_dims)});

  // The loop's variables: the step, the two states, and perhaps the outputs so far.
  Tensors initial = {Int(0), first.hidden, first.cell};
  if (return_sequences) {
    initial.push_back(Call<"EmptyTensorList">({Ints(state_dims), Int(-1)}, of_dtype));
  }
  const auto has_steps_left = NewCallback(
      [&](Invocation& call) { call.results = {Call<"Less">({call.inputs[0], length})}; });
  const auto advance = NewCallback([&](Invocation& call) {
    const Tensors& now = call.inputs;
    const Tensor step = Call<"TensorListGetItem">({steps, now[0], Ints(step_dims)}, of_dtype);
    const State next = Advance({now[1], now[2]}, step, recurrent_kernel);
    call.results = {now[0] + Int(1), next.hidden, next.cell};
    if (return_sequences) call.results.push_back(Call<"TensorListPushBack">({now[3], next.hidden}));
  });
  const Tensors last = Loop(CurrentFrame(), *has_steps_left, *advance, initial);
  if (!return_sequences) return {last[1], last[1], last[2]};
  return {swap_batch_and_time(Call<"TensorListStack">({last[3], ShapeOf(last[1])}, of_dtype)),
          last[1], last[2]};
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
  const State first = {FirstState(c.input(1), x, units), FirstState(c.input(2), x, units)};
  return (x.dim(1) > 0 ? Unrolled : Looped)(projected, first, recurrent_kernel,
                                            c.args.Bool("return_sequences"));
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
