#include <algorithm>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/recurrent/gates.h"
#include "cpu/recurrent/loop.h"
#include "cpu/recurrent/steps.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kLineFloats = kAlignment / sizeof(float);
constexpr int64_t kGapFloats = 1024;
// With more, the waits for memory overlap by themselves.
constexpr int64_t kMostPrefetchedMembers = 4;

class ForwardLoop {
 public:
  ForwardLoop(const RecurrentLoop& loop, float* outputs, CellStates<float> last, float* workspace)
      : loop_(loop),
        has_cell_(loop.cell == CellKind::kLstm),
        outputs_(outputs),
        last_(last),
        workspace_(workspace),
        mask_(loop),
        matrices_(loop, false),
        kernels_(GateKernelsFor(loop.cell)),
        state_stride_(CeilDivide(loop.units, kLineFloats) * kLineFloats),
        products_(ProductsBefore(CeilDivide(loop.units, matrices_.grain()), state_stride_)),
        states_(loop.batch * 4 * state_stride_),
        slots_(workspace == nullptr && loop.stages() == 2 ? loop.batch * kSavedSlots * loop.units
                                                          : 0) {}

  void Run(CellStates<const float> first) const {
    const int64_t units = loop_.units;
    for (int64_t member = 0; member < loop_.batch; ++member) {
      std::copy_n(first.hidden + member * units, units, StateBefore(0, false).At(member));
      if (has_cell_)
        std::copy_n(first.cell + member * units, units, StateBefore(0, true).At(member));
    }
    ForEachStepPiece(loop_, loop_.steps, matrices_.grain(),
                     [this](int64_t step, int stage, const StepPiece& piece) {
                       if (piece.members <= kMostPrefetchedMembers) Prefetch(step, piece);
                       Multiply(step, stage, piece);
                       ApplyGates(step, stage, piece);
                     });
  }

 private:
  // A piece's own vectors for each slot.
  struct Slots {
    MemberRows<float> rows;  // From its first unit.
    int64_t stride;
  };

  // Each range of units has its own together, and apart from the others', whose lines its core
  // would else prefetch. A spare line after each row spreads the rows over the cache's sets.
  int64_t ProductsBefore(int64_t share, int64_t unit) const {
    return loop_.batch * (kSavedSlots * unit + share * kLineFloats) + share * kGapFloats;
  }

  Slots Products(const StepPiece& piece) const {
    const bool is_last = piece.first_unit + piece.units == loop_.units;
    const int64_t room = is_last ? state_stride_ - piece.first_unit : piece.units;
    return {{&products_[ProductsBefore(piece.share, piece.first_unit)],
             kSavedSlots * room + kLineFloats},
            piece.units};
  }

  // The rows of all units, which the gradient or a second stage reads. Else it has no data.
  MemberRows<float> SharedSlots(int64_t step) const {
    const int64_t width = kSavedSlots * loop_.units;
    if (workspace_ == nullptr) return {loop_.stages() == 2 ? slots_.data() : nullptr, width};
    return RowsOfStep(loop_, SavedSequences(loop_, workspace_).slots, width, step);
  }

  // Without a workspace, two places take turns.
  MemberRows<float> StateBefore(int64_t step, bool is_cell) const {
    if (step == loop_.steps) return {is_cell ? last_.cell : last_.hidden, loop_.units};
    if (workspace_ != nullptr) {
      const SavedSequences saved(loop_, workspace_);
      return RowsOfStep(loop_, is_cell ? saved.cell : saved.hidden, loop_.units, step);
    }
    const int64_t place = step % 2 + (is_cell ? 2 : 0);
    return {&states_[loop_.batch * place * state_stride_], state_stride_};
  }

