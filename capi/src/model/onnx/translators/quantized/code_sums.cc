#include "model/onnx/translators/quantized/code_sums.h"

#include <cmath>

#include "model/onnx/translators/arrays/stored_axes.h"
#include "model/onnx/translators/quantized/codes.h"
#include "model/onnx/translators/text/operands.h"
#include "model/onnx/translators/text/products.h"
#include "model/onnx/translators/vision/convolution.h"
#include "model/onnx/translators/vision/window.h"
#include "runtime/fused_call.h"

namespace capstan::onnx::quantized {
namespace {

constexpr double kLargestExactFloat = 1 << 24;

// The farthest that a code can be from the zero point.
double ReachOf(const Factor& x) {
  return x.codes.element_type() == ElementType::kInt8 && !x.zero ? 128 : 255;
}

// The largest sum along `axes` of the magnitudes of the centered codes, or a bound on it if that is
// under `enough` or the codes are not known.
double LargestSum(const Factor& w, const Dims& axes, double enough) {
  double bound = ReachOf(w);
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

// For sums along `axes` of `w`.
DType ExactDType(const Factor& x, const Factor& w, const Dims& axes) {
  const double limit = kLargestExactFloat / ReachOf(x);
  const bool fits = x.IsOfIntegers() && w.IsOfIntegers() && LargestSum(w, axes, limit) <= limit;
  return fits ? DType::kFloat32 : DType::kFloat64;
}

// Winograd's way with a 3x3 filter has fractions, which float32 would round.
bool MayUseWinograd(const NodeCall& n, const Value& w) {
  return w.rank() > 3 && w.dim(-1) == 3 && w.dim(-2) == 3 && n.int_attr("group", 1) == 1;
}

Value FinishedInSteps(Tensor sums, const Finish& finish) {
  if (finish.offsets) sums = sums + InFloats(finish.offsets, sums.dtype()).tensor();
  if (!finish.unit) return Value(sums).WithElementType(ElementType::kInt32);
  const Tensor y = Cast(sums, DType::kFloat32) * finish.unit;
  return finish.coded_as ? NearestCodes(y, finish.zero, *finish.coded_as) : y;
}

bool IsByColumn(const Tensor& parameter) { return !parameter || parameter.rank() <= 1; }

bool IsByte(ElementType type) { return type == ElementType::kInt8 || type == ElementType::kUInt8; }

bool AreByteWeights(const Factor& w) {
  return IsByte(w.codes.element_type()) && kInteger.Contains(w.codes.dtype()) &&
         w.codes.shape().IsFullyKnown();
}

// Calls _CodeProduct or _CodeConvolution, with as much of the finish as it can do.
template <OpName kName>
Value OnIntegerKernels(const Factor& x, Tensors operands, Attrs attrs, const Finish& finish) {
  const bool is_whole = IsByColumn(finish.unit) && IsByColumn(finish.offsets) &&
                        (!finish.offsets || finish.offsets.dtype() == DType::kInt32) &&
                        (!finish.coded_as || IsByte(*finish.coded_as));
  const Finish done = is_whole ? finish : Finish();
  operands.append(Tensors{done.offsets ? done.offsets : Int(0),
                          done.unit ? done.unit : Scalar(1, DType::kFloat32), done.zero});
  for (Tensor& operand : operands) {
    if (!operand) operand = Scalar(0, DType::kFloat32);
  }
  attrs.push_back({"Tout", done.unit ? DType::kFloat32 : DType::kFloat64});
  attrs.push_back({"is_signed", x.codes.element_type() == ElementType::kInt8});
  if (done.coded_as) {
    const CodeBounds bounds(*done.coded_as);
    attrs.push_back({"least", bounds.least});
    attrs.push_back({"most", bounds.most});
  }
  const Value y = CallFused<kName>(operands, std::move(attrs))[0];
  if (!is_whole) return FinishedInSteps(y.stored(), finish);
  return done.unit && !done.coded_as
             ? y
             : y.WithElementType(done.coded_as.value_or(ElementType::kInt32));
}

}  // namespace

Factor Factor::Of(const NodeCall& n, size_t codes, size_t scale, size_t zero) {
  const Value& x = n.value(codes);
  Check(BitsOf(x.element_type()) == 8 && x.dtype() != DType::kBool,
        "a factor must be quantized to 8 bits, got {}", x.element_type());
  return {x, scale == kNoInput ? Value() : n.value(scale), ZeroPointAt(n, zero, x.element_type())};
}

Tensor Factor::Spread(const Value& parameter) const {
  if (!parameter || parameter.rank() < 2 || axis >= 0) return PerAxis(parameter, codes, axis);
  // A batch of matrices has a row or a column of them for each.
  Dims allowed = codes.shape().dims();
  allowed[allowed.size() - (axis == -1 ? 2 : 1)] = 1;
  CheckBroadcastsTo(parameter.shape(), allowed, "a scale or zero point");
  return InFloats(parameter).tensor();
}

Value Factor::CenteredIn(DType dtype) const { return Centered(codes, Spread(zero), dtype); }

bool Factor::IsOfIntegers() const { return kInteger.Contains(FindDType(codes.element_type())); }

Value MultiplyCodes(const Factor& a, const Factor& b, const Finish& finish) {
  if (a.IsOfIntegers() && AreByteWeights(b) && b.codes.rank() == 2) {
    const Tensor a_zero = a.Spread(a.zero);
    const Tensor b_zeros = b.Spread(b.zero);
    if ((!a_zero || a_zero.rank() == 0) && IsByColumn(b_zeros)) {
      const bool is_flipped = !b.codes.order().empty();
      const Tensor weights = (is_flipped ? b.codes.Transposed({1, 0}) : b.codes).tensor();
      return OnIntegerKernels<"_CodeProduct">(
          a, {InFloats(a.codes).tensor(), weights, a_zero, b_zeros}, {{"transpose_b", is_flipped}},
          finish);
    }
  }
  const DType dtype = ExactDType(a, b, {b.codes.rank() - 2});
  return FinishedInSteps(MatrixProduct(a.CenteredIn(dtype), b.CenteredIn(dtype)), finish);
}

Value ConvolveCodes(const NodeCall& n, const Factor& x, const Factor& w, const Finish& finish) {
  const Value codes = ToChannelsFirst(n, x.codes);
  const Tensor zero = PerTensor(x.zero);
  if (x.IsOfIntegers() && AreByteWeights(w) && w.codes.rank() <= 4 && n.int_attr("group", 1) == 1) {
    const vision::Window window = vision::ForwardWindow(n, codes, w.codes);
    const vision::StockWindow stock(window, true);
    const Tensor image = ChannelsLast(InFloats(codes));
    const Tensor filter = w.codes.tensor();
    const Value y = OnIntegerKernels<"_CodeConvolution">(
        x,
        {stock.Raised(stock.needs_padding() ? window.Padded(image, zero) : image),
         filter.rank() == 3 ? WithAxis(filter, 2) : filter, zero, ByOutputChannel(w, w.zero)},
        stock.attrs(), finish);
    return FromChannelsLast(stock.Lowered(y.stored())).WithElementType(y.element_type());
  }
  const bool is_winograd = MayUseWinograd(n, w.codes);
  const DType dtype =
      is_winograd ? DType::kFloat64 : ExactDType(x, w, AxesBetween(1, w.codes.rank()));
  Tensor sums = ChannelsLast(Convolve(n, Centered(codes, zero, dtype), w.CenteredIn(dtype), {}));
  if (is_winograd && x.IsOfIntegers() && w.IsOfIntegers())
    sums = sums + Call<"StopGradient">({Call<"Round">({sums}) - sums});
  const Value y = FinishedInSteps(sums, finish);
  return FromChannelsLast(y.stored()).WithElementType(y.element_type());
}

Tensor ByOutputChannel(const Factor& w, const Value& parameter) {
  const Tensor spread = w.Spread(parameter);
  return spread && spread.rank() > 1 ? Reshape(spread, {-1}) : spread;
}

}  // namespace capstan::onnx::quantized
