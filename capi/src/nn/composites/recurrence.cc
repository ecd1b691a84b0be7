#include "nn/composites/recurrence.h"

#include "graph/control_flow.h"
#include "runtime/call.h"

namespace capstan::nn {
namespace {

Recurrence::Result Unrolled(const Recurrence& recurrence, Tensors states,
                            const Tensors& sequences) {
  const int64_t length = sequences[0].dim(recurrence.time_axis);
  const int64_t axis = recurrence.time_axis;
  std::vector<Tensors> unpacked;
  for (const Tensor& sequence : sequences) {
    unpacked.push_back(CallAll<"Unpack">({sequence}, {{"num", length}, {"axis", axis}}));
  }
  Tensors outputs;
  for (int64_t time = 0; time < length; ++time) {
    Tensors steps;
    for (const Tensors& all : unpacked) steps.push_back(all[time]);
    states = recurrence.advance(states, steps);
    if (recurrence.keeps_outputs) outputs.push_back(states[0]);
  }
  return {states, recurrence.keeps_outputs ? Call<"Pack">(outputs, {{"axis", axis}}) : Tensor()};
}

Recurrence::Result Looped(const Recurrence& recurrence, const Tensors& first,
                          const Tensors& sequences) {
  const auto swap_time_to_front = [&](const Tensor& x) {
    return recurrence.time_axis == 0 ? x : Call<"Transpose">({x, Ints({1, 0, 2})});
  };
  const DType dtype = first[0].dtype();
  const Tensor length = DimOf(sequences[0], recurrence.time_axis);
  std::vector<Rows> rows;
  for (const Tensor& sequence : sequences) rows.emplace_back(swap_time_to_front(sequence));

  // The loop's variables: the step, the states, and perhaps the outputs so far.
  const auto states_in = [&](const Tensors& all) {
    return Tensors(all.begin() + 1, all.begin() + 1 + first.size());
  };
  Tensors initial = {Int(0)};
  initial.append(first);
  if (recurrence.keeps_outputs) {
    const Dims output_dims = {sequences[0].dim(1 - recurrence.time_axis), first[0].dim(1)};
    initial.push_back(
        Call<"EmptyTensorList">({Ints(output_dims), Int(-1)}, {{"element_dtype", dtype}}));
  }
  const auto has_steps_left = NewCallback(
      [&](Invocation& call) { call.results = {Call<"Less">({call.inputs[0], length})}; });
  const auto advance = NewCallback([&](Invocation& call) {
    const Tensors& now = call.inputs;
    Tensors steps;
    for (const Rows& all : rows) steps.push_back(all[now[0]]);
    const Tensors next = recurrence.advance(states_in(now), steps);
    call.results = {now[0] + Int(1)};
    call.results.append(next);
    if (recurrence.keeps_outputs) {
      call.results.push_back(Call<"TensorListPushBack">({now.back(), next[0]}));
    }
  });
  const Tensors last = Loop(CurrentFrame(), *has_steps_left, *advance, initial);
  if (!recurrence.keeps_outputs) return {states_in(last), {}};
  const Tensor outputs = Call<"TensorListStack">(
      {last.back(), ShapeOf(last[1])},
      {{"element_dtype", dtype}, {"num_elements", sequences[0].dim(recurrence.time_axis)}});
  return {states_in(last), swap_time_to_front(outputs)};
}

}  // namespace

Tensors LstmCell::Advance(const LstmGates& gates, const Tensor& cell) const {
  const auto opening = [&](const Tensor& gate, size_t peephole, const Tensor& seen) {
    return open(peepholes.empty() ? gate : gate + peepholes[peephole] * seen);
  };
  const Tensor taken = opening(gates.input, 0, cell);
  const Tensor kept = forgets_as_it_takes_in ? 1 - taken : opening(gates.forget, 2, cell);
  const Tensor next = kept * cell + taken * propose(gates.candidate);
  return {opening(gates.output, 1, next) * emit(next), next};
}

Tensor GruCell::Advance(const Tensor& projected, const Tensor& hidden) const {
  const auto product = [](const Tensor& x, const Tensor& kernel, const Tensor& bias) {
    const Tensor y = Call<"MatMul">({x, kernel}, {{"transpose_b", true}});
    return bias ? Call<"BiasAdd">({y, bias}) : y;
  };
  const int64_t units = candidate_kernel.dim(0);
  const Tensors parts = CallAll<"SplitV">(
      {projected, Ints({2 * units, units}, DType::kInt64), Int(1)}, {{"num_split", 2}});
  const Tensors gates = CallAll<"Split">(
      {Int(1), open(parts[0] + product(hidden, gate_kernel, {}))}, {{"num_split", 2}});
  const Tensor& update = gates[0];
  const Tensor& reset = gates[1];
  const Tensor recalled = resets_after_product
                              ? reset * product(hidden, candidate_kernel, candidate_bias)
                              : product(reset * hidden, candidate_kernel, candidate_bias);
  return (1 - update) * propose(parts[1] + recalled) + update * hidden;
}

Rows::Rows(const Tensor& all)
    : dtype_(all.dtype()),
      row_dims_(all.shape().Slice(1).dims()),
      list_(Call<"TensorListFromTensor">({all, Ints(row_dims_)})) {}

Tensor Rows::operator[](const Tensor& index) const {
  return Call<"TensorListGetItem">({list_, index, Ints(row_dims_)}, {{"element_dtype", dtype_}});
}

Tensor ZeroState(const Tensor& x, int batch_axis, int64_t units) {
  const Shape shape = {x.dim(batch_axis), units};
  const Tensor zeros =
      Call<"Fill">({Call<"Pack">({DimOf(x, batch_axis), Int(units)}), ScalarLike(0, x)});
  return zeros.shape() == shape ? zeros : Call<"EnsureShape">({zeros}, {{"shape", shape}});
}

Recurrence::Result Recurrence::Run(const Tensors& states, const Tensors& sequences) const {
  const int64_t length = sequences[0].dim(time_axis);
  return length > 0 && length <= most_unrolled ? Unrolled(*this, states, sequences)
                                               : Looped(*this, states, sequences);
}

}  // namespace capstan::nn
