#include "cpu/gemm/integer/code_product.h"

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/allocator.h"
#include "cpu/gemm/integer/code_loops.h"
#include "cpu/gemm/integer/code_tiles.h"
#include "cpu/gemm/weight_copies.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kCodeBlockRows = 48;
// Rows whose results are fetched, summed and finished together.
constexpr int64_t kFinishedCodeRows = 12;
// Up to here the threads share the rows and split the columns. Beyond, they split the rows.
constexpr int64_t kMostSharedCodeRows = 256;
// Panels that are packed together, and wait in the second-level cache.
constexpr int64_t kCodeGroupWords = 26 << 10;
// So few rows have too little arithmetic to hide a wait behind, and need longer runs of b.
constexpr int64_t kMostWaitingCodeRows = 12;
// Each slice of the depth has sums of its own, which are cleared and added up.
constexpr int64_t kFewestSlicedWords = 24;

// Writes `count` rows of a as bytes, `stride` apart.
using RowWriter = std::function<void(int64_t first, int64_t count, uint8_t* to, int64_t stride)>;

uint8_t ZeroByteOf(const HeldCodes& a) {
  return static_cast<uint8_t>(a.zero + (a.is_signed ? 128.F : 0.F));
}

struct CodePanels : Object {
  explicit CodePanels(int64_t count) : words(count) {}

  Scratch<uint32_t> words;
};

class CodeMultiplier {
 public:
  CodeMultiplier(const RowWriter& write_rows, uint8_t a_zero, int64_t rows, const CodeMatrix& b,
                 const CodeResult& result)
      : write_rows_(write_rows),
        a_zero_(a_zero),
        rows_(rows),
        b_(b),
        result_(result),
        tiles_(BestCodeTiles()),
        words_(CeilDivide(b.depth, 4)),
        plane_stride_(CeilDivide(words_, 16) * 16),
        row_stride_(SpacedOut(tiles_.planes * plane_stride_)),
        strip_stride_(SpacedOut((words_ + 1) * tiles_.lanes)),
        panel_stride_(kCodePanelStrips * strip_stride_),
        panel_columns_(kCodePanelStrips * tiles_.lanes),
        panels_(CeilDivide(b.columns, panel_columns_)),
        group_(std::clamp<int64_t>(
            (rows <= kMostWaitingCodeRows ? 4 : 1) * kCodeGroupWords / panel_stride_, 1,
            CeilDivide(panels_, ThreadsAvailable()))) {}

  void Run() const {
    if (rows_ <= kMostStreamedCodeRows && !b_.is_transposed && b_.depth % 4 == 0 &&
        b_.columns >= panel_columns_) {
      return Stream();
    }
    Ref<const Object> kept = KeptPanels();
    if (!kept && rows_ > kMostSharedCodeRows) kept = PackAll();
    const uint32_t* const all = kept ? static_cast<const CodePanels&>(*kept).words.data() : nullptr;
    rows_ > kMostSharedCodeRows ? SplitRows(all) : SplitColumns(all);
  }

 private:
  // Rows of a, as the tiles take them.
  struct Rows {
    Rows(int64_t most, int64_t stride) : words(most * stride), sums(most) {}

    Scratch<uint32_t> words;
    Scratch<uint32_t> sums;
  };

  // In cycles, for one panel.
  int64_t CostOf(int64_t rows) const { return (rows + 4) * (2 * words_ * tiles_.planes + 8); }

  void Pack(int64_t panel, int64_t count, uint32_t* to) const {
    tiles_.pack(b_, panel * panel_columns_, count, to, strip_stride_);
  }

