#pragma once

#include <memory>
#include <vector>

#include "formats/onnx/document.h"
#include "model/onnx/axes.h"
#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan::onnx {

// A value of an ONNX graph while it is translated: a tensor, a sequence of values, or absent.
//
// A tensor may be stored with its axes in another order than the graph's. A convolution leaves its
// result channels-last, the ops that do not mind hand it on as it is, and only one that does mind
// pays for a Transpose. All axes and shapes here are the graph's unless they say "stored".
class Value {
 public:
  Value() = default;
  Value(Tensor tensor) : stored_(std::move(tensor)) {}
  // The graph's axis i is the tensor's axis order[i].
  Value(Tensor stored, Dims order);
  static Value Sequence(std::vector<Value> items);
  // A variable is read, and a narrow type widened as `element_type` says.
  static Value Of(const StoredTensor& stored);

  explicit operator bool() const { return stored_ || items_; }
  bool is_sequence() const { return items_ != nullptr; }
  // Fails unless it is a sequence. All below fails unless it is a tensor.
  const std::vector<Value>& items() const;

  Tensor tensor() const;
  // Axis i of the result is the graph's axes[i].
  Tensor InOrder(const Dims& axes) const { return Transposed(axes).tensor(); }
  // Runs no op.
  Value Transposed(const Dims& permutation) const;

  const Tensor& stored() const;
  const Dims& order() const { return order_; }  // Empty if it is the graph's.
  // `axis` may be negative. Fails if it is out of range.
  int StoredAxis(int64_t axis) const;
  // The result of an op on stored() that kept its axes.
  Value WithStored(Tensor stored) const { return {std::move(stored), order_}; }

  DType dtype() const { return stored().dtype(); }
  Shape shape() const;
  // These two fail as FailUntilRun does while the rank is unknown. A length may be -1.
  int rank() const;
  int64_t dim(int64_t axis) const { return stored().dim(StoredAxis(axis)); }

  // Integers of 2 and 4 bits are held in 8, and floats of 4 and 8 bits in 32. Quantized integers
  // may be held in floats (held_integers.h). This is the type in the graph, as far as the ops that
  // made the value have said so with WithElementType.
  ElementType element_type() const;
  Value WithElementType(ElementType type) const;

 private:
  Tensor stored_;
  Dims order_;
  ElementType narrow_type_ = ElementType::kUndefined;
  std::shared_ptr<const std::vector<Value>> items_;
};

using Values = std::vector<Value>;

// For what a trace cannot know, such as a list of axes that is an input of the model. The model is
// then run op by op, which is right but slower.
[[noreturn]] void FailUntilRun(std::string_view what);

// From [batch, channels, space...] to [batch, space..., channels], and back.
Tensor ChannelsLast(const Value& x);
Value FromChannelsLast(Tensor x);

// Operands that broadcast against one another, stored in one order: that of the largest.
struct Aligned {
  explicit Aligned(const Values& operands);

  const Tensor& operator[](size_t i) const { return tensors[i]; }
  // For a result of the broadcast shape.
  Value Result(Tensor stored) const { return {std::move(stored), order}; }

  Tensors tensors;
  Dims order;
};

}  // namespace capstan::onnx
