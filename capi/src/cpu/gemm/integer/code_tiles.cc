#include "cpu/gemm/integer/code_tiles.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/integer/code_tiles.cc"
#include "cpu/simd/simd.h"
#include "cpu/simd/simd_words.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kCodePanelColumns = kCodePanelStrips * kWordLanes;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

constexpr int kCodeTileStrips = HWY_TARGET == HWY_AVX3 ? 4 : 2;

struct FastDot : WholeWords {
  static constexpr bool kHasSignedB = true;
  static bool IsUsable() {
    const DotInstructions usable = UsableDotInstructions();
    return HWY_TARGET == HWY_AVX3 ? usable.avx512_bytes : usable.avx_bytes;
  }
  static HWY_INLINE Words Add(Words sums, Words a, Words b) {
    auto raw = sums.raw;
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(a.raw), "x"(b.raw));
#endif
    return Words{raw};
  }
};

// In 16 bits, since the instruction for bytes saturates.
struct PlainDot {
  static constexpr int kPlanes = 2;
  static constexpr bool kHasSignedB = false;
  static HWY_INLINE Words Plane(Words words, int plane) {
    if (plane == 0) return hn::And(words, hn::Set(WordTag(), 0x00FF00FF));
    return hn::BitCast(WordTag(),
                       hn::ShiftRight<8>(hn::BitCast(hn::ScalableTag<uint16_t>(), words)));
  }
  // One statement, or the compiler makes the products early and runs out of registers.
  static HWY_INLINE Words Add(Words sums, Words a, Words b) {
    auto raw = sums.raw;
    decltype(raw) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(products)
        : "v"(a.raw), "v"(b.raw));
    return Words{raw};
  }
};

#else

constexpr int kCodeTileStrips = 4;

struct PlainDot {
  static constexpr int kPlanes = 4;
  static constexpr bool kHasSignedB = false;
  [[maybe_unused]] static bool IsUsable() { return true; }
  static HWY_INLINE Words Plane(Words words, int plane) {
    return hn::And(hn::ShiftRightSame(words, 8 * plane), hn::Set(WordTag(), 0xFF));
  }
  static HWY_INLINE Words Add(Words sums, Words a, Words b) { return hn::Add(sums, hn::Mul(a, b)); }
};

#if HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR
struct FastDot : WholeWords {
  static constexpr bool kHasSignedB = false;
  static bool IsUsable() { return UsableDotInstructions().neon_bytes; }
  static HWY_INLINE Words Add(Words sums, Words a, Words b) {
    auto raw = sums.raw;
    asm(
#ifndef __ARM_FEATURE_DOTPROD
        ".arch armv8.2-a+crypto+dotprod\n\t"
#endif
        "udot %0.4s, %1.16b, %2.16b"
        : "+w"(raw)
        : "w"(a.raw), "w"(b.raw));
    return Words{raw};
  }
};
#else
using FastDot = PlainDot;
#endif

#endif

template <typename Dot>
HWY_INLINE Words AddBytes(Words sums, Words unsigned_words, Words words) {
  for (int p = 0; p < Dot::kPlanes; ++p) {
    sums = Dot::Add(sums, Dot::Plane(unsigned_words, p), Dot::Plane(words, p));
  }
  return sums;
}

template <typename Dot>
uint32_t SplitCodeRow(uint32_t* row, int64_t words, int64_t plane_stride) {
  const WordTag d;
  Words sums = hn::Zero(d);
  for (int64_t i = 0; i < words; i += kWordLanes) {
    const Words bytes = hn::Load(d, row + i);
    sums = hn::Add(sums, AddBytes<Dot>(hn::Zero(d), bytes, hn::Set(d, 0x01010101)));
    if constexpr (Dot::kPlanes > 1) {
      for (int p = 0; p < Dot::kPlanes; ++p) {
        hn::Store(Dot::Plane(bytes, p), d, row + p * plane_stride + i);
      }
    }
  }
  return SumOf(sums);
}

// What turns b's codes into the bytes that Dot takes.
template <typename Dot>
uint8_t FlipFor(const CodeMatrix& b) {
  return b.is_signed == Dot::kHasSignedB ? 0 : 0x80;
}

// Reads four rows of a panel of a matrix that is not transposed, as a vector for each strip.
class WordReader {
 public:
  HWY_INLINE WordReader(const CodeMatrix& b, uint8_t flip) : stride_(b.columns), flip_(flip) {}

