#include "cpu/fused/tiled_loops.h"

#include <algorithm>

#include "core/allocator.h"
#include "cpu/copy/copy_loops.h"
#include "cpu/threads/parallel.h"

namespace capstan::cpu {
namespace {

// A dozen tiles of float32 fit in the first-level cache.
constexpr int64_t kTile = 1024;
constexpr size_t kTileBytes = kTile * sizeof(double);

// Operands with this many elements have left the caches that a core has to itself.
constexpr int64_t kPrefetchedSize = 1 << 19;
constexpr int64_t kCacheLine = 64;

// Writes elements [start, start + length) of the whole, a block of equal rows at a time.
void Expand(const void* source, size_t element_bytes, Spread spread, int64_t start, int64_t length,
            void* target) {
  const auto element = static_cast<int64_t>(element_bytes);
  const auto* const from = static_cast<const char*>(source);
  auto* to = static_cast<char*>(target);
  // A row is either all of the input, or copies of one of its elements.
  const bool repeats_all = spread.run == 1;
  const int64_t width = repeats_all ? spread.count : spread.run;
  for (const int64_t end = start + length; start < end;) {
    const int64_t index = start / spread.run % spread.count;
    const int64_t columns = std::min(width - start % width, end - start);
    int64_t rows = columns == width ? (end - start) / width : 1;
    if (!repeats_all) rows = std::min(rows, spread.count - index);
    CopyBlock(element, from + index * element, to,
              {rows, repeats_all ? 0 : element, width * element},
              {columns, repeats_all ? element : 0, element});
    start += rows * columns;
    to += rows * columns * element;
  }
}

}  // namespace

std::optional<Spread> SpreadOf(const Tensor& part, const Shape& whole) {
  if (part.rank() > whole.rank()) return std::nullopt;
  Spread spread{1, part.size()};
  int axis = 1;
  for (; axis <= part.rank() && part.dim(-axis) == 1; ++axis) spread.run *= whole[-axis];
  for (int64_t left = part.size(); left > 1; left /= part.dim(-axis++)) {
    if (part.dim(-axis) != whole[-axis]) return std::nullopt;
  }
  return spread;
}

TiledLoops::TiledLoops(int num_inputs, std::vector<Stage> stages)
    : num_inputs_(num_inputs),
      stages_(std::move(stages)),
      last_use_(num_inputs + stages_.size(), -1) {
  for (int s = 0; s < std::ssize(stages_); ++s) {
    for (const int operand : stages_[s].operands) last_use_[operand] = s;
    num_results_ = std::max(num_results_, stages_[s].result + 1);
    cost_of_block_ += static_cast<int64_t>(stages_[s].loop.cost);
  }
  AssignBuffers();
}

void TiledLoops::AssignBuffers() {
  std::vector<int> owners;  // The operand that each buffer holds.
  for (int s = 0; s < std::ssize(stages_); ++s) {
    if (stages_[s].result >= 0) continue;
    const auto is_free = [&](int owner) { return last_use_[owner] < s; };
    const auto buffer = std::ranges::find_if(owners, is_free) - owners.begin();
    if (buffer == std::ssize(owners)) owners.emplace_back();
    owners[buffer] = num_inputs_ + s;
    stages_[s].buffer = static_cast<int>(buffer);
  }
  num_buffers_ = static_cast<int>(owners.size());
}

// One run over concrete operands.
class TiledLoops::Pass {
 public:
  Pass(const TiledLoops& loops, TensorSpan inputs, std::span<const Spread> spreads,
       TensorSpan outputs)
      : loops_(loops),
        inputs_(inputs),
        spreads_(spreads),
        outputs_(outputs),
        size_(outputs[0].size()) {
    for (const TensorSpan tensors : {inputs, outputs}) {
      for (const Tensor& tensor : tensors) {
        if (size_ < kPrefetchedSize || tensor.size() != size_) continue;
        const auto element = static_cast<int64_t>(SizeOf(tensor.dtype()));
        const int64_t lines = kTile * element / kCacheLine / std::ssize(loops.stages_) + 1;
        prefetched_.push_back({tensor.data<char>(), element, lines * kCacheLine});
      }
    }
  }

