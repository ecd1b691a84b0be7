#include "cpu/linalg/row_loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linalg/row_loops.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// Columns [begin, end), at least one vector's worth. Vectors that would pass the end overlap the
// ones before them, and write the same values again.
template <int kVectors, typename D, typename T>
HWY_INLINE void SubtractColumns(D d, T* out, const T* factors, int64_t factor_stride,
                                const Block<T>& rows, int64_t begin, int64_t end) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  int64_t at[kVectors];
  hn::Vec<D> sums[kVectors];
#pragma GCC unroll 8
  for (int j = 0; j < kVectors; ++j) {
    at[j] = j < kVectors / 2 ? begin + j * kStep : end - (kVectors - j) * kStep;
    sums[j] = hn::LoadU(d, out + at[j]);
  }
  const T* row = rows.data;
  const int64_t row_stride = rows.row_stride;
  for (int64_t k = rows.rows; k > 0; --k, row += row_stride, factors += factor_stride) {
    const auto factor = hn::Set(d, *factors);
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) {
      sums[j] = hn::NegMulAdd(factor, hn::LoadU(d, row + at[j]), sums[j]);
    }
  }
#pragma GCC unroll 8
  for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[j], d, out + at[j]);
}

template <typename D, typename T>
HWY_INLINE void SubtractWith(D d, T* out, const T* factors, int64_t factor_stride,
                             const Block<T>& rows) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  for (int64_t begin = 0, width = 0; begin < rows.columns; begin += width) {
    const int64_t left = rows.columns - begin;
    width = left <= 8 * kStep ? left : std::min(8 * kStep, left - kStep);
    if (width <= 2 * kStep) {
      SubtractColumns<2>(d, out, factors, factor_stride, rows, begin, begin + width);
    } else if (width <= 4 * kStep) {
      SubtractColumns<4>(d, out, factors, factor_stride, rows, begin, begin + width);
    } else {
      SubtractColumns<8>(d, out, factors, factor_stride, rows, begin, begin + width);
    }
  }
}

template <typename T>
void SubtractRows(T* out, const T* factors, int64_t factor_stride, const Block<T>& rows) {
  if (rows.rows == 0) return;
  if (rows.columns >= kLanes<T>) {
    SubtractWith(hn::ScalableTag<T>(), out, factors, factor_stride, rows);
  } else {
    SubtractWith(hn::CappedTag<T, 1>(), out, factors, factor_stride, rows);
  }
}

template <typename T>
T DotOfRows(const T* x, const T* y, int64_t count) {
  T sum = 0;
  int64_t i = 0;
  if constexpr (!kIsComplex<T>) {
    const hn::ScalableTag<T> d;
    VectorOf<T> sums[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    const auto add = [&](VectorOf<T>& to) HWY_ATTR {
      to = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), to);
      i += kLanes<T>;
    };
    while (i + 4 * kLanes<T> <= count) {
      for (VectorOf<T>& part : sums) add(part);
    }
    while (i + kLanes<T> <= count) add(sums[0]);
    sum = SumOf(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }
  T rest = 0;
  for (; i < count; ++i) rest += Conjugate(x[i]) * y[i];
  return sum + rest;
}

// So many rows from `first`, of at least one vector. The last vector may overlap the one before it.
template <int kRows, typename T>
HWY_INLINE void ReflectSome(const T* v, T tau, const Block<T>& rows, int64_t first) {
  const hn::ScalableTag<T> d;
  const int64_t last = rows.columns - kLanes<T>;
  const auto end_of_v = hn::LoadU(d, v + last);
  const auto unshared = hn::IfThenZeroElse(hn::FirstN(d, -last & (kLanes<T> - 1)), end_of_v);
  T* row[kRows];
  VectorOf<T> ends[kRows];
  VectorOf<T> sums[kRows];
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
    row[i] = rows.Row(first + i);
    ends[i] = hn::LoadU(d, row[i] + last);
    sums[i] = hn::Mul(unshared, ends[i]);
  }
  for (int64_t j = 0; j < last; j += kLanes<T>) {
    const auto part = hn::LoadU(d, v + j);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) sums[i] = hn::MulAdd(part, hn::LoadU(d, row[i] + j), sums[i]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) sums[i] = hn::Mul(hn::SumOfLanes(d, sums[i]), hn::Set(d, tau));
  for (int64_t j = 0; j < last; j += kLanes<T>) {
    const auto part = hn::LoadU(d, v + j);
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i)
      hn::StoreU(hn::NegMulAdd(sums[i], part, hn::LoadU(d, row[i] + j)), d, row[i] + j);
  }
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i)
    hn::StoreU(hn::NegMulAdd(sums[i], end_of_v, ends[i]), d, row[i] + last);
}

