#include "capstan/tape.h"

#include <algorithm>

#include "abi/boundary.h"
#include "abi/capstan/tape_handle.h"
#include "abi/frames.h"
#include "capstan/gradient.h"
#include "runtime/call.h"

using namespace capstan;
using namespace capstan::abi;

namespace {

// Clears a result array, so that it holds no stale pointer if the call fails.
std::span<TFE_TensorHandle*> Results(TFE_TensorHandle** items, int count, const char* name) {
  const std::span<TFE_TensorHandle*> results = RequireArray(items, count, name);
  std::ranges::fill(results, nullptr);
  return results;
}

void Deliver(Tensors tensors, std::span<TFE_TensorHandle*> results) {
  for (size_t i = 0; i < results.size(); ++i) results[i] = ToHandle(std::move(tensors[i]));
}

// The earlier ones are freed after the lock, since that may call the host.
void SetLastGradients(TFE_Tape& tape, Tensors gradients) {
  const std::lock_guard lock(tape.mutex);
  std::swap(tape.last_gradients, gradients);
}

bool WantsZeros(Capstan_Unconnected unconnected) {
  const int choice = unconnected;
  Check(choice == CAPSTAN_UNCONNECTED_NULL || choice == CAPSTAN_UNCONNECTED_ZEROS,
        "{} is not a Capstan_Unconnected", choice);
  return choice == CAPSTAN_UNCONNECTED_ZEROS;
}

}  // namespace

TFE_Tape* Capstan_NewTape(unsigned char persistent, unsigned char watch_accessed_variables) {
  return Guard(nullptr, [&] {
    return New<TFE_Tape>(New<Tape>(persistent != 0, watch_accessed_variables != 0)).Detach();
  });
}

TFE_Tape* TFE_TapeSetNew(unsigned char persistent, unsigned char watch_accessed_variables) {
  TFE_Tape* tape = Capstan_NewTape(persistent, watch_accessed_variables);
  TFE_TapeSetAdd(tape);
  return tape;
}

void TFE_TapeSetAdd(TFE_Tape* tape) {
  Guard(nullptr, [&] { SetThreadFrame(Require(tape, "tape").tape->Start(ThreadFrame())); });
}

void TFE_TapeSetRemove(TFE_Tape* tape) {
  if (tape == nullptr) return;
  Guard(nullptr, [&] {
    tape->tape->Stop();
    SetThreadFrame(ThreadFrame().WithoutTape(tape->tape.get()));
  });
}

void TFE_DeleteTape(TFE_Tape* tape) {
  if (tape == nullptr) return;
  TFE_TapeSetRemove(tape);
  tape->tape->Close();
  tape->Release();
}

void TFE_TapeWatch(TFE_Tape* tape, TFE_TensorHandle* tensor) {
  Guard(nullptr, [&] { Require(tape, "tape").tape->Watch(RequireTensor(tensor, "tensor")); });
}

void TFE_TapeVariableAccessed(TFE_TensorHandle* variable) {
  Guard(nullptr, [&] {
    const Frame frame = ThreadFrame();
    for (const Ref<Recorder>& tape : frame.tapes) {
      tape->VariableAccessed(RequireTensor(variable, "variable"));
    }
  });
}

void Capstan_TapeGradients(Capstan_Frame* frame, TFE_Tape* tape, TFE_TensorHandle** targets,
                           int num_targets, TFE_TensorHandle** sources, int num_sources,
                           TFE_TensorHandle** output_gradients, Capstan_Unconnected unconnected,
                           TFE_TensorHandle** gradients, TFE_TensorHandle** row_indices,
                           TF_Status* status) {
  Guard(status, [&] {
    const auto gradient_results = Results(gradients, num_sources, "gradients");
    const auto index_results = Results(row_indices, row_indices ? num_sources : 0, "row_indices");
    const Tensors from = Held(RequireTensors(targets, num_targets, "targets"));
    const Tensors to = Held(RequireTensors(sources, num_sources, "sources"));
    const Tensors seeds =
        Held(BorrowAll(output_gradients, output_gradients ? num_targets : 0, "output_gradients"));
    const bool zeros = WantsZeros(unconnected);
    const Ref<Tape> held = Require(tape, "tape").tape;
    const Frame own_frame = HeldFrame(frame);
    const FrameScope scope(own_frame);
    const std::vector<Gradient> found = held->Differentiate({from, to, seeds});
    Tensors values(num_sources);
    Tensors indices(num_sources);
    for (int i = 0; i < num_sources; ++i) {
      values[i] = row_indices != nullptr ? found[i].values() : found[i].ToDense();
      indices[i] = found[i].indices();
      if (!values[i] && zeros) values[i] = ZerosFor(to[i]);
    }
    Deliver(std::move(values), gradient_results);
    Deliver(std::move(indices), index_results);
  });
}

