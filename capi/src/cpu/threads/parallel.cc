#include "cpu/threads/parallel.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <utility>

#include "core/allocator.h"
#include "core/error.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "cpu/threads/worker.h"
#include "platform/process.h"
#include "platform/threads.h"

namespace capstan::cpu {
namespace {

constexpr int kMaxThreads = 1024;
// A thread's share is cut into chunks of at least this many cycles, for others to take over.
constexpr double kChunkWork = 1 << 17;
constexpr double kMaxChunksPerShare = 8;

std::atomic<int> chosen_thread_count = 0;
thread_local bool is_in_parallel = false;

// One ParallelFor. Each thread begins with its own share, so that the same core meets the same
// data from one op to the next, and then takes the chunks that the others have not reached.
class Job {
 public:
  Job(int64_t count, double work, int threads, const void* body, RangeFn run)
      : count_(count),
        threads_(threads),
        chunks_per_share_(std::min(
            count / threads,
            static_cast<int64_t>(std::clamp(work / threads / kChunkWork, 1., kMaxChunksPerShare)))),
        body_(body),
        run_(run),
        shares_(threads) {
    for (int i = 0; i < threads; ++i) new (&shares_[i]) Share;
  }

  void Work(int seat) noexcept {
    const FactorRounding rounding(may_round_factors_);
    is_in_parallel = true;
    try {
      for (int i = 0; i < threads_; ++i) Drain((seat + i) % threads_);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
    is_in_parallel = false;
  }

  void RethrowFailure() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> taken = 0;
  };

  int64_t StartOf(int64_t chunk) const {
    const int64_t chunks = threads_ * chunks_per_share_;
    return count_ / chunks * chunk + count_ % chunks * chunk / chunks;
  }

  void Drain(int share) {
    std::atomic<int64_t>& taken = shares_[share].taken;
    while (taken.load(std::memory_order_relaxed) < chunks_per_share_) {
      const int64_t next = taken.fetch_add(1, std::memory_order_relaxed);
      if (next >= chunks_per_share_) return;
      const int64_t chunk = share * chunks_per_share_ + next;
      run_(body_, StartOf(chunk), StartOf(chunk + 1));
    }
  }

  int64_t count_;
  int threads_;
  int64_t chunks_per_share_;
  const void* body_;
  RangeFn run_;
  bool may_round_factors_ = MayRoundFactors();
  Scratch<Share> shares_;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
};

// The workers, which start when they are first wanted. It holds no lock that a fork could copy.
class Pool {
 public:
  // Counts the calling thread as busy, and holds as many workers as there are cores to spare.
  class Team {
   public:
    Team(Pool& pool, int wanted) : pool_(pool) {
      const int threads = ThreadCount();
      const int spare = threads - 1 - pool.busy_.fetch_add(1, std::memory_order_relaxed);
      wanted = std::min(wanted, spare);
      for (int i = 0; i < threads - 1 && size_ < wanted; ++i) {
        Worker* const worker = pool.WorkerAt(i);
        if (worker == nullptr) break;
        if (worker->TryHire()) helpers_[size_++] = worker;
      }
      if (size_ > 0) pool.busy_.fetch_add(size_, std::memory_order_relaxed);
    }
    Team(const Team&) = delete;
    Team& operator=(const Team&) = delete;
    ~Team() {
      Dismiss();
      pool_.busy_.fetch_sub(1, std::memory_order_relaxed);
    }

    int size() const { return size_; }

    void Run(Job& job) {
      const Worker::Task task = [](void* erased, int seat) noexcept {
        static_cast<Job*>(erased)->Work(seat);
      };
      for (int i = 0; i < size_; ++i) helpers_[i]->Offer(task, &job, i + 1);
      job.Work(0);
      Dismiss();
      job.RethrowFailure();
    }

   private:
    void Dismiss() {
      for (int i = 0; i < size_; ++i) helpers_[i]->Dismiss();
      if (size_ > 0) pool_.busy_.fetch_sub(std::exchange(size_, 0), std::memory_order_relaxed);
    }

    Pool& pool_;
    int size_ = 0;
    std::array<Worker*, kMaxThreads> helpers_;
  };

  // A forked child has none of its parent's threads.
  void Forget() {
    for (std::atomic<Worker*>& worker : workers_) worker = nullptr;
    busy_ = 0;
    is_starting_.clear();
  }

 private:
  using Clock = std::chrono::steady_clock;

  Worker* WorkerAt(int index) {
    if (Worker* const worker = workers_[index].load(std::memory_order_acquire)) return worker;
    if (is_starting_.test_and_set()) return nullptr;
    if (workers_[index] == nullptr && Clock::now() >= next_attempt_) {
      workers_[index] = Worker::Start();
      if (workers_[index] == nullptr) next_attempt_ = Clock::now() + std::chrono::seconds(1);
    }
    is_starting_.clear();
    return workers_[index];
  }

  alignas(kFalseSharingBytes) std::atomic<int> busy_ = 0;
  alignas(kFalseSharingBytes) std::array<std::atomic<Worker*>, kMaxThreads> workers_ = {};
  std::atomic_flag is_starting_;
  Clock::time_point next_attempt_;
};

constinit Pool pool;
[[maybe_unused]] const bool fork_handler = CallAroundFork(nullptr, nullptr, [] { pool.Forget(); });

// Keeps a body that runs alone from asking for threads again.
class Alone {
 public:
  Alone() { is_in_parallel = true; }
  Alone(const Alone&) = delete;
  Alone& operator=(const Alone&) = delete;
  ~Alone() { is_in_parallel = false; }
};

}  // namespace

void SetThreadCount(int count) {
  Check(count >= 0 && count <= kMaxThreads, "the thread count must be from 0 to {}, got {}",
        kMaxThreads, count);
  chosen_thread_count = count;
}

int ThreadCount() {
  static const int cores = std::min(UsableCores(), kMaxThreads);
  const int chosen = chosen_thread_count.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : cores;
}

int ThreadsAvailable() { return is_in_parallel ? 1 : ThreadCount(); }

void RunInParallel(int64_t count, double work, const void* body, RangeFn run) {
  const int available = ThreadsAvailable();
  if (available == 1) return run(body, 0, count);
  const double worthwhile = std::min(static_cast<double>(count), 2 * work / kParallelThreshold);
  Pool::Team team(pool, static_cast<int>(std::min<double>(available, worthwhile)) - 1);
  if (team.size() == 0) {
    const Alone alone;
    return run(body, 0, count);
  }
  Job job(count, work, team.size() + 1, body, run);
  team.Run(job);
}

}  // namespace capstan::cpu
