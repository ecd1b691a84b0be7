#include "model/onnx/translators/vision/length.h"

#include <algorithm>

namespace capstan::onnx::vision {

Length::Length(const Tensor& scalar) {
  if (const Tensor* known = scalar.Known()) {
    known_ = known->ToInt();
  } else {
    traced_ = Cast(scalar, DType::kInt64);
  }
}

Length Length::Of(const Value& x, int axis) {
  if (x.dim(axis) >= 0) return x.dim(axis);
  return Length(DimOf(x.stored(), x.StoredAxis(axis), DType::kInt64));
}

Tensor Length::tensor(DType dtype) const {
  if (!known_) return Cast(traced_, dtype);
  return kIndex.Contains(dtype) ? Int(*known_, dtype) : Scalar(static_cast<double>(*known_), dtype);
}

Length Length::operator+(const Length& other) const {
  if (known_ && other.known_) return CheckedAdd(*known_, *other.known_);
  return Is(0) ? other : other.Is(0) ? *this : Length(tensor() + other.tensor());
}

Length Length::operator-(const Length& other) const {
  if (known_ && other.known_) return CheckedAdd(*known_, CheckedMultiply(*other.known_, -1));
  return other.Is(0) ? *this : Length(tensor() - other.tensor());
}

Length Length::operator*(const Length& other) const {
  if (known_ && other.known_) return CheckedMultiply(*known_, *other.known_);
  return Is(1) ? other : other.Is(1) ? *this : Length(tensor() * other.tensor());
}

Length Length::operator/(int64_t divisor) const {
  if (known_) return *known_ / divisor - (*known_ % divisor < 0 ? 1 : 0);
  return divisor == 1 ? *this : Length(Call<"FloorDiv">({traced_, Int(divisor, DType::kInt64)}));
}

Length Length::AtLeast(int64_t least) const {
  if (known_) return std::max(*known_, least);
  return Length(Call<"Maximum">({traced_, Int(least, DType::kInt64)}));
}

Lengths LengthsOf(const Value& x, int first) {
  Lengths lengths;
  for (int axis = first; axis < x.rank(); ++axis) lengths.push_back(Length::Of(x, axis));
  return lengths;
}

Length Product(const Lengths& lengths) {
  Length product = 1;
  for (const Length& length : lengths) product = product * length;
  return product;
}

Lengths Between(const Length& first, Lengths middle, const Length& last) {
  middle.insert(middle.begin(), first);
  middle.push_back(last);
  return middle;
}

std::optional<Dims> KnownLengths(const Lengths& lengths) {
  Dims dims;
  for (const Length& length : lengths) {
    const std::optional<int64_t> known = length.known();
    if (!known) return std::nullopt;
    dims.push_back(*known);
  }
  return dims;
}

Lengths Unlisted(const Tensor& vector, int count) {
  Check(kIndex.Contains(vector.dtype()) && vector.shape().IsCompatibleWith({count}),
        "a list of {} integers is needed, got {}", count, vector);
  if (const std::optional<Dims> known = KnownInts(vector)) return {known->begin(), known->end()};
  Lengths lengths;
  for (const Tensor& scalar : CallAll<"Unpack">({vector}, {{"num", count}})) {
    lengths.emplace_back(scalar);
  }
  return lengths;
}

Tensor Listed(const Lengths& lengths, DType dtype) {
  if (const std::optional<Dims> known = KnownLengths(lengths)) return Ints(*known, dtype);
  Tensors scalars;
  for (const Length& length : lengths) scalars.push_back(length.tensor(dtype));
  return Call<"Pack">(scalars);
}

Tensor Reshaped(const Tensor& x, const Lengths& lengths) {
  for (const Length& length : lengths) {
    Check(!length.IsBelow(0), "a length must not be negative, got {}", length.known().value_or(0));
  }
  const std::optional<Dims> known = KnownLengths(lengths);
  return known && x.shape() == Shape(*known) ? x : Call<"Reshape">({x, Listed(lengths)});
}

Tensor CountUp(const Length& count, DType dtype) {
  const Tensor one = Int(1, DType::kInt64);
  return Cast(Call<"Range">({Int(0, DType::kInt64), count.tensor(), one}), dtype);
}

}  // namespace capstan::onnx::vision
