#include "ops/array/numpy/methods.h"

#include "cpu/elementwise/convert.h"
#include "ops/array/array_support.h"

namespace capstan {
namespace {

Tensors LargestOfRows(const Tensor& rows, const Tensor& k) {
  const Tensors top = CallAll<"TopKV2">({rows, k});
  return {top[0], Cast(top[1], DType::kInt64)};
}

Tensors BothSwappedWithLast(const Tensors& pair, int axis) {
  return {SwappedWithLast(pair[0], axis), SwappedWithLast(pair[1], axis)};
}

}  // namespace

Tensor SwappedWithLast(const Tensor& x, int64_t axis) {
  if (axis == -1) return x;
  if (x.rank() >= 0) {
    Dims order;
    for (int i = 0; i < x.rank(); ++i) order.push_back(i);
    const int at = NormalizeAxis(axis, x.rank());
    if (at == x.rank() - 1) return x;
    std::swap(order[at], order.back());
    return Transpose(x, Ints(order));
  }
  const Tensor pair = NonNegativeAxes(Ints({axis, -1}), x);
  return Transpose(x, Call<"TensorScatterUpdate">({Iota(Int(0), RankOf(x)), ExpandDims(pair, 1),
                                                   Call<"ReverseV2">({pair, Ints({0})})}));
}

Tensor VarianceOf(const Tensor& x, const Tensor& axes, bool keep_dims, int ddof, bool root) {
  Check(kFloating.Contains(x.dtype()), "a variance needs floating-point numbers: cast {} first", x);
  Check(ddof >= 0, "ddof must be 0 or more, got {}", ddof);
  const Tensor wide = Cast(x, cpu::WideTypeOf(x.dtype()));
  const Tensor mean = Call<"Mean">({wide, axes}, {{"keep_dims", true}});
  Tensor variance =
      Call<"Mean">({Call<"SquaredDifference">({wide, mean}), axes}, {{"keep_dims", keep_dims}});
  if (ddof > 0) {
    const auto count_of = [](const Tensor& y) {
      return Cast(CountOf(y, DType::kInt64), DType::kFloat64);
    };
    const Tensor count = count_of(x) / count_of(mean);
    const Tensor freedom = Call<"Maximum">({count - ddof, ScalarLike(0, count)});
    variance = variance * Cast(count / freedom, wide.dtype());
  }
  if (!root) return Cast(variance, x.dtype());
  // The root has no slope at 0, where equal numbers would get a gradient of NaN.
  const Tensor zero = ScalarLike(0, variance);
  const Tensor is_flat = Call<"Equal">({variance, zero});
  const Tensor roots = Call<"Sqrt">({Select(is_flat, ScalarLike(1, variance), variance)});
  return Cast(Select(is_flat, zero, roots), x.dtype());
}

Tensor SoftmaxAlong(const Tensor& x, int axis, bool log) {
  const Tensor rows = SwappedWithLast(x, axis);
  return SwappedWithLast(log ? Call<"LogSoftmax">({rows}) : Call<"Softmax">({rows}), axis);
}

Tensors TopAlong(const Tensor& x, int k, int axis) {
  return BothSwappedWithLast(LargestOfRows(SwappedWithLast(x, axis), Int(k)), axis);
}

Tensors SortedAlong(const Tensor& x, int axis, bool descending) {
  Check(!x.shape().IsScalar(), "{} has no axis to sort along", x);
  const Tensor rows = SwappedWithLast(x, axis);
  const Tensor length = DimOf(rows, -1, DType::kInt64);
  if (descending) return BothSwappedWithLast(LargestOfRows(rows, length), axis);
  // Reversing twice keeps ties in order. Negating would misplace NaN, and fail for some integers.
  const auto reversed = [](const Tensor& y) { return Call<"ReverseV2">({y, Ints({-1})}); };
  const Tensors top = LargestOfRows(reversed(rows), length);
  return BothSwappedWithLast({reversed(top[0]), length - Int(1, DType::kInt64) - reversed(top[1])},
                             axis);
}

Tensor IdentityMatrix(int rows, int columns, DType dtype) {
  Check(rows >= 0 && columns >= 0, "a matrix cannot have {} rows and {} columns", rows, columns);
  return Call<"OneHot">(
      {Iota(Int(0), Int(rows)), Int(columns), Cast(Int(1), dtype), Cast(Int(0), dtype)});
}

Tensor EvenlySpaced(double start, double stop, int count, DType dtype) {
  Check(kFloating.Contains(dtype), "evenly spaced numbers must be floating-point, got {}", dtype);
  Check(count >= 0, "the count must be 0 or more, got {}", count);
  if (count == 0) return Literal(Tensor::Zeros(dtype, {0}));
  constexpr DType kExact = DType::kFloat64;
  return Cast(Call<"LinSpace">({Scalar(start, kExact), Scalar(stop, kExact), Int(count)}), dtype);
}

}  // namespace capstan
