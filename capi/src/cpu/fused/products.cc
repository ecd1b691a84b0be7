#include "cpu/fused/products.h"

#include "cpu/conv/convolution.h"
#include "cpu/gemm/matmul.h"

namespace capstan::cpu {
namespace {

MatrixView ViewOf(const Tensor& matrix, bool transposed) {
  const MatrixView plain = {matrix.raw(), matrix.dim(1), 1, false, matrix.derived()};
  return transposed ? plain.Transposed() : plain;
}

MatrixProduct ProductOf(const Factors& f, const Tensor& output) {
  return {output.dtype(),
          output.dim(0),
          output.dim(1),
          f.a.dim(f.transpose_a ? 0 : 1),
          ViewOf(f.a, f.transpose_a),
          ViewOf(f.b, f.transpose_b),
          output.raw(),
          output.dim(1)};
}

}  // namespace

void MultiplyWithEpilogue(const Factors& factors, const Epilogue& epilogue, const Tensor& output) {
  MatrixProduct product = ProductOf(factors, output);
  product.epilogue = epilogue;
  MatMul(product);
}

bool TryToAddProduct(const Factors& factors, const Tensor& sum) {
  MatrixProduct product = ProductOf(factors, sum);
  if (product.depth * static_cast<int64_t>(SizeOf(product.dtype)) > kBlockDepthBytes) return false;
  product.accumulate = true;
  MatMul(product);
  return true;
}

void ConvolveWithEpilogue(const Tensor& input, const Tensor& filter, const Window& window,
                          const Epilogue& epilogue, const Tensor& output) {
  const int64_t groups = input.dim(3) / filter.dim(2);
  Convolve({output.dtype(), ConvolutionPass::kOutput, window, groups, filter.dim(2),
            output.dim(3) / groups, input.raw(), filter.raw(), output.raw(), epilogue,
            filter.derived()});
}

}  // namespace capstan::cpu
