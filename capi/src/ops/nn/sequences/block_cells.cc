// The fused LSTM and GRU ops of TensorFlow 1's models.

#include "ops/array/array_support.h"
#include "ops/composite.h"
#include "runtime/frame.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

Tensor Logistic(const Tensor& x) { return Call<"Sigmoid">({x}); }
Tensor ThroughLogistic(const Tensor& y, const Tensor& dy) { return Call<"SigmoidGrad">({y, dy}); }
Tensor ThroughTanh(const Tensor& y, const Tensor& dy) { return Call<"TanhGrad">({y, dy}); }
Tensor SumOfRows(const Tensor& x) { return Sum(x, Int(0)); }

Tensor Project(const Tensor& x, const Tensor& h, const Tensor& weights, const Tensor& bias) {
  return Call<"BiasAdd">({Call<"MatMul">({Concat({x, h}, 1), weights}), bias});
}

// The gradients of Project's x and h.
Tensors ProjectBack(const Tensor& grad, const Tensor& x, const Tensor& h, const Tensor& weights) {
  const Tensor both = Call<"MatMul">({grad, weights}, {{"transpose_b", true}});
  return CallAll<"SplitV">({both, Call<"Pack">({DimOf(x, 1), DimOf(h, 1)}), Int(1)},
                           {{"num_split", 2}});
}

// The operands of an LSTM cell, and then its results, in the ops' order.
enum : uint8_t { kX, kCsPrev, kHPrev, kW, kWci, kWcf, kWco, kB, kI, kCs, kF, kO, kCi, kCo, kH };

// The second version has its forget gate before the cell's input, and no forget_bias.
bool IsSecondVersion(const Op& op) { return op.name().ends_with("V2"); }

// Gives i, cs, f, o, ci, co and h.
Tensors LstmCell(const Op& op, TensorSpan in) {
  const Tensor all = Project(in[kX], in[kHPrev], in[kW], in[kB]);
  Tensors gates = CallAll<"Split">({Int(1), all}, {{"num_split", 4}});
  if (IsSecondVersion(op)) {
    std::swap(gates[1], gates[2]);
  } else {
    gates[2] = gates[2] + op.attr<float>("forget_bias");
  }
  const auto gate = [&](int index, const Tensor& state, int peephole) {
    return Logistic(op.attr<bool>("use_peephole") ? gates[index] + state * in[peephole]
                                                  : gates[index]);
  };
  const Tensor i = gate(0, in[kCsPrev], kWci);
  const Tensor f = gate(2, in[kCsPrev], kWcf);
  const Tensor ci = Call<"Tanh">({gates[1]});
  Tensor cs = i * ci + f * in[kCsPrev];
  if (const float limit = op.attr<float>("cell_clip"); limit > 0) {
    cs = Call<"ClipByValue">({cs, ScalarLike(-limit, cs), ScalarLike(limit, cs)});
  }
  const Tensor o = gate(3, cs, kWco);
  const Tensor co = Call<"Tanh">({cs});
  return {i, cs, f, o, ci, co, o * co};
}

// `in` is the cell's operands and results up to co, then the gradients of cs and h. Gives those of
// cs_prev, the gates, wci, wcf and wco. As in TensorFlow, they pass through cell_clip.
Tensors LstmCellBack(const Op& op, TensorSpan in) {
  const bool peeps = op.attr<bool>("use_peephole");
  const Tensor& h_grad = in[kCo + 2];
  const Tensor d_o = ThroughLogistic(in[kO], h_grad * in[kCo]);
  Tensor d_cs = ThroughTanh(in[kCo], h_grad * in[kO]) + in[kCo + 1];
  if (peeps) d_cs = d_cs + d_o * in[kWco];
  const Tensor d_i = ThroughLogistic(in[kI], d_cs * in[kCi]);
  const Tensor d_f = ThroughLogistic(in[kF], d_cs * in[kCsPrev]);
  Tensors gates = {d_i, ThroughTanh(in[kCi], d_cs * in[kI]), d_f, d_o};
  if (IsSecondVersion(op)) std::swap(gates[1], gates[2]);
  if (!peeps) {
    const Tensor zeros = ZerosFor(in[kWci]);
    return {d_cs * in[kF], Concat(gates, 1), zeros, zeros, zeros};
  }
  return {d_cs * in[kF] + d_i * in[kWci] + d_f * in[kWcf], Concat(gates, 1),
          SumOfRows(d_i * in[kCsPrev]), SumOfRows(d_f * in[kCsPrev]), SumOfRows(d_o * in[kCs])};
}

