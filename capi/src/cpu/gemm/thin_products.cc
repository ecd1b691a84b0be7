#include "cpu/gemm/thin_products.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "core/allocator.h"
#include "cpu/gemm/blocked_product.h"
#include "cpu/gemm/product_parts.h"
#include "cpu/threads/parallel.h"
#include "platform/caches.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kMostDottedRows = 16;
// Several rows take dot products only with a larger b, whose transposition would wait for memory.
constexpr int64_t kMostUndottedBytes = 512 << 10;
// For each four rows. The lanes of a dot product are added up at the end, which less does not
// repay.
constexpr int64_t kFewestDottedSteps = 64;
// The sums of a streamed product stay in the first-level cache. With few vectors, they wait for
// each other.
constexpr int64_t kStreamedSumBytes = 16 << 10;
constexpr int64_t kFewestStreamedVectors = 8;
// Each slice has a result of its own, which is written and read again.
constexpr int64_t kFewestSlicedSteps = 1024;
constexpr int64_t kMostSlices = 16;
constexpr int64_t kMostSlicedResults = 16 << 10;

}  // namespace

template <typename T>
ThinProduct<T>::ThinProduct(const MatrixProduct& product)
    : p_(product), b_bytes_(product.depth * product.columns * int64_t{sizeof(T)}) {
  GetLineKernels(kernels_);
}

template <typename T>
bool ThinProduct<T>::TryDots() const {
  if (p_.a.column_stride != 1 || p_.b.row_stride != 1) return false;
  const bool pays = p_.rows == 1 || p_.columns == 1
                        ? p_.depth >= kernels_.lanes
                        : p_.rows <= kMostDottedRows && b_bytes_ > kMostUndottedBytes &&
                              p_.depth >= kFewestDottedSteps * CeilDivide(p_.rows, 4);
  if (!pays) return false;
  Lines<T> few = {static_cast<const T*>(p_.a.data), p_.rows, p_.a.row_stride, p_.c_stride};
  Lines<T> many = {static_cast<const T*>(p_.b.data), p_.columns, p_.b.column_stride, 1};
  if (p_.columns == 1) std::swap(few, many);
  constexpr int64_t kGrain = LineKernels<T>::kGrain;
  const int64_t cost = kGrain * (p_.depth / kernels_.lanes + 2) * std::max<int64_t>(few.count, 4);
  ParallelFor(CeilDivide(many.count, kGrain), cost, [&](int64_t begin, int64_t end) {
    Lines<T> some = many;
    some.data += begin * kGrain * many.stride;
    some.count = std::min(end * kGrain, many.count) - begin * kGrain;
    kernels_.dots(few, some, p_.depth, static_cast<T*>(p_.c) + begin * kGrain * many.result_stride,
                  p_.accumulate);
  });
  p_.epilogue.Apply(p_.c, p_.rows, p_.columns, p_.c_stride);
  return true;
}

// Multiplies each `depth` of the depth into sums of its own, and adds those up in order. A thread
// then reads rows of b that follow each other, and the same ones at every call.
template <typename T>
template <typename Multiply>
void ThinProduct<T>::RunBySlices(int64_t depth, int64_t most_columns,
                                 const Multiply& multiply) const {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
  const int64_t slices = CeilDivide(p_.depth, depth);
  const int64_t stride = (CeilDivide(p_.columns, kLine) | 1) * kLine;
  std::optional<Scratch<T>> sums;
  if (slices > 1) sums.emplace(slices * p_.rows * stride);
  const int64_t work =
      CeilDivide(p_.columns, kernels_.lanes) * p_.depth * std::max<int64_t>(p_.rows, 6);
  const int64_t threads = work < kParallelThreshold ? 1 : ThreadsAvailable();
  constexpr int64_t kGrain = 4 * kLine;
  const int64_t grains = CeilDivide(p_.columns, kGrain);
  int64_t pieces = std::min(CeilDivide(p_.columns, most_columns), grains);
  while (pieces < grains && slices * pieces % threads != 0 && slices * pieces < 8 * threads)
    ++pieces;
  ParallelFor(slices * pieces, work / (slices * pieces) + 1, [&](int64_t begin, int64_t end) {
    for (int64_t cell = begin; cell < end; ++cell) {
      const int64_t slice = cell / pieces;
      const int64_t k = slice * depth;
      const int64_t column = PartStart(cell % pieces, pieces, p_.columns, kGrain);
      const MatrixProduct part = {
          .dtype = p_.dtype,
          .rows = p_.rows,
          .columns = PartStart(cell % pieces + 1, pieces, p_.columns, kGrain) - column,
          .depth = std::min(depth, p_.depth - k),
          .a = {ElementAt<T>(p_.a, 0, k), p_.a.row_stride, p_.a.column_stride},
          .b = {ElementAt<T>(p_.b, k, column), p_.b.row_stride, p_.b.column_stride},
          .c = (sums ? sums->data() + slice * p_.rows * stride : static_cast<T*>(p_.c)) + column,
          .c_stride = sums ? stride : p_.c_stride,
          .accumulate = !sums && p_.accumulate};
      multiply(part);
      if (!sums) p_.epilogue.From(column).Apply(part.c, part.rows, part.columns, part.c_stride);
    }
  });
  if (!sums) return;
  ParallelFor(p_.rows, slices * stride / 2, [&](int64_t begin, int64_t end) {
    T* const c = static_cast<T*>(p_.c);
    for (int64_t row = begin; row < end; ++row) {
      kernels_.add_up(sums->data() + row * stride, slices, p_.rows * stride, p_.columns,
                      c + row * p_.c_stride, p_.accumulate);
    }
    p_.epilogue.Apply(c + begin * p_.c_stride, end - begin, p_.columns, p_.c_stride);
  });
}

template <typename T>
bool ThinProduct<T>::TrySlices() const {
  if (p_.a.column_stride == 1 || p_.rows <= kStreamedRows ||
      p_.rows * p_.columns > kMostSlicedResults || p_.depth < 2 * kFewestSlicedSteps) {
    return false;
  }
  const auto slices = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::min(p_.depth / kFewestSlicedSteps, kMostSlices))));
  RunBySlices(CeilDivide(p_.depth, slices), p_.columns,
              [](const MatrixProduct& part) { BlockedProduct<T>(part).RunOnThisThread(); });
  return true;
}

template <typename T>
bool ThinProduct<T>::TryStreaming(int64_t most_rows) const {
  const int64_t lanes = kernels_.lanes;
  if (p_.rows > most_rows || p_.b.column_stride != 1 ||
      p_.columns < kFewestStreamedVectors * lanes ||
      (p_.rows > kStreamedRows && b_bytes_ <= SecondLevelCacheBytes() * 3 / 4)) {
    return false;
  }
  const int64_t most_columns = kStreamedSumBytes / sizeof(T) / std::min(p_.rows, kStreamedRows);
  RunBySlices(BlockDepth<T>(p_), most_columns, [&](const MatrixProduct& part) {
    const Scratch<T> sums(part.rows * (part.columns + lanes));
    kernels_.stream(part, sums.data());
  });
  return true;
}

template class ThinProduct<float>;
template class ThinProduct<double>;

}  // namespace capstan::cpu
