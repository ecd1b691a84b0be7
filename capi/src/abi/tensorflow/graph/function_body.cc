#include "abi/tensorflow/graph/function_body.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/names.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"

namespace capstan::abi {
namespace {

bool IsPortable(const Op& op) {
  return op.name() != kUnsupportedOp && BackEdgesOf(op) == nullptr &&
         std::ranges::none_of(op.def().outputs, &ArgDef::is_ref);
}

// Outputs, inputs and nodes share one space of names, and claim them in that order.
class FunctionNames {
 public:
  void Reserve(const std::string& name) {
    Check(next_suffix_.emplace(name, 0).second, "two outputs are named '{}'", name);
  }

  std::string Unique(const std::string& name) {
    std::string unique = name;
    while (!next_suffix_.emplace(unique, 0).second) {
      unique = fmt::format("{}_{}", name, next_suffix_[name]++);
    }
    return unique;
  }

 private:
  std::unordered_map<std::string, int> next_suffix_;
};

class Conversion {
 public:
  Conversion(const DefGraph& graph, const GraphPart& part) : graph_(graph), part_(part) {}

  proto::FunctionDef Run(const std::string& name, proto::FunctionDefLibrary& helpers) {
    const Ref<const Function> function = New<Function>(graph_, Specify(name));
    CheckInstructions(*function);
    FunctionExporter exporter(helpers, graph_.library().get());
    exporter.Add(function);
    // A function is written after those that it calls.
    def_ = std::move((*helpers.mutable_function())[helpers.function_size() - 1]);
    helpers.mutable_function()->RemoveLast();
    def_.mutable_signature()->set_name(name);
    NameOutputs();
    NameInputs();
    NameNodes();
    WriteControlOutputs(*function);
    RestorePlaceholders(exporter);
    for (proto::NodeDef& node : *def_.mutable_node_def()) {
      for (std::string& input : *node.mutable_input()) Redirect(input);
    }
    for (auto& result : *def_.mutable_ret()) Redirect(*result.mutable_value());
    return std::move(def_);
  }

 private:
  // Every node that a function can hold is a target, so that none is pruned. A Function has no
  // Placeholder, so those that are not inputs pass through it as further arguments.
  FunctionSpec Specify(const std::string& name) {
    FunctionSpec spec{name, part_.inputs, part_.outputs, part_.control_outputs};
    std::set<std::pair<const Node*, int>> fed;
    std::unordered_set<const Node*> seen;
    for (const Endpoint input : part_.inputs) {
      fed.emplace(input.node, input.index);
      seen.insert(&graph_.Original(*input.node));
    }
    std::vector<const Node*> body = part_.body;
    std::ranges::sort(body, {}, &Node::id);
    std::unordered_set<const Node*> unportable;
    const auto is_blocked = [&](const Node* node) {
      return unportable.contains(&graph_.Original(*node));
    };
    const auto is_blocked_input = [&](Endpoint input) {
      return is_blocked(input.node) && !fed.contains({input.node, input.index});
    };
    for (const Node* node : body) {
      if (!seen.insert(node).second) continue;
      body_names_.insert(node->name);
      if (node->op->name() == "Placeholder") {
        placeholders_.push_back(node);
        spec.arguments.push_back({node, 0});
        continue;
      }
      if (!IsPortable(*node->op) || std::ranges::any_of(node->inputs, is_blocked_input) ||
          std::ranges::any_of(node->control_inputs, is_blocked)) {
        unportable.insert(node);
      }
      if (!is_blocked(node) || node->op->def().stateful) spec.targets.push_back(node);
    }
    return spec;
  }

  void CheckInstructions(const Function& function) const {
    for (const Function::Instruction& instruction : function.instructions()) {
      Check(body_names_.contains(instruction.name),
            "the function needs node '{}', which is neither in its body nor an input",
            instruction.name);
      if (IsPortable(*instruction.op)) continue;
      Fail(Code::kUnimplemented, "node '{}': {} cannot be put in a function", instruction.name,
           OpTypeOf(*instruction.op));
    }
  }

