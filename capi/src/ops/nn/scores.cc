#include <algorithm>
#include <cmath>

#include "cpu/elementwise/convert.h"
#include "cpu/nn/channels.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

void L2LossKernel(KernelContext& c) {
  const Tensor& t = c.input(0);
  double sums[2] = {};
  if (t.size() > 0) cpu::SumDeviations({t.dtype(), 1, 1, t.size()}, t.raw(), nullptr, sums);
  const double sum = sums[1] / 2;
  cpu::Convert(DType::kFloat64, &sum, t.dtype(), c.Allocate(0).raw(), 1);
}

void InTopKShape(ShapeContext& c) {
  const int64_t rows = c.WithRank(0, 2)[0];
  const int64_t targets = c.WithRank(1, 1)[0];
  c.WithRank(2, 0);
  Check(DimsAgree(rows, targets), "each row needs one target: predictions is {}, targets is {}",
        c.input(0), c.input(1));
  c.SetShape(0, {MergeDims(rows, targets)});
}

// Ties count as in. A target that is no class, or a row that is not all finite, does not.
bool IsInTopK(std::span<const float> row, int64_t target, int64_t k) {
  if (target < 0 || target >= std::ssize(row)) return false;
  return std::ranges::all_of(row, [](float p) { return std::isfinite(p); }) &&
         std::ranges::count_if(row, [&](float p) { return p > row[target]; }) < k;
}

void InTopKKernel(KernelContext& c) {
  const Tensor targets = Converted(c.input(1), DType::kInt64);
  const int64_t k = c.input(2).ToInt();
  const int64_t classes = c.input(0).dim(1);
  bool* const out = c.Allocate(0).data<bool>();
  cpu::ParallelFor(targets.size(), 2 * classes, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      out[i] = IsInTopK(c.input(0).elements<float>().subspan(i * classes, classes),
                        targets.data<int64_t>()[i], k);
    }
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Scores) {
  ops.Add("L2Loss(t: T) -> (output: T) [T: floating]")
      .Shape(ScalarOutputs)
      .Kernel(Widened(L2LossKernel))
      .Gradient(Saves::Input(0), [](const Backward& b) { return b.input(0) * b.grad(0); });

  ops.Add(
         "InTopKV2(predictions: float32, targets: T, k: T) -> (precision: bool) "
         "[T: index = int32]")
      .Shape(InTopKShape)
      .Kernel(InTopKKernel)
      .NotDifferentiable();
}

}  // namespace capstan
