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
  static auto* const stream = new Stream(UnpredictableStream());
  return *stream;
}

std::atomic<uint64_t> times_seeded = 0;
thread_local OwnRandomStream* own_stream = nullptr;

// What the random ops of one context keep between calls.
class SiteStates final : public Object {
 public:
  static Ref<SiteStates> Of(Context& context, std::string_view name) {
    Ref<Object> found = context.caches.Find(name);
    if (!found) found = context.caches.Insert(name, New<SiteStates>());
    return static_cast<SiteStates*>(found.get());
  }

  // All are forgotten when `epoch` changes.
  Ref<Object> Find(const DrawSite& site, std::string kernel, uint64_t epoch,
                   const std::function<Ref<Object>()>& make) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(epoch_, epoch) != epoch) {
      states_.clear();
      next_sweep_ = kFirstSweep;
    }
    if (states_.size() >= next_sweep_) ForgetDeletedNodes();
    Entry& entry =
        states_.try_emplace({site.path, std::move(kernel)}, Entry{site.owner}).first->second;
    if (!entry.state) entry.state = make();
    return entry.state;
  }

 private:
  static constexpr size_t kFirstSweep = 64;

  struct Entry {
    std::weak_ptr<const void> owner;
    Ref<Object> state = nullptr;
  };

  void ForgetDeletedNodes() {
    std::erase_if(states_, [](const auto& state) {
      return state.first.first != 0 && state.second.owner.expired();
    });
    next_sweep_ = std::max(kFirstSweep, 2 * states_.size());
  }

  std::mutex mutex_;
  uint64_t epoch_ = 0;
  std::map<std::pair<uint64_t, std::string>, Entry> states_;  // By path and kernel.
  size_t next_sweep_ = kFirstSweep;
};

// An eager op has no node. There TensorFlow keeps a kernel for each op type, dtypes and attrs.
std::string KernelName(const KernelContext& c) {
  std::string name = fmt::format("{} {} {}", c.op().name(), c.input(0).dtype(), c.output_dtype(0));
  for (int i = 0; i < std::ssize(c.op().def().attrs); ++i) {
    const AttrValue& value = c.op().attr_at(i);
    if (value.kind() == AttrKind::kInt) name += fmt::format(" {}", value.get<int64_t>());
    if (value.kind() == AttrKind::kBool) name += value.get<bool>() ? " true" : " false";
  }
  return name;
}

}  // namespace

cpu::Philox UnpredictableStream() {
  std::random_device entropy;
  std::uniform_int_distribution<uint64_t> any;
  return cpu::ScrambleSeeds(any(entropy), any(entropy));
}

void SetRandomSeed(uint64_t seed) {
  ProcessStream().Restart(cpu::ScrambleSeeds(seed, 0));
  ++times_seeded;
}

bool IsRandomSeedSet() { return times_seeded > 0; }

cpu::Philox RandomStreamPosition() { return ProcessStream().Reserve(0); }

void SetRandomStreamPosition(const cpu::Philox& position) { ProcessStream().Restart(position); }

OwnRandomStream::OwnRandomStream(const cpu::Philox& start)
    : next_(start), outer_(std::exchange(own_stream, this)) {}

OwnRandomStream::~OwnRandomStream() { own_stream = outer_; }

cpu::Philox ReserveRandomBlocks(const KernelContext& c, uint64_t blocks) {
  const auto seed = static_cast<uint64_t>(c.attr<int64_t>("seed"));
  const auto seed2 = static_cast<uint64_t>(c.attr<int64_t>("seed2"));
  if (seed == 0 && seed2 == 0) {
    if (own_stream == nullptr) return ProcessStream().Reserve(blocks);
    return std::exchange(own_stream->next_, own_stream->next_.Skipped(blocks));
  }
  if (own_stream != nullptr) {
    uint64_t& drawn = own_stream->seeded_blocks_[{RunningSiteOf(c.op()).path, KernelName(c)}];
    return cpu::Philox{seed, own_stream->next_.key, seed2}.Skipped(
        std::exchange(drawn, drawn + blocks));
  }
  const Ref<Object> stream =
      SiteStates::Of(c.context(), "seeded streams")
          ->Find(RunningSiteOf(c.op()), KernelName(c), times_seeded,
                 [&]() -> Ref<Object> { return New<Stream>(cpu::Philox{seed, 0, seed2}); });
  return static_cast<Stream*>(stream.get())->Reserve(blocks);
}

Ref<Object> StateOfRandomOp(const KernelContext& c, const std::function<Ref<Object>()>& make) {
  return SiteStates::Of(c.context(), "states of random ops")
      ->Find(RunningSiteOf(c.op()), KernelName(c), 0, make);
}

}  // namespace capstan
