#include "cpu/gemm/line_kernels.h"

#include <algorithm>

#include "cpu/gemm/lookahead.h"
#include "cpu/gemm/product_parts.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/line_kernels.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"
#include "cpu/simd/simd_tile.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// How far before their use the lines of a large factor are fetched.
constexpr int64_t kLeadBytes = 8 << 10;

// Those past the last repeat it.
template <typename T, int kCount>
HWY_INLINE void FindLines(const Lines<T>& lines, int64_t first, const T* (&found)[kCount]) {
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i)
    found[i] = lines.data + std::min(first + i, lines.count - 1) * lines.stride;
}

template <typename T>
HWY_NOINLINE void DotTiles(const Lines<T>& few, const Lines<T>& many, int64_t length, T* results,
                           bool accumulate) {
  constexpr int kFew = 4;
  constexpr int kMany = kMaxVectors > 2 ? 4 : 3;
  // Each pass over some lines of `many` fetches its part of those that come later.
  constexpr int64_t kSize = sizeof(T);
  const int64_t passes = (few.count + kFew - 1) / kFew;
  const int64_t pace = (kLanes<T> * kSize + passes - 1) / passes;
  const int64_t tile_bytes = std::max<int64_t>(kMany * many.stride * kSize, 1);
  const int64_t lead = (kLeadBytes + tile_bytes - 1) / tile_bytes * tile_bytes;
  for (int64_t column = 0; column < many.count; column += kMany) {
    const T* y[kMany];
    FindLines(many, column, y);
    int64_t ahead = lead;
    for (int64_t row = 0; row < few.count; row += kFew) {
      const T* x[kFew];
      FindLines(few, row, x);
      VectorOf<T> sums[kFew * kMany];
#pragma GCC unroll 16
      for (auto& sum : sums) sum = hn::Zero(hn::ScalableTag<T>());
      ForEachPart<T>(length, [&](auto part) HWY_ATTR {
        VectorOf<T> y_parts[kMany];
#pragma GCC unroll 4
        for (int j = 0; j < kMany; ++j) {
          y_parts[j] = part.Load(y[j]);
          FetchLater(y[j], ahead);
        }
        ahead += pace;
#pragma GCC unroll 4
        for (int i = 0; i < kFew; ++i) {
          const auto x_part = part.Load(x[i]);
#pragma GCC unroll 4
          for (int j = 0; j < kMany; ++j)
            sums[i * kMany + j] = hn::MulAdd(x_part, y_parts[j], sums[i * kMany + j]);
        }
      });
#pragma GCC unroll 16
      for (int at = 0; at < kFew * kMany; ++at) {
        const int64_t i = row + at / kMany;
        const int64_t j = column + at % kMany;
        if (i >= few.count || j >= many.count) continue;
        T& result = results[i * few.result_stride + j * many.result_stride];
        const T dot = SumOf(sums[at]);
        result = accumulate ? result + dot : dot;
      }
    }
  }
}

// The dot products of one line with kCount of `many`, which lie `gap` apart from `first` on. Each
// needs several sums to keep the units busy, and several lines keep more reads under way.
template <typename T, int kCount>
void LoneDots(const T* x, const Lines<T>& many, int64_t first, int64_t gap, int64_t length,
              T* results, bool accumulate) {
  constexpr int kSums = 4;
  const hn::ScalableTag<T> d;
  const T* y[kCount];
  VectorOf<T> sums[kCount][kSums];
#pragma GCC unroll 4
  for (int j = 0; j < kCount; ++j) {
    y[j] = many.data + (first + j * gap) * many.stride;
#pragma GCC unroll 4
    for (auto& sum : sums[j]) sum = hn::Zero(d);
  }
  int64_t at = 0;
  for (; at + kSums * kLanes<T> <= length; at += kSums * kLanes<T>) {
#pragma GCC unroll 4
    for (int i = 0; i < kSums; ++i) {
      const auto x_part = hn::LoadU(d, x + at + i * kLanes<T>);
#pragma GCC unroll 4
      for (int j = 0; j < kCount; ++j)
        sums[j][i] = hn::MulAdd(x_part, hn::LoadU(d, y[j] + at + i * kLanes<T>), sums[j][i]);
    }
  }
#pragma GCC unroll 4
  for (int j = 0; j < kCount; ++j) {
    auto sum = hn::Add(hn::Add(sums[j][0], sums[j][1]), hn::Add(sums[j][2], sums[j][3]));
    ForEachPart<T>(length - at, [&](auto part) HWY_ATTR {
      sum = hn::MulAdd(part.Load(x + at), part.Load(y[j] + at), sum);
    });
    T& result = results[(first + j * gap) * many.result_stride];
    result = accumulate ? result + SumOf(sum) : SumOf(sum);
  }
}

template <typename T>
void Dots(const Lines<T>& few, const Lines<T>& many, int64_t length, T* results, bool accumulate) {
  if (few.count > 1) return DotTiles(few, many, length, results, accumulate);
  constexpr int kTogether = kMaxVectors > 2 ? 4 : 3;
  const int64_t gap = many.count / kTogether;
  for (int64_t j = 0; j < gap; ++j)
    LoneDots<T, kTogether>(few.data, many, j, gap, length, results, accumulate);
  for (int64_t j = kTogether * gap; j < many.count; ++j)
    LoneDots<T, 1>(few.data, many, j, 0, length, results, accumulate);
}

