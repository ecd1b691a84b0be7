#include "cpu/attention/score_kernels.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/score_kernels.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_math.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using FloatVector = VectorOf<float>;
constexpr int64_t kFloatLanes = kLanes<float>;
constexpr float kNoScore = -std::numeric_limits<float>::infinity();

// The lanes that `masks` shows, of the `count` keys from `key` on.
HWY_INLINE hn::Mask<Floats> VisibleLanes(const QueryMasks& masks, int64_t key, int64_t count) {
  const Floats d;
  const auto before_end =
      hn::FirstN(d, static_cast<size_t>(std::clamp<int64_t>(masks.end - key, 0, kFloatLanes)));
  if (masks.mask == nullptr) return before_end;
  const hn::Rebind<uint8_t, Floats> bytes;
  const hn::RebindToSigned<Floats> words;
  const auto* const from = reinterpret_cast<const uint8_t*>(masks.mask) + key;
  const auto flags = count >= kFloatLanes ? hn::LoadU(bytes, from)
                                          : LoadFirst(bytes, from, static_cast<size_t>(count));
  return hn::And(before_end,
                 hn::RebindMask(d, hn::Gt(hn::PromoteTo(words, flags), hn::Zero(words))));
}

// Where the first vector of a row begins in which a key may be hidden.
HWY_INLINE int64_t FirstDoubtful(const ScoreBlock& block, const QueryMasks& masks) {
  if (masks.mask != nullptr) return 0;
  const int64_t seen = std::max<int64_t>(masks.end - block.first_key, 0);
  return seen >= block.keys ? block.keys : seen / kFloatLanes * kFloatLanes;
}

void MaskScores(const ScoreBlock& scores, float hidden, bool replaces) {
  const Floats d;
  const ScoreBlock block = scores;
  const FloatVector penalty = hn::Set(d, hidden);
  for (int64_t row = 0; row < block.rows; ++row) {
    const QueryMasks masks = block.masks[row];
    float* const x = block.Row(row);
    const auto bias_at = [&](int64_t i) HWY_ATTR {
      if (masks.bias == nullptr) return hn::Set(d, masks.uniform_bias);
      const float* const from = masks.bias + block.first_key + i;
      return i + kFloatLanes <= block.keys
                 ? hn::LoadU(d, from)
                 : LoadFirst(d, from, static_cast<size_t>(block.keys - i));
    };
    const int64_t doubtful = FirstDoubtful(block, masks);
    if (masks.bias != nullptr || masks.uniform_bias != 0) {
      for (int64_t i = 0; i < doubtful; i += kFloatLanes) {
        hn::Store(hn::Add(hn::Load(d, x + i), bias_at(i)), d, x + i);
      }
    }
    for (int64_t i = doubtful; i < block.keys; i += kFloatLanes) {
      const FloatVector score = hn::Load(d, x + i);
      hn::Store(
          hn::IfThenElse(VisibleLanes(masks, block.first_key + i, block.keys - i),
                         hn::Add(score, bias_at(i)), replaces ? penalty : hn::Add(score, penalty)),
          d, x + i);
    }
  }
}

void ZeroHidden(const ScoreBlock& numbers) {
  const Floats d;
  const ScoreBlock block = numbers;
  for (int64_t row = 0; row < block.rows; ++row) {
    const QueryMasks masks = block.masks[row];
    float* const x = block.Row(row);
    for (int64_t i = FirstDoubtful(block, masks); i < block.keys; i += kFloatLanes) {
      const auto visible = VisibleLanes(masks, block.first_key + i, block.keys - i);
      hn::Store(hn::IfThenElseZero(visible, hn::Load(d, x + i)), d, x + i);
    }
  }
}

void FillFactors(const ScoreBlock& block, const Attention& attention) {
  const Floats d;
  const hn::RebindToSigned<Floats> words;
  // A uniform draw is a word's low 23 bits, as a fraction.
  constexpr int32_t kDraws = 1 << 23;
  const auto most_dropped =
      hn::Set(words, static_cast<int32_t>(std::ceil(attention.dropout * kDraws)) - 1);
  const FloatVector factor = hn::Set(d, static_cast<float>(1 / (1.0 - attention.dropout)));
  const int64_t keys = (block.keys + kFloatLanes - 1) / kFloatLanes * kFloatLanes;
  uint32_t draws[kMostBlockKeys + 4];
  for (int64_t row = 0; row < block.rows; ++row) {
    float* const x = block.Row(row);
    if (attention.dropout == 0) {
      for (int64_t i = 0; i < keys; i += kFloatLanes) hn::Store(factor, d, x + i);
      continue;
    }
    const uint64_t first = block.masks[row].first_draw + block.first_key;
    FillWords(attention.draws.Skipped(first / 4), draws, (first % 4 + keys + 3) / 4);
    const auto* const from = reinterpret_cast<const int32_t*>(draws) + first % 4;
    for (int64_t i = 0; i < keys; i += kFloatLanes) {
      const auto draw = hn::And(hn::LoadU(words, from + i), hn::Set(words, kDraws - 1));
      hn::Store(hn::IfThenElseZero(hn::RebindMask(d, hn::Gt(draw, most_dropped)), factor), d,
                x + i);
    }
  }
  if (attention.zeroes_hidden) ZeroHidden(block);
}

