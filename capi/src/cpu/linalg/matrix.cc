#include "cpu/linalg/matrix.h"

#include <cmath>
#include <functional>
#include <limits>

#include "cpu/copy/copy_loops.h"
#include "cpu/gemm/matmul.h"

namespace capstan::cpu {
namespace {

template <typename T>
void MultiplyBlocks(Block<T> c, Block<T> a, Block<T> b, bool accumulate) {
  MatMul({.dtype = kDTypeOf<T>,
          .rows = c.rows,
          .columns = c.columns,
          .depth = a.columns,
          .a = {a.data, a.row_stride, a.column_stride, a.conjugate},
          .b = {b.data, b.row_stride, b.column_stride, b.conjugate},
          .c = c.data,
          .c_stride = c.row_stride,
          .accumulate = accumulate});
}

}  // namespace

template <typename T>
void CopyBlock(Block<T> from, Block<T> to) {
  if (to.empty()) return;
  if (to.column_stride != 1) return CopyBlock(from.Transposed(), to.Transposed());
  if (from.column_stride != 1) {
    constexpr int64_t kSize = sizeof(T);
    CopyBlock(kSize, reinterpret_cast<const char*>(from.data), reinterpret_cast<char*>(to.data),
              {to.rows, from.row_stride * kSize, to.row_stride * kSize},
              {to.columns, from.column_stride * kSize, kSize});
  } else if (from.row_stride == to.columns && to.row_stride == to.columns) {
    std::copy_n(from.data, to.rows * to.columns, to.data);
  } else {
    for (int64_t i = 0; i < to.rows; ++i) std::copy_n(from.Row(i), to.columns, to.Row(i));
  }
  for (int64_t i = 0; i < to.rows && kIsComplex<T> && from.conjugate; ++i) {
    for (int64_t j = 0; j < to.columns; ++j) to(i, j) = Conjugate(to(i, j));
  }
}

template <typename T>
void FillBlock(Block<T> block, T value) {
  for (int64_t i = 0; i < block.rows && !block.empty(); ++i) {
    std::fill_n(block.Row(i), block.columns, value);
  }
}

template <typename T>
void SetIdentity(Block<T> block) {
  FillBlock(block, T{0});
  for (int64_t i = 0; i < std::min(block.rows, block.columns); ++i) block(i, i) = 1;
}

template <typename T>
void ScaleBlock(Block<T> block, double factor) {
  for (int64_t i = 0; i < block.rows; ++i) {
    T* const row = block.Row(i);
    for (int64_t j = 0; j < block.columns; ++j) row[j] *= static_cast<RealOf<T>>(factor);
  }
}

template <typename T>
void SetProduct(Block<T> c, Block<T> a, Block<T> b) {
  MultiplyBlocks(c, a, b, false);
}

// The product can only add, so the smaller factor is negated.
template <typename T>
void SubtractProduct(Block<T> c, Block<T> a, Block<T> b) {
  if (c.empty() || a.empty()) return;
  Block<T>& smaller = c.rows < c.columns ? a : b;
  const bool transposed = smaller.column_stride != 1;
  const Block<T> source = transposed ? smaller.Transposed() : smaller;
  Matrix<T> negated(source.rows, source.columns);
  for (int64_t i = 0; i < source.rows; ++i) {
    std::transform(source.Row(i), source.Row(i) + source.columns, negated.Row(i), std::negate());
  }
  negated.conjugate = source.conjugate;
  smaller = transposed ? negated.Transposed() : Block<T>(negated);
  MultiplyBlocks(c, a, b, true);
}

template <typename T>
double LargestPart(Block<T> block) {
  if (block.column_stride != 1) block = block.Transposed();
  double largest = 0;
  for (int64_t i = 0; i < block.rows; ++i) {
    const auto* parts = reinterpret_cast<const RealOf<T>*>(block.Row(i));
    for (int64_t j = 0; j < block.columns * (kIsComplex<T> ? 2 : 1); ++j) {
      if (std::isnan(parts[j])) return parts[j];
      largest = std::max<double>(largest, std::abs(parts[j]));
    }
  }
  return largest;
}

template <typename T>
double DivideByLargestPart(Block<T> block) {
  const double largest = LargestPart(block);
  for (int64_t i = 0; i < block.rows && largest > 0 && std::isfinite(largest); ++i) {
    for (int64_t j = 0; j < block.columns; ++j) block(i, j) /= static_cast<RealOf<T>>(largest);
  }
  return largest;
}

template <typename T>
double NormalisingFactor(Block<T> block) {
  const double largest = LargestPart(block);
  if (!std::isfinite(largest)) return std::numeric_limits<double>::quiet_NaN();
  return largest == 0 ? 1 : std::ldexp(1.0, std::clamp(-std::ilogb(largest) / 2, -510, 510) * 2);
}

#define CAPSTAN_INSTANTIATE_BLOCKS(T)                          \
  template void CopyBlock(Block<T>, Block<T>);                 \
  template void FillBlock(Block<T>, T);                        \
  template void SetIdentity(Block<T>);                         \
  template void ScaleBlock(Block<T>, double);                  \
  template void SetProduct(Block<T>, Block<T>, Block<T>);      \
  template void SubtractProduct(Block<T>, Block<T>, Block<T>); \
  template double LargestPart(Block<T>);                       \
  template double DivideByLargestPart(Block<T>);               \
  template double NormalisingFactor(Block<T>)
CAPSTAN_INSTANTIATE_BLOCKS(float);
CAPSTAN_INSTANTIATE_BLOCKS(double);
CAPSTAN_INSTANTIATE_BLOCKS(Complex128);

}  // namespace capstan::cpu
