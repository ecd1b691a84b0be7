#include "graph/function.h"

#include <algorithm>
#include <unordered_map>

#include "core/teardown.h"
#include "graph/dependencies.h"
#include "graph/draw_site.h"

namespace capstan {

// Copies the needed nodes in an order that keeps to the graph's own wherever it can.
class Function::Builder {
 public:
  Builder(const Graph& graph, Function& function) : graph_(graph), function_(function) {}

  void Build(const FunctionSpec& spec) {
    runs_fed_nodes_ = spec.runs_fed_nodes;
    for (const Endpoint argument : spec.arguments) AddArgument(argument);
    std::vector<const Node*> roots;
    for (const Endpoint result : spec.results) {
      graph_.TensorOf(result);  // Refuses one that is not of this graph.
      if (!IsArgument(result)) roots.push_back(&graph_.Original(*result.node));
    }
    for (const Node* target : spec.targets) {
      Check(target != nullptr && target->graph == &graph_, "a target is not of this graph");
      if (!IsReplacedByArgument(*target)) roots.push_back(&graph_.Original(*target));
    }
    std::vector<const Node*> needed = Ancestors(roots);
    std::ranges::sort(needed, {}, &Node::id);
    function_.instructions_.reserve(needed.size());
    function_.values_.reserve(function_.values_.size() + needed.size());
    for (const Node* node : needed) EmitAfterInputs(*node);

    for (const Endpoint result : spec.results) function_.results_.push_back(ValueOf(result));
    for (const Node* target : spec.targets) {
      if (!IsReplacedByArgument(*target)) function_.targets_.push_back(InstructionOf(*target));
    }
  }

 private:
  static constexpr size_t kVisitsInPage = 64;

  // A node is known by the first of its line, and runs as the one that was latest when we met it.
  struct Visit {
    const Node* latest = nullptr;
    SmallVector<const Node*, 2> inputs;
    size_t emitted_inputs = 0;
    int instruction = -1;
  };

  // In pages by node id: neighbours are close in memory, and a small part of a graph costs little.
  Visit& VisitOf(const Node& node) {
    const size_t page = node.id / kVisitsInPage;
    if (page >= visits_.size()) visits_.resize(page + 1);
    if (!visits_[page]) visits_[page] = std::make_unique<std::array<Visit, kVisitsInPage>>();
    return (*visits_[page])[node.id % kVisitsInPage];
  }

  uint64_t KeyOf(Endpoint output) const {
    return static_cast<uint64_t>(graph_.Original(*output.node).id) << 32 | output.index;
  }
  bool IsArgument(Endpoint output) const { return arguments_.contains(KeyOf(output)); }
  bool IsReplacedByArgument(const Node& node) const {
    return node.num_outputs == 1 && IsArgument({&node, 0}) &&
           (!runs_fed_nodes_ || node.op->name() == "Placeholder");
  }
  int InstructionOf(const Node& node) { return VisitOf(graph_.Original(node)).instruction; }
  int ValueOf(Endpoint output) {
    const auto argument = arguments_.find(KeyOf(output));
    if (argument != arguments_.end()) return argument->second;
    return function_.instructions_[InstructionOf(*output.node)].first_output + output.index;
  }

  void AddArgument(Endpoint argument) {
    const Tensor tensor = graph_.TensorOf(argument);
    Check(arguments_.emplace(KeyOf(argument), function_.num_values()).second,
          "'{}' is given twice as an input", tensor.symbol()->name);
    function_.values_.push_back(tensor);
  }

  std::vector<const Node*> Ancestors(std::vector<const Node*> pending) {
    std::vector<const Node*> found;
    while (!pending.empty()) {
      const Node* node = pending.back();
      pending.pop_back();
      Visit& visit = VisitOf(*node);
      if (visit.latest != nullptr) continue;
      visit.latest = &graph_.Latest(*node);
      Check(node->op->name() != "Placeholder", "placeholder '{}' needs a value, and none was fed",
            node->name);
      for (const Endpoint input : visit.latest->inputs) {
        if (!IsArgument(input)) visit.inputs.push_back(&graph_.Original(*input.node));
      }
      for (const Node* control : visit.latest->control_inputs) {
        if (!IsReplacedByArgument(*control)) visit.inputs.push_back(&graph_.Original(*control));
      }
      pending.insert(pending.end(), visit.inputs.begin(), visit.inputs.end());
      found.push_back(node);
    }
    return found;
  }

  // Only a replacement can have inputs that were created after the place that it takes.
  void EmitAfterInputs(const Node& root) {
    SmallVector<const Node*, 4> stack = {&root};
    while (!stack.empty()) {
      Visit& visit = VisitOf(*stack.back());
      if (visit.emitted_inputs < visit.inputs.size()) {
        stack.push_back(visit.inputs[visit.emitted_inputs++]);
        continue;
      }
      if (visit.instruction < 0) visit.instruction = Emit(*stack.back(), *visit.latest);
      stack.pop_back();
    }
  }

