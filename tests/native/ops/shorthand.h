#pragma once

#include "runtime/call.h"

namespace capstan::testing {

inline constexpr DType kFloat = DType::kFloat32;
inline constexpr DType kDouble = DType::kFloat64;

inline Tensor Run(std::string_view op, const Tensors& inputs, const Attrs& attrs = {}) {
  return CallFirst(GetOp(op), inputs, attrs);
}

}  // namespace capstan::testing
