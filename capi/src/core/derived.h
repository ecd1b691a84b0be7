#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include "core/ref.h"
#include "core/shape.h"

namespace capstan {

// What has been computed from the memory of a weight, such as its packed panels. It is dropped
// before that memory is written, so nothing in it is ever stale. Safe on any thread.
class Derived {
 public:
  struct Key {
    const void* source;     // The first element that was read.
    std::string_view kind;  // A literal.
    Dims details = {};      // Whatever else the result depends on: sizes, strides, options.
    // The versions of the other weights that were read. A result with others is replaced.
    Dims versions = {};
  };
  using Maker = std::function<Ref<const Object>()>;

  Derived();

  // No other contents, of this memory or any other, have the same.
  int64_t version() const { return version_; }

  // `make` runs with no lock held. Its result must not refer to the weight, which would never die.
  Ref<const Object> Get(const Key& key, const Maker& make) { return Find(key, make, true); }
  // Null the first time. A weight that is stepped after each use then costs no time or memory.
  Ref<const Object> GetIfReused(const Key& key, const Maker& make) {
    return Find(key, make, false);
  }

  // Says that results may be asked for a part of the weight. A window that slides over it would
  // leave some at every place, so all are dropped once the parts cover it several times.
  void NotePart(const void* start, size_t bytes, size_t weight_bytes);

 private:
  // The least recently used result of a source gives way, so that no caller makes it grow forever.
  static constexpr int kMostPerSource = 8;
  static constexpr size_t kMostCoverings = 4;

  struct Entry {
    Key key;
    Ref<const Object> result;
    uint64_t last_use = 0;
  };

  Ref<const Object> Find(const Key& key, const Maker& make, bool makes_at_once);
  Entry& PlaceFor(const Key& key);

  const int64_t version_;
  std::mutex mutex_;
  std::multimap<const void*, Entry> entries_;
  uint64_t uses_ = 0;
  std::set<std::pair<const void*, size_t>> parts_;
  size_t bytes_of_parts_ = 0;
};

}  // namespace capstan
