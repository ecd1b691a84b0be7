#include "compiler/loops/counted_loop.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "autodiff/callback.h"
#include "compiler/compile.h"
#include "compiler/matching/rule.h"
#include "compiler/own_gradient.h"
#include "graph/calls.h"
#include "graph/rebuilding.h"

namespace capstan::loops {
namespace {

constexpr double kLargestExactCount = 1 << 24;  // In float32.

bool IsAmong(const Op& op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op.name()) > 0;
}

// Whether it, or what it calls, has an op that a tape minds and that Simplify would drop.
bool ChangesGradients(const Function& function, std::set<const Function*>& seen) {
  RequireStackRoom();
  return seen.insert(&function).second && HasOp(function, [&](const Op& op) {
           if (HasOwnGradient(op) || IsAmong(op, {"StopGradient", "PreventGradient"})) return true;
           const Function* callee =
               CallKindOf(op) == CallKind::kCall ? BodyOf(*FunctionsOf(op)[0]) : nullptr;
           return callee != nullptr && ChangesGradients(*callee, seen);
         });
}

// Whether leaving it out, or running it once for all steps, changes nothing but the results.
bool IsPlain(const Program::Instruction& instruction) {
  return !instruction.MayWrite() &&
         (!instruction.required || instruction.op->name() == "ReadVariableOp");
}

// Whether some values make it fail. A loop that has no steps must not run it, even once.
bool MayBeOutOfRange(const Program& program, const Program::Instruction& instruction) {
  if (!IsAmong(*instruction.op,
               {"Gather", "GatherV2", "GatherNd", "Slice", "StridedSlice", "TensorListGetItem",
                "Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod"})) {
    return false;
  }
  const Program::Value& first = program.values[instruction.inputs[0]];
  const Program::Value& second = program.values[instruction.inputs[1]];
  const bool is_of_known_size = first.shape.IsFullyKnown() && first.dtype != DType::kVariant;
  return kInteger.Contains(second.dtype) && !(second.constant && is_of_known_size);
}

// No file can hold one.
bool IsConstantHandle(const Program::Value& value) {
  return value.constant && kHandle.Contains(value.dtype);
}

// Outside training, Keras 2's masks for dropout are ones.
void DropFactorsOfOnes(Program& program) {
  const matching::Pattern x = matching::Any();
  const matching::Rule rule = {x * matching::Is("OnesLike", {x}).Shared(), nullptr,
                               [&](matching::Rewrite& r) { return r[x]; }};
  matching::ApplyRules(program, {&rule, 1});
}

// The tests that must all hold for `value` to.
SmallVector<int, 2> TestsIn(const matching::Matcher& matcher, int value) {
  const auto* both = ProducerAmong(matcher, value, {"LogicalAnd"});
  if (both == nullptr) return {value};
  return {both->inputs[0], both->inputs[1]};
}

std::optional<Program> PlainProgramOf(const FunctionRef& ref, const Program::Instruction& call) {
  const Function* function = BodyOf(ref);
  std::set<const Function*> seen;
  if (function == nullptr || function->num_arguments() != std::ssize(call.inputs) ||
      ChangesGradients(*function, seen)) {
    return {};
  }
  Program program = function->ToProgram();
  Simplify(program);
  Prune(program);
  DropFactorsOfOnes(program);
  if (!std::ranges::all_of(program.instructions, IsPlain) ||
      std::ranges::any_of(program.values, IsConstantHandle))
    return {};
  return program;
}

}  // namespace

const Program::Instruction* ProducerAmong(const matching::Matcher& matcher, int value,
                                          std::initializer_list<std::string_view> ops) {
  const int place = matcher.ProducerOf(value);
  if (place < 0) return nullptr;
  const Program::Instruction& instruction = matcher.program().instructions[place];
  const Op* op = instruction.op.get();
  return op != nullptr && op->gradient_override() == nullptr && IsAmong(*op, ops) ? &instruction
                                                                                  : nullptr;
}

bool IsAllZeros(const Tensor& constant) {
  return kPlain.Contains(constant.dtype()) &&
         std::ranges::all_of(std::span(constant.data<char>(), constant.bytes()),
                             [](char byte) { return byte == 0; });
}