// A whole sequence has seq_len_max before the operands, and a time axis on x and the results.
// Returns the shape of a result.
Shape CheckLstm(const ShapeContext& c, bool is_sequence) {
  const int first = is_sequence ? 1 : 0;
  const Shape x = c.WithRank(first + kX, 2 + first);
  const int64_t cells = c.WithRank(first + kCsPrev, 2)[1];
  for (const int i : {kCsPrev, kHPrev}) ExpectShape(c, first + i, {x[-2], cells});
  ExpectShape(c, first + kW, {AddDims(x[-1], cells), MultiplyDims(4, cells)});
  for (const int i : {kWci, kWcf, kWco}) ExpectShape(c, first + i, {cells});
  ExpectShape(c, first + kB, {MultiplyDims(4, cells)});
  Shape result = x.Slice(0, -1).Concat({cells});
  for (int i = first + kI; i < c.num_inputs(); ++i) ExpectShape(c, i, result);
  if (is_sequence) {
    const int64_t steps = SizeFrom(c, 0);
    Check(x[0] < 0 || steps <= x[0], "seq_len_max is {}, but x is {}", steps, c.input(1));
  }
  return result;
}

Tensor StepOf(const Tensor& sequence, int64_t t) {
  return sequence.View(sequence.dtype(), sequence.shape().Slice(1),
                       t * (sequence.bytes() / sequence.dim(0)));
}

void SetStep(const Tensor& sequence, int64_t t, const Tensor& value) {
  CopyElements(value.dtype(), value.raw(), StepOf(sequence, t).raw(), value.size());
}

// An empty state leaves nothing to compute, however many steps are asked for.
int64_t StepsToRun(const KernelContext& c) {
  return c.input(1 + kCsPrev).size() == 0 ? 0 : c.input(0).ToInt();
}

void LstmSequence(KernelContext& c) {
  const Frame unrecorded = c.frame().Eager();
  const FrameScope scope(unrecorded);
  for (int i = 0; i < c.num_outputs(); ++i) c.AllocateZeros(i);
  Tensors in(c.inputs().begin() + 1, c.inputs().end());
  for (int64_t t = 0, steps = StepsToRun(c); t < steps; ++t) {
    in[kX] = StepOf(c.input(1 + kX), t);
    const Tensors results = LstmCell(c.op(), in);
    for (int i = 0; i < c.num_outputs(); ++i) SetStep(c.output(i), t, results[i]);
    in[kCsPrev] = results[kCs - kI];
    in[kHPrev] = results[kH - kI];
  }
}

void LstmSequenceBack(KernelContext& c) {
  const Frame unrecorded = c.frame().Eager();
  const FrameScope scope(unrecorded);
  const TensorSpan given = c.inputs().subspan(1);
  Tensors grads;  // Of each operand.
  for (int i = kX; i <= kB; ++i) grads.push_back(Tensor::Zeros(given[i].dtype(), given[i].shape()));
  for (int64_t t = StepsToRun(c) - 1; t >= 0; --t) {
    Tensors in(given.begin(), given.begin() + kI);
    in[kX] = StepOf(given[kX], t);
    if (t > 0) {
      in[kCsPrev] = StepOf(given[kCs], t - 1);
      in[kHPrev] = StepOf(given[kH], t - 1);
    }
    for (int i = kI; i <= kCo; ++i) in.push_back(StepOf(given[i], t));
    in.push_back(StepOf(given[kH + 1], t) + grads[kCsPrev]);
    in.push_back(StepOf(given[kH + 2], t) + grads[kHPrev]);
    const Tensors cell = LstmCellBack(c.op(), in);
    const Tensor& gates = cell[1];
    const Tensors x_and_h = ProjectBack(gates, in[kX], in[kHPrev], in[kW]);
    SetStep(grads[kX], t, x_and_h[0]);
    grads[kCsPrev] = cell[0];
    grads[kHPrev] = x_and_h[1];
    grads[kW] = grads[kW] +
                Call<"MatMul">({Concat({in[kX], in[kHPrev]}, 1), gates}, {{"transpose_a", true}});
    for (int i = 0; i < 3; ++i) grads[kWci + i] = grads[kWci + i] + cell[2 + i];
    grads[kB] = grads[kB] + SumOfRows(gates);
  }
  for (int i = kX; i <= kB; ++i) c.SetOutput(i, grads[i]);
}

// Only cs and h pass gradients on. The other results are there for the gradient op.
Gradients LstmSequenceGradient(const Backward& b) {
  Tensors inputs;
  for (int i = 0; i < b.num_inputs(); ++i) inputs.push_back(b.input(i));
  for (int i = 0; i < b.num_outputs(); ++i) inputs.push_back(b.output(i));
  inputs.append(Tensors{b.grad(kCs - kI), b.grad(kH - kI)});
  const OpDef& back = GetOp(IsSecondVersion(b.op()) ? "BlockLSTMGradV2" : "BlockLSTMGrad");
  Gradients gradients = {Gradient()};
  gradients.append(CallAll(back, inputs, AttrsOf(b.op())));
  return gradients;
}

