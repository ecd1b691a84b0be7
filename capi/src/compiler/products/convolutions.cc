#include <algorithm>
#include <mutex>

#include "compiler/products/product.h"
#include "core/derived.h"
#include "cpu/fused/column_affine.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

struct ConvolutionForm {
  Ref<const Op> op;
  int spatial_rank = 2;
  bool is_depthwise = false;
  bool is_transposed = false;  // The inputs are the result's sizes, the filter and the image.
  // If the filter lies as ONNX has it: its rank, which is one less for a row of pixels.
  int stored_rank = 0;
  bool skips_zeros = false;  // Whether the op's padding stands for zeros that were really there.
};

std::optional<ConvolutionForm> FormOf(const Ref<const Op>& op) {
  const std::string& name = op->name();
  if (name == "Conv2D") return ConvolutionForm{op};
  if (name == "Conv3D") return ConvolutionForm{op, 3};
  if (name == "DepthwiseConv2dNative") return ConvolutionForm{op, 2, true};
  if (name == "Conv2DBackpropInput") return ConvolutionForm{op, 2, false, true};
  if (name == "Conv3DBackpropInputV2") return ConvolutionForm{op, 3, false, true};
  if (name == "DepthwiseConv2dNativeBackpropInput") return ConvolutionForm{op, 2, true, true};
  return {};
}

struct Finiteness final : Object {
  explicit Finiteness(bool finite) : is_finite(finite) {}
  const bool is_finite;
};

bool IsFinite(const Tensor& filter) {
  const auto look = [&] { return cpu::AreFinite(filter.dtype(), filter.raw(), filter.size()); };
  Derived* const derived = filter.derived();
  if (derived == nullptr) return look();
  const Ref<const Object> found = derived->Get(
      {filter.raw(), "finiteness", {static_cast<int64_t>(filter.dtype()), filter.size()}},
      [&]() -> Ref<const Object> { return New<Finiteness>(look()); });
  return static_cast<const Finiteness&>(*found).is_finite;
}

class ConvolutionProduct final : public Product {
 public:
  explicit ConvolutionProduct(ConvolutionForm form) : form_(std::move(form)) {}

  std::optional<Job> JobFor(TensorSpan inputs) const override {
    const Tensor& filter = inputs[1];
    const Tensor& image = inputs[form_.is_transposed ? 2 : 0];
    // Zero times infinity is not zero.
    if (form_.skips_zeros && !IsFinite(filter)) return {};
    std::optional<Job> job = Geometry(inputs, image);
    if (!job) return job;
    auto& convolution = std::get<cpu::Convolution>(job->work);
    (form_.is_transposed ? convolution.output : convolution.input) = image.raw();
    convolution.filter = filter.raw();
    convolution.derived = filter.derived();
    return job;
  }

 private:
  // The shapes seldom change, and the op's rule takes as long as a small convolution.
  std::optional<Job> Geometry(TensorSpan inputs, const Tensor& image) const {
    const Shape& filter = inputs[1].shape();
    if (form_.is_transposed && inputs[0].rank() != 1) return {};
    const Dims sizes = form_.is_transposed ? inputs[0].ToInts() : Dims();
    const std::lock_guard lock(mutex_);
    if (!last_.job || last_.image != image.shape() || last_.filter != filter ||
        last_.sizes != sizes) {
      last_ = {image.shape(), filter, sizes, WorkOut({inputs.begin(), inputs.end()})};
    }
    return last_.job;
  }

  std::optional<Job> WorkOut(Tensors inputs) const try {
    if (form_.stored_rank > 0) {
      if (inputs[1].rank() != form_.stored_rank) return {};
      Dims dims = inputs[1].shape().Slice(2).Concat({inputs[1].dim(1), inputs[1].dim(0)}).dims();
      if (form_.stored_rank == 3) dims.insert(dims.begin(), 1);
      inputs[1] = inputs[1].Reshaped(dims);
    }
    const Op& op = *form_.op;
    ShapeContext c(op, inputs);
    op.def().shape_rule(c);
    const Shape& result = c.output_shape(0);
    if (result.NumElements() <= 0) return {};
    const Shape& input = form_.is_transposed ? result : inputs[0].shape();
    const Shape& output = form_.is_transposed ? inputs[2].shape() : result;
    const Shape& filter = inputs[1].shape();
    const int64_t group_inputs = form_.is_depthwise ? 1 : filter[-2];
    const int64_t groups = input[-1] / group_inputs;
    using Pass = cpu::ConvolutionPass;
    using Layout = cpu::FilterLayout;
    return Job{result, result[-1],
               cpu::Convolution{
                   .dtype = inputs[1].dtype(),
                   .pass = form_.is_transposed ? Pass::kInputGradient : Pass::kOutput,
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

  struct Seen {
    Shape image;
    Shape filter;
    Dims sizes;
    std::optional<Job> job;
  };

  ConvolutionForm form_;
  mutable std::mutex mutex_;
  mutable Seen last_;
};

void TakeInZeros(const Program& program, const Wiring& wiring, ConvolutionForm& form,
                 FoundProduct& found) {
  const Program::Instruction* pad = wiring.Producer(found.inputs[0], "Pad");
  if (pad == nullptr) {
    pad = wiring.Producer(found.inputs[0], "PadV2");
    if (pad == nullptr || ConstantScalar(program, pad->inputs[2]) != 0.0) return;
  }
  const std::optional<Dims> sizes = ConstantInts(program, pad->inputs[1], 2);
  const Op& op = *form.op;
  // The op's rule refuses any sizes that it cannot take, and then the instructions run.
  if (!sizes || program.values[pad->inputs[1]].constant.shape() != Shape{4, 2} ||
      (*sizes)[0] != 0 || (*sizes)[1] != 0 || (*sizes)[6] != 0 || (*sizes)[7] != 0 ||
      op.attr<std::string>("padding") != "VALID" || !op.attr<Dims>("explicit_paddings").empty()) {
    return;
  }
  form.op = WithAttrs(op, {{"padding", "EXPLICIT"}, {"explicit_paddings", *sizes}});
  form.skips_zeros = true;
  found.inputs[0] = pad->inputs[0];
  found.instructions.push_back(*pad);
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
  std::optional<ConvolutionForm> form = FormOf(instruction.op);
  if (!form || ChannelsComeFirst(*instruction.op)) return {};
  FoundProduct found{nullptr, {}, instruction.inputs};
  if (form->spatial_rank == 2 && !form->is_transposed) TakeInZeros(program, wiring, *form, found);
  if (!form->is_depthwise) TakeInFilterOrder(program, wiring, *form, found);
  found.pays_alone = !found.instructions.empty();
  found.instructions.push_back(instruction);
  found.product = std::make_unique<ConvolutionProduct>(std::move(*form));
  return found;
}

}  // namespace capstan
