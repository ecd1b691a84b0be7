#pragma once

#include "formats/tensorflow/summary/summary_writer.h"
#include "nn/fit/plan.h"

namespace capstan::nn::fit {

// Writes a run's figures for TensorBoard.
class Board {
 public:
  explicit Board(TensorBoard settings);

  bool WantsStep(int64_t step) const {
    return settings_.every_steps > 0 && step % settings_.every_steps == 0;
  }
  void WriteStep(int64_t step, const Figures& figures) const;
  void WriteEpoch(int64_t epoch, const Figures& figures, const Layer& model) const;

 private:
  void Write(const char* prefix, int64_t step, const Figures& figures) const;

  TensorBoard settings_;
  Ref<SummaryWriter> writer_ = New<SummaryWriter>();
};

}  // namespace capstan::nn::fit
