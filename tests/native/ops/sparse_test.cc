// What TensorFlow has no answer for: entries in any order, bad indices and vast shapes.

#include <cmath>

#include "autodiff/tape.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr int64_t kVast = int64_t{1} << 62;

Tensor Int64s(const Dims& values) { return Ints(values, DType::kInt64); }
Tensor Pairs(const Dims& values) { return Int64s(values).Reshaped({std::ssize(values) / 2, 2}); }

Tensors Then(Tensors inputs, const Tensors& more) {
  inputs.append(more);
  return inputs;
}

Tensors Crossed(const Tensors& feature) {
  return CallAll<"SparseCrossV2">(Then(feature, {Tensor::OfString("+")}),
                                  {{"N", 1},
                                   {"sparse_types", std::vector{DType::kInt64}},
                                   {"dense_types", std::vector<DType>()}});
}

TEST_CASE("sparse ops take their entries in any order") {
  const Tensor indices = Pairs({1, 1, 0, 2, 1, 0});
  const Tensor shape = Int64s({2, 3});
  const Tensors a = {indices, Make({3}, {1, 2, 3}), shape};
  const Tensors both = Then(a, {Pairs({1, 0, 0, 0}), Make({2}, {10, -20}), shape});
  const Tensors sum = CallAll<"SparseAdd">(Then(both, {Make(0)}));
  CHECK(sum[0].ToInts() == Dims{0, 0, 0, 2, 1, 0, 1, 1});
  CHECK(Values(sum[1]) == Numbers{-20, 2, 13, 1});
  CHECK(Values(CallAll<"SparseSparseMaximum">(both)[1]) == Numbers{0, 2, 10, 1});
  CHECK(Values(Call<"SparseSoftmax">({indices, Make({3}, {7, 2, 7}), shape})) ==
        Numbers{0.5, 1, 0.5});

  const Tensors crosses = Crossed({indices, Int64s({7, 8, 9}), shape});
  CHECK(crosses[0].ToInts() == Dims{0, 0, 1, 0, 1, 1});
  CHECK(Values(Call<"StringToNumber">({crosses[1]})) == Numbers{8, 7, 9});
  CHECK(
      Call<"SetSize">({indices, Ints({4, 4, 4}), shape}, {{"validate_indices", false}}).ToInts() ==
      Dims{1, 1});
}

TEST_CASE("repeated entries keep their order, and add up in sums and products") {
  const Tensors a = {Pairs({1, 0, 0, 1, 1, 0}), Make({3}, {1, 2, 4}), Int64s({2, 2})};
  CHECK(Values(CallAll<"SparseReorder">(a)[1]) == Numbers{2, 1, 4});
  CHECK(Values(Call<"SparseReduceSum">(Then(a, {Int(0)}))) == Numbers{5, 2});
  CHECK(Values(Call<"SparseTensorDenseMatMul">(Then(a, {Make({2, 1}, {1, 10})}))) ==
        Numbers{20, 5});
  CHECK(Values(Call<"SparseTensorDenseAdd">(Then(a, {Make({2, 2}, {0, 0, 0, 0})}))) ==
        Numbers{0, 2, 5, 0});
}

