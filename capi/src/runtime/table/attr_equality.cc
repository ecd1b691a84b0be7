#include "runtime/table/attr_equality.h"

#include <bit>

namespace capstan {

bool SurelyEqual(const AttrValue& a, const AttrValue& b) {
  if (a.kind() != b.kind()) return false;
  switch (a.kind()) {
    case AttrKind::kInt:
      return a.get<int64_t>() == b.get<int64_t>();
    case AttrKind::kFloat:
      return std::bit_cast<uint32_t>(a.get<float>()) == std::bit_cast<uint32_t>(b.get<float>());
    case AttrKind::kBool:
      return a.get<bool>() == b.get<bool>();
    case AttrKind::kType:
      return a.get<DType>() == b.get<DType>();
    case AttrKind::kString:
      return a.get<std::string>() == b.get<std::string>();
    case AttrKind::kShape:
      return a.get<Shape>() == b.get<Shape>();
    case AttrKind::kIntList:
      return a.get<Dims>() == b.get<Dims>();
    case AttrKind::kTypeList:
      return a.get<std::vector<DType>>() == b.get<std::vector<DType>>();
    default:
      return false;
  }
}

}  // namespace capstan
