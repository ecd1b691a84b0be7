#include "runtime/setting.h"

#include <algorithm>

namespace capstan {
namespace {

thread_local Assumptions* collecting = nullptr;
std::atomic<uint64_t> generation = 0;
// While any thread traces, the others' reads are counted, since they may be working for it.
std::atomic<int> collectors = 0;
std::atomic<uint64_t> reads_elsewhere = 0;

// Stands for every setting at once. Its value is the generation.
const Setting* AllSettings() {
  static const Setting* const all = New<Setting>(0).Detach();
  return all;
}

uint64_t ValueNow(const Setting* setting) {
  return setting == AllSettings() ? generation.load() : setting->Peek();
}

// What a trace that sets a setting before it reads it has seen, until the trace ends.
constexpr uint64_t kOwnChoice = UINT64_MAX;

}  // namespace

uint64_t Setting::Get() const {
  const uint64_t value = value_;
  if (collectors.load(std::memory_order_relaxed) == 0) return value;
  if (collecting != nullptr) {
    collecting->seen_.try_emplace(this, Assumptions::Seen{this, value});
  } else {
    ++reads_elsewhere;
  }
  return value;
}

void Setting::Set(uint64_t value) {
  if (collecting != nullptr)
    collecting->seen_.try_emplace(this, Assumptions::Seen{this, kOwnChoice});
  if (value_.exchange(value) != value) ++generation;
}

uint64_t Setting::Generation() { return generation; }

Assumptions::Collector::Collector(Assumptions& into)
    : outer_(std::exchange(collecting, &into)), reads_elsewhere_(reads_elsewhere) {
  ++collectors;
}

Assumptions::Collector::~Collector() {
  --collectors;
  if (reads_elsewhere != reads_elsewhere_) {
    collecting->seen_.try_emplace(AllSettings(), Seen{AllSettings(), kOwnChoice});
  }
  for (auto& [setting, seen] : collecting->seen_) {
    if (seen.value == kOwnChoice) seen.value = ValueNow(setting);
  }
  collecting = outer_;
}

bool Assumptions::Hold() const {
  return std::ranges::all_of(
      seen_, [](const auto& entry) { return ValueNow(entry.first) == entry.second.value; });
}

void Assumptions::PassOn() const {
  if (collecting != nullptr) collecting->seen_.insert(seen_.begin(), seen_.end());
}

}  // namespace capstan
