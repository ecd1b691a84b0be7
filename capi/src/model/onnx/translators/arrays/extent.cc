#include "model/onnx/translators/arrays/extent.h"

#include <algorithm>

namespace capstan::onnx {

Extent::Extent(const Tensor& integer) {
  Check(kInteger.Contains(integer.dtype()), "an integer is needed, got {}", integer);
  Check(DimsAgree(integer.size(), 1), "one integer is needed, got {}", integer);
  if (const Tensor* known = integer.Known()) {
    number_ = known->ToInt();
  } else {
    scalar_ = Cast(OnlyElement(integer, "a length"), DType::kInt64);
  }
}

Extent Extent::Of(const Value& x, int64_t axis) {
  if (x.dim(axis) >= 0) return x.dim(axis);
  return Extent(DimOf(x.stored(), x.StoredAxis(axis), DType::kInt64));
}

Tensor Extent::tensor(DType dtype) const {
  if (!is_known()) return Cast(scalar_, dtype);
  return kIndex.Contains(dtype) ? Int(number_, dtype) : Scalar(static_cast<double>(number_), dtype);
}

Extent Extent::operator+(const Extent& other) const {
  if (is_known() && other.is_known()) return CheckedAdd(number_, other.number_);
  if (Is(0) || other.Is(0)) return Is(0) ? other : *this;
  return Extent(tensor() + other.tensor());
}

Extent Extent::operator-(const Extent& other) const {
  return other.is_known() ? *this + other * -1 : Extent(tensor() - other.tensor());
}

Extent Extent::operator*(const Extent& other) const {
  if (is_known() && other.is_known()) return CheckedMultiply(number_, other.number_);
  if (Is(1) || other.Is(1)) return Is(1) ? other : *this;
  return Extent(tensor() * other.tensor());
}

Extent Extent::operator/(int64_t divisor) const {
  if (is_known()) return number_ / divisor - (number_ % divisor < 0 ? 1 : 0);
  return divisor == 1 ? *this : Extent(Call<"FloorDiv">({scalar_, Int(divisor, DType::kInt64)}));
}

Extent Extent::DividedTowardZero(int64_t divisor) const {
  if (is_known()) return number_ / divisor;
  return Extent(Call<"Div">({scalar_, Int(divisor, DType::kInt64)}));
}

Extent Extent::AtLeast(const Extent& bound) const {
  if (is_known() && bound.is_known()) return std::max(number_, bound.number_);
  return Extent(Call<"Maximum">({tensor(), bound.tensor()}));
}

Extent Extent::Replacing(int64_t number, const Extent& replacement) const {
  if (is_known()) return number_ == number ? replacement : *this;
  if (replacement.Is(number)) return *this;
  const Tensor matches = Call<"Equal">({scalar_, Int(number, DType::kInt64)});
  return Extent(Select(matches, replacement.tensor(), scalar_));
}

Extents ExtentsOf(const Value& x, int first) {
  Extents extents;
  extents.reserve(x.rank());
  for (int axis = first; axis < x.rank(); ++axis) extents.push_back(Extent::Of(x, axis));
  return extents;
}

Extents ExtentsIn(const NodeCall& n, size_t input) {
  const Tensor list = n.input(input);
  Check(kInteger.Contains(list.dtype()) && list.rank() <= 1 && list.size() <= int64_t{2} * kMaxRank,
        "input {} must be a short vector of integers, got {}", input, list);
  if (list.size() < 0) FailUntilRun(fmt::format("the length of input {}", input));
  if (const std::optional<Dims> known = KnownInts(list)) return {known->begin(), known->end()};
  if (list.rank() == 0) return {Extent(list)};
  Extents extents;
  // Gathering one element of a partly known vector gives a known scalar.
  for (int64_t i = 0; i < list.size(); ++i) {
    extents.emplace_back(Call<"GatherV2">({list, Int(i), Int(0)}));
  }
  return extents;
}

Extents ExtentsIn(const NodeCall& n, size_t input, std::string_view attribute) {
  if (!n.has_attr(attribute)) return ExtentsIn(n, input);
  const Dims numbers = n.ints_attr(attribute);
  return {numbers.begin(), numbers.end()};
}

Dims AxesIn(const NodeCall& n, size_t input, std::string_view attribute) {
  if (!n.has(input)) return n.ints_attr(attribute);
  return n.value(input).stored().size() == 0 ? Dims() : n.KnownInts(input);
}

std::optional<Dims> NumbersIn(const Extents& extents) {
  Dims numbers;
  for (const Extent& extent : extents) {
    if (!extent.is_known()) return std::nullopt;
    numbers.push_back(extent.Or(0));
  }
  return numbers;
}

Extent Multiplied(std::span<const Extent> factors) {
  Extent product = 1;
  for (const Extent& factor : factors) product = product * factor;
  return product;
}

Tensor Packed(const Extents& extents, DType dtype) {
  if (const std::optional<Dims> numbers = NumbersIn(extents)) return Ints(*numbers, dtype);
  Tensors scalars;
  for (const Extent& extent : extents) scalars.push_back(extent.tensor(dtype));
  return Call<"Pack">(scalars);
}

Tensor ReshapedTo(const Tensor& x, const Extents& shape) {
  const Tensor packed = Packed(shape);
  if (x.size() >= 0 && KnownInts(packed) == x.shape().dims()) return x;
  return Call<"Reshape">({x, packed});
}

Tensor PositionsUpTo(const Extent& count, int trailing_axes) {
  Extents shape(trailing_axes + 1, 1);
  shape[0] = count;
  const Tensor positions = Call<"Range">({Extent(0).tensor(), count.tensor(), Extent(1).tensor()});
  return trailing_axes == 0 ? positions : ReshapedTo(positions, shape);
}

Tensor OnlyElement(const Tensor& x, std::string_view what) {
  Check(DimsAgree(x.size(), 1), "{} must have one element, got {}", what, x);
  return x.rank() == 0 ? x : Reshape(x, Dims());
}

}  // namespace capstan::onnx
