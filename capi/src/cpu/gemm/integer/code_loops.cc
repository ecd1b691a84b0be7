#include "cpu/gemm/integer/code_loops.h"

#include <algorithm>
#include <mutex>

#include "cpu/gemm/integer/code_tiles.h"
#include "cpu/threads/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/integer/code_loops.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

bool WidenExtremes(const float* x, int64_t count, Extremes* extremes) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const hn::RebindToUnsigned<decltype(d)> words;
  // As signed integers the positive floats are in order, and as unsigned ones the negative floats
  // are, above all others. NaN lies beyond infinity.
  auto most = hn::Zero(ints);
  auto least = hn::Set(words, 0x80000000U);
  ForEachPart<float>(count, [&](auto part) HWY_ATTR {
    const auto v = part.Load(x);
    most = hn::Max(most, hn::BitCast(ints, v));
    least = hn::Max(least, hn::BitCast(words, v));
  });
  const auto high = hn::BitCast(d, hn::MaxOfLanes(ints, most));
  const auto low = hn::BitCast(d, hn::MaxOfLanes(words, least));
  extremes->most = std::max(extremes->most, hn::GetLane(high));
  extremes->least = std::min(extremes->least, hn::GetLane(low));
  return hn::AllTrue(d, hn::And(hn::IsFinite(high), hn::IsFinite(low)));
}

struct Coder {
  HWY_INLINE explicit Coder(const Coding& coding)
      : zero(hn::Set(hn::ScalableTag<float>(), coding.zero)),
        low(hn::Set(hn::ScalableTag<float>(), coding.least - coding.zero)),
        high(hn::Set(hn::ScalableTag<float>(), coding.most - coding.zero)) {}

  HWY_INLINE VectorOf<float> operator()(VectorOf<float> x) const {
    return hn::Add(hn::Round(hn::IfThenElse(hn::Gt(x, low), hn::Min(x, high), low)), zero);
  }

  VectorOf<float> zero;
  VectorOf<float> low;
  VectorOf<float> high;
};

struct Quantizer {
  HWY_INLINE explicit Quantizer(const Quantization& quantization)
      : coder(quantization.coding), scale(hn::Set(hn::ScalableTag<float>(), quantization.scale)) {}

  HWY_INLINE VectorOf<float> operator()(VectorOf<float> x) const {
    return coder(Quotient(x, scale));
  }

  Coder coder;
  VectorOf<float> scale;
};

void QuantizeRun(const float* x, int64_t count, const Quantization& quantization, float* codes) {
  const Quantizer quantize(quantization);
  ForEachPart<float>(count, [&](auto part) HWY_ATTR { part.Store(quantize(part.Load(x)), codes); });
}

void NarrowRun(const HeldCodes& held, int64_t first, int64_t count, uint8_t* bytes) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const hn::Rebind<uint8_t, decltype(d)> narrow;
  const float* const from = held.codes + first;
  const bool quantizes = held.quantization.has_value();
  const Quantizer quantize(held.quantization.value_or(Quantization{}));
  const auto shift = hn::Set(d, held.is_signed ? 128 : 0);
  ForEachPart<float>(count, [&](auto part) HWY_ATTR {
    const auto codes = quantizes ? quantize(part.Load(from)) : part.Load(from);
    const auto narrowed = hn::DemoteTo(narrow, hn::ConvertTo(ints, hn::Add(codes, shift)));
    if (part.count == kLanes<float>) return hn::StoreU(narrowed, narrow, bytes + part.offset);
    uint8_t last[kLanes<float>];
    hn::StoreU(narrowed, narrow, last);
    std::copy_n(last, part.count, bytes + part.offset);
  });
}

template <typename T>
HWY_INLINE VectorOf<T> LoadColumns(const PerColumn<T>& from, int64_t column, int64_t count) {
  const hn::ScalableTag<T> d;
  if (from.is_shared) return hn::Set(d, *from.values);
  return count == kLanes<T> ? hn::LoadU(d, from.values + column)
                            : LoadFirst(d, from.values + column, count);
}

