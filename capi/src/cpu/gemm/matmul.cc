#include "cpu/gemm/matmul.h"

#include <algorithm>
#include <cstring>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/gemm/bfloat16/rounded_product.h"
#include "cpu/gemm/blocked_product.h"
#include "cpu/gemm/packed_matrix.h"
#include "cpu/gemm/product_parts.h"
#include "cpu/gemm/thin_products.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// A smaller matrix is packed sooner than its panels are found.
constexpr int64_t kFewestPreparedElements = 2048;
// More rows repay packing b, even for one use.
constexpr int64_t kMostStreamedRows = 12;

bool TryWithKeptPanels(const MatrixProduct& p) {
  const Ref<const PackedMatrix> packed = PackedMatrix::IfAffordable(p);
  if (packed) packed->Multiply(p);
  return static_cast<bool>(packed);
}

template <typename T>
void MultiplyReal(const MatrixProduct& p) {
  const bool may_keep_panels =
      p.b.derived != nullptr && p.depth * p.columns >= kFewestPreparedElements;
  if (SuitsBfloat16(p)) {
    if (!may_keep_panels || !TryWithKeptPanels(p)) RoundedProduct(p).Run();
    return;
  }
  if (p.columns == 1 && p.rows > 1 && p.a.row_stride == 1 && p.c_stride == 1) {
    MultiplyReal<T>({p.dtype, 1, p.rows, p.depth, p.b.Transposed(), p.a.Transposed(), p.c, p.rows,
                     p.accumulate});
    return p.epilogue.Apply(p.c, p.rows, p.columns, p.c_stride);
  }
  const ThinProduct<T> thin(p);
  if (thin.TryDots() || thin.TrySlices() || thin.TryStreaming(kStreamedRows)) return;
  if (may_keep_panels && !BlockedProduct<T>::NeedsNoPanels(p) && TryWithKeptPanels(p)) return;
  if (!thin.TryStreaming(kMostStreamedRows)) BlockedProduct<T>(p).Run();
}

// One real product does it: a's pairs are read as they lie, and each x + iy of b becomes the
// block [[x, y], [-y, x]].
template <typename T>
void MultiplyComplex(const MatrixProduct& p) {
  using Complex = std::complex<T>;
  const bool copies_a = p.a.column_stride != 1;
  const Scratch<Complex> a(copies_a ? p.rows * p.depth : 1);
  if (copies_a) {
    ParallelFor(p.rows, 2 * p.depth, [&](int64_t begin, int64_t end) {
      for (int64_t k = 0; k < p.depth; ++k) {
        for (int64_t i = begin; i < end; ++i) a[i * p.depth + k] = *ElementAt<Complex>(p.a, i, k);
      }
    });
  }
  const T a_sign = p.a.conjugate ? -1 : 1;
  const T b_sign = p.b.conjugate ? -1 : 1;
  const Scratch<Complex> b(2 * p.depth * p.columns);
  ParallelFor(p.depth, 4 * p.columns, [&](int64_t begin, int64_t end) {
    for (int64_t k = begin; k < end; ++k) {
      for (int64_t j = 0; j < p.columns; ++j) {
        const Complex z = *ElementAt<Complex>(p.b, k, j);
        b[2 * k * p.columns + j] = {z.real(), b_sign * z.imag()};
        b[(2 * k + 1) * p.columns + j] = {-a_sign * b_sign * z.imag(), a_sign * z.real()};
      }
    }
  });
  const MatrixView pairs =
      copies_a ? MatrixView{a.data(), 2 * p.depth} : MatrixView{p.a.data, 2 * p.a.row_stride};
  MatMul({kDTypeOf<T>, p.rows, 2 * p.columns, 2 * p.depth, pairs,
          MatrixView{b.data(), 2 * p.columns}, p.c, 2 * p.c_stride, p.accumulate});
}

template <typename Unsigned>
void MultiplyIntegers(const MatrixProduct& p) {
  ParallelFor(p.rows, p.columns * p.depth, [&](int64_t begin, int64_t end) {
    const int64_t columns = p.columns;
    const int64_t stride = p.b.column_stride;
    for (int64_t i = begin; i < end; ++i) {
      Unsigned* c = static_cast<Unsigned*>(p.c) + i * p.c_stride;
      if (!p.accumulate) std::fill_n(c, columns, 0);
      for (int64_t k = 0; k < p.depth; ++k) {
        const Unsigned a = *ElementAt<Unsigned>(p.a, i, k);
        const Unsigned* b = ElementAt<Unsigned>(p.b, k, 0);
        for (int64_t j = 0; j < columns; ++j) c[j] += a * b[j * stride];
      }
    }
  });
}

}  // namespace

void MatMul(const MatrixProduct& p) {
  if (p.rows == 0 || p.columns == 0) return;
  if (p.depth == 0) {
    const size_t size = SizeOf(p.dtype);
    for (int64_t i = 0; i < p.rows && !p.accumulate; ++i) {
      std::memset(static_cast<char*>(p.c) + i * p.c_stride * size, 0, p.columns * size);
    }
    return p.epilogue.Apply(p.c, p.rows, p.columns, p.c_stride);
  }
  switch (p.dtype) {
    case DType::kFloat32:
      return MultiplyReal<float>(p);
    case DType::kFloat64:
      return MultiplyReal<double>(p);
    case DType::kComplex64:
      return MultiplyComplex<float>(p);
    case DType::kComplex128:
      return MultiplyComplex<double>(p);
    case DType::kInt32:
      return MultiplyIntegers<uint32_t>(p);
    case DType::kInt64:
    case DType::kUInt64:
      return MultiplyIntegers<uint64_t>(p);
    default:
      Fail(Code::kUnimplemented, "no matrix product for {}", p.dtype);
  }
}

}  // namespace capstan::cpu
