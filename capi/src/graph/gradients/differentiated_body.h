#pragma once

#include <vector>

#include "autodiff/backward.h"
#include "graph/calls.h"
#include "graph/gradients/call_gradients.h"
#include "graph/trace.h"

namespace capstan {

// The node that a gradient rule was called for, as the latest of its line of replacements.
class ForwardNode {
 public:
  explicit ForwardNode(const Backward& b);

  CallKind kind() const { return CallKindOf(*node_.op); }
  // Fails for one that has only a name.
  std::vector<Ref<const Function>> Functions() const;
  // The tapes know the first ones by the tensors that the caller passed, before any capture.
  const Tensors& inputs() const { return inputs_; }
  Tensors outputs() const { return owner_.graph().OutputsOf(node_); }

  // Runs `make` in the node's own graph, which may enclose the current one.
  Tensors MakeBesideNode(const std::function<Tensors()>& make) const;
  // Adds the node that runs in this one's place, offers it to the tapes and returns its outputs.
  Tensors Replace(const std::vector<Ref<const Function>>& functions, TensorSpan extra_inputs);

 private:
  Trace& owner_;
  const Node& node_;
  Tensors inputs_;
};

// A function traced again under a tape, and the backward function that the tape gives for it. The
// forward trace stays open, so that the values which the backward function needs can be returned.
struct DifferentiatedBody {
  enum class Unconnected : uint8_t { kLeftOut, kZeros };

  // The backward function maps the gradients of the results numbered in `targets`, and then its
  // captures, to the gradients of the arguments numbered in `connected`: a part of `sources`,
  // or with kZeros all of them.
  DifferentiatedBody(const Function& function, Inliner inliner,
                     const std::vector<TensorType>& types, const std::vector<int>& targets,
                     const std::vector<int>& sources, Unconnected unconnected, uint64_t sweep_id);

  // Inlines the backward function in the current trace.
  Tensors RunBackward(TensorSpan gradients, TensorSpan captures) const;

  bool IsFromForward(const Tensor& capture) const;
  // The argument that a capture always equals, or -1.
  int ArgumentBehind(const Tensor& capture) const;

  Ref<Trace> forward;
  Tensors arguments;
  Tensors results;
  Trace::Closure backward;
  std::vector<int> connected;
};

// A list that takes values like `like`, and the shape of those as the list ops want it.
Tensor EmptyListFor(const Tensor& like);
Tensor ElementShapeOf(const Tensor& like);

}  // namespace capstan
