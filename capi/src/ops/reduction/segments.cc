// Ops that reduce the slices that share a segment id.

#include <algorithm>
#include <cmath>

#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "ops/array/indexing/indexing.h"

namespace capstan {
namespace {

// What a segment's sum is divided by.
enum class Divisor : uint8_t { kNone, kCount, kRootOfCount };

// Reduces `data`, or its rows `sources`, into `shape`, starting from `initial`. The result is wide.
Tensor ReduceSegments(Combiner combiner, const Tensor& data, const Tensor& ids, const Shape& shape,
                      const Tensor& initial, cpu::RowIndices sources = {}) {
  const DType wide = cpu::WideTypeOf(data.dtype());
  Tensor out = Tensor::Allocate(wide, shape);
  cpu::Fill(Converted(initial, wide), Strided::Of(out));
  cpu::ScatterRows(combiner, Converted(data, wide), RowsIn(ids), shape.Slice(1).NumElements(), out,
                   sources);
  return out;
}

Tensor SortedIds(const Tensor& segment_ids, int64_t limit = INT64_MAX) {
  Tensor ids = CheckedIndices(segment_ids, limit, "segment_ids");
  const cpu::RowIndices rows = RowsIn(ids);
  const auto bad = std::ranges::is_sorted_until(rows);
  if (bad != rows.end()) {
    Fail(Code::kInvalidArgument, "segment_ids must be sorted, but {} follows {}", *bad, *(bad - 1));
  }
  return ids;
}

int64_t SegmentCount(const Tensor& sorted_ids) {
  return sorted_ids.size() == 0 ? 0 : RowsIn(sorted_ids).back() + 1;
}

void DivideSegments(const Tensor& sums, cpu::RowIndices ids, Divisor divisor) {
  if (divisor == Divisor::kNone || sums.size() == 0) return;
  Dispatch<float, double, int32_t, int64_t, uint64_t>(RealPartOf(sums.dtype()), [&]<typename T>() {
    const size_t width = sums.bytes() / sizeof(T) / sums.dim(0);
    for (auto first = ids.begin(); first != ids.end();) {
      const auto last = std::upper_bound(first, ids.end(), *first);
      const auto count = static_cast<double>(last - first);
      const auto by = static_cast<T>(divisor == Divisor::kCount ? count : std::sqrt(count));
      for (T& sum : std::span(sums.data<T>() + *first * width, width)) sum /= by;
      first = last;
    }
  });
}

void ZeroEmptySegments(const Tensor& out, cpu::RowIndices ids) {
  const Tensor zero = Tensor::Zeros(out.dtype(), Shape());
  int64_t next = 0;
  for (const int64_t id : ids) {
    if (id > next) cpu::Fill(zero, Strided::Of(out).Narrow(0, next, id - next));
    next = id + 1;
  }
}

void SortedShape(ShapeContext& c) {
  c.WithRank(1, 1);
  c.WithRankAtLeast(0, 1);
  SliceShapeOf(c, 0, 1);
  c.SetShape(0, WithDim(c.shape(0), 0, kUnknownDim));
}

KernelFn SortedKernel(Combiner combiner, Divisor divisor) {
  return [=](KernelContext& c) {
    const Tensor& data = c.input(0);
    const Tensor ids = SortedIds(c.input(1));
    const Tensor out =
        ReduceSegments(combiner, data, ids, WithDim(data.shape(), 0, SegmentCount(ids)),
                       cpu::IdentityOf(combiner, data.dtype()));
    DivideSegments(out, RowsIn(ids), divisor);
    if (combiner == Combiner::kMax || combiner == Combiner::kMin)
      ZeroEmptySegments(out, RowsIn(ids));
    c.SetOutput(0, Converted(out, data.dtype()));
  };
}

void UnsortedShape(ShapeContext& c) {
  c.SetShape(0, Shape{SizeFrom(c, 2)}.Concat(SliceShapeOf(c, 0, 1)));
}

KernelFn UnsortedKernel(Combiner combiner) {
  return [=](KernelContext& c) {
    const Tensor& data = c.input(0);
    const Shape& shape = c.output_shape(0);
    const Tensor ids = Converted(c.input(1), DType::kInt64);
    for (const int64_t id : RowsIn(ids)) {
      Check(id < shape[0], "segment_ids holds {}, but num_segments is {}", id, shape[0]);
    }
    const Tensor initial = cpu::FiniteIdentityOf(combiner, data.dtype());
    c.SetOutput(0, Converted(ReduceSegments(combiner, data, ids, shape, initial), data.dtype()));
  };
}

void SparseShape(ShapeContext& c) {
  c.WithRank(1, 1);
  c.WithRank(2, 1);
  c.SameShape(1, 2);
  const int64_t count = c.num_inputs() > 3 ? SizeFrom(c, 3) : kUnknownDim;
  c.SetShape(0, WithDim(c.WithRankAtLeast(0, 1), 0, count));
}

KernelFn SparseKernel(Divisor divisor) {
  return [=](KernelContext& c) {
    const Tensor& data = c.input(0);
    const int64_t given = c.output_shape(0)[0];
    const Tensor sources = CheckedIndices(c.input(1), data.dim(0));
    const Tensor ids = SortedIds(c.input(2), MergeDims(given, INT64_MAX));
    const Shape shape = WithDim(data.shape(), 0, MergeDims(given, SegmentCount(ids)));
    const Tensor out = ReduceSegments(Combiner::kSum, data, ids, shape,
                                      Tensor::Zeros(data.dtype(), Shape()), RowsIn(sources));
    DivideSegments(out, RowsIn(ids), divisor);
    c.SetOutput(0, Converted(out, data.dtype()));
  };
}

// Moves values between the slices of a call's data and its segments, for gradient rules.
class Segments {
 public:
  // Only the unsorted and V2 ops drop slices, those whose id is negative.
  Segments(const Backward& b, const Tensor& ids)
      : ids_(Cast(ids, cpu::WideTypeOf(ids.dtype()))),
        count_(DimOf(b.output_like(0), 0, ids_.dtype())),
        drops_(b.op().name().starts_with("Unsorted") || b.op().name().ends_with("V2")) {}

