#include "ops/random/streams.h"

#include <mutex>
#include <random>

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

}  // namespace

void SetRandomSeed(uint64_t seed) { ProcessStream().Restart(cpu::ScrambleSeeds(seed, 0)); }

cpu::Philox RandomStreamPosition() { return ProcessStream().Reserve(0); }

void SetRandomStreamPosition(const cpu::Philox& position) { ProcessStream().Restart(position); }

cpu::Philox ReserveRandomBlocks(const KernelContext& c, uint64_t blocks) {
  const auto seed = static_cast<uint64_t>(c.attr<int64_t>("seed"));
  const auto seed2 = static_cast<uint64_t>(c.attr<int64_t>("seed2"));
  if (seed == 0 && seed2 == 0) return ProcessStream().Reserve(blocks);
  const Ref<Object> stream = c.context().caches.Insert(fmt::format("random/{}/{}", seed, seed2),
                                                       New<Stream>(cpu::Philox{seed, 0, seed2}));
  return static_cast<Stream&>(*stream).Reserve(blocks);
}

}  // namespace capstan
