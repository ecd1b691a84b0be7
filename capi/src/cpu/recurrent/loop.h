#pragma once

#include <array>
#include <cstdint>
#include <functional>

#include "cpu/gemm/matmul.h"

// The whole loop of an LSTM or a GRU in float32, and its gradient. The results do not depend on
// how the work is shared among threads.

namespace capstan::cpu {

enum class CellKind : uint8_t {
  kLstm,
  kGruResettingAfter,   // The reset gate scales the hidden state's product for the candidate,
  kGruResettingBefore,  // or the hidden state that goes into that product.
};

// The gates, by their numbers.
enum LstmGate : uint8_t { kInputGate, kForgetGate, kLstmCandidate, kOutputGate };
enum GruGate : uint8_t { kUpdateGate, kResetGate, kGruCandidate };

// No size is 0. A sequence has a row for each time and member of the batch.
struct RecurrentLoop {
  int gates() const { return cell == CellKind::kLstm ? 4 : 3; }
  int stages() const { return cell == CellKind::kGruResettingBefore ? 2 : 1; }
  int64_t rows() const { return steps * batch; }
  // The row that a step reads, and the distance to that of the next member.
  int64_t RowAt(int64_t step, int64_t member) const {
    const int64_t time = backwards ? steps - 1 - step : step;
    return is_time_major ? time * batch + member : member * steps + time;
  }
  int64_t member_stride() const { return is_time_major ? 1 : steps; }

  CellKind cell;
  int64_t steps;
  int64_t batch;
  int64_t units;
  bool is_time_major;
  bool backwards;
  bool keeps_outputs;              // If not, the outputs are only those of the last step.
  bool repeats_output;             // What a masked step gives: the output before it, or else zeros.
  std::array<int64_t, 4> columns;  // Where each gate starts in a row of `projected` or `kernel`.
  const float* projected;          // The input's share of each gate.
  MatrixView kernel;               // [units, gates * units]
  const float* bias;               // Only a GRU's: it is added to the kernel's product.
  const bool* mask;                // For each row, or null.
  // Called on the calling thread every few milliseconds. It may throw.
  std::function<void()> check_stop;
};

// Each is [batch, units]. A GRU has no cell state.
template <typename T>
struct CellStates {
  T* hidden;
  T* cell;
};

int64_t WorkspaceFloats(const RecurrentLoop& loop);

// Without a workspace, nothing is kept for the gradient.
void RunRecurrence(const RecurrentLoop& loop, CellStates<const float> first, float* outputs,
                   CellStates<float> last, float* workspace);

struct RecurrenceGradients {
  const float* outputs;      // Null if it is zero.
  CellStates<float> states;  // Those of the last states, which become those of the first.
  float* projected;
  float* kernel;  // Laid out as the kernel. It and the next are null unless they are wanted.
  float* bias;
};

void DifferentiateRecurrence(const RecurrentLoop& loop, const float* workspace,
                             const RecurrenceGradients& gradients);

}  // namespace capstan::cpu
