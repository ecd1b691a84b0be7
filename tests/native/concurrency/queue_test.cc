#include "ops/queues/queue.h"

#include <future>
#include <thread>

#include "formats/tensorflow/graph_def/def_graph.h"
#include "runtime/call.h"
#include "runtime/cancellation.h"
#include "runtime/execute.h"
#include "session/session.h"
#include "support/catch.h"
#include "support/programs.h"

namespace capstan::data {
namespace {

Ref<Queue> QueueOfCapacity(int64_t capacity) {
  return New<Queue>(Queue::Options{.spec = {{DType::kInt64, Shape()}}, .capacity = capacity});
}

std::vector<Element> ElementsOf(const Dims& values) {
  std::vector<Element> elements;
  for (const int64_t value : values) elements.push_back({Tensor::Of(value)});
  return elements;
}

Dims ValuesIn(const std::vector<Element>& elements) {
  Dims values;
  for (const Element& element : elements) values.push_back(element[0].ToInt());
  return values;
}

// Runs `body` on another thread, and gives the code that it ends with.
std::future<Code> Meanwhile(const std::function<void()>& body) {
  return std::async(std::launch::async, [body] {
    try {
      body();
      return Code::kOk;
    } catch (const Error& error) {
      return error.code();
    }
  });
}

// Tells when a call has begun to wait, since only then is it looked at.
struct WaitSpy final : Cancellation {
  void Check() const override { is_waiting = true; }
  void Await() const {
    while (!is_waiting) std::this_thread::yield();
  }

