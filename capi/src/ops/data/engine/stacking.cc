#include "ops/data/engine/stacking.h"

#include <algorithm>

#include "cpu/threads/parallel.h"
#include "ops/lists/elements.h"

namespace capstan::data {
namespace {

void FillWith(const Tensor& scalar, const Tensor& out) {
  if (out.size() == 0) return;
  CopyElements(out.dtype(), scalar.raw(), out.raw(), 1);
  for (int64_t done = 1; done < out.size(); done *= 2) {
    CopyElements(out.dtype(), out.raw(), out.data<char>() + done * SizeOf(out.dtype()),
                 std::min(done, out.size() - done));
  }
}

// Copies `part` to the first corner of a row whose dimensions have those strides.
void CopyToCorner(const Tensor& part, const Dims& strides, char* row) {
  const int64_t run = part.rank() > 0 ? part.dim(-1) : 1;
  const size_t element_bytes = SizeOf(part.dtype());
  for (int64_t from = 0; from < part.size(); from += run) {
    int64_t to = 0;
    for (int64_t axis = part.rank() - 2, rest = from / run; axis >= 0; rest /= part.dim(axis--)) {
      to += rest % part.dim(axis) * strides[axis];
    }
    CopyElements(part.dtype(), part.data<char>() + from * element_bytes, row + to * element_bytes,
                 run);
  }
}

Dims PaddedDims(std::span<const Element> rows, size_t component, const Shape& shape) {
  Dims dims = shape.dims();
  for (const Element& row : rows) {
    const Tensor& part = row[component];
    Check(part.rank() == shape.rank(), "component {} is {}, which cannot be padded to {}",
          component, part, shape);
    for (int axis = 0; axis < part.rank(); ++axis) {
      if (shape[axis] >= 0 && part.dim(axis) > shape[axis]) {
        Fail(Code::kDataLoss, "component {} is {}, which is larger than its padded shape {}",
             component, part, shape);
      }
      dims[axis] = std::max(dims[axis], part.dim(axis));
    }
  }
  return dims;
}

}  // namespace

Element Stack(std::span<const Element> rows) {
  Element batch;
  for (size_t i = 0; i < rows[0].size(); ++i) {
    const Tensor& first = rows[0][i];
    for (const Element& row : rows) {
      Check(row[i].shape() == first.shape(),
            "cannot batch tensors of different shapes: component {} is {} in the first element "
            "and {} in element {}",
            i, first, row[i], &row - rows.data());
    }
    const Tensor& stacked = batch.emplace_back(
        Tensor::Allocate(first.dtype(), Shape{std::ssize(rows)}.Concat(first.shape())));
    const auto cost = static_cast<int64_t>(first.bytes() / 8 + 1);
    cpu::ParallelFor(std::ssize(rows), cost, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) PutRow(stacked, row, rows[row][i]);
    });
  }
  return batch;
}

Element StackPadded(std::span<const Element> rows, const std::vector<Shape>& shapes,
                    TensorSpan paddings) {
  Element batch;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Dims dims = PaddedDims(rows, i, shapes[i]);
    const Tensor& padded = batch.emplace_back(
        Tensor::Allocate(rows[0][i].dtype(), Shape{std::ssize(rows)}.Concat(dims)));
    if (padded.size() == 0) continue;
    FillWith(paddings.empty() ? Tensor::Zeros(padded.dtype(), Shape()) : paddings[i], padded);
    const Dims strides = StridesOf(dims);
    for (size_t row = 0; row < rows.size(); ++row) {
      CopyToCorner(rows[row][i], strides, padded.data<char>() + padded.bytes() / rows.size() * row);
    }
  }
  return batch;
}

Element EmptyBatch(const ElementSpec& row_spec) {
  Element batch;
  for (const TensorType& type : row_spec) {
    Dims dims = {0};
    for (const int64_t dim : type.shape.dims()) dims.push_back(std::max<int64_t>(dim, 0));
    batch.push_back(Tensor::Allocate(type.dtype, dims));
  }
  return batch;
}

int64_t CountRows(TensorSpan batch) {
  for (const Tensor& component : batch) {
    Check(component.rank() > 0, "a {} has no rows", component);
    Check(component.dim(0) == batch[0].dim(0),
          "all components must have the same first dimension, got {} and {}", batch[0], component);
  }
  return batch[0].dim(0);
}

Element ViewRow(TensorSpan batch, int64_t row) {
  Element element;
  for (const Tensor& component : batch) element.push_back(RowOf(component, row));
  return element;
}

Element CopyRow(TensorSpan batch, int64_t row) {
  Element element = ViewRow(batch, row);
  for (Tensor& component : element) component = component.Clone();
  return element;
}

}  // namespace capstan::data
