#pragma once

#include <atomic>
#include <cstdint>
#include <unordered_map>

#include "core/ref.h"

namespace capstan {

// A choice that host code reads while it is traced, such as whether a layer is frozen. The trace
// builds the value in, so it serves only for as long as the value holds.
class Setting final : public Object {
 public:
  explicit Setting(uint64_t value) : value_(value) {}

  // Counts as an assumption of whatever this thread is tracing.
  uint64_t Get() const;
  uint64_t Peek() const { return value_; }
  void Set(uint64_t value);

  // Grows whenever any setting changes.
  static uint64_t Generation();

 private:
  std::atomic<uint64_t> value_;
};

// The settings that one trace read, with the values that it saw first.
class Assumptions {
 public:
  // Gathers what this thread reads while it lives.
  class Collector {
   public:
    explicit Collector(Assumptions& into);
    Collector(const Collector&) = delete;
    Collector& operator=(const Collector&) = delete;
    ~Collector();

   private:
    Assumptions* outer_;
    uint64_t reads_elsewhere_;
  };

  // Whether every setting has the value that was seen.
  bool Hold() const;
  // Makes them assumptions of whatever this thread is tracing, as when that calls their trace.
  void PassOn() const;

 private:
  friend class Setting;

  struct Seen {
    Ref<const Setting> setting;
    uint64_t value;
  };

  std::unordered_map<const Setting*, Seen> seen_;
};

}  // namespace capstan