  HWY_INLINE void Read(const uint8_t* from, Words (&strips)[kCodePanelStrips]) const {
    const WordTag d;
#if HWY_TARGET == HWY_SCALAR
    for (int s = 0; s < kCodePanelStrips; ++s) {
      uint32_t word = 0;
      for (int i = 0; i < 4; ++i)
        word |= static_cast<uint32_t>(from[i * stride_ + s] ^ flip_) << 8 * i;
      strips[s] = hn::Set(d, word);
    }
#else
    const hn::ScalableTag<uint8_t> bytes;
    const hn::ScalableTag<uint16_t> pairs;
    // Interleaving works within 128 bits, so each of those first gets a word for each strip.
    static constexpr auto kOrder = [] {
      std::array<int32_t, kWordLanes> order = {};
      for (int i = 0; i < kWordLanes; ++i) order[i] = i % 4 * (kWordLanes / 4) + i / 4;
      return order;
    }();
    const auto order = hn::SetTableIndices(d, kOrder.data());
    VectorOf<uint8_t> rows[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const auto row = hn::Xor(hn::LoadU(bytes, from + i * stride_), hn::Set(bytes, flip_));
      rows[i] = hn::BitCast(bytes, hn::TableLookupLanes(hn::BitCast(d, row), order));
    }
    const auto join = [&](auto first, auto second, Words* two) HWY_ATTR {
      const auto low = hn::BitCast(pairs, first);
      const auto high = hn::BitCast(pairs, second);
      two[0] = hn::BitCast(d, hn::InterleaveLower(pairs, low, high));
      two[1] = hn::BitCast(d, hn::InterleaveUpper(pairs, low, high));
    };
    join(hn::InterleaveLower(bytes, rows[0], rows[1]), hn::InterleaveLower(bytes, rows[2], rows[3]),
         strips);
    join(hn::InterleaveUpper(bytes, rows[0], rows[1]), hn::InterleaveUpper(bytes, rows[2], rows[3]),
         strips + 2);
#endif
  }

  // Pieces of rows are too short for the processor to fetch ahead by itself.
  HWY_INLINE void Fetch(const uint8_t* from, int64_t rows_ahead) const {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) FetchLater(from, (rows_ahead + i) * stride_);
  }

 private:
  int64_t stride_;
  uint8_t flip_;
};

// The whole words of whole panels of a matrix that is not transposed.
HWY_FLATTEN void PackWholeWords(const CodeMatrix& b, int64_t column, int64_t panels, uint8_t flip,
                                uint32_t* to, int64_t strip_stride) {
  constexpr int64_t kRowsAhead = 24;
  const WordReader reader(b, flip);
  const int64_t stride = b.columns;
  const uint8_t* row = static_cast<const uint8_t*>(b.codes) + column;
  for (int64_t words = b.depth / 4; words > 0; --words, row += 4 * stride, to += kWordLanes) {
    for (int64_t panel = 0; panel < panels; ++panel) {
      Words strips[kCodePanelStrips];
      reader.Fetch(row + panel * kCodePanelColumns, kRowsAhead);
      reader.Read(row + panel * kCodePanelColumns, strips);
#pragma GCC unroll 4
      for (int s = 0; s < kCodePanelStrips; ++s)
        hn::Store(strips[s], WordTag(), to + (panel * kCodePanelStrips + s) * strip_stride);
    }
  }
}

template <typename Dot>
HWY_FLATTEN void StreamCodes(const CodeMatrix& b, const CodeStream& shared) {
  constexpr int64_t kLeadBytes = 4 << 10;
  const WordTag d;
  const CodeStream stream = shared;
  const WordReader reader(b, FlipFor<Dot>(b));
  const int64_t columns = b.columns;
  const int64_t rows_ahead = (kLeadBytes / (4 * columns) + 1) * 4;
  const uint8_t* const codes = static_cast<const uint8_t*>(b.codes);
  for (int64_t word = stream.first_word; word < stream.end_word; ++word) {
    uint32_t* sums = stream.sums;
    for (int64_t column = 0; column < columns; column += kCodePanelColumns) {
      const uint8_t* const from =
          codes + 4 * word * columns + std::min(column, columns - kCodePanelColumns);
      Words strips[kCodePanelStrips];
      reader.Fetch(from, rows_ahead);
      reader.Read(from, strips);
      const auto add = [&](const auto& plane_of_a) HWY_ATTR {
#pragma GCC unroll 4
        for (int s = 0; s < kCodePanelStrips; ++s, sums += kWordLanes) {
          Words sum = hn::Load(d, sums);
#pragma GCC unroll 4
          for (int p = 0; p < Dot::kPlanes; ++p)
            sum = Dot::Add(sum, plane_of_a(p), Dot::Plane(strips[s], p));
          hn::Store(sum, d, sums);
        }
      };
      for (int64_t row = 0; row < stream.rows; ++row) {
        Words planes[Dot::kPlanes];
        for (int p = 0; p < Dot::kPlanes; ++p)
          planes[p] =
              hn::Set(d, stream.a[row * stream.row_stride + p * stream.plane_stride + word]);
        add([&](int p) HWY_ATTR { return planes[p]; });
      }
      add([&](int p) HWY_ATTR { return Dot::Plane(hn::Set(d, 0x01010101), p); });
    }
  }
}