// The sum of (a - a_zero) * (b - b_zero) is that of a * b, less a_zero times that of b, less b_zero
// times that of a - a_zero. The terms may wrap around, and the whole does not.
void FinishCodePanel(const PanelSums& panel, const CodeMatrix& b, const CodeResult& result) {
  constexpr int64_t kWidth = kCodePanelStrips * kLanes<float>;
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const hn::RebindToUnsigned<decltype(d)> words;
  const int64_t stride = b.columns;
  const int64_t columns = std::min(kWidth, stride - panel.column);
  const int64_t start = panel.row * stride + panel.column;
  const int64_t strips = (columns - 1) / kLanes<float> + 1;
  VectorOf<uint32_t> zeros[kCodePanelStrips];
  VectorOf<uint32_t> offsets[kCodePanelStrips];
  VectorOf<float> units[kCodePanelStrips];
  for (int64_t s = 0; s < strips; ++s) {
    const int64_t column = panel.column + s * kLanes<float>;
    const int64_t count = std::min(kLanes<float>, stride - column);
    zeros[s] = hn::BitCast(words, hn::Add(hn::ConvertTo(ints, LoadColumns(b.zeros, column, count)),
                                          hn::Set(ints, panel.b_shift)));
    offsets[s] = hn::Sub(hn::BitCast(words, LoadColumns(result.offsets, column, count)),
                         hn::Mul(hn::Load(words, panel.column_sums + s * panel.strip_stride),
                                 hn::Set(words, panel.a_zero)));
    units[s] = LoadColumns(result.units, column, count);
  }
  const bool is_double = result.is_double;
  const bool is_coded = result.coding.has_value();
  const Coder coder(result.coding.value_or(Coding{}));
  for (int64_t i = 0; i < panel.rows; ++i) {
    uint32_t* const sums = panel.sums + i * kWidth;
    const auto row_sum = hn::Set(words, panel.row_sums[i]);
    void* const data = result.data;
    const int64_t first = start + i * stride;
    ForEachPart<float>(columns, [&](auto part) HWY_ATTR {
      const size_t s = static_cast<size_t>(part.offset) / kLanes<float>;
      const auto exact = hn::Sub(hn::Add(hn::Load(words, sums + part.offset), offsets[s]),
                                 hn::Mul(zeros[s], row_sum));
      if (is_double) return hn::Store(exact, words, sums + part.offset);
      const auto y = hn::Mul(hn::ConvertTo(d, hn::BitCast(ints, exact)), units[s]);
      part.Store(is_coded ? coder(y) : y, static_cast<float*>(data) + first);
    });
    for (int64_t j = 0; is_double && j < columns; ++j) {
      static_cast<double*>(data)[first + j] = static_cast<int32_t>(sums[j]);
    }
  }
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {
namespace {

// These loops take a cycle for several elements.
constexpr int64_t kCodeGrain = 64;

template <typename Body>
void ForEachCodeRun(int64_t count, int64_t cycles_per_grain, const Body& body) {
  ParallelFor((count + kCodeGrain - 1) / kCodeGrain, cycles_per_grain,
              [&](int64_t begin, int64_t end) {
                body(begin * kCodeGrain, std::min(count, end * kCodeGrain) - begin * kCodeGrain);
              });
}

}  // namespace

HWY_EXPORT(WidenExtremes);
HWY_EXPORT(QuantizeRun);
HWY_EXPORT(NarrowRun);
HWY_EXPORT(FinishCodePanel);

std::optional<Extremes> FindExtremes(const float* x, int64_t count) {
  std::mutex mutex;
  std::optional<Extremes> all = Extremes();
  ForEachCodeRun(count, 24, [&](int64_t first, int64_t length) {
    Extremes own;
    const bool is_finite = HWY_DYNAMIC_DISPATCH(WidenExtremes)(x + first, length, &own);
    const std::lock_guard lock(mutex);
    if (!is_finite) all.reset();
    if (all) all = Extremes{std::min(all->least, own.least), std::max(all->most, own.most)};
  });
  return all;
}

void Quantize(const float* x, int64_t count, const Quantization& quantization, float* codes) {
  ForEachCodeRun(count, 40, [&](int64_t first, int64_t length) {
    HWY_DYNAMIC_DISPATCH(QuantizeRun)(x + first, length, quantization, codes + first);
  });
}

void NarrowCodes(const HeldCodes& held, int64_t first, int64_t count, uint8_t* bytes) {
  HWY_DYNAMIC_DISPATCH(NarrowRun)(held, first, count, bytes);
}

void FinishPanel(const PanelSums& panel, const CodeMatrix& b, const CodeResult& result) {
  HWY_DYNAMIC_DISPATCH(FinishCodePanel)(panel, b, result);
}

}  // namespace capstan::cpu
#endif