// Some rows of a streamed product. Their sums take turns in memory, a vector each.
template <typename T>
struct RowGroup {
  int64_t row;
  T* sums;
  // It fetches what lies this many bytes after the rows of b, and `pace` more for each vector.
  int64_t ahead;
  int64_t pace;
};

// Adds kSteps rows of b, from row k on, to the sums. The factors from a stay in registers.
template <typename T, int kRows, int kSteps>
HWY_INLINE void AddSteps(const MatrixProduct& p, const RowGroup<T> group, int64_t k) {
  const hn::ScalableTag<T> d;
  const T* const a = ElementAt<T>(p.a, group.row, k);
  VectorOf<T> factors[kRows][kSteps];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kSteps; ++i) {
    factors[i / kSteps][i % kSteps] =
        hn::Set(d, a[i / kSteps * p.a.row_stride + i % kSteps * p.a.column_stride]);
  }
  const int64_t b_stride = p.b.row_stride;
  const T* const b = ElementAt<T>(p.b, k, 0);
  int64_t ahead = group.ahead;
  ForEachPart<T>(p.columns, [&](auto part) HWY_ATTR {
    VectorOf<T> b_column[kSteps];
#pragma GCC unroll 8
    for (int j = 0; j < kSteps; ++j) {
      b_column[j] = part.Load(b + j * b_stride);
      // One row's loads run far enough ahead by themselves.
      if constexpr (kRows > 1) FetchLater(b + j * b_stride, ahead);
    }
    ahead += group.pace;
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      T* const at = group.sums + part.offset * kRows + i * kLanes<T>;
      auto sum = hn::LoadU(d, at);
#pragma GCC unroll 8
      for (int j = 0; j < kSteps; ++j) sum = hn::MulAdd(factors[i][j], b_column[j], sum);
      hn::StoreU(sum, d, at);
    }
  });
}

template <typename T, int kRows, int kSteps>
HWY_NOINLINE void StreamSteps(const MatrixProduct& p, const RowGroup<T>& group, int64_t k) {
  if (k + kSteps <= p.depth) return AddSteps<T, kRows, kSteps>(p, group, k);
  for (; k < p.depth; ++k) AddSteps<T, kRows, 1>(p, group, k);
}

template <typename T>
void Stream(const MatrixProduct& p, T* sums) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int kLoneSteps = 8;
  constexpr int kSteps = kMaxVectors > 2 ? 6 : 3;
  constexpr void (*kByRows[kStreamedRows])(const MatrixProduct&, const RowGroup<T>&, int64_t) = {
      StreamSteps<T, 1, kSteps>, StreamSteps<T, 2, kSteps>, StreamSteps<T, 3, kSteps>,
      StreamSteps<T, 4, kSteps>};
  const int64_t vectors = VectorsFor<T>(p.columns);
  const int64_t padded = vectors * kLanes<T>;
  std::fill_n(sums, p.rows * padded, T{0});
  if (p.rows == 1) {
    for (int64_t k = 0; k < p.depth; k += kLoneSteps)
      StreamSteps<T, 1, kLoneSteps>(p, {0, sums, 0, 0}, k);
  } else {
    // Each group of rows fetches its part of the later rows of b.
    const int64_t lead =
        CeilDivide(kLeadBytes, kSteps * padded * kSize) * kSteps * p.b.row_stride * kSize;
    const int64_t pace = CeilDivide(kLanes<T> * kSize, CeilDivide(p.rows - 1, kStreamedRows));
    for (int64_t k = 0; k < p.depth; k += kSteps) {
      for (int64_t row = 0; row < p.rows; row += kStreamedRows) {
        kByRows[std::min(p.rows - row, kStreamedRows) - 1](
            p, {row, sums + row * padded, lead + row / kStreamedRows * vectors * pace, pace}, k);
      }
    }
  }
  for (int64_t row = 0; row < p.rows; ++row) {
    const int64_t first = row - row % kStreamedRows;
    const int64_t rows = std::min(p.rows - first, kStreamedRows);
    const T* const from = sums + first * padded + (row - first) * kLanes<T>;
    T* const c = static_cast<T*>(p.c) + row * p.c_stride;
    ForEachPart<T>(p.columns, [&](auto part) HWY_ATTR {
      const auto sum = hn::LoadU(hn::ScalableTag<T>(), from + part.offset * rows);
      part.Store(p.accumulate ? hn::Add(sum, part.Load(c)) : sum, c);
    });
  }
}

template <typename T>
void AddUp(const T* lines, int64_t count, int64_t stride, int64_t length, T* sum, bool accumulate) {
  ForEachPart<T>(length, [&](auto part) HWY_ATTR {
    auto total = part.Load(lines);
    if (accumulate) total = hn::Add(total, part.Load(sum));
    for (int64_t i = 1; i < count; ++i) total = hn::Add(part.Load(lines + i * stride), total);
    part.Store(total, sum);
  });
}

void FloatLines(LineKernels<float>& kernels) {
  kernels = {kLanes<float>, Dots<float>, Stream<float>, AddUp<float>};
}
void DoubleLines(LineKernels<double>& kernels) {
  kernels = {kLanes<double>, Dots<double>, Stream<double>, AddUp<double>};
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(FloatLines);
HWY_EXPORT(DoubleLines);

void GetLineKernels(LineKernels<float>& kernels) { HWY_DYNAMIC_DISPATCH(FloatLines)(kernels); }
void GetLineKernels(LineKernels<double>& kernels) { HWY_DYNAMIC_DISPATCH(DoubleLines)(kernels); }

}  // namespace capstan::cpu
#endif
