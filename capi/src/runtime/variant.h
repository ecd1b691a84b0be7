#pragma once

#include "core/tensor.h"

namespace capstan {

// What a variant tensor holds, such as a list or an optional. It is immutable. Gradients of
// variants are variants, which is what ZerosLike and AddN need these for.
class Variant : public HandleTarget {
 public:
  virtual Ref<Variant> ZerosLike() const = 0;
  virtual Ref<Variant> Add(const Variant& other) const = 0;
};

}  // namespace capstan
