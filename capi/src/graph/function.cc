#include "graph/function.h"

#include <algorithm>
#include <unordered_map>

#include "compiler/compile.h"
#include "core/teardown.h"
#include "graph/dependencies.h"
#include "graph/plan.h"
#include "runtime/context.h"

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
    for (const Node* node : needed) EmitAfterInputs(*node);

    for (const Endpoint result : spec.results) function_.results_.push_back(ValueOf(result));
    for (const Node* target : spec.targets) {
      if (!IsReplacedByArgument(*target)) function_.targets_.push_back(StepOf(*target));
    }
  }

 private:
  // A node is known by the first of its line, and runs as the one that was latest when we met it.
  struct Visit {
    const Node* latest = nullptr;
    std::vector<const Node*> inputs;
    size_t emitted_inputs = 0;
    int step = -1;
  };

  uint64_t KeyOf(Endpoint output) const {
    return static_cast<uint64_t>(graph_.Original(*output.node).id) << 32 | output.index;
  }
  bool IsArgument(Endpoint output) const { return arguments_.contains(KeyOf(output)); }
  bool IsReplacedByArgument(const Node& node) const {
    return node.num_outputs == 1 && IsArgument({&node, 0}) &&
           (!runs_fed_nodes_ || node.op->name() == "Placeholder");
  }
  int StepOf(const Node& node) const { return visits_.at(&graph_.Original(node)).step; }
  int ValueOf(Endpoint output) const {
    const auto argument = arguments_.find(KeyOf(output));
    if (argument != arguments_.end()) return argument->second;
    return function_.steps_[StepOf(*output.node)].first_output + output.index;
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
      Visit& visit = visits_[node];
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
    std::vector<const Node*> stack = {&root};
    while (!stack.empty()) {
      Visit& visit = visits_.at(stack.back());
      if (visit.emitted_inputs < visit.inputs.size()) {
        stack.push_back(visit.inputs[visit.emitted_inputs++]);
        continue;
      }
      if (visit.step < 0) visit.step = Emit(stack.back()->name, *visit.latest);
      stack.pop_back();
    }
  }

  int Emit(const std::string& name, const Node& node) {
    Step step{name, node.op, {}, {}, function_.num_values(), node.num_outputs};
    for (const Endpoint input : node.inputs) step.inputs.push_back(ValueOf(input));
    for (const Node* control : node.control_inputs) {
      if (!IsReplacedByArgument(*control)) step.control_inputs.push_back(StepOf(*control));
    }
    for (const Tensor& output : graph_.OutputsOf(node)) function_.values_.push_back(output);
    function_.stateful_ |= node.op->def().stateful;
    function_.steps_.push_back(std::move(step));
    return static_cast<int>(function_.steps_.size()) - 1;
  }

  const Graph& graph_;
  Function& function_;
  bool runs_fed_nodes_ = false;
  std::unordered_map<uint64_t, int> arguments_;
  std::unordered_map<const Node*, Visit> visits_;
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
  for (const Step& step : steps_) {
    for (int i = 0; i < step.num_outputs; ++i) {
      const int input = ForwardedInput(*step.op, i);
      if (input >= 0) argument_of[step.first_output + i] = argument_of[step.inputs[input]];
    }
  }
  for (const int result : results_) forwarded_.push_back(argument_of[result]);
}

Function::~Function() {
  // These hold the same ops, and must not be the last to.
  plan_.reset();
  optimized_plan_.reset();
  for (Step& step : steps_) ReleaseLink(std::move(step.op));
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

bool Function::ShouldOptimize() const {
  const Optimization when = GetOptimization();
  if (when != Optimization::kWhenReused) return when == Optimization::kAlways;
  if (has_run_.load(std::memory_order_relaxed)) return true;
  has_run_ = true;
  const AttrValue* compile = FindAttr(attrs_, "_XlaMustCompile");
  return compile != nullptr && compile->kind() == AttrKind::kBool && compile->get<bool>();
}

Tensors Function::Run(const Frame& frame, Context& context, Tensors arguments) const {
  CheckArguments(arguments);
  if (!frame.trace && frame.tapes.empty() && ShouldOptimize()) {
    std::call_once(optimized_plan_made_,
                   [&] { optimized_plan_ = std::make_unique<Plan>(Optimized(Program(*this))); });
    return optimized_plan_->Run(frame, context, std::move(arguments));
  }
  std::call_once(plan_made_, [&] { plan_ = std::make_unique<Plan>(Program(*this)); });
  return plan_->Run(frame, context, std::move(arguments));
}

Ref<const Function> Resolve(const FunctionRef& ref, Context& context) {
  Ref<const Object> found = ref.body;
  if (!found) found = context.functions.Find(ref.name);
  if (const auto* function = dynamic_cast<const Function*>(found.get())) return function;
  if (const auto* lazy = dynamic_cast<const LazyFunction*>(found.get())) return lazy->Get(context);
  Fail(Code::kNotFound, "there is no function named '{}'", ref.name);
}

}  // namespace capstan
