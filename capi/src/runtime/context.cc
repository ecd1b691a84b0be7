#include "runtime/context.h"

namespace capstan {

Ref<Object> NamedObjects::Find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find(name);
  return found == objects_.end() ? nullptr : found->second;
}

Ref<Object> NamedObjects::Insert(std::string_view name, const Ref<Object>& object) {
  const std::lock_guard lock(mutex_);
  return objects_.try_emplace(std::string(name), object).first->second;
}

Ref<Object> NamedObjects::Remove(std::string_view name) {
  const std::lock_guard lock(mutex_);
  const auto found = objects_.find(name);
  return found == objects_.end() ? nullptr : std::move(objects_.extract(found).mapped());
}

std::vector<std::string> NamedObjects::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(objects_.size());
  for (const auto& [name, object] : objects_) names.push_back(name);
  return names;
}

void NamedObjects::Clear() {
  decltype(objects_) released;  // Freed after the lock: a destructor may call the host.
  const std::lock_guard lock(mutex_);
  released.swap(objects_);
}

Context& Context::Default() {
  static Context* const context = [] {
    auto* created = new Context;
    created->MakeImmortal();
    return created;
  }();
  return *context;
}

}  // namespace capstan