  Ref<const Object> PackAll() const {
    const auto all = New<CodePanels>(panels_ * panel_stride_);
    ParallelFor(CeilDivide(panels_, group_), group_ * CostOf(8), [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin * group_; panel < end * group_; panel += group_) {
        Pack(panel, std::min(group_, panels_ - panel), &all->words[panel * panel_stride_]);
      }
    });
    return all;
  }

  Ref<const Object> KeptPanels() const {
    if (b_.derived == nullptr) return nullptr;
    const Derived::Key key = {b_.codes,
                              "code panels",
                              {b_.depth, b_.columns, b_.places, b_.is_transposed, b_.is_signed,
                               tiles_.has_signed_b, tiles_.lanes}};
    const auto pack = [&] { return PackAll(); };
    // A transposed one is too slow to pack for each product.
    if (b_.is_transposed) return b_.derived->Get(key, pack);
    return CopyIfAffordable(b_.derived, key, 4 * panels_ * panel_stride_, pack);
  }

  // For the group from `panel` on, while one of `count` panels is multiplied.
  Lookahead LookaheadAt(int64_t panel, int64_t count, const uint32_t* all) const {
    const int64_t panels = std::min(count, panels_ - panel);
    if (panels <= 0 || rows_ <= kMostWaitingCodeRows || (all == nullptr && b_.is_transposed))
      return {};
    Lookahead lookahead =
        all != nullptr ? Lookahead(all + panel * panel_stride_, 1, 4 * panels * panel_stride_, 0)
                       : Lookahead(static_cast<const char*>(b_.codes) + panel * panel_columns_,
                                   b_.depth, panels * panel_columns_, b_.columns);
    lookahead.SpreadOver(count * rows_ / 6 * tiles_.tiles_across * words_);
    return lookahead;
  }

  void Fill(int64_t first, int64_t count, uint32_t* words, uint32_t* sums) const {
    write_rows_(first, count, reinterpret_cast<uint8_t*>(words), 4 * row_stride_);
    for (int64_t i = 0; i < count; ++i, words += row_stride_) {
      std::memset(reinterpret_cast<uint8_t*>(words) + b_.depth, 0, 4 * plane_stride_ - b_.depth);
      sums[i] = tiles_.split_row(words, words_, plane_stride_) -
                static_cast<uint32_t>(b_.depth) * a_zero_;
    }
  }

  void FetchResults(int64_t first, int64_t rows, int64_t column, int64_t columns) const {
    const float* row = static_cast<float*>(result_.data) + first * b_.columns + column;
    const intptr_t residual_offset = result_.epilogue.residual_offset;
    for (; rows > 0 && !result_.is_double; --rows, row += b_.columns) {
      for (int64_t at = 0; at < columns * int64_t{sizeof(float)}; at += kCacheLineBytes) {
        FetchLater(row, at);
        if (residual_offset != 0) FetchLater(row, residual_offset + at);
      }
    }
  }

  void Finish(PanelSums panel) const {
    panel.a_zero = a_zero_;
    panel.b_shift = (b_.is_signed ? 128 : 0) - (tiles_.has_signed_b ? 128 : 0);
    FinishPanel(panel, b_, result_);
    result_.epilogue.From(panel.column)
        .Apply(static_cast<float*>(result_.data) + panel.row * b_.columns + panel.column,
               panel.rows, std::min(panel_columns_, b_.columns - panel.column), b_.columns);
  }

  // `a` holds `count` rows from `first` on.
  void Multiply(const Rows& a, int64_t first, int64_t count, int64_t panel, const uint32_t* strips,
                Lookahead& lookahead) const {
    constexpr int64_t kWidestPanel = kCodePanelStrips * 16;
    alignas(kAlignment) uint32_t sums[(kFinishedCodeRows + 3) * kWidestPanel];
    const int64_t column = panel * panel_columns_;
    const int64_t columns = std::min(panel_columns_, b_.columns - column);
    for (int64_t row = 0, rows = 0; row < count; row += rows) {
      // A last tile of fewer rows would wait for its sums.
      rows = count - row <= kFinishedCodeRows + 3 ? count - row : kFinishedCodeRows;
      FetchResults(first + row, rows, column, columns);
      tiles_.multiply({&a.words[row * row_stride_], row_stride_, plane_stride_, strips,
                       strip_stride_, words_, &lookahead},
                      rows, sums);
      Finish({sums, first + row, rows, column, &a.sums[row], strips + words_ * tiles_.lanes,
              strip_stride_});
    }
  }

  // Each thread takes some of the depth, and so reads rows of b that follow each other.
  void Stream() const {
    const Rows a(rows_, row_stride_);
    Fill(0, rows_, a.words.data(), a.sums.data());
    const int64_t panel_size = (rows_ + 1) * panel_columns_;
    const int64_t size = panels_ * panel_size;
    const int64_t work = panels_ * CostOf(rows_);
    const int64_t slices =
        std::clamp<int64_t>(std::min(words_ / kFewestSlicedWords, 2 * work / kParallelThreshold), 1,
                            ThreadsAvailable());
    const Scratch<uint32_t> sums(slices * size);
    ParallelFor(slices, work / slices + 1, [&](int64_t begin, int64_t end) {
      std::fill(&sums[begin * size], &sums[end * size], 0);
      tiles_.stream(b_, {a.words.data(), row_stride_, plane_stride_, rows_, words_ * begin / slices,
                         words_ * end / slices, &sums[begin * size]});
    });
    for (int64_t slice = 1; slice < slices; ++slice)
      std::transform(sums.data(), &sums[size], &sums[slice * size], sums.data(), std::plus<>());
    for (int64_t panel = 0; panel < panels_; ++panel) {
      uint32_t* const own = &sums[panel * panel_size];
      Finish({own, 0, rows_, std::min(panel * panel_columns_, b_.columns - panel_columns_),
              a.sums.data(), own + rows_ * panel_columns_, tiles_.lanes});
    }
  }

  void SplitRows(const uint32_t* all) const {
    ParallelFor(CeilDivide(rows_, kCodeBlockRows), panels_ * CostOf(kCodeBlockRows),
                [&](int64_t begin, int64_t end) {
                  constexpr int64_t kHeight = 2 * kCodeBlockRows;
                  const Rows a(kHeight, row_stride_);
                  Lookahead none;
                  const int64_t last = std::min(rows_, end * kCodeBlockRows);
                  for (int64_t row = begin * kCodeBlockRows; row < last; row += kHeight) {
                    const int64_t count = std::min(kHeight, last - row);
                    Fill(row, count, a.words.data(), a.sums.data());
                    for (int64_t panel = 0; panel < panels_; ++panel) {
                      Multiply(a, row, count, panel, all + panel * panel_stride_, none);
                    }
                  }
                });
  }

  // If `all` is null, each thread packs the panels that it takes.
  void SplitColumns(const uint32_t* all) const {
    const Rows a(rows_, row_stride_);
    ParallelFor(rows_, 2 * words_, [&](int64_t begin, int64_t end) {
      Fill(begin, end - begin, &a.words[begin * row_stride_], &a.sums[begin]);
    });
    const int64_t group = all != nullptr ? 1 : group_;
    ParallelFor(CeilDivide(panels_, group), group * CostOf(rows_), [&](int64_t begin, int64_t end) {
      const Scratch<uint32_t> own(all != nullptr ? 1 : group * panel_stride_);
      for (int64_t first = begin * group; first < end * group; first += group) {
        const int64_t count = std::min(group, panels_ - first);
        if (all == nullptr) Pack(first, count, own.data());
        const uint32_t* const strips = all != nullptr ? all + first * panel_stride_ : own.data();
        Lookahead lookahead = LookaheadAt(first + count, count, all);
        for (int64_t i = 0; i < count; ++i) {
          Multiply(a, 0, rows_, first + i, strips + i * panel_stride_, lookahead);
        }
      }
    });
  }

  const RowWriter& write_rows_;
  const uint8_t a_zero_;
  const int64_t rows_;
  const CodeMatrix& b_;
  const CodeResult& result_;
  const CodeTiles& tiles_;
  const int64_t words_;  // Of depth. The strides are in words too.
  const int64_t plane_stride_;
  const int64_t row_stride_;
  const int64_t strip_stride_;
  const int64_t panel_stride_;
  const int64_t panel_columns_;
  const int64_t panels_;
  const int64_t group_;
};

