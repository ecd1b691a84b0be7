#include "formats/tensorflow/graph_def/export.h"
#include "graph/calls.h"
#include "graph/compiled.h"
#include "ops/random/streams.h"
#include "runtime/call.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor Draw() {
  return Call<"RandomUniform">({Ints({})}, {{"dtype", DType::kFloat32}, {"seed", 3}, {"seed2", 4}});
}

Numbers Stream(int length) {
  SetRandomSeed(1);
  Numbers numbers;
  while (std::ssize(numbers) < length) numbers.push_back(Value(Draw()));
  REQUIRE(numbers[0] != numbers[1]);
  return numbers;
}

// The first call runs the plain plan, and the later ones the compiled plan.
void CheckEachResultFollowsTheStream(const Program& traced) {
  for (int round = 0; round < 2; ++round) {
    for (const double number : Stream(4)) {
      for (const Tensor& result : traced({})) CHECK(Value(result) == number);
    }
  }
}

TEST_CASE("each seeded node has a copy of its stream, which setting the seed restarts") {
  CheckEachResultFollowsTheStream(Traced([](const Tensors&) { return Tensors{Draw(), Draw()}; }));
}

TEST_CASE("each call in a function has its own copies, inlined or not") {
  const Program inner = Traced([](const Tensors&) { return Tensors{Draw()}; });
  const Program middle =
      Traced([&](const Tensors&) { return Tensors{inner({})[0], inner({})[0]}; });
  CheckEachResultFollowsTheStream(Traced([&](const Tensors&) {
    Tensors results = middle({});
    results.append(middle({}));
    const auto call = [&] { return inner({})[0]; };
    results.push_back(Cond(Literal(Tensor::Of(true)), call, call));
    results.push_back(
        Repeat(Int(1), Scalar(0, DType::kFloat32), [&](const Tensor&) { return call(); }));
    return results;
  }));
}

TEST_CASE("a function that is written and read again has the same copies") {
  const Program inner = Traced([](const Tensors&) { return Tensors{Draw()}; });
  const Compiled outer([&](const Tensors&) { return Tensors{inner({})[0], inner({})[0], Draw()}; },
                       {});
  proto::FunctionDefLibrary written;
  const std::string name = FunctionExporter(written).Add(outer.closure.function);
  const auto library = std::make_shared<FunctionLibrary>();
  library->Add(written);
  CheckEachResultFollowsTheStream([&](const Tensors&) {
    return CallFunction(EmptyFrame(), Context::Default(), library->Get(name), {});
  });
}

TEST_CASE("a call that is differentiated in a trace keeps its own copy") {
  const Unary scaled = TracedUnary([](const Tensor& x) { return x * Draw(); });
  CheckEachResultFollowsTheStream(Traced([&](const Tensors&) {
    const auto slope = [&] { return Derivative(scaled)(Scalar(2, DType::kFloat32)); };
    return Tensors{slope(), slope()};
  }));
}

TEST_CASE("a stream outlasts the many that are forgotten with their functions") {
  const Program draw = [](const Tensors&) { return Tensors{Draw()}; };
  const Program kept = Traced(draw);
  const Numbers stream = Stream(3);
  SetRandomSeed(1);
  CHECK(Value(Draw()) == stream[0]);
  CHECK(Value(kept({})[0]) == stream[0]);
  for (int i = 0; i < 200; ++i) REQUIRE(Value(Traced(draw)({})[0]) == stream[0]);
  CHECK(Value(kept({})[0]) == stream[1]);
  CHECK(Value(Draw()) == stream[1]);
}

}  // namespace
}  // namespace capstan::testing
