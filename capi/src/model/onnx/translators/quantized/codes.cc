#include "model/onnx/translators/quantized/codes.h"

#include <algorithm>

#include "formats/onnx/narrow_types.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/math/casts.h"
#include "ops/fused/quantized/code_steps.h"
#include "runtime/fused_call.h"

namespace capstan::onnx::quantized {
namespace {

bool IsKnownToBeZero(const Value& x) {
  const Tensor* known = x.stored().Known();
  return known != nullptr && std::ranges::all_of(std::span(known->data<char>(), known->bytes()),
                                                 [](char byte) { return byte == 0; });
}

Tensor ParameterFloats(const Value& parameter) { return InFloats(parameter).tensor(); }

bool IsIntegerCode(ElementType type) {
  return kInteger.Contains(WideDTypeOf(type)) && BitsOf(type) <= 16;
}

Value NearestIntegerCodes(const Value& steps, const Tensor& zero, ElementType type) {
  const CodeBounds bounds(type);
  const Aligned x(zero ? Values{steps, zero} : Values{steps});
  return x.Result(NearestIntegers(x[0], zero ? x[1] : zero, bounds.least, bounds.most))
      .WithElementType(type);
}

Value NearestNarrowFloats(const Value& steps, const Tensor& zero, ElementType type, bool saturate) {
  const Value x = zero ? Combined<"AddV2">(steps, Cast(zero, steps.dtype())) : steps;
  const Tensor largest = [&] {
    const FrameScope eager(EmptyFrame());
    return Cast(CastTo(Scalar(1e9, DType::kFloat32), type, true).stored(), x.dtype());
  }();
  const Tensor is_within = Call<"LessEqual">({Call<"Abs">({x.stored()}), Literal(largest)});
  const Tensor gated = Select(is_within, x.stored(), Call<"StopGradient">({x.stored()}));
  return CastTo(x.WithStored(gated), type, saturate);
}

}  // namespace

CodeBounds::CodeBounds(ElementType type) {
  const int64_t count = int64_t{1} << BitsOf(type);
  least = kSigned.Contains(WideDTypeOf(type)) ? -count / 2 : 0;
  most = least + count - 1;
}

Value InFloats(const Value& x, DType dtype) {
  Check(kReal.Contains(x.dtype()), "real numbers are needed, got {}", x.dtype());
  return x.WithStored(Cast(x.stored(), dtype));
}

Value OptionalValue(const NodeCall& n, size_t input) {
  return n.has(input) ? n.value(input) : Value();
}

Value ZeroPointAt(const NodeCall& n, size_t input, ElementType type) {
  if (!n.has(input)) return {};
  const Value& zero = n.value(input);
  Check(WideDTypeOf(zero.element_type()) == WideDTypeOf(type),
        "a zero point must have the type of its codes, {}, got {}", type, zero.element_type());
  return IsKnownToBeZero(zero) ? Value() : zero;
}

Tensor PerTensor(const Value& parameter) {
  if (!parameter) return {};
  return OnlyElement(ParameterFloats(parameter), "a scale or zero point of a whole tensor");
}

Tensor PerAxis(const Value& parameter, const Value& x, int64_t axis) {
  if (!parameter || parameter.rank() == 0 || parameter.stored().size() == 1) {
    return PerTensor(parameter);
  }
  Check(parameter.rank() == 1, "a scale or zero point must be a scalar or a vector, got {}",
        parameter.shape());
  // The axis does not count if the vector turns out to have one element.
  if (parameter.dim(0) < 0 && (axis < -x.rank() || axis >= x.rank())) return PerTensor(parameter);
  Check(DimsAgree(parameter.dim(0), x.dim(axis)),
        "there are {} scales or zero points for axis {} of {}", parameter.dim(0), axis, x.shape());
  Dims dims(x.rank() - NormalizeAxis(axis, x.rank()), 1);
  dims[0] = parameter.dim(0);
  const Tensor floats = ParameterFloats(parameter);
  return dims.size() == 1 ? floats : Reshape(floats, dims);
}

Tensor PerBlock(const Value& parameter, const Value& x, int64_t axis, int64_t block_size) {
  Check(block_size > 0, "block_size must be positive, got {}", block_size);
  if (!parameter) return {};
  const int blocked = NormalizeAxis(axis, x.rank());
  Dims blocks = x.shape().dims();
  if (blocks[blocked] > 0) blocks[blocked] = (blocks[blocked] - 1) / block_size + 1;
  Check(parameter.shape().IsCompatibleWith(blocks),
        "blocks of {} along axis {} of {} need scales and zero points of {}, got {}", block_size,
        axis, x.shape(), Shape(blocks), parameter.shape());
  const Tensor owners =
      Call<"FloorDiv">({PositionsUpTo(Extent::Of(x, blocked)), Int(block_size, DType::kInt64)});
  return Call<"GatherV2">({ParameterFloats(parameter), owners, Int(blocked)});
}

Value Centered(const Value& codes, const Tensor& zero, DType dtype) {
  const Value floats = InFloats(codes, dtype);
  return zero ? Combined<"Sub">(floats, Cast(zero, dtype)) : floats;
}

Value Dequantized(const Value& codes, const Tensor& scale, const Tensor& zero) {
  return Combined<"Mul">(Centered(codes, zero), scale);
}

Value NearestCodes(const Value& steps, const Tensor& zero, ElementType type, bool saturate) {
  const bool is_integer = kInteger.Contains(WideDTypeOf(type));
  const bool is_narrow = FindDType(type) == DType::kInvalid;
  Check(is_integer ? IsIntegerCode(type) : is_narrow && type != ElementType::kFloat8E8M0,
        "nothing can be quantized to {}", type);
  return is_integer ? NearestIntegerCodes(steps, zero, type)
                    : NearestNarrowFloats(steps, zero, type, saturate);
}

Value Quantized(const Value& x, const Tensor& scale, const Tensor& zero, ElementType type,
                bool saturate) {
  if (x.dtype() == DType::kFloat32 && IsIntegerCode(type) && scale.rank() == 0 &&
      (!zero || zero.rank() == 0)) {
    const CodeBounds bounds(type);
    const Tensor codes =
        CallFused<"_Quantize">({x.stored(), scale, zero ? zero : ScalarLike(0, scale)},
                               {{"least", bounds.least}, {"most", bounds.most}})[0];
    return x.WithStored(codes).WithElementType(type);
  }
  const Value steps = Combined<"RealDiv">(x, Cast(scale, x.dtype()));
  return NearestCodes(steps.dtype() == DType::kFloat64 ? steps : InFloats(steps), zero, type,
                      saturate);
}

Value DequantizedInput(const NodeCall& n, size_t first) {
  const Value& codes = n.value(first);
  return Dequantized(codes, PerTensor(n.value(first + 1)),
                     PerTensor(ZeroPointAt(n, first + 2, codes.element_type())));
}

Value QuantizedOutput(const NodeCall& n, const Value& y, size_t scale, ElementType type) {
  return Quantized(y, PerTensor(n.value(scale)), PerTensor(ZeroPointAt(n, scale + 1, type)), type);
}

DynamicCodes::DynamicCodes(const Value& x) {
  Check(x.dtype() == DType::kFloat32, "only float32 is quantized dynamically, got {}", x.dtype());
  const Tensors found = CallFused<"_ByteScale">({Call<"StopGradient">({x.stored()})});
  scale = found[0];
  zero = found[1];
  codes = Quantized(x, scale, zero, ElementType::kUInt8);
}

Value ToChannelsFirst(const NodeCall& n, const Value& x) {
  if (!n.flag("channels_last")) return x;
  return FromChannelsLast(x.tensor()).WithElementType(x.element_type());
}

Value FromChannelsFirst(const NodeCall& n, const Value& y) {
  if (!n.flag("channels_last")) return y;
  return Value(ChannelsLast(y)).WithElementType(y.element_type());
}

}  // namespace capstan::onnx::quantized
