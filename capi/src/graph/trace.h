#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/function.h"
#include "runtime/frame.h"
#include "runtime/strays.h"

namespace capstan {

// Sends the ops of a frame to a graph.
class Trace final : public Tracer {
 public:
  // For a function's body, inside `outer`'s trace if it has one. Tensors from outside are captured
  // as placeholders, and ops with state keep their order.
  explicit Trace(const Frame& outer);
  // For adding to a user's graph, with names under `prefix`. Concrete tensors become constants.
  Trace(Ref<Graph> graph, std::string prefix);

  // The trace that ops go to under this frame, or null.
  static Trace* Of(const Frame& frame) { return static_cast<Trace*>(frame.trace.get()); }
  // `outer` with this trace and no tapes: outer tapes see the finished function as one op.
  Frame FrameInside(const Frame& outer) {
    return {{}, this, outer.resources, outer.summary_writer};
  }
  Graph& graph() const { return *graph_; }
  // This trace or the enclosing one that `symbolic` belongs to. Fails if there is none.
  Trace& OwnerOf(const Tensor& symbolic);

  // The custom gradients for the function bodies that are differentiated in this trace, or in one
  // that is made inside it afterwards. It may be empty.
  const OpGradients& body_gradients() const { return body_gradients_; }
  void set_body_gradients(OpGradients gradients) { body_gradients_ = std::move(gradients); }

  Tensor AddArgument(const TensorType& type, const std::string& name = "input");
  // What stands for `tensor` in this graph: itself, a constant, or a captured placeholder.
  Tensor Substitute(const Tensor& tensor);
  // From now on, the constants of enclosing traces are copied in, and no longer captured. That is
  // only right where no tape can be watching them.
  void CopyOuterConstants() { copies_constants_ = true; }
  // The outer tensors that are captured so far, in order.
  Tensors captures() const;

  // The function takes the arguments and then `captures`, which must hold all of captures(); it
  // may hold more, to match another function. The trace takes no more ops afterwards.
  Ref<const Function> Finish(const std::string& name, TensorSpan results, TensorSpan captures,
                             Attrs attrs = {});
  // The usual case: the captures are those of the body and its results.
  struct Closure {
    Ref<const Function> function;
    Tensors captures;
  };
  Closure Close(const std::string& name, TensorSpan results, Attrs attrs = {});

  Tensors AddOp(const Op& op, TensorSpan inputs) override;
  void Adopt(const Tensor& literal) override;
  // A user's graph shows its nodes, and custom gradients go by the types of stock ops.
  bool TakesFusedOps() const override { return is_function_ && !body_gradients_; }

 private:
  Endpoint SubstituteLocked(const Tensor& tensor);
  Endpoint Capture(const Tensor& tensor);
  bool BecomesConstant(const Tensor& tensor) const;
  Endpoint AddPlaceholder(const TensorType& type, const std::string& name);

  const Ref<Graph> graph_;
  const Ref<Trace> parent_;
  const bool is_function_;
  const std::string prefix_;
  const TraceWatch watch_;
  bool copies_constants_ = false;
  OpGradients body_gradients_;

  mutable std::mutex mutex_;
  bool finished_ = false;
  std::vector<Endpoint> arguments_;
  Tensors captures_;
  std::unordered_map<uint64_t, Endpoint> placeholders_;  // By the id of the outer tensor.
  std::unordered_set<uint64_t> literals_;
  const Node* last_stateful_ = nullptr;
};

}  // namespace capstan
