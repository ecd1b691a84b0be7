// Other spellings of the convolutions.

#include "ops/array/array_support.h"
#include "ops/composite.h"

namespace capstan {
namespace {

bool IsChannelsFirst(const Op& op) {
  return op.attr<std::string>("data_format") == "CHANNELS_FIRST";
}

void CheckAnyRank(ShapeContext& c) {
  const int rank = static_cast<int>(c.attr<Dims>("strides").size());
  Check(rank >= 3 && rank <= 5, "strides must have 3, 4 or 5 entries, got {}",
        c.attr<Dims>("strides"));
  const auto& dilations = c.attr<Dims>("dilations");
  Check(dilations.empty() || std::ssize(dilations) == rank,
        "dilations must be empty or as long as strides, got {}", dilations);
  const auto& pads = c.attr<Dims>("explicit_paddings");
  Check(std::ssize(pads) == (c.attr<std::string>("padding") == "EXPLICIT" ? 2 * rank : 0),
        "explicit_paddings must have a pair for each stride if padding is EXPLICIT, and otherwise "
        "be empty, got {}",
        pads);
  const int channel_axis = IsChannelsFirst(c.op()) ? 1 : rank - 1;
  Check(pads.empty() ||
            (pads[0] | pads[1] | pads[2 * channel_axis] | pads[2 * channel_axis + 1]) == 0,
        "the batch and the channels cannot be padded, got {}", pads);

  const int64_t batch_dims = c.attr<int64_t>("batch_dims");
  Check(batch_dims >= 0 && batch_dims < kMaxRank - rank, "batch_dims cannot be {}", batch_dims);
  const int64_t channels = c.WithRank(0, batch_dims + rank - 1)[batch_dims + channel_axis - 1];
  const int64_t groups = c.attr<int64_t>("groups");
  Check(groups > 0 && DimsAgree(channels, MultiplyDims(c.WithRank(1, rank)[-2], groups)),
        "input is {}, which does not have the channels of {} groups for filter {}", c.input(0),
        groups, c.input(1));
}

Tensors ConvolveAnyRank(const Op& op, TensorSpan x) {
  Dims strides = op.attr<Dims>("strides");
  Dims dilations = op.attr<Dims>("dilations");
  const int64_t rank = std::ssize(strides);
  dilations.resize(rank, 1);
  const int64_t batch_dims = op.attr<int64_t>("batch_dims");
  const Tensor shape = ShapeOf(x[0], DType::kInt64);
  const Tensor batch = Head(shape, Int(batch_dims));

  Tensor input = x[0];
  if (batch_dims != 1) {
    input = Reshape(input, Concat({ProductOf(batch), Tail(shape, Int(batch_dims))}));
  }
  std::string padding = op.attr<std::string>("padding");
  if (padding == "EXPLICIT") {
    const Tensor pads = Ints(op.attr<Dims>("explicit_paddings"), DType::kInt64);
    input = Call<"Pad">({input, Reshape(pads, Dims{rank, 2})});
    padding = "VALID";
  }
  // A line is an image of one row.
  const bool first = IsChannelsFirst(op);
  const int64_t row_axis = first ? 2 : 1;
  Tensor filter = x[1];
  if (rank == 3) {
    input = ExpandDims(input, row_axis);
    filter = ExpandDims(filter, 0);
    for (Dims* steps : {&strides, &dilations}) steps->insert(steps->begin() + row_axis, 1);
  }
  const char* format = rank == 5 ? (first ? "NCDHW" : "NDHWC") : (first ? "NCHW" : "NHWC");
  Tensor output = CallFirst(GetOp(rank == 5 ? "Conv3D" : "Conv2D"), Tensors{input, filter},
                            {{"strides", strides},
                             {"dilations", dilations},
                             {"padding", padding},
                             {"data_format", format}});
  if (rank == 3) output = Call<"Squeeze">({output}, {{"squeeze_dims", Dims{row_axis}}});
  if (batch_dims == 1) return {output};
  return {Reshape(output, Concat({batch, Tail(ShapeOf(output, DType::kInt64), Int(1))}))};
}

// A gradient op that takes a whole tensor, at `place`, where `sibling` takes only its shape.
void AddTakingTensor(OpTable& ops, const char* name, const char* sibling, int place,
                     const char* attrs) {
  AddComposite(
      ops, fmt::format("{}(input: T, filter: T, out_backprop: T) -> (output: T) [{}]", name, attrs),
      [sibling, place](const Op& op, TensorSpan x) {
        Tensors inputs(x.begin(), x.end());
        inputs[place] = ShapeOf(x[place]);
        return CallAll(GetOp(sibling), inputs, AttrsOf(op));
      },
      [](ShapeContext& c) { c.WithRankAtLeast(0, 4); })
      .Internal();
}

}  // namespace

CAPSTAN_OP_FAMILY(ConvolutionForms) {
  AddComposite(ops,
               "Conv(input: T, filter: T) -> (output: T) [T: floating|int32, strides: list(int),"
               " padding: SAME|VALID|EXPLICIT, explicit_paddings: list(int) = [],"
               " data_format: CHANNELS_FIRST|CHANNELS_LAST = 'CHANNELS_LAST',"
               " dilations: list(int) = [], batch_dims: int = 1, groups: int = 1]",
               ConvolveAnyRank, CheckAnyRank);

  constexpr const char* kOfImages =
      "T: floating|int32, strides: list(int), use_cudnn_on_gpu: bool = true,"
      " padding: SAME|VALID|EXPLICIT, explicit_paddings: list(int) = [],"
      " data_format: NHWC|NCHW = 'NHWC', dilations: list(int) = [1,1,1,1]";
  AddTakingTensor(ops, "Conv2DBackpropInputV2", "Conv2DBackpropInput", 0, kOfImages);
  AddTakingTensor(ops, "Conv2DBackpropFilterV2", "Conv2DBackpropFilter", 1, kOfImages);
  constexpr const char* kOfVolumes =
      "T: floating, strides: list(int) >= 5, padding: SAME|VALID,"
      " dilations: list(int) = [1,1,1,1,1]";
  AddTakingTensor(ops, "Conv3DBackpropInput", "Conv3DBackpropInputV2", 0, kOfVolumes);
  AddTakingTensor(ops, "Conv3DBackpropFilter", "Conv3DBackpropFilterV2", 1, kOfVolumes);
}

}  // namespace capstan
