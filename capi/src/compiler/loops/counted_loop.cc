#include "compiler/loops/counted_loop.h"

#include <algorithm>
#include <set>

#include "autodiff/callback.h"
#include "compiler/compile.h"
#include "compiler/own_gradient.h"
#include "graph/calls.h"
#include "graph/rebuilding.h"

namespace capstan::loops {
namespace {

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

// No file can hold one.
bool IsConstantHandle(const Program::Value& value) {
  return value.constant && kHandle.Contains(value.dtype);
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

bool Surroundings::IsZero(int value) const {
  if (ProducerAmong(matcher, value, {"ZerosLike"}) != nullptr) return true;
  if (const auto* fill = ProducerAmong(matcher, value, {"Fill"})) value = fill->inputs[1];
  const Tensor& constant = matcher.program().values[value].constant;
  return constant && IsAllZeros(constant);
}

std::unique_ptr<const CountedLoop> CountedLoop::Of(const Surroundings& outer,
                                                   const Program::Instruction& call) {
  const auto holds_rows = [&](int input) {
    return ProducerAmong(outer.matcher, input, {"TensorListFromTensor"}) != nullptr;
  };
  if (call.op->gradient_override() != nullptr || std::ranges::none_of(call.inputs, holds_rows))
    return nullptr;
  const auto functions = FunctionsOf(*call.op);
  const std::optional<Program> condition = PlainProgramOf(*functions[0], call);
  std::optional<Program> body = PlainProgramOf(*functions[1], call);
  if (!condition || !body || condition->results.size() != 1 ||
      body->results.size() != call.inputs.size()) {
    return nullptr;
  }
  auto loop = std::make_unique<CountedLoop>(outer, call, std::move(*body));
  if (!loop->ReadLimits(matching::Matcher(*condition), condition->results[0])) return nullptr;
  return loop;
}

CountedLoop::CountedLoop(const Surroundings& outer, const Program::Instruction& call, Program body)
    : outer_(outer),
      call_(call),
      body_(std::move(body)),
      matcher_(body_),
      variations_(body_.values.size(), Variation::kFixed) {
  for (int i = 0; i < body_.num_arguments; ++i) {
    if (body_.results[i] != i) variations_[i] = Variation::kCarried;
  }
  for (const Program::Instruction& instruction : body_.instructions) {
    const Variation variation = VariationOf(instruction);
    for (const int output : instruction.outputs) variations_[output] = variation;
  }
}

bool CountedLoop::IsCounter(int value) const {
  if (!IsVariable(value) || body_.values[value].dtype != DType::kInt32) return false;
  if (ConstantInts(outer_.matcher.program(), call_.inputs[value], 0) != Dims{0}) return false;
  const matching::Pattern now = matching::Any();
  const matching::Pattern one = matching::IntsAre({1});
  const auto counts = [&](const matching::Match& m) {
    return m[now] == value && m.constant(one).rank() == 0;
  };
  return matcher_.Find({{now + one, body_.results[value]}}, counts).has_value();
}

int CountedLoop::SequenceIn(int list) const {
  if (!IsVariable(list) || variation(list) != Variation::kFixed) return -1;
  const auto* maker = ProducerAmong(outer_.matcher, call_.inputs[list], {"TensorListFromTensor"});
  return maker != nullptr ? maker->inputs[0] : -1;
}

// The condition's arguments are numbered as the body's.
bool CountedLoop::ReadLimits(const matching::Matcher& condition, int value) {
  const auto read_one = [&](int test) {
    const auto* less = ProducerAmong(condition, test, {"Less"});
    if (less == nullptr || !IsCounter(less->inputs[0])) return false;
    const int limit = less->inputs[1];
    const Program::Value& known = condition.program().values[limit];
    if (known.constant) {
      limits_.push_back({.constant = known.constant});
      return known.constant.rank() == 0;
    }
    if (!IsVariable(limit) || variation(limit) != Variation::kFixed) return false;
    limits_.push_back({.value = call_.inputs[limit]});
    return known.shape.IsScalar();
  };
  const auto* both = ProducerAmong(condition, value, {"LogicalAnd"});
  return both != nullptr ? std::ranges::all_of(both->inputs, read_one) : read_one(value);
}

CountedLoop::Variation CountedLoop::VariationOf(const Program::Instruction& instruction) const {
  const Op& op = *instruction.op;
  const auto& inputs = instruction.inputs;
  const auto is_fixed = [&](int value) { return variation(value) == Variation::kFixed; };
  const auto is_stepped = [&](int value) { return variation(value) == Variation::kStepped; };
  if (std::ranges::all_of(inputs, is_fixed)) return Variation::kFixed;

  bool stepped = false;
  if (op.name() == "TensorListGetItem") {
    const int sequence = SequenceIn(inputs[0]);
    const auto& outer_values = outer_.matcher.program().values;
    stepped = sequence >= 0 && IsCounter(inputs[1]) && outer_values[sequence].shape.rank() == 3 &&
              outer_values[sequence].dtype == body_.values[instruction.outputs[0]].dtype;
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
