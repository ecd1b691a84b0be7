#pragma once

#include <optional>
#include <string>

#include "graph/control_flow.h"
#include "model/onnx/translators/control/repeat.h"
#include "nn/composites/recurrence.h"
#include "runtime/call.h"
#include "support/programs.h"
#include "support/tensors.h"

// While loops as Keras writes them.

namespace capstan::testing {

// The operands of a layer's loop.
enum LayerInput : uint8_t {
  kSteps,
  kInputKernel,
  kStateKernel,
  kBiases,
  kFirstHidden,
  kFirstCell,
  kStepMask
};

enum class Twist : uint8_t {
  kNone,
  // These are still the same cell.
  kInputDropout,
  kFewerSteps,
  kSharedFirstState,
  kFactorsOfOnes,
  // These are not.
  kOtherActivation,
  kForgetBias,
  kSameGateTwice,
  kStoppedGradient,
  kListsOtherValue,
  kOnesWhenMasked,
  kUnmaskedHidden,
  kCountsByTwo,
  kListReadOtherwise,
};

struct OnnxTest {
  double limit;
  bool looks_ahead;
  bool starts = true;
  DType dtype = DType::kInt32;
};

struct KerasLoop {
  static constexpr int64_t kUnits = 3;

  int64_t width() const { return kUnits * (cell == "lstm" ? 4 : cell == "plain" ? 1 : 3); }

  Tensors Inputs(int64_t steps, int64_t batch = 4) const {
    const int64_t first = twist == Twist::kSharedFirstState ? 1 : batch;
    return {Random({steps, batch, 2}, 1), Random({2, width()}, 2),    Random({kUnits, width()}, 3),
            Random({2, width()}, 4),      Random({first, kUnits}, 5), Random({first, kUnits}, 6),
            Random({steps, batch, 1}, 7)};
  }

  static Tensor Columns(const Tensor& x, int64_t begin, int64_t end) {
    return Call<"StridedSlice">(
        {x, Ints({0, begin * kUnits}), Ints({0, end * kUnits}), Ints({1, 1})},
        {{"begin_mask", 1}, {"end_mask", 1}});
  }
  Tensor Biased(const Tensor& x, const Tensors& in, int row) const {
    return has_bias ? Call<"BiasAdd">({x, CallAll<"Unpack">({in[kBiases]}, {{"num", 2}})[row]}) : x;
  }
  static Tensor Open(const Tensor& x) { return Call<"Sigmoid">({x}); }
  Tensor Squash(const Tensor& x) const {
    return twist == Twist::kOtherActivation ? Call<"Softsign">({x}) : Call<"Tanh">({x});
  }

  // As a layer that has recurrent dropout computes it.
  Tensors AdvanceGateByGate(const Tensors& in, const Tensor& x, const Tensor& hidden,
                            const Tensor& state) const {
    const auto product = [&](const Tensor& a, int kernel, int gate) {
      Tensor y = Call<"MatMul">({a, Columns(in[kernel], gate, gate + 1)});
      const bool is_recurrent = kernel == kStateKernel;
      if (!has_bias || (is_recurrent && cell != "gru_after")) return y;
      return y + CallAll<"Unpack">({Columns(in[kBiases], gate, gate + 1)},
                                   {{"num", 2}})[is_recurrent ? 1 : 0];
    };
    const auto sum = [&](int gate, const Tensor& seen) {
      const int recalled = twist == Twist::kSameGateTwice && gate == 1 ? 0 : gate;
      return product(x, kInputKernel, gate) + product(seen, kStateKernel, recalled);
    };
    if (cell == "lstm") {
      const Tensor next =
          Open(sum(1, hidden)) * state + Open(sum(0, hidden)) * Squash(sum(2, hidden));
      return {Open(sum(3, hidden)) * Squash(next), next};
    }
    const Tensor update = Open(sum(0, hidden));
    const Tensor reset = Open(sum(1, hidden));
    const Tensor candidate =
        cell == "gru_after" ? product(x, kInputKernel, 2) + reset * product(hidden, kStateKernel, 2)
                            : sum(2, reset * hidden);
    return {update * hidden + (1 - update) * Squash(candidate), state};
  }