void TFE_TapeGradients(TFE_Tape* tape, TFE_TensorHandle** targets, int num_targets,
                       TFE_TensorHandle** sources, int num_sources,
                       TFE_TensorHandle** output_gradients, TFE_TensorHandle** gradients,
                       TF_Status* status) {
  Guard(status, [&] {
    Capstan_Frame frame{ThreadFrame()};
    Capstan_TapeGradients(&frame, tape, targets, num_targets, sources, num_sources,
                          output_gradients, CAPSTAN_UNCONNECTED_NULL, gradients, nullptr, status);
  });
}

TFE_TensorHandle* TFE_TapeGradient(TFE_Tape* tape, TFE_TensorHandle** targets, int num_targets,
                                   TFE_TensorHandle** sources, int num_sources, TF_Status* status) {
  return Guard(status, [&] {
    const Ref<TFE_Tape> held = &Require(tape, "tape");
    SetLastGradients(*held, {});
    const Tensors from = Held(RequireTensors(targets, num_targets, "targets"));
    const Tensors to = Held(RequireTensors(sources, num_sources, "sources"));
    const Frame frame = ThreadFrame();
    const FrameScope scope(frame);
    Tensors dense;
    for (const Gradient& gradient : held->tape->Differentiate({from, to})) {
      dense.push_back(gradient.ToDense());
    }
    Tensor first = dense.empty() ? Tensor() : dense[0];
    SetLastGradients(*held, std::move(dense));
    return ToHandle(std::move(first));
  });
}

TFE_TensorHandle* TFE_TapeGradientAt(TFE_Tape* tape, int source_index, TF_Status* status) {
  return Guard(status, [&] {
    const std::lock_guard lock(Require(tape, "tape").mutex);
    const Tensors& gradients = tape->last_gradients;
    if (source_index < 0 || source_index >= std::ssize(gradients)) {
      Fail(Code::kOutOfRange, "there is no gradient {}: the last TFE_TapeGradient gave {}",
           source_index, gradients.size());
    }
    return ToHandle(gradients[source_index]);
  });
}

TFE_TensorHandle* Capstan_DenseGradient(Capstan_Frame* frame, TFE_TensorHandle* rows,
                                        TFE_TensorHandle* row_indices, TFE_TensorHandle* source,
                                        TF_Status* status) {
  return Guard(status, [&] {
    const FrameScope scope(FrameOf(frame));
    return ToHandle(Gradient::Rows(RequireTensor(rows, "rows"), Borrow(row_indices),
                                   ShapeOf(RequireTensor(source, "source"), DType::kInt64))
                        .ToDense());
  });
}

void Capstan_TapeJacobians(Capstan_Frame* frame, TFE_Tape* tape, TFE_TensorHandle* target,
                           TFE_TensorHandle** sources, int num_sources,
                           Capstan_Unconnected unconnected, TFE_TensorHandle** jacobians,
                           TF_Status* status) {
  Guard(status, [&] {
    const auto results = Results(jacobians, num_sources, "jacobians");
    const Ref<Tape> held = Require(tape, "tape").tape;
    const Frame own_frame = HeldFrame(frame);
    const FrameScope scope(own_frame);
    Deliver(held->Jacobians(Tensor(RequireTensor(target, "target")),
                            Held(RequireTensors(sources, num_sources, "sources")),
                            WantsZeros(unconnected)),
            results);
  });
}

Capstan_TensorList* Capstan_TapeWatchedVariables(TFE_Tape* tape, TF_Status* status) {
  return Guard(status, [&] {
    return new Capstan_TensorList{Require(tape, "tape").tape->WatchedVariables()};
  });
}

TF_Buffer* Capstan_TapeExplain(TFE_Tape* tape, TFE_TensorHandle** targets, int num_targets,
                               TFE_TensorHandle* source, TF_Status* status) {
  return Guard(status, [&] {
    return ToBuffer(Require(tape, "tape")
                        .tape->Explain(RequireTensors(targets, num_targets, "targets"),
                                       RequireTensor(source, "source")));
  });
}
