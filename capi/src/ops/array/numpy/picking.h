#pragma once

#include "runtime/subscript.h"

// NumPy's advanced indexing, by masks and tensors of positions, in the current frame. A subscript
// of the kind kTensor names an item of `tensors` by its `begin`.

namespace capstan {

Tensor PickedFrom(const Tensor& x, std::span<const Subscript> subscripts, TensorSpan tensors);

// `value` broadcasts to the part that the subscripts pick.
void AssignPicked(const Tensor& variable, std::span<const Subscript> subscripts, TensorSpan tensors,
                  const Tensor& value);

}  // namespace capstan
