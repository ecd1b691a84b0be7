#include "runtime/strays.h"

#include <algorithm>
#include <array>
#include <bit>
#include <mutex>

#include "runtime/variable.h"

namespace capstan {
namespace {

constexpr int kNumBits = 64;
constexpr uint64_t kTraceBit = uint64_t{1} << (kNumBits - 1);

// Who has each bit. Writers hold the mutex.
struct Watchers {
  uint64_t Tick() {
    const uint64_t now = clock.load(std::memory_order_relaxed) + 1;
    clock.store(now, std::memory_order_relaxed);
    return now;
  }

  void CountOpen(uint64_t bit, int change) {
    const uint64_t others = open_watchers.load(std::memory_order_relaxed) & ~bit;
    const bool is_open = (num_open[std::countr_zero(bit)] += change) > 0;
    open_watchers.store(is_open ? others | bit : others, std::memory_order_release);
  }

  // In rotation, so that a bit is seldom reused while old tensors still show it.
  uint64_t TakeBit(uint64_t now) {
    uint64_t choices = ~(held | kTraceBit);
    if (choices == 0) choices = ~(open_watchers.load(std::memory_order_relaxed) | kTraceBit);
    if (choices == 0) choices = ~kTraceBit;
    const int index = (next + std::countr_zero(std::rotr(choices, next))) % kNumBits;
    next = (index + 1) % kNumBits;
    if (num_holders[index]++ == 0) held_since[index].store(now, std::memory_order_relaxed);
    held |= uint64_t{1} << index;
    return uint64_t{1} << index;
  }

  void ReturnBit(uint64_t bit) {
    const int index = std::countr_zero(bit);
    if (--num_holders[index] > 0) return;
    held &= ~bit;
    held_since[index].store(0, std::memory_order_relaxed);
  }

  // Whether a tape that missed the origin is still there to ask about it.
  bool Matters(const Origin& origin) const {
    for (uint64_t bits = origin.tapes; bits != 0; bits &= bits - 1) {
      const uint64_t since = held_since[std::countr_zero(bits)].load(std::memory_order_relaxed);
      if (since != 0 && since <= origin.time) return true;
    }
    return false;
  }

