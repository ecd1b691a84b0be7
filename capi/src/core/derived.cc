#include "core/derived.h"

#include "core/allocator.h"

namespace capstan {
namespace {

bool IsSameThing(const Derived::Key& a, const Derived::Key& b) {
  return a.kind == b.kind && a.details == b.details;
}

}  // namespace

Derived::Derived() : version_(static_cast<int64_t>(NewId())) {}

void Derived::NotePart(const void* start, size_t bytes, size_t weight_bytes) {
  std::multimap<const void*, Entry> dropped;  // Freed after the lock.
  const std::lock_guard lock(mutex_);
  if (parts_.contains({start, bytes})) return;
  if (bytes_of_parts_ + bytes > kMostCoverings * weight_bytes) {
    std::swap(dropped, entries_);
    parts_.clear();
    bytes_of_parts_ = 0;
  }
  parts_.emplace(start, bytes);
  bytes_of_parts_ += bytes;
}

Derived::Entry& Derived::PlaceFor(const Key& key) {
  Entry* oldest = nullptr;
  int count = 0;
  for (auto [at, end] = entries_.equal_range(key.source); at != end; ++at, ++count) {
    Entry& entry = at->second;
    if (IsSameThing(entry.key, key)) return entry;
    if (oldest == nullptr || entry.last_use < oldest->last_use) oldest = &entry;
  }
  return count >= kMostPerSource ? *oldest : entries_.emplace(key.source, Entry())->second;
}

Ref<const Object> Derived::Find(const Key& key, const Maker& make, bool makes_at_once) {
  const auto holds_key = [&](const Entry& entry) {
    return IsSameThing(entry.key, key) && entry.key.versions == key.versions;
  };
  {
    Ref<const Object> replaced;
    const std::lock_guard lock(mutex_);
    Entry& entry = PlaceFor(key);
    entry.last_use = ++uses_;
    if (!holds_key(entry)) {
      entry.key = key;
      std::swap(entry.result, replaced);
      if (!makes_at_once) return nullptr;
    } else if (entry.result) {
      return entry.result;
    }
  }
  Ref<const Object> made = make();
  const std::lock_guard lock(mutex_);
  Entry& entry = PlaceFor(key);
  if (!holds_key(entry)) return made;
  if (!entry.result) entry.result = made;
  return entry.result;
}

}  // namespace capstan
