#include "graph/control_flow.h"

#include "compiler/run.h"
#include "core/allocator.h"
#include "graph/gradients/graph_gradients.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor Number(double value) { return Make(value, DType::kFloat64); }
Tensor IsPositive(const Tensor& x) { return Call<"Greater">({x, ScalarLike(0, x)}); }
Tensor Tanh(const Tensor& x) { return Call<"Tanh">({x}); }

// Builds `f` in a graph with no tape, and differentiates the finished nodes.
Tensor DerivativeInGraph(const Unary& f, const Tensor& x, int order) {
  const auto trace = New<Trace>(EmptyFrame());
  const Ref<Graph> graph = &trace->graph();
  const Tensor input = trace->AddArgument({x.dtype(), Shape::Unknown()});
  const Frame frame = trace->FrameInside(EmptyFrame());
  Tensor y;
  {
    const FrameScope scope(frame);
    y = f(input);
  }
  for (int i = 0; i < order; ++i) {
    y = graph->TensorOf(AddGradients(graph, "gradients", {graph->EndpointOf(y)},
                                     {graph->EndpointOf(input)}, {})[0]);
  }
  const Trace::Closure closure = trace->Close("graph", {&y, 1});
  Tensors arguments = {x};
  arguments.append(closure.captures);
  return RunFunction(*closure.function, EmptyFrame(), Context::Default(), arguments)[0];
}

// Run eagerly, control flow is unrolled by the host. That is the oracle for every other way.
void CheckEveryWayAgrees(const Unary& f, const Tensor& x, int highest_order) {
  for (int order = 0; order <= highest_order; ++order) {
    CAPTURE(order);
    const Tensor unrolled = Derivative(f, order)(x);
    for (int inside = 0; inside <= order; ++inside) {
      CAPTURE(inside);
      const Unary split = Derivative(TracedUnary(Derivative(f, inside)), order - inside);
      CHECK(Difference(split(x), unrolled) < 1e-10);
    }
    CHECK(Difference(TracedUnary(Derivative(TracedUnary(f), order))(x), unrolled) < 1e-10);
    CHECK(Difference(DerivativeInGraph(f, x, order), unrolled) < 1e-10);
  }
}

}  // namespace

TEST_CASE("a branch has the unrolled derivatives") {
  const Unary f = [](const Tensor& x) {
    return Cond(
        IsPositive(SumAll(x)), [&] { return x * x * Tanh(x); }, [&] { return Tanh(x * -2.0); });
  };
  CheckEveryWayAgrees(f, Make({2}, {0.5, 2}, DType::kFloat64), 3);
  CheckEveryWayAgrees(f, Make({2}, {0.5, -2}, DType::kFloat64), 3);
}

TEST_CASE("a loop has the unrolled derivatives") {
  const int trips = GENERATE(0, 1, 4);
  const Unary f = [&](const Tensor& x) {
    return Repeat(Int(trips), Tanh(x), [&](const Tensor& y) { return Tanh(y * x) + y; });
  };
  CheckEveryWayAgrees(f, Make({2}, {0.5, -0.3}, DType::kFloat64), 3);
}

TEST_CASE("nested loops and branches have the unrolled derivatives to third order") {
  const Unary f = [](const Tensor& x) {
    return Repeat(Int(3), x, [&](const Tensor& outer) {
      return Repeat(Int(2), outer, [&](const Tensor& y) {
        return Cond(IsPositive(y), [&] { return Tanh(y * x) - 0.4; }, [&] { return y * y + x; });
      });
    });
  };
  CheckEveryWayAgrees(f, Number(0.7), 3);
}

TEST_CASE("a loop whose value grows is traced again with that dimension unknown") {
  const Unary f = [](const Tensor& x) {
    return SumAll(Repeat(Int(3), Reshape(x, {1}), [&](const Tensor& y) {
      return Call<"ConcatV2">({y, Tanh(y * x), Int(0)});
    }));
  };
  CheckEveryWayAgrees(f, Number(0.7), 2);
}

TEST_CASE("an input that only the untaken branch or a loop of no trips uses gets zeros") {
  const Program branch = Traced([](const Tensors& in) {
    return Tensors{
        Cond(IsPositive(in[0]), [&] { return in[0] * 2.0; }, [&] { return in[1] * 3.0; })};
  });
  const Program loop = Traced([](const Tensors& in) {
    return Tensors{Repeat(Int(0), in[0] * 2.0, [&](const Tensor& y) { return y * in[1]; })};
  });
  const Tensors inputs = {Number(1), Number(5), Number(9)};
  for (const Program& program : {branch, loop}) {
    const Tensors eager = GradientsOf(program, inputs);
    CHECK(Value(eager[0]) == 2);
    CHECK(Value(eager[1]) == 0);
    CHECK_FALSE(eager[2]);
    const Tensors traced = Traced([&](const Tensors& in) {
      const Tensors gradients = GradientsOf(program, in);
      CHECK_FALSE(gradients[2]);
      return Tensors{gradients[0], gradients[1]};
    })(inputs);
    CHECK(Value(traced[0]) == 2);
    CHECK(Value(traced[1]) == 0);
  }
}

