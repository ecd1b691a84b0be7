#pragma once

#include "runtime/table/attr.h"

namespace capstan {

// May say no for equal values of the rarer kinds.
bool SurelyEqual(const AttrValue& a, const AttrValue& b);

}  // namespace capstan
