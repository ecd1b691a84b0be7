#include "cpu/nn/layer_norm.h"

#include <algorithm>
#include <cmath>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/nn/layer_norm.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

// The mean over a row of what add(part, sum) adds. The lanes beyond the row are ignored.
template <typename Add>
HWY_INLINE float MeanOverRow(int64_t width, const Add& add) {
  constexpr int64_t kStep = kLanes<float>;
  constexpr int64_t kStretch = 256 * kStep;  // Keeps the rounding error of long rows small.
  using Whole = RowPart<float, true>;
  const auto zero = hn::Zero(hn::ScalableTag<float>());
  double total = 0;
  for (int64_t i = 0; i < width;) {
    const int64_t end = std::min(i + kStretch, width);
    VectorOf<float> sums[] = {zero, zero, zero, zero};
    for (; i + 4 * kStep <= end; i += 4 * kStep) {
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j) sums[j] = add(Whole{i + j * kStep, kStep}, sums[j]);
    }
    for (; i + kStep <= end; i += kStep) sums[0] = add(Whole{i, kStep}, sums[0]);
    if (i < end) {
      const RowPart<float, false> rest{i, static_cast<size_t>(end - i)};
      sums[1] = rest.Padded(add(rest, sums[1]), sums[1]);
      i = end;
    }
    total += SumOf(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  }
  return static_cast<float>(total / static_cast<double>(width));
}

// Each pass takes several rows, so that one's arithmetic hides the wait for another's sum.
constexpr int64_t kNormedTogether = 4;

HWY_INLINE void FindMoments(const RowNorm& norm, int64_t first, int64_t rows, RowMoments* moments) {
  const hn::ScalableTag<float> d;
  for (int64_t row = 0; row < rows; ++row) {
    const float* const x = norm.x + (first + row) * norm.width;
    const auto add = [&](auto part, auto sum) HWY_ATTR { return hn::Add(sum, part.Load(x)); };
    moments[row].mean = norm.centers ? MeanOverRow(norm.width, add) : 0;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const float* const x = norm.x + (first + row) * norm.width;
    float& mean = moments[row].mean;
    const auto centered = [&](auto part)
                              HWY_ATTR { return hn::Sub(part.Load(x), hn::Set(d, mean)); };
    float variance = MeanOverRow(norm.width, [&](auto part, auto sum) HWY_ATTR {
      return hn::MulAdd(centered(part), centered(part), sum);
    });
    // Far from zero, the mean's rounding error is large beside the deviation.
    if (mean * mean > 64 * variance) {
      const float error = MeanOverRow(
          norm.width, [&](auto part, auto sum) HWY_ATTR { return hn::Add(sum, centered(part)); });
      mean += error;
      variance = std::max(variance - error * error, 0.0F);
    }
    moments[row].inverse_deviation = 1 / std::sqrt(variance + norm.epsilon);
  }
}

void NormalizeRowRange(const RowNorm& shared, int64_t begin, int64_t end, float* ys,
                       RowMoments* all_moments) {
  const hn::ScalableTag<float> d;
  const RowNorm norm = shared;
  for (int64_t first = begin; first < end; first += kNormedTogether) {
    const int64_t rows = std::min(kNormedTogether, end - first);
    RowMoments own_moments[kNormedTogether];
    RowMoments* const moments = all_moments != nullptr ? all_moments + first : own_moments;
    FindMoments(norm, first, rows, moments);
    for (int64_t row = 0; row < rows; ++row) {
      const float* const x = norm.x + (first + row) * norm.width;
      float* const y = ys + (first + row) * norm.width;
      const auto mean = hn::Set(d, moments[row].mean);
      const auto inverse = hn::Set(d, moments[row].inverse_deviation);
      ForEachPart<float>(norm.width, [&](auto part) HWY_ATTR {
        auto result = hn::Mul(hn::Sub(part.Load(x), mean), inverse);
        if (norm.offset != nullptr) {
          result = hn::MulAdd(result, part.Load(norm.scale), part.Load(norm.offset));
        } else if (norm.scale != nullptr) {
          result = hn::Mul(result, part.Load(norm.scale));
        }
        part.Store(result, y);
      });
    }
  }
}

