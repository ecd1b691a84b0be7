#pragma once

#include <string_view>

#include "core/tensor.h"

// What a stored tensor's name and elements say of it, for when its uses do not tell.

namespace capstan::onnx {

enum class Naming : uint8_t {
  kParameter,  // "fc.weight", "cls_token", "linear_0.b_0"
  kStatistic,  // "bn.running_var"
  kBuffer,     // "rotary.inv_freq", "anchors"
  kFolded,     // "onnx::MatMul_12", which PyTorch has computed from parameters or buffers.
  kGenerated,  // "val_7", "/fc/Constant_output_0", "view_3"
  kMember,     // Any other path through modules, such as "block.query".
  kOther,
};

Naming NamingOf(std::string_view name);

// Training leaves none of these. Only the first elements of a large tensor are looked at.
struct Pattern {
  explicit Pattern(const Tensor& floats);

  bool is_uniform = true;  // All are equal.
  bool is_zero = true;
  bool is_round = true;  // All are multiples of a half, or infinite, as in masks and grids.
  bool is_mask = true;   // Each is 0, 1, or so low that a softmax ignores it.
  bool is_wave = false;  // The largest magnitude is exactly 1, as in a table of cosines.
};

}  // namespace capstan::onnx
