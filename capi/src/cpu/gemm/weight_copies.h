#pragma once

#include "core/derived.h"

namespace capstan::cpu {

// As Derived::GetIfReused, for a copy of `bytes` that its kernel can do without. Such copies take
// at most a share of the memory that is in use, so that a large model is not held twice. Null once
// that is spent, and if `weight` is.
Ref<const Object> CopyIfAffordable(Derived* weight, const Derived::Key& key, int64_t bytes,
                                   const Derived::Maker& make);

}  // namespace capstan::cpu
