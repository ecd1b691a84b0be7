#include <algorithm>

#include "compiler/loops/cells.h"
#include "compiler/loops/fused_loop_call.h"
#include "compiler/loops/replacements.h"

namespace capstan::loops {
namespace {

using Variation = CountedLoop::Variation;

// How a loop carries a cell's states, and what it does with the outputs.
class CellLoop {
 public:
  CellLoop(const CountedLoop& loop, Cell cell) : loop_(loop), cell_(std::move(cell)) {}

  // Whether the fused op gives everything that is used of the loop.
  bool Read() {
    if (!ReadStates()) return false;
    for (int variable = 0; variable < loop_.body().num_arguments; ++variable) {
      if (!IsUsed(variable) || std::ranges::count(cell_.states, variable) > 0) continue;
      if (loop_.variation(variable) == Variation::kFixed || loop_.IsCounter(variable)) {
        plain_.push_back(variable);
      } else if (outputs_ >= 0 || !(ReadList(variable) || ReadLastOutput(variable))) {
        return false;
      }
    }
    return true;
  }

  void Replace(BeforeLoop& before) const {
    const Program::Instruction& call = loop_.call();
    SmallVector<int, 4> inputs = {Projected(before), before.Hoisted(cell_.kernel)};
    for (const int state : cell_.states) inputs.push_back(call.inputs[state]);
    Attrs attrs = {{"gate_order", cell_.gate_order},
                   {"transposes_kernel", cell_.transposes_kernel},
                   {"keeps_outputs", keeps_outputs_},
                   {"repeats_output", repeats_output_}};
    if (!cell_.is_lstm()) {
      inputs.push_back(Bias(before));
      attrs.push_back({"resets_after_product", cell_.resets_after_product});
    }
    if (mask_ >= 0) inputs.push_back(before.Hoisted(mask_));
    inputs.push_back(list_length_ >= 0 ? list_length_ : before.Steps());

    SmallVector<int, 2> outputs = {
        outputs_ >= 0 ? outputs_ : before.NewValue(DType::kFloat32, Shape::OfRank(2))};
    for (const int state : cell_.states) outputs.push_back(call.outputs[state]);
    before.Emit(FusedLoopCall{cell_.is_lstm(), std::move(attrs), keeps_outputs_, stack_ >= 0},
                inputs, outputs);
    for (const int variable : plain_) {
      if (loop_.IsCounter(variable)) {
        before.Emit(Prepare("Cast", {{"DstT", loop_.body().values[variable].dtype}}),
                    {before.Steps()}, {call.outputs[variable]});
      } else {
        before.Emit(Prepare("Identity"), {call.inputs[variable]}, {call.outputs[variable]});
      }
    }
    if (stack_ >= 0) before.absorbed.push_back(stack_);
  }

 private:
  bool IsUsed(int variable) const {
    return loop_.outer().wiring.IsUsed(loop_.call().outputs[variable]);
  }
  int Next(int variable) const { return loop_.body().results[variable]; }
  bool StartsAtZero(int variable) const {
    return loop_.outer().IsZero(loop_.call().inputs[variable]);
  }

  // What a masked step gives, if `value` is otherwise `unmasked`. Else -1.
  int Alternative(int value, int unmasked) const {
    const auto* choice = ProducerAmong(loop_.matcher(), value, {"SelectV2"});
    const bool fits =
        choice != nullptr && choice->inputs[0] == mask_ && choice->inputs[1] == unmasked;
    return fits ? choice->inputs[2] : -1;
  }

  bool ReadStates() {
    if (const auto* choice = ProducerAmong(loop_.matcher(), Next(cell_.states[0]), {"SelectV2"})) {
      mask_ = choice->inputs[0];
      const Shape& hint = loop_.hint(mask_);
      if (loop_.variation(mask_) != Variation::kStepped || hint.rank() != 2 || hint[1] != 1)
        return false;
    }
    for (size_t i = 0; i < cell_.states.size(); ++i) {
      const int state = cell_.states[i];
      const int next = cell_.next_states[i];
      if (mask_ >= 0 ? Alternative(Next(state), next) != state : Next(state) != next) return false;
    }
    return true;
  }

  // Whether `value` is what the op calls a step's output.
  bool ReadOutput(int value) {
    if (mask_ < 0) return value == cell_.next_states[0];
    const int other = Alternative(value, cell_.next_states[0]);
    if (other < 0) return false;
    if (!loop_.IsVariable(other)) {
      const Tensor& constant = loop_.body().values[other].constant;
      return constant && constant.rank() <= 2 && IsAllZeros(constant);
    }
    repeats_output_ = Next(other) == value;
    return (repeats_output_ || Next(other) == other) && StartsAtZero(other);
  }

  bool ReadLastOutput(int variable) {
    if (mask_ < 0 || !ReadOutput(Next(variable)) || !StartsAtZero(variable)) return false;
    outputs_ = loop_.call().outputs[variable];
    return true;
  }

