#pragma once

#include <algorithm>
#include <string>

#include "model/onnx/node_call.h"
#include "model/onnx/translators/arrays/extent.h"

namespace capstan::onnx::vision {

// What a Resize or Upsample node does to one axis.
struct ResizedAxis {
  std::optional<double> KnownScale() const;

  int axis = 0;
  Extent input;
  Extent output;
  // Scalars of the plan's `real` type. The last two are only for tf_crop_and_resize.
  Tensor scale;
  Tensor roi_start;
  Tensor roi_end;
  bool scale_is_ratio = false;  // Whether it is known to be the output over the input.
};

// A Resize or Upsample node, with the differences between opsets settled.
struct ResizePlan {
  ResizePlan(const NodeCall& n, bool is_upsample);

  bool crops() const { return transformation == "tf_crop_and_resize"; }
  // Where each element of the output lies in the input.
  Tensor Positions(const ResizedAxis& axis) const;

  std::string mode;
  std::string transformation = "asymmetric";
  // Empty before opset 11, where ONNX Runtime rounds down to enlarge and up to shrink.
  std::string nearest_mode;
  bool antialias;
  bool exclude_outside;
  float cubic_coeff_a;
  DType real = DType::kFloat32;
  std::vector<ResizedAxis> axes;  // Without those that are known to stay as they are.
};

// Calls `compute`, whose operands are all that it reads. If they hold data it runs now, and a trace
// gets only the results.
template <typename Compute>
Tensors FoldedIfKnown(const Tensors& operands, const Compute& compute) {
  if (!std::ranges::all_of(operands, [](const Tensor& x) { return !x || x.has_data(); })) {
    return compute();
  }
  Tensors results;
  {
    const FrameScope eager(EmptyFrame());
    results = compute();
  }
  for (const Tensor& result : results) {
    if (result) Literal(result);
  }
  return results;
}

}  // namespace capstan::onnx::vision
