#include "cpu/gemm/bfloat16/rounded_product.h"

#include <algorithm>
#include <optional>

#include "core/allocator.h"
#include "cpu/gemm/bfloat16/rounding.h"
#include "cpu/threads/parallel.h"
#include "platform/caches.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kThinnestRounded = 32;
constexpr int64_t kRoundedBlockDepth = kBlockDepthBytes / sizeof(float);
// Rows of a that are rounded together: whole tiles, and whole vectors if a is transposed.
constexpr int64_t kRoundedRows = 48;
// Rows that are finished together, while they are in the first-level cache.
constexpr int64_t kFinishedRows = 12;
constexpr int64_t kRoundedRowGrain = 6;
// Up to this many rows wait longer for a weight, which comes from memory, than for themselves.
constexpr int64_t kMostRowsAwaitingB = 288;

// `matrix` has a line in each row.
FactorLines LinesOf(const MatrixView& matrix, int64_t first, int64_t count, int64_t k,
                    int64_t depth) {
  return {ElementAt<float>(matrix, first, k), count, depth, matrix.row_stride,
          matrix.column_stride};
}

Lookahead LookaheadOf(const FactorLines& lines) {
  constexpr int64_t kSize = sizeof(float);
  if (lines.depth_stride == 1)
    return {lines.data, lines.count, lines.depth * kSize, lines.line_stride * kSize};
  return {lines.data, lines.depth, lines.count * kSize, lines.depth_stride * kSize};
}

}  // namespace

bool SuitsBfloat16(const MatrixProduct& p) {
  return p.dtype == DType::kFloat32 && std::min(p.columns, p.depth) >= kThinnestRounded &&
         (p.a.column_stride == 1 || p.rows >= kThinnestRounded) && MayRoundFactors();
}

RoundedProduct::RoundedProduct(const MatrixProduct& product, const Panels& panels)
    : p_(product),
      kernels_(*FindPairKernels()),
      strips_(static_cast<const uint32_t*>(panels.data)),
      block_depth_(EvenShare(p_.depth, kRoundedBlockDepth, 2)),
      strip_stride_(strips_ != nullptr ? panels.panel_stride / kPairPanelStrips
                                       : StripStrideFor(block_depth_)) {}

void RoundedProduct::PackStrips(const MatrixProduct& p, uint32_t* to) {
  const int64_t stride = StripStrideFor(p.depth);
  ParallelFor(CeilDivide(p.columns, kPairLanes), 4 * p.depth, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kPairLanes;
    const int64_t count = std::min(p.columns, end * kPairLanes) - first;
    FindPairKernels()->pack_strips(LinesOf(p.b.Transposed(), first, count, 0, p.depth),
                                   to + begin * stride, stride);
  });
}

FactorLines RoundedProduct::RowsOfA(Span rows, int64_t k) const {
  return LinesOf(p_.a, rows.begin, rows.size(), k, std::min(block_depth_, p_.depth - k));
}

FactorLines RoundedProduct::ColumnsOfB(Span columns, int64_t k) const {
  return LinesOf(p_.b.Transposed(), columns.begin, columns.size(), k,
                 std::min(block_depth_, p_.depth - k));
}

// Each thread packs its rows and its columns, so its part is as nearly square as can be.
int64_t RoundedProduct::BandsFor(int64_t threads) const {
  const auto packed = [&](int64_t bands) { return p_.rows / bands + p_.columns * bands / threads; };
  int64_t best = 1;
  for (int64_t bands = 2; bands <= threads; ++bands) {
    if (threads % bands == 0 && packed(bands) <= packed(best)) best = bands;
  }
  return best;
}

void RoundedProduct::Run() const {
  const double cycles = static_cast<double>(std::max<int64_t>(p_.rows, 12)) *
                        static_cast<double>(CeilDivide(p_.columns, kPairLanes) * p_.depth) / 4;
  const int64_t threads = cycles < kParallelThreshold ? 1 : ThreadsAvailable();
  const int64_t bands = BandsFor(threads);
  const auto part = [](int64_t i, int64_t parts, int64_t count, int64_t grain) {
    return Span{PartStart(i, parts, count, grain), PartStart(i + 1, parts, count, grain)};
  };
  const auto cost = static_cast<int64_t>(std::min(cycles / static_cast<double>(threads), 1e15));
  ParallelFor(threads, cost + 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      MultiplyPart(part(i % bands, bands, p_.rows, kRoundedRowGrain),
                   part(i / bands, threads / bands, p_.columns, kPairLanes));
    }
  });
}

