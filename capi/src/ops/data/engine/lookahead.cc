#include "ops/data/engine/lookahead.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "cpu/threads/parallel.h"
#include "ops/data/engine/pipeline.h"
#include "platform/memory.h"
#include "runtime/waiting.h"

namespace capstan::data {
namespace {

template <typename Body>
std::optional<Error> ErrorFrom(const Body& body) {
  try {
    body();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::exception&) {
    return Error(Code::kResourceExhausted, "out of memory");
  }
}

// The buffer between a stage's threads and its consumer. The threads take turns to read the input.
class Conveyor final : public Crew::Job {
 public:
  Conveyor(Iterator input, DatasetRef unopened, ElementFn function, const Lookahead& limits)
      : input_(std::move(input)),
        unopened_(std::move(unopened)),
        function_(std::move(function)),
        limits_(limits) {}

  void Begin(const Pull& pull) {
    if (crew_) return;
    crew_ = &pull.crew;
    const std::lock_guard lock(mutex_);
    CallWorker();
    is_threaded_ = workers_ > 0;
  }

  bool Next(const Pull& pull, Element& out) {
    Begin(pull);
    if (!is_threaded_) {
      if (Read(pull, out) && function_) out = input_.Apply(function_, pull, out);
      return !out.empty();
    }
    std::unique_lock lock(mutex_);
    Await(front_is_done_, lock, pull.frame,
          [&] { return is_broken_ || (!slots_.empty() && slots_[0].is_done); });
    if (is_broken_) throw std::bad_alloc();
    Slot slot = std::move(slots_.front());
    slots_.pop_front();
    bytes_ -= slot.bytes;
    CallWorker();
    lock.unlock();
    if (slot.error) throw Error(*slot.error);
    out = std::move(slot.element);
    return !out.empty();
  }

  void Stop() {
    stopped_ = true;
    Wake();
  }

  void Work(const Pull& pull) noexcept override {
    std::unique_lock lock(mutex_);
    while (true) {
      may_read_.wait(lock, [&] { return IsStopped() || has_ended_ || MayRead(); });
      if (IsStopped() || has_ended_) return;
      --idle_;
      try {
        Fill(pull, slots_.emplace_back(), lock);
      } catch (const std::bad_alloc&) {
        if (!lock) lock.lock();
        is_broken_ = has_ended_ = true;
      }
      ++idle_;
    }
  }

  void Wake() noexcept override {
    const std::lock_guard lock(mutex_);
    may_read_.notify_all();
  }

  void Check() const override {
    if (IsStopped()) Fail(Code::kCancelled, "the iterator was closed");
  }

 private:
  // With neither an element nor an error, it is the end.
  struct Slot {
    Element element;
    std::optional<Error> error;
    int64_t bytes = 0;
    bool is_done = false;
  };

  bool IsStopped() const { return stopped_ || crew_->dismissed(); }

  bool MayRead() const {
    return !is_reading_ && !has_ended_ && std::ssize(slots_) < limits_.elements &&
           bytes_ < limits_.bytes;
  }

  void CallWorker() {
    if (!MayRead()) return;
    if (idle_ > 0) {
      may_read_.notify_one();
    } else if (workers_ < limits_.threads && crew_->Hire(*this)) {
      ++workers_;
      ++idle_;
    }
  }

  bool Read(const Pull& pull, Element& out) {
    if (unopened_) input_ = Iterator(unopened_, unopened_->Open());
    unopened_ = nullptr;
    return input_.Next(pull, out);
  }

  void Transform(const Pull& pull, Element& element) const {
    const auto apply = [&] { element = function_(pull, element); };
    if (2 * limits_.threads <= cpu::ThreadCount() || limits_.threads == 1) return apply();
    // Our threads fill the cores. As a loop of one item, this counts as busy and hires no others.
    cpu::RunInParallel(1, 0, &apply, [](const void* body, int64_t, int64_t) {
      (*static_cast<decltype(&apply)>(body))();
    });
  }

  void Fill(const Pull& pull, Slot& slot, std::unique_lock<std::mutex>& lock) {
    is_reading_ = true;
    lock.unlock();
    slot.error = ErrorFrom([&] { Read(pull, slot.element); });
    const bool transforms = function_ && !slot.error && !slot.element.empty();
    if (transforms) {
      lock.lock();
      is_reading_ = false;
      CallWorker();
      lock.unlock();
      slot.error = ErrorFrom([&] { Transform(pull, slot.element); });
    }
    if (limits_.bytes != INT64_MAX) slot.bytes = BytesIn(slot.element);
    lock.lock();
    if (!transforms) is_reading_ = false;
    slot.is_done = true;
    bytes_ += slot.bytes;
    if (!slot.error && slot.element.empty()) {
      has_ended_ = true;
      may_read_.notify_all();
    }
    if (&slot == &slots_.front()) front_is_done_.notify_one();
  }

  Iterator input_;
  DatasetRef unopened_;
  const ElementFn function_;
  const Lookahead limits_;
  Ref<Crew> crew_;
  bool is_threaded_ = false;
  std::atomic<bool> stopped_ = false;

  std::mutex mutex_;
  std::condition_variable may_read_;
  std::condition_variable front_is_done_;
  std::deque<Slot> slots_;
  int64_t bytes_ = 0;
  int workers_ = 0;
  int idle_ = 0;
  bool is_reading_ = false;
  bool has_ended_ = false;
  bool is_broken_ = false;  // There was no memory even to hold an error.
};

// It never waits for its threads: the last of them frees the conveyor, and the stages before it.
class AheadStage final : public Stage {
 public:
  explicit AheadStage(Ref<Conveyor> conveyor) : conveyor_(std::move(conveyor)) {}
  ~AheadStage() override { conveyor_->Stop(); }

  bool Next(const Pull& pull, Element& out) override { return conveyor_->Next(pull, out); }
  void Begin(const Pull& pull) override { conveyor_->Begin(pull); }

 private:
  const Ref<Conveyor> conveyor_;
};

}  // namespace

int64_t Lookahead::AutomaticBytes() {
  return static_cast<int64_t>(std::min(size_t{128} << 20, MemoryShare() / 16));
}

Ref<Stage> WorkAhead(const DatasetRef& input, ElementFn function, const Lookahead& limits) {
  return New<AheadStage>(New<Conveyor>(Iterator(input), nullptr, std::move(function), limits));
}

Ref<Stage> OpenOnOwnThread(const DatasetRef& input) {
  return New<AheadStage>(New<Conveyor>(Iterator(), input, nullptr, Lookahead()));
}

}  // namespace capstan::data
