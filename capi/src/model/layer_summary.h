#pragma once

#include <string>
#include <vector>

#include "nn/tree/layer.h"

namespace capstan {

// The layers of a model, with their outputs and the numbers of their parameters.
struct LayerSummary {
  struct Row {
    std::string path;  // Within the model, so the model's own is empty.
    std::string kind;
    std::string outputs;  // Empty if they are not known.
    // Those of the layers in it are included. Moving statistics count as frozen.
    int64_t trainable = 0;
    int64_t frozen = 0;
    // For a further use of a shared layer, which has no counts: the path of its first row.
    std::string same_as;
  };

  std::string Text() const;

  // The model first, and each layer before its parts. A loaded model by itself has a row for each
  // group of its variables.
  std::vector<Row> rows;
};

// With `inputs`, the layer is built for them if need be. Without, it must have been built, and no
// op runs: the shapes are those for the inputs of its first call, in batches of any size.
LayerSummary Summarize(nn::Layer& layer, const std::vector<TensorType>& inputs = {});

}  // namespace capstan
