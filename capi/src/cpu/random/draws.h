#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "cpu/random/random.h"

// From a stream's words to numbers.

namespace capstan::cpu {

// How many words of the stream one number takes.
template <typename T>
inline constexpr int kWords = sizeof(T) == sizeof(uint64_t) ? 2 : 1;

// The low `bits` of the word as a fraction, which a float with that many fraction bits holds.
inline float UnitFloat(uint32_t word, int bits = 23) {
  return std::bit_cast<float>(0x3F800000 | (word << (32 - bits)) >> 9) - 1;
}

template <typename T>
T Unit(const uint32_t* words) {
  if constexpr (kWords<T> == 1) {
    return UnitFloat(words[0]);
  } else {
    return std::bit_cast<double>(uint64_t{0x3FF00000 | (words[0] & 0xFFFFF)} << 32 | words[1]) - 1;
  }
}

// The Box-Muller transform.
template <typename T>
std::array<T, 2> NormalPair(const uint32_t* words) {
  const T radius = std::sqrt(-2 * std::log(std::max(Unit<T>(words), static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * Unit<T>(words + kWords<T>));
  return {std::sin(angle) * radius, std::cos(angle) * radius};
}

// Reads a stream in order.
class StreamReader {
 public:
  explicit StreamReader(const Philox& stream) : next_(stream) {}

  // The next whole block. It is apart from the words that the functions below have left over.
  std::array<uint32_t, 4> Block() {
    const std::array<uint32_t, 4> words = next_.Block();
    next_ = next_.Skipped(1);
    return words;
  }

  uint32_t Word() {
    if (used_ == 4) {
      words_ = Block();
      used_ = 0;
    }
    return words_[used_++];
  }
  double UnitDouble() {
    const uint32_t words[] = {Word(), Word()};
    return Unit<double>(words);
  }
  // Uniform in [0, limit), with no bias. `Bits` is uint32_t or uint64_t.
  template <typename Bits>
  Bits Below(Bits limit) {
    const Bits rejected = std::has_single_bit(limit) ? 0 : ~Bits{0} % limit + 1;
    while (true) {
      Bits bits = Word();
      if constexpr (sizeof(Bits) == 8) bits |= Bits{Word()} << 32;
      if (bits >= rejected) return bits % limit;
    }
  }

 private:
  Philox next_;
  std::array<uint32_t, 4> words_ = {};
  int used_ = 4;
};

}  // namespace capstan::cpu
