#include <array>
#include <cmath>

#include "ops/nn_references.h"
#include "ops/shorthand.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"
#include "support/catch.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

Tensor Flipped(const Tensor& x, bool flip = true) {
  return flip ? Call<"Transpose">({x, Ints({1, 0})}) : x;
}

Tensor Product(const Tensor& x, const Tensor& y, bool adj_x = false, bool adj_y = false) {
  return Call<"BatchMatMulV2">({x, y}, {{"adj_x", adj_x}, {"adj_y", adj_y}});
}

void CheckProduct(Dice& dice, DType dtype, int64_t rows, int64_t columns, int64_t depth) {
  const Tensor a = dice.Values({rows, depth}, dtype);
  const Tensor b = dice.Values({depth, columns}, dtype);
  const Tensor want = ReferenceProduct(a, b);
  const double tolerance = ToleranceFor(dtype, depth);
  for (const int flips : {0, 1, 2, 3}) {
    const bool flip_a = flips >= 2;
    const bool flip_b = flips % 2 == 1;
    const Tensor x = Flipped(a, flip_a);
    const Tensor y = Flipped(b, flip_b);
    INFO(fmt::format("{} times {}, flips {}", x, y, flips));
    ForEachTarget([&] {
      const Attrs attrs = {{"transpose_a", flip_a}, {"transpose_b", flip_b}};
      CHECK(Difference(Call<"MatMul">({x, y}, attrs), want) <= tolerance);
    });
    CHECK(Difference(Product(flip_a ? Conj(x) : x, flip_b ? Conj(y) : y, flip_a, flip_b), want) <=
          tolerance);
  }
}

TEST_CASE("matrix products of any shape and dtype match their definition", "[nn]") {
  Dice dice(1);
  const Dims sizes = {0, 1, 1, 2, 5, 7, 16, 17, 31, 40, 64, 67};
  for (const DType dtype :
       {kFloat, kDouble, DType::kComplex64, DType::kComplex128, DType::kInt32, DType::kInt64}) {
    for (int i = 0; i < (kFloating.Contains(dtype) ? 30 : 8); ++i) {
      const std::array dims = {dice.Pick(sizes), dice.Pick(sizes), dice.Pick(sizes)};
      CheckProduct(dice, dtype, dims[0], dims[1], dims[2]);
    }
  }
}

TEST_CASE("matrix products that span blocks and threads match their definition", "[nn]") {
  Dice dice(2);
  for (const DType dtype : {kFloat, kDouble}) {
    for (const auto& [rows, columns, depth] : std::vector<std::array<int64_t, 3>>{
             {571, 19, 33}, {13, 200, 530}, {256, 70, 65}, {1, 300, 700}, {700, 1, 300}}) {
      CheckProduct(dice, dtype, rows, columns, depth);
    }
  }
}

TEST_CASE("a few rows times a wide matrix give the bits that they give among many rows", "[nn]") {
  for (const DType dtype : {kFloat, kDouble}) {
    for (const auto& [columns, depth] : {std::array<int64_t, 2>{4133, 21}, {131, 1031}}) {
      const Tensor a = Random({7, depth}, 1, dtype);
      const Tensor b = Random({depth, columns}, 2, dtype);
      ForEachTarget([&] {
        const Tensor all = Product(a, b);
        for (const int64_t rows : {1, 2, 3, 4}) {
          const auto first_rows = [&](const Tensor& x) {
            return Call<"Slice">({x, Ints({0, 0}), Ints({rows, -1})});
          };
          CHECK(Difference(Product(first_rows(a), b), first_rows(all)) == 0);
          CHECK(Difference(Product(Flipped(first_rows(a)), b, true), first_rows(all)) == 0);
        }
      });
    }
  }
}

TEST_CASE("a product with more columns than are packed at once is exact for whole numbers",
          "[nn]") {
  Dice dice(9);
  for (const int64_t rows : {7, 256}) {
    const Tensor a = dice.Values({rows, 513}, DType::kInt32);
    const Tensor b = dice.Values({513, 1043}, DType::kInt32);
    const Tensor want = Cast(Product(a, b), kFloat);
    for (const bool flip : {false, true}) {
      const Tensor got =
          Product(Flipped(Cast(a, kFloat), flip), Flipped(Cast(b, kFloat), flip), flip, flip);
      CHECK(Value(Call<"Max">({Call<"Abs">({got - want}), Ints({0, 1})})) == 0);
    }
  }
}

TEST_CASE("a product of several blocks each way agrees with the float64 one", "[nn]") {
  const Tensor a = Random({520, 515}, 1);
  const Tensor b = Random({515, 510}, 2);
  CHECK(Difference(Product(a, b), Product(Cast(a, kDouble), Cast(b, kDouble))) <=
        ToleranceFor(kFloat, 515));
}