// Copies the pixels under each window of the run to its row. Neighbours are copied together.
void GatherCodes(const WindowRun& run, const uint8_t* image, int64_t channels, uint8_t* rows,
                 int64_t stride) {
  for (size_t i = 0; i < run.taps.size();) {
    const Tap tap = run.taps[i++];
    int64_t taps = 1;
    for (; i < run.taps.size() && run.taps[i].pixel == tap.pixel + taps &&
           run.taps[i].place == tap.place + taps;
         ++i) {
      ++taps;
    }
    for (int64_t row = 0; row < run.count; ++row) {
      std::memcpy(rows + row * stride + tap.place * channels,
                  image + (tap.pixel + row * run.stride) * channels, taps * channels);
    }
  }
}

}  // namespace

void MultiplyCodes(const CodeProduct& p) {
  if (p.rows == 0 || p.b.columns == 0) return;
  const RowWriter narrow = [&](int64_t first, int64_t count, uint8_t* to, int64_t stride) {
    for (int64_t i = 0; i < count; ++i)
      NarrowCodes(p.a, (first + i) * p.b.depth, p.b.depth, to + i * stride);
  };
  CodeMultiplier(narrow, ZeroByteOf(p.a), p.rows, p.b, p.result).Run();
}

void ConvolveCodes(const HeldCodes& image, const Window& window, const CodeMatrix& filter,
                   const CodeResult& result) {
  if (window.Outputs() == 0 || filter.columns == 0) return;
  const int64_t channels = filter.depth / filter.places;
  const int64_t pixels = window.batch * window.InputsPerImage();
  const Scratch<uint8_t> bytes(pixels * channels + 1);
  ParallelFor(pixels, channels / 2 + 1, [&](int64_t begin, int64_t end) {
    NarrowCodes(image, begin * channels, (end - begin) * channels, &bytes[begin * channels]);
  });
  const uint8_t zero = ZeroByteOf(image);
  const RowWriter gather = [&](int64_t first, int64_t count, uint8_t* to, int64_t stride) {
    ForEachRun(window, first, first + count, [&](const WindowRun& run) {
      uint8_t* const rows = to + (run.first - first) * stride;
      for (int64_t i = 0; i < run.count && std::ssize(run.taps) < filter.places; ++i) {
        std::memset(rows + i * stride, zero, filter.depth);
      }
      GatherCodes(run, bytes.data(), channels, rows, stride);
    });
  };
  CodeMultiplier(gather, zero, window.Outputs(), filter, result).Run();
}

}  // namespace capstan::cpu
