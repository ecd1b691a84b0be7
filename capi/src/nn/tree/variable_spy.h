#pragma once

#include <mutex>

#include "nn/tree/layer.h"
#include "runtime/frame.h"

namespace capstan::nn {

// Sits among a frame's tapes, and sees which trainable variables the host's forward function reads.
// That is how a layer or a weight that was never registered comes to light.
class VariableSpy final : public Recorder {
 public:
  // While it lives, this thread's reads are put down to a layer.
  class Reader {
   public:
    explicit Reader(const Layer& layer);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader();

   private:
    friend class VariableSpy;

    const Layer& layer_;
    const Reader* outer_;
  };

  static bool IsIn(const Frame& frame);

  // Stops, and gives each variable that was read.
  std::vector<Layer::Use> Finish();

  void Record(const Op& op, TensorSpan inputs, TensorSpan outputs) override;
  bool Wants(TensorSpan /*inputs*/) override { return false; }
  bool closed() const override { return finished_; }

 private:
  std::atomic<bool> finished_ = false;
  std::mutex mutex_;
  std::unordered_set<uint64_t> seen_;
  std::vector<Layer::Use> uses_;
};

}  // namespace capstan::nn
