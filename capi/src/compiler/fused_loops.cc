#include "compiler/fused_loops.h"

#include <algorithm>
#include <array>

#include "core/allocator.h"
#include "cpu/copy/copy_loops.h"
#include "cpu/threads/parallel.h"

namespace capstan {
namespace {

using Rule = Fusible::Rule;

// A dozen tiles of float32 fit in the first-level cache.
constexpr int64_t kTile = 1024;
constexpr size_t kTileBytes = kTile * sizeof(double);

// Operands with this many elements have left the caches that a core has to itself.
constexpr int64_t kPrefetchedSize = 1 << 19;
constexpr int64_t kCacheLine = 64;

// Element i of the whole is element i / run % count of the input.
struct Spread {
  int64_t run = 1;
  int64_t count = 1;
};

// Empty unless the dimensions that `part` really has are adjacent in `whole`.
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
    cpu::CopyBlock(element, from + index * element, to,
                   {rows, repeats_all ? 0 : element, width * element},
                   {columns, repeats_all ? element : 0, element});
    start += rows * columns;
    to += rows * columns * element;
  }
}

bool Broadcasts(std::string_view op) {
  constexpr std::array<std::string_view, 16> kOps = {
      "Add",          "AddV2", "Div",       "DivNoNan", "Greater",
      "GreaterEqual", "Less",  "LessEqual", "Maximum",  "Minimum",
      "Mul",          "Pow",   "RealDiv",   "SelectV2", "SquaredDifference",
      "Sub"};
  return std::ranges::count(kOps, op) > 0;
}

}  // namespace

std::optional<Fusible> Fusible::Of(const Program& program, const Program::Step& step) {
  if (!step.op || step.required || step.inputs.empty() || step.outputs.size() != 1) return {};
  constexpr DTypeSet kDTypes = {DType::kFloat32, DType::kFloat64, DType::kBool};
  const Op& op = *step.op;
  if (!kDTypes.Contains(program.values[step.outputs[0]].dtype)) return {};
  if (op.name() == "BroadcastTo") {
    const Tensor& dims = program.values[step.inputs[1]].constant;
    return dims && dims.rank() == 1 ? std::optional(Fusible{Rule::kBroadcastTo}) : std::nullopt;
  }
  const bool is_bias = op.name() == "BiasAdd" && op.attr<std::string>("data_format") == "NHWC";
  const cpu::Loops* loops = cpu::FindLoops(is_bias ? "AddV2" : op.name());
  const DType dtype = program.values[step.inputs.back()].dtype;
  if (loops == nullptr || !kDTypes.Contains(dtype)) return {};
  const cpu::Loop& loop = (*loops)[dtype];
  if (loop.run == nullptr || loop.widened) return {};
  if (is_bias) return Fusible{Rule::kBias, loop};
  // An attr could change what the loop has to do.
  if (!std::ranges::all_of(op.def().attrs, &AttrDef::inferred)) return {};
  return Fusible{Broadcasts(op.name()) ? Rule::kBroadcast : Rule::kSameShapes, loop};
}

FusedLoops::FusedLoops(const Program& program)
    : num_inputs_(program.num_arguments),
      num_results_(static_cast<int>(program.results.size())),
      last_use_(program.num_arguments + program.steps.size(), -1),
      one_by_one_(program) {
  std::vector<int> operand_of(program.values.size());
  for (int i = 0; i < num_inputs_; ++i) operand_of[i] = i;
  for (const Program::Step& step : program.steps) {
    Stage stage{*Fusible::Of(program, step), {}, program.values[step.outputs[0]].dtype};
    std::span<const int> inputs = step.inputs;
    if (stage.how.rule == Rule::kBroadcastTo) {
      stage.target = program.values[inputs[1]].constant.ToInts();
      inputs = inputs.first(1);
    }
    const int index = static_cast<int>(stages_.size());
    for (const int input : inputs)
      last_use_[stage.operands.emplace_back(operand_of[input])] = index;
    operand_of[step.outputs[0]] = num_inputs_ + index;
    cost_of_block_ += static_cast<int64_t>(stage.how.loop.cost);
    stages_.push_back(std::move(stage));
  }
  for (int i = 0; i < num_results_; ++i)
    stages_[operand_of[program.results[i]] - num_inputs_].result = i;
  AssignBuffers();
}

