#include "cpu/gemm/matmul.h"

#include <array>

#include "ops/linalg/batches.h"
#include "ops/linalg/product_kernel.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

// Whether each factor is transposed. The batched ops also conjugate it then.
struct Flips {
  bool a;
  bool b;
};

Flips Transposes(const Op& op) {
  return {op.attr<bool>("transpose_a"), op.attr<bool>("transpose_b")};
}

Flips Adjoints(const Op& op) { return {op.attr<bool>("adj_x"), op.attr<bool>("adj_y")}; }

Shape ProductShape(const ShapeContext& c, Flips flips) {
  const Shape& a = c.shape(0);
  const Shape& b = c.shape(1);
  if (!DimsAgree(a[flips.a ? -2 : -1], b[flips.b ? -1 : -2])) {
    Fail(Code::kInvalidArgument, "inner dimensions differ: {} is {}{}, {} is {}{}", c.input_name(0),
         c.input(0), flips.a ? " transposed" : "", c.input_name(1), c.input(1),
         flips.b ? " transposed" : "");
  }
  return {a[flips.a ? -1 : -2], b[flips.b ? -2 : -1]};
}

void MatMulShape(ShapeContext& c) {
  c.WithRank(0, 2);
  c.WithRank(1, 2);
  c.SetShape(0, ProductShape(c, Transposes(c.op())));
}

void BatchMatMulShape(ShapeContext& c) {
  const Shape batch = BroadcastBatches(c);
  c.SetShape(0, batch.Concat(ProductShape(c, Adjoints(c.op()))));
}

void SameBatchMatMulShape(ShapeContext& c) {
  const Shape batch = EqualBatches(c);
  c.SetShape(0, batch.Concat(ProductShape(c, Adjoints(c.op()))));
}

cpu::MatrixView ViewOf(const Tensor& matrices, bool flipped, bool conjugates) {
  const cpu::MatrixView view = {matrices.raw(), matrices.dim(-1), 1, flipped && conjugates};
  return flipped ? view.Transposed() : view;
}

// The product of the first matrices of `a` and `b`.
cpu::MatrixProduct ProductOf(const Tensor& a, const Tensor& b, const Tensor& out, Flips flips,
                             bool conjugates) {
  cpu::MatrixView second = ViewOf(b, flips.b, conjugates);
  second.derived = b.derived();
  return {.dtype = out.dtype(),
          .rows = out.dim(-2),
          .columns = out.dim(-1),
          .depth = a.dim(flips.a ? -2 : -1),
          .a = ViewOf(a, flips.a, conjugates),
          .b = second,
          .c = out.raw(),
          .c_stride = out.dim(-1)};
}

void MatMulKernel(KernelContext& c) {
  cpu::MatMul(ProductOf(c.input(0), c.input(1), c.Allocate(0), Transposes(c.op()), false));
}

void BatchMatMulKernel(KernelContext& c) {
  if (c.input(0).size() == 0 || c.input(1).size() == 0) {
    c.AllocateZeros(0);
    return;
  }
  const Tensor& out = c.Allocate(0);
  const Tensor x = Converted(c.input(0), out.dtype());
  const Tensor y = Converted(c.input(1), out.dtype());
  const Flips flips = Adjoints(c.op());
  cpu::MatrixProduct first = ProductOf(x, y, out, flips, true);
  const int64_t batch = out.size() / (first.rows * first.columns);
  if (!flips.a && y.size() == first.depth * first.columns) {
    first.rows *= batch;
    return cpu::MatMul(first);
  }
  const auto matrix = [&](const Tensor& matrices, int64_t index) {
    return matrices.data<char>() +
           index * matrices.dim(-2) * matrices.dim(-1) * SizeOf(out.dtype());
  };
  const auto multiply = [&](int64_t begin, int64_t end) {
    cpu::MatrixProduct product = first;
    for (int64_t i = begin; i < end; ++i) {
      product.a.data = matrix(x, BatchIndex(x, out, i));
      product.b.data = matrix(y, BatchIndex(y, out, i));
      product.c = matrix(out, i);
      cpu::MatMul(product);
    }
  };
  // A few large products keep the threads busier one after another.
  constexpr double kLargeProduct = 1 << 22;
  if (batch < int64_t{4} * cpu::ThreadsAvailable() && first.MultiplyAdds() >= kLargeProduct) {
    return multiply(0, batch);
  }
  cpu::ParallelFor(batch, CostOf(first.MultiplyAdds() / 16 + 200), multiply);
}