// The inputs are x, h_prev, w_ru, w_c, b_ru and b_c. The gradient op's go on with r, u, c and d_h.
void CheckGru(ShapeContext& c) {
  const Shape x = c.WithRank(0, 2);
  const int64_t cells = c.WithRank(1, 2)[1];
  for (const int gates : {2, 1}) {
    ExpectShape(c, 4 - gates, {AddDims(x[1], cells), MultiplyDims(gates, cells)});
    ExpectShape(c, 6 - gates, {MultiplyDims(gates, cells)});
  }
  ExpectShape(c, 1, {x[0], cells});
  for (int i = 6; i < c.num_inputs(); ++i) ExpectShape(c, i, {x[0], cells});
}

Tensors GruCell(const Op& /*op*/, TensorSpan in) {
  const Tensor& h = in[1];
  const Tensors gates =
      CallAll<"Split">({Int(1), Logistic(Project(in[0], h, in[2], in[4]))}, {{"num_split", 2}});
  const Tensor candidate = Call<"Tanh">({Project(in[0], h * gates[0], in[3], in[5])});
  return {gates[0], gates[1], candidate, gates[1] * (h - candidate) + candidate};
}

Tensors GruCellBack(const Op& /*op*/, TensorSpan in) {
  const Tensor& h = in[1];
  const Tensor& reset = in[6];
  const Tensor& update = in[7];
  const Tensor& candidate = in[8];
  const Tensor& grad = in[9];
  const Tensor d_candidate = ThroughTanh(candidate, grad * (1 - update));
  const Tensors by_candidate = ProjectBack(d_candidate, in[0], h, in[3]);
  const Tensor d_gates = Concat({ThroughLogistic(reset, by_candidate[1] * h),
                                 ThroughLogistic(update, grad * (h - candidate))},
                                1);
  const Tensors by_gates = ProjectBack(d_gates, in[0], h, in[2]);
  return {by_gates[0] + by_candidate[0], by_gates[1] + by_candidate[1] * reset + grad * update,
          d_candidate, d_gates};
}

}  // namespace

CAPSTAN_OP_FAMILY(BlockCells) {
  const std::string operands = "x: T, cs_prev: T, h_prev: T, w: T, wci: T, wcf: T, wco: T, b: T";
  const std::string inner = "i: T, cs: T, f: T, o: T, ci: T, co: T";
  const auto forward = [&](const char* head, bool is_second) {
    return fmt::format(
        "{}{}) -> ({}, h: T) [{}, use_peephole: bool = false, T: floating]", head, operands, inner,
        is_second ? "cell_clip: float = 0" : "forget_bias: float = 1, cell_clip: float = 3");
  };
  const std::string peepholes = "wci_grad: T, wcf_grad: T, wco_grad: T";
  const ShapeRule check_cell = [](ShapeContext& c) { CheckLstm(c, false); };
  AddComposite(ops, forward("LSTMBlockCell(", false), LstmCell, check_cell).Internal();
  AddComposite(ops,
               fmt::format("LSTMBlockCellGrad({}, {}, cs_grad: T, h_grad: T) -> (cs_prev_grad: T,"
                           " dicfo: T, {}) [use_peephole: bool, T: floating]",
                           operands, inner, peepholes),
               LstmCellBack, check_cell)
      .LacksGradient()
      .Internal();

  for (const bool is_second : {false, true}) {
    ops.Add(forward(
                is_second ? "BlockLSTMV2(seq_len_max: int64, " : "BlockLSTM(seq_len_max: int64, ",
                is_second))
        .Shape([](ShapeContext& c) {
          const Shape result = CheckLstm(c, true);
          for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, result);
        })
        .Kernel(LstmSequence)
        .Gradient(Saves::AllInputs() | Saves::AllOutputs(), LstmSequenceGradient)
        .Internal();
    ops.Add(fmt::format("BlockLSTMGrad{}(seq_len_max: int64, {}, {}, h: T, cs_grad: T, h_grad: T)"
                        " -> (x_grad: T, cs_prev_grad: T, h_prev_grad: T, w_grad: T, {},"
                        " b_grad: T) [use_peephole: bool, T: floating]",
                        is_second ? "V2" : "", operands, inner, peepholes))
        .Shape([](ShapeContext& c) {
          CheckLstm(c, true);
          for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, c.shape(1 + i));
        })
        .Kernel(LstmSequenceBack)
        .LacksGradient()
        .Internal();
  }

  const std::string gru = "(x: T, h_prev: T, w_ru: T, w_c: T, b_ru: T, b_c: T";
  AddComposite(ops, "GRUBlockCell" + gru + ") -> (r: T, u: T, c: T, h: T) [T: floating]", GruCell,
               CheckGru)
      .Internal();
  AddComposite(ops,
               "GRUBlockCellGrad" + gru +
                   ", r: T, u: T, c: T, d_h: T) -> (d_x: T, d_h_prev: T, d_c_bar: T,"
                   " d_r_bar_u_bar: T) [T: floating]",
               GruCellBack, CheckGru)
      .LacksGradient()
      .Internal();
}

}  // namespace capstan
