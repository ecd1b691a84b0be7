#pragma once

#include <array>
#include <functional>
#include <vector>

#include "cpu/gemm/packed_matrix.h"
#include "cpu/recurrent/loop.h"

// What the forward and the backward loop share: their products, and how threads divide a step.

namespace capstan::cpu {

// Some members of the batch, and some units of each.
struct StepPiece {
  int64_t first_member;
  int64_t members;
  int64_t first_unit;
  int64_t units;
  int64_t share;  // How many other ranges of units come before.
};

// A matrix with a row for each member of the batch.
template <typename T>
struct MemberRows {
  T* At(int64_t member, int64_t unit = 0) const { return data + member * stride + unit; }
  MemberRows From(int64_t column) const { return {data + column, stride}; }

  T* data;
  int64_t stride;
};

// The rows that a step has in a sequence of that width.
template <typename T>
MemberRows<T> RowsOfStep(const RecurrentLoop& loop, T* sequence, int64_t width, int64_t step) {
  return {sequence + loop.RowAt(step, 0) * width, loop.member_stride() * width};
}

// The sequences in a workspace. The states are those from before each step.
template <typename T>
struct SavedSequences {
  SavedSequences(const RecurrentLoop& loop, T* workspace)
      : hidden(workspace),
        cell(hidden + loop.rows() * loop.units),
        slots(loop.cell == CellKind::kLstm ? cell + loop.rows() * loop.units : cell) {}

  T* hidden;
  T* cell;
  T* slots;
};

// Which steps a member skips, and at which its output is zero and not its hidden state.
class StepMask {
 public:
  explicit StepMask(const RecurrentLoop& loop);

  bool Skips(int64_t step, int64_t member) const {
    return loop_.mask != nullptr && !loop_.mask[loop_.RowAt(step, member)];
  }
  bool Hides(int64_t step, int64_t member) const {
    return Skips(step, member) && (!loop_.repeats_output || step < first_steps_[member]);
  }

 private:
  const RecurrentLoop& loop_;
  std::vector<int64_t> first_steps_;
};

// The square part of the kernel that each gate has, packed.
class GateMatrices {
 public:
  GateMatrices(const RecurrentLoop& loop, bool transposed);

  // That piece of `to`, which starts at the piece's first unit, is or gains `from` times the gate's
  // matrix.
  void Multiply(int gate, const StepPiece& piece, MemberRows<const float> from,
                MemberRows<float> to, bool accumulate) const;
  // A piece starts at a multiple of this many units.
  int64_t grain() const { return matrices_[0]->panel_columns(); }

 private:
  int64_t units_;
  std::array<Ref<const PackedMatrix>, 4> matrices_;
};

// Calls `run` on pieces that cover each stage of `rounds` steps. When it is called, all units of
// its members have been through the stages before.
using PieceFunction = std::function<void(int64_t round, int stage, const StepPiece& piece)>;
void ForEachStepPiece(const RecurrentLoop& loop, int64_t rounds, int64_t grain,
                      const PieceFunction& run);

}  // namespace capstan::cpu
