#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/conv/filter_view.h"
#include "cpu/gemm/matmul_tiles.h"

namespace capstan::cpu {

// Some rows of some of a filter's panels, which are numbered through all the groups.
struct FilterBlock {
  int64_t first_row;
  int64_t rows;
  int64_t first_panel;
  int64_t panels;
};

// The columns that a block has of one group.
struct GroupColumns {
  int64_t group;
  int64_t first;  // Counted through all the groups.
  int64_t count;
  int64_t panel;  // The first, counted from the block's.
};

// A float32 filter as a matrix for each group, with a row for each channel of each place and a
// column for each channel that they make. It is cut into blocks that stay in the second-level
// cache: slices of rows by strips of panels.
class FilterBlocks {
 public:
  explicit FilterBlocks(const Convolution& convolution);

  int64_t tap_channels() const { return tap_channels_; }
  int64_t columns() const { return columns_; }
  int64_t panel_width() const { return panel_width_; }
  int64_t panels() const { return groups_ * group_panels_; }
  int64_t slices() const { return slices_; }
  int64_t slice_rows() const { return slice_rows_; }
  int64_t FewestStrips() const;
  const TileKernels<float>& kernels() const { return kernels_; }

  FilterBlock Block(int64_t slice, int64_t strip, int64_t strips) const;
  bool IsLastSlice(const FilterBlock& block) const { return block.first_row + block.rows == rows_; }

  template <typename Visit>
  void ForEachGroup(const FilterBlock& block, const Visit& visit) const {
    int64_t group = block.first_panel / group_panels_;
    int64_t skipped = block.first_panel % group_panels_;
    for (int64_t done = 0; done < block.panels; ++group, skipped = 0) {
      const int64_t panels = std::min(group_panels_ - skipped, block.panels - done);
      const int64_t first = skipped * panel_width_;
      visit(GroupColumns{group, group * columns_ + first,
                         std::min(panels * panel_width_, columns_ - first), done});
      done += panels;
    }
  }

  // Copies a block to panels that lie PanelStride() apart. They depend on no image.
  void Pack(const FilterBlock& block, float* to) const;
  int64_t PanelStride() const { return (slice_rows_ | 1) * panel_width_; }

 private:
  TileKernels<float> kernels_;
  FilterView<float> filter_;
  int64_t groups_;
  int64_t tap_channels_;
  int64_t rows_;
  int64_t columns_;
  int64_t panel_width_;
  int64_t group_panels_;
  int64_t slices_;
  int64_t slice_rows_;
};

}  // namespace capstan::cpu
