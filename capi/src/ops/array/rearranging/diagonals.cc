// Ops that read or write the diagonals of matrices.

#include <algorithm>

#include "ops/array/array_support.h"

namespace capstan {
namespace {

// The diagonals from `lower` to `upper`; 0 is the main one. Packed, they are the rows of a matrix,
// the uppermost first, or a vector if there is only one.
struct Band {
  int64_t count() const { return upper - lower + 1; }
  // The length of the longest one.
  int64_t LengthIn(int64_t rows, int64_t columns) const {
    return std::min(rows + std::min<int64_t>(upper, 0), columns - std::max<int64_t>(lower, 0));
  }

  int64_t lower;
  int64_t upper;
};

Band BandOf(const Dims& k) {
  Check(k.front() <= k.back(), "k must be in ascending order, got {}", k);
  return {k.front(), k.back()};
}

std::optional<Band> BandFrom(const ShapeContext& c, int input) {
  c.WithRankAtMost(input, 1);
  const int64_t size = c.input(input).size();
  Check(size != 0 && size <= 2, "k must hold one or two elements, got {}", c.input(input));
  const std::optional<Dims> k = c.KnownInts(input);
  return k ? std::optional(BandOf(*k)) : std::nullopt;
}

// The packed shape of the band in input `k` of the matrices in input 0.
Shape PackedShape(const ShapeContext& c, int k) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  const std::optional<Band> band = BandFrom(c, k);
  if (!band) return Shape::Unknown();
  const int64_t rows = shape[-2];
  const int64_t columns = shape[-1];
  Check((rows < 0 || band->lower == 0 || band->lower > -rows) &&
            (columns < 0 || band->upper == 0 || band->upper < columns),
        "diagonals {} to {} are not all within {}", band->lower, band->upper, c.input(0));
  const int64_t length = rows < 0 || columns < 0 ? kUnknownDim : band->LengthIn(rows, columns);
  return shape.Slice(0, -2).Concat(band->count() == 1 ? Shape{length}
                                                      : Shape{band->count(), length});
}

void MatrixDiagShape(ShapeContext& c) {
  const Shape& packed = c.WithRankAtLeast(0, 1);
  for (int i = 2; i <= 4; ++i) c.WithRank(i, 0);
  const std::optional<Band> band = BandFrom(c, 1);
  if (!band || !packed.has_rank()) return;
  const int packed_rank = band->count() == 1 ? 1 : 2;
  Check(packed_rank == 1 || (packed.rank() >= 2 && DimsAgree(packed[-2], band->count())),
        "diagonal is {}, but k names {} diagonals", c.input(0), band->count());

  const std::optional<int64_t> given_rows = c.KnownInt(2);
  const std::optional<int64_t> given_columns = c.KnownInt(3);
  int64_t rows = given_rows.value_or(kUnknownDim);
  int64_t columns = given_columns.value_or(kUnknownDim);
  Check(rows >= -1 && columns >= -1, "num_rows and num_cols must be sizes or -1, got {} and {}",
        rows, columns);
  if (given_rows && given_columns && packed[-1] >= 0) {
    const int64_t least_rows = CheckedAdd(packed[-1], -std::min<int64_t>(band->upper, 0));
    const int64_t least_columns = CheckedAdd(packed[-1], std::max<int64_t>(band->lower, 0));
    if (rows < 0 && columns < 0) rows = columns = std::max(least_rows, least_columns);
    rows = MergeDims(rows, least_rows);
    columns = MergeDims(columns, least_columns);
    Check(band->LengthIn(rows, columns) == packed[-1],
          "diagonal is {}, which does not match diagonals {} to {} of a {} by {} matrix",
          c.input(0), band->lower, band->upper, rows, columns);
  }
  c.SetShape(0, packed.Slice(0, -packed_rank).Concat({rows, columns}));
}

void CopyBand(const KernelContext& c, int k, const Tensor& matrices, const Tensor& packed,
              bool into_matrices) {
  if (matrices.size() == 0 || packed.size() == 0) return;
  const Band band = BandOf(c.input(k).ToInts());
  const auto& align = c.attr<std::string>("align");
  const int64_t rows = matrices.dim(-2);
  const int64_t columns = matrices.dim(-1);
  const int64_t batch = matrices.size() / (rows * columns);
  const int64_t longest = packed.dim(-1);
  for (int64_t d = band.lower; d <= band.upper; ++d) {
    const int64_t length = Band{d, d}.LengthIn(rows, columns);
    if (length <= 0) continue;
    const bool left = d >= 0 ? align.starts_with("LEFT") : align.ends_with("LEFT");
    const int64_t start = (band.upper - d) * longest + (left ? 0 : longest - length);
    const Strided in_packed =
        Strided::Of(packed, {batch, band.count() * longest}).Narrow(1, start, length);
    const Strided in_matrices = Strided::Of(matrices, {batch, rows * columns})
                                    .Narrow(1, d >= 0 ? d : -d * columns, length, columns + 1);
    cpu::Copy(into_matrices ? in_packed : in_matrices, into_matrices ? in_matrices : in_packed);
  }
}

const Tensor& OutputFilledWith(KernelContext& c, int input) {
  cpu::Fill(c.input(input), Strided::Of(c.Allocate(0)));
  return c.output(0);
}

Tensor BandPart(const Backward& b, const Tensor& matrices, const Tensor& k, double padding = 0) {
  return Call<"MatrixDiagPartV3">({matrices, k, ScalarLike(padding, matrices)}, AttrsOf(b.op()));
}

Tensor GradOutsideBand(const Backward& b, const Tensor& packed, const Tensor& k) {
  return Call<"MatrixSetDiagV3">({b.grad(0), ZerosFor(packed), k}, AttrsOf(b.op()));
}

// MatrixDiagV3 takes diagonals that lie outside its matrices, which the ops that undo it refuse.
bool IsSurelyWithin(const Tensor& k, const Tensor& matrices) {
  const std::optional<Dims> band = KnownInts(k);
  return band &&
         (band->front() == 0 || (matrices.dim(-2) > 0 && band->front() > -matrices.dim(-2))) &&
         (band->back() == 0 || (matrices.dim(-1) > 0 && band->back() < matrices.dim(-1)));
}

// Lays out the elements' numbers as the elements were, and sums the gradient by those numbers.
Gradients MatrixDiagGradientByNumbers(const Backward& b) {
  const Tensor& packed = b.input_like(0);
  const auto number = [](int64_t n) { return Int(n, DType::kInt64); };
  const Tensor end = CountOf(packed, DType::kInt64) + number(1);
  const Tensor numbers = ReshapeLike(Call<"Range">({number(1), end, number(1)}), packed);
  const Tensor places = Call<"MatrixDiagV3">(
      {numbers, b.input(1), b.input(2), b.input(3), number(0)}, AttrsOf(b.op()));
  const Tensor sums = Call<"UnsortedSegmentSum">({b.grad(0), places, end});
  const auto gather = [&](const Tensor& indices) { return Gather(sums, indices); };
  return {b.For(0, [&] { return gather(numbers); }), {}, {}, {}, b.For(4, [&] {
            return gather(number(0));
          })};
}

Gradients MatrixDiagGradient(const Backward& b) {
  if (!IsSurelyWithin(b.input(1), b.grad(0))) return MatrixDiagGradientByNumbers(b);
  const auto padding = [&] { return SumAll(GradOutsideBand(b, b.input_like(0), b.input(1))); };
  return {
      b.For(0, [&] { return BandPart(b, b.grad(0), b.input(1)); }), {}, {}, {}, b.For(4, padding)};
}

Gradients MatrixDiagPartGradient(const Backward& b) {
  const Tensor& x = b.input_like(0);
  const auto matrices = [&] {
    return Call<"MatrixDiagV3">(
        {b.grad(0), b.input(1), DimOf(x, -2), DimOf(x, -1), ScalarLike(0, x)}, AttrsOf(b.op()));
  };
  const auto padding = [&] { return SumAll(b.grad(0) * BandPart(b, ZerosFor(x), b.input(1), 1)); };
  return {b.For(0, matrices), {}, b.For(2, padding)};
}

Gradients MatrixSetDiagGradient(const Backward& b) {
  return {b.For(0, [&] { return GradOutsideBand(b, b.input_like(1), b.input(2)); }),
          b.For(1, [&] { return BandPart(b, b.grad(0), b.input(2)); })};
}

void MatrixBandPartShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  for (int i = 1; i <= 2; ++i) {
    c.WithRank(i, 0);
    const int64_t count = c.KnownInt(i).value_or(-1);
    if (shape[i - 3] >= 0 && count > shape[i - 3]) {
      Fail(Code::kInvalidArgument, "{} is {}, too many for {}", c.input_name(i), count, c.input(0));
    }
  }
  c.SetShape(0, shape);
}

