// Convolutions as indexed products, which read the image in place. For the output and the input's
// gradient a product's rows are pixels and its steps are taps. For the filter's they change roles.

#include <algorithm>
#include <array>
#include <bit>
#include <span>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/filter_blocks.h"
#include "cpu/conv/partial_sums.h"
#include "cpu/conv/regions.h"
#include "cpu/gemm/indexed_product.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// Each part of the pixels packs the filter anew, and lists each region's taps.
constexpr int64_t kPartPixels = 1024;
// Pixels that are listed and finished together. It is a multiple of every tile's height.
constexpr int64_t kListedPixels = 96;

// A filter's gradient is summed in parts whose number does not depend on the threads.
constexpr int64_t kSummedTasks = 16;
constexpr int64_t kMinSummedPixels = 384;
constexpr int64_t kMaxSummedSize = 1 << 20;
// Pixels that are summed in registers. The further apart they lie, the fewer of them the
// first-level cache can hold.
constexpr int64_t kStepSize = 2048;
constexpr int64_t kMinStepPixels = 32;
constexpr int64_t kMaxStepPixels = 128;
// Rows of the output's gradient that are no longer than this are read in place.
constexpr int64_t kLongestUnpackedRow = 64;

int64_t RoundUp(int64_t count, int64_t multiple) { return CeilDivide(count, multiple) * multiple; }

int64_t CostOfOne(const Convolution& c, int64_t tasks) {
  const double cycles =
      static_cast<double>(c.window.Outputs() + 4) * static_cast<double>(c.FilterSize()) / 8;
  return static_cast<int64_t>(std::min(cycles / static_cast<double>(tasks), 1e15));
}

// The output, or the input's gradient.
class DirectImage {
 public:
  explicit DirectImage(const Convolution& c)
      : c_(c),
        is_backwards_(c.pass == ConvolutionPass::kInputGradient),
        image_(static_cast<float*>(is_backwards_ ? c.output : c.input)),
        result_(static_cast<float*>(is_backwards_ ? c.input : c.output)),
        blocks_(c),
        channels_(c.groups * blocks_.columns()),
        regions_(c.window, is_backwards_,
                 {c.groups * blocks_.tap_channels(), channels_, blocks_.tap_channels(),
                  blocks_.panel_width()}),
        parts_(regions_.PartsOf(kPartPixels)),
        strips_(blocks_.FewestStrips()) {
    const int64_t threads = CostOfOne(c, 1) < kParallelThreshold ? 1 : ThreadsAvailable();
    if (parts_ * strips_ % threads == 0 || parts_ * strips_ >= 8 * threads) return;
    // More strips pack nothing twice, but each reads all of the image.
    const int64_t strips = RoundUp(strips_, threads);
    const bool is_even = blocks_.panels() % threads == 0 || blocks_.panels() >= 8 * threads;
    if (is_even && strips <= blocks_.panels() && regions_.pixels() < 4 * channels_) {
      strips_ = strips;
    } else {
      parts_ = RoundUp(parts_, threads);
    }
  }

  void Compute() const {
    const Ref<const PreparedFilter<float>> prepared = Prepared();
    ParallelFor(parts_ * strips_, CostOfOne(c_, parts_ * strips_), [&](int64_t begin, int64_t end) {
      const Scratch<float> packed(
          prepared ? 1 : CeilDivide(blocks_.panels(), strips_) * blocks_.PanelStride());
      const Scratch<StepRun> taps(blocks_.slice_rows());
      for (int64_t task = begin; task < end; ++task) {
        for (int64_t slice = 0; slice < blocks_.slices(); ++slice) {
          const FilterBlock block = blocks_.Block(slice, task % strips_, strips_);
          if (!prepared && (task == begin || strips_ * blocks_.slices() > 1)) {
            blocks_.Pack(block, packed.data());
          }
          const float* const panels =
              prepared ? prepared->data() + OffsetOf(slice, block) : packed.data();
          Multiply(task / strips_, block, panels, taps.data());
        }
      }
    });
  }

 private:
  // A prepared filter has all the panels of each slice in turn.
  int64_t OffsetOf(int64_t slice, const FilterBlock& block) const {
    return (slice * blocks_.panels() + block.first_panel) * blocks_.PanelStride();
  }

