#include <algorithm>
#include <map>
#include <unordered_map>

#include "autodiff/callback.h"
#include "compiler/compile.h"
#include "compiler/own_gradient.h"
#include "graph/calls.h"
#include "graph/dependencies.h"
#include "graph/draw_site.h"
#include "runtime/context.h"
#include "runtime/debug/place.h"
#include "runtime/execute.h"
#include "runtime/table/attr_equality.h"

namespace capstan {
namespace {

// A folded value lives as long as the function, so a large one is better computed when needed.
constexpr size_t kLargestFolded = size_t{1} << 20;
constexpr size_t kLargestMergedConstant = 256;
// Functions that each call the next one twice would otherwise grow exponentially.
constexpr size_t kMostInlinedInstructions = 200000;

bool SameCall(const Program::Instruction& a, const Program::Instruction& b) {
  if (&a.op->def() != &b.op->def() || a.inputs != b.inputs) return false;
  for (int i = 0; i < std::ssize(a.op->def().attrs); ++i) {
    // The inputs are the same, so those that they determine agree.
    if (a.op->def().attrs[i].inferred) continue;
    if (!SurelyEqual(a.op->attr_at(i), b.op->attr_at(i))) return false;
  }
  return true;
}

uint64_t HashOf(const Program::Instruction& instruction) {
  uint64_t hash = AttrName(instruction.op->name()).hash();
  for (const int input : instruction.inputs) hash = (hash ^ input) * 0x9e3779b97f4a7c15;
  return hash;
}

// Finds the earlier pure instruction that an instruction repeats. Most are the first to use their
// newest input, and those are listed by that value, which keeps a large program's list in the
// cache.
class Twins {
 public:
  // Null if there is none. `instruction` is then listed, and must be the next of `earlier`.
  Program::Instruction* FindOrList(const Program::Instruction& instruction,
                                   std::vector<Program::Instruction>& earlier) {
    if (!instruction.inputs.empty()) {
      const size_t newest = std::ranges::max(instruction.inputs);
      if (newest >= first_user_.size()) first_user_.resize(newest + 1, -1);
      int& first = first_user_[newest];
      if (first < 0) {
        first = static_cast<int>(earlier.size());
        return nullptr;
      }
      if (SameCall(earlier[first], instruction)) return &earlier[first];
    }
    const auto [first, last] = others_.equal_range(HashOf(instruction));
    for (auto other = first; other != last; ++other) {
      if (SameCall(earlier[other->second], instruction)) return &earlier[other->second];
    }
    others_.emplace(HashOf(instruction), earlier.size());
    return nullptr;
  }

 private:
  std::vector<int> first_user_;
  std::unordered_multimap<uint64_t, size_t> others_;
};

class Simplifier {
 public:
  Simplifier(Program& program, Function::Audience audience, Program (*program_of)(const Function&))
      : program_(program),
        is_recorded_(audience == Function::Audience::kRecorders),
        program_of_(program_of) {}

  void Run() {
    Program source = std::exchange(program_, {});
    program_.num_arguments = source.num_arguments;
    program_.values.assign(source.values.begin(), source.values.begin() + source.num_arguments);
    program_.values.reserve(source.values.size());
    program_.instructions.reserve(source.instructions.size());
    SmallVector<int, 4> arguments;
    for (int i = 0; i < source.num_arguments; ++i) arguments.push_back(i);
    program_.results = Append(std::move(source), arguments, "", {}, nullptr);
  }

 private:
  using Values = std::vector<int>;

  // Copies `source` to the end of the program, and returns its results.
  Values Append(Program source, std::span<const int> arguments, const std::string& prefix,
                const DrawSite& call, const debug::Origin& caller) {
    RequireStackRoom();
    Values renumbered(source.values.size());
    std::ranges::copy(arguments, renumbered.begin());
    for (Program::Instruction& instruction : source.instructions) {
      for (int& input : instruction.inputs) input = renumbered[input];
      instruction.name.insert(0, prefix);
      instruction.origin = debug::Inside(caller, std::move(instruction.origin));
      instruction.op = WithSiteInside(instruction.op, call);
      const auto outputs = instruction.outputs;
      const Values added = Add(std::move(instruction), source);
      for (size_t i = 0; i < outputs.size(); ++i) renumbered[outputs[i]] = added[i];
    }
    for (int& result : source.results) result = renumbered[result];
    return source.results;
  }