void MatrixBandPart(KernelContext& c) {
  const Tensor& x = c.input(0);
  c.SetOutput(0, cpu::ZerosOf(x.dtype(), x.shape()));
  if (x.size() == 0) return;
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const int64_t lower = c.input(1).ToInt();
  const int64_t upper = c.input(2).ToInt();
  cpu::ParallelFor(x.size() / columns, 16 + columns / 2, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t row = line % rows;
      const int64_t first = lower < 0 ? 0 : std::clamp<int64_t>(row - lower, 0, columns);
      const int64_t last = upper < 0 ? columns : std::min(row + upper + 1, columns);
      const size_t offset = (line * columns + first) * SizeOf(x.dtype());
      CopyElements(x.dtype(), x.data<char>() + offset, c.output(0).data<char>() + offset,
                   last - first);
    }
  });
}

void DiagPartShape(ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  if (!shape.has_rank()) return;
  const std::optional<Shape> half =
      Merge(shape.Slice(0, shape.rank() / 2), shape.Slice(shape.rank() / 2));
  if (!half) Fail(Code::kInvalidArgument, "the halves of the shape of {} differ", c.input(0));
  c.SetShape(0, *half);
}

// The main diagonal of `square`, seen as a matrix of that `edge`.
Strided MainDiagonal(const Tensor& square, int64_t edge) {
  return Strided::Of(square, {square.size()}).Narrow(0, 0, edge, edge + 1);
}