  Ref<const PreparedFilter<float>> Prepared() const {
    const int64_t panels = blocks_.panels();
    const int64_t size = blocks_.slices() * panels * blocks_.PanelStride();
    const auto pack = [&](float* to) {
      ParallelFor(blocks_.slices() * panels, blocks_.PanelStride(),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t i = begin; i < end; ++i) {
                      const FilterBlock block = blocks_.Block(i / panels, i % panels, panels);
                      blocks_.Pack(block, to + OffsetOf(i / panels, block));
                    }
                  });
    };
    return PreparedFilter<float>::IfReused(c_, "filter panels", {blocks_.panel_width()}, size,
                                           pack);
  }

  // `runs` has room for one for each row of the block.
  void Multiply(int64_t part, const FilterBlock& block, const float* packed, StepRun* runs) const {
    const int64_t width = blocks_.panel_width();
    const int64_t grain = width == blocks_.kernels().lanes ? 8 : 6;
    const auto multiply = [&](const Region& region, int64_t begin, int64_t end) {
      Lattice taps = region.taps.Merged();
      taps.first.other -= block.first_row * width;
      StepRun* next = runs;
      taps.ForEachRun(taps.CountBelow(0), taps.CountBelow(block.rows * width),
                      [&](Offsets first, int64_t count) { *next++ = {first, count}; });
      const IndexedProduct product = {.steps = {runs, next},
                                      .step_gap = taps.steps[3],
                                      .image = image_,
                                      .b = packed,
                                      .panel_stride = blocks_.PanelStride(),
                                      .c = result_,
                                      .accumulate = block.first_row > 0};
      const Lattice pixels = region.pixels.Merged();
      for (int64_t first = begin; first < end; first += kListedPixels) {
        MultiplyPixels(product, block, pixels, first, std::min(end, first + kListedPixels));
      }
    };
    regions_.ForEachShare(part, parts_, grain, multiply);
  }

  // `whole` has the arrays of all the groups.
  void MultiplyPixels(const IndexedProduct& whole, const FilterBlock& block, const Lattice& pixels,
                      int64_t begin, int64_t end) const {
    std::array<Offsets, kListedPixels> list;
    IndexedProduct product = whole;
    product.rows = pixels.List(begin, end, list.data());
    blocks_.ForEachGroup(block, [&](const GroupColumns& columns) {
      product.columns = columns.count;
      product.image = whole.image + columns.group * blocks_.tap_channels();
      product.b = whole.b + columns.panel * whole.panel_stride;
      product.c = whole.c + columns.first;
      if (!product.accumulate || !product.steps.empty()) MultiplyIndexed(product);
      if (!c_.epilogue || !blocks_.IsLastSlice(block)) return;
      const Epilogue epilogue = c_.epilogue.From(columns.first);
      pixels.ForEachRun(begin, end, [&](Offsets first, int64_t count) {
        epilogue.Apply(product.c + first.other, count, columns.count, pixels.steps[3].other);
      });
    });
  }

  const Convolution& c_;
  bool is_backwards_;
  const float* image_;
  float* result_;
  FilterBlocks blocks_;
  int64_t channels_;  // Of the result.
  Regions regions_;
  int64_t parts_;
  int64_t strips_;
};

class DirectFilterGradient {
 public:
  explicit DirectFilterGradient(const Convolution& c)
      : c_(c),
        channels_(c.OutputChannels()),
        blocks_(c),
        regions_(c.window, false, {c.InputChannels(), channels_, c.group_inputs, channels_}),
        strips_(blocks_.FewestStrips()),
        step_pixels_(std::clamp(kStepSize / c.InputChannels(), kMinStepPixels, kMaxStepPixels)),
        packs_(channels_ > kLongestUnpackedRow || c.group_outputs % blocks_.kernels().lanes != 0) {}

