#include "cpu/elementwise/elementwise.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/elementwise/convert.h"

namespace capstan::cpu {
namespace {

// Scratch space for this many elements of each operand stays in the first-level cache.
constexpr int64_t kTile = 512;
// Rows are written in pieces of this many bytes, the last of which may overshoot.
constexpr int64_t kChunk = 32;
struct alignas(64) Tile {
  std::byte bytes[kTile * SizeOf(DType::kComplex128) + kChunk];
};

// Neighbouring output axes along which the same inputs are broadcast, as one.
struct Axis {
  int64_t size = 1;
  int64_t strides[kMaxLoopInputs] = {};  // In bytes, and 0 for a broadcast input.
};
using Axes = SmallVector<Axis, 4>;

// Innermost first, and never none.
Axes MergeAxes(TensorSpan inputs, const Shape& shape) {
  Axes axes;
  int64_t extents[kMaxLoopInputs];
  for (size_t k = 0; k < inputs.size(); ++k) {
    extents[k] = static_cast<int64_t>(SizeOf(inputs[k].dtype()));
  }
  uint32_t previous = UINT32_MAX;
  for (int back = 1; back <= shape.rank(); ++back) {
    Axis axis = {shape[-back]};
    if (axis.size == 1) continue;
    uint32_t spanning = 0;
    for (size_t k = 0; k < inputs.size(); ++k) {
      if (back > inputs[k].rank() || inputs[k].dim(-back) == 1) continue;
      spanning |= 1U << k;
      axis.strides[k] = extents[k];
      extents[k] *= axis.size;
    }
    if (spanning == std::exchange(previous, spanning)) {
      axes.back().size *= axis.size;
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.emplace_back();
  return axes;
}

// Walks the output's rows, and knows where each input's row starts.
class RowCursor {
 public:
  RowCursor(const Axes& axes, int64_t row) : axes_(axes), indices_(axes.size(), 0) {
    for (size_t a = 1; a < axes.size() && row > 0; ++a) {
      indices_[a] = row % axes[a].size;
      row /= axes[a].size;
      Move(axes[a], indices_[a]);
    }
  }

  int64_t offset(size_t input) const { return offsets_[input]; }

  // The rows from here to the end of the second axis, along which the offsets grow evenly.
  int64_t evenly_spaced_rows() const { return axes_[1].size - indices_[1]; }

  // At most evenly_spaced_rows().
  void Advance(int64_t rows = 1) {
    for (size_t a = 1; a < axes_.size(); ++a, rows = 1) {
      if (indices_[a] + rows < axes_[a].size) {
        indices_[a] += rows;
        Move(axes_[a], rows);
        return;
      }
      Move(axes_[a], -std::exchange(indices_[a], 0));
    }
  }

 private:
  void Move(const Axis& axis, int64_t places) {
    for (int k = 0; k < kMaxLoopInputs; ++k) offsets_[k] += places * axis.strides[k];
  }

  const Axes& axes_;
  Dims indices_;
  int64_t offsets_[kMaxLoopInputs] = {};
};

// These write `rows` rows of `bytes` each, from rows or single elements that are `stride` apart.
using SpreadFn = void (*)(const std::byte* from, int64_t stride, int64_t rows, int64_t bytes,
                          std::byte* to);

template <int64_t kSize>
void FillRows(const std::byte* from, int64_t stride, int64_t rows, int64_t bytes, std::byte* to) {
  for (; rows > 0; --rows, from += stride, to += bytes) {
    std::byte chunk[kChunk];
    for (int64_t i = 0; i < kChunk; i += kSize) std::memcpy(chunk + i, from, kSize);
    for (int64_t i = 0; i < bytes; i += kChunk) std::memcpy(to + i, chunk, kChunk);
  }
}

// Rows have at least kPiece bytes. The last piece overlaps the one before, to read nothing beyond.
template <int64_t kPiece>
void CopyRows(const std::byte* from, int64_t stride, int64_t rows, int64_t bytes, std::byte* to) {
  for (; rows > 0; --rows, from += stride, to += bytes) {
    for (int64_t i = 0; i < bytes; i += kPiece) {
      const int64_t start = std::min(i, bytes - kPiece);
      std::memcpy(to + start, from + start, kPiece);
    }
  }
}

class Driver {
 public:
  Driver(const Loop& loop, TensorSpan inputs, const Tensor& output)
      : loop_(loop), inputs_(inputs), output_(output), axes_(MergeAxes(inputs, output.shape())) {}

  void Run() const {
    const int64_t cost = BlockCost(loop_, inputs_, output_);
    const int64_t count = output_.size();
    if (PrefersTiles()) {
      ParallelFor(count / row_length(), 1 + cost * row_length() / kLoopBlock,
                  [&](int64_t begin, int64_t end) { RunTiles(begin, end); });
    } else {
      ParallelFor((count + kLoopBlock - 1) / kLoopBlock, cost, [&](int64_t begin, int64_t end) {
        RunRows(begin * kLoopBlock, std::min(end * kLoopBlock, count));
      });
    }
  }

 private:
  int64_t row_length() const { return axes_[0].size; }
  bool IsPartial(size_t k) const {
    return inputs_[k].size() != 1 && inputs_[k].size() != output_.size();
  }
  // Whether every row reads the same elements of input k, as with a bias.
  bool IsPeriodic(size_t k) const {
    return axes_[0].strides[k] != 0 && inputs_[k].size() == row_length();
  }

  // A call per row is too dear for short rows. Periodic inputs are spread out only once, which
  // makes tiles pay for longer rows too.
  bool PrefersTiles() const {
    const auto is_plain = [](const Tensor& input) { return kPlain.Contains(input.dtype()); };
    if (axes_.size() == 1 || !std::ranges::all_of(inputs_, is_plain)) return false;
    if (row_length() < 64) return true;
    for (size_t k = 0; k < inputs_.size(); ++k) {
      if (IsPartial(k) && !IsPeriodic(k)) return false;
    }
    return row_length() <= kTile / 4 && output_.size() >= 16 * kTile;
  }

  // Output elements [begin, end), straight from the inputs' rows.
  void RunRows(int64_t begin, int64_t end) const {
    uint32_t repeated = 0;
    for (size_t k = 0; k < inputs_.size(); ++k) repeated |= axes_[0].strides[k] == 0 ? 1U << k : 0;
    RowCursor cursor(axes_, begin / row_length());
    for (int64_t column = begin % row_length(); begin < end; column = 0) {
      const void* in[kMaxLoopInputs] = {};
      for (size_t k = 0; k < inputs_.size(); ++k) {
        in[k] = inputs_[k].data<std::byte>() + cursor.offset(k) + column * axes_[0].strides[k];
      }
      const int64_t count = std::min(row_length() - column, end - begin);
      const bool takes_many = count == row_length() && axes_.size() > 1 && !loop_.widened;
      const int64_t rows =
          takes_many ? std::min(cursor.evenly_spaced_rows(), (end - begin) / count) : 1;
      if (takes_many) {
        RunEvenRows(in, repeated, begin, rows);
      } else {
        Apply(in, repeated, begin, count);
      }
      begin += rows * count;
      cursor.Advance(rows);
    }
  }

  void RunEvenRows(const void* const* first, uint32_t repeated, int64_t position,
                   int64_t rows) const {
    const Axis axis = axes_[1];
    const int64_t count = row_length();
    const auto element = static_cast<int64_t>(SizeOf(output_.dtype()));
    std::byte* const out = output_.data<std::byte>() + position * element;
    for (int64_t row = 0; row < rows; ++row) {
      const void* in[kMaxLoopInputs];
      for (int k = 0; k < kMaxLoopInputs; ++k) {
        in[k] = static_cast<const std::byte*>(first[k]) + row * axis.strides[k];
      }
      loop_.run(in, repeated, out + row * count * element, count);
    }
  }

  // Output rows [begin, end), many at a time, from broadcast inputs spread out in tiles.
  void RunTiles(int64_t begin, int64_t end) const {
    Tile tiles[kMaxLoopInputs];
    // Whole vectors keep every tile as well aligned as the first.
    int64_t rows_at_once = kTile / row_length();
    if (rows_at_once > 16) rows_at_once -= rows_at_once % 16;
    for (int64_t row = begin; row < end; row += rows_at_once) {
      const int64_t rows = std::min(rows_at_once, end - row);
      const void* in[kMaxLoopInputs] = {};
      uint32_t repeated = 0;
      for (size_t k = 0; k < inputs_.size(); ++k) {
        if (IsPartial(k)) {
          if (row == begin || !IsPeriodic(k)) GatherRows(k, row, rows, tiles[k]);
          in[k] = &tiles[k];
        } else if (inputs_[k].size() == 1) {
          in[k] = inputs_[k].raw();
          repeated |= 1U << k;
        } else {
          in[k] = inputs_[k].data<std::byte>() + row * row_length() * SizeOf(inputs_[k].dtype());
        }
      }
      Apply(in, repeated, row * row_length(), rows * row_length());
    }
  }

  void GatherRows(size_t k, int64_t first_row, int64_t rows, Tile& tile) const {
    constexpr SpreadFn kFills[] = {FillRows<1>, FillRows<2>, FillRows<4>, FillRows<8>,
                                   FillRows<16>};
    constexpr SpreadFn kCopies[] = {CopyRows<1>, CopyRows<2>,  CopyRows<4>,
                                    CopyRows<8>, CopyRows<16>, CopyRows<kChunk>};
    const size_t size = SizeOf(inputs_[k].dtype());
    const int64_t bytes = row_length() * static_cast<int64_t>(size);
    const SpreadFn spread = axes_[0].strides[k] == 0
                                ? kFills[std::bit_width(size) - 1]
                                : kCopies[std::bit_width<uint64_t>(std::min(bytes, kChunk)) - 1];
    RowCursor cursor(axes_, first_row);
    for (int64_t done = 0; done < rows;) {
      const int64_t run = std::min(rows - done, cursor.evenly_spaced_rows());
      spread(inputs_[k].data<std::byte>() + cursor.offset(k), axes_[1].strides[k], run, bytes,
             tile.bytes + done * bytes);
      cursor.Advance(run);
      done += run;
    }
  }

  void Apply(const void* const* in, uint32_t repeated, int64_t position, int64_t count) const {
    std::byte* out = output_.data<std::byte>() + position * SizeOf(output_.dtype());
    if (loop_.widened) {
      ApplyWidened(in, repeated, out, count);
    } else {
      loop_.run(in, repeated, out, count);
    }
  }

  [[gnu::noinline]] void ApplyWidened(const void* const* in, uint32_t repeated, std::byte* out,
                                      int64_t count) const {
    alignas(64) int64_t tiles[kMaxLoopInputs + 1][kTile];
    const void* const wide[] = {tiles[0], tiles[1], tiles[2]};
    int64_t* result = tiles[kMaxLoopInputs];
    for (int64_t done = 0; done < count; done += kTile) {
      const int64_t size = std::min(kTile, count - done);
      for (size_t k = 0; k < inputs_.size(); ++k) {
        const DType dtype = inputs_[k].dtype();
        const bool single = (repeated >> k & 1) != 0;
        Convert(dtype, static_cast<const std::byte*>(in[k]) + (single ? 0 : done * SizeOf(dtype)),
                WideTypeOf(dtype), tiles[k], single ? 1 : size);
      }
      loop_.run(wide, repeated, result, size);
      const DType dtype = output_.dtype();
      Convert(WideTypeOf(dtype), result, dtype, out + done * SizeOf(dtype), size);
    }
  }

  const Loop& loop_;
  TensorSpan inputs_;
  const Tensor& output_;
  Axes axes_;
};

}  // namespace

void RunLoopInPieces(const Loop& loop, TensorSpan inputs, const Tensor& output) {
  Driver(loop, inputs, output).Run();
}

void AddAll(TensorSpan terms, const Tensor& sum) {
  static const Loops& loops = *FindLoops("AddV2");
  const Loop& add = loops[sum.dtype()];
  const int64_t cost = std::ssize(terms) * static_cast<int64_t>(add.cost) * (kTile / kLoopBlock);
  ParallelFor((sum.size() + kTile - 1) / kTile, cost, [&](int64_t begin, int64_t end) {
    Tile partial;
    for (int64_t start = begin * kTile; start < end * kTile; start += kTile) {
      const auto part = [&](const Tensor& whole) {
        return whole.data<std::byte>() + start * SizeOf(sum.dtype());
      };
      for (size_t k = 1; k < terms.size(); ++k) {
        const void* const in[] = {k == 1 ? part(terms[0]) : partial.bytes, part(terms[k])};
        add.run(in, 0, k + 1 == terms.size() ? part(sum) : partial.bytes,
                std::min(kTile, sum.size() - start));
      }
    }
  });
}

}  // namespace capstan::cpu
