#include <algorithm>
#include <map>
#include <unordered_map>

#include "autodiff/callback.h"
#include "compiler/compile.h"
#include "graph/calls.h"
#include "runtime/context.h"
#include "runtime/execute.h"
#include "runtime/table/attr_equality.h"

namespace capstan {
namespace {

// A folded value lives as long as the function, so a large one is better computed when needed.
constexpr size_t kLargestFolded = size_t{1} << 20;
constexpr size_t kLargestMergedConstant = 256;
// Functions that each call the next one twice would otherwise grow exponentially.
constexpr size_t kMostInlinedSteps = 200000;

bool IsIdentity(const Op& op) {
  const std::string& name = op.name();
  return name == "Identity" || name == "IdentityN" || name == "StopGradient" ||
         name == "PreventGradient";
}

bool SameCall(const Program::Step& a, const Program::Step& b) {
  if (&a.op->def() != &b.op->def() || a.inputs != b.inputs) return false;
  for (int i = 0; i < std::ssize(a.op->def().attrs); ++i) {
    // The inputs are the same, so those that they determine agree.
    if (a.op->def().attrs[i].inferred) continue;
    if (!SurelyEqual(a.op->attr_at(i), b.op->attr_at(i))) return false;
  }
  return true;
}

uint64_t HashOf(const Program::Step& step) {
  uint64_t hash = AttrName(step.op->name()).hash();
  for (const int input : step.inputs) hash = (hash ^ input) * 0x9e3779b97f4a7c15;
  return hash;
}

class Simplifier {
 public:
  explicit Simplifier(Program& program) : program_(program) {}

  void Run() {
    Program source = std::exchange(program_, {});
    program_.num_arguments = source.num_arguments;
    program_.values.assign(source.values.begin(), source.values.begin() + source.num_arguments);
    SmallVector<int, 4> arguments;
    for (int i = 0; i < source.num_arguments; ++i) arguments.push_back(i);
    program_.results = Append(std::move(source), arguments, "");
  }

 private:
  using Values = std::vector<int>;

  // Copies `source` to the end of the program, and returns its results.
  Values Append(Program source, std::span<const int> arguments, const std::string& prefix) {
    RequireStackRoom();
    Values renumbered(source.values.size());
    std::ranges::copy(arguments, renumbered.begin());
    for (Program::Step& step : source.steps) {
      for (int& input : step.inputs) input = renumbered[input];
      step.name.insert(0, prefix);
      const auto outputs = step.outputs;
      const Values added = Add(std::move(step), source);
      for (size_t i = 0; i < outputs.size(); ++i) renumbered[outputs[i]] = added[i];
    }
    for (int& result : source.results) result = renumbered[result];
    return source.results;
  }

  // The step's inputs are already ours; its outputs are still `source`'s.
  Values Add(Program::Step step, const Program& source) {
    if (IsIdentity(*step.op) || step.op->name() == "NoOp") {
      // A step that is run for its own sake still needs its inputs computed.
      for (const int input : step.inputs) {
        if (step.required && producers_.contains(input))
          program_.steps[producers_[input]].required = true;
      }
      return {step.inputs.begin(), step.inputs.end()};
    }
    if (step.op->name() == "Const") return {AddConstant(step.op->attr<Tensor>("value"))};
    if (CallKindOf(*step.op) == CallKind::kCall && (step.op->def().stateful || !step.required)) {
      const Function* callee = BodyOf(*FunctionsOf(*step.op)[0]);
      if (callee != nullptr && inlined_steps_ + callee->steps().size() < kMostInlinedSteps) {
        inlined_steps_ += callee->steps().size() + 1;
        return Append(Program(*callee), step.inputs, step.name + "/");
      }
    }
    if (step.MayWrite()) {
      reads_.clear();
    } else if (step.op->name() == "ReadVariableOp") {
      const std::pair key(step.inputs[0], step.op->attr<DType>("dtype"));
      const auto [read, is_first] = reads_.try_emplace(key, program_.values.size());
      if (!is_first) return {read->second};
    } else if (!step.outputs.empty()) {
      if (Values folded = Fold(step, source); !folded.empty()) return folded;
      if (Program::Step* twin = FindTwin(step)) {
        twin->required |= step.required;
        return {twin->outputs.begin(), twin->outputs.end()};
      }
      pure_steps_.emplace(HashOf(step), program_.steps.size());
    }
    for (int& output : step.outputs) {
      program_.values.push_back(source.values[output]);
      output = static_cast<int>(program_.values.size()) - 1;
      producers_[output] = program_.steps.size();
    }
    program_.steps.push_back(std::move(step));
    return {program_.steps.back().outputs.begin(), program_.steps.back().outputs.end()};
  }

  Program::Step* FindTwin(const Program::Step& step) {
    const auto [first, last] = pure_steps_.equal_range(HashOf(step));
    for (auto candidate = first; candidate != last; ++candidate) {
      if (SameCall(program_.steps[candidate->second], step))
        return &program_.steps[candidate->second];
    }
    return nullptr;
  }

  // Empty if the step has to run.
  Values Fold(const Program::Step& step, const Program& source) {
    Tensors inputs;
    for (const int input : step.inputs) {
      if (!inputs.emplace_back(program_.values[input].constant)) return {};
    }
    for (const int output : step.outputs) {
      const Program::Value& value = source.values[output];
      const int64_t size = value.shape.NumElements();
      if (size < 0 || std::cmp_greater(size, kLargestFolded / SizeOf(value.dtype))) return {};
    }
    try {
      Values outputs;
      for (const Tensor& output : Execute(EmptyFrame(), Context::Default(), *step.op, inputs)) {
        outputs.push_back(AddConstant(output));
      }
      return outputs;
    } catch (const Error&) {
      return {};  // It fails when it is run, after the side effects that come before it.
    }
  }

  int AddConstant(const Tensor& constant) {
    const auto add = [&] {
      const int value = program_.AddValue(constant);
      program_.values[value].constant = constant;
      return value;
    };
    if (!kPlain.Contains(constant.dtype()) || constant.bytes() > kLargestMergedConstant)
      return add();
    const std::string key =
        ToString(constant) + std::string(constant.data<char>(), constant.bytes());
    const auto found = constants_.find(key);
    return found != constants_.end() ? found->second : constants_[key] = add();
  }

  Program& program_;
  size_t inlined_steps_ = 0;
  std::unordered_multimap<uint64_t, size_t> pure_steps_;
  std::unordered_map<std::string, int> constants_;
  std::unordered_map<int, size_t> producers_;
  std::map<std::pair<int, DType>, int> reads_;  // Since the last write.
};

}  // namespace

void Simplify(Program& program) { Simplifier(program).Run(); }

}  // namespace capstan
