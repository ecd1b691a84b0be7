#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

namespace capstan {

// Size classes: multiples of 64 up to 512 bytes, then eight steps to each doubling.
constexpr size_t ClassOf(size_t bytes) {
  const size_t last = std::max<size_t>(bytes, 1) - 1;
  if (last < 512) [[likely]] {
    return last / 64;
  }
  const size_t shift = std::bit_width(last) - 4;
  return (shift - 6) * 8 + (last >> shift);
}
constexpr size_t BytesOf(size_t size_class) {
  return size_class < 8 ? (size_class + 1) * 64 : (size_class % 8 + 9) << (size_class / 8 + 5);
}
static_assert(BytesOf(ClassOf(513)) == 576 && BytesOf(ClassOf(1024)) == 1024);

// Idle blocks of each class up to kLargest, chained through their first word.
template <size_t kLargest>
class FreeLists {
 public:
  size_t bytes() const { return bytes_; }

  void* Pop(size_t size_class) {
    void* block = heads_[size_class];
    if (block != nullptr) {
      heads_[size_class] = *static_cast<void**>(block);
      bytes_ -= BytesOf(size_class);
    }
    return block;
  }
  void Push(void* block, size_t size_class) {
    *static_cast<void**>(block) = heads_[size_class];
    heads_[size_class] = block;
    bytes_ += BytesOf(size_class);
  }
  // Calls take(block, size_class) on the largest blocks until at most `kept` bytes are left.
  template <typename Take>
  void Drain(const Take& take, size_t kept = 0) {
    for (size_t size_class = heads_.size(); size_class-- > 0;) {
      while (bytes_ > kept && heads_[size_class] != nullptr) take(Pop(size_class), size_class);
    }
  }

 private:
  std::array<void*, ClassOf(kLargest) + 1> heads_ = {};
  size_t bytes_ = 0;
};

}  // namespace capstan
