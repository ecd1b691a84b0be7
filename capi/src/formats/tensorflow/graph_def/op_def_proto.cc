#include "formats/tensorflow/graph_def/op_def_proto.h"

#include <unordered_set>

#include "formats/tensorflow/attr_proto.h"

namespace capstan {
namespace {

void ArgToProto(const OpDef& def, const ArgDef& arg, proto::OpDef::ArgDef* out) {
  out->set_name(arg.name);
  out->set_type(ToProto(arg.dtype));
  if (arg.type_attr >= 0) out->set_type_attr(def.attrs[arg.type_attr].name);
  if (arg.number_attr >= 0) out->set_number_attr(def.attrs[arg.number_attr].name);
  if (arg.type_list_attr >= 0) out->set_type_list_attr(def.attrs[arg.type_list_attr].name);
  out->set_is_ref(arg.is_ref);
}

void AttrToProto(const AttrDef& attr, proto::OpDef::AttrDef* out) {
  out->set_name(attr.name);
  out->set_type(ToString(attr.kind));
  if (attr.default_value) ToProto(attr.default_value, out->mutable_default_value());
  out->set_has_minimum(attr.minimum.has_value());
  out->set_minimum(attr.minimum.value_or(0));
  if (!attr.choices.empty()) ToProto(attr.choices, out->mutable_allowed_values());
  if (attr.dtypes != kAnyDType) ToProto(attr.dtypes.Members(), out->mutable_allowed_values());
}

std::unordered_set<std::string_view> Words(std::string_view text) {
  std::unordered_set<std::string_view> words;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of(" \n", begin), text.size());
    if (end > begin) words.insert(text.substr(begin, end - begin));
    begin = end + 1;
  }
  return words;
}

}  // namespace

void ToProto(const OpDef& def, proto::OpDef* out) {
  out->set_name(def.name);
  for (const ArgDef& arg : def.inputs) ArgToProto(def, arg, out->add_input_arg());
  for (const ArgDef& arg : def.outputs) ArgToProto(def, arg, out->add_output_arg());
  for (const AttrDef& attr : def.attrs) AttrToProto(attr, out->add_attr());
  out->set_is_stateful(def.stateful);
}

bool IsTensorFlowOp(std::string_view name) {
  static const auto* const names = new auto(Words(
#include "formats/tensorflow/graph_def/tensorflow_op_names.inc"
      ));
  return names->contains(name);
}

}  // namespace capstan