  void Compute() const {
    const int64_t blocks = blocks_.slices() * strips_;
    const int64_t most =
        std::min({CeilDivide(kSummedTasks, blocks), regions_.pixels() / kMinSummedPixels,
                  kMaxSummedSize / c_.FilterSize()});
    const auto parts = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
    const PartialSums sums(static_cast<float*>(c_.filter), c_.FilterSize(), parts);
    // How the columns are cut does not change the sums.
    int64_t strips = strips_;
    const int64_t threads = CostOfOne(c_, 1) < kParallelThreshold ? 1 : ThreadsAvailable();
    if (parts * blocks % threads != 0)
      strips = std::min(blocks_.panels(), RoundUp(strips, threads));
    const int64_t tasks = parts * blocks_.slices() * strips;
    ParallelFor(tasks, CostOfOne(c_, tasks), [&](int64_t begin, int64_t end) {
      const Scratch<float> packed(packs_ ? PackedPanels() * PanelStride() : 1);
      const Scratch<Offsets> taps(blocks_.slice_rows());
      for (int64_t task = begin; task < end; ++task) {
        const int64_t part = task / strips / blocks_.slices();
        const FilterBlock block =
            blocks_.Block(task / strips % blocks_.slices(), task % strips, strips);
        Sum(part, parts, block, sums[part], packed.data(), taps.data());
      }
    });
    sums.AddUp();
  }

 private:
  int64_t PanelStride() const { return (step_pixels_ + 1) * blocks_.panel_width(); }
  int64_t PackedPanels() const {
    return std::min(blocks_.panels() / c_.groups, CeilDivide(blocks_.panels(), strips_));
  }

  // `taps` has room for the rows of the block.
  void Sum(int64_t part, int64_t parts, const FilterBlock& block, float* sums, float* packed,
           Offsets* taps) const {
    const int64_t start = block.first_row * channels_;
    const int64_t stop = start + block.rows * channels_;
    blocks_.ForEachGroup(block, [&](const GroupColumns& columns) {
      for (int64_t row = start; row < stop; row += channels_) {
        std::fill_n(sums + row + columns.first, columns.count, 0.F);
      }
    });
    const auto sum = [&](const Region& region, int64_t begin, int64_t end) {
      const Lattice& all = region.taps;
      const OffsetList rows = all.List(all.CountBelow(start), all.CountBelow(stop), taps);
      if (rows.empty()) return;
      const Lattice pixels = region.pixels.Merged();
      const int64_t step = CeilDivide(end - begin, CeilDivide(end - begin, step_pixels_));
      std::array<StepRun, kMaxStepPixels> runs;
      for (int64_t first = begin; first < end; first += step) {
        StepRun* next = runs.data();
        pixels.ForEachRun(first, std::min(end, first + step),
                          [&](Offsets at, int64_t count) { *next++ = {at, count}; });
        blocks_.ForEachGroup(block, [&](const GroupColumns& columns) {
          const IndexedProduct product = {
              .rows = rows,
              .steps = {runs.data(), next},
              .step_gap = pixels.steps[3],
              .columns = columns.count,
              .image = static_cast<const float*>(c_.input) + columns.group * c_.group_inputs,
              .b = static_cast<const float*>(c_.output) + columns.first,
              .panel_stride = blocks_.panel_width(),
              .c = sums + columns.first,
              .accumulate = true};
          packs_ ? PackAndMultiply(product, packed) : MultiplyIndexed(product);
        });
      }
    };
    regions_.ForEachShare(part, parts, kMinStepPixels, sum);
  }

  void PackAndMultiply(IndexedProduct product, float* packed) const {
    const int64_t width = blocks_.panel_width();
    std::array<StepRun, kMaxStepPixels> runs;
    StepRun* next = runs.data();
    int64_t at = 0;
    for (const auto& [first, count] : product.steps) {
      blocks_.kernels().pack(product.b + first.other, product.step_gap.other, 1, count,
                             product.columns, packed + at, width, PanelStride());
      *next++ = {{first.image, at}, count};
      at += count * width;
    }
    product.steps = {runs.data(), next};
    product.step_gap.other = width;
    product.b = packed;
    product.panel_stride = PanelStride();
    MultiplyIndexed(product);
  }

  const Convolution& c_;
  int64_t channels_;  // Of the output.
  FilterBlocks blocks_;
  Regions regions_;
  int64_t strips_;
  int64_t step_pixels_;
  bool packs_;
};

}  // namespace

void ConvolveDirectly(const Convolution& convolution) {
  if (convolution.pass == ConvolutionPass::kFilterGradient) {
    return DirectFilterGradient(convolution).Compute();
  }
  DirectImage(convolution).Compute();
}

}  // namespace capstan::cpu
