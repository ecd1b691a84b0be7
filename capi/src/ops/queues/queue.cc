#include "ops/queues/queue.h"

#include <algorithm>

#include "runtime/waiting.h"

namespace capstan::data {
namespace {

bool IsMoreUrgent(const Element& a, const Element& b) {
  return *a[0].data<int64_t>() < *b[0].data<int64_t>();
}

}  // namespace

// A call's place in a line. It holds the lock, except while it waits.
class Queue::Place {
 public:
  Place(Queue& queue, Line& line)
      : queue_(queue), lock_(queue.mutex_), line_(line), entry_(line.insert(line.end(), this)) {}
  Place(const Place&) = delete;

  ~Place() {
    Relock();
    line_.erase(entry_);
    queue_.changed_.notify_all();
  }

  void Relock() {
    if (!lock_) lock_.lock();
  }

  // Until it is first, and is ready or the queue is closed.
  template <typename Ready>
  void Wait(const Frame& frame, const Ready& ready) {
    const auto may_go = [&] { return line_.front() == this && (queue_.is_closed_ || ready()); };
    if (may_go()) return;
    if (line_.front() == this) queue_.changed_.notify_all();  // Of what it has done so far.
    Await(queue_.changed_, lock_, frame, may_go);
  }

 private:
  Queue& queue_;
  std::unique_lock<std::mutex> lock_;
  Line& line_;
  const Line::iterator entry_;
};

Queue::Queue(Options options) : options_(std::move(options)) {
  if (options_.order == Order::kRandom)
    words_.emplace(StreamOfSeeds(options_.seed, options_.seed2));
}

void Queue::Push(Element element) {
  auto place = elements_.end();
  if (options_.order == Order::kPriority) {
    place = std::upper_bound(elements_.begin(), place, element, IsMoreUrgent);
  }
  elements_.insert(place, std::move(element));
}

Element Queue::Pop() {
  if (words_) std::swap(elements_[words_->Next() % elements_.size()], elements_.back());
  Element element = std::move(words_ ? elements_.back() : elements_.front());
  words_ ? elements_.pop_back() : elements_.pop_front();
  return element;
}

void Queue::PutBack(std::vector<Element>& taken) {
  for (; !taken.empty(); taken.pop_back()) {
    elements_.insert(words_ ? elements_.end() : elements_.begin(), std::move(taken.back()));
  }
}

void Queue::Enqueue(const Frame& frame, std::vector<Element> elements) {
  Place place(*this, enqueuers_);
  for (Element& element : elements) {
    place.Wait(frame, [&] { return std::ssize(elements_) < options_.capacity; });
    if (is_closed_) Fail(Code::kCancelled, "the queue is closed");
    Push(std::move(element));
  }
}

std::vector<Element> Queue::Dequeue(const Frame& frame, int64_t count, bool takes_fewer) {
  // Others take elements as they come, so that a batch may be larger than the capacity. That would
  // take them out of the order of priority.
  const int64_t needed = options_.order == Order::kPriority ? count : 1;
  std::vector<Element> taken;
  Place place(*this, dequeuers_);
  try {
    while (std::ssize(taken) < count) {
      place.Wait(frame, [&] {
        const int64_t spare = std::ssize(elements_) - options_.min_after_dequeue;
        return spare >= std::max<int64_t>(needed - std::ssize(taken), 1);
      });
      const int64_t held = std::ssize(elements_) + std::ssize(taken);
      if (is_closed_ && held < count) {
        if (!takes_fewer || held == 0) {
          Fail(Code::kOutOfRange,
               "the queue is closed and has insufficient elements (requested {}, current size {})",
               count, held);
        }
        PutBack(taken);
        count = held;
      }
      taken.push_back(Pop());
    }
  } catch (const Error&) {
    place.Relock();
    PutBack(taken);
    throw;
  }
  return taken;
}

void Queue::Close(const Frame& frame, bool cancels_enqueues) {
  Place place(*this, enqueuers_);
  if (!cancels_enqueues) {
    place.Wait(frame, [] { return true; });
    if (is_closed_) Fail(Code::kCancelled, "the queue is already closed");
  }
  is_closed_ = true;
}

int64_t Queue::size() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(elements_);
}

bool Queue::is_closed() const {
  const std::lock_guard lock(mutex_);
  return is_closed_;
}

void Queue::Destroy() {
  std::deque<Element> dropped;  // Freed after the lock.
  const Place place(*this, enqueuers_);
  is_closed_ = true;
  dropped.swap(elements_);
}

}  // namespace capstan::data
