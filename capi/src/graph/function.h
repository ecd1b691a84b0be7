#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "autodiff/stack_links.h"
#include "graph/graph.h"
#include "graph/plan.h"

namespace capstan {

class Dependencies;

// The gradient to use for an op in place of its own, or null.
using OpGradients = std::function<Ref<const GradientOverride>(const Op&)>;

// Which part of a graph becomes a function.
struct FunctionSpec {
  std::string name;
  std::vector<Endpoint> arguments;  // Any outputs: the body reads the arguments in their place.
  std::vector<Endpoint> results;
  std::vector<const Node*> targets = {};         // Run for their effects.
  std::vector<std::string> argument_names = {};  // Both lists may be empty.
  std::vector<std::string> result_names = {};
  Attrs attrs = {};
  // Whether a node that an argument replaces still runs if it is a target or a control input.
  bool runs_fed_nodes = false;
};

// An immutable body of ops in the order that they run: a traced lambda, a loaded FunctionDef, or
// the part of a graph that a session runs. Values are numbered, the arguments first.
class Function final : public FunctionBody {
 public:
  struct Instruction {
    std::string name;
    Ref<const Op> op;
    SmallVector<int, 4> inputs;       // Values.
    std::vector<int> control_inputs;  // Earlier instructions.
    int first_output = 0;
    int num_outputs = 0;
    Ref<const OpOrigin> origin = nullptr;
  };

  // Keeps only what the results and targets need, and does not refer to the graph afterwards.
  // Fails, naming it, for a Placeholder that is needed and is not an argument.
  Function(const Graph& graph, FunctionSpec spec);
  ~Function() override;

  const std::string& name() const { return name_; }
  const Attrs& attrs() const { return attrs_; }
  const std::vector<Instruction>& instructions() const { return instructions_; }
  const std::vector<int>& targets() const { return targets_; }  // Instructions.
  const std::vector<int>& results() const { return results_; }  // Values.
  int num_arguments() const { return static_cast<int>(argument_names_.size()); }
  int num_results() const { return static_cast<int>(results_.size()); }
  int num_values() const { return static_cast<int>(values_.size()); }
  const std::vector<std::string>& argument_names() const { return argument_names_; }
  const std::vector<std::string>& result_names() const { return result_names_; }
  // A symbolic tensor, for its type and whatever is known of its value.
  const Tensor& value(int number) const { return values_[number]; }
  const Tensor& result(int i) const { return values_[results_[i]]; }
  std::vector<DType> ResultDTypes() const;
  bool stateful() const { return stateful_; }
  // Whether a random op in it, or in what it calls, may have seeds of its own.
  bool has_seeded_ops() const { return has_seeded_ops_; }
  StackUse stack_use() const override { return stack_use_; }

  // The argument that result i always is, or -1.
  int ForwardedArgument(int i) const { return forwarded_[i]; }
  const Dependencies& dependencies() const;

  // Fails unless the count and dtypes are right. A shape may differ: every op checks its own.
  void CheckArguments(TensorSpan arguments) const;
  // Passes each instruction to the op entry: it runs, is recorded by the frame's tapes, or is
  // inlined in the frame's trace. A result may be an argument itself, with the same id.
  Tensors Run(const Frame& frame, Context& context, Tensors arguments) const;

  Program ToProgram() const;
  // Whether a plan runs by itself, or passes its ops to tapes or a trace.
  enum class Audience : uint8_t { kNone, kRecorders };
  // The plan of the program that `rewrite` gives for this one, made once for each audience.
  const Plan& RewrittenPlan(Audience audience, Program (*rewrite)(Program)) const;
  // True for the first caller, and perhaps for one who races with it.
  bool ClaimFirstRun() const;

 private:
  class Builder;

  std::string name_;
  Attrs attrs_;
  std::vector<std::string> argument_names_;
  std::vector<std::string> result_names_;
  std::vector<Tensor> values_;
  std::vector<Instruction> instructions_;
  std::vector<int> results_;
  std::vector<int> targets_;
  std::vector<int> forwarded_;
  bool stateful_ = false;
  bool has_seeded_ops_ = false;
  StackUse stack_use_;

  mutable std::atomic<bool> has_run_ = false;
  mutable std::once_flag plan_made_;
  mutable std::unique_ptr<const Plan> plan_;
  mutable std::array<std::once_flag, 2> rewritten_plans_made_;
  mutable std::array<std::unique_ptr<const Plan>, 2> rewritten_plans_;
  mutable std::once_flag dependencies_made_;
  mutable std::unique_ptr<const Dependencies> dependencies_;
};

inline FunctionRef RefTo(const Ref<const Function>& function) {
  return {function->name(), function};
}
// The body that `ref` carries, or null if it has only a name, as in a recursive call.
inline const Function* BodyOf(const FunctionRef& ref) {
  return dynamic_cast<const Function*>(ref.body.get());
}
}  // namespace capstan
