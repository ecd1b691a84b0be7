#include "nn/fit/reports/board.h"

#include "formats/tensorflow/summary/summary.h"
#include "runtime/variable.h"

namespace capstan::nn::fit {

Board::Board(TensorBoard settings) : settings_(std::move(settings)) {
  writer_->Open(settings_.directory, ".v2");
}

void Board::WriteStep(int64_t step, const Figures& figures) const { Write("step/", step, figures); }

void Board::WriteEpoch(int64_t epoch, const Figures& figures, const Layer& model) const {
  constexpr int kBuckets = 30;
  Write("", epoch, figures);
  if (settings_.histograms) {
    for (const auto& [path, variable] : model.NamedVariables()) {
      if (!Variable::Of(variable).trainable()) continue;
      WriteHistogram(EmptyFrame(),
                     {writer_->NewHandle(), "weights/" + path, variable, Tensor::Of(epoch)},
                     kBuckets);
    }
  }
  writer_->Flush();
}

void Board::Write(const char* prefix, int64_t step, const Figures& figures) const {
  for (const auto& [name, value] : figures) {
    WriteScalar(EmptyFrame(),
                {writer_->NewHandle(), prefix + name, Tensor::Of(value), Tensor::Of(step)});
  }
}

}  // namespace capstan::nn::fit
