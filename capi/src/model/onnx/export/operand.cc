#include "model/onnx/export/operand.h"

#include <algorithm>
#include <numeric>

#include "runtime/call.h"

namespace capstan::onnx::exporter {

int Operand::rank() const {
  if (!shape.has_rank()) Refuse("of an unknown rank");
  return shape.rank();
}

int Operand::StoredAxis(int64_t axis) const {
  const int normal = NormalizeAxis(axis, rank());
  return order.empty() ? normal : static_cast<int>(order[normal]);
}

Operand Operand::Transposed(const Dims& permutation) const {
  if (std::ranges::is_sorted(permutation)) return *this;
  const Shape known = shape.has_rank() ? shape : Shape::OfRank(std::ssize(permutation));
  Check(std::ranges::is_permutation(permutation, AxesUpTo(known.rank())),
        "{} is not an order of the axes of {}", permutation, known);
  Operand result = *this;
  result.shape = Permuted(known.dims(), permutation);
  result.order = order.empty() ? permutation : Permuted(order, permutation);
  if (std::ranges::is_sorted(result.order)) result.order.clear();
  return result;
}

Operand Operand::Stored() const { return Transposed(InverseOf(order)); }

Operand Operand::WithShape(Shape known) const {
  Operand result = *this;
  if (known.has_rank() || order.empty()) result.shape = std::move(known);
  return result;
}

Operand Constant(const Tensor& value) { return {"", value.dtype(), value.shape(), {}, value}; }
Operand Number(double value, DType dtype) { return Constant(Scalar(value, dtype)); }
Operand Index(int64_t value) { return Constant(Tensor::Of(value)); }
Operand Indices(const Dims& values) { return Constant(Tensor::OfInts(values, DType::kInt64)); }

Dims Permuted(const Dims& values, const Dims& permutation) {
  Dims result = values;
  for (size_t i = 0; i < permutation.size(); ++i) result[i] = values[permutation[i]];
  return result;
}

void Refuse(std::string_view reason) { Fail(Code::kUnimplemented, "{}", reason); }

}  // namespace capstan::onnx::exporter
