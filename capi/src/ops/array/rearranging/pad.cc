// Ops that add margins to a tensor.

#include <algorithm>

#include "cpu/copy/rows.h"
#include "ops/array/array_support.h"
#include "ops/array/rearranging/margins.h"

namespace capstan {
namespace {

Margins PaddingsOf(const ShapeContext& c) { return Margins::From(c, 1, c.shape(0).rank()); }

void PadShape(ShapeContext& c) {
  if (c.num_inputs() > 2) c.WithRank(2, 0);
  c.SetShape(0, PaddingsOf(c).Grow(c.shape(0)));
}

void Pad(KernelContext& c) {
  c.SetOutput(0, Padded(c.input(0), PaddingsOf(c), c.num_inputs() > 2 ? c.input(2) : Tensor()));
}

Gradients PadGradient(const Backward& b) {
  const Tensor& x = b.input_like(0);
  const Tensor& paddings = b.input(1);
  Gradients gradients = b.For(0, [&] {
    const Tensor before = Call<"Unpack">({paddings}, {{"num", 2}, {"axis", 1}});
    return Call<"Slice">({b.grad(0), before, ShapeOf(x, before.dtype())});
  });
  if (b.num_inputs() > 2 && b.needs(2)) {
    const Tensor inside = Call<"Fill">({ShapeOf(x, DType::kInt64), Scalar(0, DType::kBool)});
    const Tensor margins = Call<"PadV2">({inside, paddings, Scalar(1, DType::kBool)});
    gradients.append(Gradients{{}, SumAll(Select(margins, b.grad(0), ScalarLike(0, x)))});
  }
  return gradients;
}

// How many elements at each edge a mirror image leaves out.
int64_t SkippedEdge(const ShapeContext& c) {
  return c.attr<std::string>("mode") == "REFLECT" ? 1 : 0;
}

void CheckMirrorsFit(const ShapeContext& c, const Margins& margins, const Shape& inner) {
  for (int axis = 0; axis < margins.rank(); ++axis) {
    const int64_t widest = std::max(margins.before[axis], margins.after[axis]);
    Check(widest <= 0 || inner[axis] < 0 || widest <= inner[axis] - SkippedEdge(c),
          "a padding of {} is too wide for axis {} of {} in mode {}", widest, axis, inner,
          c.attr<std::string>("mode"));
  }
}

void MirrorPad(KernelContext& c) {
  const Tensor& x = c.input(0);
  const Margins margins = PaddingsOf(c);
  const int64_t skipped = SkippedEdge(c);
  const Strided whole = Strided::Of(c.Allocate(0));
  // The part that is written once the axes from `done` on have their mirror images.
  const auto written = [&](int done) {
    Strided window = whole;
    for (int axis = 0; axis < done; ++axis) window.Narrow(axis, margins.before[axis], x.dim(axis));
    return window;
  };
  cpu::Copy(Strided::Of(x), written(x.rank()));
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    const auto mirror = [&](int64_t from, int64_t to, int64_t size) {
      cpu::Copy(written(axis).Narrow(axis, from, size, -1), written(axis).Narrow(axis, to, size));
    };
    const int64_t before = margins.before[axis];
    const int64_t end = before + x.dim(axis);
    mirror(2 * before - 1 + skipped, 0, before);
    mirror(end - 1 - skipped, end, margins.after[axis]);
  }
}

// Folds the margins back onto the elements that they mirror, one axis after another.
void MirrorPadGrad(KernelContext& c) {
  if (c.input(0).size() == 0) {
    c.Allocate(0);
    return;
  }
  const Margins margins = PaddingsOf(c);
  const int64_t skipped = SkippedEdge(c);
  const Tensor sums = cpu::CloneOf(c.input(0));
  const cpu::RowCombiner add(Combiner::kSum, sums.dtype());
  for (int axis = 0; axis < sums.rank(); ++axis) {
    const AxisSplit split = AxisSplit::Of(sums.shape().dims(), axis);
    const int64_t row_bytes = split.inner * static_cast<int64_t>(SizeOf(sums.dtype()));
    const int64_t before = margins.before[axis];
    const int64_t after = margins.after[axis];
    const int64_t end = split.length - after;
    if (before + after == 0) continue;
    const auto fold_slabs = [&](int64_t first, int64_t last) {
      for (int64_t slab = first; slab < last; ++slab) {
        char* rows = sums.data<char>() + slab * split.length * row_bytes;
        const auto fold = [&](int64_t from, int64_t to) {
          add(rows + to * row_bytes, rows + from * row_bytes, split.inner);
        };
        for (int64_t i = 0; i < before; ++i) fold(before - 1 - i, before + skipped + i);
        for (int64_t i = 0; i < after; ++i) fold(end + i, end - 1 - skipped - i);
      }
    };
    cpu::ParallelFor(split.outer, (before + after) * (8 + row_bytes / 8), fold_slabs);
  }
  c.SetOutput(0, Cropped(sums, margins));
}

std::string MirrorSignature(std::string_view name, std::string_view dtypes) {
  return fmt::format(
      "{}(input: T, paddings: Tpaddings) -> (output: T) "
      "[T: {}, Tpaddings: index = int32, mode: REFLECT|SYMMETRIC]",
      name, dtypes);
}

}  // namespace

CAPSTAN_OP_FAMILY(Pad) {
  for (const char* head : {"Pad(input: T, paddings: Tpaddings)",
                           "PadV2(input: T, paddings: Tpaddings, constant_values: T)"}) {
    ops.Add(fmt::format("{} -> (output: T) [T: plain|string, Tpaddings: index = int32]", head))
        .Shape(PadShape)
        .Kernel(Pad)
        .Gradient(Saves::Shapes(), PadGradient);
  }
  ops.Add(MirrorSignature("MirrorPad", "type"))
      .Shape([](ShapeContext& c) {
        CheckMirrorsFit(c, PaddingsOf(c), c.shape(0));
        PadShape(c);
      })
      .Kernel(MirrorPad)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"MirrorPadGrad">({b.grad(0), b.input(1)}, AttrsOf(b.op()));
      });
  ops.Add(MirrorSignature("MirrorPadGrad", "numeric"))
      .Shape([](ShapeContext& c) {
        const Margins margins = PaddingsOf(c);
        c.SetShape(0, margins.Shrink(c.shape(0)));
        CheckMirrorsFit(c, margins, c.output_shape(0));
      })
      .Kernel(Widened(MirrorPadGrad))
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"MirrorPad">({b.grad(0), b.input(1)}, AttrsOf(b.op()));
      });
}

}  // namespace capstan
