#include "cpu/conv/window.h"

#include <algorithm>

#include "core/allocator.h"

namespace capstan::cpu {
namespace {

// The places [first, last) of one window that lie over the input. Place 0 is at `origin`.
struct Overlap {
  int64_t origin;
  int64_t first;
  int64_t last;
};

Overlap OverlapAt(const WindowAxis& axis, int64_t output) {
  const int64_t origin = output * axis.stride - axis.before;
  const auto places_before = [&](int64_t position) {
    const int64_t distance = position - origin;
    if (distance <= 0) return int64_t{0};
    return std::min(axis.size, axis.dilation == 1 ? distance : (distance - 1) / axis.dilation + 1);
  };
  return {origin, places_before(0), places_before(axis.input)};
}

}  // namespace

int64_t Window::MaxTaps() const {
  int64_t taps = 1;
  for (const WindowAxis& axis : axes) taps *= std::min(axis.size, axis.input);
  return taps;
}

void VisitRuns(const Window& window, int64_t begin, int64_t end, const void* visit, RunFn call) {
  if (begin >= end) return;
  const auto& [depth, height, width] = window.axes;
  const Scratch<Tap> taps(window.MaxTaps() + 1);
  const int64_t reach = (width.size - 1) * width.dilation + 1;
  const int64_t last_whole = (width.input + width.before - reach) / width.stride;

  int64_t x = begin % width.output;
  int64_t y = begin / width.output % height.output;
  int64_t z = begin / (width.output * height.output) % depth.output;
  int64_t image = begin / window.OutputsPerImage();
  while (begin < end) {
    const Overlap planes = OverlapAt(depth, z);
    const Overlap rows = OverlapAt(height, y);
    const Overlap columns = OverlapAt(width, x);
    size_t num_taps = 0;
    for (int64_t i = planes.first; i < planes.last; ++i) {
      const int64_t plane = image * depth.input + planes.origin + i * depth.dilation;
      for (int64_t j = rows.first; j < rows.last; ++j) {
        const int64_t row = plane * height.input + rows.origin + j * height.dilation;
        // Unsigned, since a pooling window may be far larger than any filter. It needs no places.
        const uint64_t place = (static_cast<uint64_t>(i) * height.size + j) * width.size;
        for (int64_t k = columns.first; k < columns.last; ++k) {
          taps[num_taps++] = {row * width.input + columns.origin + k * width.dilation,
                              static_cast<int64_t>(place + k)};
        }
      }
    }
    const bool is_whole = columns.last - columns.first == width.size;
    const int64_t count =
        is_whole ? std::min({last_whole + 1 - x, width.output - x, end - begin}) : 1;
    call(visit, {begin, count, width.stride, {taps.data(), num_taps}});

    begin += count;
    x += count;
    if (x < width.output) continue;
    x = 0;
    if (++y < height.output) continue;
    y = 0;
    if (++z < depth.output) continue;
    z = 0;
    ++image;
  }
}

}  // namespace capstan::cpu
