#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sparse/weighted_rows.cc"
#include "cpu/sparse/weighted_rows.h"

#include <algorithm>

#include "core/dispatch.h"
#include "cpu/reduce/reduce.h"
#include "cpu/simd/simd.h"
#include "cpu/threads/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

// The sums stay in registers while the terms go by.
template <typename T>
void SumTerms(const T* weights, std::span<const int64_t> columns, const T* dense, int64_t width,
              T* out) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t at = 0;
  for (; at + 4 * lanes <= width; at += 4 * lanes) {
    auto sum0 = hn::Zero(d);
    auto sum1 = sum0;
    auto sum2 = sum0;
    auto sum3 = sum0;
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto weight = hn::Set(d, weights[i]);
      const T* const row = dense + columns[i] * width + at;
      sum0 = hn::MulAdd(weight, hn::LoadU(d, row), sum0);
      sum1 = hn::MulAdd(weight, hn::LoadU(d, row + lanes), sum1);
      sum2 = hn::MulAdd(weight, hn::LoadU(d, row + 2 * lanes), sum2);
      sum3 = hn::MulAdd(weight, hn::LoadU(d, row + 3 * lanes), sum3);
    }
    hn::StoreU(sum0, d, out + at);
    hn::StoreU(sum1, d, out + at + lanes);
    hn::StoreU(sum2, d, out + at + 2 * lanes);
    hn::StoreU(sum3, d, out + at + 3 * lanes);
  }
  for (; at < width; at += lanes) {
    const auto count = static_cast<size_t>(std::min(lanes, width - at));
    auto sum = hn::Zero(d);
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto row = LoadFirst(d, dense + columns[i] * width + at, count);
      sum = hn::MulAdd(hn::Set(d, weights[i]), row, sum);
    }
    StoreFirst(sum, d, out + at, count);
  }
}

void SumRealTerms(bool is_double, const void* weights, std::span<const int64_t> columns,
                  const void* dense, int64_t width, void* out) {
  if (is_double) {
    SumTerms(static_cast<const double*>(weights), columns, static_cast<const double*>(dense), width,
             static_cast<double*>(out));
  } else {
    SumTerms(static_cast<const float*>(weights), columns, static_cast<const float*>(dense), width,
             static_cast<float*>(out));
  }
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(SumRealTerms);

namespace {

void SumRow(DType dtype, const void* weights, std::span<const int64_t> columns, const void* dense,
            int64_t width, void* out) {
  if (kFloating.Contains(dtype)) {
    const bool is_double = dtype == DType::kFloat64;
    return HWY_DYNAMIC_DISPATCH(SumRealTerms)(is_double, weights, columns, dense, width, out);
  }
  Dispatch<uint32_t, uint64_t, Complex64, Complex128>(WrappingTypeOf(dtype), [&]<typename T>() {
    T* const sums = static_cast<T*>(out);
    std::fill_n(sums, width, T());
    for (size_t i = 0; i < columns.size(); ++i) {
      const T weight = static_cast<const T*>(weights)[i];
      const T* const row = static_cast<const T*>(dense) + columns[i] * width;
      for (int64_t at = 0; at < width; ++at) sums[at] += weight * row[at];
    }
  });
}

}  // namespace

void SumWeightedRows(const SparseRows& sparse, const Tensor& dense, const Tensor& out) {
  const std::span<const int64_t> rows = sparse.rows;
  const int64_t count = std::ssize(rows);
  const int64_t width = out.dim(1);
  const auto bytes = static_cast<int64_t>(SizeOf(out.dtype()));
  // A row belongs to the thread that has its first term.
  ParallelFor(count, 4 + width / 4, [&](int64_t first, int64_t end) {
    while (first > 0 && first < end && rows[first] == rows[first - 1]) ++first;
    while (first < end) {
      int64_t last = first + 1;
      while (last < count && rows[last] == rows[first]) ++last;
      SumRow(out.dtype(), sparse.weights.data<char>() + first * bytes,
             sparse.columns.subspan(first, last - first), dense.raw(), width,
             out.data<char>() + rows[first] * width * bytes);
      first = last;
    }
  });
}

}  // namespace capstan::cpu
#endif
