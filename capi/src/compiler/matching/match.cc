#include "compiler/matching/match.h"

#include <algorithm>

namespace capstan::matching {

int Match::ValueOf(const Pattern::Node& node) const {
  const auto found = std::ranges::find(bindings_, &node, &Binding::node);
  return found == bindings_.end() ? -1 : found->value;
}

const Program::Value& Match::value(const Pattern& part) const {
  return matcher_->program().values.at((*this)[part]);
}

const Op& Match::op(const Pattern& part) const {
  return *matcher_->program().instructions.at(matcher_->ProducerOf((*this)[part])).op;
}

std::vector<int> Match::Instructions() const {
  std::vector<int> places;
  for (const Binding& binding : bindings_) {
    if (binding.node->kind == Pattern::Node::Kind::kOp)
      places.push_back(matcher_->ProducerOf(binding.value));
  }
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
  return places;
}

// Depth first, and back to the latest choice on a failure. Its cost depends only on the pattern.
class Matcher::Search {
 public:
  // What is still to match: a list that lives on the stack.
  struct Goal {
    Match::Binding binding;
    const Goal* next;
  };

  Search(const Matcher& matcher, Match& match, const Condition& condition)
      : matcher_(matcher), match_(match), condition_(condition) {}

  bool Solve(const Goal* goal) {
    if (goal == nullptr) return !condition_ || condition_(match_);
    const auto& [node, value, shared] = goal->binding;
    if (const int bound = match_.ValueOf(*node); bound >= 0)
      return bound == value && Solve(goal->next);
    for (const Pattern::ValueTest& test : node->value_tests) {
      if (!test(matcher_.program_.values[value])) return false;
    }
    match_.bindings_.push_back(goal->binding);
    if (SolveParts(*goal)) return true;
    match_.bindings_.pop_back();
    return false;
  }

 private:
  bool SolveParts(const Goal& goal) {
    const Pattern::Node& node = *goal.binding.node;
    if (node.kind == Pattern::Node::Kind::kLeaf) return Solve(goal.next);
    if (node.kind == Pattern::Node::Kind::kOp) return SolveOperands(goal);
    return std::ranges::any_of(node.parts, [&](const Pattern& alternative) {
      const Goal chosen{
          {&alternative.node(), goal.binding.value, goal.binding.shared || node.shared}, goal.next};
      return Solve(&chosen);
    });
  }

  bool SolveOperands(const Goal& goal) {
    const Pattern::Node& node = *goal.binding.node;
    const Program::Instruction* instruction = Producer(node, goal.binding.value);
    if (instruction == nullptr) return false;
    SmallVector<Goal, 5> operands(node.parts.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      operands[i] = {{&node.parts[i].node(), instruction->inputs[i], goal.binding.shared},
                     i + 1 < operands.size() ? &operands[i + 1] : goal.next};
    }
    if (Solve(operands.empty() ? goal.next : &operands[0])) return true;
    if (!node.commutes || instruction->inputs[0] == instruction->inputs[1]) return false;
    std::swap(operands[0].binding.value, operands[1].binding.value);
    return Solve(&operands[0]);
  }

  // Null unless `value` comes from an op such as `node` describes.
  const Program::Instruction* Producer(const Pattern::Node& node, int value) const {
    const int place = matcher_.ProducerOf(value);
    if (place < 0) return nullptr;
    const Program::Instruction& instruction = matcher_.program_.instructions[place];
    const Op* op = instruction.op.get();
    const bool fits =
        op != nullptr && instruction.inputs.size() == node.parts.size() &&
        std::ranges::count(node.ops, op->name()) > 0 && !op->def().stateful &&
        op->gradient_override() == nullptr && node.output < std::ssize(instruction.outputs) &&
        instruction.outputs[node.output] == value &&
        std::ranges::all_of(node.op_tests, [&](const Pattern::OpTest& test) { return test(*op); });
    return fits ? &instruction : nullptr;
  }

  const Matcher& matcher_;
  Match& match_;
  const Condition& condition_;
};

Matcher::Matcher(const Program& program)
    : program_(program), producers_(program.values.size(), -1) {
  for (int place = 0; place < std::ssize(program.instructions); ++place) {
    for (const int output : program.instructions[place].outputs) producers_[output] = place;
  }
}

std::optional<Match> Matcher::Find(const std::vector<Root>& roots,
                                   const Condition& condition) const {
  SmallVector<Search::Goal, 2> goals(roots.size());
  for (size_t i = 0; i < goals.size(); ++i) {
    goals[i] = {{&roots[i].pattern.node(), roots[i].value, false},
                i + 1 < goals.size() ? &goals[i + 1] : nullptr};
  }
  Match match(*this);
  if (!Search(*this, match, condition).Solve(goals.empty() ? nullptr : &goals[0])) return {};
  return match;
}

}  // namespace capstan::matching
