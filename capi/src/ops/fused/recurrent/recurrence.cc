#include "ops/fused/recurrent/recurrence.h"

#include "graph/control_flow.h"
#include "runtime/call.h"

namespace capstan {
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
  return {states, recurrence.keeps_outputs ? Call<"Pack">(outputs, {{"axis", axis}}) : states[0]};
}

Recurrence::Result Looped(const Recurrence& recurrence, const Tensors& first,
                          const Tensors& sequences) {
  const auto swap_time_to_front = [&](const Tensor& x) {
    return recurrence.time_axis == 0 ? x : Call<"Transpose">({x, Ints({1, 0, 2})});
  };
  const DType dtype = first[0].dtype();
  const Tensor length = DimOf(sequences[0], recurrence.time_axis);
  std::vector<RowList> rows;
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
    for (const RowList& all : rows) steps.push_back(all[now[0]]);
    const Tensors next = recurrence.advance(states_in(now), steps);
    call.results = {now[0] + Int(1)};
    call.results.append(next);
    if (recurrence.keeps_outputs) {
      call.results.push_back(Call<"TensorListPushBack">({now.back(), next[0]}));
    }
  });
  const Tensors last = Loop(CurrentFrame(), *has_steps_left, *advance, initial);
  if (!recurrence.keeps_outputs) return {states_in(last), last[1]};
  const Tensor outputs = Call<"TensorListStack">(
      {last.back(), ShapeOf(first[0])},
      {{"element_dtype", dtype}, {"num_elements", sequences[0].dim(recurrence.time_axis)}});
  return {states_in(last), swap_time_to_front(outputs)};
}

}  // namespace

RowList::RowList(const Tensor& all)
    : dtype_(all.dtype()),
      row_dims_(all.shape().Slice(1).dims()),
      list_(Call<"TensorListFromTensor">({all, Ints(row_dims_)})) {}

Tensor RowList::operator[](const Tensor& index) const {
  return Call<"TensorListGetItem">({list_, index, Ints(row_dims_)}, {{"element_dtype", dtype_}});
}

Recurrence::Result Recurrence::Run(const Tensors& states, const Tensors& sequences) const {
  const int64_t length = sequences[0].dim(time_axis);
  return length > 0 && length <= most_unrolled ? Unrolled(*this, states, sequences)
                                               : Looped(*this, states, sequences);
}

Recurrence::Result SequencePass::Run(const Cell& cell, const Tensors& states,
                                     const Tensor& sequence) const {
  const auto in_order = [&](const Tensor& x) {
    return backwards ? Call<"ReverseV2">({x, Ints({time_axis})}) : x;
  };
  Recurrence recurrence = {nullptr, time_axis, keeps_outputs, most_unrolled};
  Recurrence::Result result;
  if (mask) {
    // The output is a state of its own, before the cell's.
    const Tensor zeros = ZerosFor(states[0]);
    recurrence.advance = [&](const Tensors& all, const Tensors& steps) {
      const Tensors next = cell(Tensors(all.begin() + 1, all.end()), steps[0]);
      Tensors chosen = {Select(steps[1], next[0], repeats_output ? all[0] : zeros)};
      for (size_t i = 0; i < next.size(); ++i) {
        chosen.push_back(Select(steps[1], next[i], all[1 + i]));
      }
      return chosen;
    };
    Tensors first = {zeros};
    first.append(states);
    result =
        recurrence.Run(first, {in_order(sequence), in_order(Call<"ExpandDims">({mask, Int(2)}))});
    result.states = Tensors(result.states.begin() + 1, result.states.end());
  } else {
    recurrence.advance = [&](const Tensors& all, const Tensors& steps) {
      return cell(all, steps[0]);
    };
    result = recurrence.Run(states, {in_order(sequence)});
  }
  if (keeps_outputs) result.outputs = in_order(result.outputs);
  return result;
}

}  // namespace capstan