  int Emit(const Node& original, const Node& node) {
    Instruction instruction{original.name,          node.op,         {}, {},
                            function_.num_values(), node.num_outputs};
    instruction.origin = original.origin;
    for (const Endpoint input : node.inputs) instruction.inputs.push_back(ValueOf(input));
    for (const Node* control : node.control_inputs) {
      if (!IsReplacedByArgument(*control))
        instruction.control_inputs.push_back(InstructionOf(*control));
    }
    const Tensors outputs = graph_.OutputsOf(node);
    function_.values_.insert(function_.values_.end(), outputs.begin(), outputs.end());
    const StackUse stack_use = StackUseOf(*node.op, outputs);
    function_.stack_use_.pushes |= stack_use.pushes;
    function_.stack_use_.pops |= stack_use.pops;
    function_.stateful_ |= node.op->def().stateful;
    function_.has_seeded_ops_ |= MayDrawWithSeeds(*node.op);
    function_.instructions_.push_back(std::move(instruction));
    return static_cast<int>(function_.instructions_.size()) - 1;
  }

  const Graph& graph_;
  Function& function_;
  bool runs_fed_nodes_ = false;
  std::unordered_map<uint64_t, int> arguments_;
  std::vector<std::unique_ptr<std::array<Visit, kVisitsInPage>>> visits_;
};

namespace {

std::vector<std::string> NamesOr(std::vector<std::string> given, size_t count, const char* stem) {
  Check(given.empty() || given.size() == count, "there are {} {}s but {} names for them", count,
        stem, given.size());
  for (size_t i = given.size(); i < count; ++i) given.push_back(fmt::format("{}_{}", stem, i));
  return given;
}

}  // namespace

Function::Function(const Graph& graph, FunctionSpec spec)
    : name_(std::move(spec.name)),
      attrs_(std::move(spec.attrs)),
      argument_names_(NamesOr(std::move(spec.argument_names), spec.arguments.size(), "input")),
      result_names_(NamesOr(std::move(spec.result_names), spec.results.size(), "output")) {
  Builder(graph, *this).Build(spec);

  std::vector<int> argument_of(num_values(), -1);
  for (int i = 0; i < num_arguments(); ++i) argument_of[i] = i;
  for (const Instruction& instruction : instructions_) {
    for (int i = 0; i < instruction.num_outputs; ++i) {
      const int input = ForwardedInput(*instruction.op, i);
      if (input >= 0)
        argument_of[instruction.first_output + i] = argument_of[instruction.inputs[input]];
    }
  }
  for (const int result : results_) forwarded_.push_back(argument_of[result]);
}

Function::~Function() {
  // These hold the same ops, and must not be the last to.
  plan_.reset();
  rewritten_plans_ = {};
  for (Instruction& instruction : instructions_) ReleaseLink(std::move(instruction.op));
}

std::vector<DType> Function::ResultDTypes() const {
  std::vector<DType> dtypes(results_.size());
  for (int i = 0; i < num_results(); ++i) dtypes[i] = result(i).dtype();
  return dtypes;
}

const Dependencies& Function::dependencies() const {
  std::call_once(dependencies_made_,
                 [&] { dependencies_ = std::make_unique<Dependencies>(*this); });
  return *dependencies_;
}

void Function::CheckArguments(TensorSpan arguments) const {
  Check(std::ssize(arguments) == num_arguments(), "function '{}' takes {} inputs, got {}", name_,
        num_arguments(), arguments.size());
  for (int i = 0; i < num_arguments(); ++i) {
    Check(arguments[i] && arguments[i].dtype() == values_[i].dtype(),
          "input '{}' of function '{}' must be {}, got {}", argument_names_[i], name_,
          values_[i].dtype(), arguments[i]);
  }
}

Tensors Function::Run(const Frame& frame, Context& context, Tensors arguments) const {
  CheckArguments(arguments);
  std::call_once(plan_made_, [&] { plan_ = std::make_unique<Plan>(ToProgram()); });
  return plan_->Run(frame, context, std::move(arguments));
}

Program Function::ToProgram() const {
  Program program;
  program.num_arguments = num_arguments();
  program.results = results_;
  program.values.reserve(values_.size());
  program.instructions.reserve(instructions_.size());
  for (const Tensor& value : values_) program.AddValue(value);
  for (const Instruction& source : instructions_) {
    Program::Instruction copy{source.name, source.op, source.inputs, {}, source.op->def().stateful};
    copy.origin = source.origin;
    for (int i = 0; i < source.num_outputs; ++i) copy.outputs.push_back(source.first_output + i);
    for (const int earlier : source.control_inputs) program.instructions[earlier].required = true;
    program.instructions.push_back(std::move(copy));
  }
  for (const int target : targets_) program.instructions[target].required = true;
  return program;
}

const Plan& Function::RewrittenPlan(Audience audience, Program (*rewrite)(Program)) const {
  const auto which = static_cast<size_t>(audience);
  std::call_once(rewritten_plans_made_[which],
                 [&] { rewritten_plans_[which] = std::make_unique<Plan>(rewrite(ToProgram())); });
  return *rewritten_plans_[which];
}

bool Function::ClaimFirstRun() const {
  if (has_run_.load(std::memory_order_relaxed)) return false;
  has_run_ = true;
  return true;
}

}  // namespace capstan
