#include <algorithm>
#include <unordered_map>

#include "formats/tensorflow/functions/stored_gradients.h"
#include "formats/tensorflow/graph_def/import.h"
#include "formats/tensorflow/graph_def/node_import.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"
#include "graph/dataflow/dataflow.h"
#include "graph/order.h"
#include "runtime/debug/place.h"

namespace capstan {
namespace {

std::string_view NodePartOf(std::string_view input) {
  if (input.starts_with('^')) input.remove_prefix(1);
  return input.substr(0, input.find(':'));
}

DType TypeOf(const proto::OpDef::ArgDef& arg) {
  if (arg.type() == proto::DT_INVALID || !arg.number_attr().empty()) {
    Fail(Code::kUnimplemented, "the type of '{}' depends on an attr of the function", arg.name());
  }
  return FromProto(arg.type());
}

Ref<const HandleData> HandleDataOf(const proto::OpDef::ArgDef& arg) {
  std::vector<TensorType> held;
  for (const auto& item : arg.handle_data()) {
    if (item.dtype() == proto::DT_INVALID) return nullptr;
    held.push_back({FromProto(item.dtype()), FromProto(item.shape())});
  }
  return held.empty() ? nullptr : New<HandleData>(std::move(held));
}

class FunctionImport {
 public:
  FunctionImport(const proto::FunctionDef& def, FunctionLibrary& library, FillBudget& budget)
      : def_(def), library_(library), budget_(budget), added_(def.node_def_size()) {}

  Ref<const Function> Run() {
    FunctionSpec spec{def_.signature().name()};
    for (int i = 0; i < def_.node_def_size(); ++i) {
      Check(numbers_.emplace(def_.node_def(i).name(), i).second, "two nodes are named '{}'",
            def_.node_def(i).name());
    }
    AddArguments(spec);
    for (const int i : Order()) {
      AddNode(i);
      if (added_[i]->op->def().stateful) spec.targets.push_back(added_[i]);
    }
    AddResults(spec);
    for (const auto& control : def_.control_ret()) {
      spec.targets.push_back(added_[NumberOf(control.value())]);
    }
    proto::NodeDef holder;
    *holder.mutable_attr() = def_.attr();
    spec.attrs = ReadAttrs(holder, budget_);
    std::erase_if(spec.attrs, [](const Attr& attr) { return attr.name == "_input_shapes"; });
    return WithDataflowWrapped(PruneWithLoops(graph_, std::move(spec)));
  }

 private:
  void AddArguments(FunctionSpec& spec) {
    std::unordered_map<uint32_t, const proto::FunctionDef::ArgAttrs*> arg_attrs;
    for (const auto& entry : def_.arg_attr()) arg_attrs[entry.key()] = &entry.value();
    const proto::AttrValue* shapes = FindEntry(def_.attr(), "_input_shapes");
    for (const proto::OpDef::ArgDef& arg : def_.signature().input_arg()) {
      const int i = static_cast<int>(spec.arguments.size());
      TensorType type{TypeOf(arg), Shape::Unknown(), HandleDataOf(arg)};
      const Node& node = graph_.Add({arg.name(), Prepare("Placeholder", {{"dtype", type.dtype}})});
      if (kHandle.Contains(type.dtype)) {
        if (type.handle) type.shape = Shape();
      } else if (shapes != nullptr && i < shapes->list().shape_size()) {
        type.shape = FromProto(shapes->list().shape(i));
      }
      graph_.Refine({&node, 0}, type);
      if (arg_attrs.contains(i)) RefineFromAttrs(arg_attrs[i]->attr(), node, graph_);
      spec.arguments.push_back({&node, 0});
      spec.argument_names.push_back(arg.name());
      arguments_[arg.name()] = &node;
    }
  }

  void AddResults(FunctionSpec& spec) const {
    std::unordered_map<std::string_view, std::string_view> returned;
    for (const auto& entry : def_.ret()) returned[entry.key()] = entry.value();
    for (const proto::OpDef::ArgDef& arg : def_.signature().output_arg()) {
      Check(returned.contains(arg.name()), "nothing is returned for '{}'", arg.name());
      const std::vector<Endpoint> values = ValuesOf(returned[arg.name()]);
      Check(values.size() == 1 && graph_.TensorOf(values[0]).dtype() == TypeOf(arg),
            "result '{}' must be one tensor of {}, and '{}' is not", arg.name(), TypeOf(arg),
            returned[arg.name()]);
      spec.results.push_back(values[0]);
      spec.result_names.push_back(arg.name());
    }
  }

  int NumberOf(std::string_view name) const {
    const auto found = numbers_.find(name);
    Check(found != numbers_.end(), "there is no node or argument named '{}'", name);
    return found->second;
  }

  bool IsBackEdgeInto(const proto::NodeDef& node, std::string_view input) const {
    const auto from = numbers_.find(NodePartOf(input));
    return from != numbers_.end() && !input.starts_with('^') &&
           IsBackEdge(def_.node_def(from->second).op(), node.op());
  }

