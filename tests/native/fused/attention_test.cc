#include <limits>

#include "core/allocator.h"
#include "cpu/random/random.h"
#include "fused/against_body.h"
#include "graph/compiled.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr float kEndless = std::numeric_limits<float>::infinity();
constexpr float kLowestScore = std::numeric_limits<float>::lowest();

struct AttentionSizes {
  int64_t batch;
  int64_t heads;
  int64_t key_heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  int64_t value_width;
};

FusedCall AttentionOf(const AttentionSizes& s, const Tensors& options = {}, Attrs attrs = {}) {
  Tensors inputs = {Random({s.batch, s.heads, s.queries, s.width}, 1),
                    Random({s.batch, s.key_heads, s.keys, s.width}, 2, DType::kFloat32, -3, 3),
                    Random({s.batch, s.key_heads, s.keys, s.value_width}, 3), Make(0.4)};
  inputs.append(options);
  return {"_Attention", inputs, std::move(attrs), {0, 1, 2}};
}

Tensor CausalFrom(int64_t position) { return Make(static_cast<double>(position), DType::kInt32); }
Tensor DropoutSeed() { return Make({2}, {7, 11}, DType::kInt64); }

Tensor SomeVisible(const Shape& shape) { return Call<"Greater">({Random(shape, 4), Make(-0.3)}); }

// [query, key]: true for the keys before the query's number plus `lead`.
Tensor Staircase(int64_t queries, int64_t keys, int64_t lead) {
  const Tensor ends = Call<"Range">({Int(lead), Int(lead + queries), Int(1)});
  return Call<"Less">({Call<"Range">({Int(0), Int(keys), Int(1)}), Reshape(ends, {queries, 1})});
}

TEST_CASE("attention gives its body's results at any size") {
  const AttentionSizes s = GENERATE(values<AttentionSizes>({{1, 1, 1, 1, 1, 1, 1},
                                                            {2, 3, 3, 5, 7, 3, 9},
                                                            {1, 4, 2, 1, 1100, 16, 24},
                                                            {1, 8, 1, 1, 70, 8, 8},
                                                            {1, 1, 1, 101, 275, 17, 66},
                                                            {2, 6, 2, 37, 64, 32, 5}}));
  CAPTURE(s.queries, s.keys);
  ForEachTarget([&] {
    AttentionOf(s).CheckGradients();
    AttentionOf(s, {CausalFrom(s.keys - s.queries)}).CheckGradients();
    AttentionOf(s, {CausalFrom(0), DropoutSeed()}, {{"dropout", 0.3F}}).CheckGradients();
  });
}

TEST_CASE("attention takes each operand in either layout, and keys that a batch shares") {
  const int swapped = GENERATE(0, 1, 2, 3);
  FusedCall call = AttentionOf({2, 4, 2, 9, 20, 5, 6}, {SomeVisible({2, 4, 9, 20})});
  const char* layouts[] = {"query_layout", "key_layout", "value_layout", "output_layout"};
  call.attrs.push_back({layouts[swapped], "BTHF"});
  if (swapped < 3) {
    call.inputs[swapped] = Call<"Transpose">({call.inputs[swapped], Ints({0, 2, 1, 3})});
  }
  call.CheckGradients();
  if (swapped == 1 || swapped == 2) {
    call.inputs[swapped] = Random(Shape{1}.Concat(call.inputs[swapped].shape().Slice(1)), 5);
    call.CheckGradients();
  }
}

TEST_CASE("attention's masks and biases broadcast on any axis") {
  const int kept = GENERATE(range(0, 16));
  Dims dims = {2, 4, 7, 150};
  for (int axis = 0; axis < 4; ++axis) dims[axis] = (kept >> axis & 1) != 0 ? dims[axis] : 1;
  const Shape shape = kept == 0 ? Shape() : Shape(dims).Slice(kept % 2 == 0 ? 1 : 0);
  CAPTURE(kept);
  const AttentionSizes sizes = {2, 4, 2, 7, 150, 4, 3};
  AttentionOf(sizes, {Random(shape, 6)}).CheckGradients();
  AttentionOf(sizes, {SomeVisible(shape)}, {{"replaces_hidden", true}}).CheckGradients();
  FusedCall both = AttentionOf(sizes, {Random(shape, 6), SomeVisible(shape)});
  both.sources = {0, 1, 2, 4};
  both.CheckGradients();
}

TEST_CASE("a query that sees no key, or few, gives what attention's body gives") {
  const float hidden = GENERATE(-kEndless, kLowestScore, -1e9F, -2.0F);
  const int64_t lead = GENERATE(-2, 1);
  CAPTURE(hidden, lead);
  const AttentionSizes sizes = {1, 2, 2, 60, 170, 4, 3};
  const Tensor visible = Staircase(60, 170, lead);
  ForEachTarget([&] {
    AttentionOf(sizes, {Select(visible, Make(0), Make(hidden))}).CheckGradients();
    for (const char* flag : {"replaces_hidden", "zeroes_hidden", "zeroes_nan"}) {
      CAPTURE(flag);
      const Attrs attrs = {{"hidden", hidden}, {flag, true}};
      AttentionOf(sizes, {visible}, attrs).CheckGradients();
      AttentionOf(sizes, {CausalFrom(lead - 1)}, attrs).CheckGradients();
    }
  });
}

