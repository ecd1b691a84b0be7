#include <algorithm>
#include <cmath>
#include <functional>

#include "runtime/call.h"
#include "support/catch.h"
#include "support/programs.h"
#include "support/targets.h"
#include "support/tensors.h"

namespace capstan::testing {
namespace {

constexpr DType kReal64 = DType::kFloat64;

Tensor Times(const Tensor& x, const Tensor& y, bool adj_x = false, bool adj_y = false) {
  return Call<"BatchMatMulV2">({x, y}, {{"adj_x", adj_x}, {"adj_y", adj_y}});
}

Tensor Eye(int64_t size, DType dtype) {
  return Call<"Diag">({Call<"Fill">({Ints({size}), Scalar(1, dtype)})});
}

double DistanceFromOrthonormal(const Tensor& q) {
  return Difference(Times(q, q, true), Eye(q.dim(-1), q.dtype()));
}

// A general matrix, and those that trouble iterations and reflections.
Tensors TryingMatrices(int64_t rows, int64_t columns, DType dtype) {
  const Tensor general = Random({rows, columns}, 1, dtype);
  return {general, Times(Random({rows, 2}, 2, dtype), Random({2, columns}, 3, dtype)),
          OnesFor(general), ZerosFor(general),
          Call<"MatrixBandPart">({OnesFor(general), Int(0), Int(1)}) -
              Call<"MatrixBandPart">({OnesFor(general), Int(0), Int(0)})};
}

TEST_CASE("QR and singular value decompositions of any shape and rank multiply back") {
  const DType dtype = GENERATE(DType::kFloat64, DType::kComplex128);
  for (const Shape& shape :
       {Shape{5, 5}, Shape{3, 20}, Shape{40, 7}, Shape{20, 110}, Shape{101, 83}}) {
    for (const Tensor& a : TryingMatrices(shape[0], shape[1], dtype)) {
      CAPTURE(ToString(a));
      for (const bool full : {false, true}) {
        const Tensors qr = CallAll<"Qr">({a}, {{"full_matrices", full}});
        CHECK(Difference(Times(qr[0], qr[1]), a) < 1e-12);
        CHECK(DistanceFromOrthonormal(qr[0]) < 1e-12);
        CHECK(Difference(Call<"MatrixBandPart">({qr[1], Int(0), Int(-1)}), qr[1]) == 0);
        const Tensors svd = CallAll<"Svd">({a}, {{"full_matrices", full}});
        CHECK(DistanceFromOrthonormal(svd[1]) + DistanceFromOrthonormal(svd[2]) < 1e-12);
        const Tensor values = Call<"MatrixDiagV3">(
            {svd[0], Int(0), Int(svd[1].dim(1)), Int(svd[2].dim(1)), Scalar(0, dtype)});
        CHECK(Difference(Times(Times(svd[1], values), svd[2], false, true), a) < 1e-11);
        CHECK(std::ranges::is_sorted(Values(Cast(svd[0], kReal64)), std::greater()));
      }
    }
  }
}

TEST_CASE("eigenvectors are only scaled by their matrix") {
  const DType dtype = GENERATE(DType::kFloat64, DType::kComplex128);
  for (const int64_t size : {2, 7, 60}) {
    for (const Tensor& a : TryingMatrices(size, size, dtype)) {
      CAPTURE(ToString(a));
      const Tensors eig = CallAll<"Eig">({a}, {{"Tout", DType::kComplex128}});
      CHECK(Difference(Times(Cast(a, DType::kComplex128), eig[1]), eig[1] * eig[0]) < 1e-11);
      const Tensor hermitian = Times(a, a, true);
      const Tensors eigh = CallAll<"SelfAdjointEigV2">({hermitian});
      CHECK(Difference(Times(hermitian, eigh[1]), eigh[1] * eigh[0]) < 1e-9);
      CHECK(DistanceFromOrthonormal(eigh[1]) < 1e-12);
    }
  }
}

TEST_CASE("LU, inverse, Cholesky and solves hold at every blocking, on every target") {
  ForEachTarget([] {
    for (const int64_t size : {10, 11, 17, 33, 49, 130}) {
      CAPTURE(size);
      const Tensor a = Random({size, size}, 1, kReal64);
      const Tensor eye = Eye(size, kReal64);
      const Tensors lu = CallAll<"Lu">({a});
      const Tensor upper = Call<"MatrixBandPart">({lu[0], Int(0), Int(-1)});
      CHECK(Difference(Times(lu[0] - upper + eye, upper), Call<"Gather">({a, lu[1]})) < 1e-12);
      CHECK(Difference(Times(a, Call<"MatrixInverse">({a})), eye) < 1e-9);
      const Tensor gram = Times(a, a, true) + eye;
      const Tensor root = Call<"Cholesky">({gram});
      CHECK(Difference(Times(root, root, false, true), gram) < 1e-12);
      for (const int64_t columns : {1, 3, 70}) {
        const Tensor sides = Random({size, columns}, 2, kReal64);
        CHECK(Difference(Times(a, Call<"MatrixSolve">({a, sides})), sides) < 1e-9);
        CHECK(Difference(
                  Times(root, Call<"MatrixTriangularSolve">({root, sides}, {{"adjoint", true}}),
                        true),
                  sides) < 1e-11);
      }
      const Tensors qr = CallAll<"Qr">({a});
      CHECK(Difference(Times(qr[0], qr[1]), a) < 1e-12);
    }
  });
}

TEST_CASE("a large float32 Cholesky root is as accurate as float32 allows, or else all NaN") {
  ForEachTarget([] {
    const Tensor a = Random({300, 300}, 1);
    const Tensor gram = Times(a, a, true) * 0.01 + Eye(300, DType::kFloat32);
    const Tensor root = Call<"Cholesky">({gram});
    CHECK(Difference(Times(root, root, false, true), gram) < 1e-5);
    CHECK(std::isnan(Values(Call<"Cholesky">({-gram}))[1]));
  });
}

TEST_CASE("large float32 solves agree with float64 ones") {
  ForEachTarget([] {
    const Tensor a = Random({300, 300}, 1) * 0.02 + Eye(300, DType::kFloat32);
    const auto check = [](const char* op, const Tensors& inputs, const Attrs& attrs) {
      CAPTURE(op);
      Tensors wide;
      for (const Tensor& input : inputs) wide.push_back(Cast(input, kReal64));
      CHECK(Difference(Cast(CallFirst(GetOp(op), inputs, attrs), kReal64),
                       CallFirst(GetOp(op), wide, attrs)) < 1e-4);
    };
    for (const char* op : {"Lu", "MatrixDeterminant", "MatrixInverse"}) check(op, {a}, {});
    for (const int64_t columns : {1, 40}) {
      for (const bool adjoint : {false, true}) {
        for (const char* op : {"MatrixSolve", "MatrixTriangularSolve"}) {
          check(op, {a, Random({300, columns}, 2)}, {{"adjoint", adjoint}});
        }
      }
    }
    CHECK_THROWS_WITH(Call<"MatrixInverse">({a * 0}), ContainsSubstring("not invertible"));
  });
}

TEST_CASE("a large float32 QR is as accurate as float32 allows, at any scale") {
  ForEachTarget([] {
    for (const double scale : {1.0, 1e-25, 1e25}) {
      const Tensor a = Random({150, 101}, 1);
      const Tensors qr = CallAll<"Qr">({a * scale});
      CHECK(Difference(Times(qr[0], qr[1] / scale), a) < 5e-6);
      CHECK(DistanceFromOrthonormal(qr[0]) < 2e-6);
    }
  });
}

TEST_CASE("a float32 batch is solved in double precision, whichever input is shared") {
  const Tensor matrices = Random({300, 6, 6}, 1) + Eye(6, DType::kFloat32) * 3;
  const Tensor sides = Random({300, 6, 2}, 2);
  const auto first = [](const Tensor& x) { return Call<"Gather">({x, Int(0)}); };
  for (const Tensors& in :
       {Tensors{matrices, sides}, {first(matrices), sides}, {matrices, first(sides)}}) {
    const Tensor wide = Call<"MatrixTriangularSolve">({Cast(in[0], kReal64), Cast(in[1], kReal64)});
    CHECK(Difference(Call<"MatrixTriangularSolve">(in), Cast(wide, DType::kFloat32)) == 0);
  }
}

TEST_CASE("the logarithm and the square root undo the exponential and the square") {
  const Tensor a = Random({2, 9, 9}, 1, DType::kComplex128) * 0.4;
  const Tensor power = Call<"MatrixExponential">({a});
  CHECK(Difference(Call<"MatrixLogarithm">({power}), a) < 1e-12);
  CHECK(Difference(Call<"MatrixSquareRoot">({power}), Call<"MatrixExponential">({a * 0.5})) <
        1e-12);
  CHECK(std::isnan(Values(Call<"MatrixSquareRoot">({Make({2, 2}, {-1, 0, 0, 4})}))[3]));
}

TEST_CASE("a matrix's scale does not matter to its decompositions") {
  const Tensor a = Random({20, 20}, 1, kReal64);
  for (const double scale : {1e-200, 1e200}) {
    CHECK(Difference(CallAll<"Qr">({a * scale})[1] / scale, CallAll<"Qr">({a})[1]) < 1e-12);
    for (const char* op : {"Svd", "SelfAdjointEigV2"}) {
      CHECK(Difference(CallFirst(GetOp(op), Tensors{a * scale}, {}) / scale,
                       CallFirst(GetOp(op), Tensors{a}, {})) < 1e-12);
    }
  }
}

TEST_CASE("NaN or infinity in a matrix gives NaN or an error, and never a hang") {
  const double bad = GENERATE(NAN, INFINITY);
  for (const int64_t size : {3, 20}) {
    Numbers elements = Values(Random({size, size}, 1));
    elements[size] = bad;
    const Tensor a = Make({size, size}, elements);
    for (const char* op : {"Qr", "Svd", "MatrixSquareRoot", "MatrixExponential"}) {
      CHECK(std::isnan(Values(CallFirst(GetOp(op), Tensors{a}, {}))[0]));
    }
    CHECK(
        std::isnan(Values(Call<"MatrixSolveLs">({a, a, Make(0, kReal64)}, {{"fast", false}}))[0]));
    CHECK_THROWS_WITH(Call<"SelfAdjointEigV2">({a}), ContainsSubstring("holds NaN or infinity"));
    for (const Tensor& matrix : {a, Cast(a, DType::kComplex64)}) {
      CHECK_THROWS_WITH(Call<"Eig">({matrix}, {{"Tout", DType::kComplex64}}),
                        ContainsSubstring("holds NaN or infinity"));
    }
  }
}

TEST_CASE("a small matrix with proportional rows is found singular") {
  CHECK_THROWS_WITH(Call<"Lu">({Make({2, 2}, {1, 2, 3, 6})}), ContainsSubstring("not invertible"));
}

TEST_CASE("a perturbed tridiagonal solve finds the null vector of a singular matrix") {
  const Tensor diagonals = Make({3, 2}, {1, 0, 1, 1, 0, 1});
  const Tensor sides = Make({2, 1}, {1, 0});
  CHECK(std::isnan(Values(Call<"TridiagonalSolve">({diagonals, sides}))[0]));
  const Numbers x =
      Values(Call<"TridiagonalSolve">({diagonals, sides}, {{"perturb_singular", true}}));
  CHECK(x[0] / x[1] == Approx(-1));
}

TEST_CASE("vectors that are not unique refuse a gradient, even if only the run can tell") {
  for (const char* op : {"Qr", "Svd"}) {
    const Program gradient = [op](const Tensors& x) {
      return GradientsOf(
          [op](const Tensors& in) { return CallAll(GetOp(op), in, {{"full_matrices", true}}); }, x);
    };
    for (const Program& run : {gradient, Traced(gradient, {{kReal64, Shape::Unknown()}})}) {
      CHECK_THROWS_WITH(run({Random({4, 2}, 1, kReal64)}), ContainsSubstring("not unique"));
    }
  }
}

}  // namespace
}  // namespace capstan::testing
