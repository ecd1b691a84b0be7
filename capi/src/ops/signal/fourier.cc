// The transforms over the last 1, 2 or 3 axes, and over listed ones. Of a real transform's axes,
// the last is the one that is halved.

#include "cpu/signal/fourier.h"

#include <algorithm>

#include "ops/op_family.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using cpu::FourierKind;

enum : uint8_t { kSignal, kFftLength, kFftAxes };
constexpr int kListed = 0;

struct FourierOp {
  FourierKind kind;
  int rank;  // Or kListed.

  bool IsReal() const { return kind == FourierKind::kFromReal || kind == FourierKind::kToReal; }
  bool IsInverse() const { return kind == FourierKind::kInverse || kind == FourierKind::kToReal; }
  bool TakesLengths() const { return IsReal() || rank == kListed; }

  FourierOp Opposite() const {
    if (IsReal()) return {IsInverse() ? FourierKind::kFromReal : FourierKind::kToReal, rank};
    return {IsInverse() ? FourierKind::kForward : FourierKind::kInverse, rank};
  }

  std::string Name() const {
    constexpr const char* kEndings[] = {"ND", "", "2D", "3D"};
    return fmt::format("{}{}FFT{}", IsInverse() ? "I" : "", IsReal() ? "R" : "", kEndings[rank]);
  }

  std::string Declaration() const {
    return fmt::format("{}(input: {}{}{}) -> (output: {}) [{}Tcomplex: complex = complex64]",
                       Name(), kind == FourierKind::kFromReal ? "Treal" : "Tcomplex",
                       TakesLengths() ? ", fft_length: int32" : "",
                       rank == kListed ? ", axes: int32" : "",
                       kind == FourierKind::kToReal ? "Treal" : "Tcomplex",
                       IsReal() ? "Treal: float32|float64 = float32, " : "");
  }
};

// Nothing if they are not known yet.
std::optional<Dims> TransformedAxes(const ShapeContext& c, FourierOp op) {
  const int rank = c.shape(kSignal).rank();
  if (rank < 0) return std::nullopt;
  Dims axes;
  for (int axis = rank - op.rank; axis < rank; ++axis) axes.push_back(axis);
  if (op.rank != kListed) return axes;
  const std::optional<Dims> listed = c.KnownInts(kFftAxes);
  if (!listed) return std::nullopt;
  for (const int64_t given : *listed) {
    const int64_t axis = NormalizeAxis(given, rank);
    Check(std::ranges::count(axes, axis) == 0, "axes must be distinct, got {}", *listed);
    axes.push_back(axis);
  }
  return axes;
}

Shape TransformLengths(const ShapeContext& c, FourierOp op) {
  if (!op.TakesLengths()) return c.shape(kSignal).Slice(-op.rank);
  if (op.rank != kListed) return ListedShape(c, kFftLength, op.rank);
  const int64_t count = c.WithRank(kFftAxes, 1)[0];
  Check(count != 0, "axes must not be empty");
  ExpectShape(c, kFftLength, {count});
  return c.ShapeFrom(kFftLength);
}

void FourierShape(ShapeContext& c, FourierOp op) {
  const Tensor& input = c.input(kSignal);
  Check(RealPartOf(input.dtype()) == RealPartOf(c.output_dtype(0)),
        "Treal and Tcomplex differ in precision: cannot take {} to {}", input, c.output_dtype(0));
  c.WithRankAtLeast(kSignal, std::max(op.rank, 1));
  const Shape lengths = TransformLengths(c, op);
  const std::optional<Dims> axes = TransformedAxes(c, op);
  if (!axes) return c.SetShape(0, Shape::OfRank(input.rank()));
  Dims dims = input.shape().dims();
  for (int64_t i = 0; i < std::ssize(*axes); ++i) {
    const int64_t length = lengths[i];
    const bool is_halved = op.IsReal() && i + 1 == std::ssize(*axes) && length >= 0;
    const int64_t read = is_halved && op.IsInverse() ? cpu::HalfSpectrumOf(length) : length;
    int64_t& dim = dims[(*axes)[i]];
    // Only the ops with listed axes pad their input.
    Check(op.rank == kListed || dim <= 0 || dim >= read,
          "fft_length {} needs {} points on axis {}, but input is {}", lengths, read, (*axes)[i],
          input);
    dim = is_halved && !op.IsInverse() ? cpu::HalfSpectrumOf(length) : length;
  }
  c.SetShape(0, dims);
}

// Writes over `x` if nothing else refers to it.
Tensor TransformAxis(const Tensor& x, FourierKind kind, int axis, int64_t length) {
  const DType real = RealPartOf(x.dtype());
  const DType complex = real == DType::kFloat32 ? DType::kComplex64 : DType::kComplex128;
  const DType dtype = kind == FourierKind::kToReal ? real : complex;
  Dims dims = x.shape().dims();
  dims[axis] = kind == FourierKind::kFromReal ? cpu::HalfSpectrumOf(length) : length;
  const bool is_reusable = x.IsUnique() && dtype == x.dtype() && dims[axis] == x.dim(axis);
  Tensor result = is_reusable ? x : Tensor::Allocate(dtype, dims);
  cpu::Fourier({kind, real, length, x.shape().Slice(0, axis).NumElements(), x.dim(axis),
                x.shape().Slice(axis + 1).NumElements()},
               x.raw(), result.raw());
  return result;
}

