#include "autodiff/tape.h"

#include "autodiff/custom_gradient.h"
#include "core/allocator.h"
#include "runtime/call.h"
#include "runtime/format.h"
#include "runtime/variable.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

// A tape that records for as long as it is in scope.
struct Recorded {
  explicit Recorded(bool persistent = false, bool watches_variables = true)
      : tape(New<Tape>(persistent, watches_variables)),
        frame(tape->Start(CurrentFrame())),
        scope(frame) {}

  Tensor Watched(Tensor tensor) const {
    tape->Watch(tensor);
    return tensor;
  }
  Gradient Of(const Tensor& target, const Tensor& source) const {
    return tape->Differentiate({{&target, 1}, {&source, 1}})[0];
  }
  std::string Why(const Tensor& target, const Tensor& source) const {
    return tape->Explain({&target, 1}, source);
  }

  Ref<Tape> tape;
  Frame frame;
  FrameScope scope;
};

Tensor WithGradient(const Tensor& x, const std::function<void(Invocation&)>& forward,
                    const std::function<void(Invocation&)>& backward) {
  return CallWithCustomGradient(CurrentFrame(), *NewCallback(forward), NewCallback(backward),
                                {&x, 1})[0];
}

void PassThrough(Invocation& call) { call.results = call.inputs; }

}  // namespace

TEST_CASE("a tensor used three times gets the sum of its gradients, to any order") {
  const Unary cube = [](const Tensor& x) { return 0.5 * x * x * x; };
  const Tensor x = Make(3, DType::kFloat64);
  CHECK(Value(Derivative(cube)(x)) == 13.5);
  CHECK(Value(Derivative(cube, 2)(x)) == 9);
  CHECK(Value(Derivative(cube, 3)(x)) == 3);
}

TEST_CASE("only a persistent tape computes gradients twice") {
  const bool persistent = GENERATE(false, true);
  const Recorded r(persistent);
  const Tensor x = r.Watched(Make(3));
  const Tensor y = x * x;
  CHECK(Value(r.Of(y, x).values()) == 6);
  if (persistent) {
    CHECK(Value(r.Of(y, x).values()) == 6);
  } else {
    CHECK_THROWS_WITH(r.Of(y, x), ContainsSubstring("not persistent"));
  }
}

TEST_CASE("a bad output gradient is refused without using up the tape") {
  const Recorded r;
  const Tensor x = r.Watched(Make({2}, {1, 2}));
  const Tensor y = x * x;
  const Tensor seed = Make({3}, {1, 1, 1});
  CHECK_THROWS_WITH(r.tape->Differentiate({{&y, 1}, {&x, 1}, {&seed, 1}}),
                    ContainsSubstring("float32[2]") && ContainsSubstring("float32[3]"));
  CHECK(Values(r.Of(y, x).values()) == Numbers{2, 4});
}

TEST_CASE("a tape keeps no value that its rules do not read") {
  const Recorded r;
  const Tensor x = r.Watched(Tensor::Zeros(DType::kFloat32, {100000}));
  const int64_t before = GetMemoryStats().live_bytes;
  const Tensor y = SumAll((x + 1.0) * 2.0 - 3.0);
  CHECK(GetMemoryStats().live_bytes - before < 10000);
  CHECK(Values(r.Of(y, x).values())[7] == 2);
}

TEST_CASE("a variable's gradient uses the value that was read, not a later one") {
  const Tensor w = NewVariable(Make(3));
  const Recorded r;
  const Tensor y = Read(w) * Read(w);
  Call<"AssignAddVariableOp">({w, Make(10)});
  CHECK(Value(r.Of(y, w).values()) == 6);
  CHECK(r.tape->WatchedVariables().size() == 1);
}

TEST_CASE("gathered rows stay sparse until a dense gradient joins them") {
  const Tensor table = NewVariable(Make({3, 2}, {1, 2, 3, 4, 5, 6}));
  const Recorded r(true);
  const Tensor rows =
      Call<"ResourceGather">({table, Ints({2, 0, 2})}, {{"dtype", DType::kFloat32}});
  const Tensor loss = SumAll(rows * rows);
  const Gradient sparse = r.Of(loss, table);
  CHECK(sparse.is_sparse());
  CHECK(Values(sparse.ToDense()) == Numbers{2, 4, 0, 0, 20, 24});
  CHECK(Values(r.Of(loss + SumAll(Read(table)), table).values()) == Numbers{3, 5, 1, 1, 21, 25});
}