TEST_CASE("our own products and channel sums do not depend on the thread count", "[nn]") {
  const Tensor a = Random({700, 600}, 1);
  const Tensor b = Random({600, 130}, 2);
  const Tensor images = Random({4, 30, 30, 32}, 3);
  const auto results = [&](int count) {
    const UsingThreads threads(count);
    const Attrs same = {{"strides", Dims{1, 1, 1, 1}}, {"padding", "SAME"}};
    return std::array{
        Values(Product(a, b)), Values(Call<"BiasAddGrad">({a})),
        Values(Call<"Conv2DBackpropFilter">({images, Ints({3, 3, 32, 32}), images}, same))};
  };
  const bool is_same = results(1) == results(3);
  CHECK(is_same);
}

TEST_CASE("batched products broadcast and match Einsum's and the sum of products", "[nn]") {
  const Tensor x = Random({5, 1, 20, 33}, 1, kDouble);
  const Tensor y = Random({7, 33, 18}, 2, kDouble);
  const Tensor want = Sum(Reshape(x, {5, 1, 20, 33, 1}) * Reshape(y, {7, 1, 33, 18}), Int(3));
  ForEachTarget([&] {
    CHECK(Difference(Product(x, y), want) < 1e-13);
    CHECK(Difference(Call<"Einsum">({x, y}, {{"equation", "...ij, ...jk->...ik"}}), want) < 1e-13);
    CHECK(Difference(Call<"Einsum">({y, Reshape(x, {5, 20, 33})}, {{"equation", "bjk,aij->abik"}}),
                     want) < 1e-13);
  });
}

TEST_CASE("Einsum says what is wrong with an equation", "[nn]") {
  const Tensor x = Random({2, 3}, 1);
  for (const auto& [equation, complaint] : std::vector<std::pair<const char*, const char*>>{
           {"ij,jk", "has no '->'"},
           {"ij->ji", "needs 1 inputs, got 2"},
           {"i..j,ij->i", "stray '.'"},
           {"ij,ij->k", "label 'k' that no input has"},
           {"ijk,ij->i", "names 3 axes of input 0"},
           {"ij,jk->ik", "needs size 3 for axis 0 of input 1"},
           {"...j,...j->j", "needs '...' in its output"}}) {
    CHECK_THROWS_WITH(Call<"Einsum">({x, x}, {{"equation", equation}}),
                      ContainsSubstring(complaint));
  }
}

TEST_CASE("solutions of large real and complex systems satisfy them", "[nn]") {
  const int64_t size = GENERATE(13, 70, 151);
  for (const DType dtype : {kDouble, DType::kComplex128}) {
    const Tensor identity = Call<"Diag">({Call<"Fill">({Ints({size}), Scalar(1, dtype)})});
    const Tensor a = Random({3, size, size}, 1, dtype);
    const Tensor sides = Random({3, size, 5}, 2, dtype);
    const Tensor heavy = a + identity * 9;
    for (const bool adjoint : {false, true}) {
      const Attrs attrs = {{"adjoint", adjoint}};
      CHECK(Difference(Product(a, Call<"MatrixSolve">({a, sides}, attrs), adjoint), sides) < 1e-9);
      CHECK(Difference(Product(a, Call<"MatrixInverse">({a}, attrs), adjoint),
                       BroadcastLike(identity, a)) < 1e-9);
      for (const bool lower : {false, true}) {
        const Tensor triangle =
            Call<"MatrixBandPart">({heavy, Int(lower ? -1 : 0), Int(lower ? 0 : -1)});
        const Tensor solution =
            Call<"MatrixTriangularSolve">({heavy, sides}, {attrs[0], {"lower", lower}});
        CHECK(Difference(Product(triangle, solution, adjoint), sides) < 1e-9);
      }
    }
    const Tensor gram = Product(a, a, false, true);
    const Tensor root = Call<"Cholesky">({gram});
    CHECK(Difference(Product(root, root, false, true), gram) < 1e-9);
    const Tensor determinant = Call<"MatrixDeterminant">({a});
    CHECK(Difference(Call<"MatrixDeterminant">({gram}), determinant * Conj(determinant)) < 1e-6);
  }
}

TEST_CASE("degenerate matrices give TensorFlow's answers", "[nn]") {
  CHECK(std::isnan(Values(Call<"Cholesky">({Make({2, 2}, {1, 2, 2, 1})}))[0]));
  // Large enough to go by halves, with the fault in the second.
  Numbers diagonal(100, 1);
  diagonal[90] = 0;
  const Tensor flat = Call<"Diag">({Make({100}, diagonal)});
  CHECK(std::isnan(Values(Call<"Cholesky">({flat}))[0]));
  CHECK_THROWS_WITH(Call<"MatrixInverse">({flat}), ContainsSubstring("not invertible"));
  const Tensors singular = CallAll<"LogMatrixDeterminant">({Make({2, 2}, {1, 2, 2, 4})});
  CHECK(Value(singular[0]) == 0);
  CHECK(Value(singular[1]) == -INFINITY);
  // The running product of the pivots overflows, and the determinant does not.
  const Tensor lopsided = Call<"Diag">({Make({4}, {1e200, 1e200, 1e-200, -1e-200}, kDouble)});
  CHECK(Value(Call<"MatrixDeterminant">({lopsided})) == Approx(-1));
}

}  // namespace
}  // namespace capstan::testing
