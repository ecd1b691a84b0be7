// Ops that deal slices out to several tensors, and collect them again.

#include <algorithm>
#include <vector>

#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

void PartitionShape(ShapeContext& c) {
  const Shape shape = Shape{kUnknownDim}.Concat(SliceShapeOf(c, 0, 1));
  for (int i = 0; i < c.num_outputs(); ++i) c.SetShape(i, shape);
}

void Partition(KernelContext& c) {
  const Tensor partitions = CheckedIndices(c.input(1), c.num_outputs(), "partitions");
  std::vector<std::vector<int64_t>> rows(c.num_outputs());
  for (int64_t i = 0; i < partitions.size(); ++i) rows[RowsIn(partitions)[i]].push_back(i);
  const AxisSplit split = AxisSplit::Of(c.shape(0).dims(), 0, partitions.rank());
  for (int i = 0; i < c.num_outputs(); ++i) {
    const Shape shape = WithDim(c.output_shape(i), 0, std::ssize(rows[i]));
    cpu::GatherRows(c.input(0), split, rows[i], c.Allocate(i, shape));
  }
}

// Numbers the elements of `like`, from `first`.
Tensor Numbered(const Tensor& like, const Tensor& first) {
  return ReshapeLike(Iota(first, first + CountOf(like)), like);
}

Gradients PartitionGradient(const Backward& b) {
  const Tensor& partitions = b.input(1);
  Tensors operands =
      CallAll<"DynamicPartition">({Numbered(partitions, Int(0)), partitions}, AttrsOf(b.op()));
  for (int i = 0; i < b.num_outputs(); ++i) operands.push_back(b.grad(i));
  return ReshapeLike(Call<"DynamicStitch">(operands), b.input_like(0));
}

void StitchShape(ShapeContext& c) {
  const int count = c.num_inputs() / 2;
  Shape slice = Shape::Unknown();
  int64_t rows = 0;
  for (int i = 0; i < count; ++i) {
    const Shape own = SliceShapeOf(c, count + i, i);
    std::optional<Shape> merged = Merge(slice, own);
    if (!merged) Fail(Code::kInvalidArgument, "the slices' shapes differ: {} and {}", slice, own);
    slice = std::move(*merged);
    const Tensor* indices = c.input(i).Known();
    if (indices == nullptr || rows < 0) {
      rows = kUnknownDim;
      continue;
    }
    for (const int64_t index : indices->elements<int32_t>()) rows = std::max(rows, index + 1);
  }
  c.SetShape(0, Shape{rows}.Concat(slice));
}

void Stitch(KernelContext& c) {
  const int count = c.num_inputs() / 2;
  c.SetOutput(0, cpu::ZerosOf(c.output_dtype(0), c.output_shape(0)));
  for (int i = 0; i < count; ++i) {
    ScatterSlices(Combiner::kAssign, c.input(i), c.input(count + i), c.output(0));
  }
}

// Of several slices for one place, only the last reaches the output.
Gradients StitchGradient(const Backward& b) {
  const int count = b.num_inputs() / 2;
  Tensors operands;
  for (int i = 0; i < count; ++i) operands.push_back(b.input(i));
  Tensor next = Int(0);
  for (int i = 0; i < count; ++i) {
    operands.push_back(Numbered(b.input(i), next));
    next = next + CountOf(b.input(i));
  }
  const Tensor winners = Call<"DynamicStitch">(operands);
  Gradients gradients;
  gradients.resize(count);
  for (int i = 0; i < count; ++i) {
    gradients.push_back(b.For(count + i, [&] {
      const Tensor survives = Call<"Equal">({Gather(winners, b.input(i)), operands[count + i]});
      return Masked(survives, Gather(b.grad(0), b.input(i)));
    }));
  }
  return gradients;
}

}  // namespace

CAPSTAN_OP_FAMILY(Partition) {
  ops.Add(
         "DynamicPartition(data: T, partitions: int32) -> (outputs: num_partitions*T) "
         "[num_partitions: int >= 1, T: type]")
      .Shape(PartitionShape)
      .Kernel(Partition)
      .Gradient(Saves::Shapes(), PartitionGradient);
  for (const char* name : {"DynamicStitch", "ParallelDynamicStitch"}) {
    ops.Add(fmt::format("{}(indices: N*int32, data: N*T) -> (merged: T) [N: int >= 1, T: type]",
                        name))
        .Shape(StitchShape)
        .Kernel(Stitch)
        .Gradient(Saves::Shapes(), StitchGradient);
  }
}

}  // namespace capstan
