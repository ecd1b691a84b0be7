// The filter's gradient. Each block of its planes is summed over a chunk of tiles and mapped back
// at once, so they are never stored.

#include <algorithm>
#include <bit>

#include "cpu/conv/partial_sums.h"
#include "cpu/conv/winograd/tiled_pass.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu::winograd {
namespace {

constexpr int64_t kSummedChunk = 48;
// It is summed in parts whose number does not depend on the threads.
constexpr int64_t kMostParts = 16;
constexpr int64_t kMostPartsSize = 1 << 19;
constexpr int64_t kFewestPartTiles = 96;

template <typename T>
class FilterPass : TiledPass<T> {
  using Base = TiledPass<T>;
  using Base::c_, Base::tiling_, Base::image_, Base::result_, Base::filter_, Base::kernels_,
      Base::panel_width_, Base::panels_, Base::is_finite_, Base::ColumnsOf, Base::WidthOf;

 public:
  FilterPass(const Convolution& c, int64_t side) : Base(c, side) {}

  bool Compute() const {
    const int64_t most =
        std::min(tiling_.size() / kFewestPartTiles, kMostPartsSize / c_.FilterSize());
    const auto parts =
        static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(most, 1, kMostParts)));
    const int64_t part_tiles = CeilDivide(tiling_.size(), parts);
    const int64_t chunks = CeilDivide(part_tiles, kSummedChunk);
    // Bands of the filter's rows. How they are cut changes no bit.
    const int64_t bands = std::min(image_.blocks(), CeilDivide(ThreadsAvailable(), parts));
    const PartialSums sums(static_cast<T*>(c_.filter), c_.FilterSize(), parts);
    const int64_t cost = this->CyclesOf(part_tiles, panels_, true) / bands;
    ParallelFor(parts * bands, cost, [&](int64_t begin, int64_t end) {
      Workplace place(*this, CeilDivide(part_tiles, chunks), CeilDivide(image_.blocks(), bands));
      for (int64_t task = begin; task < end && is_finite_; ++task) {
        const int64_t part = task / bands;
        const int64_t band = task % bands;
        FilterView<T> to = filter_;
        to.data = sums[part];
        const auto start_of = [&](int64_t chunk) {
          return tiling_.size() * (part * chunks + chunk) / (parts * chunks);
        };
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
          SumChunk(start_of(chunk), start_of(chunk + 1) - start_of(chunk),
                   image_.blocks() * band / bands, image_.blocks() * (band + 1) / bands, to,
                   chunk > 0, place);
        }
      }
    });
    if (is_finite_) sums.AddUp();
    return is_finite_;
  }

 private:
  struct Workplace {
    Workplace(const FilterPass& p, int64_t tiles, int64_t blocks)
        : inputs(p.kernels_.planes(), blocks * tiles * kBlockChannels),
          outputs(p.kernels_.planes(), tiles * p.panel_width_),
          sums(p.kernels_.planes(), kBlockChannels * p.panel_width_),
          input_zeros(p.image_, true),
          output_zeros(p.result_, true) {}

    ScratchPlanes<T> inputs;
    ScratchPlanes<T> outputs;
    ScratchPlanes<T> sums;
    typename Base::Margin input_zeros;
    typename Base::Margin output_zeros;
    typename Base::Lines ahead;
  };

  void SumChunk(int64_t first, int64_t tiles, int64_t first_block, int64_t end_block,
                const FilterView<T>& to, bool adds, Workplace& place) const {
    image_.MapInputs(kernels_, first, tiles, first_block, end_block, place.input_zeros,
                     *place.inputs);
    for (int64_t panel = 0; panel < panels_; ++panel) {
      const int64_t width = WidthOf(panel);
      const int64_t columns = ColumnsOf(panel);
      result_.ForEachRun(first, tiles, panel * panel_width_, columns, place.output_zeros,
                         [&](const Squares<T>& squares, int64_t done) {
                           kernels_.from_output(squares, *place.outputs + done * width, width,
                                                kBlockChannels);
                         });
      for (int64_t block = first_block; block < end_block; ++block) {
        const int64_t row = block * kBlockChannels;
        const int64_t rows = std::min(kBlockChannels, image_.channels() - row);
        const FilterView<T> piece = to.From(0, 0, row, panel * panel_width_);
        place.ahead.clear();
        Base::ListLines(piece, rows, columns, place.ahead);
        kernels_.sum_tiles({.rows = kBlockChannels,
                            .depth = tiles,
                            .width = width,
                            .a = *place.inputs + (block - first_block) * tiles * kBlockChannels,
                            .b = *place.outputs,
                            .sums = *place.sums,
                            .ahead = place.ahead},
                           kernels_.planes());
        if (!kernels_.to_filter(*place.sums, width,
                                {Base::PlacesOf(piece).data(), rows, piece.row_stride, columns},
                                adds)) {
          is_finite_ = false;
        }
      }
    }
  }
};

}  // namespace

bool ComputeFilter(const Convolution& c, int64_t side) {
  return c.dtype == DType::kFloat32 ? FilterPass<float>(c, side).Compute()
                                    : FilterPass<double>(c, side).Compute();
}

}  // namespace capstan::cpu::winograd
