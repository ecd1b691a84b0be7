#include <numbers>

#include "gradients/cases.h"

namespace capstan::testing {
namespace {

// Eigenvalues and singular values that are well apart.
Input Separated(const Input& matrices) {
  const Tensor& x = matrices.value;
  Numbers steps(x.dim(-2) * x.dim(-1));
  for (int64_t i = 0; i < std::min(x.dim(-2), x.dim(-1)); ++i) {
    steps[i * (x.dim(-1) + 1)] = static_cast<double>(2 * i + 2);
  }
  return At(x * 0.5 + Make({x.dim(-2), x.dim(-1)}, steps, x.dtype()));
}

// A sum over pairs of vectors, which a phase that both share does not change.
Tensor Pairs(const Tensor& left, const Tensor& right) {
  const Tensor weights = Call<"Range">({Int(1), DimOf(left, -1) + Int(1), Int(1)});
  return Call<"BatchMatMulV2">({left * Cast(weights, left.dtype()), right}, {{"adj_y", true}});
}

// Zero, but with the gradient of `quantile`: a sample's rule must keep that from changing.
Tensors Unmoved(const Tensor& quantile) { return {quantile - Call<"StopGradient">({quantile})}; }

}  // namespace

CAPSTAN_GRADIENT_CASES(Factorisations) {
  for (const auto make : {X, Z}) {
    for (const Shape& shape : {Shape{2, 2, 2}, Shape{4, 2}, Shape{2, 3}}) {
      const Input matrices = Separated(make(shape, -1, 1));
      cases.Op("Qr", {matrices}, {{"full_matrices", shape[-2] < shape[-1]}});
      cases.Chain("singular vectors", {matrices}, [](const Tensors& x) -> Tensors {
        const Tensors svd = CallAll<"Svd">(x);
        return {svd[0], Pairs(svd[1], svd[2]), Pairs(svd[1], svd[1])};
      });
      for (const double l2 : {0.0, 0.5}) {
        cases.Op("MatrixSolveLs", {matrices, make(shape.Slice(0, -1).Concat({2}), -1, 1),
                                   Make(l2, DType::kFloat64)});
      }
    }
    cases.Chain("full singular vectors", {Separated(make({3, 2}, -1, 1))},
                [](const Tensors& x) -> Tensors {
                  const Tensors svd = CallAll<"Svd">(x, {{"full_matrices", true}});
                  return {Pairs(svd[1], svd[1])};
                });
    const Input square = Separated(make({3, 3}, -1, 1));
    cases.Op("Svd", {square}, {{"compute_uv", false}});
    cases.Op("SelfAdjointEigV2", {square}, {{"compute_v", false}});
    cases.Op("Eig", {square}, {{"compute_v", false}, {"Tout", DType::kComplex128}});
    for (const char* op : {"SelfAdjointEigV2", "Eig"}) {
      cases.Chain(op, {square}, [op](const Tensors& x) -> Tensors {
        const Tensors found = CallAll(GetOp(op), x, {{"Tout", DType::kComplex128}});
        return {found[0], Pairs(found[1], found[1])};
      });
    }
    cases.Op("MatrixSquareRoot", {Separated(make({2, 3, 3}, -1, 1))});
  }
  cases.Op("Cross", {X({2, 3}), X({2, 3})});
}

CAPSTAN_GRADIENT_CASES(Banded) {
  for (const auto make : {X, Z}) {
    for (const int64_t size : {1, 4}) {
      const Input sides = make({2, size, 2}, -1, 1);
      const auto diagonal = [&] { return make({2, 1, size}, -1, 1); };
      cases.Op("TridiagonalMatMul", {diagonal(), diagonal(), diagonal(), sides});
      const Tensor diagonals = make({2, 3, size}, -1, 1).value;
      cases.Op("TridiagonalSolve",
               {At(diagonals + Make({3, 1}, {0, 3, 0}, diagonals.dtype())), sides});
    }
    for (const bool lower : {false, true}) {
      for (const bool adjoint : {false, true}) {
        cases.Op("BandedTriangularSolve", {make({2, 4}, 1, 2), make({2, 4, 1}, -1, 1)},
                 {{"lower", lower}, {"adjoint", adjoint}});
      }
    }
  }
}

CAPSTAN_GRADIENT_CASES(SpecialFunctions) {
  for (const char* op :
       {"BesselI0", "BesselI1", "BesselJ0", "BesselJ1", "Dawsn", "FresnelCos", "FresnelSin"}) {
    cases.Op(op, {X({5}, -3, 3)});
    cases.Op(op, {At(Make(0, DType::kFloat64))}).Order(1);
  }
  for (const char* op : {"BesselK0", "BesselK0e", "BesselK1", "BesselK1e", "BesselY0", "BesselY1",
                         "Expint", "Spence", "Inv"}) {
    cases.Op(op, {X({5}, 0.3, 3)});
  }
  cases.Op("Spence", {At(Make(1, DType::kFloat64))}).Order(1);
  cases.Op("InvGrad", {X({3}), X({3})});
  cases.Op("NextAfter", {X({3}), X({2, 1}, 2, 3)});
  cases.Op("AccumulateNV2", {X({2}), X({2})}, {{"shape", Shape{2}}});
  for (const char* op : {"SegmentSumV2", "SegmentProdV2", "SegmentMaxV2", "SegmentMinV2"}) {
    cases.Op(op, {X({4, 2}), Ints({0, 0, 1, 2}), Int(3)});
  }
}

CAPSTAN_GRADIENT_CASES(Distributions) {
  const auto add_gamma = [&](const char* op, Tensor (*draw)(const Tensor& alpha)) -> GradientCase& {
    const auto quantile = [draw](const Tensors& x) {
      return Unmoved(Call<"Igamma">({x[0], draw(x[0])}));
    };
    return cases.Chain(op, {X({3}, 0.5, 4)}, quantile).Order(1);
  };
  add_gamma("RandomGamma",
            [](const Tensor& alpha) { return Call<"RandomGamma">({Ints({2}), alpha}); });
  add_gamma("StatelessRandomGammaV2", [](const Tensor& alpha) {
    return Call<"StatelessRandomGammaV2">({Ints({2, 3}), Ints({1, 2}), alpha});
  });
  add_gamma("StatelessRandomGammaV3", [](const Tensor& alpha) {
    const Tensors stream = CallAll<"StatelessRandomGetKeyCounterAlg">({Ints({1, 2})});
    return Call<"StatelessRandomGammaV3">({Ints({2, 3}), stream[0], stream[1], stream[2], alpha});
  });

  const auto number = [](double value) { return Make(value, DType::kFloat64); };
  cases.Op("StatelessParameterizedTruncatedNormal",
           {Ints({2, 3}), Ints({1, 2}), X({3}), X({}, 1, 2), number(-9), number(9)});
  cases
      .Chain(
          "the bounds of a truncated normal", {X({3}, -1, 1), X({}, 1.5, 2)},
          [](const Tensors& x) {
            const Tensor sample = Call<"StatelessParameterizedTruncatedNormal">(
                {Ints({2, 3}), Ints({1, 2}), ScalarLike(0, x[0]), ScalarLike(1, x[0]), x[0], x[1]});
            const auto below = [](const Tensor& z) {
              return Call<"Erf">({z / std::numbers::sqrt2});
            };
            return Unmoved((below(sample) - below(x[0])) / (below(x[1]) - below(x[0])));
          })
      .Order(1);
}

}  // namespace capstan::testing
