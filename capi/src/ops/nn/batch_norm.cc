#include "cpu/nn/batch_norm.h"

#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

// The first two reserve spaces hold the mean and the biased variance that normalised x.

namespace capstan {
namespace {

int RankFor(const Op& op) { return static_cast<int>(op.attr<std::string>("data_format").size()); }
int ChannelAxis(const Op& op) { return ChannelsComeFirst(op) ? 1 : RankFor(op) - 1; }
bool IsTraining(const Op& op) { return op.attr<bool>("is_training"); }

bool ReadsMoments(const Op& op) {
  return !IsTraining(op) || op.attr<float>("exponential_avg_factor") != 1;
}

// Checks inputs [begin, end) against the channels of `x`, and returns the shape that they share.
Shape ChannelVector(const ShapeContext& c, const Shape& x, int begin, int end) {
  int64_t channels = x[ChannelAxis(c.op())];
  for (int i = begin; i < end; ++i) {
    ExpectShape(c, i, {channels});
    channels = MergeDims(channels, c.shape(i)[0]);
  }
  return {channels};
}

void NormShape(ShapeContext& c) {
  const Shape x = c.WithRank(0, RankFor(c.op()));
  c.WithRank(3, 1);
  c.WithRank(4, 1);
  const Shape vector = ChannelVector(c, x, 1, ReadsMoments(c.op()) ? 5 : 3);
  c.SetShape(0, x);
  for (int i = 1; i < c.num_outputs(); ++i) c.SetShape(i, i < 5 ? vector : Shape());
}

void GradShape(ShapeContext& c) {
  const Shape x = Merge(c.SameShape(0, 1), c.WithRank(1, RankFor(c.op())))
                      .value_or(c.WithRank(0, RankFor(c.op())));
  const Shape vector = ChannelVector(c, x, 2, 5);
  c.SetShape(0, x);
  for (int i = 1; i < 5; ++i) c.SetShape(i, i < 3 ? vector : Shape{0});
}

cpu::Channels ChannelsOrNone(const Op& op, const Tensor& x) {
  return x.size() > 0 ? ChannelsOf(op, x) : cpu::Channels{x.dtype(), 0, x.dim(ChannelAxis(op)), 1};
}

void NormKernel(KernelContext& c) {
  const Tensor& x = c.input(0);
  const cpu::Channels channels = ChannelsOrNone(c.op(), x);
  const cpu::Moments given = {c.input(3), c.input(4)};
  const cpu::Moments own = IsTraining(c.op()) ? cpu::MomentsOf(channels, x) : given;
  const cpu::Moments running =
      IsTraining(c.op())
          ? cpu::RunningMoments(channels, own, given, c.attr<float>("exponential_avg_factor"))
          : given;
  c.SetOutput(1, Converted(running.mean, c.output_dtype(1)));
  c.SetOutput(2, Converted(running.variance, c.output_dtype(2)));
  c.SetOutput(3, Converted(own.mean, c.output_dtype(3)));
  c.SetOutput(4, Converted(own.variance, c.output_dtype(4)));
  if (c.num_outputs() > 5) c.AllocateZeros(5);
  // Only x may give its memory to y: a vector of the same size is still needed.
  const Tensor& y = x.size() == channels.count ? c.Allocate(0) : c.AllocateInPlace(0);
  cpu::BatchNorm(channels, x, c.input(1), c.input(2), own, c.attr<float>("epsilon")).Forward(y);
}

void GradKernel(KernelContext& c) {
  const Tensor& x = c.input(1);
  const cpu::BatchNorm norm(ChannelsOrNone(c.op(), x), x, c.input(2), {}, {c.input(3), c.input(4)},
                            c.attr<float>("epsilon"));
  const auto [of_scale, of_offset] =
      norm.Backward({c.input(0).raw()}, IsTraining(c.op()), c.Allocate(0));
  c.SetOutput(1, Converted(of_scale, c.output_dtype(1)));
  c.SetOutput(2, Converted(of_offset, c.output_dtype(2)));
  c.Allocate(3);
  c.Allocate(4);
}

// For gradient rules: moves between tensors like x and vectors of channels, in the vectors' dtype.
class Channelwise {
 public:
  Channelwise(const Op& op, DType dtype) : dtype_(dtype), spread_(RankFor(op), 1) {
    spread_[ChannelAxis(op)] = -1;
    for (int axis = 0; axis < RankFor(op); ++axis) {
      if (axis != ChannelAxis(op)) others_.push_back(axis);
    }
  }

  Tensor Wide(const Tensor& x) const { return Cast(x, dtype_); }
  Tensor Spread(const Tensor& vector) const { return Reshape(Wide(vector), spread_); }
  Tensor Total(const Tensor& x) const { return Sum(x, Ints(others_)); }
  // Already spread.
  Tensor Average(const Tensor& x) const {
    return Call<"Mean">({x, Ints(others_)}, {{"keep_dims", true}});
  }