  mutable std::atomic<bool> is_waiting = false;
};

Attrs ScalarElements() {
  return {{"output_types", std::vector{DType::kInt64}}, {"output_shapes", std::vector{Shape()}}};
}

Tensor Int64(int64_t value) { return Int(value, DType::kInt64); }

Tensor Counting(int64_t stop) {
  return Call<"RangeDataset">({Int64(0), Int64(stop), Int64(1)}, ScalarElements());
}

TEST_CASE("A batch passes through a queue that is smaller than it") {
  const Ref<Queue> queue = QueueOfCapacity(2);
  auto producer = Meanwhile([&] { queue->Enqueue(EmptyFrame(), ElementsOf({1, 2, 3, 4, 5, 6})); });
  CHECK(ValuesIn(queue->Dequeue(EmptyFrame(), 5)) == Dims{1, 2, 3, 4, 5});
  CHECK(producer.get() == Code::kOk);
  CHECK(queue->size() == 1);
}

TEST_CASE("A dequeue that is cancelled or closed on gives back what it had taken") {
  const bool closes = GENERATE(false, true);
  const Ref<Queue> queue = QueueOfCapacity(9);
  const auto stop = New<StopSource>(0);
  queue->Enqueue(EmptyFrame(), ElementsOf({1, 2}));
  auto consumer = Meanwhile([&] { queue->Dequeue({.cancellation = stop}, 3); });
  while (queue->size() > 0) std::this_thread::yield();
  closes ? queue->Close(EmptyFrame(), false) : stop->Cancel();
  CHECK(consumer.get() == (closes ? Code::kOutOfRange : Code::kCancelled));
  CHECK(ValuesIn(queue->Dequeue(EmptyFrame(), closes ? 3 : 2, true)) == Dims{1, 2});
}

TEST_CASE("Closing a queue waits for a pending enqueue, unless it cancels it") {
  const bool cancels = GENERATE(false, true);
  const Ref<Queue> queue = QueueOfCapacity(1);
  auto producer = Meanwhile([&] { queue->Enqueue(EmptyFrame(), ElementsOf({1, 2})); });
  while (queue->size() == 0) std::this_thread::yield();
  const auto spy = New<WaitSpy>();
  auto closer = Meanwhile([&] { queue->Close({.cancellation = spy}, cancels); });
  cancels ? closer.wait() : spy->Await();
  CHECK(queue->is_closed() == cancels);
  CHECK(ValuesIn(queue->Dequeue(EmptyFrame(), 9, true)) == (cancels ? Dims{1} : Dims{1, 2}));
  CHECK(producer.get() == (cancels ? Code::kCancelled : Code::kOk));
  CHECK(closer.get() == Code::kOk);
}

TEST_CASE("A session's timeout and its closing each end a dequeue that waits") {
  const auto graph = New<DefGraph>();
  const Attrs types = {{"component_types", std::vector{DType::kInt64}}};
  const Node& queue = graph->Add({"queue", Prepare("FIFOQueue", types)});
  const RunSpec spec{
      .fetches = {{&graph->Add({"take", Prepare("QueueDequeue", types), {{&queue}}})}}};
  const auto session = New<Session>(graph);
  CHECK(Meanwhile([&] { session->Run(spec, {}, {.cancellation = New<StopSource>(5)}); }).get() ==
        Code::kDeadlineExceeded);
  const auto spy = New<WaitSpy>();
  auto run = Meanwhile([&] { session->Run(spec, {}, {.cancellation = spy}); });
  spy->Await();
  session->Close();
  CHECK(run.get() == Code::kCancelled);
}

TEST_CASE("Deleting an iterator ends a traced function that waits on a queue, on any thread") {
  const Ref<Queue> queue = QueueOfCapacity(9);
  queue->Enqueue(EmptyFrame(), ElementsOf({7, 8}));
  const auto function =
      New<TracedFunction>(testing::CallbackOf([&](const Tensors&) {
                            const Attrs types = {{"component_types", std::vector{DType::kInt64}}};
                            return Tensors{Call<"QueueDequeueV2">({queue->NewHandle()}, types)};
                          }),
                          "take", false);
  const Trace::Closure closure = function->ClosureFor(EmptyFrame(), {{DType::kInt64, Shape()}});
  Attrs attrs = ScalarElements();
  attrs.push_back({"f", RefTo(closure.function)});
  const Tensor dataset =
      Call<"ParallelMapDatasetV2">({Counting(99), closure.captures[0], Int64(1)}, attrs);
  const Tensor iterator = Call<"AnonymousIteratorV3">({}, ScalarElements());
  const auto next = [&] { return Call<"IteratorGetNext">({iterator}, ScalarElements()).ToInt(); };
  CHECK_THROWS_WITH(next(), ContainsSubstring("not been initialized"));
  Call<"MakeIterator">({dataset, iterator});
  CHECK(next() == 7);
  CHECK(next() == 8);
  Call<"DestroyResourceOp">({iterator});
  CHECK_THROWS_WITH(next(), ContainsSubstring("deleted"));
  queue->Enqueue(EmptyFrame(), ElementsOf({9}));
  CHECK(ValuesIn(queue->Dequeue(EmptyFrame(), 1)) == Dims{9});
}

TEST_CASE("Neither a named iterator nor its string handle outlives its context") {
  const int64_t before = GetMemoryStats().live_handles;
  {
    auto context = New<Context>();
    const auto run = [&](const char* op, const Tensors& inputs, const Attrs& attrs) {
      return Execute(EmptyFrame(), *context, *Prepare(op, attrs), inputs);
    };
    Attrs named = ScalarElements();
    named.insert(named.end(), {{"shared_name", "numbers"}, {"container", ""}});
    const Tensor ahead = Call<"PrefetchDataset">({Counting(99), Int64(4)}, ScalarElements());
    run("MakeIterator", {ahead, run("IteratorV2", {}, named)[0]}, {});
    const Tensor name = run("IteratorToStringHandle", run("IteratorV2", {}, named), {})[0];
    CHECK(run("IteratorGetNext", run("IteratorFromStringHandleV2", {name}, {}), ScalarElements())[0]
              .ToInt() == 0);
    context = nullptr;
    CHECK_THROWS_WITH(Call<"IteratorFromStringHandleV2">({name}),
                      ContainsSubstring("live iterator"));
  }
  CHECK(GetMemoryStats().live_handles == before);
}

}  // namespace
}  // namespace capstan::data
