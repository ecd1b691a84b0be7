#include <algorithm>

#include "core/allocator.h"
#include "cpu/recurrent/gates.h"
#include "cpu/recurrent/loop.h"
#include "cpu/recurrent/steps.h"

namespace capstan::cpu {
namespace {

class BackwardLoop {
 public:
  BackwardLoop(const RecurrentLoop& loop, const float* workspace, const RecurrenceGradients& d)
      : loop_(loop),
        saved_(loop, workspace),
        d_(d),
        width_(loop.gates() * loop.units),
        resets_after_(loop.cell == CellKind::kGruResettingAfter),
        mask_(loop),
        kernels_(GateKernelsFor(loop.cell)),
        recalled_(resets_after_ ? loop.rows() * loop.units : loop.batch * loop.units) {}

  // A round ends the gradient of the hidden state that a step gave, and then undoes the step. The
  // last one only does the first half, for the first state.
  void UndoSteps() const {
    const GateMatrices matrices(loop_, true);
    ForEachStepPiece(loop_, loop_.steps + 1, matrices.grain(),
                     [&](int64_t round, int stage, const StepPiece& piece) {
                       const int64_t step = loop_.steps - 1 - round;
                       if (stage == 0 && round > 0) AddProducts(matrices, step + 1, piece);
                       if (step < 0) return;
                       if (stage == 1) {
                         matrices.Multiply(kGruCandidate, piece, OfProduct(kGruCandidate, step),
                                           Recalled(step).From(piece.first_unit), false);
                       }
                       UndoGates(step, stage, piece);
                     });
  }

  // Sums over all steps at once. Neighbours whose factors lie together share a product.
  void SumForWeights() const {
    if (loop_.cell == CellKind::kLstm) return SumForColumns(0, width_, kInputGate);
    const int64_t candidate = loop_.columns[kGruCandidate];
    SumForColumns(0, candidate, kUpdateGate);
    SumForColumns(candidate, candidate + loop_.units, kGruCandidate);
    SumForColumns(candidate + loop_.units, width_, kUpdateGate);
  }

 private:
  MemberRows<float> Recalled(int64_t step) const {
    return resets_after_ ? RowsOfStep(loop_, recalled_.data(), loop_.units, step)
                         : MemberRows<float>{recalled_.data(), loop_.units};
  }

  // The gradient of the kernel's product for a gate.
  MemberRows<const float> OfProduct(int gate, int64_t step) const {
    const MemberRows<float> rows =
        resets_after_ && gate == kGruCandidate
            ? Recalled(step)
            : RowsOfStep(loop_, d_.projected, width_, step).From(loop_.columns[gate]);
    return {rows.data, rows.stride};
  }

  void AddProducts(const GateMatrices& matrices, int64_t step, const StepPiece& piece) const {
    const int gates = loop_.stages() == 2 ? 2 : loop_.gates();
    // To and fro, as in the forward loop.
    for (int i = 0; i < gates; ++i) {
      const int gate = step % 2 == 0 ? i : gates - 1 - i;
      matrices.Multiply(gate, piece, OfProduct(gate, step),
                        {d_.states.hidden + piece.first_unit, loop_.units}, true);
    }
  }

  const float* OfOutput(int64_t step, int64_t member, int64_t unit) const {
    const bool is_kept = loop_.keeps_outputs || step + 1 == loop_.steps;
    if (d_.outputs == nullptr || !is_kept || mask_.Hides(step, member)) return nullptr;
    const int64_t row = loop_.keeps_outputs ? loop_.RowAt(step, member) : member;
    return d_.outputs + row * loop_.units + unit;
  }

  void UndoGates(int64_t step, int stage, const StepPiece& piece) const {
    const int64_t units = loop_.units;
    const int64_t unit = piece.first_unit;
    const bool has_cell = loop_.cell == CellKind::kLstm;
    for (int64_t i = piece.first_member; i < piece.first_member + piece.members; ++i) {
      const int64_t row = loop_.RowAt(step, i);
      const int64_t saved = row * units + unit;
      const int64_t carried = i * units + unit;
      kernels_.backward[stage](
          {piece.units,
           units,
           loop_.columns,
           mask_.Skips(step, i),
           saved_.slots + row * kSavedSlots * units + unit,
           {saved_.hidden + saved, has_cell ? saved_.cell + saved : nullptr},
           OfOutput(step, i, unit),
           {d_.states.hidden + carried, has_cell ? d_.states.cell + carried : nullptr},
           d_.projected + row * width_ + unit,
           Recalled(step).At(i, unit)});
    }
  }

  // For columns whose factors lie as those of `gate` do.
  void SumForColumns(int64_t begin, int64_t end, int gate) const {
    const int64_t units = loop_.units;
    const int64_t rows = loop_.rows();
    const int64_t columns = end - begin;
    if (columns == 0) return;
    const bool is_candidate = loop_.cell != CellKind::kLstm && gate == kGruCandidate;
    const MatrixView factors =
        is_candidate && !resets_after_
            ? MatrixView{saved_.slots + kRecalledSlot * units, kSavedSlots * units}
            : MatrixView{saved_.hidden, units};
    const MatrixView products = is_candidate && resets_after_
                                    ? MatrixView{recalled_.data(), units}
                                    : MatrixView{d_.projected + begin, width_};
    if (d_.kernel != nullptr && loop_.kernel.column_stride == 1) {
      MatMul({DType::kFloat32, units, columns, rows, factors.Transposed(), products,
              d_.kernel + begin, width_});
    } else if (d_.kernel != nullptr) {
      MatMul({DType::kFloat32, columns, units, rows, products.Transposed(), factors,
              d_.kernel + begin * units, units});
    }
    if (d_.bias == nullptr) return;
    const Scratch<float> ones(rows);
    std::fill_n(ones.data(), rows, 1.0F);
    MatMul({DType::kFloat32, 1, columns, rows, MatrixView{ones.data(), rows}, products,
            d_.bias + begin, width_});
  }

  const RecurrentLoop& loop_;
  const SavedSequences<const float> saved_;
  const RecurrenceGradients& d_;
  const int64_t width_;
  const bool resets_after_;
  const StepMask mask_;
  const GateKernels kernels_;
  // The gradient of a GRU's fourth slot: at every step if the weights' gradients want it.
  const Scratch<float> recalled_;
};

}  // namespace

void DifferentiateRecurrence(const RecurrentLoop& loop, const float* workspace,
                             const RecurrenceGradients& gradients) {
  const BackwardLoop backward(loop, workspace, gradients);
  backward.UndoSteps();
  backward.SumForWeights();
}

}  // namespace capstan::cpu
