#pragma once

#include <string>
#include <vector>

#include "model/onnx/axes.h"

namespace capstan::onnx::exporter {

// A value of the ONNX graph that is being written.
//
// Its axes may be stored in another order than the stock ops see. A Transpose only changes that
// order, and a node is written when an op minds, so those around convolutions cancel.
struct Operand {
  explicit operator bool() const { return !name.empty() || constant; }
  // Fails while it is unknown.
  int rank() const;
  // `axis` may be negative. These fail if it is out of range.
  int StoredAxis(int64_t axis) const;
  int64_t dim(int64_t axis) const { return shape[NormalizeAxis(axis, rank())]; }

  // Axis i of the result is axis permutation[i] of this. It writes no node.
  Operand Transposed(const Dims& permutation) const;
  // The value as it is stored. Transposed(order) undoes this.
  Operand Stored() const;
  Operand WithShape(Shape known) const;

  std::string name;  // Empty for a constant, and for an optional input that is left out.
  DType dtype = DType::kInvalid;
  Shape shape = Shape::Unknown();
  Dims order = {};       // Axis i is stored as axis order[i]. Empty if they are the same.
  Tensor constant = {};  // As stored.
  // How a tensor list is held.
  enum class List : uint8_t {
    kMaybeBlank,  // Stacked, but its elements may not have their real shape yet.
    kFilled,
    kFlat,  // As one vector, for a list that is only appended to and then concatenated.
  } list = List::kMaybeBlank;
};

using Operands = std::vector<Operand>;

Operand Constant(const Tensor& value);
Operand Number(double value, DType dtype);
Operand Index(int64_t value);
Operand Indices(const Dims& values);

// An empty permutation changes nothing.
Dims Permuted(const Dims& values, const Dims& permutation);

// Says why the op that is being written has no ONNX form.
[[noreturn]] void Refuse(std::string_view reason);

}  // namespace capstan::onnx::exporter
