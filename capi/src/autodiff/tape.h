#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "autodiff/stray_inputs.h"
#include "autodiff/sweep.h"
#include "runtime/frame.h"

namespace capstan {

// A recording that threads may share, with its life cycle:
//   const auto tape = New<Tape>();
//   const Frame frame = tape->Start(CurrentFrame());
//   tape->Watch(x);
//   { const FrameScope scope(frame); y = x * x; }
//   dx = tape->Differentiate({.targets = {&y, 1}, .sources = {&x, 1}})[0].ToDense();
// A long one frees the calls whose results nobody holds any more, so it may be forgotten.
class Tape final : public Recorder {
 public:
  explicit Tape(bool persistent = false, bool watches_accessed_variables = true)
      : persistent_(persistent), watches_accessed_(watches_accessed_variables) {}

  // Returns the frame under which ops are recorded. The tape holds that frame's resource scope
  // open.
  Frame Start(const Frame& outer);
  void Stop();
  // Stops for good, and frees what was saved.
  void Close();
  bool is_running() const { return running_ && !spent_; }

  void Watch(const Tensor& tensor);
  Tensors WatchedVariables() const;

  // These run under the current frame, so outer tapes record them.
  std::vector<Gradient> Differentiate(const GradientRequest& request);
  Tensors Jacobians(const Tensor& target, TensorSpan sources, bool zeros_if_unconnected = false);

  // Why `source` has no gradient. Empty if it has one.
  std::string Explain(TensorSpan targets, const Tensor& source);

  void Record(const Op& op, TensorSpan inputs, TensorSpan outputs) override;
  bool Wants(TensorSpan inputs) override;
  void VariableAccessed(const Tensor& variable) override;
  bool closed() const override { return spent_; }

 private:
  bool WatchesOnRead(const Tensor& input) const;
  void WatchLocked(const Tensor& tensor);
  void AdmitStrays(TensorSpan targets, TensorSpan sources);
  // Returns what is to be freed after the lock.
  std::shared_ptr<Recording> Shrink();
  void Spend();
  // What to sweep with no lock held: a copy if the tape is persistent, or else the real one.
  std::shared_ptr<Recording> TakeRecording(TensorSpan targets, TensorSpan sources);

  // Below these a recording is not worth pruning.
  static constexpr size_t kFewEntries = 1 << 10;
  static constexpr int64_t kFewElements = 1 << 20;

  const bool persistent_;
  const bool watches_accessed_;
  std::atomic<bool> running_ = false;
  std::atomic<bool> spent_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<Recording> recording_ = std::make_shared<Recording>();
  Tensors variables_;
  ScopeHold resources_;
  TapeWatch watch_;
  StrayInputs strays_{watch_, watches_accessed_};
  int tapes_around_ = 0;
  size_t entry_limit_ = kFewEntries;
  int64_t element_limit_ = kFewElements;
};

// Whether `tensor` is the concrete handle of a trainable variable.
bool IsTrainableVariable(const Tensor& tensor);

}  // namespace capstan
