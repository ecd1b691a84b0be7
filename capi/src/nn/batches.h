#pragma once

#include "core/tensor.h"

// Cutting examples into batches. See capstan/batches.h.

namespace capstan::nn {

// This rank's share of the numbers below `count`. See Capstan_ShardIndices.
Tensor ShardIndices(int count, bool shuffle);

class Batching {
 public:
  Batching(TensorSpan data, int batch_size, bool shuffle, bool sharded);

  // The same on every rank.
  int num_batches() const;
  // Starts a pass: the examples' numbers in order, and where in them each batch ends.
  Tensors Deal() const;

 private:
  int examples_ = 0;
  int batch_size_;
  bool shuffle_;
  bool sharded_;
};

}  // namespace capstan::nn
