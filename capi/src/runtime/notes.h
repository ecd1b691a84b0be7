#pragma once

#include <atomic>

#include "runtime/frame.h"

namespace capstan {

class Strays;

// Tells a tape when the last user of an op's output has let go of it.
class Lifetime final : public Object {
 public:
  bool HasEndedFor(uint64_t watcher) const {
    return ended_.load(std::memory_order_acquire) && (endless_for_ & watcher) == 0;
  }
  void MakeEndlessFor(uint64_t watchers) { endless_for_ |= watchers; }
  void End() { ended_.store(true, std::memory_order_release); }

 private:
  std::atomic<bool> ended_ = false;
  std::atomic<uint64_t> endless_for_ = 0;
};

// What the op entry attaches to an output. Most have none.
class Note : public Object {
 public:
  virtual const Strays* strays() const = 0;
  virtual Lifetime* lifetime() const = 0;
};

inline const Strays* StraysOf(const Tensor& tensor) {
  return tensor.note() != nullptr ? static_cast<const Note*>(tensor.note())->strays() : nullptr;
}

inline Lifetime* LifetimeOf(const Tensor& tensor) {
  return tensor.note() != nullptr ? static_cast<const Note*>(tensor.note())->lifetime() : nullptr;
}

// Gives each output a lifetime. It moves to a header of its own, so that a twin or a view can keep
// the data without prolonging that.
void FollowLifetimes(const Frame& frame, TensorSpan inputs, Tensors& outputs);

}  // namespace capstan
