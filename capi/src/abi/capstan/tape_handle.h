#pragma once

#include <mutex>

#include "autodiff/tape.h"

struct TFE_Tape : capstan::Object {
  explicit TFE_Tape(capstan::Ref<capstan::Tape> recorder) : tape(std::move(recorder)) {}

  const capstan::Ref<capstan::Tape> tape;
  std::mutex mutex;
  capstan::Tensors last_gradients;  // For TFE_TapeGradientAt.
};