TEST_CASE("a null gradient explains itself") {
  const Recorded r;
  const Tensor x = r.Watched(Make(2));
  const Tensor unused = r.Watched(Make(5));
  const Tensor unwatched = Make(3);
  const Tensor frozen = NewVariable(Make(1));
  Variable::Of(frozen).set_trainable(false);
  const Tensor stopped = Call<"StopGradient">({x}) * unwatched * Read(frozen);
  const Tensor rounded = Cast(Cast(x, DType::kInt32), DType::kFloat32) * 2.0;
  CHECK(r.Why(x * x, x).empty());
  CHECK_THAT(r.Why(Call<"Zeta">({x, unwatched}), x), ContainsSubstring("cut off by Zeta"));
  CHECK_FALSE(r.Of(stopped, x));
  CHECK_THAT(r.Why(stopped, x), ContainsSubstring("StopGradient"));
  CHECK_THAT(r.Why(rounded, x), ContainsSubstring("Cast"));
  CHECK_THAT(r.Why(stopped, unwatched), ContainsSubstring("not watched"));
  CHECK_THAT(r.Why(stopped, frozen), ContainsSubstring("not trainable"));
  CHECK_THAT(r.Why(stopped, unused), ContainsSubstring("never used"));
  CHECK_THAT(r.Why(stopped, Int(1)), ContainsSubstring("integer"));
}

TEST_CASE("a Jacobian has the target's shape and then the source's") {
  const Recorded r;
  const Tensor v = r.Watched(Make({2}, {2, 3}));
  const Tensors parts = CallAll<"Unpack">({v}, {{"num", 2}});
  const Tensor y = Call<"Pack">({parts[0] * parts[1], parts[0] * parts[0]});
  const Tensors jacobians = r.tape->Jacobians(y, Tensors{v, Make({3}, {1, 2, 3})}, true);
  CHECK(Format(jacobians[0]) == "float32[2,2]\n[[3, 2],\n [4, 0]]");
  CHECK(Format(jacobians[1]) == "float32[2,3]\n[[0, 0, 0],\n [0, 0, 0]]");
}

TEST_CASE("a custom gradient is differentiable through what it saved, eagerly and traced") {
  // The backward function is deliberately twice the true one.
  const Unary f = [](const Tensor& x) {
    return WithGradient(
        x,
        [](Invocation& call) {
          call.saved = {call.inputs[0] * call.inputs[0]};
          call.results = {call.saved[0] * call.inputs[0]};
        },
        [](Invocation& call) { call.results = {6.0 * call.saved[0] * call.inputs[0]}; });
  };
  const Tensor x = Make(2);
  for (const Unary& g : {f, TracedUnary(f)}) {
    CHECK(Value(Derivative(g)(x)) == 24);
    CHECK(Value(Derivative(g, 2)(x)) == 24);
    CHECK(Value(TracedUnary(Derivative(g))(x)) == 24);
    CHECK(Value(TracedUnary(Derivative(g, 3))(x)) == 12);
  }
}

TEST_CASE("a custom gradient's wrong results are errors that state both sides") {
  const auto differentiate = [](const Tensors& results) {
    const Recorded r;
    const Tensor x = r.Watched(Make({2}, {1, 2}));
    r.Of(WithGradient(x, PassThrough, [&](Invocation& call) { call.results = results; }), x);
  };
  CHECK_THROWS_WITH(differentiate({}), ContainsSubstring("returned 0 gradients, expected 1"));
  CHECK_THROWS_WITH(differentiate({Make(1)}),
                    ContainsSubstring("float32[]") && ContainsSubstring("float32[2]"));
  CHECK_THROWS_WITH(differentiate({Make({2}, {1, 2}, DType::kFloat64)}),
                    ContainsSubstring("float64[2]") && ContainsSubstring("float32[2]"));
}

TEST_CASE("a custom gradient never silently drops that of something else that it uses") {
  const Recorded r(true);
  const Tensor x = r.Watched(Make(2));
  const Tensor outer = r.Watched(Make(5));
  const Tensor w = NewVariable(Make(3));
  const auto times_w = [&](Invocation& call) { call.results = {call.inputs[0] * Read(w)}; };

  const Tensor closed_over = WithGradient(
      x, [&](Invocation& call) { call.results = {call.inputs[0] * outer}; }, PassThrough);
  CHECK(Value(r.Of(closed_over, x).values()) == 1);
  CHECK_THROWS_WITH(r.Of(closed_over, outer), ContainsSubstring("pass it as an input"));
  CHECK_THROWS_WITH(r.Of(WithGradient(x, times_w, PassThrough), w), ContainsSubstring("variables"));

  const Tensor declared = WithGradient(x, times_w, [](Invocation& call) {
    call.results = {call.inputs[0], 7.0 * Read(call.variables[0])};
  });
  CHECK(Value(r.Of(declared, w).values()) == 21);
}

TEST_CASE("tensors print briefly") {
  CHECK(Format(Make({2}, {12, 0.1})) == "float32[2] [12, 0.1]");
  CHECK(Format(Make({0, 3}, {})) == "float32[0,3] []");
  CHECK(Format(Tensor::OfString("\xc3\xa9\n\xff")) == "string[] \"\xc3\xa9\\x0a\\xff\"");
  CHECK(Format(Tensor::Zeros(DType::kInt8, {500})) == "int8[500] [0, 0, 0, ..., 0, 0, 0]");
}

}  // namespace capstan::testing
