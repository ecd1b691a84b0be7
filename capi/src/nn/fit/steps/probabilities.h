#pragma once

#include <mutex>
#include <unordered_map>

#include "nn/labels.h"
#include "runtime/frame.h"

namespace capstan::nn::fit {

// Sits among a frame's tapes while a model runs, and sees which results a softmax or a sigmoid
// made. The cross-entropies take logits, and would silently squash those a second time.
class ProbabilitySpy final : public Recorder {
 public:
  explicit ProbabilitySpy(const Frame& frame) : is_traced_(frame.trace) {}

  // For a loss of that kind of labels, in the current frame. Absent if `output` is no probability.
  Tensor LogitsOf(const Tensor& output, LabelKind labels) const;
  void Close() { closed_ = true; }

  void Record(const Op& op, TensorSpan inputs, TensorSpan outputs) override;
  // A function that runs shows its ops only to a recorder that wants them.
  bool Wants(TensorSpan /*inputs*/) override { return !is_traced_ && !closed_; }
  bool closed() const override { return closed_; }

 private:
  struct Squashed {
    bool by_softmax;
    Tensor logits;  // Absent if they are out of reach, or have another shape.
  };

  const bool is_traced_;
  std::atomic<bool> closed_ = false;
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, Squashed> found_;  // By the tensor's id.
};

}  // namespace capstan::nn::fit
