// No test here measures time: one that expects an overlap or a stop hangs without it.

#include "ops/data/engine/pipeline.h"

#include <latch>
#include <memory>
#include <numeric>
#include <thread>

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "abi/client.h"
#include "abi/tensors.h"
#include "core/allocator.h"
#include "core/background.h"
#include "formats/files/confinement.h"
#include "ops/data/engine/datasets.h"
#include "ops/data/engine/lookahead.h"
#include "runtime/cancellation.h"
#include "support/targets.h"

namespace capstan::data {
namespace {

using Integers = std::vector<int64_t>;

DatasetRef UpTo(int64_t count) { return Range(0, count, 1); }
DatasetRef Endless() { return Repeat(UpTo(1000), -1); }

// Passes each number on, after `visit` has seen it.
DatasetRef Visiting(const DatasetRef& input, int64_t calls,
                    const std::function<void(const Pull&, int64_t)>& visit) {
  const auto function = [=](const Pull& pull, TensorSpan element) {
    visit(pull, element[0].ToInt());
    return Tensors{element[0]};
  };
  return Map(input, {function, input->spec()}, calls);
}

template <typename Condition>
void YieldUntil(const Condition& holds) {
  while (!holds()) std::this_thread::yield();
}

struct Consumer : Pipeline {
  explicit Consumer(const DatasetRef& dataset) : Pipeline(dataset, New<Context>()) {}

  // Empty at the end.
  Integers Take(const Frame& frame = EmptyFrame()) {
    Element element;
    if (!Next(frame, element)) return {};
    const Dims values = element[0].ToInts();
    return {values.begin(), values.end()};
  }

