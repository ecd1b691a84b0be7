// Where an index goes in a random permutation that is never stored.

#include <algorithm>
#include <cmath>
#include <vector>

#include "ops/op_family.h"

namespace capstan {
namespace {

constexpr int64_t kMostRounds = 1000;

// The Simon cipher, on blocks of two words of any width.
class Simon {
 public:
  Simon(const int64_t* key, int width, int64_t rounds)
      : width_(width), mask_((uint64_t{1} << width) - 1) {
    for (int i = 0; i < 3; ++i) keys_.push_back(static_cast<uint64_t>(key[i]) & mask_);
    for (uint64_t bits = 0x7369F885192C0EF5 & mask_; std::ssize(keys_) < rounds; bits >>= 1) {
      const uint64_t last = keys_.back();
      keys_.push_back((0xFFFFFFFC & mask_) ^ (bits & 1) ^ keys_[keys_.size() - 3] ^
                      Rotated(last, width - 3) ^ Rotated(last, width - 4));
    }
  }

  uint64_t Encrypt(uint64_t block) const {
    uint64_t high = block >> width_;
    uint64_t low = block & mask_;
    for (size_t round = 0; round < keys_.size(); round += 2) {
      high ^= Mixed(low) ^ keys_[round];
      low ^= Mixed(high) ^ keys_[round + 1];
    }
    return high << width_ | low;
  }

 private:
  uint64_t Rotated(uint64_t word, int by) const {
    return (word << by | word >> (width_ - by)) & mask_;
  }
  uint64_t Mixed(uint64_t word) const {
    return (Rotated(word, 1) & Rotated(word, 8)) ^ Rotated(word, 2);
  }

  const int width_;
  const uint64_t mask_;
  std::vector<uint64_t> keys_;
};

// It encrypts until the result is in range.
uint64_t ShuffledIndex(uint64_t index, const int64_t* seed, uint64_t last, int64_t rounds) {
  const auto bits =
      static_cast<int>(std::ceil(std::log2(std::max(static_cast<double>(last), 1.0))));
  const int width = std::max((bits + 1) / 2, 8);
  // A last index that is a power of 4 does not fit TensorFlow's block, and there lands where 0
  // does.
  if (index >> width >> width != 0) return index;
  const Simon cipher(seed, width, rounds);
  do {
    index = cipher.Encrypt(index);
  } while (index > last);
  return index;
}

// Each input holds one item, or a vector of them. A seed is an item of three elements.
void IndexShuffleShape(ShapeContext& c) {
  const int64_t rounds = c.attr<int64_t>("rounds");
  Check(rounds >= 4 && rounds <= kMostRounds && rounds % 2 == 0,
        "rounds must be even, and from 4 to {}, got {}", kMostRounds, rounds);
  c.WithRankAtMost(1, 2);
  Check(DimsAgree(c.WithRankAtLeast(1, 1)[-1], 3), "each seed must have 3 elements, got {}",
        c.input(1));
  Shape shape;
  bool has_rank = true;
  for (const Shape& items :
       {c.WithRankAtMost(0, 1), c.shape(1).Slice(0, -1), c.WithRankAtMost(2, 1)}) {
    has_rank &= items.has_rank();
    if (items.rank() != 1) continue;
    Check(shape.IsScalar() || DimsAgree(shape[0], items[0]),
          "lengths differ: index is {}, seed is {}, max_index is {}", c.input(0), c.input(1),
          c.input(2));
    if (shape.IsScalar() || items[0] >= 0) shape = items;
  }
  if (has_rank || !shape.IsScalar()) c.SetShape(0, shape);
}

void IndexShuffle(KernelContext& c) {
  const bool is_signed = kSigned.Contains(c.output_dtype(0));
  const Tensor indices = Converted(c.input(0), DType::kUInt64);
  const Tensor seeds = Converted(c.input(1), DType::kInt64);
  const Tensor lasts = Converted(c.input(2), DType::kUInt64);
  const Tensor out = Tensor::Allocate(DType::kUInt64, c.output_shape(0));
  const int64_t rounds = c.attr<int64_t>("rounds");
  cpu::ParallelFor(out.size(), 1000, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const uint64_t index = indices.data<uint64_t>()[i * indices.rank()];
      const uint64_t last = lasts.data<uint64_t>()[i * lasts.rank()];
      Check(!is_signed || (index | last) >> 63 == 0,
            "index and max_index must not be negative, got {} and {}", static_cast<int64_t>(index),
            static_cast<int64_t>(last));
      Check(index <= last, "index is {}, but max_index is {}", index, last);
      out.data<uint64_t>()[i] =
          ShuffledIndex(index, seeds.data<int64_t>() + 3 * i * (seeds.rank() - 1), last, rounds);
    }
  });
  c.SetOutput(0, Converted(out, c.output_dtype(0)));
}

}  // namespace

CAPSTAN_OP_FAMILY(IndexShuffle) {
  ops.Add(
         "RandomIndexShuffle(index: dtype, seed: Tseed, max_index: dtype) -> (output: dtype)"
         " [rounds: int = 4, dtype: index|uint32|uint64, Tseed: index|uint32|uint64]")
      .Shape(IndexShuffleShape)
      .Kernel(IndexShuffle)
      .NotDifferentiable();
}

}  // namespace capstan
