// Quantization, and products of 8-bit codes. Codes are held in floats, except those of weights.

#include "cpu/gemm/integer/code_loops.h"
#include "cpu/gemm/integer/code_operands.h"
#include "ops/fused/fused_op.h"
#include "ops/fused/quantized/code_steps.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

float OnlyFloat(const Tensor& scalar) { return *scalar.data<float>(); }

cpu::Coding CodingOf(const Op& op, const Tensor& zero) {
  return {OnlyFloat(zero), static_cast<float>(op.attr<int64_t>("least")),
          static_cast<float>(op.attr<int64_t>("most"))};
}

Tensor Coded(const Op& op, const Tensor& steps, const Tensor& zero) {
  return NearestIntegers(steps, zero, op.attr<int64_t>("least"), op.attr<int64_t>("most"));
}

Tensors ByteScaleBody(const Op& /*op*/, TensorSpan inputs) {
  const Tensor all = Reshape(inputs[0], {-1});
  const Tensor nought = ScalarLike(0, all);
  const Tensor least = Call<"Minimum">({Call<"Min">({all, Int(0)}), nought});
  const Tensor most = Call<"Maximum">({Call<"Max">({all, Int(0)}), nought});
  const Tensor scale =
      Select(Call<"Equal">({least, most}), ScalarLike(1, all), (most - least) / 255);
  return {scale, NearestIntegers(-least / scale, {}, 0, 255)};
}

bool ByteScaleKernel(FusedForward& f) {
  const auto found = cpu::FindExtremes(f.c.input(0).data<float>(), f.c.input(0).size());
  if (!found) return false;
  const float scale = found->least == found->most ? 1 : (found->most - found->least) / 255;
  *f.c.Allocate(0).data<float>() = scale;
  const float below = -found->least;
  cpu::Quantize(&below, 1, {scale, {0, 0, 255}}, f.c.Allocate(1).data<float>());
  return true;
}

void QuantizeShape(ShapeContext& c) {
  c.WithRank(1, 0);
  c.WithRank(2, 0);
  c.SetShape(0, c.shape(0));
}

bool QuantizeKernel(FusedForward& f) {
  KernelContext& c = f.c;
  cpu::Quantize(c.input(0).data<float>(), c.input(0).size(),
                {OnlyFloat(c.input(1)), CodingOf(c.op(), c.input(2))},
                c.AllocateInPlace(0).data<float>());
  return true;
}

using enum cpu::CodeOperands::Input;

bool IsCoded(const Op& op) { return op.attr<int64_t>("least") < op.attr<int64_t>("most"); }

void CheckParameters(const ShapeContext& c, int64_t columns) {
  c.WithRank(kCodeZero, 0);
  c.WithRank(kResultZero, 0);
  for (const int i : {kWeightZeros, kOffsets, kUnits}) {
    const int64_t count = c.WithRankAtMost(i, 1).NumElements();
    Check(count == 1 || DimsAgree(count, columns), "there are {} {} for {} columns", count,
          c.input_name(i), columns);
  }
}

// Doubles hold every sum exactly.
Tensor CenteredDoubles(const Tensor& codes, const Tensor& zero) {
  return Cast(codes, DType::kFloat64) - Cast(zero, DType::kFloat64);
}

Tensor FinishedSums(const Op& op, const Tensor& products, TensorSpan inputs) {
  Tensor sums = products + Cast(inputs[kOffsets], DType::kFloat64);
  if (op.attr<DType>("Tout") == DType::kFloat64) return sums;
  const Tensor y = Cast(sums, DType::kFloat32) * inputs[kUnits];
  return IsCoded(op) ? Coded(op, y, inputs[kResultZero]) : y;
}

cpu::CodeResult AllocateResult(KernelContext& c) {
  cpu::CodeResult result = cpu::CodeOperands(c.inputs()).Result(c.Allocate(0).raw());
  result.is_double = c.output_dtype(0) == DType::kFloat64;
  if (IsCoded(c.op())) result.coding = CodingOf(c.op(), c.input(kResultZero));
  return result;
}

void CodeProductShape(ShapeContext& c) {
  const Shape& a = c.WithRankAtLeast(kCodes, 2);
  const Shape b = c.WithRank(kWeights, 2);
  const bool is_transposed = c.attr<bool>("transpose_b");
  const int64_t columns = b[is_transposed ? 0 : 1];
  CheckParameters(c, columns);
  if (!a.has_rank()) return;
  Check(DimsAgree(a[-1], b[is_transposed ? 1 : 0]), "inner dimensions differ: A is {}, B is {}{}",
        a, b, is_transposed ? " transposed" : "");
  c.SetShape(0, a.Slice(0, -1).Concat({columns}));
}