  Tensor Sum(const Tensor& x) const { return Call<"UnsortedSegmentSum">({x, ids_, count_}); }
  Tensor Product(const Tensor& x) const { return Call<"UnsortedSegmentProd">({x, ids_, count_}); }

  // Each slice gets its segment's value, and a dropped one zeros.
  Tensor Spread(const Tensor& y) const {
    if (!drops_) return Gather(y, ids_);
    const Tensor row_shape = Concat({Ints({1}), Tail(ShapeOf(y), Int(1))});
    const Tensor zeros = Call<"Fill">({row_shape, ScalarLike(0, y)});
    return Gather(Concat({y, zeros}),
                  Select(Call<"Less">({ids_, ScalarLike(0, ids_)}), count_, ids_));
  }

  Tensor SpreadDivided(const Tensor& y, Divisor divisor) const {
    if (divisor == Divisor::kNone) return Spread(y);
    const Tensor counts = Call<"Maximum">({Sum(OnesFor(ids_)), ScalarLike(1, ids_)});
    const Tensor by = Cast(counts, y.dtype());
    return Spread(y / AlignLeading(divisor == Divisor::kCount ? by : Call<"Sqrt">({by}), y));
  }

 private:
  Tensor ids_;
  Tensor count_;
  bool drops_;
};

GradientRule SumGradient(Divisor divisor) {
  return
      [=](const Backward& b) { return Segments(b, b.input(1)).SpreadDivided(b.grad(0), divisor); };
}

// Ties share the gradient equally.
Gradients SegmentExtremeGradient(const Backward& b) {
  const Segments segments(b, b.input(1));
  const Tensor chosen = OnesWhereEqual(b.input(0), segments.Spread(b.output(0)));
  const Tensor ties = Call<"Maximum">({segments.Sum(chosen), ScalarLike(1, chosen)});
  return chosen * segments.Spread(b.grad(0) / ties);
}

// For an element that is zero, the product of the others is that of the nonzero ones times the
// other zeros. A single other zero stays a term of the formula, for the second derivative.
// Two are not, so a derivative that involves three different zeros of a segment comes out as 0.
Gradients ProductGradient(const Backward& b) {
  const Segments segments(b, b.input(1));
  const Tensor& x = b.input(0);
  const Tensor zero = ScalarLike(0, x);
  const Tensor one = ScalarLike(1, x);
  const Tensor is_zero = Call<"Equal">({x, zero});
  const Tensor nonzero = Select(is_zero, one, x);
  const Tensor zeros = segments.Spread(segments.Sum(Cast(is_zero, DType::kInt32)));
  const Tensor other_zero = segments.Spread(segments.Sum(Select(is_zero, x, zero))) - x;
  const Tensor other_zeros = Select(Call<"Equal">({zeros, Int(1)}), one,
                                    Select(Call<"Equal">({zeros, Int(2)}), other_zero, zero));
  const Tensor others = Select(is_zero, segments.Spread(segments.Product(nonzero)) * other_zeros,
                               segments.Spread(b.output(0)) / nonzero);
  return segments.Spread(b.grad(0)) * Conj(others);
}

GradientRule SparseGradient(std::string_view name) {
  return [op = fmt::format("SparseSegment{}Grad", name)](const Backward& b) -> Gradients {
    const Tensors inputs = {b.grad(0), b.input(1), b.input(2), DimOf(b.input_like(0), 0)};
    if (!b.attr<bool>("sparse_gradient")) return CallFirst(GetOp(op), inputs, {});
    const Tensors rows = CallAll(GetOp(op + "V2"), inputs, {});
    return Gradient::Rows(rows[0], rows[1], ShapeOf(b.input_like(0), DType::kInt64));
  };
}

void AddSorted(OpTable& ops, std::string_view name, std::string_view dtypes, KernelFn kernel,
               Saves saves, GradientRule rule) {
  ops.Add(fmt::format("Segment{}(data: T, segment_ids: Tindices) -> (output: T) "
                      "[T: {}, Tindices: index]",
                      name, dtypes))
      .Shape(SortedShape)
      .Kernel(std::move(kernel))
      .Gradient(saves, std::move(rule));
}

void AddSortedAndUnsorted(OpTable& ops, std::string_view name, std::string_view dtypes,
                          Combiner combiner, Saves saves, const GradientRule& rule) {
  AddSorted(ops, name, dtypes, SortedKernel(combiner, Divisor::kNone), saves, rule);
  ops.Add(fmt::format("UnsortedSegment{}(data: T, segment_ids: Tindices, num_segments: "
                      "Tnumsegments) -> (output: T) [T: {}, Tindices: {}index, "
                      "Tnumsegments: index = int32]",
                      name, dtypes, combiner == Combiner::kSum ? "int16|" : ""))
      .Shape(UnsortedShape)
      .Kernel(UnsortedKernel(combiner))
      .Gradient(saves, rule);
  ops.Add(fmt::format("Segment{}V2(data: T, segment_ids: Tindices, num_segments: Tnumsegments) -> "
                      "(output: T) [T: {}, Tindices: index, Tnumsegments: index = int32]",
                      name, dtypes))
      .Shape([](ShapeContext& c) {
        c.WithRank(1, 1);
        UnsortedShape(c);
      })
      .Kernel(UnsortedKernel(combiner))
      .Gradient(saves, rule);
}

void AddSparse(OpTable& ops, std::string_view name, std::string_view dtypes, Divisor divisor) {
  for (const bool counted : {false, true}) {
    ops.Add(fmt::format("SparseSegment{}{}(data: T, indices: Tidx, segment_ids: Tsegmentids{}) -> "
                        "(output: T) [T: {}, Tidx: index = int32, {}Tsegmentids: index = int32, "
                        "sparse_gradient: bool = false]",
                        name, counted ? "WithNumSegments" : "",
                        counted ? ", num_segments: Tnumsegments" : "", dtypes,
                        counted ? "Tnumsegments: index = int32, " : ""))
        .Shape(SparseShape)
        .Kernel(SparseKernel(divisor))
        .Gradient(Saves::Shapes(), SparseGradient(name));
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(Segments) {
  const Saves values = Saves::Input(0) | Saves::Output(0);
  AddSortedAndUnsorted(ops, "Sum", "numeric", Combiner::kSum, Saves::Shapes(),
                       SumGradient(Divisor::kNone));
  AddSortedAndUnsorted(ops, "Prod", "numeric", Combiner::kProduct, values, ProductGradient);
  AddSortedAndUnsorted(ops, "Max", "real", Combiner::kMax, values, SegmentExtremeGradient);
  AddSortedAndUnsorted(ops, "Min", "real", Combiner::kMin, values, SegmentExtremeGradient);
  AddSorted(ops, "Mean", "numeric", SortedKernel(Combiner::kSum, Divisor::kCount), Saves::Shapes(),
            SumGradient(Divisor::kCount));
  AddSparse(ops, "Sum", "numeric", Divisor::kNone);
  AddSparse(ops, "Mean", "inexact", Divisor::kCount);
  AddSparse(ops, "SqrtN", "inexact", Divisor::kRootOfCount);
}

}  // namespace capstan
