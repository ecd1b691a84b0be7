#include <algorithm>
#include <mutex>

#include "compiler/products/product.h"
#include "core/derived.h"
#include "cpu/fused/column_affine.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using Pass = cpu::ConvolutionPass;

// The op's inputs are the image, the filter and the output, with sizes for the one that it makes.
struct ConvolutionForm {
  Ref<const Op> op;
  Pass pass;
  int spatial_rank = 2;
  bool is_depthwise = false;
  // If the filter lies as ONNX has it: its rank, which is one less for a row of pixels.
  int stored_rank = 0;
  bool skips_zeros = false;   // Whether the op's padding stands for zeros that were really there.
  Tensor cropped_sizes = {};  // If only this much of the image is made.
};

std::optional<ConvolutionForm> FormOf(const Program::Instruction& instruction) {
  const std::pair<std::string_view, ConvolutionForm> forms[] = {
      {"Conv2D", {nullptr, Pass::kOutput}},
      {"Conv2DBackpropInput", {nullptr, Pass::kInputGradient}},
      {"Conv2DBackpropFilter", {nullptr, Pass::kFilterGradient}},
      {"Conv3D", {nullptr, Pass::kOutput, 3}},
      {"Conv3DBackpropInputV2", {nullptr, Pass::kInputGradient, 3}},
      {"DepthwiseConv2dNative", {nullptr, Pass::kOutput, 2, true}},
      {"DepthwiseConv2dNativeBackpropInput", {nullptr, Pass::kInputGradient, 2, true}},
      {"DepthwiseConv2dNativeBackpropFilter", {nullptr, Pass::kFilterGradient, 2, true}}};
  for (auto [name, form] : forms) {
    if (!Is(instruction, name) || ChannelsComeFirst(*instruction.op)) continue;
    form.op = instruction.op;
    return form;
  }
  return {};
}

struct Finiteness final : Object {
  explicit Finiteness(bool finite) : is_finite(finite) {}
  const bool is_finite;
};

bool IsFinite(const Tensor& x) {
  const auto look = [&] { return cpu::AreFinite(x.dtype(), x.raw(), x.size()); };
  Derived* const derived = x.derived();
  if (derived == nullptr) return look();
  const Ref<const Object> found =
      derived->Get({x.raw(), "finiteness", {static_cast<int64_t>(x.dtype()), x.size()}},
                   [&]() -> Ref<const Object> { return New<Finiteness>(look()); });
  return static_cast<const Finiteness&>(*found).is_finite;
}

class ConvolutionProduct final : public Product {
 public:
  explicit ConvolutionProduct(ConvolutionForm form) : form_(std::move(form)) {}

  bool Convolves() const override { return form_.pass == Pass::kOutput; }

  std::optional<Job> JobFor(TensorSpan inputs) const override {
    // Zero times infinity is not zero.
    if (form_.skips_zeros && !IsFinite(inputs.back())) return {};
    std::optional<Job> job = Geometry(inputs);
    if (!job) return job;
    auto& convolution = std::get<cpu::Convolution>(job->work);
    convolution.input = inputs[0].raw();
    convolution.filter = inputs[1].raw();
    convolution.output = inputs.back().raw();
    if (form_.pass != Pass::kFilterGradient) convolution.derived = inputs[1].derived();
    return job;
  }

 private:
  // The shapes seldom change, and the op's rule takes as long as a small convolution.
  std::optional<Job> Geometry(TensorSpan inputs) const {
    SmallVector<int64_t, 24> key;
    for (const Tensor& input : inputs) {
      key.push_back(input.rank());
      key.append(input.shape().dims());
      if (kInteger.Contains(input.dtype())) key.append(input.ToInts());
    }
    const std::lock_guard lock(mutex_);
    if (key != last_key_) {
      last_job_ = WorkOut({inputs.begin(), inputs.end()});
      last_key_ = key;
    }
    return last_job_;
  }

  std::optional<Job> WorkOut(Tensors inputs) const try {
    if (form_.stored_rank > 0) {
      if (inputs[1].rank() != form_.stored_rank) return {};
      Dims dims = inputs[1].shape().Slice(2).Concat({inputs[1].dim(1), inputs[1].dim(0)}).dims();
      if (form_.stored_rank == 3) dims.insert(dims.begin(), 1);
      inputs[1] = inputs[1].Reshaped(dims);
    }
    if (form_.cropped_sizes) inputs[0] = form_.cropped_sizes;
    const Op& op = *form_.op;
    ShapeContext c(op, inputs);
    op.def().shape_rule(c);
    const Shape& result = c.output_shape(0);
    if (result.NumElements() <= 0) return {};
    const Shape& input = form_.pass == Pass::kInputGradient ? result : inputs[0].shape();
    const Shape& filter = form_.pass == Pass::kFilterGradient ? result : inputs[1].shape();
    const Shape& output = form_.pass == Pass::kOutput ? result : inputs[2].shape();
    const int64_t group_inputs = form_.is_depthwise ? 1 : filter[-2];
    const int64_t groups = input[-1] / group_inputs;
    using Layout = cpu::FilterLayout;
    return Job{result, result[-1],
               cpu::Convolution{
                   .dtype = c.output_dtype(0),
                   .pass = form_.pass,
                   .window = ImageLayout(op, form_.spatial_rank)
                                 .Slide(input, filter.Slice(0, -2).dims(), op.attr<Dims>("strides"),
                                        &op.attr<Dims>("dilations")),
                   .groups = groups,
                   .group_inputs = group_inputs,
                   .group_outputs = output[-1] / groups,
                   .input = nullptr,
                   .filter = nullptr,
                   .output = nullptr,
                   .layout = form_.stored_rank > 0 ? Layout::kOutputsFirst : Layout::kPlacesFirst}};
  } catch (const Error&) {
    return {};
  }