bool MayStepThroughSequence(const Program& program, const Program::Instruction& instruction) {
  return instruction.op && CallKindOf(*instruction.op) == CallKind::kWhile &&
         std::ranges::any_of(instruction.inputs, [&](int input) {
           const Program::Value& value = program.values[input];
           return value.dtype == DType::kVariant || value.shape.rank() == 3;
         });
}

bool Surroundings::IsZero(int value) const {
  if (ProducerAmong(matcher, value, {"ZerosLike"}) != nullptr) return true;
  if (const auto* fill = ProducerAmong(matcher, value, {"Fill"})) value = fill->inputs[1];
  const Tensor& constant = matcher.program().values[value].constant;
  return constant && IsAllZeros(constant);
}

std::unique_ptr<const CountedLoop> CountedLoop::Of(const Surroundings& outer,
                                                   const Program::Instruction& call) {
  if (call.op->gradient_override() != nullptr) return nullptr;
  const auto functions = FunctionsOf(*call.op);
  const std::optional<Program> condition = PlainProgramOf(*functions[0], call);
  std::optional<Program> body = PlainProgramOf(*functions[1], call);
  if (!condition || !body || condition->results.size() != 1 ||
      body->results.size() != call.inputs.size()) {
    return nullptr;
  }
  auto loop = std::make_unique<CountedLoop>(outer, call, std::move(*body));
  if (!loop->ReadCondition(matching::Matcher(*condition))) return nullptr;
  return loop;
}

CountedLoop::CountedLoop(const Surroundings& outer, const Program::Instruction& call, Program body)
    : outer_(outer),
      call_(call),
      body_(std::move(body)),
      matcher_(body_),
      variations_(body_.values.size(), Variation::kFixed),
      leads_(body_.values.size(), -1) {
  for (int i = 0; i < body_.num_arguments; ++i) {
    if (body_.results[i] != i) variations_[i] = Variation::kCarried;
    if (CountsSteps(i)) leads_[i] = 0;
  }
  for (const Program::Instruction& instruction : body_.instructions) {
    const Variation variation = VariationOf(instruction);
    for (const int output : instruction.outputs) variations_[output] = variation;
    if (instruction.outputs.size() == 1) leads_[instruction.outputs[0]] = LeadOf(instruction);
  }
}

bool CountedLoop::CountsSteps(int variable) const {
  const auto* sum = ProducerAmong(matcher_, body_.results[variable], {"Add", "AddV2"});
  const auto adds_one = [&](int i) {
    return sum->inputs[i] == variable && ConstantInts(body_, sum->inputs[1 - i], 0) == Dims{1};
  };
  return sum != nullptr && kIndex.Contains(body_.values[variable].dtype) &&
         ConstantInts(outer_.matcher.program(), call_.inputs[variable], 0) == Dims{0} &&
         (adds_one(0) || adds_one(1));
}

int CountedLoop::LeadOf(const Program::Instruction& instruction) const {
  const Op& op = *instruction.op;
  const auto& inputs = instruction.inputs;
  const DType dtype = body_.values[instruction.outputs[0]].dtype;
  if (!kIndex.Contains(dtype) && dtype != DType::kFloat32) return -1;
  if (op.name() == "Cast") return leads_[inputs[0]];
  if (IsAmong(op, {"Add", "AddV2"})) {
    return IsStep(inputs[0]) && ConstantInts(body_, inputs[1], 0) == Dims{1} ? 1 : -1;
  }
  // In ONNX a negative index counts from the end.
  const auto* less =
      op.name() == "SelectV2" ? ProducerAmong(matcher_, inputs[0], {"Less"}) : nullptr;
  const bool is_never_taken = less != nullptr && IsStep(less->inputs[0]) &&
                              ConstantInts(body_, less->inputs[1], 0) == Dims{0} &&
                              hint(inputs[1]).IsScalar();
  return is_never_taken ? leads_[inputs[2]] : -1;
}

int CountedLoop::SequenceIn(int list) const {
  if (!IsVariable(list) || variation(list) != Variation::kFixed) return -1;
  const auto* maker = ProducerAmong(outer_.matcher, call_.inputs[list], {"TensorListFromTensor"});
  return maker != nullptr ? maker->inputs[0] : -1;
}

