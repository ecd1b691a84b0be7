#include "cpu/threads/parallel.h"

#include <atomic>
#include <chrono>
#include <thread>

#include "core/error.h"
#include "core/parallel_probes.h"
#include "support/catch.h"
#include "support/targets.h"

namespace capstan::testing {

TEST_CASE("a parallel loop covers each item once, also while other hosts run theirs") {
  const UsingThreads threads(GENERATE(2, 7));
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> hosts(GENERATE(1, 8));
    for (std::jthread& host : hosts) {
      host = std::jthread([&] {
        for (int64_t count = 0; count < 200; ++count) {
          if (!CoversEachItemOnce(count, int64_t{1} << count % 24)) ++wrong;
        }
      });
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("an error on any thread reaches the caller, and the workers go on serving") {
  const UsingThreads threads(3);
  const int64_t failing = GENERATE(0, 50, 99);
  const auto body = [&](int64_t begin, int64_t end) {
    Check(failing < begin || failing >= end, "item {}", failing);
  };
  CHECK_THROWS_WITH(ParallelFor(100, kParallelThreshold, body), ContainsSubstring("item"));
  CHECK(GetsHelp());
}

TEST_CASE("a worker that has gone to sleep is woken") {
  const UsingThreads threads(2);
  REQUIRE(GetsHelp());
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(GetsHelp());
}

}  // namespace capstan::testing
