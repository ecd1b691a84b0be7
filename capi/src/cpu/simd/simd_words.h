// The tile of products of words (see words.h). Include it after cpu/simd/simd.h.
//
// The instructions for it lie beyond the targets that Highway compiles for here, so they are
// written in assembly, and run only where UsableDotInstructions has them.

#if defined(CAPSTAN_COMPUTE_SIMD_WORDS_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CAPSTAN_COMPUTE_SIMD_WORDS_H_
#undef CAPSTAN_COMPUTE_SIMD_WORDS_H_
#else
#define CAPSTAN_COMPUTE_SIMD_WORDS_H_
#endif

#include "cpu/simd/simd.h"
#include "cpu/simd/simd_rows.h"
#include "cpu/simd/words.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

using WordTag = hn::ScalableTag<uint32_t>;
using Words = hn::Vec<WordTag>;
inline constexpr int64_t kWordLanes = kLanes<uint32_t>;
inline constexpr int kWordTileRows = 6;

// The base of a Dot whose instruction takes words as they are.
struct WholeWords {
  static constexpr int kPlanes = 1;
  static HWY_INLINE Words Plane(Words words, int /*plane*/) { return words; }
};

// Sums kRows rows from `row` with kVectors strips from `strip`, and calls take(i, j, sums) for each
// vector of the tile. Where no instruction takes whole words, Dot::Plane(words, p) gives each of
// Dot::kPlanes parts of them, and a is split already. Dot::Add(sums, a, b) adds the products.
template <typename Dot, int kRows, int kVectors, typename Take>
HWY_INLINE void SumWords(const WordFactors& f, int64_t row, int64_t strip, const Take& take) {
  const WordTag d;
  Words sums[kRows][kVectors];
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
  }
  const int64_t row_stride = f.row_stride;
  const int64_t plane_stride = f.plane_stride;
  const int64_t strip_stride = f.strip_stride;
  const uint32_t* a = f.a + row * row_stride;
  const uint32_t* b = f.b + strip * strip_stride;
  for (int64_t words_left = f.words; words_left > 0;) {
    const int64_t words = f.lookahead->Stretch(words_left);
    words_left -= words;
    const uint32_t* const end = a + words;
    do {
#pragma GCC unroll 4
      for (int p = 0; p < Dot::kPlanes; ++p) {
        Words columns[kVectors];
#pragma GCC unroll 8
        for (int j = 0; j < kVectors; ++j) {
          columns[j] = Dot::Plane(hn::Load(d, b + j * strip_stride), p);
        }
#pragma GCC unroll 8
        for (int i = 0; i < kRows; ++i) {
          const Words word = hn::Set(d, a[i * row_stride + p * plane_stride]);
#pragma GCC unroll 8
          for (int j = 0; j < kVectors; ++j) sums[i][j] = Dot::Add(sums[i][j], word, columns[j]);
        }
      }
      b += kWordLanes;
    } while (++a != end);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) take(i, j, sums[i][j]);
  }
}

// The height of the next tile. The last two share their rows, since a low one waits for its sums.
HWY_INLINE int64_t WordTileHeight(int64_t rows_left) {
  if (rows_left <= kWordTileRows) return rows_left;
  return rows_left < kWordTileRows + 4 ? (rows_left + 1) / 2 : kWordTileRows;
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