void FourierKernel(KernelContext& c, FourierOp op) {
  if (c.input(kSignal).size() == 0 || c.output_shape(0).NumElements() == 0) {
    c.AllocateZeros(0);
    return;
  }
  const Dims axes = *TransformedAxes(c, op);
  const Shape lengths = TransformLengths(c, op);
  const int last = static_cast<int>(axes.size()) - 1;
  const FourierKind of_others = op.IsInverse() ? FourierKind::kInverse : FourierKind::kForward;
  Tensor x = c.input(kSignal);
  for (int turn = 0; turn <= last; ++turn) {
    const int i = op.IsInverse() ? turn : last - turn;
    x = TransformAxis(x, i == last ? op.kind : of_others, static_cast<int>(axes[i]), lengths[i]);
  }
  c.SetOutput(0, std::move(x));
}

Tensor LastOf(const Tensor& vector) {
  return Call<"GatherV2">({vector, CountOf(vector) - 1, Int(0)});
}

// How often each point of a half spectrum occurs in the whole, laid along the halved axis.
Tensor Multiplicities(const Backward& b, FourierOp op, DType dtype) {
  const Tensor length = LastOf(b.input(kFftLength));
  const Tensor half = Call<"Minimum">({length, Call<"FloorDiv">({length, Int(2)}) + 1});
  const Tensor points = Call<"Range">({Int(0), half, Int(1)});
  const Tensor is_single = Call<"LogicalOr">(
      {Call<"Equal">({points, Int(0)}), Call<"Equal">({points, length - points})});
  Tensor counts = Select(is_single, Scalar(1, dtype), Scalar(2, dtype));
  if (op.rank != kListed) return counts;
  const Tensor rank = RankOf(b.input_like(kSignal));
  const Tensor axis = Call<"FloorMod">({LastOf(b.input(kFftAxes)), rank});
  const Tensor is_halved = Call<"Equal">({Call<"Range">({Int(0), rank, Int(1)}), axis});
  return Call<"Reshape">({counts, Select(is_halved, half, Int(1))});
}

// Undoes the cutting and the padding of the input.
Tensor FittedTo(const Tensor& x, const Tensor& like) {
  if (x.shape().IsFullyKnown() && x.shape() == like.shape()) return x;
  const Tensor wanted = ShapeOf(like);
  const Tensor none = wanted * 0;
  const Tensor more = Call<"Maximum">({wanted - ShapeOf(x), Int(0)});
  const Tensor padded = Call<"Pad">({x, Call<"Pack">({none, more}, {{"axis", 1}})});
  return Call<"Slice">({padded, none, wanted});
}

// The conjugate transpose of a transform is its opposite, but for the scale.
Tensor FourierGradient(const Backward& b, FourierOp op) {
  const Tensor& input = b.input_like(kSignal);
  Tensors operands = {b.grad(0)};
  for (int i = kFftLength; i < b.num_inputs(); ++i) operands.push_back(b.input(i));
  const DType real = RealPartOf(input.dtype());
  const DType complex = op.kind == FourierKind::kFromReal ? b.grad(0).dtype() : input.dtype();

  Tensor points = Scalar(1, real);
  if (op.TakesLengths()) {
    points = Call<"Prod">({Cast(b.input(kFftLength), real), Int(0)});
  } else {
    for (int axis = 1; axis <= op.rank; ++axis) points = points * Cast(DimOf(input, -axis), real);
  }
  if (op.IsReal()) points = points / Multiplicities(b, op, real);
  const Tensor scale = Cast(op.IsInverse() ? 1 / points : points, complex);

  if (!op.IsInverse()) operands[0] = operands[0] * scale;
  Tensor back =
      CallFirst(GetOp(op.Opposite().Name()), operands, {{"Treal", real}, {"Tcomplex", complex}});
  if (op.IsInverse()) back = back * scale;
  return op.TakesLengths() ? FittedTo(back, input) : back;
}

}  // namespace

CAPSTAN_OP_FAMILY(Fourier) {
  for (const int rank : {1, 2, 3, kListed}) {
    for (const FourierKind kind : {FourierKind::kForward, FourierKind::kInverse,
                                   FourierKind::kFromReal, FourierKind::kToReal}) {
      const FourierOp op = {kind, rank};
      ops.Add(op.Declaration())
          .Shape([op](ShapeContext& c) { FourierShape(c, op); })
          .Kernel([op](KernelContext& c) { FourierKernel(c, op); })
          .Gradient(Saves::Shapes(), [op](const Backward& b) { return FourierGradient(b, op); });
    }
  }
}

}  // namespace capstan
