// The output, or the input's gradient. A filter's planes are up to four times its size, so those of
// a large one are never stored: each block is mapped just before its products, which fetch the
// next.

#include <algorithm>

#include "cpu/conv/winograd/tiled_pass.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu::winograd {
namespace {

// Rows of a block. It is a multiple of kBlockChannels.
constexpr int64_t kMappedRows = 64;
// The planes of a filter are stored if they stay in the second-level cache, or nearly.
constexpr int64_t kMostStoredBytes = 1200 << 10;
// The planes of a chunk of tiles then stay there too.
constexpr int64_t kStoredChunk = 24;

template <typename T>
class ImagePass : TiledPass<T> {
  using Base = TiledPass<T>;
  using Base::c_, Base::tiling_, Base::image_, Base::result_, Base::filter_, Base::kernels_,
      Base::panel_width_, Base::panels_, Base::is_finite_, Base::ColumnsOf, Base::WidthOf;

 public:
  ImagePass(const Convolution& c, int64_t side)
      : Base(c, side),
        rows_(image_.channels()),
        block_rows_(std::min(rows_, kMappedRows)),
        stored_stride_(PlaneStride<T>(rows_ * panel_width_)),
        stores_planes_(StoredSize() * static_cast<int64_t>(sizeof(T)) <= kMostStoredBytes &&
                       tiling_.size() > kStoredChunk) {}

  bool Compute() {
    Prepare();
    const Grid grid = FastestGrid();
    const int64_t tiles = CeilDivide(tiling_.size(), grid.chunks);
    ParallelFor(grid.chunks * grid.strips, CyclesOfTask(grid), [&](int64_t begin, int64_t end) {
      Workplace place(*this, tiles);
      for (int64_t task = begin; task < end && is_finite_; ++task) {
        const int64_t chunk = task / grid.strips;
        const int64_t strip = task % grid.strips;
        const int64_t first = tiling_.size() * chunk / grid.chunks;
        ComputeCell(first, tiling_.size() * (chunk + 1) / grid.chunks - first,
                    panels_ * strip / grid.strips, panels_ * (strip + 1) / grid.strips, place);
      }
    });
    return is_finite_;
  }

 private:
  // Chunks of tiles by strips of panels. Each strip maps its inputs, which takes no longer than
  // fetching their planes from another core would. How they are cut changes no bit.
  struct Grid {
    int64_t chunks;
    int64_t strips;
  };

  struct Workplace {
    Workplace(const ImagePass& p, int64_t tiles)
        : inputs(p.kernels_.planes(), p.image_.blocks() * tiles * kBlockChannels),
          sums(p.kernels_.planes(), tiles * p.panel_width_),
          block(p.kernels_.square(), p.stores_planes_ ? 1 : p.block_rows_ * p.panel_width_),
          packed(p.PackedSize(p.block_rows_)),
          zeros(p.image_, true),
          unwanted(p.result_, false) {}

    ScratchPlanes<T> inputs;
    ScratchPlanes<T> sums;
    ScratchPlanes<T> block;
    Scratch<T> packed;
    typename Base::Margin zeros;
    typename Base::Margin unwanted;
    typename Base::Lines ahead;
  };

  int64_t PackedSize(int64_t rows) const { return rows * kFilterPlaces * panel_width_; }
  int64_t StoredSize() const { return panels_ * kernels_.planes() * stored_stride_; }
  Planes<T> StoredPanel(T* stored, int64_t panel) const {
    return {stored + panel * kernels_.planes() * stored_stride_, stored_stride_};
  }
  FilterView<T> PackedView(const T* packed, int64_t panel) const {
    return {packed, 0, WidthOf(panel), kFilterPlaces * WidthOf(panel), 1};
  }

  int64_t CyclesOfTask(const Grid& grid) const {
    return this->CyclesOf(CeilDivide(tiling_.size(), grid.chunks), CeilDivide(panels_, grid.strips),
                          !stores_planes_);
  }

  Grid FastestGrid() const {
    const int64_t threads = ThreadsAvailable();
    const int64_t fewest = CeilDivide(tiling_.size(), stores_planes_ ? kStoredChunk : kMappedChunk);
    const auto cycles = [&](const Grid& grid) {
      return CeilDivide(grid.chunks * grid.strips, threads) * CyclesOfTask(grid);
    };
    Grid best = {fewest, 1};
    for (int64_t strips = 1; strips <= std::min(threads, panels_); ++strips) {
      const int64_t rounds = CeilDivide(fewest * strips, threads);
      const Grid grid = {std::min(tiling_.size(), rounds * threads / strips), strips};
      if (cycles(grid) < cycles(best)) best = grid;
    }
    return best;
  }

  void Prepare() {
    const int64_t cost = 2 * rows_ * kernels_.planes();
    if (stores_planes_) {
      const auto store = [&](T* stored) {
        ParallelFor(panels_, 4 * cost, [&](int64_t begin, int64_t end) {
          const Scratch<T> packed(PackedSize(rows_));
          for (int64_t panel = begin; panel < end; ++panel) {
            const FilterView<T> block = ReadableBlock(panel, 0, rows_, packed.data());
            for (int64_t i = 0; i < kernels_.square(); ++i) {
              Map(block, rows_, panel, i, StoredPanel(stored, panel).From(i * kernels_.square()));
            }
          }
        });
      };
      stored_ = PreparedFilter<T>::KeptOrNew(c_, "Winograd's planes", {panel_width_, tiling_.side},
                                             StoredSize(), store);
      return;
    }
    const auto pack = [&](T* packed) {
      ParallelFor(panels_, cost, [&](int64_t begin, int64_t end) {
        for (int64_t panel = begin; panel < end; ++panel) {
          Pack(panel, 0, rows_, packed + panel * PackedSize(rows_));
        }
      });
    };
    packed_ = PreparedFilter<T>::IfReused(c_, "Winograd's panels", {panel_width_},
                                          panels_ * PackedSize(rows_), pack);
  }

