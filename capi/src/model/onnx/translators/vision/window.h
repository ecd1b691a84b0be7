#pragma once

#include "model/onnx/node_call.h"
#include "model/onnx/translators/arrays/extent.h"

namespace capstan::onnx::vision {

enum class AutoPad : uint8_t { kNone, kSameUpper, kSameLower };

struct WindowAxis {
  // From the window's first element to its last.
  Extent reach() const { return (size - 1) * dilation + 1; }
  Extent output() const { return (input + before + after - reach()) / stride + 1; }
  // Splits `total` between the ends, with the odd element where `auto_pad` puts it.
  void Pad(const Extent& total, AutoPad auto_pad);

  Extent input;
  Extent size;
  int64_t stride = 1;
  int64_t dilation = 1;
  Extent before;  // Padding.
  Extent after;
};

// A window that slides over the spatial axes of channels-last tensors.
struct Window {
  // Reads the node's strides, dilations, pads and auto_pad, without applying the last.
  Window(const NodeCall& n, const Extents& inputs, const Extents& sizes);
  // Pads so that each output's length is the input's over the stride, if the node asks for that.
  void ApplyAutoPad();
  // Fails unless there is room for one window.
  void RequireFit() const;

  int rank() const { return static_cast<int>(axes.size()); }
  Extents inputs() const;
  Extents sizes() const;
  Extents outputs() const;
  bool IsDilated() const;
  bool IsPadded() const;
  // Whether TensorFlow's SAME padding puts the windows in the same places.
  bool IsSame() const;
  // Each axis's two paddings, with zeros for the batch and the channels.
  Extents Paddings() const;
  // Pads with zeros if `fill` is absent.
  Tensor Padded(const Tensor& x, const Tensor& fill = {}) const;

  // int64[windows, elements of one], both row-major: the pixel that each element lies over, or for
  // padding the number of pixels.
  Tensor Places() const;

  std::vector<WindowAxis> axes;
  AutoPad auto_pad = AutoPad::kNone;
};

// An attribute with `count` integers from `least` up, which are all `least` if it is left out.
Dims SizesAttr(const NodeCall& n, std::string_view name, int count, int64_t least);

// The attrs of a stock convolution or pool. Those have two or three spatial axes, so a window
// along one axis gets another ahead of it.
class StockWindow {
 public:
  // `takes_explicit` says whether the op for two axes has explicit padding.
  StockWindow(const Window& window, bool takes_explicit);

  bool is_planar() const { return rank_ < 3; }
  // Whether the caller has to pad the input.
  bool needs_padding() const { return needs_padding_; }
  const Attrs& attrs() const { return attrs_; }
  // With the batch, the channels and any added axis.
  Extents Spread(Extents spatial, const Extent& batch = 1, const Extent& channels = 1) const;
  Tensor Raised(const Tensor& x) const;
  Tensor Lowered(const Tensor& y) const;

 private:
  int rank_;
  bool needs_padding_ = false;
  Attrs attrs_;
};

}  // namespace capstan::onnx::vision
