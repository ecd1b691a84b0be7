#include "graph/dataflow/dataflow.h"

#include <algorithm>
#include <map>

#include "autodiff/callback.h"
#include "graph/dataflow/flow.h"
#include "graph/order.h"
#include "graph/rebuilding.h"
#include "runtime/cancellation.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

// A function's instructions with the back edges put in: only a Merge's input may come from a later
// line.
struct Listing {
  static constexpr int kArgument = -1;

  // Output `index` of a line, or the argument of that number.
  struct Source {
    int line = kArgument;
    int index = 0;
  };

  struct Line {
    std::string name;
    Ref<const Op> op;
    std::vector<Source> inputs = {};
    std::vector<int> after = {};  // Control inputs.
  };

  std::vector<Line> lines;
  std::vector<Source> results;
};

Listing ListingOf(const Function& function) {
  std::vector<Listing::Source> sources(function.num_arguments());
  for (int i = 0; i < function.num_arguments(); ++i) sources[i].index = i;
  std::map<std::string_view, int> numbers;
  for (int line = 0; line < std::ssize(function.instructions()); ++line) {
    const Function::Instruction& instruction = function.instructions()[line];
    numbers[instruction.name] = line;
    for (int i = 0; i < instruction.num_outputs; ++i) sources.push_back({line, i});
  }
  Listing listing;
  for (const Function::Instruction& instruction : function.instructions()) {
    Listing::Line line{instruction.name, instruction.op, {}, instruction.control_inputs};
    for (const int input : instruction.inputs) line.inputs.push_back(sources[input]);
    const std::vector<std::string>* back_edges = BackEdgesOf(*instruction.op);
    for (int i = 0; back_edges != nullptr && i < std::ssize(*back_edges); ++i) {
      const std::string& name = (*back_edges)[i];
      if (name.empty()) continue;
      Check(numbers.contains(name), "node '{}' is inside a loop, so it cannot be fed", name);
      line.inputs.insert(line.inputs.begin() + i, {numbers[name], 0});
    }
    listing.lines.push_back(std::move(line));
  }
  for (const int result : function.results()) listing.results.push_back(sources[result]);
  return listing;
}

// What an untaken Switch output leads to is dead, and is skipped. The nodes between a loop's Enters
// and Exits run as one unit, trip by trip.
class Dataflow final : public HandleTarget {
 public:
  using RunOp = std::function<Tensors(const Op&, TensorSpan)>;

  explicit Dataflow(Listing listing);

  Tensors Run(TensorSpan arguments, const RunOp& run_op, const StopCheck& stop) const;
  Ref<const HandleData> Describe() const override { return nullptr; }

 private:
  class Execution;

  // Loop 0 is the outside of all loops, which runs once.
  struct Loop {
    int parent = 0;
    std::string name;
    std::vector<int> units = {};  // A line, or the number of lines plus that of an inner loop.
    std::vector<int> first_trip_only = {};  // The Enters that are not constant.
    std::vector<int> next_iterations = {};
    std::vector<int> exits = {};
  };

  void FindLoops();
  void Schedule();
  int LoopOf(Listing::Source source) const;

  Listing listing_;
  std::vector<FlowRole> roles_;
  std::vector<int> runs_in_;   // By line, a loop.
  std::vector<int> gives_to_;  // By line, the loop that its outputs are in.
  std::vector<Loop> loops_;
  std::vector<std::vector<int>> last_used_by_;  // By unit, the lines whose outputs it frees.
};

class Dataflow::Execution {
 public:
  Execution(const Dataflow& plan, TensorSpan arguments, const RunOp& run_op, const StopCheck& stop)
      : plan_(plan),
        arguments_(arguments),
        run_op_(run_op),
        stop_(stop),
        now_(plan.listing_.lines.size()),
        next_trip_(now_.size()) {}

  void RunLoop(const Loop& loop) {
    RequireStackRoom();
    for (const int line : loop.exits) now_[line] = {};
    for (bool again = true; again;) {
      stop_.Before();  // A trip may run no op.
      for (const int unit : loop.units) RunUnit(unit);
      for (const int line : loop.first_trip_only) now_[line] = {};
      again = false;
      for (const int line : loop.next_iterations) {
        now_[line] = std::exchange(next_trip_[line], {});
        again |= now_[line].live;
      }
    }
  }

