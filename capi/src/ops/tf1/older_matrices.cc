// The first graphs had a second op, named Batch..., for batches of matrices and of signals.

#include "ops/composite.h"

namespace capstan {
namespace {

// `signature` has the present name.
void AddBatchForm(OpTable& ops, std::string_view signature) {
  const std::string name(signature.substr(0, signature.find('(')));
  AddComposite(ops, fmt::format("Batch{}", signature), [name](const Op& op, TensorSpan x) {
    return CallAll(GetOp(name), x, AttrsOf(op));
  }).Internal();
}

}  // namespace

CAPSTAN_OP_FAMILY(OlderMatrices) {
  AddBatchForm(ops, "Cholesky(input: T) -> (output: T) [T: floating]");
  AddBatchForm(ops, "MatrixDeterminant(input: T) -> (output: T) [T: inexact]");
  AddBatchForm(ops, "MatrixInverse(input: T) -> (output: T) [adjoint: bool = false, T: floating]");
  AddBatchForm(ops,
               "MatrixSolve(matrix: T, rhs: T) -> (output: T)"
               " [adjoint: bool = false, T: floating]");
  AddBatchForm(ops,
               "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T)"
               " [lower: bool = true, adjoint: bool = false, T: floating]");
  AddBatchForm(ops,
               "MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64) -> (output: T)"
               " [T: floating, fast: bool = true]");
  AddBatchForm(ops,
               "SelfAdjointEigV2(input: T) -> (e: T, v: T)"
               " [compute_v: bool = true, T: floating]");
  AddBatchForm(ops,
               "Svd(input: T) -> (s: T, u: T, v: T)"
               " [compute_uv: bool = true, full_matrices: bool = false, T: inexact]");
  for (const char* name : {"FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"}) {
    AddBatchForm(ops, fmt::format("{}(input: complex64) -> (output: complex64)", name));
  }
}

}  // namespace capstan
