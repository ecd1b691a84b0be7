#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace capstan::cpu {

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;  // Padding ahead of the input.
};

// A window that slides over a batch of channels-last volumes. Images have a first axis of 1.
// Pixels are numbered row-major, through the whole batch.
struct Window {
  int64_t batch = 1;
  std::array<WindowAxis, 3> axes;

  int64_t InputsPerImage() const { return axes[0].input * axes[1].input * axes[2].input; }
  int64_t OutputsPerImage() const { return axes[0].output * axes[1].output * axes[2].output; }
  int64_t Outputs() const { return batch * OutputsPerImage(); }
  // Whether the first axis does nothing, as for images.
  bool IsFlat() const {
    return axes[0].input == 1 && axes[0].output == 1 && axes[0].size == 1 && axes[0].before == 0;
  }
  // The most pixels of the input that one window covers.
  int64_t MaxTaps() const;
};

// A place in the window that lies over the input, and not over padding.
struct Tap {
  int64_t pixel;  // The input pixel under it, for the first window of a run.
  int64_t place;  // Row-major within the window.
};

// Consecutive output pixels whose windows have the same places over the input.
struct WindowRun {
  int64_t first;
  int64_t count;
  int64_t stride;             // Input pixels from one window to the next.
  std::span<const Tap> taps;  // In row-major order. Empty if the window covers only padding.
};

using RunFn = void (*)(const void* visit, const WindowRun& run);
void VisitRuns(const Window& window, int64_t begin, int64_t end, const void* visit, RunFn call);

// Calls visit(run) for runs that cover output pixels [begin, end), in order.
template <typename Visit>
void ForEachRun(const Window& window, int64_t begin, int64_t end, const Visit& visit) {
  VisitRuns(window, begin, end, &visit, [](const void* erased, const WindowRun& run) {
    (*static_cast<const Visit*>(erased))(run);
  });
}

}  // namespace capstan::cpu