  // Absent if it is dead.
  Tensor ValueOf(Listing::Source source) const {
    if (source.line == Listing::kArgument) return arguments_[source.index];
    const Tensors& outputs = now_[source.line].outputs;
    return std::cmp_less(source.index, outputs.size()) ? outputs[source.index] : Tensor();
  }

 private:
  struct Outcome {
    bool live = false;
    Tensors outputs = {};
  };

  void RunUnit(int unit) {
    if (std::cmp_less(unit, now_.size())) {
      const Listing::Line& line = plan_.listing_.lines[unit];
      const FlowRole role = plan_.roles_[unit];
      Outcome outcome = AtNode(line.name, [&] { return Evaluate(line, role); });
      if (role == FlowRole::kNextIteration) {
        next_trip_[unit] = std::move(outcome);
      } else if (role != FlowRole::kExit || outcome.live) {
        now_[unit] = std::move(outcome);
      }
    } else {
      RunLoop(plan_.loops_[unit - now_.size()]);
    }
    for (const int line : plan_.last_used_by_[unit]) now_[line].outputs.clear();
  }

  Outcome Evaluate(const Listing::Line& line, FlowRole role) const {
    Tensors inputs;
    for (const Listing::Source source : line.inputs) inputs.push_back(ValueOf(source));
    const auto is_live = [](const Tensor& input) { return static_cast<bool>(input); };
    if (role == FlowRole::kMerge) {
      const Tensor* taken = std::ranges::find_if(inputs, is_live);
      if (taken == inputs.end()) return {};
      return {true, {*taken, Tensor::Of(static_cast<int32_t>(taken - inputs.begin()))}};
    }
    if (!std::ranges::all_of(inputs, is_live) ||
        !std::ranges::all_of(line.after, [&](int earlier) { return now_[earlier].live; })) {
      return {};
    }
    if (role == FlowRole::kNone) return {true, run_op_(*line.op, inputs)};
    line.op->ResolveTypes(inputs);
    if (role != FlowRole::kSwitch) return {true, std::move(inputs)};
    Check(inputs[1].size() == 1, "Switch: pred must be a scalar, got {}", inputs[1]);
    Tensors outputs(2);
    outputs[inputs[1].ToInt() != 0 ? 1 : 0] = inputs[0];
    return {true, std::move(outputs)};
  }

  const Dataflow& plan_;
  TensorSpan arguments_;
  const RunOp& run_op_;
  const StopCheck& stop_;
  std::vector<Outcome> now_;
  std::vector<Outcome> next_trip_;
};

Dataflow::Dataflow(Listing listing) : listing_(std::move(listing)), loops_(1) {
  FindLoops();
  Schedule();
}

int Dataflow::LoopOf(Listing::Source source) const {
  return source.line == Listing::kArgument ? 0 : gives_to_[source.line];
}

void Dataflow::FindLoops() {
  std::map<std::pair<int, std::string>, int> by_parent_and_name;
  for (const Listing::Line& line : listing_.lines) {
    const int number = static_cast<int>(roles_.size());
    int inside = line.after.empty() ? 0 : gives_to_[line.after[0]];
    for (const Listing::Source source : line.inputs) {
      if (source.line < number) inside = LoopOf(source);
    }
    const FlowRole role = roles_.emplace_back(FlowRoleOf(line.op->name()));
    int outside = inside;
    if (role == FlowRole::kEnter) {
      const auto& name = line.op->attr<std::string>("frame_name");
      const auto [entry, is_new] = by_parent_and_name.try_emplace({inside, name}, loops_.size());
      if (is_new) loops_.push_back({inside, name});
      outside = entry->second;
      if (!line.op->attr<bool>("is_constant")) loops_[outside].first_trip_only.push_back(number);
    } else if (role == FlowRole::kExit) {
      outside = loops_[inside].parent;
      loops_[inside].exits.push_back(number);
    } else if (role == FlowRole::kNextIteration) {
      loops_[inside].next_iterations.push_back(number);
    }
    Check(inside != 0 || (role != FlowRole::kExit && role != FlowRole::kNextIteration),
          "node '{}': {} is outside any loop", line.name, line.op->name());
    runs_in_.push_back(inside);
    gives_to_.push_back(outside);
  }
  for (const Listing::Source result : listing_.results) {
    if (LoopOf(result) == 0) continue;
    Fail(Code::kInvalidArgument, "node '{}' is inside a loop, so it cannot be fetched",
         listing_.lines[result.line].name);
  }
}