// Adds the rows' shares of the weights' gradients to those of `shared_gradients`.
void PullBackRowRange(const RowNorm& shared, const RowNormGradients& shared_gradients,
                      int64_t begin, int64_t end) {
  const hn::ScalableTag<float> d;
  const RowNorm norm = shared;
  const RowNormGradients g = shared_gradients;
  for (int64_t row = begin; row < end; ++row) {
    const float* const x = norm.x + row * norm.width;
    const float* const of_y = g.of_y + row * norm.width;
    const auto mean = hn::Set(d, g.moments[row].mean);
    const auto inverse = hn::Set(d, g.moments[row].inverse_deviation);
    const auto normal = [&](auto part)
                            HWY_ATTR { return hn::Mul(hn::Sub(part.Load(x), mean), inverse); };
    const auto of_normal = [&](auto part) HWY_ATTR {
      return norm.scale != nullptr ? hn::Mul(part.Load(of_y), part.Load(norm.scale))
                                   : part.Load(of_y);
    };
    const auto add_across = [&](auto part, auto sum)
                                HWY_ATTR { return hn::Add(of_normal(part), sum); };
    const auto add_along = [&](auto part, auto sum)
                               HWY_ATTR { return hn::MulAdd(of_normal(part), normal(part), sum); };
    const bool wants_x = g.of_x != nullptr;
    const auto along = hn::Set(d, wants_x ? MeanOverRow(norm.width, add_along) : 0);
    const auto across =
        hn::Set(d, wants_x && norm.centers ? MeanOverRow(norm.width, add_across) : 0);
    ForEachPart<float>(norm.width, [&](auto part) HWY_ATTR {
      const auto n = normal(part);
      const auto dy = part.Load(of_y);
      if (wants_x) {
        const auto rest = hn::NegMulAdd(n, along, hn::Sub(of_normal(part), across));
        part.Store(hn::Mul(rest, inverse), g.of_x + row * norm.width);
      }
      if (g.of_scale != nullptr) part.Store(hn::MulAdd(dy, n, part.Load(g.of_scale)), g.of_scale);
      if (g.of_offset != nullptr) part.Store(hn::Add(dy, part.Load(g.of_offset)), g.of_offset);
    });
  }
}

// Adds up `parts` rows that lie `stride` apart.
void AddUpNormParts(const float* from, int64_t parts, int64_t stride, int64_t width, float* to) {
  ForEachPart<float>(width, [&](auto part) HWY_ATTR {
    auto sum = part.Load(from);
    for (int64_t i = 1; i < parts; ++i) sum = hn::Add(sum, part.Load(from + i * stride));
    part.Store(sum, to);
  });
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(NormalizeRowRange);
HWY_EXPORT(PullBackRowRange);
HWY_EXPORT(AddUpNormParts);

void NormalizeRows(const RowNorm& norm, float* y, RowMoments* moments) {
  ParallelFor(norm.rows, norm.width / 2 + 40, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(NormalizeRowRange)(norm, begin, end, y, moments);
  });
}

void NormalizeRowsBackward(const RowNorm& norm, const RowNormGradients& gradients) {
  // The weights' gradients are summed in parts, which depend on no thread. With the root of the
  // number of rows in each, the rounding error is small.
  const auto part_rows = std::max<int64_t>(std::llround(std::sqrt(norm.rows)), 16);
  const int64_t parts = CeilDivide(norm.rows, part_rows);
  constexpr int64_t kLine = kAlignment / sizeof(float);
  const int64_t padded = CeilDivide(norm.width, kLine) * kLine;
  const Scratch<float> sums(parts * 2 * padded);
  ParallelFor(parts, part_rows * (norm.width + 60), [&](int64_t begin, int64_t end) {
    for (int64_t part = begin; part < end; ++part) {
      float* const own = &sums[part * 2 * padded];
      std::fill_n(own, 2 * padded, 0.0F);
      RowNormGradients share = gradients;
      if (share.of_scale != nullptr) share.of_scale = own;
      if (share.of_offset != nullptr) share.of_offset = own + padded;
      const int64_t last = std::min((part + 1) * part_rows, norm.rows);
      HWY_DYNAMIC_DISPATCH(PullBackRowRange)(norm, share, part * part_rows, last);
    }
  });
  const auto add_up = [&](const float* first, float* to) {
    if (to == nullptr) return;
    HWY_DYNAMIC_DISPATCH(AddUpNormParts)(first, parts, 2 * padded, norm.width, to);
  };
  add_up(sums.data(), gradients.of_scale);
  add_up(&sums[padded], gradients.of_offset);
}

}  // namespace capstan::cpu
#endif
