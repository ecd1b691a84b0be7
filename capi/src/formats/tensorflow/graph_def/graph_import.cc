#include <algorithm>
#include <unordered_map>

#include "formats/tensorflow/graph_def/export.h"
#include "formats/tensorflow/graph_def/import.h"
#include "formats/tensorflow/graph_def/names.h"
#include "formats/tensorflow/graph_def/node_import.h"
#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/graph_def/op_def_proto.h"
#include "formats/tensorflow/message.h"
#include "graph/order.h"

namespace capstan {
namespace {

constexpr int kControl = ImportOptions::kControl;
constexpr int kMostUnsupportedOutputs = 4096;
// Up to this version, a Placeholder's empty shape meant an unknown one.
constexpr int kLastWithoutScalarPlaceholders = 21;

// An output of a node of the file, or else what the options put in its place.
struct Edge {
  int from = -1;
  int index = 0;
  Endpoint mapped = {};
};

struct Draft {
  std::string name;
  std::vector<Edge> inputs;
  std::vector<Edge> controls;
  std::vector<std::string> back_edges;  // Empty, or as kBackEdgesAttr.
  std::vector<Edge> uses;               // The nodes that read it, and which of their inputs.
  Ref<const Op> op;
};

DType KnownDType(int code) {
  const bool is_ours = code >= 0 && code <= static_cast<int>(DType::kUInt64) &&
                       kAnyDType.Contains(static_cast<DType>(code));
  return is_ours ? static_cast<DType>(code) : DType::kInvalid;
}

// The dtype that a node's own attrs give one of its inputs, if they do.
DType DeclaredInputType(const proto::NodeDef& node, int input) {
  const OpDef* def = FindOp(node.op());
  for (size_t i = 0; def != nullptr && i < def->inputs.size(); ++i) {
    const ArgDef& arg = def->inputs[i];
    const auto attr = [&](int index) -> const proto::AttrValue& {
      const proto::AttrValue* found = FindEntry(node.attr(), def->attrs[index].name);
      return found != nullptr ? *found : proto::AttrValue::default_instance();
    };
    int64_t length = arg.number_attr >= 0 ? std::max<int64_t>(attr(arg.number_attr).i(), 0) : 1;
    if (arg.type_list_attr >= 0) length = attr(arg.type_list_attr).list().type_size();
    if (input >= length) {
      input -= static_cast<int>(length);
      continue;
    }
    if (arg.type_attr < 0 && arg.type_list_attr < 0) return arg.dtype;
    const int code = arg.type_attr >= 0 ? attr(arg.type_attr).type()
                                        : attr(arg.type_list_attr).list().type(input);
    if (code == proto::DT_INVALID && arg.type_attr >= 0) {
      const AttrValue& fallback = def->attrs[arg.type_attr].default_value;
      return fallback ? fallback.get<DType>() : DType::kInvalid;
    }
    return KnownDType(code);
  }
  return DType::kInvalid;
}

// For an op with no declaration here: from the attrs that by custom give the outputs' dtypes.
void GuessOutputTypes(const proto::NodeDef& node, std::vector<DType>& dtypes) {
  for (const char* name : {"Tout", "output_types", "out_type", "output_type", "dtype", "T"}) {
    const proto::AttrValue* value = FindEntry(node.attr(), name);
    if (value == nullptr) continue;
    const int listed = std::min(value->list().type_size(), kMostUnsupportedOutputs);
    if (listed > std::ssize(dtypes)) dtypes.resize(listed, DType::kFloat32);
    for (int i = 0; i < std::ssize(dtypes); ++i) {
      const DType dtype = KnownDType(i < listed ? value->list().type(i) : value->type());
      if (dtype != DType::kInvalid) dtypes[i] = dtype;
    }
    return;
  }
}

class GraphImport {
 public:
  GraphImport(const proto::GraphDef& def, const ImportOptions& options, DefGraph& graph)
      : def_(def), options_(options), graph_(graph), drafts_(def.node_size()) {}

