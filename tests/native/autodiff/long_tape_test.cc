#include "autodiff/tape.h"
#include "core/allocator.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor GradientOf(Tape& tape, const Tensor& target, const Tensor& source) {
  return tape.Differentiate({{&target, 1}, {&source, 1}})[0].ToDense();
}

TEST_CASE("forgotten tapes keep a bounded part of the steps that follow") {
  const int64_t size = GENERATE(1, 1 << 14);
  const int num_tapes = GENERATE(1, 3);
  const Tensor w = NewVariable(Random({size}, 1));
  Frame frame;
  for (int i = 0; i < num_tapes; ++i) frame = New<Tape>(i == 1)->Start(frame);
  const FrameScope scope(frame);
  const MemoryStats before = GetMemoryStats();
  MemoryStats most;
  for (int step = 0; step < (size == 1 ? 10000 : 1000); ++step) {
    const Tensor hidden = Call<"Tanh">({Read(w) * Read(w)}) * Read(w);
    const Tensor viewed = Call<"Identity">({Call<"Identity">({hidden})}) * hidden;
    most.live_handles = std::max(most.live_handles, GetMemoryStats().live_handles);
    most.live_bytes = std::max(most.live_bytes, GetMemoryStats().live_bytes);
  }
  CHECK(most.live_handles - before.live_handles < 10000 * num_tapes);
  CHECK(most.live_bytes - before.live_bytes < 20 << 20);
}

TEST_CASE("a long tape keeps every call that leads to a tensor in use") {
  const auto tape = New<Tape>(true);
  const Frame frame = tape->Start(EmptyFrame());
  const FrameScope scope(frame);
  const Tensor x = Make(2, DType::kFloat64);
  tape->Watch(x);
  Tensor sum = x;
  Tensors kept;
  for (int i = 0; i < 20000; ++i) {
    const Tensor unused = Call<"Tanh">({sum * x});
    sum = sum + x * x;
    if (i % 5000 == 4999) kept.push_back(sum);
  }
  const Tensor first = GradientOf(*tape, sum, x);
  CHECK(Value(first) == 1 + 20000 * 4);
  CHECK(Value(GradientOf(*tape, first, x)) == 20000 * 2);
  CHECK(Value(GradientOf(*tape, kept[1], x)) == 1 + 10000 * 4);
  CHECK(Value(GradientOf(*tape, sum, kept[1])) == 1);
}

TEST_CASE("a long tape keeps what an inner one saved while it was paused") {
  const auto outer = New<Tape>();
  const auto inner = New<Tape>();
  const Frame both = inner->Start(outer->Start(EmptyFrame()));
  const FrameScope scope(both);
  const Tensor x = Make(2);
  outer->Watch(x);
  inner->Watch(x);
  const auto waste = [&] {
    for (int i = 0; i < 10000; ++i) Call<"Tanh">({x});
  };
  waste();
  Tensor y = x * x;
  {
    const Frame paused = both.WithoutTape(outer.get());
    const FrameScope unseen(paused);
    y = y * x;
  }
  waste();
  CHECK(Value(GradientOf(*outer, GradientOf(*inner, y, x), x)) == 12);
}

TEST_CASE("a tape that is stopped and started at each step stays bounded") {
  const Tensor w = NewVariable(Make(2));
  const auto tape = New<Tape>();
  const int64_t before = GetMemoryStats().live_handles;
  for (int step = 0; step < 30000; ++step) {
    const Frame frame = tape->Start(EmptyFrame());
    const FrameScope scope(frame);
    Call<"Tanh">({Read(w) * Read(w)});
    tape->Stop();
  }
  CHECK(GetMemoryStats().live_handles - before < 10000);
}

}  // namespace
}  // namespace capstan::testing
