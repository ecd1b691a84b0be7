#pragma once

#include <optional>
#include <vector>

#include "model/onnx/node_call.h"

namespace capstan::onnx {

// A length or a position: a number if it is known, and otherwise an int64 scalar of the trace.
// Arithmetic on known ones runs no op, and fails on overflow.
class Extent {
 public:
  Extent(int64_t number = 0) : number_(number) {}
  // `integer` must have one element.
  explicit Extent(const Tensor& integer);
  static Extent Of(const Value& x, int64_t axis);

  bool is_known() const { return !scalar_; }
  // Both are false while it is unknown.
  bool Is(int64_t number) const { return is_known() && number_ == number; }
  bool IsBelow(int64_t number) const { return is_known() && number_ < number; }
  int64_t Or(int64_t otherwise) const { return is_known() ? number_ : otherwise; }
  // A scalar of any real dtype.
  Tensor tensor(DType dtype = DType::kInt64) const;

  Extent operator+(const Extent& other) const;
  Extent operator-(const Extent& other) const;
  Extent operator*(const Extent& other) const;
  // The first rounds down. `divisor` is positive.
  Extent operator/(int64_t divisor) const;
  Extent DividedTowardZero(int64_t divisor) const;
  Extent AtLeast(const Extent& bound) const;
  // `replacement` if this equals `number`, and otherwise this.
  Extent Replacing(int64_t number, const Extent& replacement) const;

 private:
  int64_t number_ = 0;
  Tensor scalar_;
};

using Extents = std::vector<Extent>;

// Those of the axes from `first` on.
Extents ExtentsOf(const Value& x, int first = 0);
// The elements of an input, a vector of integers whose own length must be known.
Extents ExtentsIn(const NodeCall& n, size_t input);
// The same from the attribute that older opsets have in its place, if the node has that.
Extents ExtentsIn(const NodeCall& n, size_t input, std::string_view attribute);
// Likewise for a list that must be known. It is empty if the node has neither.
Dims AxesIn(const NodeCall& n, size_t input, std::string_view attribute);

std::optional<Dims> NumbersIn(const Extents& extents);
Extent Multiplied(std::span<const Extent> factors);
// A vector, of which a trace still knows the known elements.
Tensor Packed(const Extents& extents, DType dtype = DType::kInt64);
Tensor ReshapedTo(const Tensor& x, const Extents& shape);
// 0 to count - 1, followed by so many axes of length 1.
Tensor PositionsUpTo(const Extent& count, int trailing_axes = 0);
// A tensor of one element, with no axes.
Tensor OnlyElement(const Tensor& x, std::string_view what);

}  // namespace capstan::onnx
