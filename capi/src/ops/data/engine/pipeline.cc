#include "ops/data/engine/pipeline.h"

#include <cfenv>
#include <memory>
#include <new>
#include <tuple>
#include <utility>

#include "core/background.h"
#include "formats/files/confinement.h"
#include "platform/process.h"
#include "platform/threads.h"
#include "runtime/cancellation.h"
#include "runtime/waiting.h"

namespace capstan::data {
namespace {

constexpr int kMostThreadsInCrew = 2048;

std::atomic<int> forks_survived = 0;
[[maybe_unused]] const bool counts_forks =
    CallAroundFork(nullptr, nullptr, [] { ++forks_survived; });

}  // namespace

// One thread.
struct Crew::Hand {
  static void* Run(void* self) {
    MarkBackgroundThread();
    NameThisThread("capstan-data");
    std::fesetenv(FE_DFL_ENV);
    std::unique_ptr<Hand>(static_cast<Hand*>(self))->Work();
    return nullptr;
  }

  void Work() {
    {
      const std::lock_guard lock(crew->mutex_);
      next = std::exchange(crew->hands_, this);
    }
    {
      const Frame frame{.cancellation = job};
      job->Work({frame, *context, *crew});
    }
    {
      const std::lock_guard lock(crew->mutex_);
      Hand** link = &crew->hands_;
      while (*link != this) link = &(*link)->next;
      *link = next;
    }
    // These may free the stages before this one, and much else, which the crew must wait for.
    job = nullptr;
    context = nullptr;
    const std::lock_guard lock(crew->mutex_);
    if (--crew->threads_ == 0) crew->all_left_.notify_all();
  }

  Ref<Crew> crew;
  Ref<Job> job;
  Ref<Context> context;
  Hand* next = nullptr;
};

bool Crew::Hire(Job& job) noexcept {
  // Another thread would not be confined.
  if (Confinement::IsActive() || threads_ >= kMostThreadsInCrew) return false;
  auto* const hand = new (std::nothrow) Hand{this, &job, &context_};
  if (hand == nullptr) return false;
  forks_at_hiring_ = forks_survived.load();
  ++threads_;
  if (start_ ? start_(Hand::Run, hand) : StartThread(Hand::Run, hand)) return true;
  --threads_;
  delete hand;
  return false;
}

void Crew::Dismiss() {
  dismissed_ = true;
  const std::lock_guard lock(mutex_);
  for (const Hand* hand = hands_; hand != nullptr; hand = hand->next) hand->job->Wake();
}

void Crew::AwaitThreads() {
  std::unique_lock lock(mutex_);
  all_left_.wait(lock, [&] { return threads_ == 0; });
}

bool Crew::IsLeftBehind() const { return threads_ > 0 && forks_at_hiring_ != forks_survived; }

void Crew::Check() const {
  if (dismissed_.load(std::memory_order_relaxed)) Fail(Code::kCancelled, "the iterator was closed");
}

// Lets one consumer in at a time.
class Pipeline::Turn {
 public:
  Turn(Pipeline& pipeline, const Frame& frame) : pipeline_(pipeline) {
    std::unique_lock lock(pipeline.mutex_);
    if (pipeline.consumer_ == std::this_thread::get_id()) {
      Fail(Code::kFailedPrecondition, "a dataset's function may not read its own iterator");
    }
    Await(pipeline.turn_is_free_, lock, frame,
          [&] { return pipeline.consumer_ == std::thread::id(); });
    pipeline.consumer_ = std::this_thread::get_id();
  }
  Turn(const Turn&) = delete;

  ~Turn() {
    {
      const std::lock_guard lock(pipeline_.mutex_);
      pipeline_.consumer_ = {};
      pipeline_.turn_is_free_.notify_one();
    }
    if (pipeline_.crew_->dismissed()) pipeline_.Close();
    MakePostponedHostCalls();
  }

 private:
  Pipeline& pipeline_;
};

Pipeline::Pipeline(const DatasetRef& dataset, Ref<Context> context, ThreadStarter start)
    : context_(std::move(context)),
      crew_(New<Crew>(*context_, std::move(start))),
      iterator_(dataset) {}

bool Pipeline::Next(const Frame& frame, Element& out) {
  if (crew_->IsLeftBehind()) {
    Fail(Code::kFailedPrecondition,
         "this iterator's threads stayed behind in a fork; make another");
  }
  const Frame inner{.cancellation = Either(frame.cancellation, crew_)};
  const Turn turn(*this, inner);
  return iterator_.Next({inner, *context_, *crew_}, out);
}

void Pipeline::Close() noexcept {
  if (crew_->IsLeftBehind()) {
    // Its stages may be locked for good, so they are never touched again.
    if (iterator_) std::ignore = new (std::nothrow) Iterator(std::move(iterator_));
    return;
  }
  crew_->Dismiss();
  {
    Iterator closed;  // Freed after the lock.
    const std::lock_guard lock(mutex_);
    if (consumer_ != std::thread::id()) return;
    closed = std::move(iterator_);
  }
  if (!IsBackgroundThread()) crew_->AwaitThreads();
  MakePostponedHostCalls();
}

void ForEach(const DatasetRef& dataset, const Frame& frame, Context& context,
             const std::function<void(const Pull&, Element&)>& visit) {
  // Nothing else can reach this crew, so even a background thread can wait for it.
  struct Shift {
    ~Shift() {
      crew->Dismiss();
      crew->AwaitThreads();
      MakePostponedHostCalls();
    }
    Ref<Crew> crew;
  };
  const Shift shift{New<Crew>(context)};
  const Frame inner{.cancellation = frame.cancellation};
  const Pull pull{inner, context, *shift.crew};
  Iterator iterator(dataset);
  for (Element element; iterator.Next(pull, element);) {
    visit(pull, element);
    MakePostponedHostCalls();
  }
}

}  // namespace capstan::data
