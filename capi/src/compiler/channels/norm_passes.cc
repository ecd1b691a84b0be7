// A batch norm, TensorFlow's or ours, with the residual and the rectifier after it.

#include <algorithm>

#include "compiler/channels/channel_pass.h"
#include "cpu/nn/batch_norm.h"
#include "runtime/call.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using cpu::Rectifier;

// What the attrs of a norm, or of its gradient, say.
struct NormSettings {
  static std::optional<NormSettings> OfStock(const Program& program,
                                             const Program::Instruction& instruction) {
    const Op& op = *instruction.op;
    const auto is_float = [&](int v) { return program.values[v].dtype == DType::kFloat32; };
    if (ChannelsComeFirst(op) || !std::ranges::all_of(instruction.inputs, is_float)) return {};
    return NormSettings{true, op.attr<bool>("is_training"), op.attr<float>("epsilon"),
                        std::ssize(op.attr<std::string>("data_format"))};
  }
  static NormSettings OfOwn(const Attrs& attrs) {
    return {false, true, FindAttr(attrs, "epsilon")->get<float>(),
            FindAttr(attrs, "rank")->get<int64_t>()};
  }

  bool Takes(const Tensor& x, TensorSpan vectors) const {
    const auto fits = [&](const Tensor& v) { return v.rank() == 1 && v.size() == x.dim(-1); };
    return x.rank() == rank && x.size() > 0 && std::ranges::all_of(vectors, fits) &&
           (is_stock || cpu::ActsAsChain(vectors[0], epsilon));
  }
  bool operator==(const NormSettings&) const = default;

  bool is_stock;
  bool is_training;
  float epsilon;
  int64_t rank;
};

std::optional<NormSettings> SettingsOfNorm(const Program& program,
                                           const Program::Instruction& instruction) {
  if (Is(instruction, "_BatchNorm")) return NormSettings::OfOwn(AttrsOf(*instruction.op));
  return IsBatchNorm(instruction) ? NormSettings::OfStock(program, instruction) : std::nullopt;
}

// Takes the op's inputs and then any residual, and gives the op's outputs.
struct NormKernel final : ChannelKernel {
  Tensors Run(TensorSpan inputs) const override {
    const Tensor& x = inputs[0];
    const bool reads_moments = settings.is_stock && (!settings.is_training || factor != 1);
    if (!settings.Takes(x, inputs.subspan(1, reads_moments ? 4 : 2)) ||
        (settings.is_stock && (inputs[3].rank() != 1 || inputs[4].rank() != 1)) ||
        (has_residual && inputs.back().shape() != x.shape())) {
      return {};
    }
    const cpu::Channels channels = LastAxisOf(x);
    const cpu::Moments given = reads_moments ? cpu::Moments{inputs[3], inputs[4]} : cpu::Moments();
    const cpu::Moments own = settings.is_training ? cpu::MomentsOf(channels, x) : given;
    const Tensor y = InPlaceOf(has_residual && inputs.back().IsUnique() ? inputs.back() : x);
    cpu::BatchNorm(channels, x, inputs[1], inputs[2], own, settings.epsilon)
        .Forward(y, has_residual ? inputs.back().raw() : nullptr, rectifier);
    if (!settings.is_stock) {
      const Tensor workspace = Tensor::Allocate(DType::kUInt8, {WorkspaceBytes(x)});
      own.CopyTo(workspace.data<float>());
      return {y, own.mean, own.variance, workspace};
    }
    const cpu::Moments running =
        settings.is_training ? cpu::RunningMoments(channels, own, given, factor) : given;
    Tensors outputs = {y, running.mean.Alias(), running.variance.Alias(), own.mean.Alias(),
                       own.variance.Alias()};
    if (has_third_reserve) outputs.push_back(Tensor::Zeros(DType::kFloat32, Shape()));
    return outputs;
  }

  static int64_t WorkspaceBytes(const Tensor& x) { return 2 * x.dim(-1) * int64_t{sizeof(float)}; }

  NormSettings settings;
  float factor = 1;
  bool has_third_reserve = false;
  bool has_residual = false;
  Rectifier rectifier = Rectifier::kNone;
};

struct NormGradientKernel final : ChannelKernel {
  // The places of the inputs. Our op has its workspace for both moments. The gate is the offset or
  // the features, and what follows it is only for the plain ops.
  enum Input : uint8_t { kGrad, kX, kScale, kMean, kVariance, kGate };
  enum Output : uint8_t { kOfX, kOfScale, kOfOffset, kRectified };