TEST_CASE("an index outside the shape is refused by every op that computes with the shape") {
  const Tensor shape = Int64s({2, 3});
  const Tensor dense = Random({2, 3}, 1);
  for (const int64_t row : {int64_t{-1}, int64_t{2}, INT64_MIN, INT64_MAX}) {
    const Tensor indices = Pairs({0, 0, row, 1});
    const Tensors a = {indices, Make({2}, {1, 2}), shape};
    const Tensors ids = {indices, Int64s({1, 2}), shape};
    const struct {
      const char* op;
      Tensors inputs;
      Attrs attrs = {};
    } calls[] = {
        {"SparseReshape", {indices, shape, Int64s({6})}},
        {"SparseConcat", {indices, indices, a[1], a[1], shape, shape}, {{"concat_dim", 0}}},
        {"SparseSplit", Then({Int(0, DType::kInt64)}, a), {{"num_split", 2}}},
        {"SparseSlice", Then(a, {Int64s({0, 0}), shape})},
        {"SparseFillEmptyRows", Then(a, {Make(0)})},
        {"SparseTensorDenseAdd", Then(a, {dense})},
        {"SparseDenseCwiseMul", Then(a, {dense})},
        {"SparseTensorDenseMatMul", Then(a, {dense}), {{"adjoint_b", true}}},
        {"SparseReduceMax", Then(a, {Int(1)})},
        {"SparseReduceSumSparse", Then(a, {Int(0)})},
        {"SparseBincount", Then(ids, {Int(3, DType::kInt64), a[1]})},
        {"SparseCountSparseOutput", Then(ids, {a[1]}), {{"binary_output", false}}},
        {"SerializeManySparse", a},
        {"SetSize", ids, {{"validate_indices", false}}},
    };
    for (const auto& [op, inputs, attrs] : calls) {
      CAPTURE(op);
      CHECK_THROWS_WITH(
          CallAll(GetOp(op), inputs, attrs),
          ContainsSubstring("indices[1] is") && ContainsSubstring(std::to_string(row)));
    }
    CHECK_THROWS_WITH(Crossed(ids), ContainsSubstring("indices[1] is in row"));
  }
}

TEST_CASE("a sparse tensor's cost does not depend on its dense shape") {
  const Tensor indices = Pairs({kVast - 1, 5, 3, kVast - 1, kVast - 1, 0});
  const Tensor shape = Int64s({kVast, kVast});
  const Tensors a = {indices, Make({3}, {1, 2, 4}), shape};
  const Tensors sums = CallAll<"SparseReduceSumSparse">(Then(a, {Int(1)}));
  CHECK(sums[0].ToInts() == Dims{3, kVast - 1});
  CHECK(Values(sums[1]) == Numbers{2, 5});
  CHECK(
      CallAll<"SparseSlice">(Then(a, {Int64s({INT64_MIN, 0}), Int64s({INT64_MAX, 9})}))[1].size() ==
      0);
  CHECK(Crossed({indices, Int64s({1, 2, 3}), shape})[2].ToInts() == Dims{kVast, 2});
  const Tensors gradients = GradientsOf(
      [&](const Tensors& x) { return Tensors{Call<"SparseSoftmax">({indices, x[0], shape})}; },
      {Make({3}, {1, 2, 1})});
  CHECK(Values(gradients[0]) == Numbers{0, 0, 0});

  CHECK_THROWS_WITH(Call<"SparseReshape">({indices, shape, Int64s({-1})}),
                    ContainsSubstring("too many elements"));
  CHECK_THROWS_WITH(
      Call<"SparseConcat">({indices, indices, a[1], a[1], shape, shape}, {{"concat_dim", 0}}),
      ContainsSubstring("overflow"));
  CHECK_THROWS_WITH(Call<"SparseReduceSum">(Then(a, {Int(1)})),
                    ContainsSubstring("cannot allocate"));
  CHECK_THROWS_WITH(Call<"SparseFillEmptyRows">(Then(a, {Make(0)})),
                    ContainsSubstring("cannot allocate"));
}

TEST_CASE("a large unsorted matrix multiplies and reduces as its dense form does") {
  constexpr int64_t kCount = 20000;
  const Tensor indices = Converted(Random({kCount, 2}, 1, DType::kFloat64, 0, 3000), DType::kInt64);
  const Tensor values = Random({kCount}, 2);
  const Tensors a = {indices, values, Int64s({3000, 3000})};
  const Tensors axes = CallAll<"Unpack">({indices}, {{"num", 2}, {"axis", 1}});
  const Tensor b = Random({3000, 83}, 3);
  const Tensor terms = Call<"GatherV2">({b, axes[1], Int(0)}) * values.Reshaped({kCount, 1});
  CHECK(Difference(Call<"SparseTensorDenseMatMul">(Then(a, {b})),
                   Call<"UnsortedSegmentSum">({terms, axes[0], Int(3000)})) < 1e-5);
  CHECK(Difference(Call<"SparseReduceSum">(Then(a, {Int(0)})),
                   Call<"UnsortedSegmentSum">({values, axes[1], Int(3000)})) < 1e-5);
}

