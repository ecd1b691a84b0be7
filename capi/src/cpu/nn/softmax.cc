#include "cpu/nn/softmax.h"

#include <algorithm>
#include <cmath>

#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/softmax.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_math.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// A NaN may be lost here, but it reaches every result through the sum.
template <typename T>
HWY_INLINE T Largest(const T* x, int64_t count) {
  const hn::ScalableTag<T> d;
  auto even = hn::Set(d, x[0]);
  auto odd = even;
  ForEachPart<T>(count, [&](auto part) HWY_ATTR {
    const auto next = hn::Max(even, part.Padded(part.Load(x), even));
    even = odd;
    odd = next;
  });
  return hn::GetLane(hn::MaxOfLanes(d, hn::Max(even, odd)));
}

// The sum of exp(x - shift). The terms go to `terms` unless that is null.
template <typename T>
HWY_INLINE T SumExponentials(const T* x, int64_t count, VectorOf<T> shift, T* terms) {
  constexpr int64_t kBlock = 256 * kLanes<T>;  // Keeps the rounding error of long rows small.
  const auto zero = hn::Zero(hn::ScalableTag<T>());
  auto total = zero;
  for (int64_t first = 0; first < count; first += kBlock) {
    auto sum = zero;
    ForEachPart<T>(std::min(kBlock, count - first), [&](auto part) HWY_ATTR {
      const auto term = math::Exp(part.Padded(hn::Sub(part.Load(x + first), shift), zero));
      if (terms) part.Store(term, terms + first);
      sum = hn::Add(sum, part.Padded(term, zero));
    });
    total = hn::Add(total, sum);
  }
  return SumOf(total);
}

template <typename T>
void SoftmaxOfRow(const SoftmaxRows& job, int64_t row) {
  const hn::ScalableTag<T> d;
  const int64_t count = job.classes;
  const T* x = static_cast<const T*>(job.logits) + row * count;
  T* out = static_cast<T*>(job.out) + row * count;
  const T largest = Largest(x, count);
  const auto shift = hn::Set(d, largest);
  const T sum =
      SumExponentials(x, count, shift, job.kind == SoftmaxKind::kLogarithms ? nullptr : out);
  const auto scale = hn::Set(d, 1 / sum);

  if (job.kind == SoftmaxKind::kLogarithms) {
    const auto log_sum = hn::Set(d, std::log(sum));
    ForEachPart<T>(count, [&](auto part) HWY_ATTR {
      part.Store(hn::Sub(hn::Sub(part.Load(x), shift), log_sum), out);
    });
  } else if (job.kind == SoftmaxKind::kCrossEntropy) {
    const T* labels = static_cast<const T*>(job.labels) + row * count;
    const auto log_sum = hn::Set(d, std::log(sum));
    auto loss = hn::Zero(d);
    ForEachPart<T>(count, [&](auto part) HWY_ATTR {
      const auto label = part.Load(labels);
      const auto surprise = hn::Sub(log_sum, hn::Sub(part.Load(x), shift));
      loss = hn::MulAdd(label, part.Padded(surprise, hn::Zero(d)), loss);
      part.Store(hn::MulSub(part.Load(out), scale, label), out);
    });
    static_cast<T*>(job.losses)[row] = SumOf(loss);
  } else {
    ForEachPart<T>(count,
                   [&](auto part) HWY_ATTR { part.Store(hn::Mul(part.Load(out), scale), out); });
  }
  if (job.kind == SoftmaxKind::kSparseCrossEntropy) {
    const int64_t label = static_cast<const int64_t*>(job.labels)[row];
    static_cast<T*>(job.losses)[row] = std::log(sum) - (x[label] - largest);
    out[label] -= 1;
  }
}

// A short row fills no vector, so the exponentials of a block of rows are taken together.
template <typename T>
void CrossEntropyOfShortRows(const SoftmaxRows& job, int64_t first, int64_t rows) {
  const int64_t count = job.classes;
  const T* x = static_cast<const T*>(job.logits) + first * count;
  const int64_t* labels = static_cast<const int64_t*>(job.labels) + first;
  T* out = static_cast<T*>(job.out) + first * count;
  T* losses = static_cast<T*>(job.losses) + first;
  for (int64_t row = 0; row < rows; ++row) {
    const T* logits = x + row * count;
    T largest = logits[0];
    for (int64_t i = 1; i < count; ++i) largest = std::max(largest, logits[i]);
    losses[row] = largest - logits[labels[row]];
    for (int64_t i = 0; i < count; ++i) out[row * count + i] = logits[i] - largest;
  }
  ForEachPart<T>(rows * count,
                 [&](auto part) HWY_ATTR { part.Store(math::Exp(part.Load(out)), out); });
  for (int64_t row = 0; row < rows; ++row, out += count) {
    T sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += out[i];
    const T scale = 1 / sum;
    for (int64_t i = 0; i < count; ++i) out[i] *= scale;
    out[labels[row]] -= 1;
    losses[row] += std::log(sum);
  }
}

void SoftmaxOfRows(const SoftmaxRows& job, int64_t begin, int64_t end) {
  constexpr int64_t kShortRow = 12;
  constexpr int64_t kBlock = 128;
  if (job.kind == SoftmaxKind::kSparseCrossEntropy && job.classes <= kShortRow) {
    const auto of_rows = job.dtype == DType::kFloat32 ? CrossEntropyOfShortRows<float>
                                                      : CrossEntropyOfShortRows<double>;
    for (; begin < end; begin += kBlock) of_rows(job, begin, std::min(kBlock, end - begin));
    return;
  }
  const auto of_row = job.dtype == DType::kFloat32 ? SoftmaxOfRow<float> : SoftmaxOfRow<double>;
  for (int64_t row = begin; row < end; ++row) of_row(job, row);
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(SoftmaxOfRows);

void Softmax(const SoftmaxRows& rows) {
  ParallelFor(rows.rows, rows.classes + 60, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(SoftmaxOfRows)(rows, begin, end);
  });
}

}  // namespace capstan::cpu
#endif
