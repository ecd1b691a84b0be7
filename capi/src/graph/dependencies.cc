#include "graph/dependencies.h"

#include <algorithm>
#include <bit>

#include "autodiff/callback.h"
#include "autodiff/recording.h"
#include "graph/calls.h"

namespace capstan {
namespace {

bool HasEveryBody(const Op& op) {
  return std::ranges::all_of(FunctionsOf(op), [](const FunctionRef* ref) { return BodyOf(*ref); });
}

// One for each function of a call, branch or loop. Empty if its gradient does not go by them.
std::vector<Dependencies> DependenciesInside(const Op& op, const OpGradients& custom) {
  std::vector<Dependencies> inside;
  if (CallKindOf(op) == CallKind::kNone || op.gradient_override() != nullptr || !HasEveryBody(op)) {
    return inside;
  }
  for (const FunctionRef* ref : FunctionsOf(op)) {
    inside.push_back(custom ? Dependencies(*BodyOf(*ref), custom) : BodyOf(*ref)->dependencies());
  }
  return inside;
}

// The inputs that one output of a call, branch or loop can reach.
IndexSet InputsReached(const std::vector<Dependencies>& inside, CallKind kind, int output) {
  IndexSet reached;
  if (kind == CallKind::kWhile) {
    reached.Add(output);
    return inside[1].OverTrips(reached);
  }
  for (const Dependencies& branch : inside) {
    for (const int argument : branch.Of(output).Members()) {
      reached.Add(NumSelectors(kind) + argument);
    }
  }
  return reached;
}

}  // namespace

void IndexSet::Add(int i) {
  if (i / 64 >= std::ssize(words_)) words_.resize(i / 64 + 1, uint64_t{0});
  words_[i / 64] |= uint64_t{1} << (i % 64);
}

bool IndexSet::AddAll(const IndexSet& other) {
  if (other.words_.size() > words_.size()) words_.resize(other.words_.size(), uint64_t{0});
  bool grew = false;
  for (size_t i = 0; i < other.words_.size(); ++i) {
    grew |= (other.words_[i] & ~words_[i]) != 0;
    words_[i] |= other.words_[i];
  }
  return grew;
}

std::vector<int> IndexSet::Members() const {
  std::vector<int> members;
  for (int i = 0; i < std::ssize(words_); ++i) {
    for (uint64_t left = words_[i]; left != 0; left &= left - 1) {
      members.push_back(64 * i + std::countr_zero(left));
    }
  }
  return members;
}

Dependencies::Dependencies(const Function& function, const OpGradients& custom) {
  RequireStackRoom();
  std::vector<IndexSet> of_value(function.num_values());
  const auto carries = [&](int value) {
    return kDifferentiable.Contains(function.value(value).dtype());
  };
  for (int i = 0; i < function.num_arguments(); ++i) {
    if (carries(i)) of_value[i].Add(i);
  }
  for (const Function::Instruction& instruction : function.instructions()) {
    const Op& op = *instruction.op;
    const bool is_custom = custom && custom(op);
    if (!is_custom && !PassesGradient(op)) continue;
    const auto inside = is_custom ? std::vector<Dependencies>() : DependenciesInside(op, custom);
    IndexSet of_all_inputs;
    for (const int input : instruction.inputs) of_all_inputs.AddAll(of_value[input]);
    for (int i = 0; i < instruction.num_outputs; ++i) {
      if (!carries(instruction.first_output + i)) continue;
      IndexSet& reached = of_value[instruction.first_output + i];
      if (const int forwarded = ForwardedInput(op, i); forwarded >= 0 && !is_custom) {
        reached = of_value[instruction.inputs[forwarded]];
      } else if (!inside.empty()) {
        for (const int input : InputsReached(inside, CallKindOf(op), i).Members()) {
          reached.AddAll(of_value[instruction.inputs[input]]);
        }
      } else {
        reached = of_all_inputs;
      }
    }
  }
  for (const int result : function.results()) of_result_.push_back(of_value[result]);
}

IndexSet Dependencies::OverTrips(IndexSet results) const {
  for (bool grew = true; grew;) {
    grew = false;
    for (const int result : results.Members()) grew |= results.AddAll(of_result_[result]);
  }
  return results;
}

int ForwardedInput(const Op& op, int output) {
  if (op.gradient_override() != nullptr) return -1;
  if (op.name() == "Identity" || op.name() == "IdentityN") {
    // A saved custom gradient is an IdentityN with an attr that names it.
    return FindAttr(op.extra_attrs(), "_gradient_op_type") != nullptr ? -1 : output;
  }
  const CallKind kind = CallKindOf(op);
  if (kind == CallKind::kNone || !HasEveryBody(op)) return -1;
  const auto functions = FunctionsOf(op);
  const int argument = BodyOf(*functions.back())->ForwardedArgument(output);
  if (kind == CallKind::kWhile) return argument == output ? output : -1;
  const bool all_agree = std::ranges::all_of(functions, [&](const FunctionRef* branch) {
    return BodyOf(*branch)->ForwardedArgument(output) == argument;
  });
  return argument >= 0 && all_agree ? NumSelectors(kind) + argument : -1;
}

}  // namespace capstan