  void Run(int64_t first_tile, int64_t end_tile) const {
    const auto spread_inputs =
        std::ranges::count_if(spreads_, [&](Spread s) { return IsSpread(s); });
    const Scratch<char> tiles((loops_.num_buffers_ + spread_inputs) * kTileBytes);
    SmallVector<const void*, 64> operands(loops_.last_use_.size());
    for (int64_t tile = first_tile; tile < end_tile; ++tile) {
      const int64_t start = tile * kTile;
      const int64_t length = std::min(kTile, size_ - start);
      PointAtInputs(start, length, tile == first_tile,
                    tiles.data() + loops_.num_buffers_ * kTileBytes, operands.data());
      RunStages(start, length, tiles.data(), operands.data());
    }
  }

 private:
  struct Prefetched {
    const char* data;
    int64_t element;
    int64_t share;  // The bytes of a tile that one stage asks for.
  };

  bool IsSpread(Spread spread) const { return spread.count != 1 && spread.count != size_; }

  void PointAtInputs(int64_t start, int64_t length, bool is_first, char* tile,
                     const void** operands) const {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Spread spread = spreads_[i];
      const size_t element = SizeOf(inputs_[i].dtype());
      if (!IsSpread(spread)) {
        operands[i] = inputs_[i].data<char>() + (spread.count == 1 ? 0 : start * element);
        continue;
      }
      const bool same_in_every_tile = kTile % (spread.run * spread.count) == 0;
      if (is_first || !same_in_every_tile)
        Expand(inputs_[i].raw(), element, spread, start, length, tile);
      operands[i] = std::exchange(tile, tile + kTileBytes);
    }
  }

  // Each stage asks for its share of the next tile, so that memory works while the loops do.
  // GCC drops a call that does nothing but prefetch, unless it is inlined.
  [[gnu::always_inline]] void Prefetch(int64_t start, int64_t stage) const {
    if (start + kTile > size_) return;
    for (const Prefetched& operand : prefetched_) {
      const char* const tile = operand.data + start * operand.element;
      const int64_t end = std::min(kTile * operand.element, (stage + 1) * operand.share);
      for (int64_t i = stage * operand.share; i < end; i += kCacheLine) {
        __builtin_prefetch(tile + i, 0, 2);
      }
    }
  }

  void RunStages(int64_t start, int64_t length, char* tiles, const void** operands) const {
    const void** next = operands + inputs_.size();
    for (const Stage& stage : loops_.stages_) {
      const size_t element = SizeOf(stage.dtype);
      char* out = stage.result >= 0 ? outputs_[stage.result].data<char>() + start * element
                                    : tiles + stage.buffer * kTileBytes;
      const void* in[kMaxLoopInputs] = {};
      uint32_t repeated = 0;
      for (size_t k = 0; k < stage.operands.size(); ++k) {
        const size_t operand = stage.operands[k];
        in[k] = operands[operand];
        if (operand < inputs_.size() && spreads_[operand].count == 1) repeated |= 1U << k;
      }
      if (stage.loop.run != nullptr) {
        stage.loop.run(in, repeated, out, length);
      } else if (in[0] != out) {
        Expand(in[0], element, repeated != 0 ? Spread{length, 1} : Spread{1, length}, 0, length,
               out);
      }
      *next++ = out;
      Prefetch(start + kTile, &stage - loops_.stages_.data());
    }
  }

  const TiledLoops& loops_;
  TensorSpan inputs_;
  std::span<const Spread> spreads_;
  TensorSpan outputs_;
  int64_t size_;
  SmallVector<Prefetched, 8> prefetched_;
};

Tensors TiledLoops::Run(TensorSpan inputs, std::span<const Spread> spreads,
                        const Shape& whole) const {
  Tensors outputs(num_results_);
  for (int s = 0; s < std::ssize(stages_); ++s) {
    const Stage& stage = stages_[s];
    if (stage.result < 0) continue;
    Tensor& output = outputs[stage.result];
    for (int i = 0; i < num_inputs_ && !output; ++i) {
      const Tensor& input = inputs[i];
      const bool is_spent = last_use_[i] <= s && input.IsUnique();
      if (is_spent && input.dtype() == stage.dtype && input.shape() == whole)
        output = input.Alias();
    }
    if (!output) output = Tensor::Allocate(stage.dtype, whole);
  }
  const Pass pass(*this, inputs, spreads, outputs);
  ParallelFor((outputs[0].size() + kTile - 1) / kTile, cost_of_block_ * (kTile / kLoopBlock),
              [&](int64_t begin, int64_t end) { pass.Run(begin, end); });
  return outputs;
}

}  // namespace capstan::cpu
