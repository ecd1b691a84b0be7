#include "ops/lists/elements.h"

#include <algorithm>

#include "ops/lists/tensor_list.h"
#include "runtime/call.h"
#include "runtime/frame.h"

namespace capstan {
namespace {

constexpr int kMaxNesting = 64;

void RequireKnown(const Shape& shape) {
  Check(shape.IsFullyKnown(),
        "the elements' shape must be fully known where there is no element to tell it, got {}",
        shape);
}

}  // namespace

int NestingAround(const Tensor& element) {
  if (element.dtype() != DType::kVariant) return 1;
  int inner = 0;
  for (const Ref<HandleTarget>& target : element.elements<Ref<HandleTarget>>()) {
    if (const auto* container = dynamic_cast<const Container*>(target.get())) {
      inner = std::max(inner, container->nesting());
    }
  }
  Check(inner < kMaxNesting, "lists and optionals may nest at most {} deep", kMaxNesting);
  return inner + 1;
}

Tensor ZerosLikeElement(const Tensor& element) {
  if (element.dtype() != DType::kVariant) return Tensor::Zeros(element.dtype(), element.shape());
  const FrameScope eager(EmptyFrame());
  return Call<"ZerosLike">({element});
}

Tensor AddElements(const Tensor& a, const Tensor& b) {
  // The others only ever stand in for a gradient that does not exist.
  if (!kNumeric.Contains(a.dtype()) && a.dtype() != DType::kVariant) return a;
  const FrameScope eager(EmptyFrame());
  return Call<"AddN">({a, b});
}

Tensor ZeroElement(DType dtype, const Shape& shape) {
  if (dtype == DType::kVariant) {
    Tensor zeros = Tensor::Allocate(dtype, shape.has_rank() ? shape : Shape());
    std::ranges::fill(zeros.elements<Ref<HandleTarget>>(), New<ListVariant>(TensorList::Open()));
    return zeros;
  }
  RequireKnown(shape);
  return Tensor::Zeros(dtype, shape);
}

Shape MergeElementShapes(const Shape& a, const Shape& b) {
  if (std::optional<Shape> merged = Merge(a, b)) return std::move(*merged);
  Fail(Code::kInvalidArgument, "element shapes {} and {} conflict", a, b);
}

Tensor RowOf(const Tensor& tensor, int64_t row) {
  return tensor.View(tensor.dtype(), tensor.shape().Slice(1), tensor.bytes() / tensor.dim(0) * row);
}

Tensors SplitRows(const Tensor& tensor, const Dims& lengths) {
  int64_t total = 0;
  for (const int64_t length : lengths) {
    Check(length >= 0, "a length is negative: {}", length);
    total = CheckedAdd(total, length);
  }
  Check(total == tensor.dim(0), "the lengths add up to {}, but the tensor is {}", total, tensor);
  Tensors parts;
  size_t offset = 0;
  for (const int64_t length : lengths) {
    const Shape shape = Shape{length}.Concat(tensor.shape().Slice(1));
    offset += parts.emplace_back(tensor.View(tensor.dtype(), shape, offset)).bytes();
  }
  return parts;
}

void PutRow(const Tensor& stacked, int64_t row, const Tensor& element) {
  const Dims& dims = stacked.shape().dims();
  if (!std::ranges::equal(std::span(dims).subspan(1), element.shape().dims())) {
    Fail(Code::kInvalidArgument, "elements differ in shape: {} and {}", stacked.shape().Slice(1),
         element.shape());
  }
  CopyElements(element.dtype(), element.raw(), stacked.data<char>() + row * element.bytes(),
               element.size());
}

Tensors ConcatRows(DType dtype, Shape row_shape, TensorSpan parts) {
  Dims lengths;
  int64_t total = 0;
  for (const Tensor& part : parts) {
    Check(part.rank() > 0, "scalars cannot be concatenated");
    row_shape = MergeElementShapes(row_shape, part.shape().Slice(1));
    lengths.push_back(part.dim(0));
    total = CheckedAdd(total, part.dim(0));
  }
  RequireKnown(row_shape);
  const Tensor joined = Tensor::Allocate(dtype, Shape{total}.Concat(row_shape));
  char* next = joined.data<char>();
  for (const Tensor& part : parts) {
    CopyElements(dtype, part.raw(), next, part.size());
    next += part.bytes();
  }
  return {joined, Tensor::OfInts(lengths, DType::kInt64)};
}

}  // namespace capstan
