#include "cpu/gemm/bfloat16/rounded_product.h"

#include <algorithm>

#include "core/allocator.h"
#include "core/derived.h"
#include "cpu/gemm/bfloat16/pair_kernels.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kThinnestRounded = 32;
constexpr int64_t kRoundedBlockDepth = kBlockDepthBytes / sizeof(float);
constexpr int64_t kRoundedBlockRows = 96;
// A block of b stays in the second-level cache while the rows pass.
constexpr int64_t kRoundedBlockWords = 96 << 10;
// With more rows, packing b on each call costs too little to be worth a copy's memory.
constexpr int64_t kMostRowsForKeptPairs = 256;
constexpr int64_t kRoundedRowGrain = 6;

int64_t EvenPiece(int64_t count, int64_t most, int64_t grain) {
  return CeilDivide(CeilDivide(count, CeilDivide(count, most)), grain) * grain;
}

struct Span {
  int64_t begin;
  int64_t end;
};

// Part `i` of `parts`, cut at multiples of `grain`.
Span PartOf(int64_t count, int64_t grain, int64_t i, int64_t parts) {
  const int64_t grains = CeilDivide(count, grain);
  return {grains * i / parts * grain, std::min(count, grains * (i + 1) / parts * grain)};
}

// All of b: for each block of depth, its strips.
struct KeptPairs : Object {
  explicit KeptPairs(int64_t count) : words(count) {}

  Scratch<uint32_t> words;
};

class RoundedProduct {
 public:
  explicit RoundedProduct(const MatrixProduct& product)
      : p_(product),
        kernels_(*FindPairKernels()),
        block_depth_(EvenPiece(p_.depth, kRoundedBlockDepth, 2)),
        row_stride_(SpacedOut(block_depth_ / 2)),
        strip_stride_(SpacedOut(block_depth_ / 2 * kPairLanes)),
        strips_(CeilDivide(p_.columns, kPairLanes)) {
    if (p_.b.derived == nullptr || p_.rows > kMostRowsForKeptPairs) return;
    const Dims details = {p_.depth, p_.columns, p_.b.row_stride, p_.b.column_stride,
                          static_cast<int64_t>(p_.dtype)};
    kept_ = p_.b.derived->GetIfReused({p_.b.data, "bfloat16 strips", details},
                                      [&] { return PackAll(); });
  }

  void Run() const {
    const double cycles = static_cast<double>(std::max<int64_t>(p_.rows, 12)) *
                          static_cast<double>(strips_ * p_.depth) / 4;
    const int64_t threads = cycles < kParallelThreshold ? 1 : ThreadsAvailable();
    const int64_t bands = BandsFor(threads);
    const auto cost = static_cast<int64_t>(std::min(cycles / static_cast<double>(threads), 1e15));
    ParallelFor(threads, cost + 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        MultiplyPart(PartOf(p_.rows, kRoundedRowGrain, i % bands, bands),
                     PartOf(p_.columns, kPairLanes, i / bands, threads / bands));
      }
    });
  }

 private:
  // Each thread packs its rows and its columns, so its part is as nearly square as can be.
  int64_t BandsFor(int64_t threads) const {
    const auto packed = [&](int64_t bands) {
      return p_.rows / bands + p_.columns * bands / threads;
    };
    int64_t best = 1;
    for (int64_t bands = 2; bands <= threads; ++bands) {
      if (threads % bands == 0 && packed(bands) <= packed(best)) best = bands;
    }
    return best;
  }

  // `m` has a line in each row.
  FactorLines LinesOf(const MatrixView& m, int64_t first, int64_t count, int64_t k) const {
    const int64_t offset = first * m.row_stride + k * m.column_stride;
    return {static_cast<const char*>(m.data) + offset * SizeOf(p_.dtype),
            p_.dtype == DType::kBFloat16,
            count,
            std::min(block_depth_, p_.depth - k),
            m.row_stride,
            m.column_stride};
  }

  void PackColumns(int64_t first, int64_t count, int64_t k, uint32_t* to) const {
    kernels_.pack_strips(LinesOf(p_.b.Transposed(), first, count, k), to, strip_stride_);
  }

  int64_t KeptOffset(int64_t column, int64_t k) const {
    return (k / block_depth_ * strips_ + column / kPairLanes) * strip_stride_;
  }

  Ref<const Object> PackAll() const {
    const auto all = New<KeptPairs>(CeilDivide(p_.depth, block_depth_) * strips_ * strip_stride_);
    ParallelFor(strips_, 4 * p_.depth, [&](int64_t begin, int64_t end) {
      const int64_t first = begin * kPairLanes;
      for (int64_t k = 0; k < p_.depth; k += block_depth_) {
        PackColumns(first, std::min(p_.columns, end * kPairLanes) - first, k,
                    &all->words[KeptOffset(first, k)]);
      }
    });
    return all;
  }

  void MultiplyPart(Span rows, Span columns) const {
    if (rows.begin >= rows.end || columns.begin >= columns.end) return;
    const int64_t height = EvenPiece(rows.end - rows.begin, kRoundedBlockRows, 48);
    const int64_t width =
        EvenPiece(columns.end - columns.begin, kRoundedBlockWords / strip_stride_ * kPairLanes,
                  kPairPanelColumns);
    const Scratch<uint32_t> a(height * row_stride_);
    const Scratch<uint32_t> b(kept_ ? 1 : width / kPairLanes * strip_stride_);
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      const Span block_columns = {column, std::min(columns.end, column + width)};
      for (int64_t k = 0; k < p_.depth; k += block_depth_) {
        const uint32_t* strips = b.data();
        if (kept_) {
          strips = &static_cast<const KeptPairs&>(*kept_).words[KeptOffset(column, k)];
        } else {
          PackColumns(column, block_columns.end - column, k, b.data());
        }
        for (int64_t row = rows.begin; row < rows.end; row += height) {
          const FactorLines lines = LinesOf(p_.a, row, std::min(height, rows.end - row), k);
          kernels_.pack_rows(lines, a.data(), row_stride_);
          MultiplyBlock({a.data(), row_stride_, 0, strips, strip_stride_, (lines.depth + 1) / 2},
                        {row, row + lines.count}, block_columns, k);
        }
      }
    }
  }

  void MultiplyBlock(WordFactors factors, Span rows, Span columns, int64_t k) const {
    for (int64_t column = columns.begin; column < columns.end; column += kPairPanelColumns) {
      const PairResult result = {static_cast<float*>(p_.c) + rows.begin * p_.c_stride + column,
                                 p_.c_stride, rows.end - rows.begin,
                                 std::min(kPairPanelColumns, columns.end - column),
                                 p_.accumulate || k > 0};
      kernels_.multiply(factors, result);
      if (k + block_depth_ >= p_.depth) {
        p_.epilogue.From(column).Apply(result.c, result.rows, result.columns, result.stride);
      }
      factors.b += CeilDivide(result.columns, kPairLanes) * strip_stride_;
    }
  }

  const MatrixProduct& p_;
  const PairKernels& kernels_;
  const int64_t block_depth_;
  const int64_t row_stride_;
  const int64_t strip_stride_;
  const int64_t strips_;
  Ref<const Object> kept_;
};

}  // namespace

bool SuitsBfloat16(const MatrixProduct& p) {
  return p.dtype == DType::kFloat32 && std::min(p.columns, p.depth) >= kThinnestRounded &&
         p.rows >= (p.a.column_stride == 1 ? 1 : kThinnestRounded) && MayRoundFactors();
}

void MultiplyInBfloat16(const MatrixProduct& product) { RoundedProduct(product).Run(); }

}  // namespace capstan::cpu
