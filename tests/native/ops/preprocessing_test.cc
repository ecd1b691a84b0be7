#include <cmath>

#include "runtime/call.h"
#include "support/catch.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

using Types = std::vector<std::string>;

Tensor Densified(const Tensor& shape, const Tensors& partitions, const Types& types) {
  Tensors inputs = {shape, Make({5}, {1, 2, 3, 4, 5}), Make(-1)};
  inputs.append(partitions);
  return Call<"RaggedTensorToTensor">(inputs, {{"row_partition_types", types}});
}

// One row of pixels, sampled at x * scale + shift.
Numbers Warped(double scale, double shift, const char* interpolation, const char* fill_mode) {
  return Values(Call<"ImageProjectiveTransformV3">(
      {Make({1, 1, 4, 1}, {10, 20, 30, 40}), Make({1, 8}, {scale, 0, shift, 0, 1, 0, 0, 0}),
       Ints({1, 4}), Make(7)},
      {{"interpolation", interpolation}, {"fill_mode", fill_mode}}));
}

TEST_CASE("ragged rows are padded to the longest, or cut to a given shape") {
  const Tensor splits = Ints({0, 3, 3, 5});
  CHECK(Difference(Densified(Int(-1), {splits}, {"ROW_SPLITS"}),
                   Make({3, 3}, {1, 2, 3, -1, -1, -1, 4, 5, -1})) == 0);
  CHECK(Difference(Densified(Ints({2, 2}), {splits}, {"ROW_SPLITS"}),
                   Make({2, 2}, {1, 2, -1, -1})) == 0);
  CHECK(Difference(Densified(Ints({-1, -1, 2}), {Int(2), Ints({0, 1, 1}), splits},
                             {"FIRST_DIM_SIZE", "VALUE_ROWIDS", "ROW_SPLITS"}),
                   Make({2, 2, 2}, {1, 2, -1, -1, -1, -1, 4, 5})) == 0);
}

TEST_CASE("partitions that do not describe the values are refused") {
  const Types by_ids = {"FIRST_DIM_SIZE", "VALUE_ROWIDS"};
  CHECK_THROWS_WITH(Densified(Int(-1), {Ints({0, 9})}, {"ROW_SPLITS"}),
                    ContainsSubstring("must go from 0 to 5"));
  CHECK_THROWS_WITH(Densified(Int(-1), {Int(2), Ints({0, 0, 1, 1, 2})}, by_ids),
                    ContainsSubstring("not in [0, 2)"));
  CHECK_THROWS_WITH(Densified(Int(-1), {Int(2), Ints({0, 1, 0, 1, 1})}, by_ids),
                    ContainsSubstring("5 sorted row ids"));
  CHECK_THROWS_WITH(Densified(Ints({2}), {Ints({0, 5})}, {"ROW_SPLITS"}),
                    ContainsSubstring("1 ragged dimension"));
  CHECK_THROWS_WITH(Densified(Int(-1), {Ints({0, 5})}, {"LENGTHS"}), ContainsSubstring("LENGTHS"));
}

TEST_CASE("each ragged row has its own histogram") {
  const Tensors inputs = {Ints({0, 3, 3, 4}, DType::kInt64), Ints({1, 1, 9, 0}), Int(2),
                          Tensor::Zeros(DType::kFloat32, {0})};
  CHECK(Values(Call<"RaggedBincount">(inputs)) == Numbers{0, 2, 0, 0, 1, 0});
  CHECK(Values(Call<"RaggedBincount">(inputs, {{"binary_output", true}})) ==
        Numbers{0, 1, 0, 0, 1, 0});
}

TEST_CASE("a bucket holds its lower boundary") {
  const auto buckets = [](std::vector<float> boundaries) {
    return Values(Call<"Bucketize">({Make({5}, {-1, 0, 0.5, 1, NAN})},
                                    {{"boundaries", std::move(boundaries)}}));
  };
  CHECK(buckets({0, 1}) == Numbers{0, 1, 1, 2, 2});
  CHECK_THROWS_WITH(buckets({1, 0}), ContainsSubstring("must be sorted"));
}

TEST_CASE("a warp fills what lies outside the image as it is told") {
  CHECK(Warped(1, -2, "NEAREST", "CONSTANT") == Numbers{7, 7, 10, 20});
  CHECK(Warped(1, -2, "NEAREST", "NEAREST") == Numbers{10, 10, 10, 20});
  CHECK(Warped(1, -2, "NEAREST", "REFLECT") == Numbers{20, 10, 10, 20});
  CHECK(Warped(1, -2, "NEAREST", "WRAP") == Numbers{30, 40, 10, 20});
  CHECK(Warped(1, 0.5, "BILINEAR", "CONSTANT") == Numbers{15, 25, 35, 23.5});
  CHECK(Warped(NAN, 0, "BILINEAR", "REFLECT") == Numbers{7, 7, 7, 7});
  CHECK(Warped(1e30, 0, "NEAREST", "CONSTANT") == Numbers{10, 7, 7, 7});
  CHECK_THROWS_WITH(Warped(1, 0, "CUBIC", "WRAP"), ContainsSubstring("CUBIC"));
}

}  // namespace
}  // namespace capstan::testing
