#pragma once

#include <array>
#include <cstdint>

#include "core/dtype.h"

// One fused pass of an optimizer over a variable and its slots.

namespace capstan::cpu {

// Each is the TensorFlow op ResourceApply<name>.
enum class UpdateRule : uint8_t {
  kGradientDescent,
  kMomentum,
  kKerasMomentum,
  kAdagrad,
  kAdadelta,
  kAdam,
  kRmsProp,
  kCenteredRmsProp,
  // These compare numbers, so they have no complex form.
  kAmsgrad,
  kAdaMax,
  // These are little used, and are built for one instruction set alone.
  kFtrl,
  kFtrlV2,
  kProximalGradientDescent,
  kProximalAdagrad,
  kAdagradDA,
  kAddSign,
  kPowerSign,
};

inline constexpr int kMaxUpdateScalars = 6;

struct Update {
  UpdateRule rule;
  // The rule's one bool attr: use_nesterov, update_slots or multiply_linear_by_lr.
  bool option = false;
  DType dtype = DType::kInvalid;    // float32, float64 or complex128.
  std::array<void*, 4> state = {};  // The variable, then its slots, in the op's order.
  const void* scalars = nullptr;    // kMaxUpdateScalars of them, the op's first and in its order.
};

// Updates `count` elements from `offset` on, given their gradients. The result does not depend on
// the number of threads.
void ApplyUpdate(const Update& update, int64_t offset, const void* gradients, int64_t count);

}  // namespace capstan::cpu
