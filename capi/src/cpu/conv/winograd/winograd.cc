// Winograd's F(2x2, 3x3) and F(4x4, 3x3): for each pair of channels a tile takes 16 products and
// not 36, or 36 and not 144.

#include <algorithm>

#include "cpu/conv/convolution.h"
#include "cpu/conv/winograd/tiled_pass.h"

namespace capstan::cpu {
namespace {

bool FitsWinograd(const Convolution& c) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return kFloating.Contains(c.dtype) && c.groups == 1 && c.window.IsFlat() &&
         is_plain(c.window.axes[1]) && is_plain(c.window.axes[2]) &&
         std::min(c.group_inputs, c.group_outputs) >= winograd::kBlockChannels;
}

// The direct way skips the padding, and copies the filter.
double DirectTime(const Convolution& c) {
  constexpr double kCopyTime = 4;
  const auto taps = [](const WindowAxis& axis) {
    int64_t count = 0;
    for (int64_t shift = -axis.before; shift < 3 - axis.before; ++shift) {
      count += std::max<int64_t>(
          std::min(axis.output + shift, axis.input) - std::max<int64_t>(shift, 0), 0);
    }
    return static_cast<double>(count);
  };
  return (static_cast<double>(c.window.batch) * taps(c.window.axes[1]) * taps(c.window.axes[2]) +
          kCopyTime * winograd::kFilterPlaces) *
         static_cast<double>(c.group_inputs * c.group_outputs);
}

double WinogradTime(const Convolution& c, int64_t side) {
  const int64_t tiles = winograd::TilingOf(c, side).size();
  const int64_t chunks = CeilDivide(tiles, winograd::kMappedChunk);
  return static_cast<double>(chunks) * winograd::TimeOfChunk(side, CeilDivide(tiles, chunks),
                                                             c.group_inputs, c.group_outputs, true);
}

}  // namespace

int64_t WinogradSideFor(const Convolution& c) {
  if (!FitsWinograd(c)) return 0;
  const int64_t side =
      c.dtype == DType::kFloat32 && WinogradTime(c, 4) < WinogradTime(c, 2) ? 4 : 2;
  return WinogradTime(c, side) < DirectTime(c) ? side : 0;
}

bool ConvolveByWinograd(const Convolution& c, int64_t side) {
  return c.pass == ConvolutionPass::kFilterGradient ? winograd::ComputeFilter(c, side)
                                                    : winograd::ComputeImage(c, side);
}

}  // namespace capstan::cpu
