// Ops that reverse or rotate the elements along axes.

#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

void ReverseAxes(KernelContext& c, const Dims& mask) {
  Strided window = Strided::Of(c.input(0));
  for (int axis = 0; axis < c.shape(0).rank(); ++axis) {
    if (mask[axis] != 0) window.Reverse(axis);
  }
  c.SetOutput(0, Extract(c.input(0), window, c.shape(0)));
}

void ReverseV2Shape(ShapeContext& c) {
  c.WithRank(1, 1);
  const std::optional<Dims> axes = c.KnownInts(1);
  if (axes && c.shape(0).has_rank()) MaskOfAxes(*axes, c.shape(0).rank());
  SameAsInput(c);
}

void ReverseShape(ShapeContext& c) {
  Check(DimsAgree(c.WithRank(1, 1)[0], c.shape(0).rank()), "dims is {}, but tensor is {}",
        c.input(1), c.input(0));
  SameAsInput(c);
}

void ReverseSequenceShape(ShapeContext& c) {
  const Shape& shape = c.shape(0);
  const int64_t sequence = c.attr<int64_t>("seq_dim");
  const int64_t batch = c.attr<int64_t>("batch_dim");
  const int rank = shape.has_rank() ? shape.rank() : kMaxRank;
  Check(sequence >= 0 && sequence < rank && batch >= 0 && batch < rank && sequence != batch,
        "seq_dim {} and batch_dim {} must be two different axes of {}", sequence, batch,
        c.input(0));
  Check(DimsAgree(c.WithRank(1, 1)[0], shape[batch]),
        "seq_lengths is {}, but the batch is axis {} of {}", c.input(1), batch, c.input(0));
  SameAsInput(c);
}

void ReverseSequence(KernelContext& c) {
  const Tensor& x = c.input(0);
  const auto sequence = static_cast<int>(c.attr<int64_t>("seq_dim"));
  const auto batch = static_cast<int>(c.attr<int64_t>("batch_dim"));
  const int64_t longest = x.dim(sequence);
  const Tensor lengths = CheckedIndices(c.input(1), CheckedAdd(longest, 1), "seq_lengths");
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  cpu::ParallelFor(
      lengths.size(), 128 + x.size() / lengths.size(), [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          const auto part = [&](const Tensor& of, int64_t first, int64_t size) -> Strided {
            return Strided::Of(of).Narrow(batch, i, 1).Narrow(sequence, first, size);
          };
          const int64_t length = RowsIn(lengths)[i];
          cpu::Copy(part(x, 0, length).Reverse(sequence), part(out, 0, length));
          cpu::Copy(part(x, length, longest - length), part(out, length, longest - length));
        }
      });
}

// A reversal undoes itself, so its gradient is the same op.
Gradients ReverseAgain(const Backward& b) {
  const Tensor operands[] = {b.grad(0), b.input(1)};
  return CallFirst(b.op().def(), operands, AttrsOf(b.op()));
}

void RollShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 1);
  c.WithRankAtMost(1, 1);
  c.SameShape(1, 2);
  if (const std::optional<Dims> axes = c.KnownInts(2); axes && shape.has_rank()) {
    for (const int64_t axis : *axes) NormalizeAxis(axis, shape.rank());
  }
  SameAsInput(c);
}

// Each shifted axis from `axis` on cuts the copy in two.
void CopyRolled(const Strided& from, const Strided& to, const Dims& shifts, int axis) {
  while (axis < std::ssize(shifts) && shifts[axis] == 0) ++axis;
  if (axis == std::ssize(shifts)) return cpu::Copy(from, to);
  const int64_t shift = shifts[axis];
  const int64_t rest = from.dims[axis] - shift;
  CopyRolled(Strided(from).Narrow(axis, 0, rest), Strided(to).Narrow(axis, shift, rest), shifts,
             axis + 1);
  CopyRolled(Strided(from).Narrow(axis, rest, shift), Strided(to).Narrow(axis, 0, shift), shifts,
             axis + 1);
}

void Roll(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const Dims amounts = c.input(1).ToInts();
  const Dims axes = c.input(2).ToInts();
  Dims shifts(out.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(axes[i], out.rank());
    const int64_t dim = out.dim(axis);
    shifts[axis] = (shifts[axis] + amounts[i] % dim + dim) % dim;
  }
  CopyRolled(Strided::Of(c.input(0)), Strided::Of(out), shifts, 0);
}

}  // namespace

CAPSTAN_OP_FAMILY(Reorder) {
  ops.Add("ReverseV2(tensor: T, axis: Tidx) -> (output: T) [Tidx: index = int32, T: type]")
      .Shape(ReverseV2Shape)
      .Kernel([](KernelContext& c) {
        ReverseAxes(c, MaskOfAxes(c.input(1).ToInts(), c.shape(0).rank()));
      })
      .Gradient(Saves::Shapes(), ReverseAgain);
  ops.Add("Reverse(tensor: T, dims: bool) -> (output: T) [T: type]")
      .Shape(ReverseShape)
      .Kernel([](KernelContext& c) { ReverseAxes(c, c.input(1).ToInts()); })
      .Gradient(Saves::Shapes(), ReverseAgain);
  ops.Add(
         "ReverseSequence(input: T, seq_lengths: Tlen) -> (output: T) "
         "[seq_dim: int, batch_dim: int = 0, T: type, Tlen: index = int64]")
      .Shape(ReverseSequenceShape)
      .Kernel(ReverseSequence)
      .Gradient(Saves::Shapes(), ReverseAgain);
  ops.Add(
         "Roll(input: T, shift: Tshift, axis: Taxis) -> (output: T) "
         "[T: type, Tshift: index, Taxis: index]")
      .Shape(RollShape)
      .Kernel(Roll)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"Roll">({b.grad(0), -Cast(b.input(1), DType::kInt64), b.input(2)});
      });
}

}  // namespace capstan
