#pragma once

#include <optional>

#include "runtime/table/op.h"

namespace capstan {

class Context;
struct Frame;

// What a shape rule sees. Inputs and outputs are numbered flat, with lists spread out. Dtypes are
// already checked. An error needs no op name: the op entry adds it.
class ShapeContext {
 public:
  ShapeContext(const Op& op, TensorSpan inputs);

  const Op& op() const { return op_; }
  template <typename T>
  const T& attr(AttrName name) const {
    return op_.attr<T>(name);
  }

  TensorSpan inputs() const { return inputs_; }
  int num_inputs() const { return static_cast<int>(inputs_.size()); }
  // In a graph it has no data: ask the functions below for values.
  const Tensor& input(int i) const { return inputs_[i]; }
  const Shape& shape(int i) const { return inputs_[i].shape(); }
  const std::string& input_name(int i) const;

  // The input's shape, once checked. WithRank turns an unknown rank into unknown dimensions.
  Shape WithRank(int i, int rank) const;
  const Shape& WithRankAtLeast(int i, int rank) const;
  const Shape& WithRankAtMost(int i, int rank) const;
  // What two inputs that must have the same shape say together.
  Shape SameShape(int i, int j) const;

  // An integer input's elements, if known; before a kernel they always are.
  std::optional<Dims> KnownInts(int i) const;
  // The same for an input that must hold exactly one element.
  std::optional<int64_t> KnownInt(int i) const;
  // If at least their number is known: the elements, with kUnknownValue for the unknown ones.
  std::optional<Dims> PartialInts(int i) const;
  // A vector input read as a shape, as far as it is known. Fails for a negative dimension.
  Shape ShapeFrom(int i) const;

  int num_outputs() const { return static_cast<int>(output_types_.size()); }
  const TensorType& output_type(int i) const { return output_types_[i]; }
  DType output_dtype(int i) const { return output_types_[i].dtype; }
  const Shape& output_shape(int i) const { return output_types_[i].shape; }

  // An output whose shape is not set has an unknown rank.
  void SetShape(int i, const Shape& shape) { output_types_[i].shape = shape; }
  // Takes the shape and the handle data.
  void SetType(int i, const TensorType& type);
  void SetLike(int i, const Tensor& tensor);

 protected:
  void ReplaceOperands(TensorSpan inputs, const DTypes& output_dtypes);

 private:
  const Op& op_;
  TensorSpan inputs_;
  SmallVector<TensorType, 2> output_types_;
};

// What a kernel sees: concrete inputs that have passed the shape rule, and its output shapes.
// Kernels may run on many threads at once. Inputs are read-only, and may be empty or unaligned.
class KernelContext : public ShapeContext {
 public:
  KernelContext(const Frame& frame, Context& context, const Op& op, TensorSpan inputs,
                uint32_t donated, Tensors& outputs);

  const Frame& frame() const { return frame_; }
  Context& context() const { return context_; }

  // An uninitialised output of the shape that the rule gave, or of one that depends on the data.
  const Tensor& Allocate(int i) { return Allocate(i, output_shape(i)); }
  const Tensor& Allocate(int i, const Shape& shape);
  const Tensor& AllocateZeros(int i);
  // As Allocate, but may take over the memory of an input of the same dtype and size that nothing
  // else will read. For kernels that read each element before they write it.
  const Tensor& AllocateInPlace(int i);
  // Whether nothing else will read input `i`, or holds its memory.
  bool IsSpent(int i) const { return i < 32 && (donated_ >> i & 1) != 0 && input(i).IsUnique(); }
  // Shares the data of `value`, which may be an input. The output gets an id of its own.
  void SetOutput(int i, Tensor value);
  const Tensor& output(int i) const { return outputs_[i]; }

  // See Widened.
  void RunWidened(const KernelFn& kernel);

 private:
  const Frame& frame_;
  Context& context_;
  uint32_t donated_;
  Tensors& outputs_;
};

// Runs `kernel` with narrow inputs and outputs replaced by their cpu::WideTypeOf, so that it
// needs no instance for the 16-bit floats, the small integers or uint32. Bools are left alone.
KernelFn Widened(KernelFn kernel);

// A converted copy of a concrete tensor, or the tensor itself if it has that dtype.
Tensor Converted(const Tensor& tensor, DType dtype);

// Shape rules that many ops share.
void SameAsInput(ShapeContext& c);      // Output 0 is like input 0, handle data included.
void BroadcastInputs(ShapeContext& c);  // Output 0 has the broadcast shape of all inputs.
void ScalarOutputs(ShapeContext& c);    // Every output, if there is any, is a scalar.
void UnknownOutputs(ShapeContext& c);

}  // namespace capstan
