#include <map>

#include "core/allocator.h"
#include "nn/random.h"
#include "nn/random_state.h"
#include "ops/random/streams.h"
#include "platform/memory.h"
#include "reading.h"
#include "runtime/cancellation.h"

namespace capstan::testing {
namespace {

Dataset Indexed(int count) {
  return Dataset::OfRows(Tensors{Vector(Below(count), DType::kFloat32)});
}

Dataset Streamed(int count, const std::function<void()>& close = [] {}) {
  return Dataset::OfCallback(NewCallback([=](Invocation& open) {
    nn::AttachCallback(open, NewCallback([count, next = 0](Invocation& call) mutable {
                         if (next < count) call.results = {Make(next++)};
                       }));
    nn::AttachCallback(open, NewCallback([=](Invocation&) { close(); }));
  }));
}

Ref<const Callback> OfValue(const std::function<Tensor(double)>& function) {
  return NewCallback([=](Invocation& call) { call.results = {function(Value(call.inputs[0]))}; });
}

Ref<const Callback> IsEven() {
  return OfValue([](double x) { return Tensor::Of(static_cast<int>(x) % 2 == 0); });
}

Ref<const Callback> Jitter() {
  return OfValue([](double x) { return nn::RandomUniform(DType::kFloat32, {}, x, x + 0.5); });
}

Ref<const Callback> Counting(std::atomic<int>& calls) {
  return OfValue([&calls](double x) {
    ++calls;
    return Make(x);
  });
}

TEST_CASE("steps choose the same elements of an indexed dataset and of a stream") {
  const Dataset ten =
      GENERATE(Indexed(10), Streamed(10), Indexed(10).Cache(), Streamed(10).Cache());
  CHECK(Read(ten.Skip(3).Take(4)) == Numbers{3, 4, 5, 6});
  CHECK(Read(ten.Take(INT64_MAX).Shard(3, 1)) == Numbers{1, 4, 7});
  CHECK(Read(ten.Skip(INT64_MAX)).empty());
  CHECK(Read(ten.Repeat(0)).empty());
  CHECK(Read(ten.Take(2).Repeat(2)) == Numbers{0, 1, 0, 1});
  CHECK(Read(ten.Take(3).Repeat().Batch(2).Take(3)) == Numbers{0, 1, 2, 0, 1, 2});
  CHECK(Read(ten.Filter(IsEven()).Skip(1).Prefetch()) == Numbers{2, 4, 6, 8});
  CHECK(Read(ten.Batch(4).Shard(2, 0)) == Numbers{0, 1, 2, 3, 8, 9});
  CHECK(Read(ten.Batch(4, true)) == Below(8));
  CHECK(Read(ten.Batch(INT64_MAX)) == Below(10));
  CHECK(Read(ten.Skip(7).Batch(2).Repeat(2)) == Numbers{7, 8, 9, 7, 8, 9});
  CHECK(ElementsOf(ten.Skip(7).Batch(2).Repeat(2)).size() == 4);
  CHECK(Sorted(Read(ten.Batch(3).Shuffle())) == Below(10));
  CHECK(Read(Dataset::Zip({ten, Indexed(4).Skip(1), Streamed(1).Repeat()}), 1) == Numbers{1, 2, 3});
}

TEST_CASE("a count is known wherever it can be") {
  CHECK(Indexed(10).Shuffle().Batch(4).Repeat(2).count() == 6);
  CHECK(Indexed(10).Filter(IsEven()).count() == Dataset::kUnknown);
  CHECK(Streamed(3).Take(5).count() == Dataset::kUnknown);
  CHECK(Streamed(3).Repeat().count() == Dataset::kEndless);
  CHECK(Streamed(3).Repeat().Take(5).count() == 5);
  CHECK(Indexed(0).Shuffle().Repeat().count() == 0);
}

TEST_CASE("a shuffle gives every element once, in an order that is new each pass") {
  const int count = GENERATE(20, 256, 257);
  for (const Dataset& source : {Indexed(count), Streamed(count)}) {
    const Dataset shuffled = source.Shuffle(7);
    const Numbers first = Read(shuffled);
    CHECK(Sorted(first) == Below(count));
    CHECK(Read(shuffled.Batch(4)) != first);
    CHECK(Read(source.Shuffle(7).Batch(4)) == first);
    const Dataset twice = source.Shuffle().Repeat(2);
    CHECK(Joined(ElementsOf(nn::Pass(twice.Take(count), {}))) !=
          Joined(ElementsOf(nn::Pass(twice.Skip(count), {}))));
  }
}

TEST_CASE("every order of a shuffle is about as likely") {
  const Dataset shuffled = Indexed(4).Shuffle(1).Batch(4);
  std::map<Numbers, int> times;
  for (int i = 0; i < 4800; ++i) ++times[Read(shuffled)];
  CHECK(times.size() == 24);
  for (const auto& entry : times) CHECK(std::abs(entry.second - 200) < 55);
}

TEST_CASE("the process's seed fixes a shuffle that has none") {
  const auto order = [] {
    SetRandomSeed(3);
    return Read(Indexed(30).Shuffle());
  };
  CHECK(order() == order());
  CHECK(order() != Read(Indexed(30).Shuffle()));
}

TEST_CASE("one shuffle stays in step with itself, and two do not") {
  const Dataset shuffled = Indexed(30).Shuffle();
  const auto elements =
      ElementsOf(Dataset::Zip({shuffled, shuffled.Prefetch(), Indexed(30).Shuffle()}));
  CHECK(Joined(elements, 0) == Joined(elements, 1));
  CHECK(Joined(elements, 0) != Joined(elements, 2));
}

TEST_CASE("a shuffle moves before the steps that would need a buffer") {
  for (const Dataset& input :
       {Indexed(1000).Filter(IsEven()), Indexed(1000).Repeat().Map(Jitter())}) {
    CHECK(Sorted(Read(input.Shuffle(1, 2).Take(20))).back() > 500);
  }
  CHECK(Sorted(Read(Streamed(1000).Shuffle(1, 2).Take(20))).back() <= 20);
}

TEST_CASE("a shuffle's usual buffer is bounded in bytes") {
  std::atomic<int> calls = 0;
  Tensor megabyte = Tensor::Allocate(DType::kUInt8, {1 << 20});
  const Dataset large =
      Streamed(1000).Map(Counting(calls)).Map(OfValue([&](double) { return megabyte; }));
  ElementsOf(large.Shuffle().Take(1));
  CHECK(calls == 128);
}

TEST_CASE("a pass that starts late gives the rest of a whole one") {
  const auto make = [](int kind) {
    const Dataset source = kind % 2 == 0 ? Indexed(23) : Streamed(23);
    const Dataset input = kind < 2 ? source : source.Map(Jitter()).Cache().Filter(IsEven());
    return input.Shuffle().Map(Jitter(), 3).Repeat(2).Batch(3).Prefetch();
  };
  const int kind = GENERATE(0, 1, 2, 3);
  const Tensor state = nn::RandomState();
  const Dataset dataset = make(kind);
  const auto earlier = ElementsOf(nn::Pass(dataset, {.seed = 5}));
  const auto whole = ElementsOf(nn::Pass(dataset, {.seed = 5, .epoch = 1}));
  CHECK(Sorted(Joined(earlier)) != Sorted(Joined(whole)));
  CHECK(Joined(ElementsOf(nn::Pass(make(kind), {.seed = 5, .epoch = 1, .first = 4}))) ==
        Joined({whole.begin() + 4, whole.end()}));
  CHECK(Values(ElementsOf(nn::Pass(make(kind), {5, 1, 1, 3, 2}))[0][0]) == Values(whole[5][0]));
  CHECK(Values(nn::RandomState()) == Values(state));
}

TEST_CASE("what is left out is not mapped") {
  std::atomic<int> calls = 0;
  const Dataset mapped = GENERATE(Indexed(100), Streamed(100)).Map(Counting(calls));
  ElementsOf(nn::Pass(mapped.Skip(20).Batch(10), {.first = 3, .shards = 2}));
  CHECK(calls == 10);
}

TEST_CASE("the parts of a split never meet, however the dataset was shuffled") {
  const double fraction = GENERATE(0.05, 0.2, 0.5, 0.9);
  for (const Dataset& input :
       {Indexed(101), Streamed(101), Indexed(101).Shuffle().Prefetch(), Streamed(101).Shuffle(1)}) {
    const auto [training, validation] = input.Split(fraction);
    const Numbers held = Sorted(Read(validation));
    CHECK(std::abs(static_cast<double>(held.size()) - 101 * fraction) <= 1);
    CHECK(Sorted(Read(validation)) == held);
    Numbers all = Read(training);
    all.insert(all.end(), held.begin(), held.end());
    CHECK(Sorted(all) == Below(101));
  }
}

TEST_CASE("a split takes its share of each stretch, and keeps a shuffle") {
  const Numbers held = Read(Indexed(100).Split(0.2).second);
  for (size_t i = 0; i < 20; ++i) CHECK(static_cast<size_t>(held.at(i)) / 5 == i);
  CHECK(Read(Indexed(100).Split(0.2, 1).second) != held);
  const Dataset training = Indexed(100).Shuffle().Split(0.2).first;
  CHECK(Read(training) != Read(training));
}

TEST_CASE("a filter that draws at random moves nothing across a split") {
  const auto coin = OfValue(
      [](double) { return Tensor::Of(Value(nn::RandomUniform(DType::kFloat32, {}, 0, 1)) < 0.5); });
  const Numbers some = Read(Streamed(200).Filter(coin).Split(0.2).second);
  CHECK(!some.empty());
  CHECK(std::ranges::includes(Read(Streamed(200).Split(0.2).second), some));
}

TEST_CASE("a split or shard that would leak is refused") {
  CHECK_THROWS_WITH(Indexed(9).Shuffle().Batch(2).Split(0.5),
                    ContainsSubstring("before it is shuffled"));
  CHECK_THROWS_WITH(Indexed(9).Repeat(2).Split(0.5), ContainsSubstring("before it is repeated"));
  CHECK_THROWS_WITH(Indexed(9).Shuffle().Skip(3), ContainsSubstring("Use Split"));
  CHECK_THROWS_WITH(Streamed(9).Shuffle(1).Batch(2).Skip(1), ContainsSubstring("Use Split"));
  CHECK_THROWS_WITH(Indexed(2).Split(0.1), ContainsSubstring("one part empty"));
  CHECK_THROWS_WITH(Indexed(9).Shuffle().Batch(2).Shard(2, 0), ContainsSubstring("overlap"));
  CHECK(Sorted(Read(Indexed(9).Shuffle().Shard(2, 1))) == Numbers{1, 3, 5, 7});
}

TEST_CASE("a cache loads each element once, and does not freeze a shuffle") {
  std::atomic<int> calls = 0;
  const Dataset cached = GENERATE(Indexed(50), Streamed(50)).Shuffle().Map(Counting(calls)).Cache();
  const Numbers first = Read(cached);
  CHECK(Read(cached) != first);
  CHECK(Sorted(Read(cached)) == Below(50));
  CHECK(calls == 50);
}

TEST_CASE("a cache that is larger than the memory gives what it would in memory") {
  constexpr int kCount = 96;
  constexpr int64_t kWidth = 1 << 16;
  std::atomic<int> calls = 0;
  const Dataset source = GENERATE(Indexed(kCount), Streamed(kCount));
  const auto order = [&](size_t memory) {
    const std::shared_ptr<void> restore(nullptr, [](void*) { LowerMemoryLimit(SIZE_MAX); });
    LowerMemoryLimit(memory);
    const Dataset cached = source
                               .Map(NewCallback([&](Invocation& call) {
                                 ++calls;
                                 const Tensor& x = call.inputs[0];
                                 call.results = {x, Call<"Fill">({Ints({kWidth}), x}),
                                                 Tensor::OfString(std::to_string(Value(x)))};
                               }))
                               .Cache()
                               .Shuffle();
    Numbers seen;
    for (const int epoch : {0, 1}) {
      nn::Pass pass(cached, {.seed = 3, .epoch = epoch});
      for (Tensors element; pass.Next(EmptyFrame(), element);) {
        seen.push_back(Value(element[0]));
        REQUIRE(element[1].data<float>()[kWidth - 1] == seen.back());
        REQUIRE(element[2].ToStringView() == std::to_string(seen.back()));
      }
    }
    return seen;
  };
  const Numbers spilled =
      order(GetMemoryStats().live_bytes + kCount * kWidth * sizeof(float) * 2 / 3);
  CHECK(calls == kCount);
  CHECK(Sorted({spilled.begin() + kCount, spilled.end()}) == Below(kCount));
  CHECK(spilled == order(SIZE_MAX));
}

TEST_CASE("a cache that is filled by several passes holds each element once") {
  const Dataset cached = Indexed(50).Shuffle().Batch(5).Cache();
  Read(cached.Take(3));
  CHECK(Sorted(Read(cached)) == Below(50));
}

TEST_CASE("a cache does not keep a pass that failed") {
  std::atomic<bool> fails = true;
  const Dataset cached = GENERATE(Indexed(5), Streamed(5))
                             .Map(OfValue([&](double x) {
                               Check(x != 2 || !fails, "bad");
                               return Make(x);
                             }))
                             .Cache()
                             .Prefetch();
  CHECK_THROWS_WITH(Read(cached), ContainsSubstring("map, at element 2: bad"));
  fails = false;
  CHECK(Read(cached) == Below(5));
}

TEST_CASE("a padded batch pads to the longest, or to a given length") {
  const Dataset rows = Indexed(3).Map(
      OfValue([](double x) { return Vector(Below(static_cast<int>(x)), DType::kInt32); }));
  CHECK(Read(rows.PaddedBatch(3, false, {-1}, {})) == Numbers{-1, -1, 0, -1, 0, 1});
  CHECK(ElementsOf(rows.PaddedBatch(2, true, {}, {4}))[0][0].shape() == Shape{2, 4});
  CHECK_THROWS_WITH(Read(rows.PaddedBatch(3, false, {}, {1})), ContainsSubstring("larger than"));
  CHECK_THROWS_WITH(Read(rows.Batch(2)), ContainsSubstring("different shapes"));
  const Dataset mixed = Indexed(2).Map(
      OfValue([](double x) { return Make(x, x > 0 ? DType::kInt8 : DType::kInt64); }));
  CHECK_THROWS_WITH(Read(mixed.Batch(2)), ContainsSubstring("expected elements of"));
}

TEST_CASE("a source is closed when its pass is, and one that has run dry is an error") {
  int closed = 0;
  Read(Streamed(100, [&] { ++closed; }).Prefetch().Take(1));
  CHECK(closed == 1);
  const auto next = NewCallback([left = 3](Invocation& call) mutable {
    if (left > 0) call.results = {Make(--left)};
  });
  const Dataset once =
      Dataset::OfCallback(NewCallback([=](Invocation& open) { nn::AttachCallback(open, next); }));
  CHECK(Read(once).size() == 3);
  CHECK_THROWS_WITH(Read(once), ContainsSubstring("only once"));
  CHECK_THROWS_WITH(Read(Streamed(0).Repeat()), ContainsSubstring("empty dataset"));
}

TEST_CASE("a cancelled pass goes on where it was, and a failed one does not") {
  const Ref<StopSource> stop = New<StopSource>(0);
  const Dataset dataset = Streamed(8).Map(OfValue([&](double x) {
    if (x == 1) stop->Cancel();
    Check(x != 5, "bad");
    return Make(x);
  }));
  nn::Pass pass(dataset.Batch(4));
  Tensors element;
  CHECK(CodeOf([&] { pass.Next({.cancellation = stop}, element); }) == Code::kCancelled);
  REQUIRE(pass.Next(EmptyFrame(), element));
  CHECK(Values(element[0]) == Below(4));
  CHECK(CodeOf([&] { pass.Next(EmptyFrame(), element); }) == Code::kInvalidArgument);
  CHECK(CodeOf([&] { pass.Next(EmptyFrame(), element); }) == Code::kFailedPrecondition);
}

TEST_CASE("a host that cannot start a thread still gets its elements") {
  const auto refuse = NewCallback([](Invocation&) { Fail(Code::kResourceExhausted, "no thread"); });
  CHECK(Read(Streamed(5).Prefetch(2, refuse)) == Below(5));
}

}  // namespace
}  // namespace capstan::testing
