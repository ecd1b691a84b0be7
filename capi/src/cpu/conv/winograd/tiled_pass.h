#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "cpu/conv/convolution.h"
#include "cpu/conv/filter_view.h"
#include "cpu/conv/winograd/tiling.h"

namespace capstan::cpu::winograd {

// The output or the input's gradient, and the filter's gradient. False if a result is not finite.
bool ComputeImage(const Convolution& convolution, int64_t side);
bool ComputeFilter(const Convolution& convolution, int64_t side);

// A filter's block is mapped anew for each chunk of up to this many tiles.
inline constexpr int64_t kMappedChunk = 32;

inline Tiling TilingOf(const Convolution& c, int64_t side) {
  const auto tiles = [&](const WindowAxis& axis) {
    return CeilDivide(c.pass == ConvolutionPass::kInputGradient ? axis.input : axis.output, side);
  };
  return {side, c.window.batch, tiles(c.window.axes[1]), tiles(c.window.axes[2])};
}

// The time for a chunk of tiles between so many channels, in multiply-adds.
inline double TimeOfChunk(int64_t side, int64_t tiles, int64_t rows, int64_t columns,
                          bool maps_filter) {
  // For each element of a plane.
  constexpr int64_t kFilterMapTime = 5;
  constexpr int64_t kPixelMapTime = 8;
  const int64_t products = rows * columns * (tiles + (maps_filter ? kFilterMapTime : 0));
  return static_cast<double>((side + 2) * (side + 2)) *
         static_cast<double>(products + kPixelMapTime * tiles * (rows + columns));
}

// What the passes have in common. Tiles cover `result`, and overlapping squares cover `image`. The
// filter has a row for each channel of the image, and its columns come in panels.
template <typename T>
class TiledPass {
 protected:
  using Margin = typename TiledImages<T>::Margin;
  using Lines = std::vector<const T*>;

  TiledPass(const Convolution& c, int64_t side)
      : c_(c),
        tiling_(TilingOf(c, side)),
        image_(Images(true)),
        result_(Images(false)),
        filter_(FilterView<T>::Of(c)) {
    GetPlaneKernels(side, kernels_);
    panel_width_ = 2 * kernels_.lanes;
    panels_ = CeilDivide(result_.channels(), panel_width_);
  }

  int64_t ColumnsOf(int64_t panel) const {
    return std::min(panel_width_, result_.channels() - panel * panel_width_);
  }
  int64_t WidthOf(int64_t panel) const {
    return ColumnsOf(panel) > kernels_.lanes ? panel_width_ : kernels_.lanes;
  }

  int64_t CyclesOf(int64_t tiles, int64_t panels, bool maps_filter) const {
    const double time =
        TimeOfChunk(tiling_.side, tiles, image_.channels(), panels * panel_width_, maps_filter);
    return static_cast<int64_t>(time) / panel_width_;
  }

  // The cache lines of the start of a filter, at every place.
  static void ListLines(const FilterView<T>& filter, int64_t rows, int64_t columns, Lines& lines) {
    constexpr int64_t kLine = kCacheLineBytes / sizeof(T);
    const auto list = [&](const T* first, int64_t count, int64_t stride, int64_t length) {
      size_t next = lines.size();
      lines.resize(next + count * CeilDivide(length, kLine));
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t j = 0; j < length; j += kLine) lines[next++] = first + i * stride + j;
      }
    };
    if (filter.place_stride == 1) {
      return list(filter.data, columns, filter.column_stride, rows * kFilterPlaces);
    }
    if (filter.row_stride == kFilterPlaces * filter.place_stride) {
      return list(filter.data, 1, 0, rows * filter.row_stride);
    }
    for (const T* const first : PlacesOf(filter)) {
      if (filter.column_stride == 1) list(first, rows, filter.row_stride, columns);
      if (filter.row_stride == 1) list(first, columns, filter.column_stride, rows);
    }
  }

  static std::array<T*, kFilterPlaces> PlacesOf(const FilterView<T>& filter) {
    std::array<T*, kFilterPlaces> places;
    for (int i = 0; i < kFilterPlaces; ++i) {
      places[i] = const_cast<T*>(filter.data) + i * filter.place_stride;
    }
    return places;
  }

  const Convolution& c_;
  Tiling tiling_;
  TiledImages<T> image_;
  TiledImages<T> result_;
  FilterView<T> filter_;
  PlaneKernels<T> kernels_;
  int64_t panel_width_;
  int64_t panels_;
  mutable std::atomic<bool> is_finite_ = true;

 private:
  // The input's gradient is a convolution of the output's, by the filter turned round.
  TiledImages<T> Images(bool is_image) const {
    const WindowAxis& rows = c_.window.axes[1];
    const WindowAxis& columns = c_.window.axes[2];
    const bool is_backwards = c_.pass == ConvolutionPass::kInputGradient;
    const bool is_input = is_image != is_backwards;
    const auto padding = [&](const WindowAxis& axis) {
      return !is_image ? 0 : is_backwards ? 2 - axis.before : axis.before;
    };
    return {tiling_,
            is_input ? c_.input : c_.output,
            {is_input ? rows.input : rows.output, is_input ? columns.input : columns.output,
             is_input ? c_.group_inputs : c_.group_outputs, tiling_.side + (is_image ? 2 : 0),
             padding(rows), padding(columns)}};
  }
};

}  // namespace capstan::cpu::winograd