  Tensors Run(TensorSpan inputs) const override {
    const Tensor& x = inputs[kX];
    const Tensor& grad = inputs[kGrad];
    const bool is_gated = rectifier != Rectifier::kNone;
    if (!settings.Takes(x, inputs.subspan(kScale, settings.is_stock ? 3 : 1)) ||
        (!settings.is_stock && inputs[kMean].size() != NormKernel::WorkspaceBytes(x)) ||
        grad.shape() != x.shape() ||
        (is_gated && inputs[kGate].shape() != (recomputes ? Shape{x.dim(-1)} : x.shape()))) {
      return {};
    }
    const cpu::Moments moments =
        settings.is_stock ? cpu::Moments{inputs[kMean], inputs[kVariance]}
                          : cpu::Moments::CopiedFrom(inputs[kMean].data<float>(), x.dim(-1));
    const cpu::RectifiedGradient gradient = {
        grad.raw(), rectifier, is_gated && !recomputes ? inputs[kGate].raw() : nullptr};
    const Tensor rectified = Gives(kRectified) ? InPlaceOf(grad) : Tensor();
    const bool spares_x = !rectified && (gradient.IsDearToRepeat() || grad.IsUnique());
    const Tensor of_x = Gives(kOfX) ? InPlaceOf(spares_x ? grad : x) : Tensor();
    const auto [of_scale, of_offset] =
        cpu::BatchNorm(LastAxisOf(x), x, inputs[kScale], recomputes ? inputs[kGate] : Tensor(),
                       moments, settings.epsilon)
            .Backward(gradient, settings.is_training, of_x, rectified);
    const Tensor all[] = {of_x, of_scale, of_offset, rectified};
    Tensors outputs;
    for (const Output output : given) outputs.push_back(all[output]);
    return outputs;
  }

  bool Gives(Output output) const { return std::ranges::count(given, output) > 0; }

  NormSettings settings;
  Rectifier rectifier = Rectifier::kNone;
  bool recomputes = false;  // Whether x tells what the rectifier let through.
  SmallVector<Output, 4> given;
};

// The norm whose result `features` are, rectified unless by a swish, if its operands are those of
// `gradient`.
const Program::Instruction* NormBehind(const Program& program, const Wiring& wiring, int features,
                                       const NormGradientKernel& gradient,
                                       std::span<const int> operands) {
  using Input = NormGradientKernel::Input;
  int y = features;
  if (!cpu::IsSwish(gradient.rectifier)) {
    const int rectifier = wiring.ProducerOf(features);
    if (rectifier < 0 || RectifierOf(program.instructions[rectifier]) != gradient.rectifier) {
      return nullptr;
    }
    y = program.instructions[rectifier].inputs[0];
  }
  if (wiring.ProducerOf(y) < 0) return nullptr;
  const Program::Instruction& norm = program.instructions[wiring.ProducerOf(y)];
  if (SettingsOfNorm(program, norm) != gradient.settings || norm.outputs[0] != y) return nullptr;
  const std::span<const int> source =
      gradient.settings.is_training ? std::span<const int>(norm.outputs) : norm.inputs;
  const bool is_same = norm.inputs[0] == operands[Input::kX] &&
                       norm.inputs[1] == operands[Input::kScale] &&
                       source[3] == operands[Input::kMean] &&
                       source[gradient.settings.is_stock ? 4 : 3] == operands[Input::kVariance];
  return is_same ? &norm : nullptr;
}

// Sets the settings, the inputs before the gate, and the outputs. False if it is no such gradient.
bool ReadGradientOp(const Program& program, const Wiring& wiring,
                    const Program::Instruction& instruction, NormGradientKernel& kernel,
                    ChannelFusion& fusion) {
  const Op& op = *instruction.op;
  const auto& in = instruction.inputs;
  int64_t computed = 0b111;
  if (op.name() == "_BatchNormGrad" && op.attr<int64_t>("given") == 1) {
    kernel.settings = NormSettings::OfOwn(op.extra_attrs());
    computed = op.attr<int64_t>("needed");
    fusion.inputs = {in[3], in[0], in[1], in[4], in[4]};
  } else if (op.name().starts_with("FusedBatchNormGrad")) {
    const std::optional<NormSettings> settings = NormSettings::OfStock(program, instruction);
    if (!settings || wiring.IsUsed(instruction.outputs[3]) ||
        wiring.IsUsed(instruction.outputs[4])) {
      return false;
    }
    kernel.settings = *settings;
    fusion.inputs = {in[0], in[1], in[2], in[3], in[4]};
  } else {
    return false;
  }
  for (int i = 0, next = 0; i < 3; ++i) {
    if ((computed >> i & 1) == 0) continue;
    const int output = instruction.outputs[next++];
    if (!wiring.IsUsed(output)) continue;
    kernel.given.push_back(static_cast<NormGradientKernel::Output>(i));
    fusion.outputs.push_back(output);
  }
  return !fusion.outputs.empty();
}

}  // namespace

