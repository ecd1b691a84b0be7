#include <algorithm>

#include "core/allocator.h"
#include "core/shape.h"
#include "cpu/recurrent/gates.h"
#include "cpu/recurrent/loop.h"
#include "cpu/recurrent/steps.h"

namespace capstan::cpu {
namespace {

constexpr int64_t kLineFloats = kAlignment / sizeof(float);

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
        // An odd number of lines, so that the rows spread over the cache's sets.
        product_stride_(kSavedSlots * state_stride_ + kLineFloats),
        scratch_(loop.batch * (product_stride_ + 4 * state_stride_)) {}

  void Run(CellStates<const float> first) const {
    const int64_t units = loop_.units;
    for (int64_t member = 0; member < loop_.batch; ++member) {
      std::copy_n(first.hidden + member * units, units, StateBefore(0, false).At(member));
      if (has_cell_)
        std::copy_n(first.cell + member * units, units, StateBefore(0, true).At(member));
    }
    ForEachStepPiece(loop_, loop_.steps, matrices_.grain(),
                     [this](int64_t step, int stage, const StepPiece& piece) {
                       Multiply(step, stage, piece);
                       ApplyGates(step, stage, piece);
                     });
  }

 private:
  MemberRows<float> Products() const { return {scratch_.data(), product_stride_}; }

  MemberRows<float> Slots(int64_t step) const {
    if (workspace_ == nullptr) return Products();
    return RowsOfStep(loop_, SavedSequences(loop_, workspace_).slots, kSavedSlots * loop_.units,
                      step);
  }

  // Without a workspace, two places take turns.
  MemberRows<float> StateBefore(int64_t step, bool is_cell) const {
    if (step == loop_.steps) return {is_cell ? last_.cell : last_.hidden, loop_.units};
    if (workspace_ != nullptr) {
      const SavedSequences saved(loop_, workspace_);
      return RowsOfStep(loop_, is_cell ? saved.cell : saved.hidden, loop_.units, step);
    }
    const int64_t place = step % 2 + (is_cell ? 2 : 0);
    return {&scratch_[loop_.batch * (product_stride_ + place * state_stride_)], state_stride_};
  }

  void Multiply(int64_t step, int stage, const StepPiece& piece) const {
    const auto multiply = [&](int gate, MemberRows<float> from) {
      matrices_.Multiply(gate, piece, {from.data, from.stride}, Products().From(gate * loop_.units),
                         false);
    };
    if (stage == 1) return multiply(kGruCandidate, Slots(step).From(kRecalledSlot * loop_.units));
    const MemberRows<float> hidden = StateBefore(step, false);
    const int gates = loop_.stages() == 2 ? 2 : loop_.gates();
    // To and fro, so that a step starts with the weights that are sure to be in the cache.
    for (int i = 0; i < gates; ++i) multiply(step % 2 == 0 ? i : gates - 1 - i, hidden);
  }

  void ApplyGates(int64_t step, int stage, const StepPiece& piece) const {
    const int64_t unit = piece.first_unit;
    const auto projected = RowsOfStep(loop_, loop_.projected, loop_.gates() * loop_.units, step);
    const MemberRows<float> slots = Slots(step);
    const MemberRows<float> before[] = {StateBefore(step, false), StateBefore(step, has_cell_)};
    const MemberRows<float> after[] = {StateBefore(step + 1, false),
                                       StateBefore(step + 1, has_cell_)};
    for (int64_t i = piece.first_member; i < piece.first_member + piece.members; ++i) {
      const ForwardRun run = {piece.units,
                              loop_.units,
                              loop_.columns,
                              projected.At(i, unit),
                              has_cell_ ? nullptr : loop_.bias + unit,
                              Products().At(i, unit),
                              slots.At(i, unit),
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
  const int64_t product_stride_;
  const Scratch<float> scratch_;  // The products, and then the places for the states.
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
