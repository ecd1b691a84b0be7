#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/random/random.cc"
#include "cpu/random/random.h"

#include <algorithm>
#include <cmath>

#include "cpu/elementwise/convert.h"
#include "cpu/random/draws.h"
#include "cpu/simd/simd.h"
#include "cpu/threads/parallel.h"

HWY_BEFORE_NAMESPACE();
namespace capstan::cpu::HWY_NAMESPACE {

constexpr uint32_t kRounds = 10;
constexpr uint32_t kFirstFactor = 0xD2511F53;
constexpr uint32_t kSecondFactor = 0xCD9E8D57;

// The low 32 bits count.
HWY_INLINE uint64_t FirstKey(uint64_t key, uint32_t round) {
  return key + uint64_t{round} * 0x9E3779B9;
}
HWY_INLINE uint64_t SecondKey(uint64_t key, uint32_t round) {
  return (key >> 32) + uint64_t{round} * 0xBB67AE85;
}

// Each word is held in 64 bits, where a multiply gives the whole product.
HWY_INLINE void Encrypt(uint64_t key, uint64_t low, uint64_t high, uint32_t* HWY_RESTRICT words) {
  constexpr uint64_t kWord = 0xFFFFFFFF;
  uint64_t a = low & kWord;
  uint64_t b = low >> 32;
  uint64_t c = high & kWord;
  uint64_t d = high >> 32;
#pragma GCC unroll 10
  for (uint32_t round = 0; round < kRounds; ++round) {
    const uint64_t first = (a & kWord) * kFirstFactor;
    const uint64_t second = (c & kWord) * kSecondFactor;
    a = (second >> 32) ^ b ^ FirstKey(key, round);
    c = (first >> 32) ^ d ^ SecondKey(key, round);
    b = second;
    d = first;
  }
  words[0] = static_cast<uint32_t>(a);
  words[1] = static_cast<uint32_t>(b);
  words[2] = static_cast<uint32_t>(c);
  words[3] = static_cast<uint32_t>(d);
}

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// Encrypt with a block in each lane, for as many as fill whole vectors. Gives their number. The
// counter's low half must not overflow.
HWY_INLINE uint64_t EncryptVectors(const Philox& start, uint32_t* words, uint64_t blocks) {
  const hn::ScalableTag<uint64_t> wide;
  const hn::ScalableTag<uint32_t> narrow;
  using V = hn::Vec<decltype(wide)>;
  const auto times = [&](V x, uint32_t factor) HWY_ATTR {
    return hn::MulEven(hn::BitCast(narrow, x), hn::Set(narrow, factor));
  };
  const auto paired = [&](V even, V odd) HWY_ATTR {
    const auto high = hn::BitCast(narrow, hn::ShiftLeft<32>(odd));
    return hn::BitCast(wide, hn::OddEven(high, hn::BitCast(narrow, even)));
  };
  const uint64_t lanes = hn::Lanes(wide);
  const uint64_t key = start.key;
  const uint64_t high = start.high;
  V low = hn::Add(hn::Set(wide, start.low), hn::Iota(wide, 0));
  uint64_t done = 0;
  for (; done + lanes <= blocks; done += lanes, low = hn::Add(low, hn::Set(wide, lanes))) {
    V a = low;
    V b = hn::ShiftRight<32>(low);
    V c = hn::Set(wide, high);
    V d = hn::Set(wide, high >> 32);
#pragma GCC unroll 10
    for (uint32_t round = 0; round < kRounds; ++round) {
      const V first = times(a, kFirstFactor);
      const V second = times(c, kSecondFactor);
      a = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(b, hn::Set(wide, FirstKey(key, round))));
      c = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(d, hn::Set(wide, SecondKey(key, round))));
      b = second;
      d = first;
    }
    hn::StoreInterleaved2(paired(a, b), paired(c, d), wide,
                          reinterpret_cast<uint64_t*>(words + 4 * done));
  }
  return done;
}
#endif

void FillBlocks(Philox start, uint32_t* HWY_RESTRICT words, uint64_t blocks) {
  uint64_t i = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  if (start.low + blocks >= start.low) i = EncryptVectors(start, words, blocks);
#endif
  for (; i < blocks; ++i) {
    const uint64_t low = start.low + i;
    Encrypt(start.key, low, start.high + (low < start.low ? 1 : 0), words + 4 * i);
  }
}

}  // namespace capstan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace capstan::cpu {

HWY_EXPORT(FillBlocks);

