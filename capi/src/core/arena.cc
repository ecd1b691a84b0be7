#include "core/arena.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "platform/memory.h"
#include "platform/pages.h"

namespace capstan {
namespace {

constexpr size_t IndexOf(Arena::State state) { return static_cast<size_t>(state); }

// A smaller arena would notice the unused rest of a huge page.
constexpr size_t kLeastBytesForHugePages = 4 * kHugePageBytes;

char* HugePageStart(char* address) {
  return address - reinterpret_cast<uintptr_t>(address) % kHugePageBytes;
}
char* HugePageEnd(char* address) { return HugePageStart(address + kHugePageBytes - 1); }

}  // namespace

Arena::~Arena() {
  for (const Region& region : regions_) Unmap(region.start, region.states.size() * kPage);
}

Arena::State* Arena::StatesOf(const Spans::value_type& span) {
  Region& region = *span.second.region;
  return region.states.data() + (span.first - region.start) / kPage;
}

Arena::FreeSpans::value_type Arena::KeyOf(const Spans::value_type& span) {
  return {span.second.pages, span.second.region->number, span.first};
}

void* Arena::Take(size_t bytes, bool may_grow) {
  const size_t pages = (bytes + kPage - 1) / kPage;
  auto best = free_.lower_bound({pages, 0, nullptr});
  if (best == free_.end()) {
    if (!may_grow || !AddRegion(pages)) return nullptr;
    best = std::prev(free_.end());
  }
  Spans::value_type& found = *spans_.find(std::get<char*>(*best));
  auto& [start, span] = found;

  const State* states = StatesOf(found);
  std::array<size_t, 4> taken = {};
  unsigned char any = 0;  // Usually all are recent, which this loop finds quickly.
  for (size_t i = 0; i < pages; ++i) any |= static_cast<unsigned char>(states[i]);
  if (any == IndexOf(State::kRecent)) {
    taken[IndexOf(State::kRecent)] = pages;
  } else {
    for (size_t i = 0; i < pages; ++i) ++taken[IndexOf(states[i])];
  }
  const bool grows = taken[IndexOf(State::kOffered)] + taken[IndexOf(State::kAbsent)] > 0;
  if (grows && !(may_grow && CommitPages(start, pages * kPage))) return nullptr;
  if (grows) GrowByHugePages(found, pages);

  if (span.pages > pages) AddFreeSpan(start + pages * kPage, *span.region, span.pages - pages);
  span.pages = pages;
  span.entry = free_.extract(best);
  for (size_t i = 0; i < taken.size(); ++i) pages_[i] -= taken[i];
  return start;
}

// They take a fraction of the time to fault in, and keep a model's weights within reach of the TLB.
void Arena::GrowByHugePages(const Spans::value_type& span, size_t taken_pages) {
  char* const start = span.first;
  char* const first = HugePageEnd(start);
  char* const end = std::min(HugePageEnd(start + taken_pages * kPage),
                             HugePageStart(start + span.second.pages * kPage));
  const size_t held_pages = mapped_pages_ - pages_[IndexOf(State::kAbsent)] + taken_pages;
  if (first >= end || held_pages * kPage < kLeastBytesForHugePages ||
      !PreferHugePages(first, end - first, true)) {
    return;
  }
  // The rest of the last one comes with it, and has to be given back if nothing takes it.
  State* const states = StatesOf(span);
  for (size_t i = taken_pages; start + i * kPage < end; ++i) {
    if (states[i] != State::kAbsent) continue;
    states[i] = State::kOffered;
    --pages_[IndexOf(State::kAbsent)];
    ++pages_[IndexOf(State::kOffered)];
  }
}

// Linux would otherwise fill the gap again, to make a huge page of what is around it.
void Arena::Release(const Region& region, char* start, size_t bytes) {
  char* const first = std::max(HugePageStart(start), region.start);
  char* const end =
      std::min(HugePageEnd(start + bytes), region.start + region.states.size() * kPage);
  PreferHugePages(first, end - first, false);
  ReleasePages(start, bytes);
}

bool Arena::AddRegion(size_t least_pages) {
  // Where address space is rationed, there may still be room for the block alone.
  for (const size_t pages : {std::max(least_pages, kRegionPages), least_pages}) {
    std::list<Region> added;
    Region& region =
        added.emplace_back(Region{nullptr, ++regions_made_, std::vector(pages, State::kAbsent)});
    region.start = static_cast<char*>(ReservePages(pages * kPage));
    if (region.start == nullptr) continue;
    try {
      AddFreeSpan(region.start, region, pages);
    } catch (...) {
      Unmap(region.start, pages * kPage);
      throw;
    }
    regions_.splice(regions_.end(), added);
    pages_[IndexOf(State::kAbsent)] += pages;
    mapped_pages_ += pages;
    return true;
  }
  return false;
}

void Arena::AddFreeSpan(char* start, Region& region, size_t pages) {
  const auto span = spans_.emplace(start, Span{&region, pages}).first;
  try {
    free_.insert(KeyOf(*span));
  } catch (...) {
    spans_.erase(span);
    throw;
  }
}

void Arena::Put(void* block) noexcept {
  auto span = spans_.find(static_cast<char*>(block));
  std::fill_n(StatesOf(*span), span->second.pages, State::kRecent);
  pages_[IndexOf(State::kRecent)] += span->second.pages;
  FreeSpans::node_type entry = std::exchange(span->second.entry, {});

  const auto joins = [&](Spans::iterator other) {
    return other->second.region == span->second.region && other->second.is_free();
  };
  if (const auto next = std::next(span); next != spans_.end() && joins(next)) {
    free_.erase(KeyOf(*next));
    span->second.pages += next->second.pages;
    spans_.erase(next);
  }
  if (span != spans_.begin() && joins(std::prev(span))) {
    const auto previous = std::prev(span);
    free_.erase(KeyOf(*previous));
    previous->second.pages += span->second.pages;
    spans_.erase(std::exchange(span, previous));
  }
  entry.value() = KeyOf(*span);
  free_.insert(std::move(entry));
}

size_t Arena::Demote(State from, State to, size_t most) noexcept {
  const size_t wanted = (std::min(most, bytes(from)) + kPage - 1) / kPage;
  size_t moved = 0;
  // Blocks are cut from the start of the smallest span that will do, so these are the least used.
  for (auto key = free_.rbegin(); key != free_.rend() && moved < wanted; ++key) {
    moved += DemoteIn(*spans_.find(std::get<char*>(*key)), from, to, wanted - moved);
  }
  pages_[IndexOf(from)] -= moved;
  pages_[IndexOf(to)] += moved;
  if (moved > 0 && to == State::kAbsent) UnmapAbsentRegions();
  return moved * kPage;
}

size_t Arena::DemoteIn(const Spans::value_type& span, State from, State to, size_t most_pages) {
  State* const states = StatesOf(span);
  size_t moved = 0;
  for (size_t first = span.second.pages; first > 0 && moved < most_pages;) {
    while (first > 0 && states[first - 1] != from) --first;
    const size_t end = first;
    for (; first > 0 && states[first - 1] == from && moved < most_pages; ++moved) {
      states[--first] = to;
    }
    if (first == end) continue;
    char* const start = span.first + first * kPage;
    if (to == State::kOffered) OfferPages(start, (end - first) * kPage);
    if (to == State::kAbsent) Release(*span.second.region, start, (end - first) * kPage);
  }
  return moved;
}

void Arena::UnmapAbsentRegions() {
  std::erase_if(regions_, [&](const Region& region) {
    const auto span = spans_.find(region.start);
    const size_t pages = region.states.size();
    if (!span->second.is_free() || span->second.pages < pages ||
        std::ranges::any_of(region.states, [](State state) { return state != State::kAbsent; })) {
      return false;
    }
    free_.erase(KeyOf(*span));
    spans_.erase(span);
    pages_[IndexOf(State::kAbsent)] -= pages;
    mapped_pages_ -= pages;
    Unmap(region.start, pages * kPage);
    return true;
  });
}

}  // namespace capstan