void Dataflow::Schedule() {
  const int num_lines = static_cast<int>(listing_.lines.size());
  std::vector<std::vector<int>> needs(num_lines + loops_.size());
  std::vector<std::vector<int>> reads(needs.size());
  for (int line = 0; line < num_lines; ++line) {
    const auto depend_on = [&](Listing::Source source) {
      Check(LoopOf(source) == runs_in_[line], "node '{}' has inputs from different loops",
            listing_.lines[line].name);
      if (source.line == Listing::kArgument) return;
      const FlowRole role = roles_[source.line];
      if (role == FlowRole::kEnter || role == FlowRole::kNextIteration) return;
      needs[line].push_back(role == FlowRole::kExit ? num_lines + runs_in_[source.line]
                                                    : source.line);
      reads[line].push_back(source.line);
    };
    for (const Listing::Source source : listing_.lines[line].inputs) depend_on(source);
    for (const int earlier : listing_.lines[line].after) depend_on({earlier});
    if (roles_[line] == FlowRole::kEnter) {
      needs[num_lines + gives_to_[line]].push_back(line);
      reads[num_lines + gives_to_[line]].push_back(line);
    }
  }

  const auto name_of = [&](int unit) {
    return unit < num_lines ? listing_.lines[unit].name : loops_[unit - num_lines].name;
  };
  std::vector<int> last_use(num_lines, -1);
  for (const int unit : TopologicalOrder(needs, name_of)) {
    if (unit == num_lines) continue;
    const int loop = unit < num_lines ? runs_in_[unit] : loops_[unit - num_lines].parent;
    loops_[loop].units.push_back(unit);
    for (const int line : reads[unit]) last_use[line] = unit;
  }
  for (const Listing::Source result : listing_.results) {
    if (result.line != Listing::kArgument) last_use[result.line] = -1;
  }
  last_used_by_.resize(needs.size());
  for (int line = 0; line < num_lines; ++line) {
    if (last_use[line] >= 0) last_used_by_[last_use[line]].push_back(line);
  }
}

Tensors Dataflow::Run(TensorSpan arguments, const RunOp& run_op, const StopCheck& stop) const {
  Execution execution(*this, arguments, run_op, stop);
  execution.RunLoop(loops_[0]);
  Tensors results;
  for (const Listing::Source source : listing_.results) {
    if (results.emplace_back(execution.ValueOf(source))) continue;
    Fail(Code::kInvalidArgument, "'{}:{}' has no value: it is on a branch that was not taken",
         listing_.lines[source.line].name, source.index);
  }
  return results;
}

Ref<const Op> PrepareDataflow(const Function& function) {
  const Tensor program = Tensor::OfHandle(DType::kVariant, New<Dataflow>(ListingOf(function)));
  return Prepare(kDataflowOp, {{"Tout", function.ResultDTypes()}, {"program", program}});
}

}  // namespace

Ref<const Function> WithDataflowWrapped(const Ref<const Function>& function) {
  const auto is_flow = [](const Op& op) { return FlowRoleOf(op.name()) != FlowRole::kNone; };
  if (!HasOp(*function, is_flow)) return function;
  Graph graph;
  FunctionSpec spec = SpecLike(*function, graph);
  const Node& run = graph.Add({"dataflow", PrepareDataflow(*function), spec.arguments});
  for (int i = 0; i < function->num_results(); ++i) {
    graph.Refine(spec.results.emplace_back(Endpoint{&run, i}), function->result(i).type());
  }
  spec.targets = {&run};
  return New<Function>(graph, std::move(spec));
}

Tensors RunDataflow(const Tensor& program, const Frame& frame, Context& context,
                    TensorSpan arguments) {
  const auto* dataflow = program.As<Dataflow>();
  Check(dataflow != nullptr, "only the library itself can make this op");
  const StopCheck stop(frame);
  const auto run_op = [&](const Op& op, TensorSpan inputs) {
    stop.Before(inputs);
    return Execute(frame, context, op, inputs);
  };
  return dataflow->Run(arguments, run_op, stop);
}

}  // namespace capstan
