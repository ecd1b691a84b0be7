#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/conv/winograd/plane_kernels.h"
#include "cpu/gemm/lookahead.h"

namespace capstan::cpu::winograd {

// From one plane of `size` elements to the next. It is an odd number of cache lines, so that the
// planes use different cache sets.
template <typename T>
int64_t PlaneStride(int64_t size) {
  constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
  return (CeilDivide(size, kLine) | 1) * kLine;
}

template <typename T>
class ScratchPlanes {
 public:
  ScratchPlanes(int64_t planes, int64_t size)
      : stride_(PlaneStride<T>(size)), elements_(planes * stride_) {}

  Planes<T> operator*() const { return {elements_.data(), stride_}; }

 private:
  int64_t stride_;
  Scratch<T> elements_;
};

// The tiles that cover a batch of results, numbered row-major.
struct Tiling {
  int64_t size() const { return batch * rows * columns; }

  int64_t side;
  int64_t batch;
  int64_t rows;
  int64_t columns;
};

// Images of at least kBlockChannels channels, with a square for each tile.
template <typename T>
class TiledImages {
 public:
  // The first square starts `top` and `left` before the image. Squares overlap if they are longer
  // than the tiles.
  struct Frame {
    int64_t height;
    int64_t width;
    int64_t channels;
    int64_t square;
    int64_t top = 0;
    int64_t left = 0;
  };

  TiledImages(const Tiling& tiling, void* data, const Frame& frame)
      : tiling_(tiling),
        frame_(frame),
        data_(static_cast<T*>(data)),
        last_(data_ + (tiling.batch * frame.height * frame.width - 1) * frame.channels) {}

  int64_t channels() const { return frame_.channels; }
  int64_t blocks() const { return CeilDivide(frame_.channels, kBlockChannels); }

  // What one thread's squares have in place of pixels that are not there.
  class Margin {
   public:
    // If the images are read, they are read up to a whole block. The last pixel cannot be.
    Margin(const TiledImages& images, bool is_read)
        : length_(images.blocks() * kBlockChannels), elements_(2 * length_), last_(images.last_) {
      if (!is_read) return;
      std::fill_n(elements_.data(), 2 * length_, T{0});
      if (length_ == images.channels()) return;
      last_ = &elements_[length_];
      std::copy_n(images.last_, images.channels(), last_);
    }

   private:
    friend TiledImages;

    int64_t length_;
    Scratch<T> elements_;
    T* last_;
  };

  // Calls visit(squares, tiles before them) for runs that cover `count` tiles from `first`. The
  // squares have `channels` from `channel` on.
  template <typename Visit>
  void ForEachRun(int64_t first, int64_t count, int64_t channel, int64_t channels,
                  const Margin& margin, const Visit& visit) const {
    const Frame& f = frame_;
    const int64_t side = tiling_.side;
    std::array<T*, kLongestSquare * kLongestSquare> places;
    ForEachStretch(first, count, [&](int64_t image, int64_t row, int64_t column, int64_t end) {
      const int64_t top = row * side - f.top;
      // The last square that has no margin, if those above and below it have none.
      const bool is_inside = top >= 0 && top + f.square <= f.height;
      const int64_t spare = margin.last_ != last_ && top + f.square == f.height ? 1 : 0;
      const int64_t room = f.width - spare + f.left - f.square;
      const int64_t inner_end = is_inside && room >= 0 ? std::min(end, room / side + 1) : 0;
      while (column < end) {
        const int64_t left = column * side - f.left;
        const int64_t run = left >= 0 && column < inner_end ? inner_end - column : 1;
        const int64_t inside = std::clamp<int64_t>(-left, 0, f.square);
        const int64_t outside = std::min(f.width - left, f.square);
        std::fill_n(places.begin(), f.square * f.square, margin.elements_.data());
        for (int64_t i = std::max<int64_t>(-top, 0); i < std::min(f.height - top, f.square); ++i) {
          const int64_t pixel = (image * f.height + top + i) * f.width + left;
          for (int64_t j = inside; j < outside; ++j) {
            T* const at = data_ + (pixel + j) * f.channels;
            places[i * f.square + j] = (at == last_ ? margin.last_ : at) + channel;
          }
        }
        visit(Squares<T>{places.data(), run, side * f.channels, channels},
              (image * tiling_.rows + row) * tiling_.columns + column - first);
        column += run;
      }
    });
  }

  // For results: calls visit(first pixel, pixels) for each line of `count` tiles from `first`.
  template <typename Visit>
  void ForEachLine(int64_t first, int64_t count, const Visit& visit) const {
    const Frame& f = frame_;
    const int64_t side = tiling_.side;
    ForEachStretch(first, count, [&](int64_t image, int64_t row, int64_t column, int64_t end) {
      const int64_t pixels = std::min(end * side, f.width) - column * side;
      for (int64_t y = row * side; y < std::min((row + 1) * side, f.height); ++y) {
        visit(data_ + ((image * f.height + y) * f.width + column * side) * f.channels, pixels);
      }
    });
  }

  // Maps some blocks of `count` squares from `first` to planes of [blocks, count, kBlockChannels].
  void MapInputs(const PlaneKernels<T>& kernels, int64_t first, int64_t count, int64_t first_block,
                 int64_t end_block, const Margin& margin, Planes<T> to) const {
    ForEachRun(first, count, first_block * kBlockChannels,
               (end_block - first_block) * kBlockChannels, margin,
               [&](const Squares<T>& squares, int64_t done) {
                 kernels.from_input(squares, to + done * kBlockChannels, kBlockChannels,
                                    count * kBlockChannels);
               });
  }

 private:
  // Calls visit(image, row, first column, end column) for each row of tiles.
  template <typename Visit>
  void ForEachStretch(int64_t first, int64_t count, const Visit& visit) const {
    int64_t column = first % tiling_.columns;
    int64_t row = first / tiling_.columns % tiling_.rows;
    int64_t image = first / tiling_.columns / tiling_.rows;
    for (; count > 0; column = 0) {
      const int64_t end = std::min(tiling_.columns, column + count);
      visit(image, row, column, end);
      count -= end - column;
      if (++row < tiling_.rows) continue;
      row = 0;
      ++image;
    }
  }

  Tiling tiling_;
  Frame frame_;
  T* data_;
  T* last_;
};

}  // namespace capstan::cpu::winograd
