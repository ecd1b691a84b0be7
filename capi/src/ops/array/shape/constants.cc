// Ops that make a tensor from a few numbers.

#include <cmath>

#include "core/dispatch.h"
#include "cpu/elementwise/convert.h"
#include "ops/array/array_support.h"
#include "runtime/variant.h"

namespace capstan {
namespace {

void ConstShape(ShapeContext& c) {
  const auto& value = c.attr<Tensor>("value");
  Check(value.dtype() == c.output_dtype(0), "attr dtype is {}, but the value is {}",
        c.output_dtype(0), value);
  c.SetLike(0, value);
}

// Old graphs give a vector of one where a scalar is meant.
void RequireOneElement(const ShapeContext& c, int i) {
  if (c.shape(i).rank() != 1 || !DimsAgree(c.shape(i)[0], 1)) c.WithRank(i, 0);
}

void FillShape(ShapeContext& c) {
  RequireOneElement(c, 1);
  SetRearranged(c, c.input(1), c.shape(0).IsScalar() ? Shape{SizeFrom(c, 0)} : c.ShapeFrom(0));
}

void ZerosLike(KernelContext& c) {
  const Tensor& x = c.input(0);
  c.SetOutput(0, cpu::ZerosOf(x.dtype(), x.shape()));
  if (x.dtype() != DType::kVariant) return;
  for (int64_t i = 0; i < x.size(); ++i) {
    const auto* variant = dynamic_cast<const Variant*>(x.data<Ref<HandleTarget>>()[i].get());
    Check(variant != nullptr, "element {} of {} holds nothing that has a zero", i, x);
    c.output(0).data<Ref<HandleTarget>>()[i] = variant->ZerosLike();
  }
}

void OnesLike(KernelContext& c) {
  cpu::Fill(cpu::IdentityOf(Combiner::kProduct, c.output_dtype(0)), Strided::Of(c.Allocate(0)));
}

template <typename T>
int64_t RangeLength(T start, T limit, T delta) {
  Check(delta != 0, "delta must not be 0");
  Check(delta > 0 ? start <= limit : start >= limit, "increments of {} do not lead from {} to {}",
        delta, start, limit);
  if (start == limit) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](T a, T b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    const uint64_t gaps = (distance(start, limit) - 1) / distance(0, delta);
    if (gaps < INT64_MAX) return static_cast<int64_t>(gaps) + 1;
  } else {
    const T length = std::ceil(std::abs((limit - start) / delta));
    if (length < 0x1p63) return static_cast<int64_t>(length);
  }
  Fail(Code::kInvalidArgument, "there are too many increments of {} from {} to {}", delta, start,
       limit);
}

void RangeShape(ShapeContext& c) {
  Tensors known;
  for (int i = 0; i < 3; ++i) {
    RequireOneElement(c, i);
    if (const Tensor* value = c.input(i).Known()) {
      known.push_back(Converted(*value, cpu::WideTypeOf(value->dtype())));
    }
  }
  c.SetShape(0, {kUnknownDim});
  if (known.size() < 3) return;
  DispatchReal(known[0].dtype(), [&]<typename T>() {
    c.SetShape(0, {RangeLength(*known[0].data<T>(), *known[1].data<T>(), *known[2].data<T>())});
  });
}

template <typename T>
void WriteProgression(T start, T delta, const Tensor& out) {
  // Unsigned, since a partial product may overflow where the sum does not.
  using Number = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  T* values = out.data<T>();
  cpu::ParallelFor(out.size(), 1, [=](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      values[i] = static_cast<T>(Number(start) + static_cast<Number>(i) * Number(delta));
    }
  });
}

void Range(KernelContext& c) {
  DispatchReal(c.output_dtype(0), [&]<typename T>() {
    WriteProgression(*c.input(0).data<T>(), *c.input(2).data<T>(), c.Allocate(0));
  });
}

void LinSpaceShape(ShapeContext& c) {
  c.WithRank(0, 0);
  c.WithRank(1, 0);
  const int64_t count = SizeFrom(c, 2);
  Check(count != 0, "num must be positive, got 0");
  c.SetShape(0, {count});
}

void LinSpace(KernelContext& c) {
  const Tensor& out = c.Allocate(0);
  DispatchFloating(out.dtype(), [&]<typename T>() {
    const T start = *c.input(0).data<T>();
    const T stop = *c.input(1).data<T>();
    const int64_t last = out.size() - 1;
    if (last > 0) WriteProgression(start, (stop - start) / static_cast<T>(last), out);
    out.data<T>()[last] = stop;
    out.data<T>()[0] = start;
  });
}

}  // namespace

CAPSTAN_OP_FAMILY(Constants) {
  ops.Add("Const() -> (output: dtype) [value: tensor, dtype: type]")
      .Shape(ConstShape)
      .Kernel([](KernelContext& c) { c.SetOutput(0, c.attr<Tensor>("value")); })
      .NotDifferentiable();
  ops.Add("Fill(dims: index_type, value: T) -> (output: T) [T: type, index_type: index = int32]")
      .Shape(FillShape)
      .Kernel([](KernelContext& c) { cpu::Fill(c.input(1), Strided::Of(c.Allocate(0))); })
      .Gradient(Saves::Shapes(), [](const Backward& b) {
        return Gradients{{}, ReshapeLike(SumAll(b.grad(0)), b.input_like(1))};
      });
  ops.Add("ZerosLike(x: T) -> (y: T) [T: plain|string|variant]")
      .Shape(SameAsInput)
      .Kernel(ZerosLike)
      .NotDifferentiable();
  ops.Add("OnesLike(x: T) -> (y: T) [T: plain]")
      .Shape(SameAsInput)
      .Kernel(OnesLike)
      .NotDifferentiable();
  ops.Add("Range(start: Tidx, limit: Tidx, delta: Tidx) -> (output: Tidx) [Tidx: real = int32]")
      .Shape(RangeShape)
      .Kernel(Widened(Range))
      .NotDifferentiable();
  ops.Add(
         "LinSpace(start: T, stop: T, num: Tidx) -> (output: T) [T: floating, Tidx: index = int32]")
      .Shape(LinSpaceShape)
      .Kernel(Widened(LinSpace))
      .NotDifferentiable();
}

}  // namespace capstan
