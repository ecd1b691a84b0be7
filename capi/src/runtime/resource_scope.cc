#include "runtime/resource_scope.h"

namespace capstan {

bool ResourceScope::Own(Ref<ScopedResource> resource) {
  const std::lock_guard lock(mutex_);
  if (holds_ == 0) return false;
  // A long scope must not pile up resources that nobody can reach any more.
  if (resources_.size() >= next_sweep_) {
    std::erase_if(resources_, [](const Ref<ScopedResource>& held) { return held->IsUnique(); });
    next_sweep_ = 2 * resources_.size() + 16;
  }
  resources_.push_back(std::move(resource));
  return true;
}

ScopeHold::ScopeHold(const Ref<ResourceScope>& current) {
  if (current) {
    const std::lock_guard lock(current->mutex_);
    if (current->holds_ > 0) {
      ++current->holds_;
      scope_ = current;
    }
  }
  if (!scope_) scope_ = New<ResourceScope>();
}

ScopeHold::~ScopeHold() {
  if (!scope_) return;
  std::vector<Ref<ScopedResource>> ended;
  {
    const std::lock_guard lock(scope_->mutex_);
    if (--scope_->holds_ == 0) ended.swap(scope_->resources_);
  }
  for (const Ref<ScopedResource>& resource : ended) resource->EndScope();
}

}  // namespace capstan