// It fills the rest of the row's last vector with kNoScore. A NaN may be lost here, but it reaches
// every weight through the sum.
HWY_INLINE float LargestScore(float* x, int64_t count) {
  const Floats d;
  FloatVector even = hn::Set(d, kNoScore);
  FloatVector odd = even;
  int64_t i = 0;
  if (const int64_t rest = count % kFloatLanes; rest != 0) {
    count -= rest;
    odd = hn::IfThenElse(hn::FirstN(d, static_cast<size_t>(rest)), hn::Load(d, x + count), odd);
    hn::Store(odd, d, x + count);
  }
  for (; i + 2 * kFloatLanes <= count; i += 2 * kFloatLanes) {
    even = hn::Max(even, hn::Load(d, x + i));
    odd = hn::Max(odd, hn::Load(d, x + i + kFloatLanes));
  }
  if (i < count) even = hn::Max(even, hn::Load(d, x + i));
  return hn::GetLane(hn::MaxOfLanes(d, hn::Max(even, odd)));
}

HWY_INLINE void ScaleFloats(const float* from, float factor, int64_t count, float* to) {
  const FloatVector by = hn::Set(Floats(), factor);
  ForEachPart<float>(count,
                     [&](auto part) HWY_ATTR { part.Store(hn::Mul(part.Load(from), by), to); });
}

void Exponentiate(const ScoreBlock& scores, const float* factors, RunningSoftmax& softmax) {
  const Floats d;
  const ScoreBlock block = scores;
  const bool is_first = block.first_key == 0;
  HWY_ALIGN float corrections[kMostBlockQueries] = {};
  for (int64_t row = 0; row < block.rows; ++row) {
    float before = kNoScore;
    if (!is_first) before = softmax.largest[row];
    softmax.largest[row] = std::max(before, LargestScore(block.Row(row), block.keys));
    corrections[row] = before - RunningSoftmax::ShiftFor(softmax.largest[row]);
  }
  for (int64_t row = 0; row < block.rows && !is_first; row += kFloatLanes) {
    hn::Store(math::ExpOfNonPositive(hn::Load(d, corrections + row)), d, corrections + row);
  }
  for (int64_t row = 0; row < block.rows; ++row) {
    float* const x = block.Row(row);
    const FloatVector shift = hn::Set(d, RunningSoftmax::ShiftFor(softmax.largest[row]));
    FloatVector sum = hn::Zero(d);
    for (int64_t i = 0; i < block.keys; i += kFloatLanes) {
      FloatVector term = math::ExpOfNonPositive(hn::Sub(hn::Load(d, x + i), shift));
      sum = hn::Add(sum, term);
      if (factors != nullptr) term = hn::Mul(term, hn::Load(d, factors + row * block.stride + i));
      hn::Store(term, d, x + i);
    }
    if (is_first) {
      softmax.sum[row] = SumOf(sum);
    } else {
      softmax.sum[row] = softmax.sum[row] * corrections[row] + SumOf(sum);
      float* const mixed = softmax.mixed + row * softmax.mixed_width;
      ScaleFloats(mixed, corrections[row], softmax.mixed_width, mixed);
    }
  }
}

void PullBackScores(const ScoreBlock& scores, const float* factors, float* gradients,
                    const SoftmaxStatistics* statistics, const float* means) {
  const Floats d;
  const ScoreBlock block = scores;
  for (int64_t row = 0; row < block.rows; ++row) {
    const FloatVector shift = hn::Set(d, statistics[row].shift);
    const FloatVector inverse_sum = hn::Set(d, statistics[row].inverse_sum);
    const FloatVector mean = hn::Set(d, means[row]);
    const int64_t end = row * block.stride + block.keys;
    for (int64_t i = row * block.stride; i < end; i += kFloatLanes) {
      const FloatVector term = math::ExpOfNonPositive(hn::Sub(hn::Load(d, block.data + i), shift));
      const FloatVector weight = hn::Mul(term, inverse_sum);
      FloatVector used = weight;
      FloatVector gradient = hn::Load(d, gradients + i);
      if (factors != nullptr) {
        const FloatVector factor = hn::Load(d, factors + i);
        used = hn::Mul(used, factor);
        gradient = hn::Mul(gradient, factor);
      }
      hn::Store(used, d, block.data + i);
      hn::Store(hn::Mul(weight, hn::Sub(gradient, mean)), d, gradients + i);
    }
  }
}

int64_t StartOfLowRun(const float* x, int64_t begin, int64_t end, float limit, float& largest) {
  const Floats d;
  FloatVector top = hn::Set(d, largest);
  for (; end - kFloatLanes >= begin; end -= kFloatLanes) {
    const FloatVector next = hn::LoadU(d, x + end - kFloatLanes);
    if (!hn::AllTrue(d, hn::Le(next, hn::Set(d, limit)))) break;
    top = hn::Max(top, next);
  }
  largest = hn::GetLane(hn::MaxOfLanes(d, top));
  for (; end > begin && x[end - 1] <= limit; --end) largest = std::max(largest, x[end - 1]);
  return end;
}

float DotOfFloats(const float* x, const float* y, int64_t count) {
  FloatVector sum = hn::Zero(Floats());
  ForEachPart<float>(
      count, [&](auto part) HWY_ATTR { sum = hn::MulAdd(part.Load(x), part.Load(y), sum); });
  return SumOf(sum);
}

ScoreKernels ScoreKernelsOfTarget() {
  return {MaskScores,     ZeroHidden,    FillFactors, Exponentiate,
          PullBackScores, StartOfLowRun, ScaleFloats, DotOfFloats};
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(ScoreKernelsOfTarget);

ScoreKernels GetScoreKernels() { return HWY_DYNAMIC_DISPATCH(ScoreKernelsOfTarget)(); }

}  // namespace capstan::cpu
#endif
