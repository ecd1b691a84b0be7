// Ops that repeat their input.

#include <algorithm>

#include "ops/array/array_support.h"

namespace capstan {
namespace {

void BroadcastToShape(ShapeContext& c) {
  const Shape& from = c.shape(0);
  Shape to = c.ShapeFrom(1);
  if (from.has_rank() && to.has_rank()) {
    Check(from.rank() <= to.rank(), "cannot broadcast {} to {}", c.input(0), to);
    for (int i = 1; i <= from.rank(); ++i) {
      if (from[-i] <= 1 && from[-i] != 0) continue;
      Check(DimsAgree(from[-i], to[-i]), "cannot broadcast {} to {}", c.input(0), to);
      if (to[-i] < 0) to = WithDim(to, to.rank() - i, from[-i]);
    }
  }
  SetRearranged(c, c.input(0), to);
}

void BroadcastTo(KernelContext& c) {
  const Shape& shape = c.output_shape(0);
  c.SetOutput(0, Extract(c.input(0), Strided::Of(c.input(0)).BroadcastTo(shape.dims()), shape));
}

void TileShape(ShapeContext& c) {
  const Shape multiples = c.ShapeFrom(1);
  const Shape& shape = c.shape(0);
  Check(DimsAgree(shape.rank(), multiples.rank()), "multiples is {}, but input is {}", multiples,
        c.input(0));
  const int rank = std::max(shape.rank(), multiples.rank());
  Dims dims;
  for (int i = 0; i < rank; ++i) dims.push_back(MultiplyDims(shape[i], multiples[i]));
  SetRearranged(c, c.input(0), rank < 0 ? Shape::Unknown() : Shape(dims));
}

void Tile(KernelContext& c) {
  const Tensor& x = c.input(0);
  const Dims multiples = c.input(1).ToInts();
  Dims once;
  Dims repeated;
  for (int axis = 0; axis < x.rank(); ++axis) {
    once.append(Dims{1, x.dim(axis)});
    repeated.append(Dims{multiples[axis], x.dim(axis)});
  }
  if (c.output_shape(0).NumElements() == 0) {
    c.Allocate(0);
  } else {
    c.SetOutput(0, Extract(x, Strided::Of(x, once).BroadcastTo(repeated), c.output_shape(0)));
  }
}

// Splits each axis into its copies and their contents, and sums over the copies.
Gradients TileGradient(const Backward& b) {
  const Tensor& x = b.input_like(0);
  const Tensor& multiples = b.input(1);
  if (const std::optional<Dims> counts = KnownInts(multiples); counts && x.size() >= 0) {
    Dims split;
    Dims copies;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((*counts)[axis] != 1) {
        copies.push_back(static_cast<int64_t>(split.size()));
        split.push_back((*counts)[axis]);
      }
      split.push_back(x.dim(axis));
    }
    return Sum(Reshape(b.grad(0), split), Ints(copies));
  }
  const Tensor pairs = Call<"Pack">({multiples, ShapeOf(x, multiples.dtype())}, {{"axis", 1}});
  const Tensor copies = Iota(Int(0), RankOf(x)) * 2;
  return ReshapeLike(Sum(Reshape(b.grad(0), Reshape(pairs, Dims{-1})), copies), x);
}

}  // namespace

CAPSTAN_OP_FAMILY(Repeat) {
  ops.Add("BroadcastTo(input: T, shape: Tidx) -> (output: T) [T: type, Tidx: index = int32]")
      .Shape(BroadcastToShape)
      .Kernel(BroadcastTo)
      .Gradient(Saves::Shapes(),
                [](const Backward& b) { return SumLike(b.grad(0), b.input_like(0)); });
  ops.Add(
         "Tile(input: T, multiples: Tmultiples) -> (output: T) "
         "[T: type, Tmultiples: index = int32]")
      .Shape(TileShape)
      .Kernel(Tile)
      .Gradient(Saves::Shapes(), TileGradient);
}

}  // namespace capstan