  ConvolutionForm form_;
  mutable std::mutex mutex_;
  mutable SmallVector<int64_t, 24> last_key_;
  mutable std::optional<Job> last_job_;
};

void TakeInZeros(const Program& program, const Wiring& wiring, ConvolutionForm& form,
                 FoundProduct& found) {
  const int producer = wiring.ProducerOf(found.inputs[0]);
  if (producer < 0) return;
  const Program::Instruction& pad = program.instructions[producer];
  const std::optional<Dims> zeros = ZerosAroundImages(program, pad);
  Ref<const Op> padded = zeros ? WithExplicitPadding(*form.op, *zeros) : nullptr;
  if (!padded) return;
  form.op = std::move(padded);
  form.skips_zeros = true;
  found.inputs[0] = pad.inputs[0];
  found.instructions.push_back(pad);
}

// The gradient of a Pad is a Slice, and what that drops need not be made.
bool TakeInCrop(const Program& program, const Program::Instruction& gradient,
                const Program::Instruction& slice, ConvolutionForm& form) {
  const std::optional<Dims> whole = ConstantInts(program, gradient.inputs[0], 1);
  const std::optional<Dims> begin = ConstantInts(program, slice.inputs[1], 1);
  const std::optional<Dims> sizes = ConstantInts(program, slice.inputs[2], 1);
  if (form.pass != Pass::kInputGradient || form.spatial_rank != 2 || !whole || !begin || !sizes ||
      whole->size() != 4 || begin->size() != 4 || sizes->size() != 4) {
    return false;
  }
  Dims dropped;
  for (size_t axis = 0; axis < 4; ++axis) {
    const int64_t first = (*begin)[axis];
    const int64_t size = (*sizes)[axis];
    if (first < 0 || size < 0 || size > (*whole)[axis] || first > (*whole)[axis] - size)
      return false;
    dropped.append(Dims{first, (*whole)[axis] - size - first});
  }
  if (dropped[0] + dropped[1] + dropped[6] + dropped[7] > 0) return false;
  form.op = WithExplicitPadding(*form.op, dropped);
  form.cropped_sizes = Tensor::OfInts(*sizes);
  return static_cast<bool>(form.op);
}

void TakeInFilterOrder(const Program& program, const Wiring& wiring, ConvolutionForm& form,
                       FoundProduct& found) {
  const Program::Instruction* const raise = wiring.Producer(found.inputs[1], "ExpandDims");
  if (raise != nullptr &&
      (form.spatial_rank != 2 || ConstantInts(program, raise->inputs[1], 0) != Dims{0})) {
    return;
  }
  const Program::Instruction* const transpose =
      wiring.Producer(raise != nullptr ? raise->inputs[0] : found.inputs[1], "Transpose");
  const int rank = raise != nullptr ? 3 : form.spatial_rank + 2;
  Dims order;
  for (int axis = 2; axis < rank; ++axis) order.push_back(axis);
  order.append(Dims{1, 0});
  if (transpose == nullptr || ConstantInts(program, transpose->inputs[1], 1) != order) return;
  form.stored_rank = rank;
  found.inputs[1] = transpose->inputs[0];
  found.instructions.push_back(*transpose);
  if (raise != nullptr) found.instructions.push_back(*raise);
}

}  // namespace

std::optional<FoundProduct> FindConvolution(const Program& program, const Wiring& wiring,
                                            const Program::Instruction& instruction) {
  const bool crops = Is(instruction, "Slice");
  if (crops && (wiring.ProducerOf(instruction.inputs[0]) < 0 ||
                wiring.SoleReaderOf(instruction.inputs[0]) < 0)) {
    return {};
  }
  const Program::Instruction& convolution =
      crops ? program.instructions[wiring.ProducerOf(instruction.inputs[0])] : instruction;
  std::optional<ConvolutionForm> form = FormOf(convolution);
  if (!form || (crops && !TakeInCrop(program, convolution, instruction, *form))) return {};
  FoundProduct found{nullptr, {}, convolution.inputs};
  if (form->spatial_rank == 2 && form->pass != Pass::kInputGradient) {
    TakeInZeros(program, wiring, *form, found);
  }
  if (!form->is_depthwise && form->pass != Pass::kFilterGradient) {
    TakeInFilterOrder(program, wiring, *form, found);
  }
  if (crops) found.instructions.push_back(convolution);
  // A separable convolution has nothing between its two parts, which can then form a chain.
  found.pays_alone =
      !found.instructions.empty() || (form->is_depthwise && form->pass == Pass::kOutput);
  if (form->pass == Pass::kFilterGradient && !found.pays_alone) return {};
  found.instructions.push_back(instruction);
  found.product = std::make_unique<ConvolutionProduct>(std::move(*form));
  return found;
}

}  // namespace capstan