  std::string NameAfter(Endpoint output) {
    return names_.Unique(ParameterName(graph_.Original(*output.node).name));
  }

  void NameOutputs() {
    for (const std::string& name : part_.output_names) names_.Reserve(name);
    for (int i = 0; i < std::ssize(part_.outputs); ++i) {
      const std::string name =
          part_.output_names.empty() ? NameAfter(part_.outputs[i]) : part_.output_names[i];
      def_.mutable_signature()->mutable_output_arg(i)->set_name(name);
      def_.mutable_ret(i)->set_key(name);
    }
  }

  void NameInputs() {
    for (int i = 0; i < std::ssize(part_.inputs); ++i) {
      proto::OpDef::ArgDef& arg = *def_.mutable_signature()->mutable_input_arg(i);
      const std::string name = NameAfter(part_.inputs[i]);
      renamed_[arg.name()] = name;
      arg.set_name(name);
    }
  }

  void NameNodes() {
    for (proto::NodeDef& node : *def_.mutable_node_def()) {
      const std::string name = names_.Unique(node.name());
      renamed_[node.name()] = name;
      node.set_name(name);
    }
  }

  // The exporter listed every target, in the order of their instructions.
  void WriteControlOutputs(const Function& function) {
    std::unordered_map<std::string_view, std::string> written;
    int next = 0;
    for (const int target : std::set(function.targets().begin(), function.targets().end())) {
      written[function.instructions()[target].name] = def_.control_ret(next++).value();
    }
    def_.clear_control_ret();
    def_.mutable_signature()->clear_control_output();
    for (size_t i = 0; i < part_.control_outputs.size(); ++i) {
      const std::string& node = part_.control_outputs[i]->name;
      Check(written.contains(node), "control output '{}' is not an op of the body", node);
      const std::string& name =
          part_.control_output_names.empty() ? node : part_.control_output_names[i];
      Check(FindEntry(def_.control_ret(), name) == nullptr, "two control outputs are named '{}'",
            name);
      def_.mutable_signature()->add_control_output(name);
      AddEntry(def_.mutable_control_ret(), name) = renamed_.at(written.at(node));
    }
  }

  void RestorePlaceholders(FunctionExporter& exporter) {
    auto& args = *def_.mutable_signature()->mutable_input_arg();
    const int first = static_cast<int>(part_.inputs.size());
    const int count = static_cast<int>(placeholders_.size());
    for (int i = 0; i < count; ++i) {
      proto::NodeDef& node = *def_.add_node_def();
      exporter.WriteOp(*placeholders_[i]->op, {}, graph_.OutputsOf(*placeholders_[i]), &node);
      node.set_name(names_.Unique(ValidNodeName(placeholders_[i]->name)));
      renamed_[args[first + i].name()] = node.name() + ":output:0";
    }
    args.DeleteSubrange(first, count);
    def_.mutable_arg_attr()->DeleteSubrange(first, count);
  }

  // `input` is "argument", "node:output:0" or "^node".
  void Redirect(std::string& input) const {
    const size_t start = input.starts_with('^') ? 1 : 0;
    const size_t length = std::min(input.find(':'), input.size()) - start;
    input.replace(start, length, renamed_.at(input.substr(start, length)));
  }

  const DefGraph& graph_;
  const GraphPart& part_;
  std::unordered_set<std::string_view> body_names_;
  std::vector<const Node*> placeholders_;
  proto::FunctionDef def_;
  FunctionNames names_;
  std::unordered_map<std::string, std::string> renamed_;  // From the exporter's names.
};

}  // namespace

proto::FunctionDef ToFunctionDef(const DefGraph& graph, const std::string& name,
                                 const GraphPart& part, proto::FunctionDefLibrary& helpers) {
  return Conversion(graph, part).Run(name, helpers);
}

}  // namespace capstan::abi
