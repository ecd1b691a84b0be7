#pragma once

#include "runtime/table/op_def.h"

namespace capstan {

// An op with no kernel, to which a session gives its meaning.
OpBuilder AddGraphOnly(OpTable& ops, std::string_view signature, ShapeRule rule);

}  // namespace capstan
