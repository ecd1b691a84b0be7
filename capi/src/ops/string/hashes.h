#pragma once

#include <cstdint>
#include <string_view>

// TensorFlow's hashes, bit for bit and on every machine: trained weights are indexed by them.

namespace capstan {

// FarmHash's.
uint64_t Fingerprint64(std::string_view bytes);
// One fingerprint for two, in order.
uint64_t FingerprintCat64(uint64_t first, uint64_t second);
// SipHash-2-4 under a key of two words.
uint64_t StrongKeyedHash(uint64_t key0, uint64_t key1, std::string_view bytes);
// MurmurHash64A, which TensorFlow calls Hash64.
uint64_t MurmurHash64(std::string_view bytes, uint64_t seed = 0xDECAFCAFFE);

}  // namespace capstan
