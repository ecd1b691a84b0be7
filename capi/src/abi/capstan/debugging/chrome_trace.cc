#include "abi/capstan/debugging/chrome_trace.h"

#include <optional>

#include "abi/capstan/json.h"

namespace capstan::abi {
namespace {

using Event = debug::Profile::Event;

class ChromeTraceWriter {
 public:
  explicit ChromeTraceWriter(const debug::Profile::Timeline& timeline) : timeline_(timeline) {}

  std::string Write() {
    for (const Event& event : timeline_.events) {
      while (std::ssize(open_layers_) <= event.thread) AddThread();
      AddSpan(event.op, 2 * event.thread + 1, event,
              fmt::format(R"("layer":{},"allocated_bytes":{})", Json(std::string(event.layer)),
                          event.allocated_bytes));
      if (event.encloses) continue;
      Add("Memory", fmt::format(R"("ph":"C","ts":{:.3f},"args":{{"bytes_in_use":{}}})",
                                Microseconds(EndOf(event) - timeline_.start), event.live_bytes));
      JoinLayer(event);
    }
    for (const std::optional<Event>& layer : open_layers_) AddLayer(layer);
    return fmt::format("{{\"otherData\":{{\"ops_left_out\":{}}},\"traceEvents\":[{}\n]}}\n",
                       timeline_.left_out, events_);
  }

 private:
  static double Microseconds(std::chrono::nanoseconds time) { return time.count() / 1e3; }
  static debug::Profile::Clock::time_point EndOf(const Event& event) {
    return event.start + event.duration;
  }

  void Add(std::string_view name, std::string_view fields) {
    events_ += events_.empty() ? "\n" : ",\n";
    events_ += Named(std::string(name), fmt::format(R"(,"pid":1,{})", fields));
  }

  void AddSpan(std::string_view name, int track, const Event& event, std::string_view arguments) {
    Add(name, fmt::format(R"("ph":"X","tid":{},"cat":"{}","ts":{:.3f},"dur":{:.3f},"args":{{{}}})",
                          track, event.is_backward ? "backward" : "forward",
                          Microseconds(event.start - timeline_.start), Microseconds(event.duration),
                          arguments));
  }

  void AddThread() {
    const size_t thread = open_layers_.size();
    for (const int is_ops : {0, 1}) {
      Add("thread_name", fmt::format(R"("ph":"M","tid":{},"args":{{"name":"Thread {}: {}"}})",
                                     2 * thread + is_ops, thread, is_ops != 0 ? "ops" : "layers"));
    }
    open_layers_.emplace_back();
  }

  // The ops of one layer that follow each other make one span.
  void JoinLayer(const Event& event) {
    std::optional<Event>& open = open_layers_[event.thread];
    if (open && open->layer == event.layer && open->is_backward == event.is_backward) {
      open->duration = EndOf(event) - open->start;
    } else {
      AddLayer(std::exchange(open, event));
    }
  }

  void AddLayer(const std::optional<Event>& span) {
    if (span) AddSpan(span->layer, 2 * span->thread, *span, "");
  }

  const debug::Profile::Timeline& timeline_;
  std::vector<std::optional<Event>> open_layers_;  // By thread.
  std::string events_;
};

}  // namespace

std::string ChromeTrace(const debug::Profile::Timeline& timeline) {
  return ChromeTraceWriter(timeline).Write();
}

}  // namespace capstan::abi
