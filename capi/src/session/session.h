#pragma once

#include <array>
#include <map>
#include <mutex>
#include <vector>

#include "formats/tensorflow/graph_def/def_graph.h"
#include "graph/trace.h"
#include "runtime/cancellation.h"
#include "runtime/context.h"

namespace capstan {

struct RunSpec {
  std::vector<Endpoint> feeds = {};
  std::vector<Endpoint> fetches = {};
  std::vector<const Node*> targets = {};
};

// Runs parts of a graph, on any number of threads, and holds its variables and tables.
class Session : public Object {
 public:
  explicit Session(Ref<const DefGraph> graph) : graph_(std::move(graph)) {}

  const DefGraph& graph() const { return *graph_; }

  // Of the caller's frame, it heeds only the cancellation and the precision of products.
  Tensors Run(const RunSpec& spec, TensorSpan feed_values, const Frame& caller = EmptyFrame());
  // What Run runs, made once for each spec. The function takes the feeds and then the captures,
  // which are this session's variables. Fails, naming them all, if it needs ops that we lack.
  Trace::Closure ClosureFor(const RunSpec& spec) { return PlanFor(spec).closure; }
  // The resource handle behind a VarHandleOp, VariableV2 or Variable node, or one that makes a
  // table.
  Tensor ResourceOf(const Node& node);

  // Lets go of the variables and plans. Runs under way are cancelled, and later ones fail.
  void Close();

 private:
  struct Prepared {
    Trace::Closure closure;
    bool has_gradients = false;
  };
  struct State : Context {
    const Ref<StopSource> closing = New<StopSource>(0);
    std::map<std::vector<int64_t>, Prepared> plans;
    std::map<std::array<std::string, 2>, Tensor> handles;  // Of variables, by container and name.
  };

  Ref<State> OpenState();
  Prepared PlanFor(const RunSpec& spec);

  const Ref<const DefGraph> graph_;
  std::mutex mutex_;  // Also for the maps in the state.
  Ref<State> state_ = New<State>();
};

}  // namespace capstan