  Integers TakeAll() {
    Integers all;
    for (Integers some; !(some = Take()).empty();) all.insert(all.end(), some.begin(), some.end());
    return all;
  }
};

Integers Counted(int64_t count) {
  Integers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

TEST_CASE("A parallel map makes its calls at once, and keeps the order") {
  const testing::UsingThreads threads(4);
  std::latch together(4);
  Consumer consumer(
      Visiting(UpTo(300), GENERATE(int64_t{4}, kAutotune), [&](const Pull&, int64_t i) {
        if (i < 4) together.arrive_and_wait();
      }));
  CHECK(consumer.TakeAll() == Counted(300));
}

TEST_CASE("A parallel interleave reads its datasets at once, in the plain order") {
  std::latch together(3);
  const auto rows = [&](const Pull&, TensorSpan element) {
    const DatasetRef column = Range(element[0].ToInt(), 12, 3);
    return Tensors{Visiting(column, 0, [&](const Pull&, int64_t i) {
                     if (i < 3) together.arrive_and_wait();
                   })->NewHandle()};
  };
  Consumer consumer(Interleave(UpTo(3), {rows, UpTo(1)->spec()}, {3, 1, 3}));
  CHECK(consumer.TakeAll() == Counted(12));
}

TEST_CASE("A stage works ahead of an idle consumer as far as its bound, and no further") {
  const testing::UsingThreads threads(3);
  const auto [calls, buffer, bound] = GENERATE(table<int64_t, int64_t, int64_t>(
      {{0, 5, 5}, {0, kAutotune, 16}, {2, 0, 4}, {kAutotune, 0, 6}, {2, 3, 7}}));
  std::atomic<int64_t> asked = 0;
  std::atomic<int64_t> made = 0;
  std::atomic<bool> overran = false;
  const auto count = [&, limit = bound](const Pull&, int64_t) {
    const int64_t now = ++made;
    if (now > asked + limit) overran = true;
  };
  Consumer consumer(Prefetch(Visiting(Endless(), calls, count), buffer));
  while (++asked < 100) {
    consumer.Take();
    YieldUntil([&, limit = bound] { return made >= asked + limit; });
  }
  CHECK_FALSE(overran);
}

TEST_CASE("An automatic buffer holds fewer elements when they are large") {
  // Its pages are never touched.
  const Tensor large = Tensor::Allocate(DType::kUInt8, {Lookahead::AutomaticBytes() / 2 + 1});
  std::atomic<int64_t> asked = 0;
  std::atomic<int64_t> made = 0;
  std::atomic<bool> overran = false;
  const auto make = [&](const Pull&, TensorSpan element) {
    const int64_t now = ++made;
    if (now > asked + 2) overran = true;
    return Tensors{element[0], large};
  };
  Consumer consumer(
      Prefetch(Map(Endless(), {make, {{DType::kInt64}, {DType::kUInt8}}}), kAutotune));
  while (++asked < 50) {
    consumer.Take();
    YieldUntil([&] { return made >= asked + 2; });
  }
  CHECK_FALSE(overran);
}

TEST_CASE("An error reaches the consumer in its place with its cause, and the rest follows") {
  std::latch later_one_is_done(1);
  Consumer consumer(Prefetch(Visiting(UpTo(4), 3,
                                      [&](const Pull&, int64_t i) {
                                        if (i == 0) later_one_is_done.wait();
                                        if (i == 2) later_one_is_done.count_down();
                                        Check(i != 1, "a bad picture");
                                      }),
                             2));
  CHECK(consumer.Take() == Integers{0});
  CHECK_THROWS_WITH(consumer.Take(), ContainsSubstring("a bad picture"));
  CHECK(consumer.TakeAll() == Integers{2, 3});
}

TEST_CASE("A cancellation reaches a waiting consumer, and loses no element") {
  const auto stop = New<StopSource>(0);
  std::atomic<bool> is_blocked = true;
  const DatasetRef slow = Visiting(UpTo(6), GENERATE(0, 1), [&](const Pull& pull, int64_t i) {
    while (i == 2 && is_blocked) {
      stop->Cancel();
      StopCheck(pull.frame).Before();
    }
  });
  Consumer consumer(IgnoreErrors(Batch(Zip({UpTo(6), slow}), {4}), false));
  CHECK_THROWS_WITH(consumer.Take({.cancellation = stop}), ContainsSubstring("cancelled"));
  is_blocked = false;
  CHECK(consumer.Take() == Integers{0, 1, 2, 3});
  CHECK(consumer.Take() == Integers{4, 5});
}

TEST_CASE("Closing a pipeline that never matches ends its threads, and its consumer's wait") {
  std::atomic<int> calls = 0;
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> held = token;
  Consumer consumer(Prefetch(Filter(Visiting(Endless(), 2, [token](const Pull&, int64_t) {}),
                                    [&](const Pull&, TensorSpan) {
                                      ++calls;
                                      return Tensors{Tensor::Of(false)};
                                    }),
                             GENERATE(0, 2)));
  token = nullptr;
  std::thread closer([&] {
    YieldUntil([&] { return calls > 20; });
    consumer.Close();
  });
  CHECK_THROWS_WITH(consumer.Take(), ContainsSubstring("closed"));
  closer.join();
  CHECK(held.expired());
}

TEST_CASE("Deleting a pipeline frees all that its threads held before it returns") {
  const int64_t before = GetMemoryStats().live_handles;
  const auto nested = [](const Pull&, TensorSpan) {
    return Tensors{Prefetch(Endless(), 3)->NewHandle()};
  };
  for (int round = 0; round < 20; ++round) {
    const DatasetRef mixed = Interleave(Endless(), {nested, Endless()->spec()}, {4, 1, 2});
    Consumer(Prefetch(Visiting(mixed, 3, [](const Pull&, int64_t) {}), 4)).Take();
    REQUIRE(GetMemoryStats().live_handles == before);
  }
}

TEST_CASE("A pipeline may be deleted by one of its own threads") {
  std::atomic<bool> is_freed = false;
  std::shared_ptr<void> token(nullptr, [&](void*) { is_freed = true; });
  std::latch consumer_has_left(1);
  std::unique_ptr<Consumer> consumer;
  consumer = std::make_unique<Consumer>(Prefetch(Visiting(UpTo(INT64_MAX), 2,
                                                          [&, token](const Pull&, int64_t i) {
                                                            if (i != 1) return;
                                                            consumer_has_left.wait();
                                                            consumer = nullptr;
                                                          }),
                                                 2));
  token = nullptr;
  CHECK(consumer->Take() == Integers{0});
  consumer_has_left.count_down();
  YieldUntil([&] { return is_freed.load(); });
  CHECK(consumer == nullptr);
}

TEST_CASE("Consumers that share a pipeline get each element once") {
  Consumer consumer(Prefetch(UpTo(2000), 4));
  Integers theirs;
  std::thread other([&] { theirs = consumer.TakeAll(); });
  Integers all = consumer.TakeAll();
  other.join();
  all.insert(all.end(), theirs.begin(), theirs.end());
  std::ranges::sort(all);
  CHECK(all == Counted(2000));
}

TEST_CASE("A function that reads its own pipeline fails, and does not wait for itself") {
  std::unique_ptr<Consumer> consumer;
  consumer = std::make_unique<Consumer>(
      Visiting(UpTo(2), 0, [&](const Pull&, int64_t) { consumer->Take(); }));
  CHECK_THROWS_WITH(consumer->Take(), ContainsSubstring("its own iterator"));
}

TEST_CASE("The host's deallocator runs on the host's thread, though a worker drops the tensor") {
  alignas(64) static float memory[16];
  static std::thread::id freed_on;
  const int64_t dims[] = {16};
  const auto deallocate = [](void*, size_t, void*) { freed_on = std::this_thread::get_id(); };
  Tensor lent = testing::HostTensor(
                    TF_NewTensor(TF_FLOAT, dims, 1, memory, sizeof(memory), deallocate, nullptr))
                    ->tensor;
  REQUIRE(lent.raw() == memory);
  Consumer(Visiting(UpTo(1), 1, [&](const Pull&, int64_t) { lent = Tensor(); })).Take();
  CHECK(freed_on == std::this_thread::get_id());
}

TEST_CASE("A confined thread keeps a pipeline's work to itself") {
  const Confinement confinement(".", Confinement::Access::kRead);
  std::atomic<int> escaped = 0;
  const auto watch = [&](const Pull&, int64_t) { escaped += IsBackgroundThread() ? 1 : 0; };
  CHECK(Consumer(Prefetch(Visiting(UpTo(9), 2, watch), 2)).TakeAll() == Counted(9));
  CHECK(escaped == 0);
}

TEST_CASE("A chain of datasets may be far deeper than a stack") {
  DatasetRef chain = UpTo(3);
  DatasetRef joined = UpTo(1);
  for (int i = 1; i < 100000; ++i) {
    chain = Skip(chain, 0);
    joined = Concatenate(joined, Range(i, i + 1, 1));
    if (i == 5000) CHECK(Consumer(chain).TakeAll() == Counted(3));
  }
  CHECK(Consumer(joined).TakeAll() == Counted(100000));
}

TEST_CASE("A shuffle repeats any epoch from its generator's stream and count") {
  const auto seeds = New<SeedGenerator>(StreamOfSeeds(0, 0), true);
  const DatasetRef shuffled = Shuffle(UpTo(50), 20, seeds);
  const Integers first = Consumer(shuffled).TakeAll();
  const auto resumed = New<SeedGenerator>(seeds->stream(), true);
  resumed->set_epoch(seeds->epoch());
  const Integers second = Consumer(shuffled).TakeAll();
  CHECK(second != first);
  CHECK(Consumer(Shuffle(UpTo(50), 20, resumed)).TakeAll() == second);
}

// The thread sanitizer refuses threads in a forked child.
#if !defined(_WIN32) && !defined(CAPSTAN_SANITIZE)
TEST_CASE("A forked child is refused its parent's pipeline, and exits while its own is at work") {
  Consumer inherited(Prefetch(Endless(), 2));
  inherited.Take();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = !Attempt([&] { inherited.Take(); });
    inherited.Close();
    Consumer busy(Prefetch(Concatenate(UpTo(1), Skip(Endless(), INT64_MAX)), 2));
    std::exit(is_refused && busy.Take() == Integers{0} ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

}  // namespace
}  // namespace capstan::data