  ImportResults Run() {
    Check(def_.versions().min_consumer() <= kGraphDefVersion,
          "the GraphDef needs a reader of version {} or later; Capstan's is {}",
          def_.versions().min_consumer(), kGraphDefVersion);
    for (const auto& [source, mapped] : options_.input_map) CheckMapping(source, mapped);
    for (const Node* control : options_.control_inputs) CheckMapping({"", kControl}, {control});
    NameNodes();
    const std::vector<int> order = ReadEdges();
    graph_.library()->Add(def_.library());
    // A graph only grows, so any mistake must show up in a scratch one first.
    Graph scratch;
    for (const int i : order) Rehearse(i, scratch);
    RequireAssumedShapes(scratch);
    Results();
    stand_ins_.clear();
    for (const int i : order) Add(i, graph_);
    return Results();
  }

 private:
  void CheckMapping(const ImportOptions::Source& source, Endpoint mapped) const {
    Check(mapped.node != nullptr && mapped.node->graph == &graph_,
          "the options refer to a node that is not of this graph");
    if (source.second != kControl) graph_.TensorOf(mapped);
  }

  // As a feed must, what takes an output's place must have the shape that gradients were built for.
  void RequireAssumedShapes(const Graph& scratch) const {
    const auto is_gradient = [](const proto::NodeDef& node) {
      return FindEntry(node.attr(), kIsGradientAttr) != nullptr;
    };
    if (options_.input_map.empty() || std::ranges::none_of(def_.node(), is_gradient)) return;
    for (const auto& [source, mapped] : options_.input_map) {
      const auto& [name, index] = source;
      const auto found = numbers_.find(name);
      if (found == numbers_.end() || index < 0 || index >= added_[found->second]->num_outputs)
        continue;
      const Tensor assumed = scratch.TensorOf({added_[found->second], index});
      Check(assumed.shape().Covers(graph_.TensorOf(mapped).shape()),
            "'{}:{}' was {} when the GraphDef's gradients were added, so {} cannot take its place",
            name, index, assumed, graph_.TensorOf(mapped));
    }
  }

  void NameNodes() {
    for (int i = 0; i < def_.node_size(); ++i) {
      Check(numbers_.emplace(def_.node(i).name(), i).second, "two nodes are named '{}'",
            def_.node(i).name());
    }
    prefix_ = options_.prefix;
    if (prefix_.ends_with('/')) prefix_.pop_back();
    if (!prefix_.empty()) {
      prefix_ = (options_.uniquify_prefix ? graph_.UnusedScope(prefix_) : prefix_) + "/";
    }
    for (int i = 0; i < def_.node_size(); ++i) {
      std::string& name = drafts_[i].name = prefix_ + def_.node(i).name();
      if (graph_.Find(name) == nullptr) continue;
      Check(options_.uniquify_names, "the graph already has a node named '{}'", name);
      for (int suffix = 1; graph_.Find(name) != nullptr || IsInFile(name); ++suffix) {
        name = fmt::format("{}{}_{}", prefix_, def_.node(i).name(), suffix);
      }
    }
  }

  bool IsInFile(std::string_view name) const {
    return numbers_.contains(name.substr(prefix_.size()));
  }

  Edge EdgeTo(std::string_view name, int index) const {
    const auto mapped = options_.input_map.find({std::string(name), index});
    if (mapped != options_.input_map.end()) return {.mapped = mapped->second};
    const auto found = numbers_.find(name);
    Check(found != numbers_.end(), "the GraphDef has no node named '{}'", name);
    return {found->second, index};
  }

  std::vector<int> ReadEdges() {
    std::vector<std::vector<int>> needs(drafts_.size());
    for (int i = 0; i < def_.node_size(); ++i) {
      const proto::NodeDef& node = def_.node(i);
      AtNode(node.name(), [&] { ReadInputs(i, node, drafts_[i]); });
      for (const auto* edges : {&drafts_[i].inputs, &drafts_[i].controls}) {
        for (const Edge& edge : *edges) {
          if (edge.from >= 0) needs[i].push_back(edge.from);
        }
      }
    }
    return TopologicalOrder(needs, [&](int i) { return def_.node(i).name(); });
  }

