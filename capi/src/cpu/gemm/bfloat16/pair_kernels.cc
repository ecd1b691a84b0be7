#include "cpu/gemm/bfloat16/pair_kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/bfloat16/pair_kernels.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_words.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3

HWY_INLINE uint32_t FirstBits(int64_t count) {
  return static_cast<uint32_t>((uint64_t{1} << std::clamp<int64_t>(count, 0, 32)) - 1);
}

// The 32 bfloat16s of two vectors, those of `low` first.
HWY_INLINE __m512i Narrowed(__m512 low, __m512 high) {
  __m512i both;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(low), "v"(high));
  return both;
}

// The words of up to 32 elements that follow one another.
HWY_INLINE __m512i PairsAlong(const float* from, int64_t count) {
  const uint32_t mask = FirstBits(count);
  return Narrowed(_mm512_maskz_loadu_ps(static_cast<__mmask16>(mask), from),
                  _mm512_maskz_loadu_ps(static_cast<__mmask16>(mask >> 16), from + 16));
}

// A word from each lane of two runs.
HWY_INLINE __m512i PairsAcross(const float* first, __mmask16 first_mask, const float* second,
                               __mmask16 second_mask) {
  const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m512i order = _mm512_or_si512(_mm512_or_si512(lanes, _mm512_slli_epi32(lanes, 16)),
                                        _mm512_set1_epi32(16 << 16));
  return _mm512_permutexvar_epi16(order, Narrowed(_mm512_maskz_loadu_ps(first_mask, first),
                                                  _mm512_maskz_loadu_ps(second_mask, second)));
}

// Lines as runs of words in the direction in which their elements lie. A run is a line if that is
// along the depth, and otherwise one word of every line.
template <bool kIsAlong>
struct PairRuns {
  HWY_INLINE int64_t count() const { return kIsAlong ? lines.count : (lines.depth + 1) / 2; }
  HWY_INLINE int64_t length() const { return kIsAlong ? (lines.depth + 1) / 2 : lines.count; }

  // Zeros beyond the run's end.
  HWY_INLINE __m512i Load(int64_t run, int64_t word) const {
    if constexpr (kIsAlong) {
      return PairsAlong(lines.data + run * lines.line_stride + 2 * word, lines.depth - 2 * word);
    } else {
      const float* const first = lines.data + 2 * run * lines.depth_stride + word;
      const auto mask = static_cast<__mmask16>(FirstBits(lines.count - word));
      const bool has_second = 2 * run + 1 < lines.depth;
      return PairsAcross(first, mask, has_second ? first + lines.depth_stride : first,
                         has_second ? mask : __mmask16{0});
    }
  }

  FactorLines lines;
};

// Each round interleaves the vectors that lie half the array apart, and four make a transposition.
HWY_INLINE void TransposeWords(__m512i (&v)[kPairLanes]) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    __m512i next[kPairLanes];
#pragma GCC unroll 8
    for (int64_t i = 0; i < 8; ++i) {
      next[2 * i] = _mm512_permutex2var_epi32(v[i], low, v[i + 8]);
      next[2 * i + 1] = _mm512_permutex2var_epi32(v[i], high, v[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kPairLanes; ++i) v[i] = next[i];
  }
}

// Packed words are runs too. They lie `run_stride` apart, and the vectors of one `vector_stride`.
struct PackedRuns {
  uint32_t* words;
  int64_t run_stride;
  int64_t vector_stride;
  bool is_along;
};

template <typename Runs>
void CopyRuns(const Runs from, const PackedRuns to) {
  for (int64_t run = 0; run < from.count(); ++run) {
    uint32_t* vector = to.words + run * to.run_stride;
    for (int64_t word = 0; word < from.length(); word += kPairLanes, vector += to.vector_stride) {
      _mm512_store_si512(vector, from.Load(run, word));
    }
  }
}

