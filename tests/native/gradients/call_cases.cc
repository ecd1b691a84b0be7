#include "gradients/cases.h"
#include "graph/control_flow.h"
#include "graph/trace.h"
#include "runtime/call.h"
#include "support/programs.h"

namespace capstan::testing {
namespace {

// With an op that has state in it, a body takes the stateful form of its op.
Tensor Curve(const Tensor& x, const Tensor& y, bool stateful) {
  const Tensor curve = Call<"Tanh">({x * y});
  return stateful ? Call<"CheckNumerics">({curve}, {{"message", "curve"}}) : curve;
}

}  // namespace

// The harness also traces each case, and there these ops' own rules apply.
CAPSTAN_GRADIENT_CASES(Calls) {
  for (const bool stateful : {false, true}) {
    const auto add = [&](const char* op, const std::function<Tensor(const Tensors&)>& program) {
      cases.Chain(op, {X({2}), X({2})}, [=](const Tensors& x) -> Tensors { return {program(x)}; })
          .Covers(op);
    };
    add(stateful ? "StatefulPartitionedCall" : "PartitionedCall", [=](const Tensors& x) {
      return Traced([=](const Tensors& in) { return Tensors{Curve(in[0], in[1], stateful)}; })(
          x)[0];
    });
    add("BatchFunction", [=](const Tensors& x) {
      const auto trace = New<Trace>(EmptyFrame());
      const Frame frame = trace->FrameInside(EmptyFrame());
      Tensors curve;
      {
        const FrameScope scope(frame);
        const Tensor first = trace->AddArgument(x[0].type());
        curve.push_back(Curve(first, trace->AddArgument(x[1].type()), stateful));
      }
      return Call<"BatchFunction">(x, {{"f", RefTo(trace->Close("curve", curve).function)},
                                       {"Tout", std::vector{DType::kFloat64}},
                                       {"num_batch_threads", 1},
                                       {"max_batch_size", 8},
                                       {"batch_timeout_micros", 100}});
    });
    add(stateful ? "If" : "StatelessIf", [=](const Tensors& x) {
      return Cond(
          Literal(Tensor::Of(false)), [&] { return x[0] * 2.0; },
          [&] { return Curve(x[0], x[1], stateful); });
    });
    add(stateful ? "Case" : "StatelessCase", [=](const Tensors& x) {
      const auto first = CallbackOf([&](const Tensors&) { return Tensors{x[0] * x[0]}; });
      const auto last =
          CallbackOf([&](const Tensors&) { return Tensors{Curve(x[0], x[1], stateful)}; });
      return Branch(CurrentFrame(), CallKind::kCase, Int(7), {first, first, last})[0];
    });
    add(stateful ? "While" : "StatelessWhile", [=](const Tensors& x) {
      return Repeat(Int(3), x[0], [&](const Tensor& y) { return Curve(y, x[1], stateful) + y; });
    });
  }
  cases.Op("PlaceholderWithDefault", {X({2})}, {{"shape", Shape{-1}}});
}

}  // namespace capstan::testing
