#include <chrono>
#include <cmath>
#include <set>

#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/tensors.h"

// What TensorFlow's CPU kernels cannot answer for the conformance corpus.

namespace capstan::testing {

TEST_CASE("CTCLossV2 is CTCLoss with the blank first, and takes a sequence without labels") {
  const Tensor logits = Random({4, 2, 3}, 1);
  const auto roll = [](const Tensor& x) { return Call<"Roll">({x, Int(1), Int(2)}); };
  const Tensor places = Ints({0, 0, 0, 1, 1, 0}, DType::kInt64).Reshaped({3, 2});
  const Tensors last = CallAll<"CTCLoss">({logits, places, Ints({1, 0, 1}), Ints({4, 3})});
  const Tensors first = CallAll<"CTCLossV2">({roll(logits), places, Ints({2, 1, 2}), Ints({4, 3})});
  CHECK(Difference(first[0], last[0]) < 1e-6);
  CHECK(Difference(first[1], roll(last[1])) < 1e-6);
  CHECK_THROWS_WITH(Call<"CTCLossV2">({logits, places, Ints({0, 1, 2}), Ints({4, 3})}),
                    ContainsSubstring("label 0 is the blank"));

  const Tensor even = Tensor::Zeros(DType::kFloat32, {3, 1, 2});
  const Tensor nowhere = Tensor::Zeros(DType::kInt64, {0, 2});
  CHECK(Value(Call<"CTCLossV2">({even, nowhere, Ints({}), Ints({3})})) == Approx(std::log(8)));
}

TEST_CASE("a beam search passes over classes that are ruled out, and refuses NaN") {
  const auto search = [](double middle) {
    const Numbers logits = {0, -HUGE_VAL, 0, -HUGE_VAL, middle, -HUGE_VAL};
    return CallAll<"CTCBeamSearchDecoder">({Make({2, 1, 3}, logits), Ints({2})},
                                           {{"beam_width", 4}, {"top_paths", 2}});
  };
  CHECK(Difference(search(0).back(), Make({1, 2}, {std::log(0.5), std::log(0.5)})) < 1e-6);
  CHECK_THROWS_WITH(search(NAN), ContainsSubstring("step 1 of sequence 0"));
}

TEST_CASE("fractional pooling draws a new grid on each call of a traced function") {
  const Unary edges = TracedUnary([](const Tensor& x) {
    return CallAll<"FractionalAvgPool">({x},
                                        {{"pooling_ratio", std::vector<float>{1, 1.5, 1, 1}}})[1];
  });
  std::set<Numbers> seen;
  for (int i = 0; i < 4; ++i) seen.insert(Values(edges(Random({1, 90, 1, 1}, 1))));
  CHECK(seen.size() == 4);
  for (const Numbers& grid : seen) CHECK((grid.size() == 61 && grid.back() == 90));
}

TEST_CASE("Conv takes lines, groups, explicit padding and channels first") {
  const Tensor y = Call<"Conv">({Make({2, 2}, {1, 2, 3, 4}), Make({2, 1, 2}, {1, 100, 10, 1000})},
                                {{"strides", Dims{1, 1, 1}},
                                 {"padding", "EXPLICIT"},
                                 {"explicit_paddings", Dims{0, 0, 0, 0, 1, 0}},
                                 {"data_format", "CHANNELS_FIRST"},
                                 {"batch_dims", 0},
                                 {"groups", 2}});
  CHECK(Difference(y, Make({2, 2}, {10, 21, 3000, 4300})) == 0);
}

TEST_CASE("a dynamic slice is moved until it fits, and an update leaves its input alone") {
  const Tensor x = Make({2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(Values(Call<"XlaDynamicSlice">({x, Ints({-4, 9}), Ints({1, 2})})) == Numbers{2, 3});
  CHECK(Values(Call<"XlaDynamicUpdateSlice">({x, Make({1, 2}, {8, 9}), Ints({7, -1})})) ==
        Numbers{1, 2, 3, 8, 9, 6});
  CHECK(Values(x) == Numbers{1, 2, 3, 4, 5, 6});
  CHECK_THROWS_WITH(Call<"XlaDynamicSlice">({x, Ints({0, 0}), Ints({3, 1})}),
                    ContainsSubstring("does not fit"));
  CHECK_THROWS_WITH(Call<"XlaDynamicUpdateSlice">({x, x, Ints({0})}),
                    ContainsSubstring("indices must have shape [2]"));
}

TEST_CASE("a composite op knows its outputs' shapes in a trace") {
  Shape inferred;
  const Program program = [&](const Tensors& x) {
    Tensors joined = CallAll<"ParallelConcat">({x[0], x[0]}, {{"shape", Shape{2, -1}}});
    inferred = Call<"MatrixDiag">(joined).shape();
    return joined;
  };
  CHECK(Values(Traced(program)({Make({1, 3}, {1, 2, 3})})[0]) == Numbers{1, 2, 3, 1, 2, 3});
  CHECK(inferred == Shape{2, 3, 3});
}

TEST_CASE("the small ops of graphs tell the time, the device and a stand-in's shape") {
  const auto now = [] {
    return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch());
  };
  const double before = now().count();
  const double stamp = Value(Call<"Timestamp">({}));
  CHECK((before <= stamp && stamp <= now().count()));
  using Names = std::vector<std::string>;
  CHECK(Value(Call<"DeviceIndex">({}, {{"device_names", Names{"GPU", "CPU"}}})) == 1);
  CHECK(Value(Call<"DeviceIndex">({}, {{"device_names", Names{"GPU", "TPU"}}})) == 2);
  CHECK(Call<"FakeParam">({}, {{"dtype", DType::kInt8}, {"shape", Shape{2, -1}}}).shape() ==
        Shape{2, 0});
}

}  // namespace capstan::testing
