#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>

#include "concurrency/workshop.h"
#include "support/catch.h"
#include "support/system.h"

namespace capstan::testing {
namespace {

constexpr int kThreads = 8;

bool lingers = false;

// Runs after static destructors, and gives other threads time to meet what those took away.
[[gnu::destructor]] void Linger() {
  if (lingers) std::this_thread::sleep_for(std::chrono::milliseconds(100));
}

void OnThreads(const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(body, i);
  for (std::thread& thread : threads) thread.join();
}

// Ten rounds of new threads. Gives how much the process grew after the second.
int64_t Soak(std::chrono::milliseconds length) {
  const int64_t handles = Capstan_LiveHandles();
  Workshop workshop;
  std::atomic<int> steps = 0;
  std::mutex mutex;
  std::string fault;
  int64_t warm_bytes = 0;
  int64_t warm_resident = 0;
  for (int round = 0; round < 10; ++round) {
    const auto end = std::chrono::steady_clock::now() + length / 10;
    OnThreads([&](int) {
      try {
        do {
          if (const char* wrong = workshop.Step()) throw std::runtime_error(wrong);
          ++steps;
        } while (std::chrono::steady_clock::now() < end);
      } catch (const std::exception& error) {
        const std::lock_guard lock(mutex);
        fault = error.what();
      }
    });
    if (round != 1) continue;
    warm_bytes = Capstan_LiveBytes();
    warm_resident = ResidentBytes();
  }
  const int64_t growth = ResidentBytes() - warm_resident;
  CHECK(fault == "");
  CHECK(workshop.Counter() == static_cast<float>(steps));
  CHECK(Capstan_LiveBytes() == warm_bytes);
  std::printf("%d steps; the process grew by %d KB\n", steps.load(),
              static_cast<int>(growth >> 10));
  for (const auto& release : workshop.Releases()) release();
  CHECK(Capstan_LiveHandles() == handles);
  return growth;
}

}  // namespace

TEST_CASE("threads share a context, variables, a function and a model, and lose no update") {
  Soak(std::chrono::milliseconds(500));
}

TEST_CASE("a minute of that leaves memory flat", "[.soak]") {
  CHECK(Soak(std::chrono::minutes(1)) < 8 << 20);
}

TEST_CASE("objects may be released in any order, on any threads at once") {
  const int64_t handles = Capstan_LiveHandles();
  for (unsigned seed = 0; seed < 10; ++seed) {
    Workshop workshop;
    std::vector<std::function<void()>> releases = workshop.Releases();
    std::shuffle(releases.begin(), releases.end(), std::mt19937(seed));
    OnThreads([&](int thread) {
      for (size_t i = thread; i < releases.size(); i += kThreads) releases[i]();
    });
    CHECK(Capstan_LiveHandles() == handles);
  }
}

TEST_CASE("a process exits cleanly with nothing released and its threads still at work") {
  for (int run = 0; run < 3; ++run) CHECK(RunTestsInAChild("[abandon]") == 0);
}

TEST_CASE("the process that the test above starts", "[.abandon]") {
  static auto* const workshop = new Workshop;
  static auto* const never_called = new auto(workshop->Releases());
  static std::atomic<int> steps = 0;
  for (int i = 0; i < 3; ++i) {
    std::thread([] {
      while (workshop->Step() == nullptr) ++steps;
      std::abort();
    }).detach();
  }
  while (steps < 10) std::this_thread::yield();
  lingers = true;
  std::exit(never_called->empty() ? 1 : 0);
}

}  // namespace capstan::testing
