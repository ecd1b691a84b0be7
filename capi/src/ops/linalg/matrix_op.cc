#include "ops/linalg/matrix_op.h"

#include <deque>
#include <span>
#include <vector>

#include "cpu/elementwise/convert.h"

namespace capstan {
namespace {

// Entries are converted to double precision so many bytes at a time, to stay in the cache.
constexpr int64_t kBytesConvertedAtOnce = 1 << 15;

DType WorkingTypeOf(DType dtype) {
  if (kInteger.Contains(dtype)) return DType::kInt64;
  return kComplex.Contains(dtype) ? DType::kComplex128 : DType::kFloat64;
}

// `rank` of its dimensions belong to one entry.
MatrixOperand OperandOf(const Tensor& tensor, int rank) {
  const int64_t rows = rank == 2 ? tensor.dim(-2) : 1;
  const int64_t columns = rank > 0 ? tensor.dim(-1) : 1;
  const auto size = static_cast<int64_t>(SizeOf(WorkingTypeOf(tensor.dtype())));
  return {tensor, rows, columns, tensor.data<char>(), 0, rows * columns * size};
}

// Entries [begin, end) of every operand, in the dtypes that the work is done in.
class EntryRun {
 public:
  EntryRun(const KernelContext& c, std::span<const MatrixOperand> operands, int64_t count,
           int64_t capacity)
      : c_(c), operands_(operands.begin(), operands.end()), count_(count) {
    for (MatrixOperand& operand : operands_) {
      if (IsConverted(operand))
        operand.first = buffers_.emplace_back(operand.bytes * capacity).data();
    }
  }

  void Solve(int64_t begin, int64_t end, EntryFn solve) {
    const std::span<MatrixOperand> inputs = std::span(operands_).first(c_.num_inputs());
    for (MatrixOperand& operand : operands_) operand.origin = IsConverted(operand) ? begin : 0;
    for (MatrixOperand& input : inputs) {
      if (!IsBroadcast(input)) {
        Transfer(input, begin, end - begin, true);
      } else {
        const int64_t source = BatchIndex(input.whole, c_.output(0), begin);
        Transfer(input, source, 1, true);
        input.origin = IsConverted(input) ? begin : begin - source;
      }
    }
    for (int64_t i = begin; i < end; ++i) solve(MatrixEntry(c_, operands_.data(), i));
    for (const MatrixOperand& output : std::span(operands_).subspan(inputs.size())) {
      Transfer(output, begin, end - begin, false);
    }
  }

  // A run that has one of these is of one entry.
  static bool IsBroadcast(const MatrixOperand& operand, int64_t count) {
    return operand.whole.size() != operand.rows * operand.columns * count;
  }

 private:
  static bool IsConverted(const MatrixOperand& operand) {
    return operand.bytes > 0 && operand.whole.dtype() != WorkingTypeOf(operand.whole.dtype());
  }
  bool IsBroadcast(const MatrixOperand& operand) const { return IsBroadcast(operand, count_); }

  static void Transfer(const MatrixOperand& operand, int64_t first, int64_t count, bool inwards) {
    if (!IsConverted(operand)) return;
    const DType own = operand.whole.dtype();
    const int64_t size = operand.rows * operand.columns;
    char* const place = operand.whole.data<char>() + first * size * SizeOf(own);
    if (inwards) {
      cpu::Convert(own, place, WorkingTypeOf(own), operand.first, count * size);
    } else {
      cpu::Convert(WorkingTypeOf(own), operand.first, own, place, count * size);
    }
  }