void FusedLoops::AssignBuffers() {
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

const Shape* FusedLoops::CommonShape(TensorSpan inputs) const {
  const Stage& first = stages_[0];
  const Shape* whole = &first.target;
  if (first.how.rule != Rule::kBroadcastTo) {
    const auto extent = [&](int i) { return std::pair(inputs[i].size(), inputs[i].rank()); };
    whole = &inputs[std::ranges::max(first.operands, {}, extent)].shape();
  }
  const auto is_whole = [&](int i) { return i >= num_inputs_ || inputs[i].shape() == *whole; };
  const auto fits = [&](const Stage& stage) {
    switch (stage.how.rule) {
      case Rule::kBroadcast:
        return std::ranges::any_of(stage.operands, is_whole);
      case Rule::kSameShapes:
        return std::ranges::all_of(stage.operands, is_whole);
      case Rule::kBias:
        return whole->rank() >= 2 && is_whole(stage.operands[0]) &&
               stage.operands[1] < num_inputs_ &&
               inputs[stage.operands[1]].shape() == Shape{(*whole)[-1]};
      case Rule::kBroadcastTo:
        return stage.target == *whole;
    }
    return false;
  };
  return std::ranges::all_of(stages_, fits) ? whole : nullptr;
}

// One run over concrete operands.
class FusedLoops::Pass {
 public:
  Pass(const FusedLoops& loops, TensorSpan inputs, std::span<const Spread> spreads,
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
      const void* in[cpu::kMaxLoopInputs] = {};
      uint32_t repeated = 0;
      for (size_t k = 0; k < stage.operands.size(); ++k) {
        const size_t operand = stage.operands[k];
        in[k] = operands[operand];
        if (operand < inputs_.size() && spreads_[operand].count == 1) repeated |= 1U << k;
      }
      if (stage.how.rule != Rule::kBroadcastTo) {
        stage.how.loop.run(in, repeated, out, length);
      } else if (in[0] != out) {
        Expand(in[0], element, repeated != 0 ? Spread{length, 1} : Spread{1, length}, 0, length,
               out);
      }
      *next++ = out;
      Prefetch(start + kTile, &stage - loops_.stages_.data());
    }
  }

  const FusedLoops& loops_;
  TensorSpan inputs_;
  std::span<const Spread> spreads_;
  TensorSpan outputs_;
  int64_t size_;
  SmallVector<Prefetched, 8> prefetched_;
};

Tensors FusedLoops::Run(const Frame& frame, Context& context, Tensors inputs) const {
  const Shape* whole = CommonShape(inputs);
  SmallVector<Spread, 16> spreads;
  for (size_t i = 0; whole != nullptr && i < inputs.size(); ++i) {
    const std::optional<Spread> spread = SpreadOf(inputs[i], *whole);
    if (!spread || inputs[i].size() == 0) whole = nullptr;
    spreads.push_back(spread.value_or(Spread()));
  }
  if (whole == nullptr || whole->NumElements() <= 0) {
    return one_by_one_.Run(frame, context, std::move(inputs));
  }

  Tensors outputs(num_results_);
  for (int s = 0; s < std::ssize(stages_); ++s) {
    const Stage& stage = stages_[s];
    if (stage.result < 0) continue;
    Tensor& output = outputs[stage.result];
    for (int i = 0; i < num_inputs_ && !output; ++i) {
      const Tensor& input = inputs[i];
      const bool is_spent = last_use_[i] <= s && input.IsUnique();
      if (is_spent && input.dtype() == stage.dtype && input.shape() == *whole)
        output = input.Alias();
    }
    if (!output) output = Tensor::Allocate(stage.dtype, *whole);
  }
  const Pass pass(*this, inputs, spreads, outputs);
  cpu::ParallelFor((outputs[0].size() + kTile - 1) / kTile,
                   cost_of_block_ * (kTile / cpu::kLoopBlock),
                   [&](int64_t begin, int64_t end) { pass.Run(begin, end); });
  return outputs;
}

}  // namespace capstan
