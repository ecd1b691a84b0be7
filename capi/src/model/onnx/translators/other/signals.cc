// Fourier transforms, their windows, and the mel scale.

#include <numbers>

#include "model/onnx/translator.h"
#include "model/onnx/translators/arrays/extent.h"
#include "model/onnx/translators/other/conditions.h"
#include "model/onnx/translators/text/operands.h"

namespace capstan::onnx {
namespace {

// From a last axis of 1 or 2 parts to real or complex numbers.
Tensor NumbersFromParts(const Value& input) {
  Check(kFloating.Contains(input.dtype()) && input.rank() >= 2 && input.dim(-1) != 0 &&
            input.dim(-1) <= 2,
        "a signal must be floating, with a last axis of 1 or 2 after its own, got {}{}",
        input.dtype(), input.shape());
  Tensor x = InFullPrecision(input.tensor());
  if (x.dim(-1) == 1) return WithoutAxis(x, -1);
  if (x.dim(-1) < 0) {
    const Tensor is_real = Cast(Call<"Equal">({DimOf(x, x.rank() - 1), Int(1)}), DType::kInt32);
    const Tensor last_end =
        Call<"OneHot">({Int(2 * x.rank() - 1), Int(2 * x.rank()), is_real, Int(0)});
    x = Call<"Pad">({x, Reshape(last_end, {x.rank(), 2})});
  }
  const DType complex = x.dtype() == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
  return Call<"Complex">(CallAll<"Unpack">({x}, {{"num", 2}, {"axis", -1}}), {{"Tout", complex}});
}

Tensor PartsOfNumbers(const Tensor& x, DType dtype) {
  if (!kComplex.Contains(x.dtype())) return Cast(WithAxis(x, -1), dtype);
  const Attrs real = {{"Tout", RealPartOf(x.dtype())}};
  return Cast(Call<"Pack">({Call<"Real">({x}, real), Call<"Imag">({x}, real)}, {{"axis", -1}}),
              dtype);
}

Tensor Transformed(const Tensor& x, int axis, const Extent& length, bool is_inverse,
                   bool is_onesided) {
  Check(length.Or(1) > 0, "the length of a transform must be positive, got {}", length.Or(1));
  const DType real = RealPartOf(x.dtype());
  const DType complex = real == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
  const Attrs dtypes = {{"Treal", real}, {"Tcomplex", complex}};
  const Tensor lengths =
      length.is_known() ? Ints({length.Or(0)}) : Cast(Packed({length}), DType::kInt32);
  if (is_onesided && !is_inverse && x.dtype() == real) {
    return Call<"RFFTND">({x, lengths, Ints({axis})}, dtypes);
  }
  const Tensors inputs = {Cast(x, complex), lengths, Ints({axis})};
  if (is_inverse) return is_onesided ? Call<"IRFFTND">(inputs, dtypes) : Call<"IFFTND">(inputs);
  const Tensor whole = Call<"FFTND">(inputs);
  return is_onesided ? Call<"GatherV2">({whole, PositionsUpTo(length / 2 + 1), Int(axis)}) : whole;
}

int64_t KnownScalar(const NodeCall& n, size_t input, std::string_view name) {
  const Dims values = n.KnownInts(input);
  Check(values.size() == 1, "{} must be one number, got {}", name, values);
  return values[0];
}

Tensor Dft(const NodeCall& n) {
  const Tensor x = NumbersFromParts(n.value(0));
  const int64_t given =
      n.has(2) ? KnownScalar(n, 2, "axis") : n.int_attr("axis", n.opset() < 20 ? 1 : -2);
  const int axis = NormalizeAxis(given, x.rank() + 1);
  Check(axis < x.rank(), "axis {} is that of the real and imaginary parts", given);
  const bool is_inverse = n.flag("inverse");
  const bool is_onesided = n.flag("onesided");
  Extent length = n.has(1) ? Extent(n.input(1)) : Extent::Of(x, axis);
  if (is_inverse && is_onesided && !n.has(1)) length = (length - 1) * 2;
  return PartsOfNumbers(Transformed(x, axis, length, is_inverse, is_onesided), n.value(0).dtype());
}

Tensor Stft(const NodeCall& n) {
  const Value& signal = n.value(0);
  // PyTorch's older exporter gives real signals no axis of parts.
  const Tensor x = NumbersFromParts(signal.rank() == 2 ? WithAxis(signal.tensor(), -1) : signal);
  Check(x.rank() == 2, "the signal must be [batch, length, 1 or 2], got {}", signal.shape());
  const int64_t step = KnownScalar(n, 1, "frame_step");
  Check(step > 0, "frame_step must be positive, got {}", step);
  const Extent total = Extent::Of(x, 1);
  Extent length = n.has(3) ? Extent(n.input(3)) : total;
  const Tensor window = ShapedInput(n, 2, "window", {n.has(3) ? length.Or(-1) : -1}, false);
  if (window && !n.has(3)) length = Extent::Of(window, 0);
  Check(length.Or(1) > 0 && length.Or(0) <= total.Or(INT64_MAX),
        "a frame of {} does not fit the signal, which is {}", length.Or(-1), signal.shape());
  const Tensor starts =
      PositionsUpTo((total - length + step).DividedTowardZero(step), 1) * Int(step, DType::kInt64);
  Tensor frames = Call<"GatherV2">({x, starts + PositionsUpTo(length), Int(1)});
  if (window) frames = frames * Cast(window, x.dtype());
  return PartsOfNumbers(Transformed(frames, 2, length, false, n.flag("onesided", true)),
                        signal.dtype());
}

Tensor AsOutputDatatype(const NodeCall& n, const Tensor& y) {
  return Cast(y, DTypeOf(n.type_attr("output_datatype", ElementType::kFloat32)));
}

Extent CountAt(const NodeCall& n, size_t input, std::string_view name) {
  Extent count(n.input(input));
  Check(count.Or(0) >= 0, "{} cannot be negative, got {}", name, count.Or(0));
  return count;
}

Tensor RealPositions(const Extent& count, int trailing_axes = 0) {
  return Cast(PositionsUpTo(count, trailing_axes), DType::kFloat64);
}

// a - b cos(t) + c cos(2t), for t from 0 to 2 pi.
auto CosineWindow(double a, double b, double c) {
  return [=](const NodeCall& n) {
    const Extent size = CountAt(n, 0, "size");
    const Extent period = n.flag("periodic", true) ? size : size - 1;
    const Tensor t =
        RealPositions(size) * (2 * std::numbers::pi) / Cast(period.tensor(), DType::kFloat64);
    return AsOutputDatatype(n, a - b * Call<"Cos">({t}) + c * Call<"Cos">({t * 2}));
  };
}

Tensor MelWeightMatrix(const NodeCall& n) {
  const auto real = [&](size_t input, std::string_view name) {
    return Cast(OnlyElement(n.input(input), name), DType::kFloat64);
  };
  const Extent bands = CountAt(n, 0, "num_mel_bins");
  const Extent bins = CountAt(n, 1, "dft_length") / 2 + 1;
  const Tensor lower = real(3, "lower_edge_hertz");
  const Tensor upper = real(4, "upper_edge_hertz");
  const auto bin_of = [&](const Tensor& hertz) {
    return Call<"Floor">({(real(1, "dft_length") + 1) * hertz / real(2, "sample_rate")});
  };
  const Tensor edges = bin_of(Call<"Pack">({lower, upper}));
  const Tensor are_inside =
      Call<"LogicalAnd">({Call<"GreaterEqual">({edges, ScalarLike(0, edges)}),
                          Call<"Less">({edges, Cast(bins.tensor(), DType::kFloat64)})});
  RequireTrue(Call<"All">({are_inside, Int(0)}),
              "the edges must be between 0 and half of sample_rate");

  // Corners are evenly spaced in log(1 + hertz / 700), and then moved down to a bin.
  const Tensor first = Call<"Log1p">({lower / 700});
  const Tensor spacing = (Call<"Log1p">({upper / 700}) - first) / (real(0, "num_mel_bins") + 2);
  const auto corners = [&](int offset) {
    const Tensor index = RealPositions(bands) + offset;
    const Tensor hertz = 700 * Call<"Expm1">({first + index * spacing});
    return bin_of(Select(Call<"Equal">({index, ScalarLike(0, index)}), lower, hertz));
  };
  const Tensor peaks = corners(1);
  const Tensor bin = RealPositions(bins, 1);
  const Tensor feet = Select(Call<"Less">({bin, peaks}), corners(0), corners(2));
  const Tensor one = ScalarLike(1, bin);
  const Tensor fall =
      Call<"Abs">({bin - peaks}) / Call<"Maximum">({Call<"Abs">({feet - peaks}), one});
  return AsOutputDatatype(n, Call<"Relu">({one - fall}));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(Signals) {
  ops.Add("DFT(input, dft_length, axis) axis inverse onesided", Dft);
  ops.Add("STFT(signal, frame_step, window, frame_length) onesided", Stft);
  ops.Add("HannWindow(size) output_datatype periodic", CosineWindow(0.5, 0.5, 0));
  ops.Add("HammingWindow(size) output_datatype periodic", CosineWindow(25.0 / 46, 21.0 / 46, 0));
  ops.Add("BlackmanWindow(size) output_datatype periodic", CosineWindow(0.42, 0.5, 0.08));
  ops.Add(
      "MelWeightMatrix(num_mel_bins, dft_length, sample_rate, lower_edge_hertz, upper_edge_hertz) "
      "output_datatype",
      MelWeightMatrix);
}

}  // namespace capstan::onnx
