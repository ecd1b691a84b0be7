#pragma once

#include <optional>
#include <vector>

#include "runtime/table/op.h"

namespace capstan {

// What is known of a node's output before the graph runs. See Symbol.
struct KnownValue {
  Tensor whole;
  std::optional<Dims> partial;
};

// Follows constants and the arithmetic on shapes, so that later shape rules can read them.
std::vector<KnownValue> InferValues(const Op& op, TensorSpan inputs,
                                    const std::vector<TensorType>& outputs);

}  // namespace capstan
