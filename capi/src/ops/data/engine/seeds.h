#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/tensor.h"
#include "cpu/random/random.h"

namespace capstan::data {

// The stream that two seeds name. If both are 0, it comes from the process's random numbers.
cpu::Philox StreamOfSeeds(int64_t seed, int64_t seed2);

// A stream's 32-bit words, one by one.
class RandomWords {
 public:
  explicit RandomWords(const cpu::Philox& stream) : stream_(stream) {}

  uint32_t Next() {
    if (drawn_ % 4 == 0) block_ = stream_.Skipped(drawn_ / 4).Block();
    return block_[drawn_++ % 4];
  }

 private:
  cpu::Philox stream_;
  std::array<uint32_t, 4> block_ = {};
  uint64_t drawn_ = 0;
};

// Gives each pass over a dataset its random numbers, as TensorFlow does. They depend only on the
// stream and the epoch, so a checkpoint that keeps those two can repeat any pass.
class SeedGenerator final : public HandleTarget {
 public:
  // Unless it `varies`, every pass gets the same numbers.
  SeedGenerator(const cpu::Philox& stream, bool varies) : stream_(stream), varies_(varies) {}

  RandomWords NextPass();

  const cpu::Philox& stream() const { return stream_; }
  // How many passes have begun.
  uint64_t epoch() const { return epoch_; }
  void set_epoch(uint64_t epoch) { epoch_ = epoch; }

  Ref<const HandleData> Describe() const override { return nullptr; }

 private:
  const cpu::Philox stream_;
  const bool varies_;
  std::atomic<uint64_t> epoch_ = 0;
};

}  // namespace capstan::data
