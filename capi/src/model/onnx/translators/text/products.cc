#include "model/onnx/translators/text/products.h"

#include "model/onnx/translator.h"
#include "model/onnx/translators/text/operands.h"
#include "nn/layers/parts.h"

namespace capstan::onnx {
namespace {

Value WithMatricesTransposed(const Value& x) {
  Dims axes = AxesUpTo(x.rank());
  std::swap(axes[axes.size() - 2], axes.back());
  return x.Transposed(axes);
}

// A factor as the product ops take it. They read a transposed matrix as it is stored.
struct StoredFactor {
  explicit StoredFactor(const Value& x)
      : is_flipped(x.StoredAxis(-2) > x.StoredAxis(-1)),
        matrices((is_flipped ? WithMatricesTransposed(x) : x).tensor()) {}

  bool is_flipped;
  Tensor matrices;
};

Tensor MultiplyMatrices(const Value& a, const Value& b) {
  const StoredFactor x(a);
  const StoredFactor y(b);
  if (a.rank() == 2 && b.rank() == 2) {
    return Call<"MatMul">({x.matrices, y.matrices},
                          {{"transpose_a", x.is_flipped}, {"transpose_b", y.is_flipped}});
  }
  if (b.rank() == 2 && !x.is_flipped && b.dim(0) > 0 && b.dim(1) > 0 && a.dim(-1) == b.dim(0)) {
    const Tensor rows = MultiplyMatrices(Reshape(x.matrices, {-1, b.dim(0)}), b);
    return nn::ReshapeAfter(rows, x.matrices, a.rank() - 1, {b.dim(1)});
  }
  return Call<"BatchMatMulV2">({x.matrices, y.matrices},
                               {{"adj_x", x.is_flipped}, {"adj_y", y.is_flipped}});
}

Value TranslateMatMul(const NodeCall& n) {
  const Value& a = n.value(0);
  const Value& b = n.value(1);
  // One matrix treats all rows alike, whatever their order.
  if (a.rank() > 2 && b.rank() == 2 && KeepsLastAxes(a, 1)) {
    return a.WithStored(MatrixProduct(a.stored(), b));
  }
  return MatrixProduct(a, b);
}

Tensor TranslateGemm(const NodeCall& n) {
  const auto factor = [&](size_t i, const char* name, const char* transposes) {
    const Value& x = n.value(i);
    Check(!x.shape().has_rank() || x.rank() == 2, "{} must be a matrix, got {}", name, x.shape());
    const Value matrix = x.shape().has_rank() ? x : WithShape(x.tensor(), Shape::OfRank(2));
    return n.flag(transposes) ? matrix.Transposed({1, 0}) : matrix;
  };
  const Tensor product = MatrixProduct(factor(0, "A", "transA"), factor(1, "B", "transB"));
  const float alpha = n.float_attr("alpha", 1.0F);
  const float beta = n.float_attr("beta", 1.0F);
  const bool scales_integers = kInteger.Contains(product.dtype()) && (alpha != 1 || beta != 1);
  const auto scaled = [&](const Tensor& x, float by) {
    const Tensor wide = scales_integers ? Cast(x, DType::kFloat64) : x;
    return by == 1 ? wide : wide * by;
  };
  Tensor y = scaled(product, alpha);
  if (n.has(2) && beta != 0) {
    CheckBroadcastsTo(n.value(2).shape(), product.shape(), "C");
    const Tensor c = scaled(n.input(2), beta);
    const bool is_bias = c.rank() == 1 && c.dim(0) >= 0 && c.dim(0) == y.dim(1);
    y = is_bias ? Call<"BiasAdd">({y, c}) : y + c;
  }
  return Cast(y, product.dtype());
}

}  // namespace

Tensor MatrixProduct(const Value& a, const Value& b) {
  Check(a.rank() > 0 && b.rank() > 0, "a factor cannot be a scalar: A is {}, B is {}", a.shape(),
        b.shape());
  Check(DimsAgree(a.dim(-1), b.dim(b.rank() == 1 ? 0 : -2)),
        "inner dimensions differ: A is {}, B is {}", a.shape(), b.shape());
  if (b.rank() == 1) return WithoutAxis(MatrixProduct(a, WithAxis(b.tensor(), 1)), -1);
  if (a.rank() == 1) return WithoutAxis(MultiplyMatrices(WithAxis(a.tensor(), 0), b), -2);
  return MultiplyMatrices(a, b);
}

CAPSTAN_ONNX_FAMILY(MatrixProducts) {
  ops.Add("MatMul(A, B)", TranslateMatMul);
  ops.Add("Gemm(A, B, C) alpha beta transA transB", TranslateGemm);
}

}  // namespace capstan::onnx
