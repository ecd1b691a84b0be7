#include "formats/tensorflow/attr_proto.h"

namespace capstan {
namespace {

// A type attr that has not been given a type holds DT_INVALID.
DType TypeFromProto(int code) {
  return code == proto::DT_INVALID ? DType::kInvalid
                                   : FromProto(static_cast<proto::DataType>(code));
}

template <typename List, typename Field, typename Convert>
AttrValue ListOf(const Field& field, Convert convert) {
  List values;
  for (const auto& element : field) values.push_back(convert(element));
  return values;
}

AttrValue ListFromProto(const proto::AttrValue::ListValue& list, FillBudget& budget,
                        AttrKind expected) {
  const auto same = [](const auto& element) { return element; };
  if (!list.i().empty()) return ListOf<Dims>(list.i(), same);
  if (!list.f().empty()) return ListOf<std::vector<float>>(list.f(), same);
  if (!list.b().empty()) return ListOf<std::vector<bool>>(list.b(), same);
  if (!list.s().empty()) return ListOf<std::vector<std::string>>(list.s(), same);
  if (!list.type().empty()) return ListOf<std::vector<DType>>(list.type(), TypeFromProto);
  if (!list.shape().empty()) {
    return ListOf<std::vector<Shape>>(list.shape(), [](const auto& s) { return FromProto(s); });
  }
  if (!list.tensor().empty()) {
    return ListOf<std::vector<Tensor>>(list.tensor(),
                                       [&](const auto& t) { return FromProto(t, budget); });
  }
  if (!list.func().empty()) {
    return ListOf<std::vector<FunctionRef>>(list.func(),
                                            [](const auto& f) { return FunctionRef{f.name()}; });
  }
  return AttrValue::EmptyList(IsList(expected) ? expected : AttrKind::kIntList);
}

void ListToProto(const AttrValue& value, proto::AttrValue::ListValue* out) {
  switch (value.kind()) {
    case AttrKind::kIntList:
      for (const int64_t i : value.get<Dims>()) out->add_i(i);
      break;
    case AttrKind::kFloatList:
      for (const float f : value.get<std::vector<float>>()) out->add_f(f);
      break;
    case AttrKind::kBoolList:
      for (const bool b : value.get<std::vector<bool>>()) out->add_b(b);
      break;
    case AttrKind::kTypeList:
      for (const DType dtype : value.get<std::vector<DType>>()) out->add_type(ToProto(dtype));
      break;
    case AttrKind::kStringList:
      for (const std::string& s : value.get<std::vector<std::string>>()) out->add_s(s);
      break;
    case AttrKind::kShapeList:
      for (const Shape& shape : value.get<std::vector<Shape>>()) ToProto(shape, out->add_shape());
      break;
    case AttrKind::kTensorList:
      for (const Tensor& t : value.get<std::vector<Tensor>>()) ToProto(t, out->add_tensor());
      break;
    default:
      for (const FunctionRef& function : value.get<std::vector<FunctionRef>>()) {
        out->add_func()->set_name(function.name);
      }
  }
}

}  // namespace

AttrValue FromProto(const proto::AttrValue& attr, FillBudget& budget, AttrKind expected) {
  switch (attr.value_case()) {
    case proto::AttrValue::kI:
      return int64_t{attr.i()};
    case proto::AttrValue::kF:
      return attr.f();
    case proto::AttrValue::kB:
      return attr.b();
    case proto::AttrValue::kType:
      return TypeFromProto(attr.type());
    case proto::AttrValue::kS:
      return attr.s();
    case proto::AttrValue::kShape:
      return FromProto(attr.shape());
    case proto::AttrValue::kTensor:
      return FromProto(attr.tensor(), budget);
    case proto::AttrValue::kFunc:
      return FunctionRef{attr.func().name()};
    case proto::AttrValue::kList:
      return ListFromProto(attr.list(), budget, expected);
    case proto::AttrValue::kPlaceholder:
      Fail(Code::kUnimplemented, "the attr placeholder ${} is not supported", attr.placeholder());
    default:
      // Old writers stored an empty list as no value at all.
      Check(IsList(expected), "an attr has no value");
      return AttrValue::EmptyList(expected);
  }
}

void ToProto(const AttrValue& value, proto::AttrValue* out) {
  out->Clear();
  switch (value.kind()) {
    case AttrKind::kNone:
      return;
    case AttrKind::kInt:
      return out->set_i(value.get<int64_t>());
    case AttrKind::kFloat:
      return out->set_f(value.get<float>());
    case AttrKind::kBool:
      return out->set_b(value.get<bool>());
    case AttrKind::kType:
      return out->set_type(ToProto(value.get<DType>()));
    case AttrKind::kString:
      return out->set_s(value.get<std::string>());
    case AttrKind::kShape:
      return ToProto(value.get<Shape>(), out->mutable_shape());
    case AttrKind::kTensor:
      return ToProto(value.get<Tensor>(), out->mutable_tensor());
    case AttrKind::kFunction:
      return out->mutable_func()->set_name(value.get<FunctionRef>().name);
    default:
      return ListToProto(value, out->mutable_list());
  }
}

}  // namespace capstan
