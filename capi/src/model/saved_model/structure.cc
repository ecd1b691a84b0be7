#include "model/saved_model/structure.h"

#include <algorithm>
#include <set>

#include "formats/tensorflow/message.h"
#include "formats/tensorflow/tensor_proto.h"

namespace capstan {
namespace {

using Value = proto::StructuredValue;

struct Leaf {
  std::string path;
  const Value* value;
};

const auto& ItemsOf(const Value& value) {
  return (value.has_list_value() ? value.list_value() : value.tuple_value()).values();
}

// In the order of Python's flattening, where a dict goes by its sorted keys.
void Flatten(const Value& value, const std::string& path, std::vector<Leaf>& leaves) {
  constexpr size_t kLongestPath = 1024;
  const auto inner = [&](const std::string& key) {
    return (path.empty() ? key : path + "/" + key).substr(0, kLongestPath);
  };
  if (value.has_list_value() || value.has_tuple_value()) {
    for (int i = 0; i < ItemsOf(value).size(); ++i) {
      Flatten(ItemsOf(value)[i], inner(std::to_string(i)), leaves);
    }
  } else if (value.has_dict_value()) {
    std::map<std::string, const Value*> sorted;
    for (const auto& field : value.dict_value().fields()) sorted[field.key()] = &field.value();
    for (const auto& [key, field] : sorted) Flatten(*field, inner(key), leaves);
  } else if (value.has_named_tuple_value()) {
    for (const auto& field : value.named_tuple_value().values()) {
      Flatten(field.value(), inner(field.key()), leaves);
    }
  } else {
    leaves.push_back({path, &value});
  }
}

// Null unless the value stands for a tensor.
const Value::TensorSpec* SpecOf(const Value& value) {
  if (value.has_bounded_tensor_spec_value()) return &value.bounded_tensor_spec_value();
  return value.has_tensor_spec_value() ? &value.tensor_spec_value() : nullptr;
}

// What a sparse or ragged tensor is made of.
struct Composite {
  int layout;
  Shape shape;
  std::vector<TensorType> parts;
};

Composite SparseComposite(const TensorType& dense) {
  const int rank = dense.shape.rank();
  return {kSparseLayout,
          dense.shape,
          {{DType::kInt64, {kUnknownDim, rank}},
           {dense.dtype, {kUnknownDim}},
           {DType::kInt64, {rank}}}};
}

// Nothing for a spec of any other class. The state begins with a shape and a dtype, and a ragged
// tensor's goes on with its number of ragged dimensions and the dtype of its splits.
std::optional<Composite> CompositeOf(const Value::TypeSpec& spec) {
  const auto& state = ItemsOf(spec.type_state());
  if (state.size() < 2) return std::nullopt;
  const TensorType whole =
      TypeOrInvalid(state[1].tensor_dtype_value(), state[0].tensor_shape_value());
  if (spec.type_spec_class() == Value::TypeSpec::SPARSE_TENSOR_SPEC) return SparseComposite(whole);
  if (spec.type_spec_class() != Value::TypeSpec::RAGGED_TENSOR_SPEC || state.size() < 4 ||
      state[2].int64_value() < 0 || state[2].int64_value() > kMaxRank) {
    return std::nullopt;
  }
  const int levels = static_cast<int>(state[2].int64_value());
  const TensorType splits{TypeOrInvalid(state[3].tensor_dtype_value(), {}).dtype, {kUnknownDim}};
  Composite ragged{levels, whole.shape, std::vector(levels + 1, splits)};
  ragged.parts[0] = {whole.dtype, Shape{kUnknownDim}.Concat(whole.shape.Slice(levels + 1))};
  return ragged;
}

void AddParts(const std::string& name, const Composite& value, ModelFunction::Overload& overload) {
  const Names names = PartNames(name, value.layout);
  overload.input_names.insert(overload.input_names.end(), names.begin(), names.end());
  overload.input_types.insert(overload.input_types.end(), value.parts.begin(), value.parts.end());
  if (value.layout == kSparseLayout) overload.sparse_shapes[names.back()] = value.shape;
}

std::string Printed(const Value& value) {
  switch (value.kind_case()) {
    case Value::kNoneValue:
      return "None";
    case Value::kBoolValue:
      return value.bool_value() ? "True" : "False";
    case Value::kInt64Value:
      return std::to_string(value.int64_value());
    case Value::kFloat64Value:
      return fmt::format("{}", value.float64_value());
    case Value::kStringValue:
      return "'" + value.string_value() + "'";
    default:
      return "...";
  }
}

// What Python's inspect.getfullargspec says of a function.
struct Parameters {
  explicit Parameters(const proto::FunctionSpec& spec) {
    const auto field = [&](const char* name) -> const Value& {
      const Value* value = FindEntry(spec.fullargspec().named_tuple_value().values(), name);
      return value != nullptr ? *value : Value::default_instance();
    };
    for (const Value& name : ItemsOf(field("args"))) positional.push_back(name.string_value());
    const auto& trailing = ItemsOf(field("defaults"));
    for (int i = 1; i <= std::min<int64_t>(trailing.size(), std::ssize(positional)); ++i) {
      defaults[positional[positional.size() - i]] = Printed(trailing[trailing.size() - i]);
    }
    for (const auto& keyword : field("kwonlydefaults").dict_value().fields()) {
      defaults[keyword.key()] = Printed(keyword.value());
    }
    if (spec.is_method() && !positional.empty()) positional.erase(positional.begin());
  }