template <typename T>
void ReflectRows(const T* HWY_RESTRICT v, T tau, const Block<T>& rows) {
  int64_t i = 0;
  if constexpr (!kIsComplex<T>) {
    if (rows.columns >= kLanes<T>) {
      for (; i + 4 <= rows.rows; i += 4) ReflectSome<4>(v, tau, rows, i);
      for (; i < rows.rows; ++i) ReflectSome<1>(v, tau, rows, i);
    }
  }
  for (; i < rows.rows; ++i) {
    T* HWY_RESTRICT row = rows.Row(i);
    T sum = 0;
    for (int64_t j = 0; j < rows.columns; ++j) sum += Conjugate(v[j]) * row[j];
    sum *= tau;
    for (int64_t j = 0; j < rows.columns; ++j) row[j] -= sum * v[j];
  }
}

// The compiler makes vector loops of the next two.

template <typename T>
void DivideRow(T* row, int64_t count, T divisor) {
  for (int64_t j = 0; j < count; ++j) row[j] /= divisor;
}

template <typename T>
void RotateRows(T* HWY_RESTRICT x, T* HWY_RESTRICT y, int64_t count, RealOf<T> c, RealOf<T> s) {
  for (int64_t j = 0; j < count; ++j) {
    const T first = x[j];
    x[j] = c * first + s * y[j];
    y[j] = c * y[j] - s * first;
  }
}

template <typename T>
constexpr RowLoops<T> kRealRowLoops = {SubtractRows<T>, DivideRow<T>, DotOfRows<T>, ReflectRows<T>,
                                       RotateRows<T>};

void FloatRowLoops(RowLoops<float>& loops) { loops = kRealRowLoops<float>; }
void DoubleRowLoops(RowLoops<double>& loops) { loops = kRealRowLoops<double>; }

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(FloatRowLoops);
HWY_EXPORT(DoubleRowLoops);

namespace {

void SubtractComplexRows(Complex128* out, const Complex128* factors, int64_t factor_stride,
                         const Block<Complex128>& rows) {
  for (int64_t k = 0; k < rows.rows; ++k) {
    const Complex128 factor = factors[k * factor_stride];
    for (int64_t j = 0; j < rows.columns; ++j) out[j] -= factor * rows.Row(k)[j];
  }
}

}  // namespace

template <typename T>
RowLoops<T> RowLoops<T>::Best() {
  if constexpr (kIsComplex<T>) {
    return {SubtractComplexRows, HWY_STATIC_DISPATCH(DivideRow) < T >,
            HWY_STATIC_DISPATCH(DotOfRows) < T >, HWY_STATIC_DISPATCH(ReflectRows) < T >,
            HWY_STATIC_DISPATCH(RotateRows) < T > };
  } else {
    RowLoops loops;
    if constexpr (std::is_same_v<T, float>) {
      HWY_DYNAMIC_DISPATCH(FloatRowLoops)(loops);
    } else {
      HWY_DYNAMIC_DISPATCH(DoubleRowLoops)(loops);
    }
    return loops;
  }
}

template struct RowLoops<float>;
template struct RowLoops<double>;
template struct RowLoops<Complex128>;

}  // namespace capstan::cpu
#endif
