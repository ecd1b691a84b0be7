// Ops that pick slices by index, or turn indices and masks into each other.

#include <algorithm>

#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

void OneHotShape(ShapeContext& c) {
  const int64_t depth = SizeFrom(c, 1);
  c.WithRank(2, 0);
  c.WithRank(3, 0);
  const Shape& shape = c.shape(0);
  const int64_t axis = c.attr<int64_t>("axis");
  Check(axis >= -1 && (!shape.has_rank() || axis <= shape.rank()),
        "attr axis is {}, which is neither -1 nor a place in indices {}", axis, c.input(0));
  c.SetShape(0, WithInsertedDim(shape, axis < 0 ? shape.rank() : static_cast<int>(axis), depth));
}

void OneHot(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  cpu::Fill(c.input(3), Strided::Of(out));
  const auto [outer, depth, inner] =
      AxisSplit::Of(out.shape().dims(), NormalizeAxis(c.attr<int64_t>("axis"), out.rank()));
  const Tensor indices = Converted(c.input(0), DType::kInt64);
  const int64_t* index = indices.data<int64_t>();
  for (int64_t o = 0; o < outer; ++o) {
    for (int64_t i = 0; i < inner; ++i, ++index) {
      if (*index < 0 || *index >= depth) continue;
      const int64_t position = (o * depth + *index) * inner + i;
      CopyElements(out.dtype(), c.input(2).raw(), out.data<char>() + position * SizeOf(out.dtype()),
                   1);
    }
  }
}

Tensor NonZero(const Tensor& x) {
  if (!kComplex.Contains(x.dtype())) return Converted(x, DType::kBool);
  const Tensor parts = Converted(x.View(RealPartOf(x.dtype()), {x.size(), 2}, 0), DType::kBool);
  Tensor either = Tensor::Allocate(DType::kBool, {x.size()});
  cpu::Reduce(Combiner::kMax, parts, {0, 1}, either);
  return either;
}

void Where(KernelContext& c) {
  const Dims& dims = c.shape(0).dims();
  const int rank = c.shape(0).rank();
  const Tensor mask = NonZero(c.input(0));
  const std::span<const uint8_t> flags = mask.elements<const uint8_t>();
  const int64_t count = mask.size() - std::ranges::count(flags, 0);
  int64_t* out = c.Allocate(0, {count, rank}).data<int64_t>();
  if (rank == 0 || count == 0) return;
  const int64_t* const end = out + count * rank;
  const int64_t width = dims.back();
  Dims row(rank - 1, 0);
  for (const uint8_t* flag = flags.data(); out != end; flag += width) {
    // Every column is written and only a true one kept: a branch would be hard to predict.
    int64_t* const start = out;
    for (int64_t i = 0; i < width && out != end; ++i) {
      out[rank - 1] = i;
      out += int64_t{flag[i] != 0} * rank;
    }
    for (int axis = 0; axis < rank - 1; ++axis) {
      const int64_t index = row[axis];
      for (int64_t* tuple = start; tuple != out; tuple += rank) tuple[axis] = index;
    }
    for (int axis = rank - 2; axis >= 0 && ++row[axis] == dims[axis]; --axis) row[axis] = 0;
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Gather) {
  ops.Add(
         "GatherV2(params: Tparams, indices: Tindices, axis: Taxis) -> (output: Tparams) "
         "[batch_dims: int = 0, Tparams: type, Tindices: int16|index, Taxis: index]")
      .Shape([](ShapeContext& c) {
        c.WithRank(2, 0);
        SetRearranged(
            c, c.input(0),
            GatherShape(c.shape(0), c.shape(1), c.KnownInt(2), c.attr<int64_t>("batch_dims")));
      })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, GatherSlices(c.input(0), c.input(1), c.input(2).ToInt(),
                                    c.attr<int64_t>("batch_dims")));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return GatherGradient(b.grad(0), b.input_like(0), b.input(1), b.input(2),
                              b.attr<int64_t>("batch_dims"));
      });
  ops.Add(
         "Gather(params: Tparams, indices: Tindices) -> (output: Tparams) "
         "[validate_indices: bool = true, Tparams: type, Tindices: index]")
      .Shape([](ShapeContext& c) {
        SetRearranged(c, c.input(0), GatherShape(c.shape(0), c.shape(1), 0, 0));
      })
      .Kernel([](KernelContext& c) { c.SetOutput(0, GatherSlices(c.input(0), c.input(1), 0, 0)); })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return GatherGradient(b.grad(0), b.input_like(0), b.input(1), Int(0), 0);
      });
  ops.Add(
         "GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams) "
         "[Tparams: type, Tindices: int16|index, bad_indices_policy: string = '']")
      .Shape([](ShapeContext& c) {
        IgnoresBadIndices(c.op());
        SetRearranged(c, c.input(0), NdSlicesShape(c.shape(0), c.shape(1)));
      })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, GatherNdSlices(c.input(0), c.input(1), IgnoresBadIndices(c.op())));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return GatherNdGradient(b.grad(0), b.input_like(0), b.input(1), AttrsOf(b.op()));
      });
  ops.Add(
         "OneHot(indices: TI, depth: int32, on_value: T, off_value: T) -> (output: T) "
         "[axis: int = -1, T: type, TI: uint8|int8|index = int64]")
      .Shape(OneHotShape)
      .Kernel(OneHot)
      .NotDifferentiable();
  ops.Add("Where(input: T) -> (index: int64) [T: plain = bool]")
      .Shape([](ShapeContext& c) { c.SetShape(0, {kUnknownDim, c.shape(0).rank()}); })
      .Kernel(Where)
      .NotDifferentiable();
}

}  // namespace capstan