 private:
  DType dtype_;
  Dims spread_;
  Dims others_;
};

Tensor InverseDeviation(const Backward& b, const Tensor& variance) {
  return Call<"Rsqrt">({variance + b.attr<float>("epsilon")});
}

Tensor Plus(const Tensor& x, const Tensor& y) { return x && y ? x + y : x ? x : y; }

// The gradients of x, scale and offset that come through y.
Tensors ThroughY(const Backward& b, const char* grad_op) {
  const bool training = IsTraining(b.op());
  const Tensor& scale = b.input(1);
  // A frozen layer's gradient does without x, which a plan then need not keep or even write.
  if (!training && !b.needs(1) && !b.needs(2) && !b.needs(3) && !b.needs(4)) {
    const Channelwise channels(b.op(), scale.dtype());
    const Tensor gain = channels.Spread(scale * InverseDeviation(b, b.input(4)));
    return {Cast(channels.Wide(b.grad(0)) * gain, b.grad(0).dtype()), {}, {}};
  }
  // TensorFlow's kernel for frozen moments takes the channels last only.
  const bool transposes = !training && ChannelsComeFirst(b.op());
  const bool is_planar = RankFor(b.op()) == 4;
  const Dims to_last = is_planar ? Dims{0, 2, 3, 1} : Dims{0, 2, 3, 4, 1};
  const Dims to_first = is_planar ? Dims{0, 3, 1, 2} : Dims{0, 4, 1, 2, 3};
  const auto moved = [&](const Tensor& x, const Dims& order) {
    return transposes ? Call<"Transpose">({x, Ints(order)}) : x;
  };
  Attrs attrs = AttrsOf(b.op());
  if (transposes) attrs.insert(attrs.begin(), {"data_format", is_planar ? "NHWC" : "NDHWC"});

  // The later gradient ops take a float32 scale, so a float64 one is applied afterwards.
  const OpDef& def = GetOp(grad_op);
  const bool scales_after =
      def.inputs[2].dtype == DType::kFloat32 && scale.dtype() != DType::kFloat32;
  Tensors inputs = {moved(b.grad(0), to_last), moved(b.input(0), to_last),
                    scales_after ? Cast(OnesFor(scale), DType::kFloat32) : scale,
                    training ? b.output(3) : b.input(3), training ? b.output(4) : b.input(4)};
  if (b.num_outputs() > 5) inputs.push_back(b.output(5));
  Tensors grads = CallAll(def, inputs, attrs);
  grads[0] = moved(grads[0], to_first);
  if (scales_after) {
    const Channelwise channels(b.op(), scale.dtype());
    grads[0] = Cast(channels.Wide(grads[0]) * channels.Spread(scale), grads[0].dtype());
  }
  return grads;
}

// The gradient of x that comes through the moments of a training batch.
Tensor ThroughMoments(const Backward& b) {
  if (!b.has_grad(1) && !b.has_grad(2) && !b.has_grad(3) && !b.has_grad(4)) return {};
  const DType dtype = b.input(1).dtype();
  const Channelwise channels(b.op(), dtype);
  const double factor = b.attr<float>("exponential_avg_factor");
  const Tensor& x = b.input(0);
  const Tensor count = Cast(CountOf(x, DType::kInt64), dtype) / Cast(CountOf(b.input(1)), dtype);
  const Tensor correction = count / Call<"Maximum">({count - 1, Scalar(1, dtype)});
  const Tensor of_mean = b.grad(1) * factor + b.grad(3);
  const Tensor of_variance = b.grad(2) * (correction * factor) + b.grad(4);
  const Tensor centered = channels.Wide(x) - channels.Spread(b.output(3));
  return Cast(
      channels.Spread(of_mean / count) + centered * channels.Spread(of_variance * 2 / count),
      x.dtype());
}

Gradients NormGradient(const Backward& b, const char* grad_op) {
  const Tensors of_y = b.has_grad(0) ? ThroughY(b, grad_op) : Tensors(3);
  const auto given = [&](int i) { return b.has_grad(i) ? b.grad(i) : Tensor(); };
  if (IsTraining(b.op())) {
    const auto decayed = [&](int i) {
      if (!b.has_grad(i) || !ReadsMoments(b.op())) return Tensor();
      return b.grad(i) * (1.0 - b.attr<float>("exponential_avg_factor"));
    };
    return {Plus(of_y[0], ThroughMoments(b)), of_y[1], of_y[2], decayed(1), decayed(2)};
  }
  const auto of_moment = [&](int output) {
    Tensor passed_on = Plus(given(output), given(output + 2));
    if (!b.has_grad(0)) return passed_on;
    const Tensor inverse = InverseDeviation(b, b.input(4));
    return Plus(passed_on,
                -b.input(1) * inverse * (output == 1 ? of_y[2] : of_y[1] * inverse * 0.5));
  };
  return {of_y[0], of_y[1], of_y[2], b.For(3, [&] { return of_moment(1); }),
          b.For(4, [&] { return of_moment(2); })};
}

// In training the reserve spaces only repeat what x says, so the whole derivative goes to x.
Gradients GradGradient(const Backward& b) {
  const Channelwise channels(b.op(), b.output_like(1).dtype());
  const bool training = IsTraining(b.op());
  const Tensor dy = channels.Wide(b.input(0));
  const Tensor x = channels.Wide(b.input(1));
  const Tensor scale = channels.Spread(b.input(2));
  const Tensor of_dx = channels.Wide(b.grad(0));
  const Tensor of_scale_grad = channels.Spread(b.grad(1));

  const Tensor centered = x - (training ? channels.Average(x) : channels.Spread(b.input(3)));
  const Tensor inverse = InverseDeviation(
      b, training ? channels.Average(centered * centered) : channels.Spread(b.input(4)));
  const Tensor normal = centered * inverse;
  const Tensor gain = scale * inverse;
  // Removes what the batch's own moments absorb.
  const auto projected = [&](const Tensor& v) {
    return training ? v - channels.Average(v) - normal * channels.Average(v * normal) : v;
  };
  const Tensor overlap = of_dx * projected(dy);

  const auto for_dy = [&] {
    return gain * projected(of_dx) + of_scale_grad * normal + channels.Spread(b.grad(2));
  };
  const auto for_x = [&] {
    const Tensor direct = of_scale_grad * dy;
    if (!training) return direct * inverse;
    const Tensor crossed =
        of_dx * channels.Average(dy * normal) + dy * channels.Average(of_dx * normal);
    return inverse *
           (projected(direct - gain * crossed) - gain * normal * channels.Average(overlap));
  };
  const auto fitted = [&](int i, const auto& compute) {
    return b.For(i, [&] { return Cast(compute(), b.input_like(i).dtype()); });
  };
  Gradients gradients = {fitted(0, for_dy), fitted(1, for_x),
                         fitted(2, [&] { return channels.Total(overlap * inverse); })};
  if (training) return gradients;
  gradients.push_back(b.For(3, [&] { return -channels.Total(for_x()); }));
  gradients.push_back(b.For(4, [&] {
    return channels.Total((gain * overlap + of_scale_grad * dy * normal) * inverse * inverse) *
           -0.5;
  }));
  return gradients;
}

}  // namespace

CAPSTAN_OP_FAMILY(BatchNorm) {
  struct Version {
    const char* norm_op;
    const char* grad_op;
    const char* vector_type;
    const char* grad_scale_type;
    bool has_third_reserve;
  };
  for (const Version& v : {Version{"FusedBatchNorm", "FusedBatchNormGrad", "T", "T", false},
                           {"FusedBatchNormV2", "FusedBatchNormGradV2", "U", "float32", false},
                           {"FusedBatchNormV3", "FusedBatchNormGradV3", "U", "float32", true}}) {
    const char* types = v.vector_type[0] == 'T' ? "T: floating" : "T: floating, U: floating";
    const char* third = v.has_third_reserve ? ", reserve_space_3: U" : "";
    const std::string last_attrs =
        fmt::format("data_format: NHWC|NCHW{} = 'NHWC', is_training: bool = true",
                    v.has_third_reserve ? "|NDHWC|NCDHW" : "");
    ops.Add(fmt::format("{0}(x: T, scale: {1}, offset: {1}, mean: {1}, variance: {1}) -> (y: T, "
                        "batch_mean: {1}, batch_variance: {1}, reserve_space_1: {1}, "
                        "reserve_space_2: {1}{2}) [{3}, epsilon: float = 0.0001, "
                        "exponential_avg_factor: float = 1.0, {4}]",
                        v.norm_op, v.vector_type, third, types, last_attrs))
        .Shape(NormShape)
        .Kernel(Widened(NormKernel))
        .Gradient(Saves::Input(0, 1, 3, 4) | Saves::Output(3, 4, 5),
                  [op = v.grad_op](const Backward& b) { return NormGradient(b, op); });

    const int spare = v.has_third_reserve ? 4 : 3;
    ops.Add(fmt::format("{0}(y_backprop: T, x: T, scale: {5}, reserve_space_1: {1}, "
                        "reserve_space_2: {1}{2}) -> (x_backprop: T, scale_backprop: {1}, "
                        "offset_backprop: {1}, reserve_space_{6}: {1}, reserve_space_{7}: {1}) "
                        "[{3}, epsilon: float = 0.0001, {4}]",
                        v.grad_op, v.vector_type, third, types, last_attrs, v.grad_scale_type,
                        spare, spare + 1))
        .Shape(GradShape)
        .Kernel(Widened(GradKernel))
        .Gradient(Saves::AllInputs(), GradGradient);
  }
}

}  // namespace capstan