  // Another core may have these, and a step is too short to wait for each line in turn.
  void Prefetch(int64_t step, const StepPiece& piece) const {
    const auto fetch = [](const float* first, int64_t count) {
      for (int64_t i = 0; i < count; i += kLineFloats) __builtin_prefetch(first + i);
    };
    const auto projected = RowsOfStep(loop_, loop_.projected, loop_.gates() * loop_.units, step);
    for (int64_t i = piece.first_member; i < piece.first_member + piece.members; ++i) {
      fetch(StateBefore(step, false).At(i), loop_.units);
      // Writing takes a line from the cores that have read it.
      float* const next = StateBefore(step + 1, false).At(i, piece.first_unit);
      for (int64_t unit = 0; unit < piece.units; unit += kLineFloats) next[unit] = 0;
      for (int gate = 0; gate < loop_.gates(); ++gate) {
        fetch(projected.At(i, loop_.columns[gate] + piece.first_unit), piece.units);
      }
    }
  }

  void Multiply(int64_t step, int stage, const StepPiece& piece) const {
    const Slots products = Products(piece);
    const auto multiply = [&](int gate, MemberRows<float> from) {
      matrices_.Multiply(gate, piece, {from.data, from.stride},
                         products.rows.From(gate * products.stride), false);
    };
    if (stage == 1) {
      return multiply(kGruCandidate, SharedSlots(step).From(kRecalledSlot * loop_.units));
    }
    const MemberRows<float> hidden = StateBefore(step, false);
    const int gates = loop_.stages() == 2 ? 2 : loop_.gates();
    // To and fro, so that a step starts with the weights that are sure to be in the cache.
    for (int i = 0; i < gates; ++i) multiply(step % 2 == 0 ? i : gates - 1 - i, hidden);
  }

  void ApplyGates(int64_t step, int stage, const StepPiece& piece) const {
    const int64_t unit = piece.first_unit;
    const auto projected = RowsOfStep(loop_, loop_.projected, loop_.gates() * loop_.units, step);
    const Slots products = Products(piece);
    const MemberRows<float> shared = SharedSlots(step);
    const Slots saved = shared.data != nullptr ? Slots{shared.From(unit), loop_.units} : products;
    const MemberRows<float> before[] = {StateBefore(step, false), StateBefore(step, has_cell_)};
    const MemberRows<float> after[] = {StateBefore(step + 1, false),
                                       StateBefore(step + 1, has_cell_)};
    for (int64_t i = piece.first_member; i < piece.first_member + piece.members; ++i) {
      const ForwardRun run = {piece.units,
                              products.stride,
                              saved.stride,
                              loop_.columns,
                              projected.At(i, unit),
                              has_cell_ ? nullptr : loop_.bias + unit,
                              products.rows.At(i),
                              saved.rows.At(i),
                              {before[0].At(i, unit), before[1].At(i, unit)},
                              {after[0].At(i, unit), after[1].At(i, unit)}};
      kernels_.forward[stage](run);
      if (stage + 1 == loop_.stages()) Finish(step, i, unit, run);
    }
  }

  void Finish(int64_t step, int64_t member, int64_t unit, const ForwardRun& run) const {
    if (mask_.Skips(step, member)) {
      std::copy_n(run.before.hidden, run.count, run.after.hidden);
      if (has_cell_) std::copy_n(run.before.cell, run.count, run.after.cell);
    }
    if (!loop_.keeps_outputs && step + 1 < loop_.steps) return;
    const int64_t row = loop_.keeps_outputs ? loop_.RowAt(step, member) : member;
    float* const output = outputs_ + row * loop_.units + unit;
    if (mask_.Hides(step, member)) {
      std::fill_n(output, run.count, 0.0F);
    } else {
      std::copy_n(run.after.hidden, run.count, output);
    }
  }

  const RecurrentLoop& loop_;
  const bool has_cell_;
  float* const outputs_;
  const CellStates<float> last_;
  float* const workspace_;
  const StepMask mask_;
  const GateMatrices matrices_;
  const GateKernels kernels_;
  const int64_t state_stride_;
  const Scratch<float> products_;
  const Scratch<float> states_;
  const Scratch<float> slots_;
};

}  // namespace

int64_t WorkspaceFloats(const RecurrentLoop& loop) {
  return loop.rows() * loop.units * (kSavedSlots + (loop.cell == CellKind::kLstm ? 2 : 1));
}

void RunRecurrence(const RecurrentLoop& loop, CellStates<const float> first, float* outputs,
                   CellStates<float> last, float* workspace) {
  ForwardLoop(loop, outputs, last, workspace).Run(first);
}

}  // namespace capstan::cpu