  Tensors Advance(const Tensors& in, Tensor x, const Tensor& hidden, const Tensor& state) const {
    const auto times = [](const Tensor& a, const Tensor& b) { return Call<"MatMul">({a, b}); };
    if (twist == Twist::kInputDropout) x = x * Literal(Random({4, 2}, 8));
    if (twist == Twist::kFactorsOfOnes) x = x * Call<"OnesLike">({x});
    if (is_gate_by_gate) return AdvanceGateByGate(in, x, hidden, state);
    const Tensor given = times(x, in[kInputKernel]);
    const Tensor& kernel = in[kStateKernel];
    const Tensor seen = twist == Twist::kStoppedGradient ? Call<"StopGradient">({hidden}) : hidden;
    const int second = twist == Twist::kSameGateTwice ? 0 : 1;
    const auto shifted = [&](const Tensor& sum) {
      return twist == Twist::kForgetBias ? sum + 1 : sum;
    };
    if (cell == "plain") return {Squash(Biased(given, in, 0) + times(seen, kernel)), state};
    if (cell == "lstm") {
      const Tensors z = CallAll<"Split">({Int(1), Biased(given + times(seen, kernel), in, 0)},
                                         {{"num_split", 4}});
      const Tensor next = Open(shifted(z[second])) * state + Open(z[0]) * Squash(z[2]);
      return {Open(z[3]) * Squash(next), next};
    }
    const Tensors z = CallAll<"Split">({Int(-1), Biased(given, in, 0)}, {{"num_split", 3}});
    const bool after = cell == "gru_after";
    const Tensor inner =
        after ? Biased(times(seen, kernel), in, 1) : times(seen, Columns(kernel, 0, 2));
    const Tensor update = Open(shifted(z[0] + Columns(inner, 0, 1)));
    const Tensor reset = Open(z[second] + Columns(inner, 1, 2));
    const Tensor recalled =
        after ? reset * Columns(inner, 2, 3) : times(reset * hidden, Columns(kernel, 2, 3));
    return {update * hidden + (1 - update) * Squash(z[2] + recalled), state};
  }

  // As it is converted to ONNX's Loop, which gathers each step and then tests whether to go on.
  Tensors InOnnx(const Tensors& in, const OnnxTest& test) const {
    const Tensor batch_first = Call<"Transpose">({in[kSteps], Ints({1, 0, 2})});
    const Tensor length = DimOf(in[kSteps], 0, DType::kInt64);
    const auto trip = [&](const Tensor& index, const onnx::Values& now) {
      const Tensor wrapped =
          Select(Call<"Less">({index, ScalarLike(0, index)}), index + length, index);
      const Tensors next = Advance(in, Call<"GatherV2">({batch_first, wrapped, Int(1)}),
                                   now[0].tensor(), now[1].tensor());
      const Tensor counted = test.looks_ahead ? index + 1 : index;
      return onnx::Trip{Call<"Less">({Cast(counted, test.dtype), Scalar(test.limit, test.dtype)}),
                        {next[0], next[1]},
                        {next[0]}};
    };
    const onnx::ValueInfo row = {"", onnx::ElementType::kFloat32, {4, kUnits}};
    const onnx::Values last =
        onnx::Repetition{length, Scalar(test.starts ? 1 : 0, DType::kBool), trip, {&row, 1}}.Run(
            {in[kFirstHidden], in[kFirstCell]});
    return {last[2].tensor(), last[0].tensor(), last[1].tensor()};
  }

  Tensors operator()(const Tensors& in) const {
    if (onnx_test) return InOnnx(in, *onnx_test);
    const Tensor length = DimOf(in[kSteps], 0);
    const Tensor row = Ints({-1, kUnits});
    const RowList steps(in[kSteps]);
    const RowList mask(Call<"Greater">({in[kStepMask], Scalar(0, DType::kFloat32)}));
    const Tensor zeros = Call<"ZerosLike">({in[kFirstHidden]});
    const Tensor blank = twist == Twist::kOnesWhenMasked ? zeros + 1 : zeros;
    // The time, the outputs, the last output and the two states.
    const auto trip = [&](const Tensors& now) {
      Tensors next = Advance(in, steps[now[0]], now[3], now[4]);
      Tensor output = twist == Twist::kListsOtherValue ? -next[0] : next[0];
      if (masking != "none") {
        const Tensor keeps = Call<"Tile">({mask[now[0]], Ints({1, 1})});
        output = Select(keeps, output, masking == "zero" ? blank : now[2]);
        if (twist != Twist::kUnmaskedHidden) next[0] = Select(keeps, next[0], now[3]);
        if (cell == "lstm") next[1] = Select(keeps, next[1], now[4]);
      }
      return Tensors{
          now[0] + Int(twist == Twist::kCountsByTwo ? 2 : 1),
          Call<"TensorListSetItem">({now[1], returns_sequences ? now[0] : Int(0), output}), output,
          next[0], next[1]};
    };
    const auto goes_on = [&](const Tensors& now) {
      return Tensors{
          Call<"LogicalAnd">({Call<"Less">({now[0], Int(twist == Twist::kFewerSteps ? 3 : 1000)}),
                              Call<"Less">({now[0], length})})};
    };
    const Tensor list = Call<"TensorListReserve">({row, returns_sequences ? length : Int(1)},
                                                  {{"element_dtype", DType::kFloat32}});
    const Tensors last = Loop(CurrentFrame(), *CallbackOf(goes_on), *CallbackOf(trip),
                              Tensors{Int(0), list, blank, in[kFirstHidden], in[kFirstCell]});
    const Attrs floats = {{"element_dtype", DType::kFloat32}};
    return {twist == Twist::kListReadOtherwise
                ? Call<"TensorListGetItem">({last[1], Int(0), row}, floats)
                : Call<"TensorListStack">({last[1], row}, floats),
            last[3], last[4]};
  }

  std::string cell;
  std::string masking = "none";
  bool returns_sequences = true;
  bool has_bias = true;
  Twist twist = Twist::kNone;
  bool is_gate_by_gate = false;
  std::optional<OnnxTest> onnx_test = {};
};

}  // namespace capstan::testing