  void ReadInputs(int number, const proto::NodeDef& node, Draft& draft) {
    std::vector<std::string> back_edges;
    for (const std::string_view input : node.input()) {
      if (input.starts_with('^')) {
        draft.controls.push_back(EdgeTo(input.substr(1), kControl));
        continue;
      }
      Check(draft.controls.empty(), "input '{}' comes after a control input", input);
      const auto [name, index] = SplitOutputName(input);
      const Edge edge = EdgeTo(name, index);
      if (edge.from >= 0 && index == 0 && IsBackEdge(def_.node(edge.from).op(), node.op())) {
        back_edges.push_back(drafts_[edge.from].name);
        continue;
      }
      if (edge.from >= 0) {
        drafts_[edge.from].uses.push_back({number, static_cast<int>(draft.inputs.size())});
      }
      draft.inputs.push_back(edge);
      back_edges.emplace_back();
    }
    if (back_edges.size() != draft.inputs.size()) draft.back_edges = std::move(back_edges);
  }

  // The attrs that refer to names follow them.
  void Rename(Attr& attr) const {
    constexpr std::string_view kColocation = "loc:@";
    if (attr.name == "frame_name") attr.value = prefix_ + attr.value.get<std::string>();
    if (attr.name != "_class" || attr.value.kind() != AttrKind::kStringList) return;
    std::vector<std::string> groups = attr.value.get<std::vector<std::string>>();
    for (std::string& group : groups) {
      if (!group.starts_with(kColocation)) continue;
      const auto found = numbers_.find(std::string_view(group).substr(kColocation.size()));
      if (found != numbers_.end()) group = std::string(kColocation) + drafts_[found->second].name;
    }
    attr.value = std::move(groups);
  }

  Ref<const Op> PrepareOp(int i) {
    const proto::NodeDef& node = def_.node(i);
    Attrs attrs = ReadAttrs(node, budget_);
    for (Attr& attr : attrs) Rename(attr);
    if (node.op() == "Placeholder" &&
        def_.versions().producer() <= kLastWithoutScalarPlaceholders) {
      std::erase_if(attrs, [](const Attr& attr) {
        return attr.name == "shape" && attr.value.get<Shape>().IsScalar();
      });
    }
    using enum FunctionLibrary::OnFailure;
    const Ref<const Op> op = graph_.library()->PrepareOp(
        node.op(), std::move(attrs), options_.defer_errors ? kDefer : kDeferIfUnsupported);
    return drafts_[i].back_edges.empty() ? op : LoopMerge(*op, drafts_[i].back_edges);
  }

  // Its outputs take the dtypes that their readers expect, so that they can be fed.
  Ref<const Op> Unsupported(int i, const char* reason) const {
    proto::NodeDef node = def_.node(i);
    const proto::AttrValue* shapes = FindEntry(node.attr(), "_output_shapes");
    std::vector<DType> dtypes(shapes != nullptr ? shapes->list().shape_size() : 1, DType::kFloat32);
    GuessOutputTypes(node, dtypes);
    for (const Edge& use : drafts_[i].uses) {
      const int output = drafts_[use.from].inputs[use.index].index;
      if (output >= kMostUnsupportedOutputs) continue;
      if (output >= std::ssize(dtypes)) dtypes.resize(output + 1, DType::kFloat32);
      const DType declared = DeclaredInputType(def_.node(use.from), use.index);
      if (declared != DType::kInvalid) dtypes[output] = declared;
    }
    node.clear_input();
    return Prepare(kUnsupportedOp, {{"Tout", std::move(dtypes)},
                                    {"op_type", node.op()},
                                    {"node_def", Serialize(node)},
                                    {"reason", reason}});
  }

  void Rehearse(int i, Graph& scratch) {
    const proto::NodeDef& node = def_.node(i);
    Draft& draft = drafts_[i];
    try {
      draft.op = AtNode(draft.name, [&] { return PrepareOp(i); });
      Add(i, scratch);
    } catch (const Error& error) {
      const auto is_unsupported = [&](const Edge& edge) {
        return edge.from >= 0 && drafts_[edge.from].op->name() == kUnsupportedOp;
      };
      const bool we_lack_it = error.code() == Code::kUnimplemented ||
                              (FindOp(node.op()) == nullptr && IsTensorFlowOp(node.op())) ||
                              std::ranges::any_of(draft.inputs, is_unsupported);
      if ((!we_lack_it && !options_.defer_errors) || scratch.Find(draft.name) != nullptr) throw;
      draft.op = Unsupported(i, error.what());
      Add(i, scratch);
    }
  }

