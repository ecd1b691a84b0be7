#pragma once

#include <unordered_map>

#include "model/onnx/schedule.h"
#include "model/onnx/value.h"

namespace capstan::onnx {

// One pass over a graph in the current frame, and the values that it has made so far.
//
// In a trace, a tensor here that has data is a constant. Nodes with only small constants for inputs
// run at once, so that shapes, axes and conditions which the graph computes are known.
class Scope {
 public:
  // The arguments are for the schedule's inputs.
  static Tensors Run(const Schedule& schedule, TensorSpan arguments);

  Values RunInside(const Schedule& subgraph, Values arguments) const;
  // Follows a function's reference to its caller's attribute. Null if there is none.
  const Attribute* FindAttribute(const Node& node, std::string_view name) const;

 private:
  // The call of the local function that a scope is in.
  struct Caller {
    const Scope* scope = nullptr;
    const Step* step = nullptr;
  };

  Scope(const Schedule& schedule, const Scope* outer, Caller caller)
      : schedule_(schedule), outer_(outer), caller_(caller) {}

  Values Evaluate(Values arguments);
  Value Lookup(std::string_view name) const;
  Values Translate(const Step& step, Values inputs) const;
  void Take(const Step& step);

  const Schedule& schedule_;
  const Scope* outer_;
  Caller caller_;
  std::unordered_map<std::string_view, Value> values_;
  mutable DTypeSet released_;  // Of the held integers that the present node's subgraphs gave.
};

}  // namespace capstan::onnx
