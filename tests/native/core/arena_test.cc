#include "core/arena.h"

#include <algorithm>
#include <random>
#include <span>
#include <vector>

#include "platform/pages.h"
#include "support/catch.h"

namespace capstan::testing {
namespace {

using PageState = Arena::State;
constexpr size_t kBlockBytes = 64 << 10;

}  // namespace

TEST_CASE("an arena's free neighbours join, and serve a larger block") {
  Arena arena;
  CHECK(arena.TakeIfResident(kBlockBytes) == nullptr);
  void* blocks[] = {arena.Take(kBlockBytes), arena.Take(kBlockBytes), arena.Take(kBlockBytes)};
  arena.Put(blocks[0]);
  arena.Put(blocks[2]);
  CHECK(arena.TakeIfResident(2 * kBlockBytes) == nullptr);
  arena.Put(blocks[1]);
  CHECK(arena.bytes(PageState::kRecent) == 3 * kBlockBytes);
  CHECK(arena.TakeIfResident(3 * kBlockBytes) == blocks[0]);
  CHECK(arena.bytes(PageState::kRecent) == 0);
}

TEST_CASE("a large arena can give back the rest of the huge page that a block ends in") {
  Arena arena;
  constexpr size_t kBytes = (9 << 20) + kBlockBytes;
  const std::span block(static_cast<char*>(arena.Take(kBytes)), kBytes);
  std::ranges::fill(block, 1);
  const size_t rest = arena.bytes(PageState::kOffered);
  CHECK(rest < kHugePageBytes);
  if (rest > 0)
    CHECK((reinterpret_cast<uintptr_t>(block.data()) + kBytes + rest) % kHugePageBytes == 0);
  CHECK(arena.Demote(PageState::kOffered, PageState::kAbsent) == rest);
  CHECK(std::ranges::count(block, 1) == kBytes);
  arena.Put(block.data());
  CHECK(arena.Demote(PageState::kRecent, PageState::kAbsent) == kBytes);
  CHECK(arena.bytes(PageState::kAbsent) == 0);
}

TEST_CASE("an arena gives up free pages without touching its blocks, and at last its regions") {
  Arena arena;
  std::mt19937 random;
  std::vector<std::span<char>> blocks(24);
  for (int step = 0; step < 600; ++step) {
    const size_t i = random() % blocks.size();
    if (!blocks[i].empty()) {
      REQUIRE(
          std::ranges::all_of(blocks[i], [&](char c) { return c == static_cast<char>(i + 1); }));
      arena.Put(blocks[i].data());
    }
    const size_t bytes = 1 + random() % kBlockBytes;
    blocks[i] = {static_cast<char*>(arena.Take(bytes)), bytes};
    std::ranges::fill(blocks[i], static_cast<char>(i + 1));
    const auto from = static_cast<int>(random() % 3);
    arena.Demote(static_cast<PageState>(from),
                 static_cast<PageState>(from + 1 + random() % (3 - from)), random() % kBlockBytes);
  }
  for (const std::span<char> block : blocks) arena.Put(block.data());
  for (const PageState from : {PageState::kRecent, PageState::kStale, PageState::kOffered}) {
    const size_t before = arena.bytes(from);
    CHECK(arena.Demote(from, PageState::kAbsent) == before);
  }
  CHECK(arena.bytes(PageState::kAbsent) == 0);
}

}  // namespace capstan::testing