template <typename Runs>
void TurnRuns(const Runs from, const PackedRuns to) {
  for (int64_t run = 0; run < from.count(); run += kPairLanes) {
    for (int64_t word = 0; word < from.length(); word += kPairLanes) {
      __m512i v[kPairLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kPairLanes; ++i) {
        v[i] = run + i < from.count() ? from.Load(run + i, word) : _mm512_setzero_si512();
      }
      TransposeWords(v);
      uint32_t* const first = to.words + word * to.run_stride + run / kPairLanes * to.vector_stride;
#pragma GCC unroll 16
      for (int i = 0; i < kPairLanes; ++i) {
        if (word + i < from.length()) _mm512_store_si512(first + i * to.run_stride, v[i]);
      }
    }
  }
}

void PackPairs(const FactorLines& lines, const PackedRuns& to) {
  if (lines.depth_stride == 1) {
    const PairRuns<true> from = {lines};
    return to.is_along ? CopyRuns(from, to) : TurnRuns(from, to);
  }
  const PairRuns<false> from = {lines};
  to.is_along ? TurnRuns(from, to) : CopyRuns(from, to);
}

void PackPairRows(const FactorLines& rows, uint32_t* to, int64_t row_stride) {
  PackPairs(rows, {to, row_stride, kPairLanes, true});
}

void PackPairStrips(const FactorLines& columns, uint32_t* to, int64_t strip_stride) {
  PackPairs(columns, {to, kPairLanes, strip_stride, false});
}

struct PairDot : WholeWords {
  static HWY_INLINE Words Add(Words sums, Words a, Words b) {
    __m512i raw = sums.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
    return Words{raw};
  }
};

template <int kVectors>
struct StorePairSums {
  HWY_INLINE void operator()(int i, int j, Words sums) const {
    float* const to = c + i * stride + j * kPairLanes;
    const __mmask16 mask = j == kVectors - 1 ? last_mask : __mmask16{0xFFFF};
    const __m512 x = _mm512_castsi512_ps(sums.raw);
    _mm512_mask_storeu_ps(to, mask,
                          accumulate ? _mm512_add_ps(x, _mm512_maskz_loadu_ps(mask, to)) : x);
  }

  float* c;
  int64_t stride;
  __mmask16 last_mask;
  bool accumulate;
};

template <int kRows, int kVectors>
void PairTile(const WordFactors& f, const PairResult& result, int64_t row, int64_t column) {
  float* const c = result.c + row * result.stride + column;
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kVectors; ++j) __builtin_prefetch(c + i * result.stride + j * kPairLanes);
  }
  const auto mask =
      static_cast<__mmask16>(FirstBits(result.columns - column - (kVectors - 1) * kPairLanes));
  SumWords<PairDot, kRows, kVectors>(
      f, row, column / kPairLanes,
      StorePairSums<kVectors>{c, result.stride, mask, result.accumulate});
}

using PairTileFn = void (*)(const WordFactors&, const PairResult&, int64_t row, int64_t column);

template <int kVectors>
constexpr PairTileFn kPairTiles[kWordTileRows] = {PairTile<1, kVectors>, PairTile<2, kVectors>,
                                                  PairTile<3, kVectors>, PairTile<4, kVectors>,
                                                  PairTile<5, kVectors>, PairTile<6, kVectors>};

void MultiplyPairs(const WordFactors& f, const PairResult& result) {
  static constexpr const PairTileFn* kByWidth[] = {kPairTiles<1>, kPairTiles<2>, kPairTiles<3>,
                                                   kPairTiles<4>};
  for (int64_t row = 0; row < result.rows;) {
    const int64_t height = WordTileHeight(result.rows - row);
    for (int64_t column = 0; column < result.columns; column += kPairPanelColumns) {
      const int64_t columns = std::min(kPairPanelColumns, result.columns - column);
      kByWidth[(columns - 1) / kPairLanes][height - 1](f, result, row, column);
    }
    row += height;
  }
}

const PairKernels* PairKernelsOfTarget() {
  static constexpr PairKernels kKernels = {PackPairRows, PackPairStrips, MultiplyPairs};
  return UsableDotInstructions().avx512_bfloat16 ? &kKernels : nullptr;
}

#else

const PairKernels* PairKernelsOfTarget() { return nullptr; }

#endif

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(PairKernelsOfTarget);

const PairKernels* FindPairKernels() { return HWY_DYNAMIC_DISPATCH(PairKernelsOfTarget)(); }

}  // namespace capstan::cpu
#endif