const uint32_t* RoundedProduct::StripsAt(int64_t column, int64_t k) const {
  return strips_ + column / kPairLanes * strip_stride_ + k / 2 * kPairLanes;
}

Lookahead RoundedProduct::LookaheadOfB(Span columns, int64_t k) const {
  if (columns.size() <= 0) return {};
  const FactorLines lines = ColumnsOfB(columns, k);
  if (strips_ == nullptr) return LookaheadOf(lines);
  return {StripsAt(columns.begin, k), CeilDivide(lines.count, kPairLanes),
          (lines.depth + 1) / 2 * kCacheLineBytes, strip_stride_ * int64_t{sizeof(uint32_t)}};
}

// A block of b stays in the second-level cache while the rows pass.
void RoundedProduct::MultiplyPart(Span rows, Span columns) const {
  if (rows.size() == 0 || columns.size() == 0) return;
  const bool fetches_b =
      p_.b.derived != nullptr && rows.size() > kFinishedRows && rows.size() <= kMostRowsAwaitingB;
  // Rows that are few are in the cache, or are not worth the turns.
  const bool fetches_a = !fetches_b && rows.size() > 2 * kRoundedRows;
  // A block takes a third of the cache, or less if the next one's floats are fetched meanwhile.
  const int64_t block_words = SecondLevelCacheBytes() / int64_t{sizeof(uint32_t)} /
                              (fetches_b && strips_ == nullptr ? 8 : 3);
  const int64_t most_strips =
      std::max(block_words / StripStrideFor(block_depth_), kPairPanelStrips);
  const int64_t width = EvenShare(columns.size(), most_strips * kPairLanes, kPairPanelColumns);
  const int64_t row_stride = SpacedOut((block_depth_ + 1) / 2);
  const Scratch<uint32_t> a(std::min(kRoundedRows, rows.size()) * row_stride);
  std::optional<Scratch<uint32_t>> b;
  if (strips_ == nullptr) b.emplace(CeilDivide(width, kPairLanes) * strip_stride_);
  for (int64_t column = columns.begin; column < columns.end; column += width) {
    const Span block = columns.Piece(column, width);
    for (int64_t k = 0; k < p_.depth; k += block_depth_) {
      if (b) kernels_.pack_strips(ColumnsOfB(block, k), b->data(), strip_stride_);
      const int64_t words = (std::min(block_depth_, p_.depth - k) + 1) / 2;
      const auto steps_for = [&](Span some) {
        return CeilDivide(some.size(), kRoundedRowGrain) *
               CeilDivide(block.size(), kPairPanelColumns) * words;
      };
      Lookahead lookahead;
      if (fetches_b) {
        lookahead = k + block_depth_ < p_.depth ? LookaheadOfB(block, k + block_depth_)
                                                : LookaheadOfB(columns.Piece(block.end, width), 0);
        lookahead.SpreadOver(steps_for(rows));
      }
      for (int64_t row = rows.begin; row < rows.end; row += kRoundedRows) {
        const Span some = rows.Piece(row, kRoundedRows);
        kernels_.pack_rows(RowsOfA(some, k), a.data(), row_stride);
        if (fetches_a && some.end < rows.end) {
          lookahead = LookaheadOf(RowsOfA(rows.Piece(some.end, kRoundedRows), k));
          lookahead.SpreadOver(steps_for(some));
        }
        MultiplyRows({a.data(), row_stride, 0, b ? b->data() : StripsAt(column, k), strip_stride_,
                      words, &lookahead},
                     some, block, k);
      }
    }
  }
}

void RoundedProduct::MultiplyRows(WordFactors factors, Span rows, Span columns, int64_t k) const {
  const Epilogue epilogue =
      k + block_depth_ < p_.depth ? Epilogue() : p_.epilogue.From(columns.begin);
  const int64_t height = epilogue ? kFinishedRows : rows.size();
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    const PairResult result = {static_cast<float*>(p_.c) + row * p_.c_stride + columns.begin,
                               p_.c_stride, rows.Piece(row, height).size(), columns.size(),
                               p_.accumulate || k > 0};
    kernels_.multiply(factors, result);
    epilogue.Apply(result.c, result.rows, result.columns, result.stride);
    factors.a += result.rows * factors.row_stride;
  }
}

}  // namespace capstan::cpu