  // A list that starts blank, gets each step's output, and is then stacked.
  bool ReadList(int variable) {
    const matching::Matcher& outer = loop_.outer().matcher;
    const int reader = loop_.outer().wiring.SoleReaderOf(loop_.call().outputs[variable]);
    const auto* write =
        ProducerAmong(loop_.matcher(), Next(variable), {"TensorListSetItem", "TensorListPushBack"});
    if (write == nullptr || write->inputs[0] != variable || reader < 0) return false;
    const auto& stacked = outer.program().instructions[reader].outputs;
    if (stacked.size() != 1 || ProducerAmong(outer, stacked[0], {"TensorListStack"}) == nullptr ||
        outer.program().values[stacked[0]].dtype != DType::kFloat32) {
      return false;
    }
    if (!ReadPlaces(*write, loop_.call().inputs[variable]) || !ReadOutput(write->inputs.back()))
      return false;
    outputs_ = stacked[0];
    stack_ = reader;
    return true;
  }

  // Whether the steps fill the list in order, or all write its only element.
  bool ReadPlaces(const Program::Instruction& write, int first_list) {
    const auto is = [](const Program& program, int value, int64_t number) {
      return ConstantInts(program, value, 0) == Dims{number};
    };
    const matching::Matcher& outer = loop_.outer().matcher;
    if (write.op->name() == "TensorListPushBack") {
      const auto* empty = ProducerAmong(outer, first_list, {"EmptyTensorList"});
      keeps_outputs_ = true;
      return empty != nullptr && is(outer.program(), empty->inputs[1], -1);
    }
    const auto* reserve = ProducerAmong(outer, first_list, {"TensorListReserve"});
    if (reserve == nullptr || write.op->attr<bool>("resize_if_index_out_of_bounds")) return false;
    list_length_ = reserve->inputs[1];
    keeps_outputs_ = loop_.IsStep(write.inputs[1]);
    return keeps_outputs_ ||
           (is(loop_.body(), write.inputs[1], 0) && is(outer.program(), list_length_, 1));
  }

  // Adds to `sum`, which may be -1. The biases come last, where a product's epilogue can take them.
  int Sum(BeforeLoop& before, int sum, std::vector<int> addends) const {
    std::ranges::stable_partition(
        addends, [&](int value) { return loop_.variation(value) == Variation::kStepped; });
    for (const int addend : addends) {
      const int hoisted = before.Hoisted(addend);
      const char* const op = loop_.hint(addend).rank() == 1 ? "BiasAdd" : "AddV2";
      sum = sum < 0 ? hoisted : before.Emit(op, {sum, hoisted}, sum);
    }
    return sum;
  }

  int Projected(BeforeLoop& before) const {
    if (cell_.own_addends.empty()) return Sum(before, -1, cell_.addends);
    SmallVector<int, 4> gates;
    for (const std::vector<int>& own : cell_.own_addends) gates.push_back(Sum(before, -1, own));
    const int joined = before.NewValue(DType::kFloat32, Shape::OfRank(3));
    before.Emit(JoinGates, gates, {joined});
    return Sum(before, joined, cell_.addends);
  }

  // A GRU's, for all its gates.
  int Bias(BeforeLoop& before) const {
    const int64_t units = loop_.hint(cell_.states[0])[1];
    if (cell_.bias < 0) return before.Constant(Tensor::Zeros(DType::kFloat32, {3 * units}));
    const int bias = before.Hoisted(cell_.bias);
    if (loop_.hint(cell_.bias)[0] != units) return bias;
    const Tensor margins = Tensor::Allocate(DType::kInt64, {1, 2});
    margins.data<int64_t>()[0] = static_cast<int64_t>(cell_.gate_order.find('c')) * units;
    margins.data<int64_t>()[1] = 2 * units - margins.data<int64_t>()[0];
    const int padded = before.NewValue(DType::kFloat32, {3 * units});
    before.Emit(Prepare("Pad"), {bias, before.Constant(margins)}, {padded});
    return padded;
  }

  const CountedLoop& loop_;
  const Cell cell_;
  int mask_ = -1;
  bool keeps_outputs_ = false;
  bool repeats_output_ = false;
  std::vector<int> plain_;  // The other variables that are used: counters, and fixed ones.
  // These are of the program around the loop: two values and a place.
  int outputs_ = -1;
  int list_length_ = -1;
  int stack_ = -1;
};

}  // namespace

bool FuseCell(const CountedLoop& loop, BeforeLoop& before) {
  std::optional<Cell> cell = Cell::In(loop);
  if (!cell) return false;
  CellLoop whole(loop, std::move(*cell));
  if (!whole.Read()) return false;
  whole.Replace(before);
  return true;
}

}  // namespace capstan::loops
