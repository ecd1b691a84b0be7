// The whole loop of an LSTM or a GRU, less the input's product. See SequencePass for the attrs.

#include <algorithm>

#include "cpu/recurrent/loop.h"
#include "ops/fused/fused_op.h"
#include "ops/fused/recurrent/cells.h"
#include "ops/fused/recurrent/recurrence.h"
#include "runtime/cancellation.h"

namespace capstan {
namespace {

// The inputs. The fourth is an LSTM's cell state or a GRU's bias.
constexpr int kProjected = 0;
constexpr int kKernel = 1;
constexpr int kHidden = 2;
constexpr int kCell = 3;
constexpr int kBias = 3;
constexpr int kMask = 4;

bool IsLstm(const Op& op) { return op.name() == "_Lstm"; }
std::string_view GateLetters(const Op& op) { return IsLstm(op) ? kLstmGates : kGruGates; }
int TimeAxis(const Op& op) { return static_cast<int>(op.attr<int64_t>("time_axis")); }

void RecurrentShapes(ShapeContext& c) {
  const std::string_view letters = GateLetters(c.op());
  const auto& order = c.attr<std::string>("gate_order");
  Check(std::ranges::is_permutation(order, letters), "gate_order must rearrange '{}', got '{}'",
        letters, order);
  const int time_axis = TimeAxis(c.op());
  Check(time_axis == 0 || time_axis == 1, "time_axis must be 0 or 1, got {}", time_axis);
  Check(c.num_inputs() <= kMask + 1, "there may be one mask, got {}", c.num_inputs() - kMask);

  const auto fitted = [&](int i, const Shape& wanted) {
    const std::optional<Shape> merged = Merge(c.shape(i), wanted);
    Check(merged.has_value(), "{} must be {}, got {}", c.input_name(i), wanted, c.input(i));
    return *merged;
  };
  const int units_axis = c.attr<bool>("transposes_kernel") ? 1 : 0;
  const Shape kernel = c.WithRank(kKernel, 2);
  Shape state = fitted(kHidden, {c.WithRank(kProjected, 3)[1 - time_axis], kernel[units_axis]});
  if (IsLstm(c.op())) state = fitted(kCell, state);
  const int64_t width = state[1] < 0 ? kUnknownDim : CheckedMultiply(state[1], std::ssize(letters));
  fitted(kKernel, units_axis == 0 ? Shape{state[1], width} : Shape{width, state[1]});
  if (!IsLstm(c.op())) fitted(kBias, {width});
  Shape steps = time_axis == 0 ? Shape{kUnknownDim, state[0]} : Shape{state[0], kUnknownDim};
  steps = fitted(kProjected, steps.Concat({width})).Slice(0, 2);
  if (c.num_inputs() > kMask) steps = fitted(kMask, steps);

  c.SetShape(0, c.attr<bool>("keeps_outputs") ? steps.Concat({state[1]}) : state);
  for (int i = 1; i + 1 < c.num_outputs(); ++i) c.SetShape(i, state);
}

Tensors RecurrentBody(const Op& op, TensorSpan given) {
  // A loop that others wrote may not state these ranks.
  const auto input = [&](int i, int rank) {
    if (given[i].rank() >= 0) return given[i];
    return Call<"EnsureShape">({given[i]}, {{"shape", Shape::OfRank(rank)}});
  };
  const auto sigmoid = [](const Tensor& x) { return Call<"Sigmoid">({x}); };
  const auto tanh = [](const Tensor& x) { return Call<"Tanh">({x}); };
  const RecurrentKernel kernel = {given[kKernel], op.attr<std::string>("gate_order"),
                                  op.attr<bool>("transposes_kernel")};
  const SequencePass pass = {TimeAxis(op),
                             op.attr<bool>("backwards"),
                             op.attr<bool>("keeps_outputs"),
                             given.size() > kMask ? input(kMask, 2) : Tensor(),
                             op.attr<bool>("repeats_output"),
                             op.attr<int64_t>("most_unrolled")};
  Tensors states = {input(kHidden, 2)};
  SequencePass::Cell advance;
  if (IsLstm(op)) {
    states.push_back(input(kCell, 2));
    advance = [&, cell = LstmCell{kernel.gate_order, sigmoid, tanh, tanh}](const Tensors& now,
                                                                           const Tensor& step) {
      return cell.Advance(step + kernel.Times(now[0]), now[1]);
    };
  } else {
    const GruCell cell(sigmoid, tanh, kernel, given[kBias], op.attr<bool>("resets_after_product"));
    advance = [cell](const Tensors& now, const Tensor& step) {
      return Tensors{cell.Advance(step, now[0])};
    };
  }
  const Recurrence::Result result = pass.Run(advance, states, input(kProjected, 3));
  Tensors outputs = {result.outputs};
  outputs.append(result.states);
  return outputs;
}

cpu::CellKind CellKindOf(const Op& op) {
  if (IsLstm(op)) return cpu::CellKind::kLstm;
  return op.attr<bool>("resets_after_product") ? cpu::CellKind::kGruResettingAfter
                                               : cpu::CellKind::kGruResettingBefore;
}

cpu::RecurrentLoop DescribeLoop(const Op& op, TensorSpan inputs, const Frame& frame) {
  const Tensor& projected = inputs[kProjected];
  const Tensor& kernel = inputs[kKernel];
  const cpu::MatrixView stored = {kernel.raw(), kernel.dim(1), 1, false, kernel.derived()};
  cpu::RecurrentLoop loop = {
      .cell = CellKindOf(op),
      .steps = projected.dim(TimeAxis(op)),
      .batch = inputs[kHidden].dim(0),
      .units = inputs[kHidden].dim(1),
      .is_time_major = TimeAxis(op) == 0,
      .backwards = op.attr<bool>("backwards"),
      .keeps_outputs = op.attr<bool>("keeps_outputs"),
      .repeats_output = op.attr<bool>("repeats_output"),
      .columns = {},
      .projected = projected.data<float>(),
      .kernel = op.attr<bool>("transposes_kernel") ? stored.Transposed() : stored,
      .bias = IsLstm(op) ? nullptr : inputs[kBias].data<float>(),
      .mask = inputs.size() > kMask ? inputs[kMask].data<bool>() : nullptr,
      .check_stop = [&frame, inputs] { StopCheck(frame).Before(inputs); }};
  for (int gate = 0; gate < loop.gates(); ++gate) {
    const size_t place = op.attr<std::string>("gate_order").find(GateLetters(op)[gate]);
    loop.columns[gate] = static_cast<int64_t>(place) * loop.units;
  }
  return loop;
}

bool RecurrentForward(FusedForward& forward) {
  KernelContext& c = forward.c;
  if (c.input(kProjected).dtype() != DType::kFloat32 || c.input(kProjected).size() == 0)
    return false;
  const cpu::RecurrentLoop loop = DescribeLoop(c.op(), c.inputs(), c.frame());
  const bool has_cell = IsLstm(c.op());
  cpu::RunRecurrence(
      loop, {c.input(kHidden).data<float>(), has_cell ? c.input(kCell).data<float>() : nullptr},
      c.Allocate(0).data<float>(),
      {c.Allocate(1).data<float>(), has_cell ? c.Allocate(2).data<float>() : nullptr},
      forward.Workspace(cpu::WorkspaceFloats(loop)));
  return true;
}

bool RecurrentBackward(FusedBackward& b) {
  // The loop works in those of the sequence and the states, whether they are needed or not.
  const auto of_state = [&](int input, int output) {
    const Tensor& grad = b.grads[output];
    b.gradients[input] =
        grad ? grad.Clone() : Tensor::Zeros(DType::kFloat32, b.inputs[input].shape());
    return b.gradients[input].data<float>();
  };
  const auto if_needed = [&](int input) {
    return b.needs(input) ? b.Allocate(input).data<float>() : nullptr;
  };
  const bool has_cell = IsLstm(b.op);
  cpu::DifferentiateRecurrence(
      DescribeLoop(b.op, b.inputs, b.frame), b.workspace,
      {.outputs = b.grads[0] ? b.grads[0].data<float>() : nullptr,
       .states = {of_state(kHidden, 1), has_cell ? of_state(kCell, 2) : nullptr},
       .projected = b.Allocate(kProjected).data<float>(),
       .kernel = if_needed(kKernel),
       .bias = has_cell ? nullptr : if_needed(kBias)});
  return true;
}

}  // namespace

CAPSTAN_OP_FAMILY(RecurrentLoops) {
  const std::string attrs =
      "T: floating, N: int >= 0, transposes_kernel: bool = false, time_axis: int = 0,"
      " backwards: bool = false, keeps_outputs: bool = true, repeats_output: bool = false,"
      " most_unrolled: int = 0]";
  const FusedOp fused = {RecurrentBody, RecurrentShapes, RecurrentForward, RecurrentBackward};
  AddFused(ops,
           "_Lstm(projected: T, kernel: T, hidden: T, cell: T, mask: N*bool)"
           " -> (outputs: T, last_hidden: T, last_cell: T) [gate_order: string = 'ifco', " +
               attrs,
           fused);
  AddFused(
      ops,
      "_Gru(projected: T, kernel: T, hidden: T, bias: T, mask: N*bool)"
      " -> (outputs: T, last_hidden: T) [gate_order: string = 'urc', resets_after_product: bool, " +
          attrs,
      fused);
}

}  // namespace capstan