TEST_CASE("differentiating a loop runs its side effects once, at the values that were read") {
  const Tensor w = NewVariable(Number(2));
  const Unary f = [&](const Tensor& x) {
    return Repeat(Int(3), x, [&](const Tensor& y) {
      Call<"AssignAddVariableOp">({w, Scalar(1, DType::kFloat64)});
      return y * y * Read(w);
    });
  };
  const auto restarted = [&](const Unary& g) {
    Call<"AssignVariableOp">({w, Number(2)});
    const double result = Value(g(Number(0.5)));
    CHECK(Value(Read(w)) == 5);
    return result;
  };
  const double unrolled = restarted(Derivative(f, 2));
  CHECK(restarted(TracedUnary(Derivative(f, 2))) == Approx(unrolled));
  CHECK(restarted([&](const Tensor& x) { return DerivativeInGraph(f, x, 2); }) == Approx(unrolled));
}

TEST_CASE("a captured variable's shape is known in calls, branches, loops and their gradients") {
  const Tensor w = NewVariable(Make({3}, {1, 2, 3}));
  const Unary use = [&](const Tensor& x) {
    const Tensor value = Read(w);
    CHECK(value.shape() == Shape{3});
    return x * SumAll(value * value);
  };
  const Tensors gradients = Traced([&](const Tensors& in) {
    const Tensors found = GradientsOf(
        [&](const Tensors&) {
          return Tensors{Repeat(Int(2), in[0], [&](const Tensor& y) {
            return Cond(IsPositive(y), [&] { return TracedUnary(use)(y); }, [&] { return use(y); });
          })};
        },
        {w});
    CHECK(found[0].shape() == Shape{3});
    return found;
  })({Make(1)});
  CHECK(Values(gradients[0]) == Numbers{56, 112, 168});
}

TEST_CASE("a function is traced once for each signature, or once for a fixed one") {
  int traces = 0;
  const Program twice = [&](const Tensors& in) {
    ++traces;
    return Tensors{in[0] * 2.0};
  };
  const bool fixed = GENERATE(false, true);
  const Program f = fixed ? Traced(twice, {{DType::kFloat32, {-1}}}) : Traced(twice);
  f({Make({1}, {1})});
  f({Make({1}, {2})});
  CHECK(Values(f({Make({2}, {3, 4})})[0]) == Numbers{6, 8});
  CHECK(traces == (fixed ? 1 : 2));
  if (fixed)
    CHECK_THROWS_WITH(f({Make(1)}), ContainsSubstring("must be float32[?], got float32[]"));
}

TEST_CASE("misuse of traces is an error that says where") {
  Tensor leaked;
  TracedUnary([&](const Tensor& x) { return leaked = Tanh(x); })(Number(1));
  CHECK_THROWS_WITH(leaked * 2.0, ContainsSubstring("'Tanh:0'") && ContainsSubstring("its trace"));
  CHECK_THROWS_WITH(TracedUnary([&](const Tensor& x) { return x * leaked; })(Number(1)),
                    ContainsSubstring("'Tanh:0'"));

  const Unary disagreeing = TracedUnary([](const Tensor& x) {
    return Cond(IsPositive(x), [&] { return x; }, [&] { return Int(1); });
  });
  CHECK_THROWS_WITH(disagreeing(Number(1)), ContainsSubstring("float64[] in the true branch") &&
                                                ContainsSubstring("int32[]"));

  Unary endless;
  endless = TracedUnary([&](const Tensor& x) { return endless(x); });
  CHECK_THROWS_WITH(endless(Number(1)), ContainsSubstring("nested too deeply"));
}

TEST_CASE("a long loop's gradient needs no deep recursion and leaves nothing behind") {
  const int64_t handles = GetMemoryStats().live_handles;
  {
    const Unary f = [](const Tensor& x) {
      return Repeat(Int(100000), x, [&](const Tensor& y) { return y * x; });
    };
    CHECK(Value(TracedUnary(Derivative(f))(Number(1))) == 100001);
    CHECK(Value(Derivative(TracedUnary(f))(Number(1))) == 100001);
  }
  CHECK(GetMemoryStats().live_handles == handles);
}

}  // namespace capstan::testing
