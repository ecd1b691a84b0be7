#include "ops/sparse/sparse_tensor.h"

#include <algorithm>

#include "ops/lists/elements.h"

namespace capstan {

SparseSizes CheckSparse(const ShapeContext& c, SparseInputs at, int least_rank) {
  const Shape indices = c.WithRank(at.indices, 2);
  const int64_t values = at.values < 0 ? kUnknownDim : c.WithRank(at.values, 1)[0];
  if (!DimsAgree(indices[0], values)) {
    Fail(Code::kInvalidArgument, "there must be a value for each index: {} is {}, {} is {}",
         c.input_name(at.indices), c.input(at.indices), c.input_name(at.values),
         c.input(at.values));
  }
  Shape dense = c.ShapeFrom(at.shape);
  if (!DimsAgree(indices[1], dense.rank())) {
    Fail(Code::kInvalidArgument, "there must be a column for each axis: {} is {}, {} is {}",
         c.input_name(at.indices), c.input(at.indices), c.input_name(at.shape), dense);
  }
  if (!dense.has_rank()) dense = Shape::OfRank(indices[1]);
  if (dense.has_rank() && dense.rank() < least_rank) {
    Fail(Code::kInvalidArgument, "the sparse tensor must have rank {} or more, but {} is {}",
         least_rank, c.input_name(at.shape), dense);
  }
  return {MergeDims(indices[0], values), dense};
}

void SetSparse(ShapeContext& c, int64_t count, int64_t rank, int first, int spacing) {
  c.SetShape(first, {count, rank});
  c.SetShape(first + spacing, {count});
  if (first + 2 * spacing < c.num_outputs()) c.SetShape(first + 2 * spacing, {rank});
}

SparseTensor SparseTensor::Of(const KernelContext& c, SparseInputs at) {
  return {Converted(c.input(at.indices), DType::kInt64),
          at.values < 0 ? Tensor() : c.input(at.values), c.input(at.shape).ToInts()};
}

SparseTensor SparseTensor::Bounded(const KernelContext& c, SparseInputs at) {
  SparseTensor sparse = Of(c, at);
  CheckInside(sparse.coordinates(), sparse.shape, c.input_name(at.indices));
  return sparse;
}

SparseTensor SparseTensor::Canonical(const KernelContext& c, SparseInputs at) {
  SparseTensor sparse = Bounded(c, at);
  const Coordinates entries = sparse.coordinates();
  for (int64_t i = 1; i < entries.count; ++i) {
    if (std::lexicographical_compare(entries[i - 1], entries[i], entries[i], entries[i + 1])) {
      continue;
    }
    Fail(Code::kInvalidArgument, "{} must be sorted and distinct, but {} follows {}",
         c.input_name(at.indices), entries.Copy(i), entries.Copy(i - 1));
  }
  return sparse;
}

SparseTensor SparseTensor::Entries(std::span<const int64_t> entries) const {
  return {Picked(indices, entries), Picked(values, entries), shape};
}

SparseTensor SparseTensor::Sorted() const {
  const Positions order = SortedOrder(coordinates(), FirstAxes(rank()));
  return std::ranges::is_sorted(order) ? *this : Entries(order);
}

void SparseTensor::SetOutputs(KernelContext& c, int first, int spacing) const {
  c.SetOutput(first, indices);
  c.SetOutput(first + spacing, values);
  if (first + 2 * spacing < c.num_outputs()) {
    c.SetOutput(first + 2 * spacing, Tensor::OfInts(shape, DType::kInt64));
  }
}

SparseTensor Joined(std::span<const SparseTensor> parts) {
  Tensors indices;
  Tensors values;
  for (const SparseTensor& part : parts) {
    indices.push_back(part.indices);
    values.push_back(part.values);
  }
  return {ConcatRows(DType::kInt64, Shape::Unknown(), indices)[0],
          ConcatRows(values[0].dtype(), Shape(), values)[0], parts[0].shape};
}

void CheckInside(const Coordinates& entries, const Dims& shape, std::string_view name) {
  for (int64_t i = 0; entries.rank > 0 && i < entries.count; ++i) {
    for (int64_t axis = 0; axis < entries.rank; ++axis) {
      if (entries[i][axis] >= 0 && entries[i][axis] < shape[axis]) continue;
      Fail(Code::kInvalidArgument, "{}[{}] is {}, which is out of range for shape {}", name, i,
           entries.Copy(i), shape);
    }
  }
}

void CheckRows(const Coordinates& entries, int64_t rows, std::string_view name) {
  for (int64_t i = 0; i < entries.count; ++i) {
    Check(entries[i][0] >= 0 && entries[i][0] < rows, "{}[{}] is in row {}, but there are {} rows",
          name, i, entries[i][0], rows);
  }
}

Tensor ReduceGroups(Combiner combiner, const Tensor& values, const Groups& groups) {
  if (combiner == Combiner::kMax) {
    Tensor largest = Picked(values, groups.firsts);
    cpu::ScatterRows(combiner, values, groups.of_entry, 1, largest);
    return largest;
  }
  // One term at a time, a long sum in float32 would drift.
  DType wide = values.dtype();
  if (kInexact.Contains(wide))
    wide = kComplex.Contains(wide) ? DType::kComplex128 : DType::kFloat64;
  const Tensor sums = Tensor::Zeros(wide, {std::ssize(groups.firsts)});
  cpu::ScatterRows(combiner, Converted(values, wide), groups.of_entry, 1, sums);
  return Converted(sums, values.dtype());
}

Tensor TicketsFor(const Tensor& like) {
  const Tensor one = Int(1, DType::kInt64);
  return Iota(one, CountOf(like, DType::kInt64) + one);
}

Tensor PickByTicket(const Tensor& x, const Tensor& tickets) {
  return Gather(Concat({Reshape(ScalarLike(0, x), Dims{1}), x}), tickets);
}

Tensor SumByTicket(const Tensor& x, const Tensor& tickets, const Tensor& like) {
  return Call<"UnsortedSegmentSum">(
      {x, tickets - Int(1, DType::kInt64), CountOf(like, DType::kInt64)});
}

}  // namespace capstan
