#pragma once

#include "abi/boundary.h"
#include "abi/frames.h"

// What the shims for optimizers, layers, losses and random tensors share.

namespace capstan::abi {

// The C++ twin of a C enum whose values run from 0 to `last`.
template <typename Enum>
Enum RequireEnum(int value, Enum last, const char* name) {
  Check(value >= 0 && value <= static_cast<int>(last), "{} is not a valid {}", value, name);
  return static_cast<Enum>(value);
}

inline std::string_view TextOrEmpty(const char* text) { return text != nullptr ? text : ""; }

// Runs `body` under `frame`, and gives the tensor that it returns as a Capstan_Result.
template <typename Body>
uintptr_t TensorResult(const Capstan_Frame* frame, const Body& body) noexcept {
  return GuardResult([&] {
    const FrameScope scope(FrameOf(frame));
    return ToHandle(body());
  });
}

}  // namespace capstan::abi
