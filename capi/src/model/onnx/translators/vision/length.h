#pragma once

#include <optional>
#include <vector>

#include "model/onnx/value.h"

namespace capstan::onnx::vision {

// A length or an offset along an axis. Arithmetic on known ones runs no op and fails on overflow;
// on any other it is traced.
class Length {
 public:
  Length(int64_t known = 0) : known_(known) {}
  // From an integer scalar.
  explicit Length(const Tensor& scalar);
  static Length Of(const Value& x, int axis);

  const std::optional<int64_t>& known() const { return known_; }
  // Both are false while it is unknown.
  bool Is(int64_t value) const { return known_ == value; }
  bool IsBelow(int64_t value) const { return known_ && *known_ < value; }
  // A scalar of any real dtype.
  Tensor tensor(DType dtype = DType::kInt64) const;

  Length operator+(const Length& other) const;
  Length operator-(const Length& other) const;
  Length operator*(const Length& other) const;
  // Rounds down. The divisor is positive.
  Length operator/(int64_t divisor) const;
  Length AtLeast(int64_t least) const;

 private:
  std::optional<int64_t> known_;
  Tensor traced_;
};

using Lengths = std::vector<Length>;

// Those of the axes from `first` on.
Lengths LengthsOf(const Value& x, int first = 0);
Length Product(const Lengths& lengths);
// {first, middle..., last}
Lengths Between(const Length& first, Lengths middle, const Length& last);
std::optional<Dims> KnownLengths(const Lengths& lengths);
// The `count` elements of an integer vector.
Lengths Unlisted(const Tensor& vector, int count);
Tensor Listed(const Lengths& lengths, DType dtype = DType::kInt64);

Tensor Reshaped(const Tensor& x, const Lengths& lengths);
// 0, 1, ..., count - 1
Tensor CountUp(const Length& count, DType dtype = DType::kInt64);

}  // namespace capstan::onnx::vision
