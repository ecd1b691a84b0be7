#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/tensor.h"

// From serialized Examples and SequenceExamples to tensors.

namespace capstan {

struct WantedFeature {
  enum class Layout : uint8_t { kSparse, kDense, kRagged };

  std::string_view key;
  bool is_list = false;  // Whether it is a feature list, which has a feature for each step.
  Layout layout = Layout::kDense;
  DType dtype = DType::kInvalid;
  DType split_dtype = DType::kInvalid;

  // The rest are for dense features. The first dimension may be unknown, except in a sequence.
  const Shape* shape = nullptr;
  const Tensor* fallback = nullptr;  // The default value, or the padding. Lists have none.
  bool may_be_missing = false;       // For lists.
};

struct ExampleBatch {
  Tensor serialized;  // A vector, or a scalar for results with no batch dimension.
  Tensor names;       // For errors. Absent, empty, or as many.
  bool are_sequences = false;
};

// The tensors of each feature:
//   sparse   indices, values, shape
//   dense    values, and for a list the number of steps
//   ragged   values, the splits of the batch, and for a list those of the steps
std::vector<Tensors> ParseFeatures(const ExampleBatch& batch,
                                   std::span<const WantedFeature> wanted);

}  // namespace capstan
