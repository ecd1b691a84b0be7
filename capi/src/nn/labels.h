#pragma once

#include <optional>

#include "core/tensor.h"

// How losses and metrics line up labels, weights and masks with predictions. All use ops.

namespace capstan::nn {

// In the order of the choice of that name.
enum class LabelKind : uint8_t { kAuto, kSparse, kOneHot, kBinary };

// What a loss knows about its inputs, and so can tell the metrics beside it.
struct LabelFormat {
  LabelKind kind = LabelKind::kAuto;
  bool logits = false;             // Whether the predictions are known to be logits.
  std::optional<int64_t> ignored;  // A class number that marks positions which do not count.
};

// Adds or drops a last axis of length 1, where that is all that keeps `labels` from fitting.
Tensor AlignedLabels(const Tensor& labels, const Tensor& predictions, LabelKind kind);

// Weights or a mask, as `dtype` and in the shape of `like`. They line up with its first axes, where
// NumPy's broadcasting would take the last. `name` is for errors.
Tensor SpreadOver(const Tensor& like, const Tensor& given, DType dtype, std::string_view name);

struct BarePredictions {
  Tensor predictions;  // They carry no mask.
  Tensor mask;
};
// Takes off the mask that a padded sequence carries, which serves if `mask` is absent.
BarePredictions TakeMask(const Tensor& predictions, const Tensor& mask);

struct KeptLabels {
  Tensor labels;  // With zeros where they do not count, since those may hold anything.
  Tensor kept;    // Bools for the first axes. Absent if all count.
};
// `mask` may be absent.
KeptLabels KeepLabels(const Tensor& labels, const Tensor& mask, std::optional<int64_t> ignored);

// Checks what a user's function gave for each example. A scalar is taken as the batch's mean, and
// is repeated for each example, which is wrong and so refused if they are `weighted` or masked.
Tensor ForEachExample(const Tensor& values, const Tensor& predictions, bool weighted);

}  // namespace capstan::nn