Tensors CodeProductBody(const Op& op, TensorSpan inputs) {
  const Tensor b = op.attr<bool>("transpose_b")
                       ? Call<"Transpose">({inputs[kWeights], Ints({1, 0})})
                       : inputs[kWeights];
  const Tensor products = Call<"BatchMatMulV2">({CenteredDoubles(inputs[kCodes], inputs[kCodeZero]),
                                                 CenteredDoubles(b, inputs[kWeightZeros])});
  return {FinishedSums(op, products, inputs)};
}

bool CodeProductKernel(FusedForward& f) {
  KernelContext& c = f.c;
  const int64_t depth = c.input(kCodes).dim(-1);
  const cpu::CodeOperands operands(c.inputs());
  if (!operands.SumsFit(depth)) return false;
  cpu::MultiplyCodes(
      {operands.FirstFactor(c.attr<bool>("is_signed")), c.input(kCodes).size() / depth,
       operands.SecondFactor(depth, c.output_shape(0)[-1], c.attr<bool>("transpose_b")),
       AllocateResult(c)});
  return true;
}

cpu::Window CodeWindow(const ShapeContext& c) {
  const Shape filter = c.WithRank(kWeights, 4);
  return ImageLayout(c.op(), 2).Slide(c.WithRank(kCodes, 4), {filter[2], filter[3]},
                                      c.attr<Dims>("strides"), &c.attr<Dims>("dilations"));
}

void CodeConvolutionShape(ShapeContext& c) {
  const Shape filter = c.WithRank(kWeights, 4);
  Check(DimsAgree(c.WithRank(kCodes, 4)[3], filter[1]), "channels differ: X is {}, W is {}",
        c.shape(kCodes), filter);
  CheckParameters(c, filter[0]);
  c.SetShape(0, ImageLayout(c.op(), 2).OutputShape(CodeWindow(c), filter[0]));
}

Tensors CodeConvolutionBody(const Op& op, TensorSpan inputs) {
  const Tensor filter = Call<"Transpose">({inputs[kWeights], Ints({2, 3, 1, 0})});
  const Attrs attrs = {{"strides", op.attr("strides")},
                       {"dilations", op.attr("dilations")},
                       {"padding", op.attr("padding")},
                       {"explicit_paddings", op.attr("explicit_paddings")}};
  const Tensor products = Call<"Conv2D">({CenteredDoubles(inputs[kCodes], inputs[kCodeZero]),
                                          CenteredDoubles(filter, inputs[kWeightZeros])},
                                         attrs);
  return {FinishedSums(op, products, inputs)};
}

bool CodeConvolutionKernel(FusedForward& f) {
  KernelContext& c = f.c;
  const Tensor& filter = c.input(kWeights);
  const int64_t places = filter.dim(2) * filter.dim(3);
  const int64_t depth = places * filter.dim(1);
  const cpu::CodeOperands operands(c.inputs());
  if (!operands.SumsFit(depth)) return false;
  cpu::ConvolveCodes(operands.FirstFactor(c.attr<bool>("is_signed")), CodeWindow(c),
                     operands.SecondFactor(depth, filter.dim(0), true, places), AllocateResult(c));
  return true;
}

}  // namespace

CAPSTAN_OP_FAMILY(Codes) {
  // What spreads x, and 0, over the codes from 0 to 255.
  AddFused(ops, "_ByteScale(x: float32) -> (scale: float32, zero: float32)",
           {ByteScaleBody, ScalarOutputs, ByteScaleKernel});
  AddFused(ops,
           "_Quantize(x: float32, scale: float32, zero: float32) -> (codes: float32) "
           "[least: int, most: int]",
           {[](const Op& op, TensorSpan in) { return Tensors{Coded(op, in[0] / in[1], in[2])}; },
            QuantizeShape, QuantizeKernel});

  // The sums of (codes - code_zero) * (weights - weight_zeros), plus the offsets. In float32 they
  // are also multiplied by the units, and if least < most they are then coded. `is_signed` says
  // whether the codes are from -128 to 127, or else from 0 to 255.
  const std::string product =
      "(codes: float32, weights: T, code_zero: float32, weight_zeros: float32, offsets: int32, "
      "units: float32, result_zero: float32) -> (result: Tout) [T: int8|uint8, "
      "Tout: float32|float64, is_signed: bool, least: int = 0, most: int = 0, ";
  AddFused(ops, "_CodeProduct" + product + "transpose_b: bool = false]",
           {CodeProductBody, CodeProductShape, CodeProductKernel});
  // The image is channels-last, and the weights are [outputs, inputs, height, width].
  AddFused(ops,
           "_CodeConvolution" + product +
               "strides: list(int), dilations: list(int), padding: SAME|VALID|EXPLICIT, "
               "explicit_paddings: list(int) = []]",
           {CodeConvolutionBody, CodeConvolutionShape, CodeConvolutionKernel});
}

}  // namespace capstan
