#include <algorithm>
#include <cmath>
#include <filesystem>

#include "formats/files/file.h"
#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor Classes(int64_t id) { return Reshape(Int(id, DType::kInt64), {1, 1}); }

Attrs Sampling(int count, int range, bool unique) {
  return {{"num_true", 1}, {"num_sampled", count}, {"range_max", range}, {"unique", unique}};
}

TEST_CASE("an index shuffle is a permutation, also up to a power of 4") {
  const int64_t last = GENERATE(0, 99, 65536);
  const Tensor indices = Call<"Range">({Int(0), Int(last + 1), Int(1)});
  Numbers shuffled = Values(Call<"RandomIndexShuffle">({indices, Ints({1, 2, 3}), Int(last)}));
  CHECK(std::ranges::is_sorted(shuffled) == (last == 0));
  std::ranges::sort(shuffled);
  CHECK(shuffled == Values(indices));
}

TEST_CASE("parameters that have no distribution give NaN or an error, and never a hang") {
  const Tensor seed = Ints({1, 2});
  const Attrs floats = {{"dtype", DType::kFloat32}};
  CHECK(std::isnan(Value(Call<"StatelessRandomGammaV2">({Ints({}), seed, Make(-0.5)}))));
  CHECK(std::isnan(Value(Call<"StatelessRandomPoisson">({Ints({}), seed, Make(NAN)}, floats))));
  CHECK(std::isnan(
      Value(Call<"StatelessRandomBinomial">({Ints({}), seed, Make(NAN), Make(0.5)}, floats))));
  for (const double rate : Numbers{NAN, 1e10, INFINITY}) {
    CHECK_THROWS_WITH(
        Call<"StatelessRandomPoisson">({Ints({}), seed, Make(rate)}, {{"dtype", DType::kInt32}}),
        ContainsSubstring("int32"));
  }
  CHECK_THROWS_WITH(Call<"StatelessParameterizedTruncatedNormal">(
                        {Ints({}), seed, Make(NAN), Make(1), Make(0), Make(1)}),
                    ContainsSubstring("no sample falls between the bounds"));
}

TEST_CASE("a traced generator moves on with each call, and a read before it does not") {
  const Tensor state = NewVariable(Ints({0, 0, 7}, DType::kInt64));
  const Program draw = Traced([&](const Tensors&) -> Tensors {
    const Tensor before = Read(state);
    const Tensor numbers = Call<"StatefulUniform">({state, Int(1, DType::kInt64), Ints({2})});
    return {before, numbers, Read(state)};
  });
  const Tensors first = draw({});
  CHECK(Values(first[0]) == Numbers{0, 0, 7});
  CHECK(Values(first[2]) == Numbers{512, 0, 7});
  CHECK(Values(draw({})[1]) != Values(first[1]));
}

TEST_CASE("integers from the system's entropy do not repeat") {
  const auto draw = [] { return Call<"NonDeterministicInts">({Ints({2})}).ToInts(); };
  CHECK(draw() != draw());
}

TEST_CASE("each learning sampler of a function counts its own true classes") {
  const Program expected_counts = Traced([](const Tensors& x) -> Tensors {
    const auto sample = [](const Tensor& classes) {
      return CallAll<"LearnedUnigramCandidateSampler">({classes}, Sampling(1, 5, false))[1];
    };
    return {sample(x[0]), sample(x[0])};
  });
  for (const double seen : {0, 1, 2}) {
    for (const Tensor& count : expected_counts({Classes(3)}))
      CHECK(Value(count) == Approx((1 + seen) / (5 + seen)));
  }
}

TEST_CASE("a sampler reads its weights from a file however that was saved") {
  const std::string path =
      (std::filesystem::temp_directory_path() /
       fmt::format("capstan_unigrams_{}", Call<"NonDeterministicInts">({Ints({})}).ToInt()))
          .string();
  const auto sample = [&](const char* text, int count) {
    WriteFile(path, text);
    Attrs attrs = Sampling(count, 3, true);
    attrs.push_back({"vocab_file", path});
    return CallAll<"FixedUnigramCandidateSampler">({Classes(2)}, attrs);
  };
  for (const char* text : {"a,1\nb,0\nc,3",
                           "\xEF\xBB\xBF"
                           "1\r\n\r\nb,c,0\r\n3\r\n",
                           "1\r0\r3\r"}) {
    CHECK(Value(sample(text, 1)[1]) == 0.75);
  }
  CHECK_THROWS_WITH(sample("1\n0\n3\n", 3), ContainsSubstring("2 have any weight"));
  CHECK_THROWS_WITH(sample("1\nword\n3\n", 1), ContainsSubstring("does not end in a number"));
  std::filesystem::remove(path);
}

TEST_CASE("a sorted segment op with a count gives its empty segments their identity") {
  const Tensors inputs = {Make({3}, {2, 3, 4}), Ints({0, 0, 2}), Int(4)};
  CHECK(Values(Call<"SegmentSumV2">(inputs)) == Numbers{5, 0, 4, 0});
  CHECK(Values(Call<"SegmentProdV2">(inputs)) == Numbers{6, 1, 4, 1});
}

}  // namespace
}  // namespace capstan::testing
