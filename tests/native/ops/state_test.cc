// Variables, optimizer ops and random ops.

#include <cmath>
#include <thread>

#include "autodiff/tape.h"
#include "runtime/call.h"
#include "runtime/context.h"
#include "runtime/execute.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

template <typename Compute>
Tensor WithThreads(int count, const Compute& compute) {
  const UsingThreads threads(count);
  return compute();
}

// The variable and its two slots after one step, as the rows of a matrix.
Tensor AdamStep(const Tensor& var, const Tensor& m, const Tensor& v, const Tensor& grad) {
  Tensors inputs = {NewVariable(var), NewVariable(m), NewVariable(v)};
  for (const double scalar : {0.5, 0.75, 0.125, 0.875, 0.9375, 0.0625}) {
    inputs.push_back(ScalarLike(scalar, grad));
  }
  inputs.push_back(grad);
  Call<"ResourceApplyAdam">(inputs);
  return Call<"Pack">({Read(inputs[0]), Read(inputs[1]), Read(inputs[2])});
}

Tensor Draw(const std::string& op, DType dtype, int64_t count, const Tensors& bounds = {}) {
  Tensors inputs = {Ints({count})};
  inputs.append(CallAll<"StatelessRandomGetKeyCounter">({Ints({7, -3})}));
  inputs.push_back(Int(3));
  inputs.append(bounds);
  return CallFirst(GetOp(op), inputs, {{"dtype", dtype}});
}

}  // namespace

TEST_CASE("a fused Adam step matches its formula at any size and thread count") {
  const int64_t size = GENERATE(1, 37, 100003);
  for (const auto& item : {std::pair{DType::kFloat32, 1e-6},
                           {DType::kFloat64, 1e-14},
                           {DType::kFloat16, 5e-3},
                           {DType::kComplex64, 1e-5}}) {
    const DType dtype = item.first;
    CAPTURE(size, ToString(dtype));
    const Tensor var = Random({size}, 1, dtype);
    const Tensor m = Random({size}, 2, dtype);
    const Tensor v = Random({size}, 3, dtype, 0.5, 1);
    const Tensor g = Random({size}, 4, dtype);
    const Tensor new_m = m * 0.875 + g * 0.125;
    const Tensor new_v = v * 0.9375 + g * g * 0.0625;
    const Tensor new_var = var - new_m * 0.125 / (Call<"Sqrt">({new_v}) + 0.0625);
    const auto step = [&] { return AdamStep(var, m, v, g); };
    ForEachTarget([&] {
      CHECK(Difference(WithThreads(1, step), Call<"Pack">({new_var, new_m, new_v})) < item.second);
      CHECK(Difference(WithThreads(3, step), WithThreads(1, step)) == 0);
    });
  }
}

TEST_CASE("an update leaves the thread's handling of denormals as it was") {
  AdamStep(Make(1), Make(1e-38), Make(1e-38), Make(0));
  volatile float tiny = 1e-38F;
  CHECK(tiny / 16 > 0);
}

TEST_CASE("a sparse update with a bad index changes nothing") {
  const Tensor var = NewVariable(Make({2}, {1, 2}));
  const Tensor accum = NewVariable(Make({2}, {0, 0}));
  const Tensor grad = Make({2}, {1, 1});
  CHECK_THROWS_WITH(
      Call<"ResourceSparseApplyKerasMomentum">({var, accum, Make(1), grad, Ints({0, 2}), Make(0)}),
      ContainsSubstring("index 2 is not a row of float32[2]"));
  CHECK_THROWS_WITH(Call<"ResourceScatterAdd">({var, Ints({0, 2}), grad}), ContainsSubstring("2"));
  CHECK(Values(Read(var)) == Numbers{1, 2});
}

TEST_CASE("updates from several threads are not lost") {
  const Tensor counter = NewVariable(Make({2}, {0, 0}, DType::kInt16));
  const auto count = [&] {
    for (int i = 0; i < 2000; ++i) {
      const Tensor snapshot = Read(counter);
      Call<"AssignAddVariableOp">({counter, Make({2}, {1, 1}, DType::kInt16)});
      Call<"ResourceScatterAdd">({counter, Int(1), Make(1, DType::kInt16)});
    }
  };
  std::thread other(count);
  count();
  other.join();
  CHECK(Values(Read(counter)) == Numbers{4000, 8000});
}

