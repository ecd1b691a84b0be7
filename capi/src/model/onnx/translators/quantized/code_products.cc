// Matrix products and convolutions of codes. They run on the floating kernels, which are the fast
// ones, in a dtype that holds every sum exactly.

#include <algorithm>
#include <cmath>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"
#include "model/onnx/translators/vision/convolution.h"

namespace capstan::onnx::quantized {
namespace {

constexpr size_t kNoInput = SIZE_MAX;

// Codes, with parameters that may differ along `axis`. The scale and the zero point may be absent.
struct Factor {
  static Factor Of(const NodeCall& n, size_t codes, size_t scale, size_t zero) {
    const Value& x = n.value(codes);
    Check(BitsOf(x.element_type()) == 8 && x.dtype() != DType::kBool,
          "a factor must be quantized to 8 bits, got {}", x.element_type());
    return {x, scale == kNoInput ? Value() : n.value(scale),
            ZeroPointAt(n, zero, x.element_type())};
  }

  Tensor Spread(const Value& parameter) const {
    if (!parameter || parameter.rank() < 2 || axis >= 0) return PerAxis(parameter, codes, axis);
    // A batch of matrices has a row or a column of them for each.
    Dims allowed = codes.shape().dims();
    allowed[allowed.size() - (axis == -1 ? 2 : 1)] = 1;
    CheckBroadcastsTo(parameter.shape(), allowed, "a scale or zero point");
    return InFloats(parameter).tensor();
  }
  Value CenteredIn(DType dtype) const { return Centered(codes, Spread(zero), dtype); }

  bool IsOfIntegers() const { return kInteger.Contains(FindDType(codes.element_type())); }
  // The farthest that a code can be from the zero point.
  double Reach() const { return codes.element_type() == ElementType::kInt8 && !zero ? 128 : 255; }

  Value codes;
  Value scale;
  Value zero;
  int64_t axis = 0;
};

// The largest sum along `axes` of the magnitudes of the centered codes, or a bound on it if that is
// under `enough` or the codes are not known.
double LargestSum(const Factor& w, const Dims& axes, double enough) {
  double bound = w.Reach();
  for (const int64_t axis : axes) {
    if (w.codes.dim(axis) < 0) return INFINITY;
    bound *= static_cast<double>(w.codes.dim(axis));
  }
  const bool is_known = w.codes.stored().has_data() && (!w.zero || w.zero.stored().has_data());
  if (bound <= enough || !is_known) return bound;
  const FrameScope eager(EmptyFrame());
  const Value centered = w.CenteredIn(DType::kFloat32);
  const Tensor sums = Sum(Call<"Abs">({centered.stored()}), Ints(StoredAxesOf(centered, axes)));
  return *Call<"Max">({sums, Ints(AxesBetween(0, sums.rank()))}).data<float>();
}

// For sums along `axes` of `w`, by a kernel whose own sums are up to `growth` times as large.
DType ExactDType(const Factor& x, const Factor& w, const Dims& axes, double growth = 1) {
  const double limit = (1 << 24) / (x.Reach() * growth);
  const bool fits = x.IsOfIntegers() && w.IsOfIntegers() && LargestSum(w, axes, limit) <= limit;
  return fits ? DType::kFloat32 : DType::kFloat64;
}

Value AsInt32(const Value& sums) { return sums.WithElementType(ElementType::kInt32); }

// The output's scale is input `scale`, and its zero point the next.
Value Requantized(const NodeCall& n, const Value& sums, const Tensor& unit, size_t scale) {
  const ElementType type = n.value(scale + 1).element_type();
  return NearestCodes(Combined<"Mul">(InFloats(sums), unit / PerTensor(n.value(scale))),
                      PerTensor(ZeroPointAt(n, scale + 1, type)), type);
}

// A vector is a matrix of one row or column until the result is Finished.
class CodeProduct {
 public:
  CodeProduct(Factor a, Factor b) : a_(std::move(a)), b_(std::move(b)) {
    Check(a_.codes.rank() > 0 && b_.codes.rank() > 0,
          "a factor cannot be a scalar: A is {}, B is {}", a_.codes.shape(), b_.codes.shape());
    a_.axis = -2;
    b_.axis = -1;
    if (b_.codes.rank() == 1) Raise(b_);
    if (a_.codes.rank() == 1) Raise(a_);
  }

  Tensor Sums() const {
    const DType dtype = ExactDType(a_, b_, {b_.codes.rank() - 2});
    return MatrixProduct(a_.CenteredIn(dtype), b_.CenteredIn(dtype));
  }
  // What a sum of 1 stands for.
  Tensor Unit(double alpha = 1) const {
    const Tensor of_rows = a_.Spread(a_.scale);
    return (alpha == 1 ? of_rows : of_rows * alpha) * b_.Spread(b_.scale);
  }
  Value Finished(const Value& y) const {
    if (added_axes_.empty()) return y;
    const Tensor squeezed = Call<"Squeeze">({y.tensor()}, {{"squeeze_dims", added_axes_}});
    return Value(squeezed).WithElementType(y.element_type());
  }

 private:
  void Raise(Factor& x) {
    x.codes = Value(WithAxis(x.codes.tensor(), x.axis)).WithElementType(x.codes.element_type());
    added_axes_.push_back(x.axis);
  }

