#include "compiler/against_plain.h"
#include "core/allocator.h"
#include "runtime/variable.h"

namespace capstan::testing {
namespace {

// The memory that three runs leave behind.
int64_t BytesKeptBy(const AgainstPlain& plan, const Tensors& inputs) {
  const int64_t before = GetMemoryStats().live_bytes;
  for (int i = 0; i < 3; ++i) plan.Run(inputs);
  return GetMemoryStats().live_bytes - before;
}

}  // namespace

TEST_CASE("work on weights is kept, shared by plans, and never stale") {
  constexpr int64_t kSize = 50001;
  const Tensor gamma = NewVariable(Random({kSize}, 1));
  const Tensor variance = NewVariable(Positive({kSize}, 2));
  const auto scaled_with = [&](double epsilon) -> Program {
    return [&, epsilon](const Tensors& in) {
      const Tensor scale = Read(gamma) * Call<"Rsqrt">({Read(variance) + epsilon});
      return Tensors{in[0] * scale, in[0] - (scale + Read(gamma))};
    };
  };
  const Tensors x = {Random({2, kSize}, 3)};
  const AgainstPlain plan(scaled_with(0.5), x);
  CHECK(BytesKeptBy(plan, x) >= 2 * kSize * 4);
  CHECK(BytesKeptBy(AgainstPlain(scaled_with(0.5), x), x) < kSize);
  AgainstPlain(scaled_with(0.25), x).Check(x);
  for (const Tensor& variable : {gamma, variance}) {
    plan.Check(x);
    Call<"AssignAddVariableOp">({variable, Positive({kSize}, 4)});
    plan.Check(x);
    Variable::Of(variable).Assign(Positive({kSize}, 5));
    plan.Check(x);
  }
}

TEST_CASE("parts of one weight's memory, and memory that the host writes, are told apart") {
  const Tensor both = Positive({2, 5}, 1);
  const Tensor first = NewVariable(Positive({3, 5}, 2));
  const Tensor second = NewVariable(Positive({5}, 3));
  const Tensors x = {Random({5}, 4)};
  const AgainstPlain plan(
      [&](const Tensors& in) { return Tensors{in[0] * (Read(first) / Read(second))}; }, x);
  for (const size_t offset : {0, 20}) {
    Variable::Of(second).Assign(both.View(DType::kFloat32, {5}, offset));
    plan.Check(x);
  }
  static_cast<float*>(both.Expose())[7] = 9;
  plan.Check(x);
}

TEST_CASE("a weight that is stepped keeps nothing, and is updated in place") {
  constexpr int64_t kSize = 50000;
  const Tensor w = NewVariable(Random({kSize}, 1));
  const Tensors x = {Random({kSize}, 2)};
  const void* const place = Variable::Of(w).Read().raw();
  const Program use = [&](const Tensors& in) { return Tensors{in[0] * Call<"Tanh">({Read(w)})}; };
  SECTION("between calls") {
    const AgainstPlain plan(use, x);
    const int64_t before = GetMemoryStats().live_bytes;
    for (int i = 0; i < 3; ++i) {
      Call<"AssignAddVariableOp">({w, x[0]});
      CHECK(Difference(plan.Run(x)[0], use(x)[0]) == 0);
    }
    CHECK(GetMemoryStats().live_bytes - before < kSize);
  }
  SECTION("inside the function") {
    const AgainstPlain plan(
        [&](const Tensors& in) {
          const Tensor before = use(in)[0];
          Call<"AssignAddVariableOp">({w, in[0]});
          return Tensors{before, use(in)[0]};
        },
        x);
    for (int i = 0; i < 3; ++i) {
      const Tensor before = use(x)[0];
      const Tensors got = plan.Run(x);
      CheckSameBits(got, {before, use(x)[0]});
    }
  }
  SECTION("after work that gave a part of it") {
    const AgainstPlain plan(
        [&](const Tensors& in) {
          return Tensors{in[0] * Permuted(Reshape(Read(w), {kSize, 1}), {1, 0})};
        },
        x);
    plan.Check(x);
    Call<"AssignAddVariableOp">({w, x[0]});
    plan.Check(x);
  }
  CHECK(Variable::Of(w).Read().raw() == place);
}

TEST_CASE("widened weights are kept, and broadcast ones are not") {
  const Tensor half = NewVariable(Random({300, 200}, 1, DType::kFloat16));
  const Tensor row = NewVariable(Random({200}, 2));
  const Tensors x = {Random({300, 200}, 3)};
  const AgainstPlain widens(
      [&](const Tensors& in) { return Tensors{in[0] * Cast(Read(half), DType::kFloat32)}; }, x);
  CHECK(BytesKeptBy(widens, x) >= std::ssize(x[0].elements<float>()) * 4);
  widens.Check(x);
  const AgainstPlain tiles(
      [&](const Tensors& in) {
        return Tensors{in[0] * Call<"Tile">({Reshape(Read(row), {1, 200}), Ints({300, 1})})};
      },
      x);
  CHECK(BytesKeptBy(tiles, x) < x[0].size());
}

TEST_CASE("small weights are held between calls, and no change to one is missed") {
  Tensors variables;
  for (int i = 0; i < 9; ++i) variables.push_back(NewVariable(Positive({3}, i)));
  const Tensors x = {Random({3}, 9)};
  const AgainstPlain plan(
      [&](const Tensors& in) {
        Tensor y = in[0] + Read(variables[0]);
        for (const Tensor& variable : variables) y = y * Call<"Sqrt">({Read(variable)});
        return Tensors{y};
      },
      x);
  CHECK(plan.Count("ReadVariableOp") == 0);
  plan.Check(x);
  Call<"AssignAddVariableOp">({variables[0], Positive({3}, 10)});
  plan.Check(x);
  Variable::Of(variables[1]).Assign(Positive({3}, 11));
  plan.Check(x);
  const Tensor exposed = Variable::Of(variables[2]).Read();
  auto* const elements = static_cast<float*>(exposed.Expose());
  for (const float value : {4.0F, 9.0F}) {
    elements[1] = value;
    plan.Check(x);
  }
  Variable::Of(variables[3]).Reset();
  CHECK_THROWS_WITH(plan.Run(x), ContainsSubstring("has no value"));
}

TEST_CASE("a product reads a transposed weight where it lies") {
  const Tensor w = NewVariable(Random({37, 19}, 1));
  const Tensors x = {Random({5, 19}, 2), Random({2, 3, 19}, 3)};
  const AgainstPlain plan(
      [&](const Tensors& in) {
        const Tensor flipped = Permuted(Read(w), {1, 0});
        return Tensors{Call<"MatMul">({in[0], flipped}), Call<"BatchMatMulV2">({in[1], flipped})};
      },
      x);
  CHECK(plan.Length() == 2);
  plan.Check(x);
}

}  // namespace capstan::testing
