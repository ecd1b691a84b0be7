#include "ops/random/streams.h"

#include <atomic>
#include <map>
#include <mutex>
#include <random>

#include "graph/draw_site.h"
#include "runtime/context.h"

namespace capstan {
namespace {

class Stream final : public Object {
 public:
  explicit Stream(const cpu::Philox& start) : next_(start) {}

  cpu::Philox Reserve(uint64_t blocks) {
    const std::lock_guard lock(mutex_);
    return std::exchange(next_, next_.Skipped(blocks));
  }
  void Restart(const cpu::Philox& start) {
    const std::lock_guard lock(mutex_);
    next_ = start;
  }

 private:
  std::mutex mutex_;
  cpu::Philox next_;
};

Stream& ProcessStream() {
  // Never destroyed: the host's threads may still draw while the process exits.
  static Stream* const stream = [] {
    std::random_device entropy;
    std::uniform_int_distribution<uint64_t> any;
    return new Stream(cpu::ScrambleSeeds(any(entropy), any(entropy)));
  }();
  return *stream;
}

std::atomic<uint64_t> times_seeded = 0;

// How far the seeded ops of one context have drawn.
class SeededStreams final : public Object {
 public:
  static Ref<SeededStreams> Of(Context& context) {
    constexpr std::string_view kName = "seeded streams";
    Ref<Object> found = context.caches.Find(kName);
    if (!found) found = context.caches.Insert(kName, New<SeededStreams>());
    return static_cast<SeededStreams*>(found.get());
  }

  cpu::Philox Reserve(const DrawSite& site, std::string kernel, const cpu::Philox& start,
                      uint64_t blocks) {
    const std::lock_guard lock(mutex_);
    if (const uint64_t now = times_seeded; std::exchange(times_seeded_, now) != now) {
      streams_.clear();
      next_sweep_ = kFirstSweep;
    }
    if (streams_.size() >= next_sweep_) ForgetDeletedNodes();
    cpu::Philox& next =
        streams_.try_emplace({site.path, std::move(kernel)}, Entry{site.owner, start})
            .first->second.next;
    return std::exchange(next, next.Skipped(blocks));
  }

 private:
  static constexpr size_t kFirstSweep = 64;

  struct Entry {
    std::weak_ptr<const void> owner;
    cpu::Philox next;
  };

  void ForgetDeletedNodes() {
    std::erase_if(streams_, [](const auto& stream) {
      return stream.first.first != 0 && stream.second.owner.expired();
    });
    next_sweep_ = std::max(kFirstSweep, 2 * streams_.size());
  }

  std::mutex mutex_;
  uint64_t times_seeded_ = 0;
  std::map<std::pair<uint64_t, std::string>, Entry> streams_;  // By path and kernel.
  size_t next_sweep_ = kFirstSweep;
};

// An eager op has no node. There TensorFlow keeps a stream for each op type, seeds and dtypes.
std::string KernelName(const KernelContext& c, uint64_t seed, uint64_t seed2) {
  return fmt::format("{} {} {} {} {}", c.op().name(), seed, seed2, c.input(0).dtype(),
                     c.output_dtype(0));
}

}  // namespace

void SetRandomSeed(uint64_t seed) {
  ProcessStream().Restart(cpu::ScrambleSeeds(seed, 0));
  ++times_seeded;
}

bool IsRandomSeedSet() { return times_seeded > 0; }

cpu::Philox RandomStreamPosition() { return ProcessStream().Reserve(0); }

void SetRandomStreamPosition(const cpu::Philox& position) { ProcessStream().Restart(position); }

cpu::Philox ReserveRandomBlocks(const KernelContext& c, uint64_t blocks) {
  const auto seed = static_cast<uint64_t>(c.attr<int64_t>("seed"));
  const auto seed2 = static_cast<uint64_t>(c.attr<int64_t>("seed2"));
  if (seed == 0 && seed2 == 0) return ProcessStream().Reserve(blocks);
  return SeededStreams::Of(c.context())
      ->Reserve(RunningSiteOf(c.op()), KernelName(c, seed, seed2), {seed, 0, seed2}, blocks);
}

}  // namespace capstan