  std::mutex mutex;
  std::atomic<uint64_t> clock = 0;
  std::array<std::atomic<uint64_t>, kNumBits> held_since = {};
  std::array<int, kNumBits> num_holders = {};
  std::array<int, kNumBits> num_open = {};
  uint64_t held = 0;
  int next = 0;
};

Watchers& TheWatchers() {
  static auto* const watchers = new Watchers;
  return *watchers;
}

// Both are in order. What no longer matters is dropped, so that a value which is carried from step
// to step does not gather origins for ever.
std::vector<Origin> Union(std::span<const Origin> a, std::span<const Origin> b) {
  const Watchers& watchers = TheWatchers();
  std::vector<Origin> all;
  all.reserve(a.size() + b.size());
  while (!a.empty() || !b.empty()) {
    std::span<const Origin>& first = b.empty() || (!a.empty() && a[0].id <= b[0].id) ? a : b;
    const Origin origin = first[0];
    first = first.subspan(1);
    if (!watchers.Matters(origin)) continue;
    if (all.empty() || all.back().id != origin.id) {
      all.push_back(origin);
    } else {
      all.back().tapes |= origin.tapes;
      all.back().time = std::max(all.back().time, origin.time);
      all.back().is_trainable_variable |= origin.is_trainable_variable;
    }
  }
  return all;
}

// The inputs that the absent tapes would have followed.
std::vector<Origin> OriginsAmong(TensorSpan inputs, uint64_t absent_tapes, uint64_t now) {
  std::vector<Origin> origins;
  for (const Tensor& input : inputs) {
    const auto* variable = input.dtype() == DType::kResource ? input.As<Variable>() : nullptr;
    // A variable has many handles, so the watchers of one say little.
    const uint64_t tapes = variable != nullptr ? absent_tapes : input.watchers() & absent_tapes;
    if (tapes == 0) continue;
    origins.push_back({input.id(), tapes, now, variable != nullptr && variable->trainable()});
  }
  std::ranges::sort(origins, {}, &Origin::id);
  return origins;
}

// For an output that a gradient can pass. Most ops only hand on the note of one input.
Ref<const Strays> Combine(TensorSpan inputs, std::vector<Origin> origins, uint64_t state_time) {
  const Strays* first = nullptr;
  for (const Tensor& input : inputs) {
    const Strays* strays = StraysOf(input);
    if (strays == nullptr || strays == first || strays->origins().empty()) continue;
    if (first == nullptr) {
      first = strays;
    } else {
      origins = Union(origins, strays->origins());
    }
  }
  if (first != nullptr) {
    if (origins.empty() && state_time <= first->state_time()) return first;
    origins = Union(origins, first->origins());
  }
  if (origins.empty() && state_time == 0) return nullptr;
  return New<Strays>(std::move(origins), state_time);
}

uint64_t StateTime(const Op& op, TensorSpan inputs, uint64_t now) {
  if (op.def().stateful) return now;
  uint64_t latest = 0;
  for (const Tensor& input : inputs) {
    if (const Strays* strays = StraysOf(input)) latest = std::max(latest, strays->state_time());
  }
  return latest;
}

}  // namespace

uint64_t TapeWatch::Start() {
  if (running_) return bit_;
  Watchers& watchers = TheWatchers();
  const std::lock_guard lock(watchers.mutex);
  const uint64_t now = watchers.Tick();
  if (!holds_bit_) {
    bit_ = watchers.TakeBit(now);
    started_ = now;
  }
  running_ = holds_bit_ = true;
  watchers.CountOpen(bit_, 1);
  return bit_;
}

void TapeWatch::Stop() {
  if (!std::exchange(running_, false)) return;
  Watchers& watchers = TheWatchers();
  const std::lock_guard lock(watchers.mutex);
  stopped_ = watchers.Tick();
  watchers.CountOpen(bit_, -1);
}

void TapeWatch::Release() {
  Stop();
  if (!std::exchange(holds_bit_, false)) return;
  Watchers& watchers = TheWatchers();
  const std::lock_guard lock(watchers.mutex);
  watchers.ReturnBit(bit_);
}

TraceWatch::TraceWatch() {
  Watchers& watchers = TheWatchers();
  const std::lock_guard lock(watchers.mutex);
  started_ = watchers.Tick();
  watchers.CountOpen(kTraceBit, 1);
}

TraceWatch::~TraceWatch() {
  Watchers& watchers = TheWatchers();
  const std::lock_guard lock(watchers.mutex);
  watchers.CountOpen(kTraceBit, -1);
}

void TraceWatch::CheckCapture(const Tensor& tensor) const {
  const Strays* strays = StraysOf(tensor);
  if (strays == nullptr || strays->state_time() < started_) return;
  Fail(Code::kFailedPrecondition,
       "a {} would become a constant of this trace, but it comes from a variable or a random op "
       "that ran outside the trace while that was open, as on another thread. Carry the trace to "
       "that work with {}; or, if a constant is meant, compute it before the trace",
       tensor, kHowToCarry);
}

void NoteStrays(uint64_t absent, const Op& op, TensorSpan inputs, Tensors& outputs) {
  if (outputs.empty()) return;
  const uint64_t now = TheWatchers().clock.load(std::memory_order_relaxed);
  const uint64_t state_time = (absent & kTraceBit) != 0 ? StateTime(op, inputs, now) : 0;
  Ref<const Strays> with_gradient;
  if (op.gradient_override() != nullptr ||
      op.def().gradient_state != GradientState::kNotDifferentiable) {
    with_gradient = Combine(inputs, OriginsAmong(inputs, absent & ~kTraceBit, now), state_time);
  }
  for (Tensor& output : outputs) {
    // A function that a tape recorded has noted its own ops, which is more exact.
    if (output.dtype() == DType::kResource) continue;
    if (op.def().records_itself && output.note() != nullptr) continue;
    if (with_gradient && kDifferentiable.Contains(output.dtype())) {
      output = std::move(output).WithNote(with_gradient);
    } else if (state_time != 0) {
      output = std::move(output).WithNote(New<Strays>(std::vector<Origin>(), state_time));
    }
  }
}

}  // namespace capstan