  FilterView<T> BlockAt(int64_t panel, int64_t row) const {
    if (!packed_) return filter_.From(0, 0, row, panel * panel_width_);
    return PackedView(packed_->data() + panel * PackedSize(rows_), panel).From(0, 0, row, 0);
  }

  // To [rows, places, width].
  void Pack(int64_t panel, int64_t row, int64_t rows, T* to) const {
    FilterView<T> block = filter_.From(0, 0, row, panel * panel_width_);
    const int64_t width = WidthOf(panel);
    if (block.place_stride == 1) {
      block.row_stride = 1;
      return block.Pack(rows * kFilterPlaces, ColumnsOf(panel), to, width);
    }
    for (int place = 0; place < kFilterPlaces; ++place) {
      block.From(0, place, 0, 0)
          .Pack(rows, ColumnsOf(panel), to + place * width, kFilterPlaces * width);
    }
  }

  // One whose rows are whole vectors. `packed` has room for it.
  FilterView<T> ReadableBlock(int64_t panel, int64_t row, int64_t rows, T* packed) const {
    if (packed_ || (filter_.column_stride == 1 && ColumnsOf(panel) == WidthOf(panel))) {
      return BlockAt(panel, row);
    }
    Pack(panel, row, rows, packed);
    return PackedView(packed, panel);
  }

  // To the planes of row i of the square.
  void Map(const FilterView<T>& block, int64_t rows, int64_t panel, int64_t i, Planes<T> to) const {
    const int64_t width = WidthOf(panel);
    kernels_.from_filter[i]({Base::PlacesOf(block).data(), rows, block.row_stride, width}, to,
                            width, kBlockChannels);
  }

  void MultiplyPanel(int64_t tiles, int64_t panel, int64_t end_panel, Workplace& place) const {
    PlaneProducts<T> products = {.rows = tiles,
                                 .depth = rows_,
                                 .width = WidthOf(panel),
                                 .a = *place.inputs,
                                 .block_stride = tiles * kBlockChannels,
                                 .b = stored_ ? StoredPanel(stored_->data(), panel) : *place.block,
                                 .sums = *place.sums};
    if (stored_) return kernels_.sum_channels(products, kernels_.planes());
    const int64_t square = kernels_.square();
    for (int64_t row = 0; row < rows_; row += block_rows_) {
      products.depth = std::min(block_rows_, rows_ - row);
      products.adds = row > 0;
      const FilterView<T> block = ReadableBlock(panel, row, products.depth, place.packed.data());
      const int64_t next_row = (row + products.depth) % rows_;
      const int64_t next_panel = next_row == 0 ? panel + 1 : panel;
      place.ahead.clear();
      if (next_panel < end_panel) {
        Base::ListLines(BlockAt(next_panel, next_row), std::min(block_rows_, rows_ - next_row),
                        ColumnsOf(next_panel), place.ahead);
      }
      const auto line_at = [&](int64_t i) {
        return place.ahead.begin() + std::ssize(place.ahead) * i / square;
      };
      for (int64_t i = 0; i < square; ++i) {
        Map(block, products.depth, panel, i, products.b);
        products.a = (*place.inputs).From(i * square) + row * tiles;
        products.sums = (*place.sums).From(i * square);
        products.ahead = {line_at(i), line_at(i + 1)};
        kernels_.sum_channels(products, square);
      }
    }
  }

  void ComputeCell(int64_t first, int64_t tiles, int64_t first_panel, int64_t end_panel,
                   Workplace& place) const {
    image_.MapInputs(kernels_, first, tiles, 0, image_.blocks(), place.zeros, *place.inputs);
    for (int64_t panel = first_panel; panel < end_panel; ++panel) {
      MultiplyPanel(tiles, panel, end_panel, place);
      const int64_t width = WidthOf(panel);
      result_.ForEachRun(
          first, tiles, panel * panel_width_, ColumnsOf(panel), place.unwanted,
          [&](const Squares<T>& squares, int64_t done) {
            if (!kernels_.to_output(*place.sums + done * width, width, squares, false)) {
              is_finite_ = false;
            }
          });
    }
    if (!c_.epilogue) return;
    const int64_t column = first_panel * panel_width_;
    const int64_t columns = std::min(end_panel * panel_width_, result_.channels()) - column;
    const Epilogue epilogue = c_.epilogue.From(column);
    result_.ForEachLine(first, tiles, [&](T* line, int64_t pixels) {
      epilogue.Apply(line + column, pixels, columns, result_.channels());
    });
  }

  int64_t rows_;  // Of the filter.
  int64_t block_rows_;
  int64_t stored_stride_;
  bool stores_planes_;
  Ref<const PreparedFilter<T>> stored_;  // [panels, planes, rows, width]
  Ref<const PreparedFilter<T>> packed_;  // [panels, rows, places, width]
};

}  // namespace

bool ComputeImage(const Convolution& c, int64_t side) {
  return c.dtype == DType::kFloat32 ? ImagePass<float>(c, side).Compute()
                                    : ImagePass<double>(c, side).Compute();
}

}  // namespace capstan::cpu::winograd
