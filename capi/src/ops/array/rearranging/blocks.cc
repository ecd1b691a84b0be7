// Ops that move blocks of the spatial dimensions into the batch or the channels, and back.

#include "ops/array/array_support.h"
#include "ops/array/rearranging/margins.h"

namespace capstan {
namespace {

int64_t DivideExactly(int64_t dim, int64_t divisor, const Tensor& input) {
  if (dim < 0 || divisor < 0) return kUnknownDim;
  Check(dim % divisor == 0, "a dimension of {} is not a multiple of {}; input is {}", dim, divisor,
        input);
  return dim / divisor;
}

// Reads `x` as if it had `dims`, permutes those, and gives the result `shape`.
Tensor Rearranged(const Tensor& x, const Dims& dims, const Dims& order, const Shape& shape) {
  return Extract(x, Strided::Of(x, dims).Permute(order), shape);
}

// The block sizes of the spatial axes and the margins of all axes, as far as they are known.
struct BatchBlocks {
  explicit BatchBlocks(const ShapeContext& c) : sizes(c.ShapeFrom(1)) {
    margins = Margins::From(c, 2, sizes.rank());
    Check(sizes.rank() != 0, "block_shape must not be empty");
    for (const int64_t size : sizes.dims()) {
      Check(size != 0, "block_shape must be positive, got {}", sizes);
      volume = MultiplyDims(volume, size);
    }
    const int rank = c.WithRankAtLeast(0, sizes.rank() + 1).rank();
    is_ranked = rank >= 0 && sizes.has_rank();
    for (Dims* side : {&margins.before, &margins.after}) {
      side->insert(side->begin(), 0);
      if (is_ranked) side->resize(rank, 0);
    }
  }

