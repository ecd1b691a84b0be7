#include <fmt/format.h>

#include <cmath>
#include <string>

#include "abi/boundary.h"
#include "abi/capstan/json.h"
#include "capstan/runtime.h"
#include "runtime/table/op_def.h"

namespace capstan::abi {
namespace {

using abi::Json;
using abi::JsonArray;

std::string Json(bool value) { return value ? "true" : "false"; }
std::string Json(int64_t value) { return std::to_string(value); }
std::string Json(DType dtype) { return Json(ToString(dtype)); }

// JSON has no infinity or NaN, so those are the strings "inf", "-inf" and "nan".
std::string Json(float value) {
  const std::string text = fmt::format("{}", value);
  return std::isfinite(value) ? text : Json(text);
}

std::string Json(const Shape& shape) {
  if (!shape.has_rank()) return "null";
  return JsonArray(shape.dims(), [](int64_t dim) { return Json(dim); });
}

template <typename Items>
std::string JsonArray(const Items& items) {
  return JsonArray(items, [](const auto& item) { return Json(item); });
}

std::string Json(const AttrValue& value) {
  switch (value.kind()) {
    case AttrKind::kInt:
      return Json(value.get<int64_t>());
    case AttrKind::kFloat:
      return Json(value.get<float>());
    case AttrKind::kBool:
      return Json(value.get<bool>());
    case AttrKind::kType:
      return Json(value.get<DType>());
    case AttrKind::kString:
      return Json(value.get<std::string>());
    case AttrKind::kShape:
      return Json(value.get<Shape>());
    case AttrKind::kIntList:
      return JsonArray(value.get<Dims>());
    case AttrKind::kFloatList:
      return JsonArray(value.get<std::vector<float>>());
    case AttrKind::kBoolList:
      return JsonArray(value.get<std::vector<bool>>());
    case AttrKind::kTypeList:
      return JsonArray(value.get<std::vector<DType>>());
    case AttrKind::kStringList:
      return JsonArray(value.get<std::vector<std::string>>());
    case AttrKind::kShapeList:
      return JsonArray(value.get<std::vector<Shape>>());
    default:
      return IsList(value.kind()) ? "[]" : "null";
  }
}

std::string AttrJson(const AttrDef& attr) {
  std::string fields = Field("kind", Json(ToString(attr.kind)));
  fields += Field("inferred", Json(attr.inferred));
  if (attr.default_value) fields += Field("default", Json(attr.default_value));
  if (attr.kind == AttrKind::kType || attr.kind == AttrKind::kTypeList) {
    fields += Field("dtypes", JsonArray(attr.dtypes.Members()));
  }
  if (!attr.choices.empty()) fields += Field("choices", JsonArray(attr.choices));
  if (attr.minimum) fields += Field("minimum", Json(*attr.minimum));
  return Named(attr.name, fields);
}

std::string ArgJson(const OpDef& op, const ArgDef& arg) {
  const auto attr_field = [&](const char* name, int index) {
    return index < 0 ? "" : Field(name, Json(op.attrs[index].name));
  };
  std::string fields = Field("is_ref", Json(arg.is_ref));
  if (arg.dtype != DType::kInvalid) fields += Field("dtype", Json(arg.dtype));
  fields += attr_field("type_attr", arg.type_attr);
  fields += attr_field("number_attr", arg.number_attr);
  fields += attr_field("type_list_attr", arg.type_list_attr);
  return Named(arg.name, fields);
}

std::string NameOf(GradientState state) {
  switch (state) {
    case GradientState::kRule:
      return "rule";
    case GradientState::kNotDifferentiable:
      return "not_differentiable";
    case GradientState::kMissing:
      return "missing";
    default:
      return "undeclared";
  }
}

std::string OpJson(const OpDef* op) {
  const auto arg_json = [&](const ArgDef& arg) { return ArgJson(*op, arg); };
  std::string fields = Field("inputs", JsonArray(op->inputs, arg_json));
  fields += Field("outputs", JsonArray(op->outputs, arg_json));
  fields += Field("attrs", JsonArray(op->attrs, AttrJson));
  fields += Field("gradient", Json(NameOf(op->gradient_state)));
  fields += Field("stateful", Json(op->stateful));
  fields += Field("internal", Json(op->internal));
  return Named(op->name, fields);
}

}  // namespace
}  // namespace capstan::abi

TF_Buffer* Capstan_OpTable(TF_Status* status) {
  using namespace capstan;
  return abi::Guard(status, [] { return abi::ToBuffer(abi::JsonArray(AllOps(), abi::OpJson)); });
}
