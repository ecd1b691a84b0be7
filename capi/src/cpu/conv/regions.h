#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "cpu/conv/window.h"
#include "cpu/gemm/offsets.h"

// A convolution and its input's gradient both make each pixel of a result from some taps: pixels of
// an image, each under one place of the filter. A region is the pixels that have the same places.
// Within one, every address is a pixel's offset plus a tap's, and no loop meets the padding.

namespace capstan::cpu {

// Offsets that are evenly spaced along each of four axes, in row-major order.
struct Lattice {
  Offsets first;
  std::array<int64_t, 4> counts;
  std::array<Offsets, 4> steps;

  int64_t size() const { return counts[0] * counts[1] * counts[2] * counts[3]; }

  // Calls visit(first, count) for runs along the last axis that cover those numbered [begin, end).
  template <typename Visit>
  void ForEachRun(int64_t begin, int64_t end, const Visit& visit) const {
    if (begin >= end) return;
    std::array<int64_t, 4> at = {};
    for (int64_t axis = 3, rest = begin; rest > 0; rest /= counts[axis--]) {
      at[axis] = rest % counts[axis];
    }
    while (begin < end) {
      Offsets offsets = first;
      for (int axis = 0; axis < 4; ++axis) {
        offsets.image += at[axis] * steps[axis].image;
        offsets.other += at[axis] * steps[axis].other;
      }
      const int64_t count = std::min(counts[3] - at[3], end - begin);
      visit(offsets, count);
      begin += count;
      at[3] = 0;
      for (int axis = 2; axis >= 0 && ++at[axis] == counts[axis]; --axis) at[axis] = 0;
    }
  }
  // Writes those numbered [begin, end) to `to`, and returns them.
  OffsetList List(int64_t begin, int64_t end, Offsets* to) const;
  // How many have `other` below `limit`. It must rise from each to the next.
  int64_t CountBelow(int64_t limit) const;

  // The same offsets in the same order, with runs as long as they can be.
  Lattice Merged() const;
  // Drops the first `count` positions along an axis.
  void Skip(int axis, int64_t count);
  void SwapAxes(int a, int b);
};

struct Region {
  Lattice pixels;  // Where the first tap is in the image, and where the pixel is in the result.
  Lattice taps;    // Each channel of each: how far it is from the first, and its row of the filter.
};

// In elements.
struct RegionLayout {
  int64_t image_pixel;
  int64_t result_pixel;
  int64_t tap_channels;  // Also the rows that one place has in the filter.
  int64_t filter_row;
};

class Regions {
 public:
  // The image is the window's input and the result its output, or the reverse if `backwards`.
  // Places then count from the filter's last, so that they still run the same way as the image.
  Regions(const Window& window, bool backwards, const RegionLayout& layout);

  int64_t size() const {
    return std::ssize(axes_[0].spans) * std::ssize(axes_[1].spans) * std::ssize(axes_[2].spans);
  }
  int64_t pixels() const { return batch_ * axes_[0].result * axes_[1].result * axes_[2].result; }
  Region operator[](int64_t index) const;
  // How many parts of about `part_pixels` there are. Each visits every region, so with many regions
  // the parts are larger.
  int64_t PartsOf(int64_t part_pixels) const {
    return (pixels() - 1) / std::max(part_pixels, 16 * size()) + 1;
  }

  // Calls visit(region, begin, end) for one of `parts` like shares of every region's pixels, cut at
  // multiples of `grain`. So a part lies in one stretch of the batch.
  template <typename Visit>
  void ForEachShare(int64_t part, int64_t parts, int64_t grain, const Visit& visit) const {
    for (int64_t i = 0; i < size(); ++i) {
      const Region region = (*this)[i];
      const int64_t count = region.pixels.size();
      const int64_t grains = (count + grain - 1) / grain;
      // Small regions go to the parts in turn.
      const auto cut = [&](int64_t at) {
        const int64_t spare = (grains % parts * at + i % parts) / parts;
        return std::min(count, (grains / parts * at + spare) * grain);
      };
      const int64_t begin = cut(part);
      const int64_t end = cut(part + 1);
      if (begin < end) visit(region, begin, end);
    }
  }

 private:
  // Positions along one axis of the result that have the same places.
  struct Span {
    int64_t result;
    int64_t count;
    int64_t image;  // Under the first place, for the first position.
    int64_t place;
    int64_t places;
  };

  struct Axis {
    int64_t image;
    int64_t result;
    int64_t size;
    // From one position of a span to the next, and from one of its places to the next.
    int64_t result_step = 1;
    int64_t image_step = 1;
    int64_t place_step = 1;
    int64_t tap_step = 1;
    std::vector<Span> spans = {};

    void Divide(const Span& line);
  };

  static Axis Forwards(const WindowAxis& window);
  static Axis Backwards(const WindowAxis& window);

  int64_t batch_;
  RegionLayout layout_;
  std::array<Axis, 3> axes_;
};

}  // namespace capstan::cpu