TEST_CASE("a sparse embedding lookup gives its table a gradient for each row that it used") {
  const Tensor table = NewVariable(Random({1000, 2}, 1));
  const auto tape = New<Tape>();
  const Frame frame = tape->Start(CurrentFrame());
  tape->Watch(table);
  Tensor means;
  {
    const FrameScope scope(frame);
    means = Call<"SparseSegmentMean">(
        {Call<"Identity">({Read(table)}), Ints({700, 3, 700}), Ints({0, 0, 1})},
        {{"sparse_gradient", true}});
  }
  tape->Stop();
  const Gradient gradient = tape->Differentiate({Tensors{means}, Tensors{table}})[0];
  REQUIRE(gradient.is_sparse());
  CHECK(gradient.indices().ToInts() == Dims{3, 700});
  CHECK(Values(gradient.values()) == Numbers{0.5, 0.5, 1.5, 1.5});
}

TEST_CASE("a serialized sparse tensor cannot claim more than it holds") {
  const Attrs floats = {{"dtype", DType::kFloat32}};
  // int64[2^21], with no elements.
  const Tensor claim = Tensor::OfString("\x08\x09\x12\x07\x12\x05\x08\x80\x80\x80\x01");
  CHECK_THROWS_WITH(Call<"DeserializeSparse">({Call<"Pack">({claim, claim, claim})}, floats),
                    ContainsSubstring("too short for a tensor of shape [2097152]"));
  const Tensor parts = Call<"SerializeSparse">({Pairs({0, 1}), Make({1}, {5}), Int64s({1, 2})});
  CHECK_THROWS_WITH(
      Call<"DeserializeSparse">({Call<"GatherV2">({parts, Ints({0, 2, 2}), Int(0)})}, floats),
      ContainsSubstring("the parts of sparse tensor 0 do not fit"));
}

TEST_CASE("a sparse tensor leaves the map once, and only when it is really taken") {
  const Tensor handles =
      Call<"AddManySparseToTensorsMap">({Pairs({1, 1}), Make({1}, {5}), Int64s({2, 2})});
  const auto take = [&](DType dtype) {
    return CallAll<"TakeManySparseFromTensorsMap">({handles}, {{"dtype", dtype}});
  };
  CHECK_THROWS_WITH(take(DType::kInt32), ContainsSubstring("dtype is int32"));
  CHECK(take(DType::kFloat32)[0].ToInts() == Dims{1, 1});
  CHECK_THROWS_WITH(take(DType::kFloat32), ContainsSubstring("no sparse tensor has the handle"));
}

TEST_CASE("row splits that do not describe the values are refused") {
  const Tensor values = Make({3}, {1, 2, 3});
  for (const Dims& splits : {Dims{}, Dims{1, 3}, Dims{0, 4}, Dims{0, 5, 3}, Dims{0, -1, 3}}) {
    const Tensors ragged = {Int64s(splits), values};
    CHECK_THROWS_WITH(Call<"RaggedTensorToSparse">(ragged), ContainsSubstring("row splits 0"));
    CHECK_THROWS_WITH(Call<"RaggedTensorToVariant">(ragged, {{"batched_input", true}}),
                      ContainsSubstring("row splits 0"));
    CHECK_THROWS_WITH(Call<"RaggedGather">(Then(ragged, {Int(0)}), {{"OUTPUT_RAGGED_RANK", 0}}),
                      ContainsSubstring("row splits 0"));
  }
}

TEST_CASE("a ragged range spans the whole of its dtype, and refuses what cannot be counted") {
  const auto range = [](int64_t start, int64_t limit, int64_t delta) {
    return CallAll<"RaggedRange">({Int64s({start}), Int64s({limit}), Int64s({delta})})[1].ToInts();
  };
  CHECK(range(INT64_MIN, INT64_MAX, INT64_MAX) == Dims{INT64_MIN, -1, INT64_MAX - 1});
  CHECK(range(INT64_MAX, INT64_MIN, INT64_MIN) == Dims{INT64_MAX, -1});
  CHECK_THROWS_WITH(range(INT64_MIN, INT64_MAX, 1), ContainsSubstring("cannot be counted"));
  CHECK_THROWS_WITH(Call<"RaggedRange">({Make(0), Make(NAN), Make(1)}),
                    ContainsSubstring("cannot be counted"));
}

}  // namespace
}  // namespace capstan::testing
