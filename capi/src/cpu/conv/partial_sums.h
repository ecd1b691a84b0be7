#pragma once

#include <cstdint>

#include "core/allocator.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {

// A filter's gradient, summed apart for each of several parts of the pixels. The first part's sums
// are in the filter itself.
template <typename T>
class PartialSums {
 public:
  PartialSums(T* filter, int64_t size, int64_t parts)
      : filter_(filter), size_(size), parts_(parts), others_((parts - 1) * size + 1) {}

  T* operator[](int64_t part) const { return part == 0 ? filter_ : &others_[(part - 1) * size_]; }

  // Adds the other parts to the first, in order.
  void AddUp() const {
    ParallelFor(size_, (parts_ + 2) / 4, [&](int64_t begin, int64_t end) {
      for (int64_t part = 1; part < parts_; ++part) {
        const T* __restrict from = (*this)[part];
        T* __restrict to = filter_;
        for (int64_t i = begin; i < end; ++i) to[i] += from[i];
      }
    });
  }

 private:
  T* filter_;
  int64_t size_;
  int64_t parts_;
  Scratch<T> others_;
};

}  // namespace capstan::cpu
