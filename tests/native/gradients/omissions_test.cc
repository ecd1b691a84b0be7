// Gradients that a tape could leave out without a word: each is right, or an error.

#include "autodiff/tape.h"
#include "graph/control_flow.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

// Unlike Derivative, it fails for a null.
Unary Slope(Unary f) {
  return [f = std::move(f)](const Tensor& x) {
    const auto tape = New<Tape>();
    const Frame frame = tape->Start(CurrentFrame());
    tape->Watch(x);
    Tensor y;
    {
      const FrameScope scope(frame);
      y = f(x);
    }
    tape->Stop();
    Tensor slope = tape->Differentiate({{&y, 1}, {&x, 1}})[0].ToDense();
    Check(static_cast<bool>(slope), "the gradient is null");
    return slope;
  };
}

Numbers ThreeDerivatives(const Unary& body, double at) {
  Numbers values;
  for (Unary f = TracedUnary(body); values.size() < 3;) {
    f = Slope(f);
    values.push_back(Value(f(Make(at))));
  }
  return values;
}

Tensor NewStack() { return Call<"StackV2">({Int(-1)}, {{"elem_type", DType::kFloat32}}); }
Tensor Push(const Tensor& stack, const Tensor& x) { return Call<"StackPushV2">({stack, x}); }
Tensor Pop(const Tensor& stack) {
  return Call<"StackPopV2">({stack}, {{"elem_type", DType::kFloat32}});
}

TEST_CASE("derivatives of any order through an untaken branch are zeros") {
  const auto cube_or = [](const Unary& other) -> Unary {
    return [other](const Tensor& x) {
      return Cond(
          Call<"Greater">({x, ScalarLike(0, x)}), [&] { return x * x * x; },
          [&] { return other(x); });
    };
  };
  CHECK(ThreeDerivatives(cube_or([](const Tensor& x) { return x * -2; }), -1) == Numbers{-2, 0, 0});
  CHECK(ThreeDerivatives(cube_or([](const Tensor& x) { return ScalarLike(5, x); }), -1) ==
        Numbers{0, 0, 0});
  CHECK(ThreeDerivatives(cube_or([](const Tensor& x) { return x; }), 2) == Numbers{12, 12, 6});
}

TEST_CASE("derivatives of any order through too few trips are zeros") {
  const auto power = [](int trips) -> Unary {
    return [trips](const Tensor& x) {
      return Repeat(Int(trips), ScalarLike(1, x), [&](const Tensor& y) { return y * x; });
    };
  };
  CHECK(ThreeDerivatives(power(0), 3) == Numbers{0, 0, 0});
  CHECK(ThreeDerivatives(power(1), 3) == Numbers{1, 0, 0});
  CHECK(ThreeDerivatives(power(2), 3) == Numbers{6, 2, 0});
  // x would reach the result on the second trip.
  const Unary relay = [](const Tensor& x) {
    const auto once =
        CallbackOf([](const Tensors& v) { return Tensors{Call<"Less">({v[0], Int(1)})}; });
    const auto shift =
        CallbackOf([](const Tensors& v) { return Tensors{v[0] + Int(1), v[2], v[3], v[3]}; });
    return Loop(CurrentFrame(), *once, *shift,
                Tensors{Int(0), ScalarLike(1, x), ScalarLike(2, x), x})[1];
  };
  CHECK(ThreeDerivatives(relay, 3) == Numbers{0, 0, 0});
}

TEST_CASE("a gradient through a stack is right eagerly, and an error in a trace") {
  const Unary direct = [](const Tensor& x) {
    const Tensor stack = NewStack();
    Push(stack, x * x);
    return Pop(stack) + x;
  };
  const Unary pushed_in_a_loop = [](const Tensor& x) {
    const Tensor stack = NewStack();
    Repeat(Int(1), x, [&](const Tensor& y) { return Push(stack, y * y); });
    return Pop(stack) + x;
  };
  const Unary in_calls = [](const Tensor& x) {
    const Tensor stack = NewStack();
    Traced([&](const Tensors& in) {
      Push(stack, in[0] * in[0]);
      return Tensors();
    })({x});
    return Traced([&](const Tensors&) { return Tensors{Pop(stack)}; })({})[0] + x;
  };
  for (const Unary& f : {direct, pushed_in_a_loop, in_calls}) {
    CHECK(Value(Slope(TracedUnary(f))(Make(3))) == 7);
    CHECK_THROWS_WITH(TracedUnary(Slope(f))(Make(3)), ContainsSubstring("StackPopV2"));
  }
}

TEST_CASE("a stack that the gradient need not pass is no error") {
  const Unary of_constants = [](const Tensor& x) {
    const Tensor stack = NewStack();
    Push(stack, ScalarLike(5, x));
    return Pop(stack) * x;
  };
  const Unary aside = [](const Tensor& x) {
    const Tensor stack = NewStack();
    Push(stack, x);
    Pop(stack);
    return x * 5;
  };
  for (const Unary& f : {of_constants, aside}) CHECK(Value(TracedUnary(Slope(f))(Make(3))) == 5);
}

TEST_CASE("a gradient that would lack the term of a special function's parameter is an error") {
  const Tensor x = Make(3);
  const auto zeta = [](const Tensor& power, const Tensor& q) { return Call<"Zeta">({power, q}); };
  CHECK_THROWS_WITH(Slope([&](const Tensor& s) { return zeta(s * 2, x.Alias()) + s; })(x),
                    ContainsSubstring("Zeta has no gradient"));
  CHECK_THROWS_WITH(
      Slope([](const Tensor& n) { return Call<"Betainc">({n * 0.5, Make(0.5), n / (n + 4)}); })(x),
      ContainsSubstring("Betainc has no gradient"));
  CHECK_THROWS_WITH(Slope([](const Tensor& n) { return Call<"Polygamma">({n, Make(2)}); })(x),
                    ContainsSubstring("gradient of Polygamma"));
  CHECK(Value(Slope([&](const Tensor& s) { return zeta(Call<"StopGradient">({s}), Make(2)) + s; })(
            x)) == 1);
}

}  // namespace
}  // namespace capstan::testing
