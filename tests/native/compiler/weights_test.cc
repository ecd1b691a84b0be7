#include <atomic>
#include <thread>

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

TEST_CASE("a filter or statistic that another thread has changed is never stale") {
  constexpr int64_t kChannels = 32;
  constexpr int kChanges = 60;
  const auto filled = [](const Dims& dims, double value) {
    return Call<"Fill">({Ints(dims), Scalar(value, DType::kFloat32)});
  };
  // Each result is the sum of what the filter and the vectors hold.
  const int64_t size = GENERATE(1, 3);
  const Dims filter_dims = {size, size, kChannels, kChannels};
  Tensors variables = {NewVariable(filled(filter_dims, 0))};
  for (int i = 0; i < 8; ++i) variables.push_back(NewVariable(filled({kChannels}, 0)));
  const Tensors x = {
      filled({1, 10, 10, kChannels}, 1.0 / static_cast<double>(size * size * kChannels))};
  const AgainstPlain plan(
      [&](const Tensors& in) {
        Tensor y = Call<"Conv2D">({in[0], Read(variables[0])}, Sliding("VALID"));
        for (size_t i = 1; i < variables.size(); ++i) y = y - (-Read(variables[i]));
        return Tensors{y};
      },
      x);
  std::atomic<int> changes = 0;
  std::atomic<int> runs = 0;
  std::thread writer([&] {
    for (int i = 0; i < kChanges; ++i) {
      // Enough runs for everything to be kept, but for some changes none.
      for (const int wanted = runs + i % 5; runs < wanted;) std::this_thread::yield();
      const Tensor& variable = variables[i % 2 == 0 ? 0 : 1 + i % 8];
      const Tensor ones = filled(i % 2 == 0 ? filter_dims : Dims{kChannels}, 1);
      if (i % 3 == 0) {
        Variable::Of(variable).Assign(Read(variable) + ones);
      } else {
        Call<"AssignAddVariableOp">({variable, ones});
      }
      ++changes;
    }
  });
  for (int before = 0; before < kChanges; ++runs) {
    before = changes;
    const Numbers sums = Values(plan.Run(x)[0]);
    const auto [least, most] = std::ranges::minmax(sums);
    CHECK(least > before - 0.1);
    CHECK(most < changes + 1.1);
    CHECK(most - least < 0.1);
  }
  writer.join();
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
