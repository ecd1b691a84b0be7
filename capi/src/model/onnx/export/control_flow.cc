#include "compiler/compile.h"
#include "graph/calls.h"
#include "model/onnx/export/builder.h"
#include "model/onnx/export/rules/lists.h"
#include "model/onnx/export/walk.h"

namespace capstan::onnx::exporter {
namespace {

// A subgraph's output must come from one of its own nodes, and no two from the same.
void AddOutput(Graph& graph, const Operand& x, const Shape& stated = Shape::Unknown()) {
  Builder& builder = Builder::Current();
  std::string name = NameOf(x);
  do {
    name = builder.Add({"Identity", {name}}, 1)[0];
  } while (std::ranges::count(graph.outputs, name, &ValueInfo::name) > 0);
  // After a refusal there may be no dtype, and then the graph is never written.
  if (!kHandle.Contains(x.dtype)) graph.outputs.push_back({name, ElementTypeOf(x.dtype), stated});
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
  const Operand renamed = {name, like.operand.dtype};
  const bool is_flat = like.operand.list == Operand::List::kFlat;
  return Slot::Of(type, is_flat ? Flattened(renamed.WithShape({kUnknownDim})) : renamed);
}

// A list that a loop only adds to. Its items leave as scan outputs, since carrying it would copy
// it on every trip.
struct Scan {
  int list;
  int item;  // These two are results of the body. A list that is appended to has no index.
  int index;
};

// The body hands each such list on as it came, and gets new results.
// One that is then concatenated is made flat in `inputs` instead.
std::vector<Scan> TakeScans(Program& body, const Program& condition, Slots& inputs,
                            const std::vector<Readers>& afterwards) {
  const std::vector<Readers> readers = ReadersIn(body);
  const std::vector<Readers> testers = ReadersIn(condition);
  const auto add_result = [&](int value) {
    body.results.push_back(value);
    return static_cast<int>(body.results.size()) - 1;
  };
  std::vector<Scan> scans;
  for (const Program::Instruction& write : body.instructions) {
    const bool sets = write.op->name() == "TensorListSetItem" &&
                      !write.op->attr<bool>("resize_if_index_out_of_bounds") &&
                      !body.values[write.inputs[1]].constant;
    if (!sets && write.op->name() != "TensorListPushBack") continue;
    const int list = write.inputs[0];
    if (list >= body.num_arguments || body.results[list] != write.outputs[0] ||
        readers[list].count != 1 || readers[write.outputs[0]].count != 1 ||
        testers[list].count != 0) {
      continue;
    }
    const Op* next = afterwards[list].only;
    if (!sets && next != nullptr && next->name() == "TensorListConcatV2") {
      inputs[list].operand = Flattened(inputs[list].operand);
      continue;
    }
    if (!body.values[write.inputs.back()].shape.has_rank()) continue;
    body.results[list] = list;
    scans.push_back(
        {list, add_result(write.inputs.back()), sets ? add_result(write.inputs[1]) : -1});
  }
  Prune(body);
  return scans;
}

}  // namespace

Slots Walk::WriteBranches(const Op& op, const Slots& inputs, size_t first) {
  const auto branches = FunctionsOf(op);
  const Slots arguments(inputs.begin() + 1, inputs.end());
  const auto write = [&](size_t branch) {
    return Write(ProgramOf(*Resolve(*branches[branch])), arguments);
  };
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
Slots Walk::WriteLoop(const Op& op, Slots inputs, const std::vector<Readers>& readers) {
  const Program condition = ProgramOf(*Resolve(*FunctionsOf(op)[0]));
  Program body = ProgramOf(*Resolve(*FunctionsOf(op)[1]));
  Check(body.results.size() == inputs.size() && body.num_arguments == std::ssize(inputs) &&
            condition.num_arguments == body.num_arguments && condition.results.size() == 1,
        "its functions have the wrong numbers of arguments or results");
  const std::vector<Scan> scans = TakeScans(body, condition, inputs, readers);
  std::vector<int> given;  // The results that the loop gives: those it carries, and then scans.
  for (int i = 0; i < std::ssize(body.results); ++i) {
    if (i >= body.num_arguments || body.results[i] != i) given.push_back(i);
  }
  const std::vector<int> carried(given.begin(),
                                 std::ranges::lower_bound(given, body.num_arguments));
  std::vector<TensorType> types;
  for (const Slot& input : inputs) types.push_back(input.stock.type());
  Builder& builder = Builder::Current();
  const auto holds = [&](const Slots& state) {
    return TruthOf(
        Write(condition, {state.begin(), state.begin() + body.num_arguments})[0].operand);
  };
  Node node{"Loop", {"", NameOf(holds(inputs))}};
  for (const int i : carried) node.inputs.push_back(NameOf(inputs[i].operand));

  // The body is written again until its results fit the types that it was written for.
  const std::set<std::string> refused_before = refused;
  Slots state;
  bool fits = false;
  const auto write_body = [&](Graph& graph) {
    AddInput(graph, DType::kInt64, Shape());
    AddInput(graph, DType::kBool, Shape());
    state = inputs;
    for (const int i : carried) {
      state[i] = Renamed(types[i], inputs[i], AddInput(graph, inputs[i].operand.dtype).name);
    }
    state = Write(body, state);
    AddOutput(graph, holds(state));
    for (const int i : given) {
      const Operand& result = state[i].operand;
      AddOutput(graph, result, i < body.num_arguments ? Shape::Unknown() : result.shape);
    }
    fits = true;
    for (const int i : carried) {
      const TensorType joined = Join(types[i], state[i].stock.type());
      fits = std::exchange(types[i], joined) == joined && fits;
    }
  };
  while (!fits) {
    refused = refused_before;
    node.attributes = {GraphAttribute("body", builder.Subgraph("body", write_body))};
  }

  const auto names = builder.Add(std::move(node), static_cast<int>(given.size()));
  const auto stacked = [&](int i) {
    if (i < 0) return Operand();
    const Operand& each = state[i].operand;
    return Operand{names[std::ranges::find(given, i) - given.begin()], each.dtype,
                   Shape{kUnknownDim}.Concat(each.shape)};
  };
  Slots results = inputs;
  for (size_t k = 0; k < carried.size(); ++k) {
    results[carried[k]] = Renamed(types[carried[k]], inputs[carried[k]], names[k]);
  }
  for (const Scan& scan : scans) {
    const Operand list =
        WithItems(inputs[scan.list].operand, stacked(scan.item), stacked(scan.index));
    results[scan.list] = Slot::Of(types[scan.list], list);
  }
  return results;
}

}  // namespace capstan::onnx::exporter