TEST_CASE("NaN, infinity and huge scores come out of attention as they do out of its body") {
  const float special = GENERATE(std::numeric_limits<float>::quiet_NaN(), kEndless, -kEndless);
  const int operand = GENERATE(0, 1, 2);
  const bool is_last = GENERATE(false, true);
  CAPTURE(special, operand, is_last);
  const auto finiteness = [](const Program& program, const Tensors& inputs) {
    Tensors results = program(inputs);
    results.append(GradientsOf(program, inputs));
    Numbers flags;
    for (const Tensor& result : results) {
      for (const double flag : Values(Call<"IsFinite">({result}))) flags.push_back(flag);
    }
    return flags;
  };
  for (const char* flag : {"replaces_hidden", "zeroes_hidden", "zeroes_nan"}) {
    CAPTURE(flag);
    const FusedCall call = AttentionOf({1, 1, 1, 20, 150, 3, 2}, {CausalFrom(0)}, {{flag, true}});
    const Tensor& spoilt = call.inputs[operand];
    spoilt.data<float>()[is_last ? spoilt.size() - 1 : 0] = special;
    call.CheckValues();
    const auto of_three = [&](Tensors (FusedCall::*run)(const Tensors&) const) -> Program {
      return [&, run](const Tensors& x) {
        return (call.*run)({x[0], x[1], x[2], call.inputs[3], call.inputs[4]});
      };
    };
    const Tensors three = {call.inputs[0], call.inputs[1], call.inputs[2]};
    CHECK((finiteness(of_three(&FusedCall::Fused), three) ==
           finiteness(of_three(&FusedCall::Body), three)));
  }
  // A hidden key outweighs its penalty.
  const FusedCall call = AttentionOf({1, 1, 1, 20, 150, 1, 2}, {CausalFrom(0)});
  call.inputs[1].data<float>()[149] = 1e12F;
  call.CheckValues();
}

TEST_CASE("attention takes empty operands") {
  const int empty = GENERATE(range(0, 6));
  const auto size = [&](int axis) { return axis == empty ? 0 : 3; };
  CAPTURE(empty);
  AttentionOf({size(0), size(1), size(1), size(2), size(3), size(4), size(5)}, {CausalFrom(0)})
      .CheckGradients();
}

TEST_CASE("attention has its body's derivatives of second order, eagerly and in traces") {
  FusedCall call = AttentionOf({2, 2, 1, 5, 6, 3, 4},
                               {Random({5, 6}, 6), SomeVisible({6}), CausalFrom(1), DropoutSeed()},
                               {{"dropout", 0.2F}, {"zeroes_hidden", true}});
  call.CheckEveryUse();
  call.sources = {1, 4};
  call.CheckEveryUse();
  call.sources = {3};
  call.CheckEveryUse();
}

TEST_CASE("attention's gradients repeat exactly") {
  const UsingThreads threads(3);
  const FusedCall call = AttentionOf({1, 2, 1, 200, 200, 16, 16}, {CausalFrom(0)});
  const Program attend = [&](const Tensors& x) {
    return call.Fused({x[0], x[1], x[2], call.inputs[3], call.inputs[4]});
  };
  const Tensors three = {call.inputs[0], call.inputs[1], call.inputs[2]};
  const Tensors first = GradientsOf(attend, three);
  for (int i = 0; i < 5; ++i) CheckSameBits(GradientsOf(attend, three), first);
}

TEST_CASE("the words that dropout draws in bulk are those of each block by itself") {
  constexpr uint64_t kBlocks = 21;
  const uint64_t low = GENERATE(uint64_t{0xFFFFFFFA}, std::numeric_limits<uint64_t>::max() - 9);
  const cpu::Philox stream = {0x1234567890ABCDEF, low, 0x7777777700000005};
  std::vector<uint32_t> wanted;
  for (uint64_t i = 0; i < kBlocks; ++i) {
    for (const uint32_t word : stream.Skipped(i).Block()) wanted.push_back(word);
  }
  ForEachVectorTarget([&] {
    std::vector<uint32_t> words(4 * kBlocks);
    cpu::FillWords(stream, words.data(), kBlocks);
    CHECK(words == wanted);
  });
}

TEST_CASE("attention never holds its matrix of scores") {
  constexpr int64_t kLength = 2048;
  const UsingThreads threads(2);
  const Tensor x = Random({1, 1, kLength, 4}, 1);
  const Program attend = [](const Tensors& in) {
    return FusedCall{"_Attention", {}, {{"dropout", 0.1F}}}.Fused(
        {in[0], in[0], in[0], Make(1), CausalFrom(0), DropoutSeed()});
  };
  TrimPool();
  const MemoryStats before = GetMemoryStats();
  GradientsOf(attend, {x});
  // A block that has been freed stays in the pool for a while.
  CHECK(GetMemoryStats().pooled_bytes - before.pooled_bytes < kLength * kLength);
}

TEST_CASE("attention refuses operands that do not fit") {
  const auto refuses = [](const FusedCall& call, const char* cause) {
    CHECK_THROWS_WITH(call.Fused(call.inputs), ContainsSubstring(cause));
  };
  const AttentionSizes sizes = {2, 2, 2, 3, 4, 5, 6};
  refuses(AttentionOf({1, 3, 2, 1, 1, 1, 1}), "3 query heads cannot share 2");
  refuses(AttentionOf(sizes, {SomeVisible({3, 5})}), "does not broadcast to [2,2,3,4]");
  refuses(AttentionOf(sizes, {Random({2, 1, 1, 1, 1}, 1)}), "does not broadcast");
  refuses(AttentionOf(sizes, {CausalFrom(0), CausalFrom(0)}), "repeated");
  FusedCall call = AttentionOf(sizes);
  call.inputs[2] = Random({2, 2, 5, 6}, 1);
  refuses(call, "do not fit");
}

}  // namespace
}  // namespace capstan::testing
