// Counts of values in bins of equal width.

#include <cmath>

#include "core/dispatch.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

void HistogramShape(ShapeContext& c) {
  Check(c.shape(1).IsCompatibleWith({2}), "value_range must have shape [2], got {}", c.input(1));
  c.WithRank(2, 0);
  const std::optional<int64_t> bins = c.KnownInt(2);
  Check(bins.value_or(1) > 0, "nbins must be positive, got {}", bins.value_or(1));
  c.SetShape(0, {bins.value_or(kUnknownDim)});
}

// It is rounded to T, as in TensorFlow, which decides the bin of a value at an edge.
template <typename T>
double DistanceAbove(T low, T value) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<double>(static_cast<uint64_t>(value) - static_cast<uint64_t>(low));
  } else {
    const T distance = value - low;
    return std::isinf(distance) ? static_cast<double>(value) - low : distance;
  }
}

void Histogram(KernelContext& c) {
  const Tensor counts = Tensor::Zeros(DType::kInt64, c.output_shape(0));
  const auto bins = static_cast<double>(counts.size());
  Dispatch<float, double, int32_t, int64_t>(c.input(0).dtype(), [&]<typename T>() {
    const T low = c.input(1).data<T>()[0];
    const T high = c.input(1).data<T>()[1];
    Check(low < high, "value_range must increase, got {} and {}", low, high);
    const double width = static_cast<double>(high) / bins - static_cast<double>(low) / bins;
    for (const T value : c.input(0).elements<T>()) {
      Check(!std::isnan(static_cast<double>(value)), "values holds NaN");
      const double place = value > low ? DistanceAbove(low, value) / width : 0;
      ++counts.data<int64_t>()[static_cast<int64_t>(place < bins ? place : bins - 1)];
    }
  });
  c.SetOutput(0, Converted(counts, c.output_dtype(0)));
}

}  // namespace

CAPSTAN_OP_FAMILY(Histogram) {
  ops.Add(
         "HistogramFixedWidth(values: T, value_range: T, nbins: int32) -> (out: dtype) "
         "[T: index|float32|float64, dtype: index = int32]")
      .Shape(HistogramShape)
      .Kernel(Histogram)
      .NotDifferentiable();
}

}  // namespace capstan
