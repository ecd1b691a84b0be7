#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "ops/data/engine/dataset.h"

namespace capstan::data {

// As StartThread, which is what none stands for. It must not throw.
using ThreadStarter = std::function<bool(void* (*run)(void*), void* argument)>;

// The threads of one pipeline. As a cancellation, it fails once the pipeline is closed.
class Crew final : public Cancellation {
 public:
  // What threads work on. As a cancellation, it fails once they are to stop.
  class Job : public Cancellation {
   public:
    virtual void Work(const Pull& pull) noexcept = 0;
    // Makes its idle threads see that the crew was dismissed.
    virtual void Wake() noexcept = 0;
  };

  explicit Crew(Context& context, ThreadStarter start = nullptr)
      : context_(context), start_(std::move(start)) {}

  // Starts a thread on the job. False if none can be had, or if it must not be.
  bool Hire(Job& job) noexcept;
  void Dismiss();
  bool dismissed() const { return dismissed_; }
  void AwaitThreads();
  // Whether this process is a fork of the one that has its threads.
  bool IsLeftBehind() const;

  void Check() const override;

 private:
  struct Hand;

  Context& context_;  // Whoever may hire keeps it alive.
  const ThreadStarter start_;
  std::atomic<bool> dismissed_ = false;
  std::atomic<int> threads_ = 0;
  std::atomic<int> forks_at_hiring_ = 0;
  std::mutex mutex_;
  std::condition_variable all_left_;
  Hand* hands_ = nullptr;  // A list of those that are at work.
};

// One pass over a dataset, for any number of consumers.
class Pipeline {
 public:
  // The dataset's functions run in `context`.
  Pipeline(const DatasetRef& dataset, Ref<Context> context, ThreadStarter start = nullptr);
  ~Pipeline() { Close(); }

  // False at the end. Of the frame, it heeds only the cancellation.
  bool Next(const Frame& frame, Element& out);
  // Stops the work, and fails the calls that wait and all later ones. It waits for the threads to
  // end, unless a consumer is inside and will do so, or this is a thread of some pipeline.
  void Close() noexcept;

 private:
  class Turn;

  const Ref<Context> context_;
  const Ref<Crew> crew_;
  std::mutex mutex_;
  std::condition_variable turn_is_free_;
  std::thread::id consumer_;
  Iterator iterator_;
};

// Calls `visit` on each element. No thread is left when this returns.
void ForEach(const DatasetRef& dataset, const Frame& frame, Context& context,
             const std::function<void(const Pull&, Element&)>& visit);

}  // namespace capstan::data
