#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/ref.h"

namespace capstan {

// Shared objects by name, safe on any thread.
class NamedObjects {
 public:
  // Null if there is none.
  Ref<Object> Find(std::string_view name) const;
  // Returns what the name refers to afterwards: the earlier object, if there was one.
  Ref<Object> Insert(std::string_view name, const Ref<Object>& object);
  // Returns what was removed, or null.
  Ref<Object> Remove(std::string_view name);
  std::vector<std::string> Names() const;
  void Clear();

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Ref<Object>, std::less<>> objects_;
};

// What a TFE_Context or a TF_Session keeps between calls. Tensors, tapes and variables do not
// depend on it, so it may be deleted before them.
class Context : public Object {
 public:
  // For the ops that gradient rules and the library itself run.
  static Context& Default();

  NamedObjects resources;  // Those with a shared name.
  NamedObjects caches;     // State of ops, such as seeded generators; see TFE_ContextClearCaches.
  int64_t timeout_ms = 0;  // For each call of a function. None unless it is positive.
};

}  // namespace capstan
