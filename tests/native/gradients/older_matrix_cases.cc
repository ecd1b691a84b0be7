#include "gradients/cases.h"

namespace capstan::testing {

CAPSTAN_GRADIENT_CASES(OlderMatrices) {
  const Input square = At(Make({1, 2, 2}, {2, 0.3, -0.4, 1}, DType::kFloat64));
  const Input sides = X({1, 2, 3});
  for (const char* op : {"BatchMatrixDeterminant", "BatchMatrixInverse"}) cases.Op(op, {square});
  cases.Op("BatchMatrixSolve", {square, sides}, {{"adjoint", true}});
  cases.Op("BatchMatrixTriangularSolve", {square, sides}, {{"lower", false}});
  cases.Op("BatchMatrixSolveLs", {square, sides, Make(Shape(), {0.5}, DType::kFloat64)});
  cases.Op("BatchSvd", {square}, {{"compute_uv", false}});
  cases.Op("BatchSelfAdjointEigV2", {square}, {{"compute_v", false}});
  cases.Chain("BatchCholesky of a Gram matrix", {square}, [](const Tensors& x) -> Tensors {
    return {Call<"BatchCholesky">({Call<"BatchMatMulV2">({x[0], x[0]}, {{"adj_y", true}})})};
  });
  for (const std::string name : {"FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"}) {
    cases.Op("Batch" + name, {Z({2, 1, 3})}).Float32();
  }
}

}  // namespace capstan::testing
