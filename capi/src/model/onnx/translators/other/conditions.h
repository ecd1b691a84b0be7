#pragma once

#include "runtime/call.h"

namespace capstan::onnx {

// Fails with `message` unless the bool scalar is true: now, or when the trace runs.
inline void RequireTrue(const Tensor& condition, std::string_view message) {
  CallAll<"Assert">({condition, Literal(Tensor::OfString(message))});
}

}  // namespace capstan::onnx
