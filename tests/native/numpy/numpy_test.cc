#include <cmath>

#include "ops/array/numpy/methods.h"
#include "ops/array/numpy/picking.h"
#include "runtime/call.h"
#include "runtime/format.h"
#include "support/answers.h"
#include "support/programs.h"

namespace capstan::testing {
namespace {

using Kind = Subscript::Kind;
using Subscripts = std::vector<Subscript>;

Subscript ByTensor(int64_t number) { return {Kind::kTensor, number}; }

Tensor Counting(const Dims& dims) {
  const Tensor all = Call<"Range">({Int(0), Int(Shape(dims).NumElements()), Int(1)});
  return Reshape(Cast(all, DType::kFloat32), dims);
}

}  // namespace

TEST_CASE("masks and tensors pick and assign what they do in NumPy") {
  const Tensor x = Counting({2, 3, 4});
  const Tensors tensors = {Ints({1, -2}), Make({2, 1}, {0, 2}, DType::kUInt8),
                           Make({3}, {1, 0, 1}, DType::kBool),
                           Call<"Equal">({Call<"FloorMod">({x, Make(5)}), Make(0)}),
                           Make({2, 3}, {0, 0, 1, 1, 1, 1}, DType::kBool)};
  const Subscript pair = ByTensor(0);
  const Subscript mask = ByTensor(2);
  const Subscript all;
  const auto every = [](int64_t stride) { return Subscript{.stride = stride}; };
  const std::vector<Subscripts> cases = {{pair},
                                         {all, mask},
                                         {ByTensor(3)},
                                         {ByTensor(4)},
                                         {{Kind::kEllipsis}, pair},
                                         {pair, pair},
                                         {all, ByTensor(1), pair},
                                         {pair, all, pair},
                                         {{Kind::kIndex, 1}, {Kind::kRange, 1}, pair},
                                         {{Kind::kNewAxis}, every(-1), mask, {Kind::kIndex, -1}},
                                         {{Kind::kIndex, 1}, every(2)}};
  const Tensors picked = Answers("picks", "output", "pytorch");
  const Tensors assigned = Answers("picks", "after", "pytorch");
  REQUIRE(picked.size() == cases.size());
  const bool traced = GENERATE(false, true);
  for (size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i, traced);
    const Tensor variable = NewVariable(x);
    const Unary pick = [&](const Tensor& y) { return PickedFrom(y, cases[i], tensors); };
    Program run = [&](const Tensors& in) {
      AssignPicked(variable, cases[i], tensors, -1 - pick(in[0]));
      return Tensors{pick(in[0]), Derivative(pick)(in[0])};
    };
    if (traced) run = Traced(run, {{DType::kFloat32, {-1, -1, -1}}});
    const Tensors got = run({x});
    CHECK(Difference(got[0], picked[i]) == 0);
    CHECK(Difference(Read(variable), assigned[i]) == 0);
    CHECK(Difference(got[1], Cast(Call<"Less">({assigned[i], Make(0)}), DType::kFloat32)) == 0);
  }
}

TEST_CASE("a subscript that does not fit is an error, and assigns nothing") {
  const Tensor variable = NewVariable(Counting({3}));
  const Subscripts one = {ByTensor(0)};
  const auto refuses = [&](const Tensor& subscript, const char* text) {
    CHECK_THROWS_WITH(PickedFrom(Read(variable), one, {&subscript, 1}), ContainsSubstring(text));
    CHECK_THROWS_WITH(AssignPicked(variable, one, {&subscript, 1}, Make(9)),
                      ContainsSubstring(text));
  };
  const Tensor short_mask = Make({2}, {1, 1}, DType::kBool);
  refuses(Ints({0, -4}), "-4");
  refuses(short_mask, "the mask bool[2] does not fit the shape [3]");
  refuses(Make({1}, {0}), "must be integers");
  refuses(Make({1, 1}, {1}, DType::kBool), "for 2 axes");
  CHECK(Values(Read(variable)) == Numbers{0, 1, 2});
  const Program pick =
      Traced([&](const Tensors& in) { return Tensors{PickedFrom(in[0], one, {&in[1], 1})}; },
             {{DType::kFloat32}, {DType::kBool, {-1}}});
  CHECK(Values(pick({Counting({2}), short_mask})[0]) == Numbers{0, 1});
  CHECK_THROWS_WITH(pick({Counting({3}), short_mask}), ContainsSubstring("differ in length"));
}

