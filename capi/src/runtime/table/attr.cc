#include "runtime/table/attr.h"

#include <tuple>

namespace capstan {
namespace {

// In AttrKind's order.
using Types =
    std::tuple<void*, int64_t, float, bool, DType, std::string, Shape, Tensor, FunctionRef, Dims,
               std::vector<float>, std::vector<bool>, std::vector<DType>, std::vector<std::string>,
               std::vector<Shape>, std::vector<Tensor>, std::vector<FunctionRef>>;

template <typename T, size_t kIndex = 0>
constexpr AttrKind KindOf() {
  if constexpr (std::is_same_v<T, std::tuple_element_t<kIndex, Types>>) {
    return static_cast<AttrKind>(kIndex);
  } else {
    return KindOf<T, kIndex + 1>();
  }
}

// Calls body<List>() with the C++ type of a list kind.
template <size_t kIndex = static_cast<size_t>(AttrKind::kIntList), typename Body>
auto WithListType(AttrKind kind, const Body& body) {
  if constexpr (kIndex + 1 < std::tuple_size_v<Types>) {
    if (static_cast<size_t>(kind) != kIndex) return WithListType<kIndex + 1>(kind, body);
  }
  return body.template operator()<std::tuple_element_t<kIndex, Types>>();
}

}  // namespace

std::string ToString(AttrKind kind) {
  constexpr const char* kNames[] = {"none",   "int",   "float",  "bool", "type",
                                    "string", "shape", "tensor", "func"};
  const int index = static_cast<int>(kind);
  if (!IsList(kind)) return kNames[index];
  return fmt::format("list({})", kNames[index - static_cast<int>(AttrKind::kFunction)]);
}

template <typename T>
void AttrValue::Box(T value) {
  kind_ = KindOf<T>();
  boxed_ = std::make_shared<T>(std::move(value));
}

AttrValue::AttrValue(const char* value) { Box(std::string(value)); }
AttrValue::AttrValue(std::string value) { Box(std::move(value)); }
AttrValue::AttrValue(Shape value) { Box(std::move(value)); }
AttrValue::AttrValue(Tensor value) { Box(std::move(value)); }
AttrValue::AttrValue(FunctionRef value) { Box(std::move(value)); }
AttrValue::AttrValue(Dims values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<float> values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<bool> values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<DType> values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<std::string> values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<Shape> values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<Tensor> values) { Box(std::move(values)); }
AttrValue::AttrValue(std::vector<FunctionRef> values) { Box(std::move(values)); }

AttrValue AttrValue::EmptyList(AttrKind kind) {
  return WithListType(kind, []<typename List>() { return AttrValue(List()); });
}

int64_t AttrValue::length() const {
  if (!IsList(kind_)) return -1;
  return WithListType(kind_, [&]<typename List>() { return std::ssize(get<List>()); });
}

template <typename T>
const T& AttrValue::get() const {
  constexpr AttrKind kKind = KindOf<T>();
  Check(kind_ == kKind, "expected an attr of type {}, got {}", kKind, kind_);
  if constexpr (kKind == AttrKind::kInt) {
    return int_;
  } else if constexpr (kKind == AttrKind::kFloat) {
    return float_;
  } else if constexpr (kKind == AttrKind::kBool) {
    return bool_;
  } else if constexpr (kKind == AttrKind::kType) {
    return type_;
  } else {
    return *static_cast<const T*>(boxed_.get());
  }
}

template const int64_t& AttrValue::get() const;
template const float& AttrValue::get() const;
template const bool& AttrValue::get() const;
template const DType& AttrValue::get() const;
template const std::string& AttrValue::get() const;
template const Shape& AttrValue::get() const;
template const Tensor& AttrValue::get() const;
template const FunctionRef& AttrValue::get() const;
template const Dims& AttrValue::get() const;
template const std::vector<float>& AttrValue::get() const;
template const std::vector<bool>& AttrValue::get() const;
template const std::vector<DType>& AttrValue::get() const;
template const std::vector<std::string>& AttrValue::get() const;
template const std::vector<Shape>& AttrValue::get() const;
template const std::vector<Tensor>& AttrValue::get() const;
template const std::vector<FunctionRef>& AttrValue::get() const;

const AttrValue* FindAttr(const Attrs& attrs, std::string_view name) {
  for (const Attr& attr : attrs) {
    if (attr.name == name) return &attr.value;
  }
  return nullptr;
}

}  // namespace capstan
