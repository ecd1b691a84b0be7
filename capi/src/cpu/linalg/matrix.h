#pragma once

#include <algorithm>
#include <complex>
#include <cstdint>
#include <type_traits>

#include "core/allocator.h"
#include "core/dispatch.h"
#include "core/shape.h"
#include "cpu/elementwise/convert.h"

// Matrices for the solves and factorisations. The templates in this folder have instances for
// double and Complex128, and for float where large matrices use them. The other dtypes convert.

namespace capstan::cpu {

template <typename T>
using RealOf = std::conditional_t<kIsComplex<T>, double, T>;

inline float Conjugate(float x) { return x; }
inline double Conjugate(double x) { return x; }
inline Complex128 Conjugate(Complex128 z) { return std::conj(z); }

// A window on a matrix, which it does not own. One of the strides is 1.
template <typename T>
struct Block {
  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  T* Row(int64_t i) const { return data + i * row_stride; }

  Block Part(int64_t i, int64_t j, int64_t height, int64_t width) const {
    return {data + i * row_stride + j * column_stride,
            height,
            width,
            row_stride,
            column_stride,
            conjugate};
  }
  Block From(int64_t i, int64_t j) const { return Part(i, j, rows - i, columns - j); }
  Block Transposed() const { return {data, columns, rows, column_stride, row_stride, conjugate}; }
  // Only to be read, and only by functions that take blocks: operator() does not conjugate.
  Block Adjoint() const { return {data, columns, rows, column_stride, row_stride, !conjugate}; }
  bool empty() const { return rows == 0 || columns == 0; }

  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  bool conjugate = false;
};

template <typename T>
void CopyBlock(Block<T> from, Block<T> to);

// A block of its own memory, row-major.
template <typename T>
class Matrix : public Block<T> {
 public:
  // Uninitialised.
  Matrix(int64_t height, int64_t width)
      : Block<T>{nullptr, height, width, StrideFor(width)},
        storage_(CheckedMultiply(std::max<int64_t>(height, 1), this->row_stride)) {
    this->data = storage_.data();
  }
  explicit Matrix(Block<T> source) : Matrix(source.rows, source.columns) {
    CopyBlock<T>(source, *this);
  }

 private:
  // An odd number of cache lines, so that a column spreads over all of the cache's sets.
  static int64_t StrideFor(int64_t width) {
    constexpr int64_t kLine = kAlignment / sizeof(T);
    return width <= 4 * kLine ? std::max<int64_t>(width, 1)
                              : (CeilDivide(width, kLine) | 1) * kLine;
  }

  Scratch<T> storage_;
};

// What these write is row-major.
template <typename From, typename To>
void ConvertBlock(Block<From> from, Block<To> to) {
  for (int64_t i = 0; i < to.rows; ++i) {
    if (from.column_stride == 1) {
      Convert(kDTypeOf<From>, from.Row(i), kDTypeOf<To>, to.Row(i), to.columns);
    } else {
      for (int64_t j = 0; j < to.columns; ++j) to(i, j) = static_cast<To>(from(i, j));
    }
  }
}
template <typename T>
void FillBlock(Block<T> block, T value);
// Ones on the main diagonal, and zeros elsewhere.
template <typename T>
void SetIdentity(Block<T> block);
template <typename T>
void ScaleBlock(Block<T> block, double factor);
// c = a b, and c -= a b.
template <typename T>
void SetProduct(Block<T> c, Block<T> a, Block<T> b);
template <typename T>
void SubtractProduct(Block<T> c, Block<T> a, Block<T> b);

// Of any real or imaginary part. NaN if one is NaN.
template <typename T>
double LargestPart(Block<T> block);

// Returns that part. It divides by none that is 0 or not finite.
template <typename T>
double DivideByLargestPart(Block<T> block);

// The power of 4 that brings the largest part near 1, where squares neither overflow nor vanish.
// NaN if an element is not finite.
template <typename T>
double NormalisingFactor(Block<T> block);

}  // namespace capstan::cpu
