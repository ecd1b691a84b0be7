#include "model/onnx/schedule.h"

#include <algorithm>
#include <unordered_set>

#include "autodiff/callback.h"
#include "model/onnx/joined_nodes.h"
#include "model/onnx/translator.h"

namespace capstan::onnx {
namespace {

// Functions that each call the next one twice would otherwise take exponential time.
constexpr int64_t kMostInlinedSteps = 1 << 22;
constexpr size_t kMostLacksNamed = 100;
constexpr size_t kDeepestCall = 100;

using Producers = std::unordered_map<std::string_view, size_t>;

std::string FullNameOf(const Node& node) {
  return node.domain.empty() ? node.op : node.domain + "." + node.op;
}

// Empty if the translator knows all that the node has.
std::string ObjectionTo(const Node& node, const Translator& translator, int64_t opset) {
  // The older forms of other ops show in their attributes.
  if (opset < 7 &&
      (node.op == "PRelu" || node.op == "Dropout" || node.op == "BatchNormalization")) {
    return fmt::format("{} before opset 7", node.op);
  }
  if (!translator.is_variadic && node.inputs.size() > translator.inputs.size()) {
    return fmt::format("{} with {} inputs", translator.name, node.inputs.size());
  }
  for (const Attribute& attribute : node.attributes) {
    // Tools leave notes of their own under such names.
    if (attribute.name.starts_with('_')) continue;
    if (std::ranges::count(translator.attributes, attribute.name) == 0) {
      return fmt::format("{} with the attribute '{}'", translator.name, attribute.name);
    }
  }
  return "";
}

Producers ProducersIn(const Graph& graph) {
  std::unordered_set<std::string_view> given;
  for (const StoredTensor& stored : graph.initializers) {
    Check(given.insert(stored.name).second, "two initializers are named '{}'", stored.name);
  }
  for (const ValueInfo& input : graph.inputs) given.insert(input.name);
  Producers producers;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) {
      Check(name.empty() || (!given.contains(name) && producers.emplace(name, i).second),
            "the value '{}' is made twice, once by {}", name, graph.nodes[i]);
    }
  }
  return producers;
}

// The file's order, if that is a valid one. It keeps its own stack, since a chain may be long.
std::vector<size_t> RunningOrder(const std::vector<Step>& steps, const Producers& producers) {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  std::vector<Mark> marks(steps.size(), Mark::kNew);
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> open;  // A step, and how many of its reads are seen to.
  const auto visit = [&](size_t step) {
    Check(marks[step] != Mark::kOpen, "the graph has a cycle through {}", *steps[step].node);
    if (marks[step] != Mark::kNew) return;
    marks[step] = Mark::kOpen;
    open.emplace_back(step, 0);
  };
  for (size_t first = 0; first < steps.size(); ++first) {
    for (visit(first); !open.empty();) {
      const size_t step = open.back().first;
      const size_t read = open.back().second++;
      if (read == steps[step].reads.size()) {
        marks[step] = Mark::kDone;
        order.push_back(step);
        open.pop_back();
      } else if (const auto found = producers.find(steps[step].reads[read]);
                 found != producers.end()) {
        visit(found->second);
      }
    }
  }
  return order;
}

class Scheduler {
 public:
  explicit Scheduler(const Document& document) {
    for (const LocalFunction& function : document.functions) {
      functions_[{function.domain, function.body.name, function.overload}].function = &function;
      replaces_ops_ |= function.domain.empty();
    }
  }

  std::shared_ptr<const Schedule> Closed(const Graph& graph, const Opsets& opsets) {
    if (opsets.contains("") && opsets.at("") > kNewestOpset) {
      Fail(Code::kUnimplemented,
           "the model is of opset {}, and the newest that Capstan knows is {}. Export it with an "
           "older one",
           opsets.at(""), kNewestOpset);
    }
    std::shared_ptr<const Schedule> schedule = Build(graph, opsets);
    if (!schedule->captures.empty()) {
      Fail(Code::kInvalidArgument, "the value '{}' is used, and nothing makes it",
           schedule->captures[0]);
    }
    return schedule;
  }

 private:
  struct Callee {
    const LocalFunction* function = nullptr;
    std::shared_ptr<const Schedule> body;
    bool is_begun = false;
  };

