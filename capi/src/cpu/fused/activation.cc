#include "cpu/fused/activation.h"

#include <algorithm>
#include <cstring>

#include "core/allocator.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kChunkBytes = 2048;
// Rows up to this long are put together, since each call of a loop has a cost.
constexpr int64_t kShortRowBytes = 256;

}  // namespace

void Activation::ApplyToChunk(void* chunk, int64_t count) const {
  alignas(kAlignment) char between[kMostStages][kChunkBytes];
  for (size_t s = 0; s < stages_.size(); ++s) {
    const void* in[kMaxLoopInputs] = {};
    uint32_t repeated = 0;
    for (size_t k = 0; k < stages_[s].operands.size(); ++k) {
      const Operand& operand = stages_[s].operands[k];
      if (operand.constant) {
        in[k] = operand.constant.raw();
        repeated |= 1U << k;
      } else {
        in[k] = operand.value == 0 ? chunk : between[operand.value - 1];
      }
    }
    stages_[s].loop(in, repeated, s + 1 == stages_.size() ? chunk : between[s], count);
  }
}

void Activation::Apply(void* piece, int64_t rows, int64_t columns, int64_t stride) const {
  if (columns == stride) columns *= std::exchange(rows, 1);
  const auto row = [&](int64_t i) {
    return static_cast<char*>(piece) + i * stride * element_bytes_;
  };
  const int64_t row_bytes = columns * element_bytes_;
  if (rows == 1 || row_bytes > kShortRowBytes) {
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t at = 0; at < row_bytes; at += kChunkBytes) {
        ApplyToChunk(row(i) + at, std::min(kChunkBytes, row_bytes - at) / element_bytes_);
      }
    }
    return;
  }
  alignas(kAlignment) char joined[kChunkBytes];
  for (int64_t first = 0; first < rows && row_bytes > 0;) {
    const int64_t count = std::min(kChunkBytes / row_bytes, rows - first);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(joined + i * row_bytes, row(first + i), row_bytes);
    }
    ApplyToChunk(joined, count * columns);
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(row(first + i), joined + i * row_bytes, row_bytes);
    }
    first += count;
  }
}

}  // namespace capstan::cpu
