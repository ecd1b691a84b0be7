#include "cpu/conv/filter_blocks.h"

#include "core/shape.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kMaxSliceRows = 1152;
// Threads that share a gradient then write to separate stretches of it.
constexpr int64_t kMaxGradientRows = 288;
constexpr int64_t kFilterBlockSize = 56 << 10;

}  // namespace

FilterBlocks::FilterBlocks(const Convolution& c)
    : filter_(FilterView<float>::Of(c)),
      groups_(c.groups),
      tap_channels_(c.pass == ConvolutionPass::kInputGradient ? c.group_outputs : c.group_inputs),
      rows_(c.Places() * tap_channels_),
      columns_(c.pass == ConvolutionPass::kInputGradient ? c.group_inputs : c.group_outputs),
      slice_rows_(CeilDivide(
          rows_, CeilDivide(rows_, c.pass == ConvolutionPass::kFilterGradient ? kMaxGradientRows
                                                                              : kMaxSliceRows))) {
  GetTileKernels(kernels_);
  panel_width_ =
      kernels_.lanes * std::min(kernels_.max_vectors, CeilDivide(columns_, kernels_.lanes));
  group_panels_ = CeilDivide(columns_, panel_width_);
  slices_ = CeilDivide(rows_, slice_rows_);
}

int64_t FilterBlocks::FewestStrips() const {
  return CeilDivide(panels(), CeilDivide(kFilterBlockSize, PanelStride()));
}

FilterBlock FilterBlocks::Block(int64_t slice, int64_t strip, int64_t strips) const {
  const int64_t first_row = slice * slice_rows_;
  const int64_t first_panel = panels() * strip / strips;
  return {first_row, std::min(slice_rows_, rows_ - first_row), first_panel,
          panels() * (strip + 1) / strips - first_panel};
}

void FilterBlocks::Pack(const FilterBlock& block, float* to) const {
  // Otherwise each place is a matrix of its own.
  const bool is_one_matrix = filter_.place_stride == tap_channels_ * filter_.row_stride;
  ForEachGroup(block, [&](const GroupColumns& columns) {
    for (int64_t done = 0; done < block.rows;) {
      const int64_t place = (block.first_row + done) / tap_channels_;
      const int64_t channel = (block.first_row + done) % tap_channels_;
      const int64_t rows =
          std::min(block.rows - done, is_one_matrix ? rows_ : tap_channels_ - channel);
      filter_.From(columns.group, place, channel, columns.first - columns.group * columns_)
          .Pack(rows, columns.count, to + columns.panel * PanelStride() + done * panel_width_,
                panel_width_, PanelStride());
      done += rows;
    }
  });
}

}  // namespace capstan::cpu