  Factor a_;
  Factor b_;
  Dims added_axes_;
};

Value MatMulInteger(const NodeCall& n) {
  const CodeProduct product(Factor::Of(n, 0, kNoInput, 2), Factor::Of(n, 1, kNoInput, 3));
  return product.Finished(AsInt32(product.Sums()));
}

Value QLinearMatMul(const NodeCall& n) {
  const CodeProduct product(Factor::Of(n, 0, 1, 2), Factor::Of(n, 3, 4, 5));
  return product.Finished(Requantized(n, product.Sums(), product.Unit(), 6));
}

Value QGemm(const NodeCall& n) {
  const auto matrix = [&](size_t first, const char* transposes) {
    Factor x = Factor::Of(n, first, first + 1, first + 2);
    Check(x.codes.rank() == 2, "a factor must be a matrix, got {}", x.codes.shape());
    if (n.flag(transposes)) x.codes = x.codes.Transposed({1, 0});
    return x;
  };
  const CodeProduct product(matrix(0, "transA"), matrix(3, "transB"));
  Tensor sums = product.Sums();
  if (n.has(6)) {
    CheckBroadcastsTo(n.value(6).shape(), sums.shape(), "C");
    sums = sums + InFloats(n.value(6), sums.dtype()).tensor();
  }
  const Tensor unit = product.Unit(n.float_attr("alpha", 1.0F));
  if (n.has(7) || n.has(8)) return Requantized(n, sums, unit, 7);
  return Cast(sums, DType::kFloat32) * unit;
}

Value RealProduct(const CodeProduct& product, const Value& bias, DType dtype) {
  Tensor y = Cast(product.Sums(), DType::kFloat32) * product.Unit();
  if (bias) y = y + WithShape(InFloats(bias).tensor(), {y.dim(-1)});
  return product.Finished(Cast(y, dtype));
}

Value MatMulIntegerToFloat(const NodeCall& n) {
  return RealProduct({Factor::Of(n, 0, 2, 4), Factor::Of(n, 1, 3, 5)}, OptionalValue(n, 6),
                     n.value(2).dtype());
}

Value DynamicQuantizeMatMul(const NodeCall& n) {
  const DynamicCodes a(n.value(0));
  return RealProduct({{a.codes, a.scale, a.zero}, Factor::Of(n, 1, 2, 3)}, OptionalValue(n, 4),
                     DType::kFloat32);
}

// Winograd's way with a 3x3 filter has sums that are up to 16 times as large, and in quarters.
double GrowthOfSums(const NodeCall& n, const Value& w) {
  const bool is_strided =
      std::ranges::any_of(n.ints_attr("strides"), [](int64_t s) { return s > 1; });
  return w.rank() > 3 && w.dim(-1) == 3 && w.dim(-2) == 3 && w.dim(1) > 1 && !is_strided ? 64 : 1;
}

Value ConvolveCodes(const NodeCall& n, const Factor& x, const Factor& w, const Value& bias) {
  Check(w.codes.rank() >= 3, "w must have 3 axes or more, got {}", w.codes.shape());
  const DType dtype = ExactDType(x, w, AxesBetween(1, w.codes.rank()), GrowthOfSums(n, w.codes));
  return Convolve(n, Centered(ToChannelsFirst(n, x.codes), PerTensor(x.zero), dtype),
                  w.CenteredIn(dtype), bias ? InFloats(bias, dtype).tensor() : Tensor());
}

Value ConvInteger(const NodeCall& n) {
  return AsInt32(
      ConvolveCodes(n, Factor::Of(n, 0, kNoInput, 2), Factor::Of(n, 1, kNoInput, 3), {}));
}

Value QLinearConv(const NodeCall& n) {
  const Factor x = Factor::Of(n, 0, 1, 2);
  const Factor w = Factor::Of(n, 3, 4, 5);
  const Value sums = ConvolveCodes(n, x, w, OptionalValue(n, 8));
  const Tensor unit = PerTensor(x.scale) * PerAxis(w.scale, sums, 1);
  return FromChannelsFirst(n, Requantized(n, sums, unit, 6));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(QuantizedProducts) {
  const auto add = [&](const std::string& signature, Value (*translate)(const NodeCall&)) {
    ops.Add(signature, translate).TakesHeld();
  };
  add("MatMulInteger(A, B, a_zero_point, b_zero_point)", MatMulInteger);
  add("QLinearMatMul(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)",
      QLinearMatMul);
  add("com.microsoft.QGemm(A, a_scale, a_zero_point, B, b_scale, b_zero_point, C, y_scale, "
      "y_zero_point) alpha transA transB",
      QGemm);
  add("com.microsoft.MatMulIntegerToFloat(A, B, a_scale, b_scale, a_zero_point, b_zero_point, "
      "bias)",
      MatMulIntegerToFloat);
  add("com.microsoft.DynamicQuantizeMatMul(A, B, b_scale, b_zero_point, bias)",
      DynamicQuantizeMatMul);

  const std::string window = " auto_pad dilations group kernel_shape pads strides";
  const std::string linear =
      "QLinearConv(x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, B)";
  add("ConvInteger(x, w, x_zero_point, w_zero_point)" + window, ConvInteger);
  add(linear + window, QLinearConv);
  add("com.microsoft." + linear + window + " channels_last", QLinearConv);
}

}  // namespace capstan::onnx::quantized
