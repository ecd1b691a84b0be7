#include "runtime/setting.h"

#include <algorithm>

namespace capstan {
namespace {

thread_local Assumptions* collecting = nullptr;
std::atomic<uint64_t> generation = 0;

}  // namespace

uint64_t Setting::Get() const {
  const uint64_t value = value_;
  if (collecting != nullptr) collecting->seen_.try_emplace(this, Assumptions::Seen{this, value});
  return value;
}

void Setting::Set(uint64_t value) {
  if (value_.exchange(value) != value) ++generation;
}

uint64_t Setting::Generation() { return generation; }

Assumptions::Collector::Collector(Assumptions& into) : outer_(std::exchange(collecting, &into)) {}

Assumptions::Collector::~Collector() { collecting = outer_; }

bool Assumptions::Hold() const {
  return std::ranges::all_of(
      seen_, [](const auto& entry) { return entry.first->Peek() == entry.second.value; });
}

void Assumptions::PassOn() const {
  if (collecting != nullptr) collecting->seen_.insert(seen_.begin(), seen_.end());
}

}  // namespace capstan