// One strip from depth `first` on, which starts a word. What lies outside the matrix is zero.
void PackBytes(const CodeMatrix& b, int64_t column, int64_t first, uint8_t flip, uint32_t* strip) {
  std::fill(strip + first / 4 * kWordLanes, strip + (b.depth + 3) / 4 * kWordLanes, 0);
  const int64_t channels = b.depth / b.places;
  const int64_t column_stride = b.is_transposed ? b.depth : 1;
  const int64_t channel_stride = b.is_transposed ? b.places : b.columns;
  const int64_t count = std::min(kWordLanes, b.columns - column);
  int64_t place = first / channels;
  int64_t channel = first % channels;
  for (int64_t k = first; k < b.depth && count > 0; ++k) {
    const uint8_t* const from = static_cast<const uint8_t*>(b.codes) + column * column_stride +
                                channel * channel_stride + place;
    uint8_t* const to = reinterpret_cast<uint8_t*>(strip + k / 4 * kWordLanes) + k % 4;
    for (int64_t j = 0; j < count; ++j) to[4 * j] = from[j * column_stride] ^ flip;
    if (++channel == channels) {
      channel = 0;
      ++place;
    }
  }
}

template <typename Dot>
void PackCodes(const CodeMatrix& b, int64_t column, int64_t panels, uint32_t* to,
               int64_t strip_stride) {
  const WordTag d;
  const uint8_t flip = FlipFor<Dot>(b);
  const int64_t strips = panels * kCodePanelStrips;
  const int64_t whole =
      b.is_transposed ? 0 : std::min(panels, (b.columns - column) / kCodePanelColumns);
  if (whole > 0) PackWholeWords(b, column, whole, flip, to, strip_stride);
  for (int64_t s = 0; s < strips; ++s) {
    PackBytes(b, column + s * kWordLanes, s < whole * kCodePanelStrips ? b.depth / 4 * 4 : 0, flip,
              to + s * strip_stride);
  }
  const int64_t end = (b.depth + 3) / 4 * kWordLanes;
  const Words ones = hn::Set(d, 0x01010101);
  for (; panels > 0; --panels, to += kCodePanelStrips * strip_stride) {
    Words sums[kCodePanelStrips] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    for (int64_t i = 0; i < end; i += kWordLanes) {
#pragma GCC unroll 4
      for (int s = 0; s < kCodePanelStrips; ++s) {
        sums[s] = AddBytes<Dot>(sums[s], ones, hn::Load(d, to + s * strip_stride + i));
      }
    }
#pragma GCC unroll 4
    for (int s = 0; s < kCodePanelStrips; ++s) hn::Store(sums[s], d, to + s * strip_stride + end);
  }
}

struct StoreCodeSums {
  HWY_INLINE void operator()(int i, int j, Words words) const {
    hn::Store(words, WordTag(), sums + i * kCodePanelColumns + j * kWordLanes);
  }

  uint32_t* sums;
};

template <typename Dot, int kRows, int kStrips>
HWY_NOINLINE void CodeTile(const WordFactors& f, int64_t row, int64_t strip, uint32_t* sums) {
  SumWords<Dot, kRows, kStrips>(f, row, strip,
                                StoreCodeSums{sums + row * kCodePanelColumns + strip * kWordLanes});
}

// Splitting b into planes takes registers, and then AVX2 has room for the sums of four rows.
template <typename Dot>
int64_t CodeTileHeight(int64_t rows_left) {
  if (HWY_TARGET != HWY_AVX2 || Dot::kPlanes == 1 || rows_left < kWordTileRows)
    return WordTileHeight(rows_left);
  return rows_left == kWordTileRows ? 3 : 4;
}

template <typename Dot>
void MultiplyCodePanel(const WordFactors& f, int64_t rows, uint32_t* sums) {
  if (rows == 1) return CodeTile<Dot, 1, kCodePanelStrips>(f, 0, 0, sums);
  if (rows == 2) return CodeTile<Dot, 2, kCodePanelStrips>(f, 0, 0, sums);
  static constexpr void (*kTiles[])(const WordFactors&, int64_t, int64_t, uint32_t*) = {
      CodeTile<Dot, 3, kCodeTileStrips>, CodeTile<Dot, 4, kCodeTileStrips>,
      CodeTile<Dot, 5, kCodeTileStrips>, CodeTile<Dot, 6, kCodeTileStrips>};
  for (int64_t strip = 0; strip < kCodePanelStrips; strip += kCodeTileStrips) {
    for (int64_t row = 0; row < rows;) {
      const int64_t height = CodeTileHeight<Dot>(rows - row);
      kTiles[height - 3](f, row, strip, sums);
      row += height;
    }
  }
}

template <typename Dot>
constexpr CodeTiles kCodeTilesOf = {kWordLanes,
                                    kCodePanelStrips / kCodeTileStrips,
                                    Dot::kPlanes,
                                    Dot::kHasSignedB,
                                    SplitCodeRow<Dot>,
                                    PackCodes<Dot>,
                                    MultiplyCodePanel<Dot>,
                                    StreamCodes<Dot>};

const CodeTiles* CodeTilesOfTarget() {
  if (FastDot::IsUsable()) return &kCodeTilesOf<FastDot>;
  return &kCodeTilesOf<PlainDot>;
}

}  // namespace
}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(CodeTilesOfTarget);

const CodeTiles& BestCodeTiles() { return *HWY_DYNAMIC_DISPATCH(CodeTilesOfTarget)(); }

}  // namespace capstan::cpu
#endif
