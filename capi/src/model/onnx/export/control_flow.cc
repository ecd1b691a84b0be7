#include "graph/calls.h"
#include "model/onnx/export/builder.h"
#include "model/onnx/export/walk.h"

namespace capstan::onnx::exporter {
namespace {

// A subgraph's output must come from one of its own nodes, and no two from the same.
void AddOutput(Graph& graph, const Operand& x) {
  Builder& builder = Builder::Current();
  std::string name = NameOf(x);
  do {
    name = builder.Add({"Identity", {name}}, 1)[0];
  } while (std::ranges::count(graph.outputs, name, &ValueInfo::name) > 0);
  // After a refusal there may be no dtype, and then the graph is never written.
  if (!kHandle.Contains(x.dtype)) graph.outputs.push_back({name, ElementTypeOf(x.dtype)});
}

Operand AddInput(Graph& graph, DType dtype, const Shape& stated = Shape::Unknown()) {
  const std::string name = Builder::Current().NewName("carried");
  if (!kHandle.Contains(dtype)) graph.inputs.push_back({name, ElementTypeOf(dtype), stated});
  return {name, dtype, stated};
}

Attribute GraphAttribute(std::string name, Graph graph) {
  Attribute attribute{std::move(name), Attribute::Kind::kGraph};
  attribute.graphs.push_back(std::move(graph));
  return attribute;
}

Operand TruthOf(const Operand& condition) {
  if (condition.shape.rank() > 0) return Not(Equals(Emit("Size", {condition.Stored()}), 0));
  return CastTo(condition, DType::kBool);
}

// What a value of that type is, when `name` gives it.
Slot Renamed(const TensorType& type, const Slot& like, const std::string& name) {
  if (type.dtype == DType::kResource) Refuse("that chooses between variables");
  return Slot::Of(type, {name, like.operand.dtype});
}

}  // namespace

Slots Walk::WriteBranches(const Op& op, const Slots& inputs, size_t first) {
  const auto branches = FunctionsOf(op);
  const Slots arguments(inputs.begin() + 1, inputs.end());
  const auto write = [&](size_t branch) { return Write(*Resolve(*branches[branch]), arguments); };
  if (first + 1 == branches.size()) return write(first);

  const Operand& selector = inputs[0].operand;
  const bool is_if = CallKindOf(op) == CallKind::kIf;
  if (selector.constant && selector.shape.IsScalar() && !kInexact.Contains(selector.dtype)) {
    const bool is_taken =
        is_if ? selector.constant.ToInt() != 0 : std::cmp_equal(selector.constant.ToInt(), first);
    return is_taken ? write(first) : WriteBranches(op, inputs, first + 1);
  }
  Builder& builder = Builder::Current();
  Node node{"If",
            {NameOf(is_if ? TruthOf(selector) : Equals(selector, static_cast<double>(first)))}};
  Slots sides[2];
  for (const int side : {0, 1}) {
    const char* name = side == 0 ? "then_branch" : "else_branch";
    node.attributes.push_back(GraphAttribute(name, builder.Subgraph(name, [&](Graph& graph) {
      sides[side] = side == 0 ? write(first) : WriteBranches(op, inputs, first + 1);
      for (const Slot& result : sides[side]) AddOutput(graph, result.operand);
    })));
  }
  Check(sides[0].size() == sides[1].size(), "its branches have different numbers of results");
  Slots results;
  for (const std::string& name : builder.Add(std::move(node), static_cast<int>(sides[0].size()))) {
    const size_t i = results.size();
    results.push_back(
        Renamed(Join(sides[0][i].stock.type(), sides[1][i].stock.type()), sides[0][i], name));
  }
  return results;
}

// ONNX tests its condition after the body, so it is written before the loop too.
Slots Walk::WriteLoop(const Op& op, const Slots& inputs) {
  const Ref<const Function> condition = Resolve(*FunctionsOf(op)[0]);
  const Ref<const Function> body = Resolve(*FunctionsOf(op)[1]);
  Check(body->num_results() == std::ssize(inputs) && condition->num_results() == 1,
        "its functions have the wrong numbers of results");
  std::vector<int> carried;
  std::vector<TensorType> types;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (body->ForwardedArgument(i) != i) carried.push_back(i);
    types.push_back(inputs[i].stock.type());
  }
  Builder& builder = Builder::Current();
  const auto holds = [&](const Slots& state) {
    return TruthOf(Write(*condition, state)[0].operand);
  };
  Node node{"Loop", {"", NameOf(holds(inputs))}};
  for (const int i : carried) node.inputs.push_back(NameOf(inputs[i].operand));

  // The body is written again until its results fit the types that it was written for.
  const std::set<std::string> refused_before = refused;
  for (bool fits = false; !fits;) {
    fits = true;
    refused = refused_before;
    node.attributes = {GraphAttribute("body", builder.Subgraph("body", [&](Graph& graph) {
      AddInput(graph, DType::kInt64, Shape());
      AddInput(graph, DType::kBool, Shape());
      Slots state = inputs;
      for (const int i : carried) {
        state[i] = Renamed(types[i], inputs[i], AddInput(graph, inputs[i].operand.dtype).name);
      }
      state = Write(*body, state);
      AddOutput(graph, holds(state));
      for (const int i : carried) {
        AddOutput(graph, state[i].operand);
        const TensorType joined = Join(types[i], state[i].stock.type());
        fits = std::exchange(types[i], joined) == joined && fits;
      }
    }))};
  }
  const auto names = builder.Add(std::move(node), static_cast<int>(carried.size()));
  Slots results = inputs;
  for (size_t k = 0; k < carried.size(); ++k) {
    results[carried[k]] = Renamed(types[carried[k]], inputs[carried[k]], names[k]);
  }
  return results;
}

}  // namespace capstan::onnx::exporter