  std::shared_ptr<const Schedule> Build(const Graph& graph, const Opsets& opsets) {
    RequireStackRoom();
    const Producers producers = ProducersIn(graph);
    std::vector<Step> steps(graph.nodes.size());
    const NodeJoiner joiner(graph);
    for (size_t i = 0; i < steps.size(); ++i) {
      Step& step = steps[i];
      if (auto joined = replaces_ops_ ? std::nullopt : joiner.Join(graph.nodes[i])) {
        step.joined = std::make_shared<const Node>(std::move(joined->node));
        step.translator = joined->translator;
      }
      Begin(step, step.joined ? *step.joined : graph.nodes[i], opsets);
    }

    auto schedule = std::make_shared<Schedule>();
    schedule->graph = &graph;
    std::set<std::string_view> needed;
    for (const ValueInfo& output : graph.outputs) needed.insert(output.name);
    const std::vector<size_t> order = RunningOrder(steps, producers);
    for (auto index = order.rbegin(); index != order.rend(); ++index) {
      Step& step = steps[*index];
      for (const std::string& name : step.node->outputs) {
        step.wanted.push_back(!name.empty() && needed.erase(name) > 0);
      }
      if (std::ranges::find(step.wanted, true) == step.wanted.end()) continue;
      for (const std::string_view name : step.reads) {
        if (needed.insert(name).second) step.last_reads.push_back(name);
      }
      Resolve(step, opsets, *schedule);
      schedule->steps.push_back(std::move(step));
    }
    std::ranges::reverse(schedule->steps);

    std::unordered_set<std::string_view> initialized;
    for (const StoredTensor& stored : graph.initializers) {
      initialized.insert(stored.name);
      if (needed.erase(stored.name) > 0) schedule->initializers[stored.name] = &stored;
    }
    for (const ValueInfo& input : graph.inputs) {
      if (!initialized.contains(input.name)) schedule->inputs.push_back(&input);
      needed.erase(input.name);
    }
    schedule->captures.assign(needed.begin(), needed.end());
    return schedule;
  }

  void Begin(Step& step, const Node& node, const Opsets& opsets) {
    step.node = &node;
    for (const std::string& name : node.inputs) {
      if (!name.empty()) step.reads.emplace_back(name);
    }
    for (const Attribute& attribute : node.attributes) {
      for (const Graph& inner : attribute.graphs) {
        const NameViews& captures = (step.subgraphs[&inner] = Build(inner, opsets))->captures;
        step.reads.insert(step.reads.end(), captures.begin(), captures.end());
      }
    }
  }

  void Resolve(Step& step, const Opsets& opsets, Schedule& schedule) {
    const Node& node = *step.node;
    std::string lack;
    const auto callee = functions_.find({node.domain, node.op, node.overload});
    const auto translator = Translators::All().find(FullNameOf(node));
    if (callee != functions_.end()) {
      step.function = callee->second.function;
      step.body = BodyOf(callee->second, opsets);
      Include(*step.body, schedule);
      schedule.is_blocked |= step.body->is_blocked;
    } else if (translator == Translators::All().end()) {
      lack = FullNameOf(node);
    } else {
      // ONNX Runtime's tools do not always list their own domain, which has only one version.
      Check(!node.domain.empty() || opsets.contains(""), "no opset is named for {}", node);
      step.opset = opsets.contains(node.domain) ? opsets.at(node.domain) : 1;
      if (!step.joined) step.translator = &translator->second;
      lack = ObjectionTo(node, *step.translator, step.opset);
    }
    for (const auto& [graph, inner] : step.subgraphs) Include(*inner, schedule);
    if (!lack.empty() && schedule.lacks.size() < kMostLacksNamed) schedule.lacks.insert(lack);
    schedule.is_blocked |= !lack.empty();
    if (++schedule.inlined_steps > kMostInlinedSteps) {
      Fail(Code::kResourceExhausted, "with its functions written out, the model has over {} nodes",
           kMostInlinedSteps);
    }
  }

  static void Include(const Schedule& inner, Schedule& schedule) {
    if (schedule.lacks.size() < kMostLacksNamed) {
      schedule.lacks.insert(inner.lacks.begin(), inner.lacks.end());
    }
    schedule.inlined_steps += inner.inlined_steps;
  }

  std::shared_ptr<const Schedule> BodyOf(Callee& callee, const Opsets& outer) {
    if (callee.body) return callee.body;
    const LocalFunction& function = *callee.function;
    Check(!callee.is_begun, "the function '{}' calls itself", function.body.name);
    Check(++depth_ <= kDeepestCall, "functions call one another more than {} deep", kDeepestCall);
    callee.is_begun = true;
    Opsets opsets = function.opsets;
    if (outer.contains("")) opsets.try_emplace("", outer.at(""));
    callee.body = Closed(function.body, opsets);
    --depth_;
    return callee.body;
  }

  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Callee> functions_;
  bool replaces_ops_ = false;  // Whether a function may stand for one of ONNX's own ops.
  size_t depth_ = 0;
};

}  // namespace

std::shared_ptr<const Schedule> ScheduleOf(const Document& document) {
  return Scheduler(document).Closed(document.graph, document.opsets);
}

std::string ToString(const Node& node) {
  if (!node.name.empty() || node.outputs.empty()) {
    return fmt::format("node '{}' ({})", node.name, node.op);
  }
  return fmt::format("the {} that makes '{}'", node.op, node.outputs[0]);
}

}  // namespace capstan::onnx
