#pragma once

#include <vector>

#include "core/tensor_type.h"

namespace capstan::abi {

// A list of types crosses the boundary as dtypes, ranks, and the shapes end to end.
std::vector<TensorType> RequireTypes(const int* dtypes, const int* ranks, int count,
                                     const int64_t* dims, int num_dims);

}  // namespace capstan::abi