// The condition's arguments are numbered as the body's.
bool CountedLoop::ReadCondition(const matching::Matcher& condition) {
  return std::ranges::all_of(TestsIn(condition, condition.program().results[0]), [&](int test) {
    if (IsVariable(test)) return ReadVerdict(test);
    const auto* less = ProducerAmong(condition, test, {"Less"});
    if (less == nullptr || !IsCounter(less->inputs[0])) return false;
    const int limit = less->inputs[1];
    const Program::Value& known = condition.program().values[limit];
    limits_.push_back({limit, known.constant});
    return known.shape.IsScalar() &&
           (known.constant || (IsVariable(limit) && variation(limit) == Variation::kFixed));
  });
}

bool CountedLoop::ReadVerdict(int variable) {
  if (body_.values[variable].dtype != DType::kBool || !hint(variable).IsScalar()) return false;
  const auto is_true = [](const Program::Value& value) {
    return value.constant && value.constant.rank() == 0 && value.constant.ToInt() != 0;
  };
  const int next = body_.results[variable];
  if (next == variable || is_true(body_.values[next])) {
    limits_.push_back({.constant = Tensor::Of<int32_t>(INT32_MAX), .verdict = variable});
    return true;
  }
  return std::ranges::all_of(TestsIn(matcher_, next), [&](int test) {
    const auto* less = ProducerAmong(matcher_, test, {"Less"});
    if (less == nullptr || leads_[less->inputs[0]] < 0) return false;
    Limit& limit =
        limits_.emplace_back(Limit{less->inputs[1], {}, variable, leads_[less->inputs[0]]});
    // The converter from TensorFlow compares integers as floats.
    if (const auto* cast = ProducerAmong(matcher_, limit.value, {"Cast"})) {
      if (body_.values[limit.value].dtype == DType::kFloat32) limit.value = cast->inputs[0];
    } else if (const std::optional<double> number = ConstantScalar(body_, limit.value)) {
      if (!(std::abs(*number) < kLargestExactCount)) return false;
      limit.constant = Tensor::Of(static_cast<int32_t>(std::ceil(*number)));
      return true;
    }
    return kIndex.Contains(body_.values[limit.value].dtype) &&
           variation(limit.value) == Variation::kFixed && hint(limit.value).IsScalar();
  });
}

CountedLoop::Variation CountedLoop::VariationOf(const Program::Instruction& instruction) const {
  const Op& op = *instruction.op;
  const auto& inputs = instruction.inputs;
  const auto is_fixed = [&](int value) { return variation(value) == Variation::kFixed; };
  const auto is_stepped = [&](int value) { return variation(value) == Variation::kStepped; };
  if (std::ranges::all_of(inputs, is_fixed)) {
    return MayBeOutOfRange(body_, instruction) ? Variation::kCarried : Variation::kFixed;
  }

  bool stepped = false;
  if (op.name() == "TensorListGetItem") {
    const int sequence = SequenceIn(inputs[0]);
    const auto& outer_values = outer_.matcher.program().values;
    stepped = sequence >= 0 && IsStep(inputs[1]) && outer_values[sequence].shape.rank() == 3 &&
              outer_values[sequence].dtype == body_.values[instruction.outputs[0]].dtype;
  } else if (op.name() == "GatherV2") {
    const std::optional<Dims> axis = ConstantInts(body_, inputs[2], 0);
    stepped = is_fixed(inputs[0]) && hint(inputs[0]).rank() == 3 && IsStep(inputs[1]) &&
              (axis == Dims{0} || axis == Dims{1}) && op.attr<int64_t>("batch_dims") == 0;
  } else if (op.name() == "MatMul") {
    stepped = is_stepped(inputs[0]) && is_fixed(inputs[1]) && !op.attr<bool>("transpose_a") &&
              hint(inputs[1]).rank() == 2;
  } else if (op.name() == "BiasAdd") {
    stepped = is_stepped(inputs[0]) && is_fixed(inputs[1]) &&
              op.attr<std::string>("data_format") == "NHWC";
  } else if (op.name() == "Tile") {
    stepped = is_stepped(inputs[0]) && ConstantInts(body_, inputs[1], 1) == Dims{1, 1};
  } else if (IsAmong(op, {"Add", "AddV2", "Mul"})) {
    stepped = std::ranges::all_of(inputs, [&](int value) {
      return is_stepped(value) ||
             (is_fixed(value) && hint(value).has_rank() && hint(value).rank() <= 2);
    });
  }
  return stepped ? Variation::kStepped : Variation::kCarried;
}

}  // namespace capstan::loops