namespace {

constexpr int64_t kTileWords = 1024;

// Fills `out` in tiles. make(place, tile, count) writes `count` numbers, rounded up to whole
// blocks, where `place` is the number of the tile's first block. They are then made `dtype`.
template <typename T, typename Make>
void FillTiles(DType dtype, void* out, int64_t count, int64_t cost, const Make& make) {
  constexpr int64_t kTile = kTileWords / kWords<T>;
  ParallelFor((count + kTile - 1) / kTile, kTile * cost, [&](int64_t begin, int64_t end) {
    T tile[kTile];
    for (int64_t i = begin; i < end; ++i) {
      const int64_t length = std::min(kTile, count - i * kTile);
      const int64_t blocks = (length * kWords<T> + 3) / 4;
      make(i * (kTileWords / 4), tile, blocks * 4 / kWords<T>);
      Convert(kDTypeOf<T>, tile, dtype, static_cast<char*>(out) + i * kTile * SizeOf(dtype),
              length);
    }
  });
}

// For distributions that take a fixed number of words: shape(words, tile, count).
template <typename T, typename Shaper>
void FillShaped(const Philox& stream, DType dtype, void* out, int64_t count, int64_t cost,
                const Shaper& shape) {
  FillTiles<T>(dtype, out, count, cost, [&](int64_t place, T* tile, int64_t length) {
    uint32_t words[kTileWords];
    FillWords(stream.Skipped(place), words, length * kWords<T> / 4);
    shape(words, tile, length);
  });
}

template <typename T>
void Normal(const Philox& stream, DType dtype, void* out, int64_t count) {
  FillShaped<T>(stream, dtype, out, count, 30, [](const uint32_t* words, T* tile, int64_t length) {
    for (int64_t i = 0; i < length; i += 2) {
      std::ranges::copy(NormalPair<T>(words + i * kWords<T>), tile + i);
    }
  });
}

// Each block's worth of numbers draws from a stretch of the stream that is its own.
template <typename T>
void TruncatedNormal(const Philox& stream, DType dtype, void* out, int64_t count) {
  constexpr int kGroup = 4 / kWords<T>;
  constexpr uint64_t kStretch = uint64_t{64} * kGroup;
  FillTiles<T>(dtype, out, count, 60, [&](int64_t place, T* tile, int64_t length) {
    for (int64_t group = 0; group < length / kGroup; ++group) {
      Philox next = stream.Skipped((place + group) * kStretch);
      for (int kept = 0; kept < kGroup; next = next.Skipped(1)) {
        const std::array<uint32_t, 4> words = next.Block();
        for (int word = 0; word < 4 && kept < kGroup; word += 2 * kWords<T>) {
          for (const T number : NormalPair<T>(&words[word])) {
            if (std::abs(number) < 2 && kept < kGroup) tile[group * kGroup + kept++] = number;
          }
        }
      }
    }
  });
}

template <typename T>
void Integers(const Philox& stream, T low, T range, void* out, int64_t count) {
  FillShaped<T>(stream, kDTypeOf<T>, out, count, 8, [&](const uint32_t* words, T* tile, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
      T bits = words[i * kWords<T>];
      if constexpr (kWords<T> == 2) bits |= T{words[2 * i + 1]} << 32;
      tile[i] = low + (range == 0 ? bits : bits % range);
    }
  });
}

}  // namespace

std::array<uint32_t, 4> Philox::Block() const {
  std::array<uint32_t, 4> words;
  HWY_STATIC_DISPATCH(Encrypt)(key, low, high, words.data());
  return words;
}

void FillWords(const Philox& stream, uint32_t* words, uint64_t blocks) {
  HWY_DYNAMIC_DISPATCH(FillBlocks)(stream, words, blocks);
}

Philox ScrambleSeeds(uint64_t first, uint64_t second) {
  const std::array<uint32_t, 4> words = Philox{0x02461E293EC8F720, first, second}.Block();
  return {uint64_t{words[1]} << 32 | words[0], 0, uint64_t{words[3]} << 32 | words[2]};
}

void FillUniform(const Philox& stream, DType dtype, void* out, int64_t count) {
  if (dtype == DType::kFloat64) {
    FillShaped<double>(stream, dtype, out, count, 6,
                       [](const uint32_t* words, double* tile, int64_t n) {
                         for (int64_t i = 0; i < n; ++i) tile[i] = Unit<double>(words + 2 * i);
                       });
    return;
  }
  // Rounding a finer fraction to a narrow type could give 1.
  const int bits = dtype == DType::kFloat32 ? 23 : (dtype == DType::kFloat16 ? 10 : 7);
  FillShaped<float>(stream, dtype, out, count, 3,
                    [&](const uint32_t* words, float* tile, int64_t n) {
                      for (int64_t i = 0; i < n; ++i) tile[i] = UnitFloat(words[i], bits);
                    });
}

void FillNormal(const Philox& stream, DType dtype, void* out, int64_t count) {
  (dtype == DType::kFloat64 ? Normal<double> : Normal<float>)(stream, dtype, out, count);
}

void FillTruncatedNormal(const Philox& stream, DType dtype, void* out, int64_t count) {
  (dtype == DType::kFloat64 ? TruncatedNormal<double> : TruncatedNormal<float>)(stream, dtype, out,
                                                                                count);
}

void FillIntegers(const Philox& stream, DType dtype, int64_t low, uint64_t range, void* out,
                  int64_t count) {
  if (SizeOf(dtype) == sizeof(uint64_t)) {
    Integers<uint64_t>(stream, low, range, out, count);
  } else {
    Integers(stream, static_cast<uint32_t>(low), static_cast<uint32_t>(range), out, count);
  }
}

}  // namespace capstan::cpu
#endif