  bool IsSurprising(const std::string& name, const std::string& value) const {
    const auto usual = defaults.find(name);
    if (usual != defaults.end() && usual->second != "None") return value != usual->second;
    return value != "None" && value != "False";
  }

  Names positional;
  std::map<std::string, std::string> defaults;
};

bool AreDistinct(const Names& names) {
  const std::set<std::string> distinct(names.begin(), names.end());
  return distinct.size() == names.size() && !distinct.contains("");
}

// A small spec can stand for many parts, so it gives up past the `count` that there should be.
void DescribeInputs(const Value& call, const Parameters& parameters, int count,
                    ModelFunction::Overload& overload) {
  if (ItemsOf(call).size() != 2) return;
  std::vector<Leaf> leaves;
  const auto& positional = ItemsOf(ItemsOf(call)[0]);
  for (int i = 0; i < positional.size(); ++i) {
    const bool is_named = i < std::ssize(parameters.positional);
    Flatten(positional[i], is_named ? parameters.positional[i] : fmt::format("args_{}", i), leaves);
  }
  Flatten(ItemsOf(call)[1], "", leaves);

  Names given;
  for (const auto& [path, value] : leaves) {
    if (std::ssize(given) > count) return;
    if (const Value::TensorSpec* spec = SpecOf(*value)) {
      overload.input_names.push_back(path);
      overload.input_types.push_back(TypeOrInvalid(spec->dtype(), spec->shape()));
      given.push_back(spec->name().empty() ? path : spec->name());
    } else if (const auto composite = CompositeOf(value->type_spec_value())) {
      AddParts(path, *composite, overload);
      given.insert(given.end(), overload.input_names.begin() + std::ssize(given),
                   overload.input_names.end());
    } else {
      overload.constants[path] = Printed(*value);
      overload.surprises += parameters.IsSurprising(path, Printed(*value)) ? 1 : 0;
    }
  }
  if (AreDistinct(given)) overload.input_names = given;
}

Names OutputNames(const Value& results, int count) {
  std::vector<Leaf> leaves;
  Flatten(results, "", leaves);
  const bool has_keys = results.has_dict_value() || results.has_named_tuple_value();
  Names names;
  for (const auto& [path, value] : leaves) {
    const std::optional<Composite> composite = CompositeOf(value->type_spec_value());
    if (std::ssize(names) > count || (SpecOf(*value) == nullptr && !composite)) continue;
    const Names parts = PartNames(has_keys ? path : "output_" + (path.empty() ? "0" : path),
                                  composite ? composite->layout : kDenseLayout);
    names.insert(names.end(), parts.begin(), parts.end());
  }
  return names;
}

}  // namespace

TensorType TypeOrInvalid(proto::DataType dtype, const proto::TensorShapeProto& shape) {
  try {
    return {FromProto(dtype), FromProto(shape)};
  } catch (const Error&) {
    return {};
  }
}

ModelFunction::Overload DescribeTrace(const proto::SavedConcreteFunction& trace,
                                      const proto::FunctionSpec& spec,
                                      const proto::OpDef& signature, const Names& keywords) {
  ModelFunction::Overload overload;
  const int num_inputs = std::max(0, signature.input_arg_size() - trace.bound_inputs_size());
  DescribeInputs(trace.canonicalized_input_signature(), Parameters(spec), num_inputs, overload);
  overload.output_names = OutputNames(trace.output_signature(), signature.output_arg_size());

  // Python's other composite values are several tensors each, which only the FunctionDef lists.
  if (std::ssize(overload.input_names) != num_inputs) {
    overload.input_names.clear();
    overload.input_types.clear();
    for (int i = 0; i < num_inputs; ++i) {
      overload.input_names.push_back(signature.input_arg(i).name());
      overload.input_types.push_back({TypeOrInvalid(signature.input_arg(i).type(), {}).dtype});
    }
  }
  const bool has_parts = std::ssize(ValuesNamedBy(overload.input_names)) < num_inputs;
  if (std::ssize(keywords) == num_inputs && AreDistinct(keywords)) {
    (has_parts ? overload.keywords : overload.input_names) = keywords;
  } else if (has_parts) {
    for (int i = 0; i < num_inputs; ++i) overload.keywords.push_back(signature.input_arg(i).name());
  }
  if (std::ssize(overload.output_names) != signature.output_arg_size()) {
    overload.output_names.clear();
    for (int i = 0; i < signature.output_arg_size(); ++i) {
      overload.output_names.push_back(fmt::format("output_{}", i));
    }
  }
  return overload;
}

void DescribeInput(const std::string& name, const proto::TensorInfo& info,
                   ModelFunction::Overload& overload, Names& tensors) {
  const TensorType type = TypeOrInvalid(info.dtype(), info.tensor_shape());
  if (info.has_coo_sparse()) {
    AddParts(name, SparseComposite(type), overload);
    const proto::TensorInfo::Sparse& sparse = info.coo_sparse();
    tensors.insert(tensors.end(), {sparse.indices_tensor_name(), sparse.values_tensor_name(),
                                   sparse.dense_shape_tensor_name()});
    return;
  }
  if (!info.has_composite_tensor()) {
    AddParts(name, {kDenseLayout, type.shape, {type}}, overload);
    tensors.push_back(info.name());
    return;
  }
  const auto& components = info.composite_tensor().components();
  const std::optional<Composite> known = CompositeOf(info.composite_tensor().type_spec());
  if (known && std::ssize(known->parts) == components.size()) {
    AddParts(name, *known, overload);
    for (const proto::TensorInfo& part : components) tensors.push_back(part.name());
    return;
  }
  constexpr size_t kLongestName = 1024;
  for (int i = 0; i < components.size(); ++i) {
    DescribeInput(fmt::format("{}.{}", name.substr(0, kLongestName), i), components[i], overload,
                  tensors);
  }
}

void DescribeOutput(const std::string& name, const proto::TensorInfo& info,
                    ModelFunction::Overload& overload, Names& tensors) {
  ModelFunction::Overload alone;
  DescribeInput(name, info, alone, tensors);
  overload.output_names.insert(overload.output_names.end(), alone.input_names.begin(),
                               alone.input_names.end());
}

void NamePartsAfter(const ModelFunction::Overload& callee, const std::vector<int>& places,
                    ModelFunction::Overload& signature) {
  if (!signature.keywords.empty() || places.size() != callee.input_names.size()) return;
  std::map<std::string, int> place_of;
  for (size_t i = 0; i < places.size(); ++i) place_of[callee.input_names[i]] = places[i];
  const Names keywords = signature.input_names;
  for (const auto& [name, layout] : ValuesNamedBy(callee.input_names)) {
    const Names theirs = PartNames(name, layout);
    const auto is_lost = [&](const std::string& part) { return place_of.at(part) < 0; };
    if (layout == kDenseLayout || std::ranges::any_of(theirs, is_lost)) continue;
    const Names ours = PartNames(keywords[place_of.at(theirs[0])], layout);
    for (size_t i = 0; i < ours.size(); ++i)
      signature.input_names[place_of.at(theirs[i])] = ours[i];
    if (const auto shape = callee.sparse_shapes.find(theirs.back());
        shape != callee.sparse_shapes.end()) {
      signature.sparse_shapes[ours.back()] = shape->second;
    }
  }
  if (signature.input_names != keywords) signature.keywords = keywords;
}

std::vector<int> TensorPlaces(const Value& value) {
  std::vector<Leaf> leaves;
  Flatten(value, "", leaves);
  std::vector<int> places;
  for (int i = 0; i < std::ssize(leaves); ++i) {
    if (SpecOf(*leaves[i].value) != nullptr) places.push_back(i);
  }
  return places;
}

void WriteTensorSpec(const std::string& name, const TensorType& type, Value* out) {
  Value::TensorSpec& spec = *out->mutable_tensor_spec_value();
  spec.set_name(name);
  spec.set_dtype(ToProto(type.dtype));
  ToProto(type.shape, spec.mutable_shape());
}

Value::Sequence& WritePositionalCall(Value* out) {
  Value::Sequence& positional = *out->mutable_tuple_value()->add_values()->mutable_tuple_value();
  out->mutable_tuple_value()->add_values()->mutable_dict_value();
  return positional;
}

void WriteFunctionSpec(const Names& parameters, proto::FunctionSpec* out) {
  Value::NamedTuple& fields = *out->mutable_fullargspec()->mutable_named_tuple_value();
  fields.set_name("FullArgSpec");
  Value::Sequence& args = *AddEntry(fields.mutable_values(), "args").mutable_list_value();
  for (const std::string& name : parameters) args.add_values()->set_string_value(name);
  for (const char* unused : {"varargs", "varkw", "defaults"}) {
    AddEntry(fields.mutable_values(), unused).mutable_none_value();
  }
  AddEntry(fields.mutable_values(), "kwonlyargs").mutable_list_value();
  AddEntry(fields.mutable_values(), "kwonlydefaults").mutable_none_value();
  AddEntry(fields.mutable_values(), "annotations").mutable_dict_value();
  out->mutable_input_signature()->mutable_none_value();
}

}  // namespace capstan
