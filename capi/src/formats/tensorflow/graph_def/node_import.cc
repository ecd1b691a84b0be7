#include "formats/tensorflow/graph_def/node_import.h"

#include "formats/tensorflow/graph_def/nodes.h"
#include "formats/tensorflow/message.h"

namespace capstan {
namespace {

bool IsAnnotation(std::string_view name) {
  return name == "_output_shapes" || name == "_handle_dtypes" || name == "_handle_shapes";
}

Ref<const HandleData> HandleDataIn(const proto::AttrValue* dtypes, const proto::AttrValue* shapes) {
  if (dtypes == nullptr || shapes == nullptr) return nullptr;
  const int count = dtypes->list().type_size();
  if (count == 0 || count != shapes->list().shape_size()) return nullptr;
  std::vector<TensorType> held(count);
  for (int i = 0; i < count; ++i) {
    held[i] = {FromProto(dtypes->list().type(i)), FromProto(shapes->list().shape(i))};
  }
  return New<HandleData>(std::move(held));
}

}  // namespace

Attrs ReadAttrs(const proto::NodeDef& node, FillBudget& budget) {
  const OpDef* def = FindOp(node.op());
  Attrs attrs;
  // Backwards, because in a map the last duplicate wins.
  for (int i = node.attr_size(); i-- > 0;) {
    const std::string& name = node.attr(i).key();
    if (IsAnnotation(name) || name.starts_with(kPrivateAttrPrefix)) continue;
    const int index = def != nullptr ? def->IndexOf(AttrName(name)) : -1;
    try {
      const AttrKind kind = index >= 0 ? def->attrs[index].kind : AttrKind::kIntList;
      attrs.push_back({name, FromProto(node.attr(i).value(), budget, kind)});
    } catch (Error& error) {
      error.Prefix("attr " + name);
      if (index >= 0) throw;
    }
  }
  return attrs;
}

void RefineFromAttrs(const google::protobuf::RepeatedPtrField<proto::AttrEntry>& attrs,
                     const Node& node, Graph& graph) {
  const proto::AttrValue* shapes = FindEntry(attrs, "_output_shapes");
  for (int i = 0; i < node.num_outputs; ++i) {
    const Tensor output = graph.TensorOf({&node, i});
    TensorType type{output.dtype()};
    const bool is_handle = kHandle.Contains(type.dtype);
    if (is_handle && i == 0) {
      type.handle =
          HandleDataIn(FindEntry(attrs, "_handle_dtypes"), FindEntry(attrs, "_handle_shapes"));
    }
    // For a resource, some writers give the shape of the variable.
    if (!is_handle && shapes != nullptr && i < shapes->list().shape_size()) {
      type.shape = FromProto(shapes->list().shape(i));
    }
    const bool adds = type.handle || !type.shape.Covers(output.shape());
    if (adds && type.shape.IsCompatibleWith(output.shape())) graph.Refine({&node, i}, type);
  }
}

bool IsBackEdge(std::string_view from_op, std::string_view to_op) {
  return FlowRoleOf(to_op) == FlowRole::kMerge && FlowRoleOf(from_op) == FlowRole::kNextIteration;
}

Ref<const Op> LoopMerge(const Op& merge, const std::vector<std::string>& names) {
  Attrs attrs = GivenAttrs(merge);
  std::erase_if(attrs, [](const Attr& attr) { return attr.name == "N"; });
  attrs.push_back({kBackEdgesAttr, names});
  return Prepare(merge.def(), attrs);
}

}  // namespace capstan
