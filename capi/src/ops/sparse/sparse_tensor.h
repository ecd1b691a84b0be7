#pragma once

#include "ops/array/indexing/indexing.h"  // IWYU pragma: export
#include "ops/sparse/coordinates.h"       // IWYU pragma: export

// What the sparse ops share. They take entries in any order, and a dense shape of any size.
// An op that computes with the shape checks the indices against it. As in TensorFlow the others
// do not, since filling the rows of a matrix with no columns puts entries outside it.

namespace capstan {

// Where the three parts of a sparse tensor are among an op's inputs. -1 if it takes no values.
struct SparseInputs {
  SparseInputs(int first) : SparseInputs(first, first + 1, first + 2) {}
  SparseInputs(int indices_at, int values_at, int shape_at)
      : indices(indices_at), values(values_at), shape(shape_at) {}

  int indices;
  int values;
  int shape;
};

// What a shape rule knows of one.
struct SparseSizes {
  int64_t count = kUnknownDim;
  Shape dense = Shape::Unknown();
};

// Checks that the parts fit each other.
SparseSizes CheckSparse(const ShapeContext& c, SparseInputs at, int least_rank = 0);
// Sets the shapes of indices, values and dense shape, which are `spacing` outputs apart. Those
// past the op's last output are left out.
void SetSparse(ShapeContext& c, int64_t count, int64_t rank, int first = 0, int spacing = 1);

struct SparseTensor {
  // From inputs that have passed CheckSparse. Bounded checks the indices against the shape too.
  static SparseTensor Of(const KernelContext& c, SparseInputs at);
  static SparseTensor Bounded(const KernelContext& c, SparseInputs at);
  // Fails also unless the indices are sorted and distinct.
  static SparseTensor Canonical(const KernelContext& c, SparseInputs at);

  Coordinates coordinates() const { return Coordinates(indices); }
  int64_t count() const { return indices.dim(0); }
  int rank() const { return static_cast<int>(shape.size()); }

  // A copy with just these entries, in this order.
  SparseTensor Entries(std::span<const int64_t> entries) const;
  SparseTensor Sorted() const;
  // As SetSparse.
  void SetOutputs(KernelContext& c, int first = 0, int spacing = 1) const;

  Tensor indices;  // int64
  Tensor values;
  Dims shape;
};

// The entries of several of one rank, in turn, with the first one's shape. The indices are a copy.
SparseTensor Joined(std::span<const SparseTensor> parts);

// These fail unless every entry is in the shape, or its first index in [0, rows). `name` is for the
// error.
void CheckInside(const Coordinates& entries, const Dims& shape, std::string_view name);
void CheckRows(const Coordinates& entries, int64_t rows, std::string_view name);

// The sum or the largest of each group's values.
Tensor ReduceGroups(Combiner combiner, const Tensor& values, const Groups& groups);

// Gradient rules learn where an op moves a vector's elements by running it on their tickets, the
// int64 numbers from 1. A place that gets no element has the ticket 0.
Tensor TicketsFor(const Tensor& like);
// For each of `tickets`, that element of `x`.
Tensor PickByTicket(const Tensor& x, const Tensor& tickets);
// For each element of `like`, the sum of `x` over the places that hold its ticket.
Tensor SumByTicket(const Tensor& x, const Tensor& tickets, const Tensor& like);

}  // namespace capstan
