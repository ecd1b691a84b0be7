// The cross product of vectors of three elements.

#include "core/dispatch.h"
#include "ops/op_family.h"

namespace capstan {
namespace {

void CrossShape(ShapeContext& c) {
  c.WithRankAtLeast(0, 1);
  const Shape shape = c.SameShape(0, 1);
  Check(DimsAgree(shape[-1], 3), "the last dimension must be 3, got {}", c.input(0));
  c.SetShape(0, shape.Slice(0, -1).Concat({3}));
}

void CrossKernel(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  // Integers wrap around, which only the unsigned ones may.
  const DType bits = SizeOf(out.dtype()) == 4 ? DType::kUInt32 : DType::kUInt64;
  Dispatch<float, double, uint32_t, uint64_t>(
      kInteger.Contains(out.dtype()) ? bits : out.dtype(), [&]<typename T>() {
        cpu::ParallelFor(out.size() / 3, 6, [&](int64_t begin, int64_t end) {
          const T* a = c.input(0).data<T>() + 3 * begin;
          const T* b = c.input(1).data<T>() + 3 * begin;
          for (T* product = out.data<T>() + 3 * begin; begin < end; ++begin, a += 3, b += 3) {
            *product++ = a[1] * b[2] - a[2] * b[1];
            *product++ = a[2] * b[0] - a[0] * b[2];
            *product++ = a[0] * b[1] - a[1] * b[0];
          }
        });
      });
}

}  // namespace

CAPSTAN_OP_FAMILY(Cross) {
  ops.Add("Cross(a: T, b: T) -> (product: T) [T: real]")
      .Shape(CrossShape)
      .Kernel(Widened(CrossKernel))
      .Gradient(Saves::OtherFactor(), [](const Backward& b) -> Gradients {
        return {b.For(0, [&] { return Call<"Cross">({b.input(1), b.grad(0)}); }),
                b.For(1, [&] { return Call<"Cross">({b.grad(0), b.input(0)}); })};
      });
}

}  // namespace capstan
