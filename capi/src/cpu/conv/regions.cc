#include "cpu/conv/regions.h"

#include <numeric>
#include <utility>

namespace capstan::cpu {
namespace {

// The fewest steps that cover `distance`.
int64_t StepsOver(int64_t distance, int64_t step) {
  return distance <= 0 ? 0 : (distance - 1) / step + 1;
}

}  // namespace

OffsetList Lattice::List(int64_t begin, int64_t end, Offsets* to) const {
  const Offsets step = steps[3];
  Offsets* next = to;
  ForEachRun(begin, end, [&](Offsets offsets, int64_t count) {
    for (; count > 0; --count) {
      *next++ = offsets;
      offsets.image += step.image;
      offsets.other += step.other;
    }
  });
  return {to, next};
}

int64_t Lattice::CountBelow(int64_t limit) const {
  int64_t rest = limit - first.other;
  if (rest <= 0 || size() == 0) return 0;
  int64_t count = 0;
  for (int axis = 0; axis < 4; ++axis) {
    if (counts[axis] == 1) continue;
    const int64_t at = std::min(rest / steps[axis].other, counts[axis] - 1);
    count = count * counts[axis] + at;
    rest -= at * steps[axis].other;
  }
  return rest > 0 ? count + 1 : count;
}

Lattice Lattice::Merged() const {
  Lattice merged = {first, {1, 1, 1, 1}, {}};
  int into = 3;
  for (int axis = 3; axis >= 0; --axis) {
    if (counts[axis] == 1) continue;
    const int64_t count = merged.counts[into];
    const Offsets step = merged.steps[into];
    if (count == 1 || steps[axis].image != count * step.image ||
        steps[axis].other != count * step.other) {
      if (count != 1) --into;
      merged.steps[into] = steps[axis];
    }
    merged.counts[into] *= counts[axis];
  }
  return merged;
}

void Lattice::Skip(int axis, int64_t count) {
  first.image += count * steps[axis].image;
  first.other += count * steps[axis].other;
  counts[axis] -= count;
}

void Lattice::SwapAxes(int a, int b) {
  std::swap(counts[a], counts[b]);
  std::swap(steps[a], steps[b]);
}

// Cuts a line of positions, whose taps may lie beyond the image, wherever a tap enters or leaves.
void Regions::Axis::Divide(const Span& line) {
  for (int64_t at = 0; at < line.count;) {
    const int64_t origin = line.image + at * image_step;
    const int64_t first = std::min(line.places, StepsOver(-origin, tap_step));
    const int64_t last = std::min(line.places, StepsOver(image - origin, tap_step));
    int64_t count = line.count - at;
    if (first > 0) count = std::min(count, StepsOver(-origin - (first - 1) * tap_step, image_step));
    if (last > 0) {
      count = std::min(count, StepsOver(image - origin - (last - 1) * tap_step, image_step));
    }
    Span span = {line.result + at * result_step, count, 0, 0, last - first};
    if (span.places > 0) {
      span.image = origin + first * tap_step;
      span.place = line.place + first * place_step;
    }
    spans.push_back(span);
    at += count;
  }
}

Regions::Axis Regions::Forwards(const WindowAxis& window) {
  Axis axis = {.image = window.input,
               .result = window.output,
               .size = window.size,
               .image_step = window.stride,
               .tap_step = window.dilation};
  axis.Divide({0, window.output, -window.before, 0, window.size});
  return axis;
}

// Inputs that lie a stride apart meet the same places, so each such phase is a line.
Regions::Axis Regions::Backwards(const WindowAxis& window) {
  const int64_t common = std::gcd(window.stride, window.dilation);
  Axis axis = {.image = window.output,
               .result = window.input,
               .size = window.size,
               .result_step = window.stride,
               .place_step = window.stride / common,
               .tap_step = window.dilation / common};
  std::vector<Span> lines(std::min(window.stride, window.input));
  for (int64_t phase = 0; phase < std::ssize(lines); ++phase) {
    lines[phase] = {phase, StepsOver(window.input - phase, window.stride), 0, 0, 0};
  }
  for (int64_t place = 0; place < std::min(axis.place_step, window.size); ++place) {
    // The input that the first window has under this place.
    const int64_t under = (window.size - 1 - place) * window.dilation - window.before;
    int64_t phase = under % window.stride;
    if (phase < 0) phase += window.stride;
    if (phase >= window.input) continue;
    lines[phase].image = (phase - under) / window.stride;
    lines[phase].place = place;
    lines[phase].places = StepsOver(window.size - place, axis.place_step);
  }
  for (const Span& line : lines) axis.Divide(line);
  return axis;
}

Regions::Regions(const Window& window, bool backwards, const RegionLayout& layout)
    : batch_(window.batch), layout_(layout) {
  std::ranges::transform(window.axes, axes_.begin(), backwards ? Backwards : Forwards);
}

Region Regions::operator[](int64_t index) const {
  Region region = {};
  auto& [pixels, taps] = region;
  // Elements from one position along the present axis to the next.
  int64_t image = layout_.image_pixel;
  int64_t result = layout_.result_pixel;
  int64_t filter = layout_.tap_channels * layout_.filter_row;
  for (int i = 2; i >= 0; --i) {
    const Axis& axis = axes_[i];
    const Span& span = axis.spans[index % std::ssize(axis.spans)];
    index /= std::ssize(axis.spans);
    pixels.first.image += span.image * image;
    pixels.first.other += span.result * result;
    pixels.counts[i + 1] = span.count;
    taps.first.other += span.place * filter;
    taps.counts[i] = span.places;
    // A step that is never taken may be too large to count in elements.
    if (span.count > 1) {
      pixels.steps[i + 1] = {span.places > 0 ? axis.image_step * image : 0,
                             axis.result_step * result};
    }
    if (span.places > 1) taps.steps[i] = {axis.tap_step * image, axis.place_step * filter};
    image *= axis.image;
    result *= axis.result;
    filter *= axis.size;
  }
  pixels.counts[0] = batch_;
  pixels.steps[0] = {image, result};
  taps.counts[3] = layout_.tap_channels;
  taps.steps[3] = {1, layout_.filter_row};
  return region;
}

}  // namespace capstan::cpu