  Endpoint Resolve(const Edge& edge, Graph& graph) {
    if (edge.from >= 0) return {added_[edge.from], edge.index};
    if (&graph == &graph_) return edge.mapped;
    const Node*& stand_in = stand_ins_[{edge.mapped.node, edge.mapped.index}];
    if (stand_in == nullptr) {
      const Tensor like = graph_.TensorOf(edge.mapped);
      Attrs attrs = {{"dtype", like.dtype()}, {"shape", like.shape()}};
      if (like.Known() != nullptr) attrs.push_back({"value", *like.Known()});
      const char* type = like.Known() != nullptr ? "Const" : "Placeholder";
      stand_in = &graph.AddUnique(
          {"_" + edge.mapped.node->name, Prepare(IsRef(edge.mapped) ? "VariableV2" : type, attrs)});
      graph.Refine({stand_in, 0}, like.type());
    }
    return {stand_in, 0};
  }

  void Add(int i, Graph& graph) {
    const proto::NodeDef& node = def_.node(i);
    const Draft& draft = drafts_[i];
    NodeSpec spec{draft.name, draft.op, {}};
    spec.device = node.device().empty() ? options_.default_device : node.device();
    bool follows_file = false;
    for (const Edge& edge : draft.inputs) {
      spec.inputs.push_back(Resolve(edge, graph));
      follows_file |= edge.from >= 0;
    }
    for (const Edge& edge : draft.controls) {
      if (edge.from >= 0) spec.control_inputs.push_back(added_[edge.from]);
      if (edge.from < 0 && &graph == &graph_) spec.control_inputs.push_back(edge.mapped.node);
      follows_file |= edge.from >= 0;
    }
    if (!follows_file && &graph == &graph_) {
      spec.control_inputs.insert(spec.control_inputs.end(), options_.control_inputs.begin(),
                                 options_.control_inputs.end());
    }
    Check(spec.name == ValidNodeName(spec.name), "'{}' is not a valid name for a node", spec.name);
    CheckNode(spec);
    added_[i] = &graph.Add(std::move(spec));
    AtNode(draft.name, [&] { RefineFromAttrs(node.attr(), *added_[i], graph); });
  }

  ImportResults Results() const {
    ImportResults results;
    for (const auto& [name, index] : options_.return_outputs) {
      const Edge edge = EdgeTo(name, index);
      Check(edge.from < 0 || (index >= kControl && index < added_[edge.from]->num_outputs),
            "node '{}' has no output {} to return", name, index);
      results.outputs.push_back(edge.from < 0 ? edge.mapped : Endpoint{added_[edge.from], index});
    }
    for (const std::string& name : options_.return_nodes) {
      Check(numbers_.contains(name), "the GraphDef has no node named '{}' to return", name);
      results.nodes.push_back(added_[numbers_.at(name)]);
    }
    for (const auto& [source, mapped] : options_.input_map) {
      const auto found = numbers_.find(source.first);
      if (found == numbers_.end() || source.second >= added_[found->second]->num_outputs) {
        results.missing_sources.push_back(source);
      }
    }
    return results;
  }

  const proto::GraphDef& def_;
  const ImportOptions& options_;
  DefGraph& graph_;
  FillBudget budget_;
  std::string prefix_;
  std::unordered_map<std::string_view, int> numbers_;
  std::vector<Draft> drafts_;
  std::vector<const Node*> added_ = std::vector<const Node*>(drafts_.size());
  std::map<std::pair<const Node*, int>, const Node*> stand_ins_;
};

}  // namespace

ImportResults ImportGraph(const proto::GraphDef& def, const ImportOptions& options,
                          DefGraph& graph) {
  return GraphImport(def, options, graph).Run();
}

}  // namespace capstan