  Shape sizes;
  Margins margins;
  int64_t volume = 1;
  bool is_ranked = false;
};

void SpaceToBatchShape(ShapeContext& c) {
  const BatchBlocks blocks(c);
  if (!blocks.is_ranked) return c.SetShape(0, Shape::OfRank(c.shape(0).rank()));
  Dims dims = blocks.margins.Grow(c.shape(0)).dims();
  dims[0] = MultiplyDims(dims[0], blocks.volume);
  for (int i = 0; i < blocks.sizes.rank(); ++i) {
    dims[i + 1] = DivideExactly(dims[i + 1], blocks.sizes[i], c.input(0));
  }
  c.SetShape(0, dims);
}

// The shape before the crops.
Shape SpreadShape(const ShapeContext& c, const BatchBlocks& blocks) {
  Dims dims = c.shape(0).dims();
  dims[0] = DivideExactly(dims[0], blocks.volume, c.input(0));
  for (int i = 0; i < blocks.sizes.rank(); ++i)
    dims[i + 1] = MultiplyDims(dims[i + 1], blocks.sizes[i]);
  return dims;
}

void BatchToSpaceShape(ShapeContext& c) {
  const BatchBlocks blocks(c);
  c.SetShape(0, blocks.is_ranked ? blocks.margins.Shrink(SpreadShape(c, blocks))
                                 : Shape::OfRank(c.shape(0).rank()));
}

// The spatial form [batch, grid 0, block 0, grid 1, ..., rest] in the order of the batched form,
// [block 0, block 1, ..., batch, grid 0, grid 1, ..., rest].
Strided InBatchOrder(const Tensor& spatial, const Shape& sizes) {
  const int count = sizes.rank();
  Dims dims{spatial.dim(0)};
  Dims order;
  for (int i = 0; i < count; ++i) {
    dims.append(Dims{spatial.dim(i + 1) / sizes[i], sizes[i]});
    order.push_back(2 * i + 2);
  }
  dims.push_back(spatial.shape().Slice(count + 1).NumElements());
  order.push_back(0);
  for (int i = 0; i <= count; ++i) order.push_back(2 * i + 1);
  return Strided::Of(spatial, dims).Permute(order);
}

void SpaceToBatch(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  if (out.size() == 0) return;
  const BatchBlocks blocks(c);
  const Tensor padded = Padded(c.input(0), blocks.margins);
  const Strided from = InBatchOrder(padded, blocks.sizes);
  cpu::Copy(from, Strided::Of(out, from.dims));
}

void BatchToSpace(KernelContext& c) {
  const BatchBlocks blocks(c);
  const Tensor spread = Tensor::Allocate(c.output_dtype(0), SpreadShape(c, blocks));
  if (spread.size() > 0) {
    const Strided to = InBatchOrder(spread, blocks.sizes);
    cpu::Copy(Strided::Of(c.input(0), to.dims), to);
  }
  c.SetOutput(0, Cropped(spread, blocks.margins));
}

bool HasChannelsFirst(const ShapeContext& c) {
  const auto& format = c.attr<std::string>("data_format");
  if (format == "NCHW_VECT_C")
    Fail(Code::kUnimplemented, "data_format {} is not supported", format);
  return format == "NCHW";
}

void DepthBlocksShape(ShapeContext& c, bool to_depth) {
  const int64_t block = c.attr<int64_t>("block_size");
  const int channels = HasChannelsFirst(c) ? 1 : 3;
  Dims dims = c.WithRank(0, 4).dims();
  for (int axis = 1; axis < 4; ++axis) {
    const int64_t factor = axis == channels ? CheckedMultiply(block, block) : block;
    dims[axis] = (axis == channels) == to_depth ? MultiplyDims(dims[axis], factor)
                                                : DivideExactly(dims[axis], factor, c.input(0));
  }
  c.SetShape(0, dims);
}

void SpaceToDepth(KernelContext& c) {
  const Tensor& x = c.input(0);
  const int64_t block = c.attr<int64_t>("block_size");
  const Shape& out = c.output_shape(0);
  if (x.size() == 0) {
    c.Allocate(0);
  } else if (HasChannelsFirst(c)) {
    c.SetOutput(0, Rearranged(x, {x.dim(0), x.dim(1), out[2], block, out[3], block},
                              {0, 3, 5, 1, 2, 4}, out));
  } else {
    c.SetOutput(0, Rearranged(x, {x.dim(0), out[1], block, out[2], block, x.dim(3)},
                              {0, 1, 3, 2, 4, 5}, out));
  }
}

void DepthToSpace(KernelContext& c) {
  const Tensor& x = c.input(0);
  const int64_t block = c.attr<int64_t>("block_size");
  const Shape& out = c.output_shape(0);
  if (x.size() == 0) {
    c.Allocate(0);
  } else if (HasChannelsFirst(c)) {
    c.SetOutput(0, Rearranged(x, {x.dim(0), block, block, out[1], x.dim(2), x.dim(3)},
                              {0, 3, 4, 1, 5, 2}, out));
  } else {
    c.SetOutput(0, Rearranged(x, {x.dim(0), x.dim(1), x.dim(2), block, block, out[3]},
                              {0, 1, 3, 2, 4, 5}, out));
  }
}

std::string DepthSignature(std::string_view name) {
  return fmt::format(
      "{}(input: T) -> (output: T) "
      "[T: type, block_size: int >= 2, data_format: NHWC|NCHW|NCHW_VECT_C = 'NHWC']",
      name);
}

}  // namespace

CAPSTAN_OP_FAMILY(Blocks) {
  ops.Add(
         "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> (output: T) "
         "[T: plain|string, Tblock_shape: index = int32, Tpaddings: index = int32]")
      .Shape(SpaceToBatchShape)
      .Kernel(SpaceToBatch)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"BatchToSpaceND">({b.grad(0), b.input(1), b.input(2)});
      });
  ops.Add(
         "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> (output: T) "
         "[T: plain|string, Tblock_shape: index = int32, Tcrops: index = int32]")
      .Shape(BatchToSpaceShape)
      .Kernel(BatchToSpace)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"SpaceToBatchND">({b.grad(0), b.input(1), b.input(2)});
      });
  ops.Add(DepthSignature("SpaceToDepth"))
      .Shape([](ShapeContext& c) { DepthBlocksShape(c, true); })
      .Kernel(SpaceToDepth)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"DepthToSpace">({b.grad(0)}, AttrsOf(b.op()));
      });
  ops.Add(DepthSignature("DepthToSpace"))
      .Shape([](ShapeContext& c) { DepthBlocksShape(c, false); })
      .Kernel(DepthToSpace)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"SpaceToDepth">({b.grad(0)}, AttrsOf(b.op()));
      });
}

}  // namespace capstan
