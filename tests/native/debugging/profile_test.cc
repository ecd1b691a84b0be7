#include "runtime/debug/profile.h"

#include <set>
#include <thread>

#include "abi/capstan/debugging/chrome_trace.h"
#include "debugging/models.h"
#include "formats/safetensors/json.h"

namespace capstan::testing {
namespace {

using debug::Profile;

Ref<Profile> ProfileOf(const Unary& f, const Tensor& x, Ref<Profile> profile = New<Profile>()) {
  const Frame frame = debug::WithProfile(CurrentFrame(), *profile);
  const FrameScope scope(frame);
  f(x);
  return profile;
}

// The sum of the rows whose names start so.
Profile::Row RowOf(const std::vector<Profile::Row>& rows, std::string_view start) {
  Profile::Row sum;
  for (const Profile::Row& row : rows) {
    if (row.name.starts_with(start)) sum.Add(row);
  }
  return sum;
}

}  // namespace

TEST_CASE("a profile counts each op, and only the memory that it allocates") {
  const Unary f = [](const Tensor& x) {
    return Reshape(Call<"Exp">({Call<"Exp">({x})}), {10, 100});
  };
  const std::vector<Profile::Row> rows = ProfileOf(f, Random({1000}, 1))->ByOp();
  REQUIRE(rows.size() == 2);
  CHECK(RowOf(rows, "Exp").calls == 2);
  CHECK(RowOf(rows, "Exp").allocated_bytes == 8000);
  CHECK(RowOf(rows, "Exp").peak_bytes >= 12000);
  CHECK(RowOf(rows, "Reshape").allocated_bytes == 0);
  CHECK(rows[0].nanoseconds >= rows[1].nanoseconds);
}

TEST_CASE("a profile puts forward and backward ops down to their layers") {
  const Ref<Layer> model =
      NewSequential({DenseOf(64), NewLayer("Dense", "units=8, activation=relu")});
  const Unary step = InWay(AnyWay(), Derivative(Applying(model)));
  const Tensor x = Random({256, 16}, 1);
  step(x);
  const Ref<Profile> profile = ProfileOf(step, x);
  for (const char* layer : {"Sequential/0 (Dense)", "Sequential/1 (Dense)"}) {
    const Profile::Row row = RowOf(profile->ByLayer(), layer);
    CHECK(row.backward_nanoseconds > 0);
    CHECK(row.nanoseconds > row.backward_nanoseconds);
  }
  CHECK(RowOf(profile->ByLayer(), "Sequential/0").allocated_bytes >= 256 * 64 * 4);
  CHECK(RowOf(profile->ByOp(), "MatMul").calls == 4);
  CHECK(RowOf(profile->ByOp(), "").nanoseconds == RowOf(profile->ByLayer(), "").nanoseconds);
}

TEST_CASE("a profile tells chained convolutions apart, and changes no result") {
  const auto convolution = [] { return NewLayer("Conv2D", "filters=4, size=3, activation=relu"); };
  const Unary traced = TracedUnary(Applying(NewSequential({convolution(), convolution()})));
  const Tensor x = Random({1, 10, 10, 2}, 1);
  const Tensor plain = traced(x);
  Tensor profiled;
  const Ref<Profile> profile = ProfileOf([&](const Tensor& y) { return profiled = traced(y); }, x);
  CHECK(Difference(profiled, plain) < 1e-6);
  CHECK(RowOf(profile->ByLayer(), "Sequential/0").allocated_bytes == 8 * 8 * 4 * 4);
  CHECK(RowOf(profile->ByLayer(), "Sequential/1").allocated_bytes == 6 * 6 * 4 * 4);
}

TEST_CASE("a profile shows the optimised plan, and counts no time twice") {
  const Unary traced = TracedUnary([](const Tensor& x) { return Call<"Tanh">({x * x}) + x; });
  const Ref<Profile> profile = ProfileOf(traced, Random({1000}, 1));
  CHECK(RowOf(profile->ByOp(), "Mul+Tanh+AddV2").calls == 1);
  CHECK(RowOf(profile->ByOp(), "").allocated_bytes == 4000);
  const Profile::Event call = profile->timeline().events.back();
  CHECK(call.encloses);
  CHECK(RowOf(profile->ByOp(), "").nanoseconds <= call.duration.count());
}

TEST_CASE("a profile has the parts of a loaded model") {
  const Ref<Layer> loaded = Loaded("models/saved/keras_mlp");
  const int64_t width = static_cast<ModelLayer&>(*loaded).InputTypes()->at(0).shape[1];
  const Ref<Profile> profile = ProfileOf(Applying(loaded), Random({2, width}, 1));
  CHECK(RowOf(profile->ByLayer(), "SavedModel: ").calls >= 2);
}

TEST_CASE("profiles nest, and threads share one") {
  const Unary negate = [](const Tensor& x) { return -x; };
  const auto inner = New<Profile>();
  const Ref<Profile> outer = ProfileOf(
      [&](const Tensor& x) {
        ProfileOf(negate, x, inner);
        return -x;
      },
      Make(1));
  CHECK(outer->ByOp()[0].calls == 2);
  std::vector<std::thread> threads(3);
  for (std::thread& each : threads) each = std::thread([&] { ProfileOf(negate, Make(1), inner); });
  for (std::thread& each : threads) each.join();
  CHECK(inner->ByOp()[0].calls == 4);
}

TEST_CASE("a profile's timeline is bounded, and its tables sum what they leave out") {
  const auto profile = New<Profile>();
  const auto record = [&](const char* op, int64_t nanoseconds) {
    profile->Record({.op = op, .layer = "é", .own_time = std::chrono::nanoseconds(nanoseconds)});
  };
  for (size_t i = 0; i < Profile::kMostEvents; ++i) record("Often", 30);
  record("Once", 1000000);
  record("Again", 1000000);
  CHECK(profile->timeline().events.size() == Profile::kMostEvents);
  CHECK(profile->timeline().left_out == 2);
  const std::string tables = profile->Tables(1);
  CHECK_THAT(tables, ContainsSubstring("\nOften     200,000    6.000   75.0% "));
  CHECK_THAT(tables, ContainsSubstring("\n(2 more)        2    2.000   25.0% "));
  CHECK_THAT(tables, ContainsSubstring("\né      200,002    8.000  100.0% "));
}

TEST_CASE("a Chrome trace is JSON, whatever the layers are called") {
  const std::string name = "a\"b\\c\n}é";
  const Ref<Profile> profile =
      ProfileOf(Applying(OwnLayer(name, [](const Tensor& x) { return -(x * x); })), Make(1));
  std::multiset<std::string> names;
  safetensors::WalkJson(abi::ChromeTrace(profile->timeline()),
                        [&](const auto& path, const auto& item) {
                          if (path.size() == 3 && path[2] == "name") names.emplace(item.text);
                        });
  CHECK(names == std::multiset<std::string>{"thread_name", "thread_name", "Mul", "Neg", "Memory",
                                            "Memory", name});
}

}  // namespace capstan::testing
