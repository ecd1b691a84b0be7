#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <optional>

#include "ops/data/engine/dataset.h"
#include "ops/data/engine/seeds.h"
#include "ops/state/named_resource.h"

namespace capstan::data {

// A bounded queue of elements. Calls that wait are served in the order that they came, and a call
// that is stopped or fails loses no element.
class Queue final : public NamedResource {
 public:
  static constexpr std::string_view kKind = "queue";

  enum class Order : uint8_t { kFifo, kPaddingFifo, kPriority, kRandom };
  struct Options {
    bool operator==(const Options&) const = default;

    Order order = Order::kFifo;
    ElementSpec spec;  // With kPriority, component 0 is the priority, and the lowest goes first.
    bool has_shapes = false;
    int64_t capacity = INT64_MAX;
    int64_t min_after_dequeue = 0;
    int64_t seed = 0;
    int64_t seed2 = 0;
  };

  explicit Queue(Options options);

  const Options& options() const { return options_; }
  // Waits for room for each in turn. Fails with kCancelled if the queue is closed.
  void Enqueue(const Frame& frame, std::vector<Element> elements);
  // Waits for `count` elements. Fails with kOutOfRange if the queue is closed and has too few,
  // which with `takes_fewer` means none.
  std::vector<Element> Dequeue(const Frame& frame, int64_t count, bool takes_fewer = false);
  // It comes after the enqueues that are waiting, unless it cancels them.
  void Close(const Frame& frame, bool cancels_enqueues);
  int64_t size() const;
  bool is_closed() const;
  void Destroy() override;

 private:
  class Place;
  using Line = std::list<const Place*>;

  void Push(Element element);
  Element Pop();
  void PutBack(std::vector<Element>& taken);

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Element> elements_;
  std::optional<RandomWords> words_;
  Line enqueuers_;
  Line dequeuers_;
  bool is_closed_ = false;
};

// Adds an op on queues or readers in both versions. In the signature, $H is the type of a handle.
// The first version takes references, and a session runs the second in its place. That one
// ends with `later_attrs`.
void AddHandleOps(OpTable& ops, std::string_view name, const std::string& signature,
                  const ShapeRule& rule, const KernelFn& kernel, std::string_view later_attrs = "");

}  // namespace capstan::data
