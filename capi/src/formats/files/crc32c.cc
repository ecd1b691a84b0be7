#include "formats/files/crc32c.h"

#include <hwy/targets.h>

#include <array>
#include <cstring>

// LevelDB does not export its own, and Debian has no small library for it.

namespace capstan {
namespace {

constexpr uint32_t kPolynomial = 0x82f63b78;

constexpr std::array<uint32_t, 256> kByteTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    uint32_t state = byte;
    for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ ((state & 1) * kPolynomial);
    table[byte] = state;
  }
  return table;
}();

#ifdef __x86_64__
#define CAPSTAN_CRC_TARGET [[gnu::target("sse4.2,crc32")]]
bool HasInstruction() {
  static const bool has = (hwy::SupportedTargets() & HWY_SSE4) != 0;
  return has;
}
CAPSTAN_CRC_TARGET uint64_t Step(uint64_t state, uint64_t word) {
  return __builtin_ia32_crc32di(state, word);
}
#elif defined(__ARM_FEATURE_CRC32)
#define CAPSTAN_CRC_TARGET
bool HasInstruction() { return true; }
uint64_t Step(uint64_t state, uint64_t word) {
  asm("crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(word));
  return state;
}
#endif

#ifdef CAPSTAN_CRC_TARGET
// Takes the whole words off the front of `bytes`.
CAPSTAN_CRC_TARGET uint32_t ConsumeWords(std::string_view& bytes, uint64_t state) {
  const size_t size = bytes.size() / sizeof(uint64_t) * sizeof(uint64_t);
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, sizeof(word));
    state = Step(state, word);
  }
  bytes.remove_prefix(size);
  return static_cast<uint32_t>(state);
}
#endif

}  // namespace

uint32_t Crc32c(std::string_view bytes, uint32_t crc) {
  uint32_t state = ~crc;
#ifdef CAPSTAN_CRC_TARGET
  if (HasInstruction()) state = ConsumeWords(bytes, state);
#endif
  for (const char byte : bytes) {
    state = kByteTable[static_cast<uint8_t>(state ^ static_cast<uint8_t>(byte))] ^ (state >> 8);
  }
  return ~state;
}

}  // namespace capstan