TEST_CASE("a variance keeps its digits far from zero, and equal numbers have a gradient") {
  const Tensor x = Make({2, 2}, {1, 3, 5, 11}) + 1e6;
  CHECK(Values(VarianceOf(x, Int(0), false, 0, false)) == Numbers{4, 16});
  CHECK(Values(VarianceOf(x, Int(-1), false, 1, false)) == Numbers{2, 18});
  CHECK(VarianceOf(x, Ints({0, 1}), true, 0, true).shape() == Shape{1, 1});
  const Unary deviation = [](const Tensor& y) { return VarianceOf(y, Int(0), false, 0, true); };
  CHECK(Value(deviation(Make({2}, {-600, 600}, DType::kFloat16))) == 600);
  CHECK(Values(Derivative(deviation)(Make({2}, {1, 3}))) == Numbers{-0.5, 0.5});
  CHECK(Values(Derivative(deviation)(Make({2}, {7, 7}))) == Numbers{0, 0});
  CHECK_THROWS_WITH(deviation(Ints({1, 2})), ContainsSubstring("cast int32[2] first"));
}

TEST_CASE("a sort is stable, takes NaN for the largest, and works along any axis") {
  const Tensor x = Make({5}, {2, NAN, 1, 2, -INFINITY});
  CHECK(Values(SortedAlong(x, -1, false)[1]) == Numbers{4, 2, 0, 3, 1});
  CHECK(Values(SortedAlong(x, 0, true)[1]) == Numbers{1, 0, 3, 2, 4});
  const Tensor bytes = Make({2, 2}, {255, 0, 1, 7}, DType::kUInt8);
  const Program columns = [](const Tensors& in) { return SortedAlong(in[0], 0, false); };
  CHECK(Values(Traced(columns, {{DType::kUInt8}})({bytes})[0]) == Numbers{1, 0, 255, 7});
  CHECK(Values(TopAlong(bytes, 1, 0)[1]) == Numbers{0, 1});
  CHECK(SortedAlong(Random({0}, 1), 0, false)[0].size() == 0);
  const Unary ranked = [](const Tensor& y) { return SortedAlong(y, 0, false)[0] * Counting({3}); };
  CHECK(Values(Derivative(ranked)(Make({3}, {5, 1, 3}))) == Numbers{2, 0, 1});
  CHECK_THROWS_WITH(SortedAlong(bytes, 2, false), ContainsSubstring("axis"));
}

TEST_CASE("identities, even spaces and a softmax of columns") {
  CHECK(Values(IdentityMatrix(3, 2, DType::kBool)) == Numbers{1, 0, 0, 1, 0, 0});
  CHECK(Values(EvenlySpaced(1, 0, 3, DType::kFloat16)) == Numbers{1, 0.5, 0});
  CHECK(EvenlySpaced(0, 1, 0, DType::kFloat32).size() == 0);
  CHECK(Difference(SoftmaxAlong(Make({2, 2}, {0, 5, std::log(3), 5}), 0, false),
                   Make({2, 2}, {0.25, 0.5, 0.75, 0.5})) < 1e-6);
}

TEST_CASE("a matrix prints as aligned rows") {
  CHECK(Format(Make({2, 2}, {1, -2.5, 30, 4})) == "float32[2,2]\n[[   1, -2.5],\n [  30,    4]]");
  CHECK(Format(Counting({2, 2, 1})) == "float32[2,2,1]\n[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
  CHECK(Format(Counting({1, 2})) == "float32[1,2] [[0, 1]]");
  CHECK_THAT(Format(Counting({100, 10})),
             ContainsSubstring(" 29],\n ...,\n [970, 971, 972, ..., 977, 978, 979],\n"));
}

}  // namespace capstan::testing
