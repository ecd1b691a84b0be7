#pragma once

#include "ops/op_family.h"

namespace capstan {

// An op with a signature and a shape rule alone: a session gives it its meaning (see
// session/lowering.h).
OpBuilder AddGraphOnly(OpTable& ops, std::string_view signature, ShapeRule rule);

}  // namespace capstan