  const KernelContext& c_;
  std::vector<MatrixOperand> operands_;
  std::deque<Scratch<char>> buffers_;
  const int64_t count_;
};

Tensor Between(const Tensor& x, int axis, const Tensor& begin, const Tensor& end) {
  // x[..., begin:end, :] or x[..., begin:end].
  const auto bounds = [&](const Tensor& bound) {
    Tensors parts = {Int(0), bound ? bound : Int(0)};
    if (axis == -2) parts.push_back(Int(0));
    return Call<"Pack">(parts);
  };
  const int whole = axis == -2 ? 4 : 0;
  return Call<"StridedSlice">(
      {x, bounds(begin), bounds(end), Ints(axis == -2 ? Dims{1, 1, 1} : Dims{1, 1})},
      {{"ellipsis_mask", 1},
       {"begin_mask", whole + (begin ? 0 : 2)},
       {"end_mask", whole + (end ? 0 : 2)}});
}

}  // namespace

Shape SquareMatrices(const ShapeContext& c) {
  const Shape& shape = c.WithRankAtLeast(0, 2);
  Check(DimsAgree(shape[-2], shape[-1]), "the matrices must be square, got {}", c.input(0));
  const int64_t size = MergeDims(shape[-2], shape[-1]);
  return shape.Slice(0, -2).Concat({size, size});
}

void SameSquareShape(ShapeContext& c) { c.SetShape(0, SquareMatrices(c)); }

int64_t RowsOfSides(const ShapeContext& c, int input, int64_t rows) {
  const int64_t given = c.WithRankAtLeast(input, 2)[-2];
  Check(DimsAgree(rows, given), "rows differ: {} is {}, rhs is {}", c.input_name(0), c.input(0),
        c.input(input));
  return MergeDims(rows, given);
}

int64_t ShorterSide(const Shape& shape) { return std::min(shape[-2], shape[-1]); }

KernelFn MatrixKernel(int output_rank, EntryCost cost, EntryFn real, EntryFn complex) {
  return [=](KernelContext& c) {
    const Shape batch = c.output_shape(0).Slice(0, c.output_shape(0).rank() - output_rank);
    bool has_work = false;
    for (int i = 0; i < c.num_outputs(); ++i) has_work |= c.Allocate(i).size() > 0;
    if (!has_work) return;
    const int64_t count = batch.NumElements();
    std::vector<MatrixOperand> operands;
    int64_t bytes = 1;
    for (const Tensor& input : c.inputs()) {
      // A scalar is left to the context.
      operands.push_back(input.rank() == 0 ? MatrixOperand{Tensor::Allocate(input.dtype(), {0})}
                                           : OperandOf(input, 2));
      if (EntryRun::IsBroadcast(operands.back(), count)) bytes += kBytesConvertedAtOnce;
    }
    for (int i = 0; i < c.num_outputs(); ++i) {
      const bool left_out = c.output(i).shape() == Shape{0};
      operands.push_back(left_out ? MatrixOperand{c.output(i)}
                                  : OperandOf(c.output(i), c.output(i).rank() - batch.rank()));
    }
    for (const MatrixOperand& operand : operands) bytes += operand.bytes;
    const int64_t step = std::clamp<int64_t>(kBytesConvertedAtOnce / bytes, 1, count);
    const EntryFn solve = kComplex.Contains(c.input(0).dtype()) ? complex : real;
    const double cycles =
        cost(static_cast<double>(operands[0].rows), static_cast<double>(operands[0].columns));
    cpu::ParallelFor(count, CostOf(cycles + static_cast<double>(bytes) / 4 + 200),
                     [&](int64_t begin, int64_t end) {
                       EntryRun run(c, operands, count, step);
                       for (int64_t i = begin; i < end; i += step)
                         run.Solve(i, std::min(i + step, end), solve);
                     });
  };
}

Tensor Product(const Tensor& x, const Tensor& y) { return Product(x, false, y, false); }

Tensor Product(const Tensor& x, bool adj_x, const Tensor& y, bool adj_y) {
  return Call<"BatchMatMulV2">({x, y}, {{"adj_x", adj_x}, {"adj_y", adj_y}});
}

// Einsum, unlike Transpose, need not know the rank.
Tensor Transposed(const Tensor& x) { return Call<"Einsum">({x}, {{"equation", "...ij->...ji"}}); }

Tensor Adjoint(const Tensor& x) { return Conj(Transposed(x)); }

Tensor Band(const Tensor& x, int below, int above) {
  return Call<"MatrixBandPart">({x, Int(below, DType::kInt64), Int(above, DType::kInt64)});
}

Tensor DiagonalOf(const Tensor& matrices) {
  return Call<"MatrixDiagPartV3">({matrices, Int(0), ScalarLike(0, matrices)});
}

Tensor WithDiagonal(const Tensor& matrices, const Tensor& diagonal) {
  return Call<"MatrixSetDiagV3">({matrices, diagonal, Int(0)});
}

Tensor RealPart(const Tensor& x) { return kComplex.Contains(x.dtype()) ? (x + Conj(x)) * 0.5 : x; }

Tensor RowsBetween(const Tensor& x, const Tensor& begin, const Tensor& end) {
  return Between(x, -2, begin, end);
}

Tensor ColumnsBetween(const Tensor& x, const Tensor& begin, const Tensor& end) {
  return Between(x, -1, begin, end);
}

Tensor Provided(const Tensor& condition, const char* message, const Tensor& x) {
  if (const Tensor* known = condition.Known()) {
    if (known->ToInt() == 0) Fail(Code::kUnimplemented, "{}", message);
    return x;
  }
  // Unlike an Assert, this runs whenever the result is needed.
  const Tensor alarm = Select(condition, Scalar(0, DType::kFloat32),
                              Scalar(std::numeric_limits<double>::infinity(), DType::kFloat32));
  return x + Cast(Call<"CheckNumerics">({alarm}, {{"message", message}}), x.dtype());
}

}  // namespace capstan