std::string BandSignature(std::string_view head) {
  return fmt::format(
      "{} [T: type, align: LEFT_RIGHT|RIGHT_LEFT|LEFT_LEFT|RIGHT_RIGHT = 'RIGHT_LEFT']", head);
}

}  // namespace

CAPSTAN_OP_FAMILY(Diagonals) {
  ops.Add("Diag(diagonal: T) -> (output: T) [T: numeric]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.WithRankAtLeast(0, 1).Concat(c.shape(0))); })
      .Kernel([](KernelContext& c) {
        const Tensor& x = c.input(0);
        c.SetOutput(0, cpu::ZerosOf(x.dtype(), c.output_shape(0)));
        cpu::Copy(Strided::Of(x, {x.size()}), MainDiagonal(c.output(0), x.size()));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return Call<"DiagPart">({b.grad(0)}); });
  ops.Add("DiagPart(input: T) -> (diagonal: T) [T: numeric]")
      .Shape(DiagPartShape)
      .Kernel([](KernelContext& c) {
        const Shape& shape = c.output_shape(0);
        c.SetOutput(0, Extract(c.input(0), MainDiagonal(c.input(0), shape.NumElements()), shape));
      })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return Call<"Diag">({b.grad(0)}); });
  ops.Add(
         "MatrixBandPart(input: T, num_lower: Tindex, num_upper: Tindex) -> (band: T) "
         "[T: plain|string, Tindex: index = int64]")
      .Shape(MatrixBandPartShape)
      .Kernel(MatrixBandPart)
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Call<"MatrixBandPart">({b.grad(0), b.input(1), b.input(2)});
      });
  ops.Add(BandSignature("MatrixDiagV3(diagonal: T, k: int32, num_rows: int32, num_cols: int32, "
                        "padding_value: T) -> (output: T)"))
      .Shape(MatrixDiagShape)
      .Kernel([](KernelContext& c) { CopyBand(c, 1, OutputFilledWith(c, 4), c.input(0), true); })
      .Gradient(Saves::Shapes(), MatrixDiagGradient);
  ops.Add(BandSignature("MatrixDiagPartV3(input: T, k: int32, padding_value: T) -> (diagonal: T)"))
      .Shape([](ShapeContext& c) {
        c.WithRank(2, 0);
        c.SetShape(0, PackedShape(c, 1));
      })
      .Kernel([](KernelContext& c) { CopyBand(c, 1, c.input(0), OutputFilledWith(c, 2), false); })
      .Gradient(Saves::Shapes(), MatrixDiagPartGradient);
  ops.Add(BandSignature("MatrixSetDiagV3(input: T, diagonal: T, k: int32) -> (output: T)"))
      .Shape([](ShapeContext& c) {
        const Shape packed = PackedShape(c, 2);
        Check(packed.IsCompatibleWith(c.shape(1)),
              "diagonal must have shape {} for input {}, got {}", packed, c.input(0), c.input(1));
        c.SetShape(0, c.shape(0));
      })
      .Kernel([](KernelContext& c) { CopyBand(c, 2, OutputCopyOf(c, 0), c.input(1), true); })
      .Gradient(Saves::Shapes(), MatrixSetDiagGradient);
}

}  // namespace capstan
