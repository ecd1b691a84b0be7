#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <tuple>
#include <vector>

namespace capstan {

// Large blocks, cut from regions of address space. Free neighbours join, so memory that one size
// has freed serves any other, and a model holds little more than it ever uses at once.
// It has no lock of its own.
class Arena {
 public:
  // What has become of a free page.
  enum class State : uint8_t {
    kRecent,
    kStale,    // Unused since the last sweep.
    kOffered,  // The system may take it, or it is the unused rest of a huge page.
    kAbsent,
  };

  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  size_t bytes(State state) const { return pages_[static_cast<size_t>(state)] * kPage; }

  // Null if the block would need memory from the system.
  void* TakeIfResident(size_t bytes) { return Take(bytes, false); }
  // Null if the system has none.
  void* Take(size_t bytes) { return Take(bytes, true); }
  void Put(void* block) noexcept;
  // Moves up to `most` bytes to a later state, and returns how many.
  size_t Demote(State from, State to, size_t most = SIZE_MAX) noexcept;

 private:
  // The system's own may be larger.
  static constexpr size_t kPage = 4096;
  static constexpr size_t kRegionPages = (size_t{256} << 20) / kPage;

  struct Region {
    char* start;
    uint64_t number;
    std::vector<State> states;  // Of each page. They mean nothing while it is in a block.
  };
  // Pages, the region's number and the address. Among equal spans, an older region's is used first.
  using FreeSpans = std::set<std::tuple<size_t, uint64_t, char*>>;
  // A block, or the free pages between two.
  struct Span {
    Region* region;
    size_t pages;
    // A block keeps its entry of `free_` here, so that freeing it allocates nothing.
    FreeSpans::node_type entry = {};

    bool is_free() const { return entry.empty(); }
  };
  using Spans = std::map<char*, Span>;

  static State* StatesOf(const Spans::value_type& span);
  static FreeSpans::value_type KeyOf(const Spans::value_type& span);
  static void Release(const Region& region, char* start, size_t bytes);

  void* Take(size_t bytes, bool may_grow);
  void GrowByHugePages(const Spans::value_type& span, size_t taken_pages);
  bool AddRegion(size_t least_pages);
  void AddFreeSpan(char* start, Region& region, size_t pages);
  size_t DemoteIn(const Spans::value_type& span, State from, State to, size_t most_pages);
  void UnmapAbsentRegions();

  std::list<Region> regions_;
  uint64_t regions_made_ = 0;
  size_t mapped_pages_ = 0;
  Spans spans_;
  FreeSpans free_;
  std::array<size_t, 4> pages_ = {};  // That are free, by state.
};

}  // namespace capstan