ChannelFusion FuseNorm(const Program& program, const Wiring& wiring, int s) {
  const Program::Instruction& norm = program.instructions[s];
  const std::optional<NormSettings> settings = SettingsOfNorm(program, norm);
  if (!settings) return {};
  auto kernel = std::make_unique<NormKernel>();
  kernel->settings = *settings;
  if (settings->is_stock) kernel->factor = norm.op->attr<float>("exponential_avg_factor");
  kernel->has_third_reserve = norm.outputs.size() > 5;
  ChannelFusion fusion{{s}, norm.inputs, norm.outputs};
  int& y = fusion.outputs[0];
  if (const int sum = wiring.SoleReaderOf(y); sum >= 0 && IsAddition(program.instructions[sum])) {
    const auto& terms = program.instructions[sum].inputs;
    const int residual = terms[terms[0] == y ? 1 : 0];
    if (wiring.ProducerOf(residual) >= s ||
        !program.values[residual].shape.IsCompatibleWith(program.values[y].shape)) {
      return {};
    }
    kernel->has_residual = true;
    fusion.members.push_back(sum);
    fusion.inputs.push_back(residual);
    y = program.instructions[sum].outputs[0];
  }
  if (const int next = wiring.SoleReaderOf(y); next >= 0) {
    kernel->rectifier = RectifierOf(program.instructions[next]);
    if (kernel->rectifier != Rectifier::kNone) {
      fusion.members.push_back(next);
      y = program.instructions[next].outputs[0];
    }
  }
  if (fusion.members.size() > 1) fusion.kernel = std::move(kernel);
  return fusion;
}

ChannelFusion FuseNormGradient(const Program& program, const Wiring& wiring, int s) {
  auto kernel = std::make_unique<NormGradientKernel>();
  ChannelFusion fusion{{s}};
  if (!ReadGradientOp(program, wiring, program.instructions[s], *kernel, fusion)) return {};
  const int grad = fusion.inputs[NormGradientKernel::kGrad];
  const int gate = wiring.ProducerOf(grad);
  // Of two norms that are added, the first to take the gradient rectifies it for both.
  const auto is_norm_gradient = [&](int reader) {
    const Ref<const Op>& op = program.instructions[reader].op;
    return op && op->def().name == program.instructions[s].op->name();
  };
  if (gate >= 0 && *std::ranges::find_if(wiring.ReadersOf(grad), is_norm_gradient) == s) {
    kernel->rectifier = RectifierBehind(program.instructions[gate]);
  }
  if (kernel->rectifier != Rectifier::kNone) {
    const auto& gated = program.instructions[gate].inputs;
    const Program::Instruction* const norm =
        NormBehind(program, wiring, gated[1], *kernel, fusion.inputs);
    kernel->recomputes = norm != nullptr;
    fusion.members = {gate, s};
    fusion.inputs[NormGradientKernel::kGrad] = gated[0];
    if (norm != nullptr) fusion.inputs.push_back(norm->inputs[2]);
    if (norm != nullptr && cpu::IsSwish(kernel->rectifier)) {
      // Then nothing but the swish reads the norm's result, which need never be written.
      fusion.preparation = *norm;
      fusion.inputs.append(std::span<const int>(norm->inputs).subspan(3));
    } else {
      fusion.inputs.push_back(gated[1]);
    }
    if (wiring.SoleReaderOf(grad) != s) {
      kernel->given.push_back(NormGradientKernel::kRectified);
      fusion.outputs.push_back(grad);
    }
  }
  const int others = kernel->settings.is_stock ? program.instructions[s].inputs.back()
                                               : program.instructions[s].inputs[2];
  fusion.inputs.push_back(others);
  fusion.kernel = std::move(kernel);
  return fusion;
}

}  // namespace capstan
