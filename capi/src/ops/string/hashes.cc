#include "ops/string/hashes.h"

#include <farmhash.h>

#include <bit>

namespace capstan {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMurmurFactor = 0xc6a4a7935bd1e995;

uint64_t ShiftMix(uint64_t value) { return value ^ (value >> 47); }

uint64_t Scrambled(uint64_t word) { return ShiftMix(word * kMurmurFactor) * kMurmurFactor; }

// Removes eight bytes, or all that are left.
uint64_t TakeWord(std::string_view& bytes) {
  uint64_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof word));
  return word;
}

struct SipState {
  void Rounds(int count) {
    for (int i = 0; i < count; ++i) {
      v0 += v1;
      v2 += v3;
      v1 = std::rotl(v1, 13) ^ v0;
      v3 = std::rotl(v3, 16) ^ v2;
      v0 = std::rotl(v0, 32) + v3;
      v2 += v1;
      v1 = std::rotl(v1, 17) ^ v2;
      v3 = std::rotl(v3, 21) ^ v0;
      v2 = std::rotl(v2, 32);
    }
  }

  void Absorb(uint64_t word) {
    v3 ^= word;
    Rounds(2);
    v0 ^= word;
  }

  uint64_t v0, v1, v2, v3;
};

}  // namespace

uint64_t Fingerprint64(std::string_view bytes) {
  return NAMESPACE_FOR_HASH_FUNCTIONS::Fingerprint64(bytes.data(), bytes.size());
}

uint64_t FingerprintCat64(uint64_t first, uint64_t second) {
  return ShiftMix(ShiftMix((first ^ kMurmurFactor ^ Scrambled(second)) * kMurmurFactor) *
                  kMurmurFactor);
}

uint64_t StrongKeyedHash(uint64_t key0, uint64_t key1, std::string_view bytes) {
  SipState state = {key0 ^ 0x736f6d6570736575, key1 ^ 0x646f72616e646f6d, key0 ^ 0x6c7967656e657261,
                    key1 ^ 0x7465646279746573};
  const uint64_t length = bytes.size();
  while (bytes.size() >= 8) state.Absorb(TakeWord(bytes));
  state.Absorb(TakeWord(bytes) | length << 56);
  state.v2 ^= 0xff;
  state.Rounds(4);
  return state.v0 ^ state.v1 ^ state.v2 ^ state.v3;
}

uint64_t MurmurHash64(std::string_view bytes, uint64_t seed) {
  uint64_t hash = seed ^ (bytes.size() * kMurmurFactor);
  while (bytes.size() >= 8) hash = (hash ^ Scrambled(TakeWord(bytes))) * kMurmurFactor;
  if (!bytes.empty()) hash = (hash ^ TakeWord(bytes)) * kMurmurFactor;
  return ShiftMix(ShiftMix(hash) * kMurmurFactor);
}

}  // namespace capstan
