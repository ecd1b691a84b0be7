#include "cpu/threads/parallel.h"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <functional>
#include <thread>

#include "core/error.h"
#include "support/catch.h"
#include "support/targets.h"

namespace capstan::testing {
namespace {

using cpu::kParallelThreshold;
using cpu::ParallelFor;

bool CoversEachItemOnce(int64_t count, int64_t cost) {
  std::vector<std::atomic<int>> visits(count);
  ParallelFor(count, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++visits[i];
  });
  return std::ranges::all_of(visits, [](const std::atomic<int>& n) { return n == 1; });
}

// Each of two items waits for the other to begin, which only a second thread can bring about.
bool GetsHelp() {
  std::atomic<int> begun = 0;
  std::atomic<int> met = 0;
  ParallelFor(2, kParallelThreshold, [&](int64_t, int64_t) {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    for (++begun; begun < 2 && std::chrono::steady_clock::now() < limit;) std::this_thread::yield();
    if (begun == 2) ++met;
  });
  return met == 2;
}

bool HoldsInAChild(const std::function<bool()>& condition) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(condition() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

int64_t StatusOf(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  int64_t value = 0;
  status >> value;
  return value;
}

}  // namespace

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

// ThreadSanitizer forbids new threads after a fork, and the sanitizers need address space.
#ifndef CAPSTAN_SANITIZE
TEST_CASE("a forked child starts workers of its own") {
  const UsingThreads threads(2);
  REQUIRE(GetsHelp());
  CHECK(HoldsInAChild(GetsHelp));
}

TEST_CASE("a parallel loop finishes with the threads that the system grants") {
  constexpr int kWanted = 200;
  const UsingThreads threads(kWanted);
  CHECK(HoldsInAChild([] {
    // This leaves no room for new stacks.
    const auto bytes = static_cast<rlim_t>(StatusOf("VmSize:") + 1024) * 1024;
    const rlimit limit = {bytes, bytes};
    return setrlimit(RLIMIT_AS, &limit) == 0 && CoversEachItemOnce(1000, kParallelThreshold) &&
           StatusOf("Threads:") < kWanted;
  }));
}
#endif

}  // namespace capstan::testing