// The gradient rules run in every training step, so their four variants are prepared once.
class Multiplier {
 public:
  Multiplier(const char* op, const char* flip_a, const char* flip_b) {
    for (int i = 0; i < 4; ++i)
      variants_[i] = Prepare(op, {{flip_a, i >= 2}, {flip_b, i % 2 == 1}});
  }

  Tensor operator()(const Tensor& a, const Tensor& b, Flips flips) const {
    return std::move(CallAll(*variants_[2 * flips.a + flips.b], Tensors{a, b})[0]);
  }
  Tensor GradientOfA(const Tensor& b, const Tensor& grad, Flips flips) const {
    return flips.a ? (*this)(b, grad, {flips.b, true}) : (*this)(grad, b, {false, !flips.b});
  }
  Tensor GradientOfB(const Tensor& a, const Tensor& grad, Flips flips) const {
    return flips.b ? (*this)(grad, a, {true, flips.a}) : (*this)(a, grad, {!flips.a, false});
  }

 private:
  std::array<Ref<const Op>, 4> variants_;
};

Gradients MatMulGradient(const Backward& b) {
  static const auto* const multiply = new Multiplier("MatMul", "transpose_a", "transpose_b");
  const Flips flips = Transposes(b.op());
  return {b.For(0, [&] { return multiply->GradientOfA(Conj(b.input(1)), b.grad(0), flips); }),
          b.For(1, [&] { return multiply->GradientOfB(Conj(b.input(0)), b.grad(0), flips); })};
}

Gradients BatchMatMulGradient(const Backward& b) {
  static const auto* const multiply = new Multiplier("BatchMatMulV2", "adj_x", "adj_y");
  const Flips flips = Adjoints(b.op());
  const Tensor& grad = b.grad(0);
  const auto factor = [&](int i) { return Cast(b.input(i), grad.dtype()); };
  const auto fitted = [&](const Tensor& gradient, int i) {
    // A single matrix broadcasts nothing, which a trace cannot tell from the sizes.
    const Tensor& like = b.input_like(i);
    return Cast(b.input_like(1 - i).rank() == 2 ? gradient : SumLike(gradient, like), like.dtype());
  };
  const auto for_y = [&] {
    const Tensor x = factor(0);
    if (b.input_like(1).rank() != 2 || flips.a || x.dim(-1) <= 0 || grad.dim(-1) <= 0) {
      return fitted(multiply->GradientOfB(x, grad, flips), 1);
    }
    // One matrix served the whole batch, so one product sums over it.
    const Tensor rows = Reshape(x, {-1, x.dim(-1)});
    return Cast(multiply->GradientOfB(rows, Reshape(grad, {-1, grad.dim(-1)}), flips),
                b.input_like(1).dtype());
  };
  return {b.For(0, [&] { return fitted(multiply->GradientOfA(factor(1), grad, flips), 0); }),
          b.For(1, for_y)};
}

}  // namespace

CAPSTAN_OP_FAMILY(MatMul) {
  ops.Add(
         "MatMul(a: T, b: T) -> (product: T) [transpose_a: bool = false, "
         "transpose_b: bool = false, T: numeric, grad_a: bool = false, grad_b: bool = false]")
      .Shape(MatMulShape)
      .Kernel(AsProduct(MatMulKernel))
      .Gradient(Saves::OtherFactor(), MatMulGradient);

  const auto add_batched = [&](const std::string& head, const ShapeRule& shape) {
    ops.Add(head +
            ", adj_x: bool = false, adj_y: bool = false, grad_x: bool = false, "
            "grad_y: bool = false]")
        .Shape(shape)
        .Kernel(AsProduct(BatchMatMulKernel))
        .Gradient(Saves::OtherFactor(), BatchMatMulGradient);
  };
  add_batched("BatchMatMul(x: T, y: T) -> (output: T) [T: numeric", SameBatchMatMulShape);
  add_batched("BatchMatMulV2(x: T, y: T) -> (output: T) [T: numeric", BatchMatMulShape);
  add_batched(
      "BatchMatMulV3(x: Ta, y: Tb) -> (output: Tout) [Ta: numeric, Tb: numeric, Tout: numeric",
      BatchMatMulShape);
}

}  // namespace capstan
