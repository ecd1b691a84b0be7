// Ops that join tensors, take them apart, or move blocks within one.

#include <algorithm>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"

namespace capstan::onnx {
namespace {

Value Concatenate(const NodeCall& n) {
  const Value& first = n.value(0);
  for (const Value& part : n.values()) {
    Check(part.rank() == first.rank(), "the inputs must have one rank, got {} and {}",
          first.shape(), part.shape());
  }
  const int axis = NormalizeAxis(n.int_attr("axis"), first.rank());
  if (n.values().size() == 1) return first;
  const Aligned parts(n.values());
  Tensors operands = parts.tensors;
  operands.push_back(Int(parts.order.empty() ? axis : parts.order[axis]));
  return parts.Result(Call<"ConcatV2">(operands));
}

Tensors SplitStored(const NodeCall& n) {
  const Value& x = n.value(0);
  const int64_t axis = n.int_attr("axis", 0);
  const Tensor along = Int(x.StoredAxis(axis));
  const auto count = static_cast<int64_t>(n.num_outputs());
  Check(count > 0 && n.int_attr("num_outputs", count) == count,
        "num_outputs is {}, and the node has {}", n.int_attr("num_outputs", 0), count);
  Tensor lengths;
  if (n.has(1) || n.has_attr("split")) {
    lengths = n.has(1) ? n.input(1) : Ints(n.ints_attr("split"), DType::kInt64);
    for (const int64_t length : KnownInts(lengths).value_or(Dims())) {
      Check(length >= 0, "a part cannot have the length {}", length);
    }
  } else if (n.has_attr("num_outputs")) {
    Extents parts(count, (Extent::Of(x, axis) + (count - 1)) / count);
    parts.back() = -1;
    lengths = Packed(parts);
  } else {
    return CallAll<"Split">({along, x.stored()}, {{"num_split", count}});
  }
  return CallAll<"SplitV">({x.stored(), lengths, along}, {{"num_split", count}});
}

Values SplitInput(const NodeCall& n) {
  const Value& x = n.value(0);
  Values parts;
  for (const Tensor& part : SplitStored(n)) {
    parts.push_back(x.WithStored(part).WithElementType(x.element_type()));
  }
  return parts;
}

Value SliceData(const NodeCall& n) {
  const Value& x = n.value(0);
  const Extents starts = ExtentsIn(n, 1, "starts");
  const Extents ends = ExtentsIn(n, 2, "ends");
  const Dims listed = n.has(3) || n.has_attr("axes")
                          ? AxesIn(n, 3, "axes")
                          : AxesBetween(0, static_cast<int>(starts.size()));
  const Dims steps = n.has(4) ? n.KnownInts(4) : Dims(starts.size(), 1);
  Check(ends.size() == starts.size() && listed.size() == starts.size() &&
            steps.size() == starts.size(),
        "starts, ends, axes and steps must have one length, got {}, {}, {} and {}", starts.size(),
        ends.size(), listed.size(), steps.size());
  const Dims axes = DistinctAxes(listed, x.rank());
  if (axes.empty()) return x;
  Extents begin(x.rank(), 0);
  Extents end(x.rank(), INT64_MAX);
  Extents strides(x.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int at = x.StoredAxis(axes[i]);
    Check(steps[i] != 0, "the step of axis {} is 0", listed[i]);
    begin[at] = starts[i];
    end[at] = ends[i];
    strides[at] = steps[i];
    if (steps[i] > 0) continue;
    // Going back, a start before the first element is that element. As in ONNX Runtime, the
    // largest integer is an open end in this direction too.
    if (begin[at].Or(-2) < -1) begin[at] = begin[at].AtLeast(Extent::Of(x, axes[i]) * -1);
    end[at] = end[at].Replacing(INT32_MAX, -INT64_MAX).Replacing(INT64_MAX, -INT64_MAX);
  }
  return x.WithStored(
      Call<"StridedSlice">({x.stored(), Packed(begin), Packed(end), Packed(strides)}));
}

int64_t BlockSizeOf(const NodeCall& n) {
  Check(n.value(0).rank() == 4, "the input must have 4 axes, got {}", n.value(0).shape());
  const int64_t block = n.int_attr("blocksize");
  Check(block > 0 && block <= INT32_MAX, "blocksize must be a positive int32, got {}", block);
  return block;
}

Value DepthToSpace(const NodeCall& n) {
  const Value& x = n.value(0);
  const int64_t block = BlockSizeOf(n);
  const bool is_depth_first = n.choice_attr("mode", {"DCR", "CRD"}) == "DCR";
  Check(x.dim(1) < 0 || x.dim(1) % (block * block) == 0,
        "{} channels do not fill blocks of {} by {}", x.dim(1), block, block);
  if (block == 1) return x;
  if (is_depth_first) {
    return FromChannelsLast(Call<"DepthToSpace">({ChannelsLast(x)}, {{"block_size", block}}));
  }
  const Extents in = ExtentsOf(x);
  const Extent channels = in[1] / (block * block);
  const Value blocks = Regrouped(x, {in[0], channels, block, block, in[2], in[3]});
  return FromChannelsLast(ReshapedTo(blocks.InOrder({0, 4, 2, 5, 3, 1}),
                                     {in[0], in[2] * block, in[3] * block, channels}));
}

Value SpaceToDepth(const NodeCall& n) {
  const int64_t block = BlockSizeOf(n);
  if (block == 1) return n.value(0);
  return FromChannelsLast(
      Call<"SpaceToDepth">({ChannelsLast(n.value(0))}, {{"block_size", block}}));
}

Value ReverseSequence(const NodeCall& n) {
  const Value& x = n.value(0);
  return x.WithStored(Call<"ReverseSequence">(
      {x.stored(), n.input(1)}, {{"seq_dim", x.StoredAxis(n.int_attr("time_axis", 0))},
                                 {"batch_dim", x.StoredAxis(n.int_attr("batch_axis", 1))}}));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Parts) {
  ops.Add("Concat(inputs...) axis", KeepingElementType<Concatenate>);
  ops.Add("Split(input, split) axis split num_outputs", SplitInput);
  ops.Add("Slice(data, starts, ends, axes, steps) starts ends axes", KeepingElementType<SliceData>);
  ops.Add("DepthToSpace(input) blocksize mode", DepthToSpace);
  ops.Add("SpaceToDepth(input) blocksize", SpaceToDepth);
  ops.Add("ReverseSequence(input, sequence_lens) batch_axis time_axis", ReverseSequence);
}

}  // namespace capstan::onnx
