#pragma once

#include <mutex>
#include <vector>

#include "core/tensor.h"

namespace capstan {

// A resource whose contents last only until the scope that made it ends.
class ScopedResource : public HandleTarget {
 public:
  // Frees the contents; later use is an error. Any thread may call it.
  virtual void EndScope() noexcept = 0;
};

// A span of work that owns TensorArrays and Stacks. It ends when its last hold is released.
class ResourceScope : public Object {
 public:
  // False if the scope has ended: the resource then lives as long as its handles.
  bool Own(Ref<ScopedResource> resource);

 private:
  friend class ScopeHold;

  std::mutex mutex_;
  int holds_ = 1;
  std::vector<Ref<ScopedResource>> resources_;
  size_t next_sweep_ = 16;
};

// Keeps a scope open. Scopes nest by sharing: a hold joins `current` if that is still open.
class ScopeHold {
 public:
  ScopeHold() = default;
  explicit ScopeHold(const Ref<ResourceScope>& current);
  ScopeHold(ScopeHold&& other) noexcept = default;
  ScopeHold& operator=(ScopeHold other) noexcept {
    std::swap(scope_, other.scope_);
    return *this;
  }
  ~ScopeHold();

  const Ref<ResourceScope>& scope() const { return scope_; }

 private:
  Ref<ResourceScope> scope_;
};

}  // namespace capstan
