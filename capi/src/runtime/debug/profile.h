#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "core/ref.h"

namespace capstan::debug {

// The time and memory of the ops that ran under it. Safe on any thread.
class Profile final : public Object {
 public:
  using Clock = std::chrono::steady_clock;
  // Later ones count in the rows only.
  static constexpr size_t kMostEvents = 200000;

  // One run of an op. Those of a call, a branch or a loop enclose others.
  struct Event {
    std::string_view op;
    std::string_view layer;
    bool is_backward = false;
    bool encloses = false;
    Clock::time_point start;
    std::chrono::nanoseconds duration{};
    std::chrono::nanoseconds own_time{};  // Less that of the events inside it.
    int64_t allocated_bytes = 0;          // For its results.
    int64_t live_bytes = 0;               // In the whole process, at its end.
    int thread = 0;
  };

  struct Row {
    void Add(const Row& other);

    std::string name;
    int64_t calls = 0;
    int64_t nanoseconds = 0;
    int64_t backward_nanoseconds = 0;  // A part of those.
    int64_t allocated_bytes = 0;
    int64_t peak_bytes = 0;
  };

  // The texts of its events last as long as the profile.
  struct Timeline {
    Clock::time_point start;
    std::vector<Event> events;  // In the order of their ends.
    int64_t left_out = 0;
  };

  // It copies the texts, and sets the thread.
  void Record(Event event);

  // The slowest first.
  std::vector<Row> ByOp() const;
  std::vector<Row> ByLayer() const;
  // Both tables. In each, the rows after the first `most_rows` are summed in one.
  std::string Tables(size_t most_rows) const;
  Timeline timeline() const;

 private:
  using Rows = std::map<std::string, Row, std::less<>>;

  std::vector<Row> Sorted(const Rows& rows) const;

  mutable std::mutex mutex_;
  Rows ops_;
  Rows layers_;
  std::map<std::thread::id, int> threads_;
  Timeline timeline_{Clock::now(), {}};
};

}  // namespace capstan::debug