  // The instruction's inputs are already ours; its outputs are still `source`'s.
  Values Add(Program::Instruction instruction, const Program& source) {
    if (is_recorded_ && (instruction.op->def().stateful || instruction.op->def().records_itself ||
                         HasOwnGradient(*instruction.op)))
      return Keep(std::move(instruction), source);
    if (OnlyForwards(instruction)) {
      // An instruction that is run for its own sake still needs its inputs computed.
      for (const int input : instruction.inputs) {
        if (instruction.required && input < std::ssize(producers_) && producers_[input] >= 0)
          program_.instructions[producers_[input]].required = true;
      }
      return {instruction.inputs.begin(), instruction.inputs.end()};
    }
    if (instruction.op->name() == "Const")
      return {AddConstant(instruction.op->attr<Tensor>("value"))};
    if (CallKindOf(*instruction.op) == CallKind::kCall &&
        (instruction.op->def().stateful || !instruction.required)) {
      const Function* callee = BodyOf(*FunctionsOf(*instruction.op)[0]);
      if (callee != nullptr &&
          inlined_instructions_ + callee->instructions().size() < kMostInlinedInstructions) {
        inlined_instructions_ += callee->instructions().size() + 1;
        return Append(program_of_ != nullptr ? program_of_(*callee) : callee->ToProgram(),
                      instruction.inputs, instruction.name + "/", SiteOf(*instruction.op),
                      instruction.origin);
      }
    }
    if (instruction.MayWrite()) {
      reads_.clear();
    } else if (instruction.op->name() == "ReadVariableOp") {
      const std::pair key(instruction.inputs[0], instruction.op->attr<DType>("dtype"));
      const auto [read, is_first] = reads_.try_emplace(key, program_.values.size());
      if (!is_first) return {read->second};
    } else if (!instruction.outputs.empty()) {
      if (Values folded = Fold(instruction, source); !folded.empty()) return folded;
      if (Program::Instruction* twin = twins_.FindOrList(instruction, program_.instructions)) {
        twin->required |= instruction.required;
        return {twin->outputs.begin(), twin->outputs.end()};
      }
    }
    return Keep(std::move(instruction), source);
  }

  bool OnlyForwards(const Program::Instruction& instruction) const {
    const std::string& name = instruction.op->name();
    if (name == "Cast")
      return instruction.op->attr<DType>("DstT") == program_.values[instruction.inputs[0]].dtype;
    if (name == "Identity" || name == "NoOp") return true;
    return !is_recorded_ &&
           (name == "IdentityN" || name == "StopGradient" || name == "PreventGradient");
  }

  Values Keep(Program::Instruction instruction, const Program& source) {
    for (int& output : instruction.outputs) {
      program_.values.emplace_back(source.values[output]).origin = instruction.origin;
      output = static_cast<int>(program_.values.size()) - 1;
      producers_.resize(output, -1);
      producers_.push_back(static_cast<int>(program_.instructions.size()));
    }
    program_.instructions.push_back(std::move(instruction));
    return {program_.instructions.back().outputs.begin(),
            program_.instructions.back().outputs.end()};
  }

  // Empty if the instruction has to run.
  Values Fold(const Program::Instruction& instruction, const Program& source) {
    Tensors inputs;
    for (const int input : instruction.inputs) {
      if (!inputs.emplace_back(program_.values[input].constant)) return {};
    }
    for (const int output : instruction.outputs) {
      const Program::Value& value = source.values[output];
      const int64_t size = value.shape.NumElements();
      // What a trace is given may end up in a file, and the passes over loops read how a list is
      // made.
      if (is_recorded_ ? !kPlain.Contains(value.dtype) : kHandle.Contains(value.dtype)) return {};
      const size_t largest = is_recorded_ ? kLargestMergedConstant : kLargestFolded;
      if (size < 0 || std::cmp_greater(size, largest / SizeOf(value.dtype))) return {};
    }
    try {
      Values outputs;
      for (const Tensor& output :
           Execute(EmptyFrame(), Context::Default(), *instruction.op, inputs)) {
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
      constant.MarkAsWeight();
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
  const bool is_recorded_;
  Program (*program_of_)(const Function&);
  size_t inlined_instructions_ = 0;
  Twins twins_;
  std::unordered_map<std::string, int> constants_;
  std::vector<int> producers_;                  // By value, or -1.
  std::map<std::pair<int, DType>, int> reads_;  // Since the last write.
};

}  // namespace

void Simplify(Program& program, Program (*program_of)(const Function&)) {
  Simplifier(program, Function::Audience::kNone, program_of).Run();
}

void SimplifyForRecorders(Program& program) {
  Simplifier(program, Function::Audience::kRecorders, nullptr).Run();
}

}  // namespace capstan
