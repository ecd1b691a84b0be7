#pragma once

#include "ops/data/engine/dataset.h"

// Between elements and batches of them, for datasets and queues. There is at least one row, and the
// rows' dtypes agree.

namespace capstan::data {

Element Stack(std::span<const Element> rows);
// An unknown dimension is the rows' largest. With no `paddings`, they are zeros and empty strings.
Element StackPadded(std::span<const Element> rows, const std::vector<Shape>& shapes,
                    TensorSpan paddings = {});
// A batch of no rows. What is unknown of a row's shape becomes 0.
Element EmptyBatch(const ElementSpec& row_spec);

// Fails unless all components have the same first dimension.
int64_t CountRows(TensorSpan batch);
// It shares the batch's memory.
Element ViewRow(TensorSpan batch, int64_t row);
// It does not keep the whole batch alive.
Element CopyRow(TensorSpan batch, int64_t row);

}  // namespace capstan::data
