#include <chrono>
#include <cstring>
#include <latch>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/allocator.h"
#include "platform/memory.h"
#include "support/catch.h"
#include "support/system.h"

// The sanitizers' builds have no pool.
#ifndef CAPSTAN_SANITIZE

namespace capstan::testing {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

// Holds `count` blocks at once, and frees them. False if two of them overlapped.
bool Use(size_t count, size_t bytes) {
  std::vector<char*> blocks(count);
  for (size_t i = 0; i < count; ++i) {
    blocks[i] = static_cast<char*>(AllocateBlock(bytes));
    std::memset(blocks[i], static_cast<char>(i), bytes);
  }
  bool is_intact = true;
  for (size_t i = 0; i < count; ++i) {
    is_intact = is_intact && blocks[i][0] == static_cast<char>(i);
    FreeBlock(blocks[i], bytes);
  }
  return is_intact;
}

class SmallContainer {
 public:
  explicit SmallContainer(size_t bytes) { Resize(bytes); }
  ~SmallContainer() { Resize(SIZE_MAX); }

 private:
  static void Resize(size_t bytes) {
    LowerMemoryLimit(bytes);
    TrimPool();
    Use(1, kMebibyte);  // The pool looks at the limit when it grows.
    TrimPool();
  }
};

// Threads that each fill their cache, and then stay without making a call.
class QuietThreads {
 public:
  explicit QuietThreads(int count) : started_(count), filled_(count) {
    for (int i = 0; i < count; ++i) {
      threads_.emplace_back([this] {
        started_.count_down();
        measured_.wait();
        {
          const std::lock_guard lock(turn_);
          Use(128, 16 << 10);
        }
        filled_.count_down();
        released_.wait();
        Use(128, 16 << 10);
      });
    }
    started_.wait();
    resident_before_ = ResidentBytes();
    measured_.count_down();
    filled_.wait();
  }
  ~QuietThreads() {
    released_.count_down();
    for (std::thread& thread : threads_) thread.join();
  }

  // With the threads themselves, which take a megabyte each under Wine, but with no caches.
  int64_t resident_before() const { return resident_before_; }

 private:
  int64_t resident_before_ = 0;
  std::mutex turn_;
  std::latch started_;
  std::latch measured_{1};
  std::latch filled_;
  std::latch released_{1};
  std::vector<std::thread> threads_;
};

}  // namespace

TEST_CASE("ever new sizes keep the process within its memory limit", "[memory]") {
  const SmallContainer container(64 * kMebibyte);
  const int64_t before = ResidentBytes();
  for (size_t bytes = 4 << 10; bytes < 12 * kMebibyte; bytes += bytes / 4) {
    Use(24 * kMebibyte / bytes, bytes);
    CHECK(GetMemoryStats().pooled_bytes <= 32 * kMebibyte);
    CHECK(ResidentBytes() - before < 56 * kMebibyte);
  }
}

TEST_CASE("a loop keeps its blocks beside a model that takes most of the memory") {
  const SmallContainer container(64 * kMebibyte);
  const Scratch<char> model(40 * kMebibyte);
  for (int step = 0; step < 3; ++step) {
    Use(1, kMebibyte);
    Use(1, 2 * kMebibyte);
    CHECK(GetMemoryStats().pooled_bytes == 2 * kMebibyte);
  }
}

TEST_CASE("beyond 512 MiB, freed memory goes to the system and can be used again") {
  TrimPool();
  for (int step = 0; step < 2; ++step) {
    std::vector<std::unique_ptr<Scratch<char>>> blocks(7);
    for (auto& block : blocks) {
      block = std::make_unique<Scratch<char>>(100 * kMebibyte);
      (*block)[0] = (*block)[100 * kMebibyte - 1] = 1;
    }
    blocks.clear();
    CHECK(GetMemoryStats().pooled_bytes <= 512 * kMebibyte);
  }
  TrimPool();
  CHECK(GetMemoryStats().pooled_bytes == 0);
}

TEST_CASE("many threads' caches keep to a share of a small container", "[memory]") {
  const SmallContainer container(64 * kMebibyte);
  const QuietThreads threads(60);
  CHECK(ResidentBytes() - threads.resident_before() < 24 * kMebibyte);
}

TEST_CASE("idle memory goes back unasked, that of quiet threads too, and what is in use stays",
          "[memory]") {
  TrimPool();
  const QuietThreads threads(40);
  const int64_t before = threads.resident_before();
  Use(20, kMebibyte);
  Use(20'000, 1000);
  REQUIRE(ResidentBytes() - before > 80 * kMebibyte);

  constexpr int64_t kInUse = 4 * kMebibyte;
  const auto limit = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  bool was_kept = true;
  do {
    Use(1, kInUse);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    was_kept = was_kept && GetMemoryStats().pooled_bytes >= kInUse;
  } while (ResidentBytes() - before > 16 * kMebibyte && std::chrono::steady_clock::now() < limit);
  CHECK(ResidentBytes() - before <= 16 * kMebibyte);
  CHECK(was_kept);
}

}  // namespace capstan::testing

#endif
