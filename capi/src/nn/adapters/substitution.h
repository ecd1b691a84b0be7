#pragma once

#include "runtime/adapter.h"

namespace capstan::nn {

// The Substitution by which adapters take effect.
std::optional<Tensors> SubstituteForAdapters(const Frame& frame, Context& context, const Op& op,
                                             TensorSpan inputs);

}  // namespace capstan::nn
