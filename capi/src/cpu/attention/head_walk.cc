#include "cpu/attention/head_walk.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/shape.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kMostUnpackedQueries = 4;
constexpr int64_t kPackedBlockKeys = 256;
constexpr int64_t kTileRows = 6;
constexpr int64_t kFewestBlockRows = 2 * kTileRows;
// A bias that is no higher probably stands for a mask.
constexpr float kLowBias = -1000;

// The fewest parts for each head that keep the threads about evenly busy.
int64_t PartsFor(int64_t heads, int64_t most) {
  const int64_t threads = ThreadCount();
  int64_t parts = 1;
  while (parts < most && 8 * heads * parts < 7 * CeilDivide(heads * parts, threads) * threads) {
    ++parts;
  }
  return parts;
}

// Where the last run of false begins, though not before `begin`.
int64_t StartOfHiddenRun(const bool* mask, int64_t begin, int64_t end) {
  for (uint64_t eight = 0; end - 8 >= begin; end -= 8) {
    std::memcpy(&eight, mask + end - 8, sizeof(eight));
    if (eight != 0) break;
  }
  while (end > begin && !mask[end - 1]) --end;
  return end;
}

float LargestSquareOf(const ScoreKernels& kernels, const float* x, int64_t rows, int64_t stride,
                      int64_t width) {
  float largest = 0;
  for (int64_t row = 0; row < rows; ++row, x += stride) {
    const float square = kernels.dot(x, x, width);
    if (std::isnan(square)) return square;
    largest = std::max(largest, square);
  }
  return largest;
}

}  // namespace

AttentionPlan::AttentionPlan(const Attention& a, int64_t most_block_rows)
    : key_heads(a.batch * a.key_heads),
      rows(a.heads / a.key_heads * a.queries),
      packs(rows > kMostUnpackedQueries),
      block_keys(std::min(packs ? kPackedBlockKeys : kMostBlockKeys,
                          CeilDivide(a.keys, kKeyGrain) * kKeyGrain)),
      parts(PartsFor(key_heads, CeilDivide(rows, kFewestBlockRows))) {
  const int64_t blocks = CeilDivide(CeilDivide(rows, most_block_rows), parts) * parts;
  block_rows = std::min(rows, CeilDivide(CeilDivide(rows, blocks), kTileRows) * kTileRows);
  parts = std::min(parts, CeilDivide(rows, block_rows));
  // Reading a key costs as much as a few rows.
  const double pairs =
      static_cast<double>(CeilDivide(rows, parts) + 8) * static_cast<double>(a.keys);
  task_cycles = static_cast<int64_t>(
      std::min(300 + pairs * static_cast<double>(a.width + a.value_width + 16) / 24, 1e15));
}

KeyFactor::KeyFactor(const Attention& attention, const AttentionPlan& plan,
                     const HeadArray<const float>& array, int64_t width, bool transposed)
    : plan_(plan),
      array_(array),
      keys_(attention.keys),
      width_(width),
      transposed_(transposed),
      blocks_(plan.packs ? CeilDivide(keys_, plan.block_keys) : 0) {}

void KeyFactor::Start(int64_t batch, int64_t key_head) {
  const float* const head = array_.Row(batch, key_head, 0);
  if (std::exchange(head_, head) == head) return;
  for (std::optional<PackedMatrix>& block : blocks_) block.reset();
  largest_square_.reset();
}

void KeyFactor::Compare(const float* rows, const ScoreBlock& block) {
  Multiply(block.first_key, {DType::kFloat32,
                             block.rows,
                             block.keys,
                             width_,
                             {rows, width_},
                             {},
                             block.data,
                             block.stride});
}

void KeyFactor::Mix(const ScoreBlock& block, float* rows) {
  Multiply(block.first_key, {DType::kFloat32,
                             block.rows,
                             width_,
                             block.keys,
                             {block.data, block.stride},
                             {},
                             rows,
                             width_,
                             block.first_key > 0});
}

void KeyFactor::Multiply(int64_t first_key, MatrixProduct product) {
  // A single key has a stride of 0.
  product.b = {head_ + first_key * array_.time_stride, std::max(array_.time_stride, width_)};
  if (transposed_) product.b = product.b.Transposed();
  if (!plan_.packs) return MatMul(product);
  std::optional<PackedMatrix>& packed = blocks_[first_key / plan_.block_keys];
  if (!packed) {
    MatrixProduct whole = product;
    (transposed_ ? whole.columns : whole.depth) = std::min(plan_.block_keys, keys_ - first_key);
    packed.emplace(whole);
  }
  packed->Multiply(product);
}

float KeyFactor::LargestSquare(const ScoreKernels& kernels) {
  if (!largest_square_) {
    largest_square_ = LargestSquareOf(kernels, head_, keys_, array_.time_stride, width_);
  }
  return *largest_square_;
}

