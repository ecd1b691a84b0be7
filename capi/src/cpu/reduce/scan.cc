#include "cpu/reduce/scan.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/dispatch.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kColumns = 256;

double LogAddExp(double a, double b) {
  if (a == b) return a + std::log(2.0);  // Also the infinities, whose difference is NaN.
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

template <typename T, typename Running, typename Combine>
[[gnu::always_inline]] inline void ScanColumns(const T* in, T* out, int64_t rows, int64_t columns,
                                               int64_t stride, bool exclusive, Running identity,
                                               Combine combine) {
  if (exclusive) {
    std::fill_n(out, columns, static_cast<T>(identity));
    if (--rows == 0) return;
    out += stride;
  }
  if (columns == 1) {
    Running running = identity;
    for (int64_t r = 0; r < rows; ++r) {
      running = combine(running, in[r * stride]);
      out[r * stride] = static_cast<T>(running);
    }
    return;
  }
  Running running[kColumns];
  std::fill_n(running, columns, identity);
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t i = 0; i < columns; ++i) {
      running[i] = combine(running[i], in[r * stride + i]);
      out[r * stride + i] = static_cast<T>(running[i]);
    }
  }
}

// Each item is up to kColumns columns of one of the outer slices.
template <typename T>
void ScanItems(ScanOptions options, const T* in, AxisSplit split, T* out, int64_t begin,
               int64_t end) {
  using Running = std::conditional_t<std::is_floating_point_v<T>, double, T>;
  const auto run = [&](Running identity, auto combine) {
    const int64_t blocks = CeilDivide(split.inner, kColumns);
    int64_t row = begin / blocks * split.length + (options.reverse ? split.length - 1 : 0);
    for (int64_t item = begin, column = begin % blocks * kColumns; item < end; ++item) {
      const int64_t offset = row * split.inner + column;
      ScanColumns(in + offset, out + offset, split.length, std::min(kColumns, split.inner - column),
                  options.reverse ? -split.inner : split.inner, options.exclusive, identity,
                  combine);
      column += kColumns;
      if (column < split.inner) continue;
      column = 0;
      row += split.length;
    }
  };
  if (options.kind == ScanKind::kSum) {
    run(0, [](Running a, Running b) { return a + b; });
  } else if (options.kind == ScanKind::kProduct) {
    run(1, [](Running a, Running b) { return a * b; });
  } else if constexpr (std::is_floating_point_v<T>) {
    run(-std::numeric_limits<double>::infinity(), LogAddExp);
  }
}

}  // namespace

void Scan(ScanOptions options, const Tensor& in, AxisSplit split, const Tensor& out) {
  if (in.size() == 0) return;
  const int64_t width = std::min(split.inner, kColumns);
  const int64_t cost = split.length * width * (options.kind == ScanKind::kLogSumExp ? 64 : 2);
  ParallelFor(split.outer * CeilDivide(split.inner, kColumns), cost,
              [&](int64_t begin, int64_t end) {
                Dispatch<float, double, uint32_t, uint64_t, Complex64, Complex128>(
                    WrappingTypeOf(in.dtype()), [&]<typename T>() {
                      ScanItems(options, in.data<T>(), split, out.data<T>(), begin, end);
                    });
              });
}

}  // namespace capstan::cpu