TEST_CASE("a named variable lives in its context until it is destroyed") {
  const auto context = New<Context>();
  const auto run = [&](const char* op, const Tensors& inputs, const Attrs& attrs = {}) {
    return Execute(EmptyFrame(), *context, *Prepare(op, attrs), inputs);
  };
  const Attrs named = {{"dtype", DType::kFloat32}, {"shape", Shape()}, {"shared_name", "w"}};
  run("AssignVariableOp", {run("VarHandleOp", {}, named)[0], Make(4)});
  CHECK(Value(Read(run("VarHandleOp", {}, named)[0])) == 4);
  run("DestroyResourceOp", run("VarHandleOp", {}, named));
  CHECK(context->resources.Names().empty());
}

TEST_CASE("gathering from a variable gives sparse rows") {
  const Tensor table = NewVariable(Make({3, 2}, {1, 2, 3, 4, 5, 6}));
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(EmptyFrame());
  Tensor squares;
  {
    const FrameScope scope(frame);
    squares = Call<"Square">(
        {Call<"ResourceGather">({table, Ints({2, 0, 2})}, {{"dtype", DType::kFloat32}})});
  }
  const Gradient gradient = tape->Differentiate({{&squares, 1}, {&table, 1}})[0];
  CHECK(gradient.is_sparse());
  CHECK(Values(gradient.ToDense()) == Numbers{2, 4, 0, 0, 20, 24});
}

// The expected numbers in the next two tests are TensorFlow 2.19.1's.
TEST_CASE("stateless draws are TensorFlow's on any target and number of threads") {
  struct Case {
    const char* op;
    DType dtype;
    Numbers at_0_5_1000;
  };
  const char* uniform = "StatelessRandomUniformV2";
  const char* normal = "StatelessRandomNormalV2";
  const char* truncated = "StatelessTruncatedNormalV2";
  for (const Case& test :
       {Case{uniform, DType::kFloat32, {0.434642196, 0.31938231, 0.348782778}},
        {uniform, DType::kFloat64, {0.477137782, 0.912343327, 0.796214107}},
        {uniform, DType::kFloat16, {0.588867188, 0.379882812, 0.228515625}},
        {uniform, DType::kBFloat16, {0.7109375, 0.0390625, 0.828125}},
        {normal, DType::kFloat32, {0.514737666, -0.433924586, 1.100408673}},
        {normal, DType::kFloat64, {-0.145610778, 1.651699582, -0.663955511}},
        {normal, DType::kFloat16, {0.514648438, -0.433837891, 1.100585938}},
        {truncated, DType::kFloat32, {0.514737666, -0.017789517, -1.360409737}},
        {truncated, DType::kFloat64, {-0.145610778, -0.159659123, -0.245997309}}}) {
    CAPTURE(test.op, ToString(test.dtype));
    const auto draw = [&] { return Draw(test.op, test.dtype, 20001); };
    const Tensor picked = Call<"GatherV2">({draw(), Ints({0, 5, 1000}), Int(0)});
    CHECK(Difference(Converted(picked, DType::kFloat64),
                     Make({3}, test.at_0_5_1000, DType::kFloat64)) < 1e-6);
    const Tensor whole = draw();
    ForEachTarget([&] { CHECK(Difference(draw(), whole) == 0); });
  }
  const auto integers = [](DType dtype) {
    return Values(
        Draw("StatelessRandomUniformIntV2", dtype, 6, {Int(-5, dtype), Int(1000, dtype)}));
  };
  CHECK(integers(DType::kInt32) == Numbers{932, 187, 868, 108, 337, 739});
  CHECK(integers(DType::kInt64) == Numbers{434, 711, 166, 718, 922, 71});
}

TEST_CASE("a seeded op moves along its stream until the caches are cleared") {
  const Attrs seeds = {{"seed", 5}, {"seed2", 9}, {"dtype", DType::kFloat32}};
  NamedObjects& caches = Context::Default().caches;
  caches.Clear();
  CHECK(Value(Call<"Max">({Call<"RandomUniform">({Ints({3})}, seeds), Int(0)})) ==
        Approx(0.85900664));
  CHECK(Value(Call<"Max">({Call<"RandomUniform">({Ints({3})}, seeds), Int(0)})) ==
        Approx(0.80001676));
  caches.Clear();
  CHECK(Values(Call<"RandomShuffle">({Ints({0, 1, 2, 3, 4, 5, 6, 7})}, seeds)) ==
        Numbers{6, 2, 5, 7, 0, 1, 3, 4});
  caches.Clear();
  CHECK(Values(Call<"Multinomial">({Make({2, 3}, {0, 1, 2, 1, 1, -1}), Int(6)}, seeds)) ==
        Numbers{2, 2, 2, 0, 2, 2, 1, 0, 0, 1, 0, 0});
  CHECK_THROWS_WITH(Call<"Multinomial">({Make({1, 2}, {NAN, -INFINITY}), Int(1)}),
                    ContainsSubstring("row 0 of logits has no finite element"));
}

}  // namespace capstan::testing
