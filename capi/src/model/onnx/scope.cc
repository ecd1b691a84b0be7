#include "model/onnx/scope.h"

#include <algorithm>

#include "autodiff/callback.h"
#include "graph/trace.h"
#include "model/onnx/held_integers.h"
#include "model/onnx/translator.h"
#include "runtime/debug/scopes.h"

namespace capstan::onnx {
namespace {

// A constant lives as long as its trace, and a model has a trace for each shape.
constexpr int64_t kMostFoldedElements = 1 << 14;

bool IsSmallConstant(const Value& value) {
  if (value.is_sequence()) return std::ranges::all_of(value.items(), IsSmallConstant);
  return !value || (value.stored().has_data() && value.stored().size() <= kMostFoldedElements);
}

// Its data in place of an integer or bool that a trace has worked out. A tape may be watching any
// other.
Value WithKnownData(const Value& value) {
  if (!value || value.is_sequence() || kDifferentiable.Contains(value.dtype())) return value;
  const Tensor* known = value.stored().Known();
  return known == nullptr ? value : value.WithStored(*known).WithElementType(value.element_type());
}

[[noreturn]] void FailOnLacks(const Schedule& schedule) {
  std::string listed;
  for (const std::string& lack : schedule.lacks) listed += (listed.empty() ? "" : ", ") + lack;
  Fail(Code::kUnimplemented, "the model needs ONNX ops that Capstan lacks: {}", listed);
}

}  // namespace

Tensors Scope::Run(const Schedule& schedule, TensorSpan arguments) {
  Trace* trace = Trace::Of(CurrentFrame());
  Values values;
  for (const Tensor& argument : arguments) {
    const bool may_be_watched = trace != nullptr && kDifferentiable.Contains(argument.dtype());
    values.emplace_back(may_be_watched ? trace->Substitute(argument) : argument);
  }
  values = Scope(schedule, nullptr, {}).Evaluate(std::move(values));
  Tensors results;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i] || values[i].is_sequence()) {
      Fail(Code::kUnimplemented, "the output '{}' is not a tensor",
           schedule.graph->outputs[i].name);
    }
    results.push_back(Released(values[i]).tensor());
  }
  return results;
}

Values Scope::RunInside(const Schedule& subgraph, Values arguments) const {
  Values results = Scope(subgraph, this, caller_).Evaluate(std::move(arguments));
  for (Value& result : results) {
    if (!IsHeld(result)) continue;
    result = Released(result);
    released_ = released_ | DTypeSet{result.dtype()};
  }
  return results;
}

const Attribute* Scope::FindAttribute(const Node& node, std::string_view name) const {
  const auto own = std::ranges::find(node.attributes, name, &Attribute::name);
  if (own == node.attributes.end()) return nullptr;
  if (own->reference.empty()) return &*own;
  Check(caller_.step != nullptr, "the attribute '{}' refers to a function's, outside any", name);
  if (const Attribute* given = caller_.scope->FindAttribute(*caller_.step->node, own->reference)) {
    return given;
  }
  const std::vector<Attribute>& defaults = caller_.step->function->defaults;
  const auto found = std::ranges::find(defaults, own->reference, &Attribute::name);
  return found != defaults.end() && found->reference.empty() ? &*found : nullptr;
}

Values Scope::Evaluate(Values arguments) {
  if (schedule_.is_blocked) FailOnLacks(schedule_);
  RequireStackRoom();
  Check(arguments.size() == schedule_.inputs.size(), "the graph '{}' takes {} inputs, got {}",
        schedule_.graph->name, schedule_.inputs.size(), arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    values_[schedule_.inputs[i]->name] = std::move(arguments[i]);
  }
  debug::InstructionScope place(CurrentFrame());
  for (const Step& step : schedule_.steps) {
    // The ops of a node whose name has no scope are known by the node itself.
    const std::string& name = step.node->name;
    const debug::Origin origin =
        debug::InScopeOfNode(name.find('/') != name.npos ? name : name + '/');
    place.MoveTo(origin);
    try {
      Take(step);
    } catch (Error& error) {
      error.Prefix(ToString(*step.node));
      debug::Locate(error);
      throw;
    }
  }
  place.MoveTo(nullptr);
  Values results;
  for (const ValueInfo& output : schedule_.graph->outputs) results.push_back(Lookup(output.name));
  return results;
}

Value Scope::Lookup(std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) {
    const Value& value = found->second;
    if (value && !value.is_sequence() && value.stored().has_data()) Literal(value.stored());
    return value;
  }
  const auto stored = schedule_.initializers.find(name);
  return stored != schedule_.initializers.end() ? Value::Of(*stored->second) : outer_->Lookup(name);
}

Values Scope::Translate(const Step& step, Values inputs) const {
  if (step.function != nullptr) {
    if (inputs.size() < step.body->inputs.size()) inputs.resize(step.body->inputs.size());
    return Scope(*step.body, nullptr, {this, &step}).Evaluate(std::move(inputs));
  }
  // A node with no inputs may hold a variable, and a subgraph may read one.
  const bool folds = CurrentFrame().trace && !step.translator->is_random &&
                     step.subgraphs.empty() && !step.reads.empty() &&
                     std::ranges::all_of(inputs, IsSmallConstant);
  const NodeCall call(step, *this, std::move(inputs));
  if (folds) {
    const FrameScope eager(EmptyFrame());
    Values outputs = (*step.translator)(call);
    if (std::ranges::all_of(outputs, IsSmallConstant)) {
      for (Value& output : outputs) {
        if (output.order().empty()) continue;
        output = Value(output.tensor()).WithElementType(output.element_type());
      }
      return outputs;
    }
  }
  return (*step.translator)(call);
}

void Scope::Take(const Step& step) {
  Values inputs;
  for (const std::string& name : step.node->inputs) {
    inputs.push_back(name.empty() ? Value() : Lookup(name));
  }
  released_ = {};
  Values outputs = Translate(step, std::move(inputs));
  for (Value& output : outputs) {
    if (!output || output.is_sequence() || !released_.Contains(output.dtype())) continue;
    Values sources;
    for (const std::string_view name : step.reads) sources.push_back(Lookup(name));
    output = RefusingGradient(output, step.node->op, sources);
  }
  for (const std::string_view name : step.last_reads) values_.erase(name);
  for (size_t i = 0; i < step.wanted.size(); ++i) {
    if (!step.wanted[i]) continue;
    Check(i < outputs.size(), "it has no output {}", i);
    values_[step.node->outputs[i]] = WithKnownData(outputs[i]);
  }
}

}  // namespace capstan::onnx