HeadWalk::HeadWalk(const Attention& attention, const AttentionPlan& plan)
    : a_(attention),
      plan_(plan),
      hides_(a_.mask.data != nullptr || a_.first_position),
      has_factors_(a_.dropout > 0 || (hides_ && a_.zeroes_hidden)),
      // An odd number of cache lines, so that a column spreads over the cache's sets.
      stride_((plan.block_keys / kKeyGrain | 1) * kKeyGrain),
      keys_(a_, plan, a_.key, a_.width, true),
      queries_(plan.block_rows * a_.width),
      scores_(block_size() * (has_factors_ ? 2 : 1)) {}

void HeadWalk::StartTask(int64_t task) {
  task_ = task;
  batch_ = task / plan_.parts / a_.key_heads;
  key_head_ = task / plan_.parts % a_.key_heads;
  next_row_ = task % plan_.parts * plan_.block_rows;
  keys_.Start(batch_, key_head_);
}

bool HeadWalk::NextRows() {
  if (next_row_ >= plan_.rows) return false;
  first_row_ = next_row_;
  next_row_ += plan_.parts * plan_.block_rows;
  rows_ = std::min(plan_.block_rows, plan_.rows - first_row_);
  const int64_t group = a_.heads / a_.key_heads;
  int64_t member = first_row_ % group;
  int64_t query = first_row_ / group;
  for (int64_t row = 0; row < rows_; ++row) {
    places_[row] = {key_head_ * group + member, query};
    masks_[row] = MasksOf(row);
    kernels_.scale(RowOf(a_.query, row), a_.scale, a_.width, &queries_[row * a_.width]);
    if (++member == group) {
      member = 0;
      ++query;
    }
  }
  FindEndOfSeenKeys();
  return true;
}

QueryMasks HeadWalk::MasksOf(int64_t row) const {
  const auto [head, query] = places_[row];
  const auto number = static_cast<uint64_t>((batch_ * a_.heads + head) * a_.queries + query);
  QueryMasks masks = {nullptr, 0, nullptr, a_.keys, number * static_cast<uint64_t>(a_.keys)};
  if (a_.first_position)
    masks.end = std::clamp<int64_t>(*a_.first_position + query + 1, 0, a_.keys);
  if (a_.bias.data != nullptr) {
    const float* const bias = RowOf(a_.bias, row);
    if (a_.bias.last_varies) {
      masks.bias = bias;
    } else {
      masks.uniform_bias = *bias;
    }
  }
  if (a_.mask.data != nullptr) {
    const bool* const mask = RowOf(a_.mask, row);
    if (a_.mask.last_varies) {
      masks.mask = mask;
    } else if (!*mask) {
      masks.end = 0;
    }
  }
  return masks;
}

void HeadWalk::FindEndOfSeenKeys() {
  end_of_seen_ = a_.keys;
  // With few rows, to find that keys can be left out would cost as much as they do.
  if (!plan_.packs) return;
  ceiling_ = hides_ ? a_.hidden : -std::numeric_limits<float>::infinity();
  int64_t end = 0;
  for (int64_t row = rows_; row-- > 0 && end < a_.keys;) {
    const QueryMasks& masks = masks_[row];
    int64_t own = masks.end;
    if (masks.mask != nullptr) own = StartOfHiddenRun(masks.mask, end, own);
    if (masks.bias != nullptr) {
      own = kernels_.start_of_low_run(masks.bias, end, own, kLowBias, ceiling_);
    }
    if (own == 0) return;
    end = std::max(end, own);
  }
  end_of_seen_ = std::min(CeilDivide(end, kKeyGrain) * kKeyGrain, a_.keys);
}

bool HeadWalk::RestIsNegligible(float least_shift) {
  // The margins are for rounding, and exp(-105) is 0 in float32.
  const double reach =
      1.01 * std::sqrt(double{keys_.LargestSquare(kernels_)} *
                       LargestSquareOf(kernels_, queries_.data(), rows_, a_.width, a_.width));
  return reach < 1e30 && ceiling_ < 0 && reach + 0.999 * ceiling_ - least_shift < -105;
}

ScoreBlock HeadWalk::Scores(int64_t first_key, int64_t end) {
  const ScoreBlock block = {
      scores_.data(), stride_, rows_, first_key, std::min(plan_.block_keys, end - first_key),
      masks_};
  keys_.Compare(queries_.data(), block);
  if (hides_ || a_.bias.data != nullptr) kernels_.mask(block, a_.hidden, a_.replaces_hidden);
  return block;
}

const float* HeadWalk::Factors(const ScoreBlock& block) const {
  if (!has_factors_) return nullptr;
  kernels_.fill_factors(block.In(&scores_[block_size()]), a_);
  return &scores_[block_size()];
}

}  // namespace capstan::cpu