  // The values of this function that the node's saved gradient reads, if they are all here.
  std::vector<std::string> GradientCaptures(const proto::NodeDef& node) const {
    const proto::AttrValue* op_type = FindEntry(node.attr(), kGradientTypeAttr);
    const auto saved = op_type != nullptr && node.op() == "IdentityN"
                           ? library_.FindSavedGradient(op_type->s())
                           : std::nullopt;
    std::vector<std::string> names;
    for (size_t i = 0; saved && i < saved->captures.size(); ++i) {
      const SavedGradient::Capture& capture = saved->captures[i];
      if (capture.value) continue;
      if (capture.function != def_.signature().name()) return {};
      names.push_back(capture.tensor);
    }
    return names;
  }

  std::vector<int> Order() const {
    std::vector<std::vector<int>> needs(added_.size());
    for (int i = 0; i < def_.node_def_size(); ++i) {
      const proto::NodeDef& node = def_.node_def(i);
      const auto need = [&](std::string_view input) {
        if (arguments_.contains(NodePartOf(input)) || IsBackEdgeInto(node, input)) return;
        needs[i].push_back(NumberOf(NodePartOf(input)));
      };
      AtNode(node.name(), [&] {
        std::ranges::for_each(node.input(), need);
        std::ranges::for_each(GradientCaptures(node), need);
      });
    }
    return TopologicalOrder(needs, [&](int i) { return def_.node_def(i).name(); });
  }

  // `input` is an argument's name, "node:output" for a whole list, or "node:output:index".
  std::vector<Endpoint> ValuesOf(std::string_view input) const {
    const std::string_view node_name = NodePartOf(input);
    if (arguments_.contains(node_name)) return {{arguments_.at(node_name), 0}};
    const Node& node = *added_[NumberOf(node_name)];
    Check(input.size() > node_name.size() + 1, "'{}' names no output of its node", input);
    const std::string_view rest = input.substr(node_name.size() + 1);
    const auto [output, index] = SplitOutputName(rest);
    const auto [first, length] = RangeOf(node, output);
    Check(index < length || (output == rest && length >= 0), "there is no output '{}'", input);
    if (output != rest) return {{&node, first + index}};
    std::vector<Endpoint> values(length);
    for (int i = 0; i < length; ++i) values[i] = {&node, first + i};
    return values;
  }

  // Where the outputs of that name start, and how many there are: -1 if the name is unknown.
  std::pair<int, int> RangeOf(const Node& node, std::string_view output) const {
    int first = 0;
    if (const auto callee = library_.Find(OpTypeOf(*node.op))) {
      for (const auto& arg : callee->signature().output_arg()) {
        if (arg.name() == output) return {first, 1};
        ++first;
      }
      return {0, -1};
    }
    for (const ArgDef& arg : node.op->def().outputs) {
      const int length = node.op->LengthOf(arg, static_cast<int>(node.inputs.size()));
      if (arg.name == output) return {first, length};
      first += length;
    }
    return {0, -1};
  }

  NodeSpec SpecOf(const proto::NodeDef& node) {
    NodeSpec spec{.name = node.name(), .origin = debug::InScopeOfNode(node.name())};
    std::vector<std::string> back_edges;
    for (const std::string& input : node.input()) {
      const std::string_view source = NodePartOf(input);
      if (IsBackEdgeInto(node, input)) {
        back_edges.emplace_back(source);
      } else if (!input.starts_with('^')) {
        for (const Endpoint value : ValuesOf(input)) {
          spec.inputs.push_back(value);
          back_edges.emplace_back();
        }
      } else if (!arguments_.contains(source)) {
        spec.control_inputs.push_back(added_[NumberOf(source)]);
      }
    }
    const bool closes_loop = back_edges.size() != spec.inputs.size();
    Attrs attrs = ReadAttrs(node, budget_);
    for (const std::string& capture : GradientCaptures(node)) {
      const auto [name, index] = SplitOutputName(capture);
      spec.inputs.push_back({graph_.Find(std::string(name)), index});
      std::erase_if(attrs, [](const Attr& attr) { return attr.name == "T"; });
      attrs.push_back({kHasCapturesAttr, true});
    }
    spec.op = library_.PrepareOp(node.op(), std::move(attrs), FunctionLibrary::OnFailure::kFail);
    if (closes_loop) spec.op = LoopMerge(*spec.op, back_edges);
    return spec;
  }

  void AddNode(int i) {
    const proto::NodeDef& node = def_.node_def(i);
    added_[i] = &graph_.Add(AtNode(node.name(), [&] { return SpecOf(node); }));
    AtNode(node.name(), [&] { RefineFromAttrs(node.attr(), *added_[i], graph_); });
  }

  const proto::FunctionDef& def_;
  FunctionLibrary& library_;
  FillBudget& budget_;
  Graph graph_;
  std::unordered_map<std::string_view, int> numbers_;
  std::unordered_map<std::string_view, const Node*> arguments_;
  std::vector<const Node*> added_;
};

}  // namespace

Ref<const Function> ImportFunction(const proto::FunctionDef& def, FunctionLibrary& library,
                                   FillBudget& budget) {
  return FunctionImport(def, library, budget).Run();
}

}  // namespace capstan
