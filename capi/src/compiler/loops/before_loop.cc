#include "compiler/loops/before_loop.h"

#include <algorithm>

#include "autodiff/callback.h"
#include "runtime/adapter.h"
#include "runtime/call.h"

namespace capstan::loops {
namespace {

class CallingCompound final : public Program::Compound {
 public:
  explicit CallingCompound(BeforeLoop::Calls calls) : calls_(std::move(calls)) {}

  Tensors Run(const Frame& frame, Context& /*context*/, Tensors inputs) const override {
    const FrameScope scope(frame);
    const WithoutAdapters as_instructions_are;
    return calls_(inputs);
  }

 private:
  const BeforeLoop::Calls calls_;
};

// No loop gets that far through a sequence.
Tensor AtMostInt32(const Tensor& limit) {
  return Call<"Minimum">({Cast(limit, DType::kInt64), Int(INT32_MAX, DType::kInt64)});
}

Tensors StepsWithin(const Tensors& limits) {
  if (std::ranges::all_of(limits, [](const Tensor& limit) { return limit.Known() != nullptr; })) {
    int64_t steps = INT32_MAX;
    for (const Tensor& limit : limits) steps = std::min(steps, limit.Known()->ToInt());
    return {Int(std::max<int64_t>(steps, 0))};
  }
  Tensor steps = AtMostInt32(limits[0]);
  for (size_t i = 1; i < limits.size(); ++i)
    steps = Call<"Minimum">({steps, AtMostInt32(limits[i])});
  return {Cast(Call<"Maximum">({steps, ScalarLike(0, steps)}), DType::kInt32)};
}

// The steps that a test at the end of each allows, if the loop `starts`.
Tensor StepsUntilVerdict(const Tensor& limit, int64_t lead, const Tensor& starts) {
  const Tensor steps = AtMostInt32(limit) + Int(1 - lead, DType::kInt64);
  return Select(starts, Call<"Maximum">({steps, ScalarLike(1, steps)}), ScalarLike(0, steps));
}

// It fails if the sequence is too short, as the loop would.
Tensors FirstSteps(const Tensors& inputs) {
  const Tensor& sequence = inputs[0];
  const Tensor& steps = inputs[1];
  if (sequence.rank() == 3 && KnownInts(steps) == Dims{sequence.dim(0)}) return {sequence};
  return {Call<"Slice">({sequence, Ints({0, 0, 0}), Call<"Pack">({steps, Int(-1), Int(-1)})})};
}

}  // namespace

int BeforeLoop::Hoisted(int value) {
  if (loop_.IsVariable(value)) return loop_.call().inputs[value];
  if (!hoisted_.contains(value)) HoistProducer(value);
  return hoisted_.at(value);
}

void BeforeLoop::HoistProducer(int value) {
  RequireStackRoom();
  const std::vector<Program::Value>& values = loop_.body().values;
  if (values[value].constant) {
    hoisted_[value] = Constant(values[value].constant);
    return;
  }
  const Program::Instruction& producer = loop_.producer(value);
  const bool is_stepped = loop_.variation(value) == CountedLoop::Variation::kStepped;
  const std::string& name = producer.op->name();
  if (is_stepped && name == "Tile") {
    const int same = Hoisted(producer.inputs[0]);
    hoisted_[value] = same;
    return;
  }
  SmallVector<int, 2> outputs;
  for (const int output : producer.outputs) {
    const Shape& each = values[output].shape;
    outputs.push_back(
        NewValue(values[output].dtype, is_stepped ? Shape{kUnknownDim}.Concat(each) : each));
    hoisted_[output] = outputs.back();
  }
  if (is_stepped && name == "TensorListGetItem") {
    return Emit(FirstSteps, {loop_.SequenceIn(producer.inputs[0]), Steps()}, outputs);
  }
  if (is_stepped && name == "GatherV2") {
    const auto first_steps = [axis = values[producer.inputs[2]].constant.ToInt()](Tensors inputs) {
      if (axis == 1) inputs[0] = Call<"Transpose">({inputs[0], Ints({1, 0, 2})});
      return FirstSteps(inputs);
    };
    return Emit(first_steps, {Hoisted(producer.inputs[0]), Steps()}, outputs);
  }
  if (is_stepped && name == "MatMul") {
    row_bytes_ += std::max(HintedBytes({values[value].shape.Slice(1), values[value].dtype}), 0.0);
  }
  SmallVector<int, 4> inputs;
  for (const int input : producer.inputs) inputs.push_back(Hoisted(input));
  Emit(is_stepped && name == "MatMul"
           ? Prepare("BatchMatMulV2", {{"adj_y", producer.op->attr<bool>("transpose_b")}})
           : producer.op,
       inputs, outputs);
}

int BeforeLoop::Steps() {
  if (steps_ >= 0) return steps_;
  SmallVector<int, 4> limits;
  for (const CountedLoop::Limit& limit : loop_.limits()) {
    limits.push_back(limit.constant ? Constant(limit.constant) : Hoisted(limit.value));
    if (limit.verdict < 0) continue;
    const int tested = std::exchange(limits.back(), NewValue(DType::kInt64, Shape()));
    Emit([lead = limit.lead](
             const Tensors& in) { return Tensors{StepsUntilVerdict(in[0], lead, in[1])}; },
         {tested, loop_.call().inputs[limit.verdict]}, {limits.back()});
  }
  steps_ = NewValue(DType::kInt32, Shape());
  Emit(StepsWithin, limits, {steps_});
  return steps_;
}

int BeforeLoop::Constant(Tensor value) {
  const int number = program_.AddValue(value);
  program_.values[number].constant = std::move(value);
  return number;
}

int BeforeLoop::NewValue(DType dtype, Shape hint) {
  program_.values.push_back({std::move(hint), dtype});
  return static_cast<int>(program_.values.size()) - 1;
}

int BeforeLoop::Emit(std::string_view op, SmallVector<int, 4> inputs, int like) {
  const int output = NewValue(program_.values[like].dtype, program_.values[like].shape);
  Emit(Prepare(op), std::move(inputs), {output});
  return output;
}

void BeforeLoop::Emit(Ref<const Op> op, SmallVector<int, 4> inputs, SmallVector<int, 2> outputs) {
  instructions.push_back({loop_.call().name, std::move(op), std::move(inputs), std::move(outputs)});
}

void BeforeLoop::Emit(Calls calls, SmallVector<int, 4> inputs, SmallVector<int, 2> outputs) {
  Emit(Ref<const Op>(), std::move(inputs), std::move(outputs));
  instructions.back().compound = New<CallingCompound>(std::move(calls));
}

}  // namespace capstan::loops
