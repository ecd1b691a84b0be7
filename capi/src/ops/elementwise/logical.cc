// Comparisons, predicates, and operations on bools and bits.

#include <bit>
#include <cmath>

#include "core/dispatch.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/reduce/finite.h"
#include "ops/elementwise/elementwise_op.h"

namespace capstan {
namespace {

// Without incompatible_shape_error, shapes that do not broadcast give a scalar.
bool AreIncomparable(const ShapeContext& c) {
  return !c.attr<bool>("incompatible_shape_error") && !Broadcast(c.shape(0), c.shape(1));
}

void EqualityShape(ShapeContext& c) {
  if (AreIncomparable(c)) {
    c.SetShape(0, Shape());
  } else if (c.attr<bool>("incompatible_shape_error") ||
             (c.shape(0).IsFullyKnown() && c.shape(1).IsFullyKnown()) || c.input(0).size() == 1 ||
             c.input(1).size() == 1) {
    BroadcastInputs(c);
  }
}

void AddEquality(OpTable& ops, std::string_view name, bool if_incomparable) {
  ops.Add(fmt::format("{}(x: T, y: T) -> (z: bool) "
                      "[T: plain|string, incompatible_shape_error: bool = true]",
                      name))
      .Shape(EqualityShape)
      .Kernel([compare = LoopKernel(name), if_incomparable](KernelContext& c) {
        if (AreIncomparable(c)) {
          c.SetOutput(0, Tensor::Of(if_incomparable));
        } else {
          compare(c);
        }
      })
      .NotDifferentiable();
}

void ApproximateEqualKernel(KernelContext& c) {
  const float tolerance = c.attr<float>("tolerance");
  bool* const out = c.Allocate(0).data<bool>();
  DispatchFloating(c.input(0).dtype(), [&]<typename T>() {
    const T* const x = c.input(0).data<T>();
    const T* const y = c.input(1).data<T>();
    cpu::ParallelFor(c.input(0).size(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) out[i] = std::abs(x[i] - y[i]) <= tolerance;
    });
  });
}

void PopulationCountKernel(KernelContext& c) {
  const size_t size = SizeOf(c.input(0).dtype());
  const auto* const bytes = c.input(0).data<uint8_t>();
  auto* const out = c.Allocate(0).data<uint8_t>();
  cpu::ParallelFor(c.input(0).size(), 8, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      uint64_t bits = 0;
      for (size_t k = 0; k < size; ++k) bits = bits << 8 | bytes[i * size + k];
      out[i] = static_cast<uint8_t>(std::popcount(bits));
    }
  });
}

bool AnyOf(std::string_view predicate, const Tensor& x) {
  const Tensor flags = Tensor::Allocate(DType::kBool, x.shape());
  cpu::RunLoop((*cpu::FindLoops(predicate))[x.dtype()], {&x, 1}, flags);
  return std::string_view(flags.data<char>(), flags.bytes()).find('\1') != std::string_view::npos;
}

void CheckNumericsKernel(KernelContext& c) {
  const Tensor& x = c.input(0);
  // An optimizer that squares its gradients asks for this.
  const AttrValue* squares = FindAttr(c.op().extra_attrs(), "_capstan_squares");
  if (!cpu::AllFinite(
          x, squares != nullptr && squares->kind() == AttrKind::kBool && squares->get<bool>())) {
    const bool has_nan = AnyOf("IsNan", x);
    const bool has_infinity = AnyOf("IsInf", x);
    const char* found = has_nan && has_infinity ? "Inf and NaN" : (has_nan ? "NaN" : "Inf");
    Fail(Code::kInvalidArgument, "{}: {} has {}", c.attr<std::string>("message"), x,
         has_nan || has_infinity ? fmt::format("{} values", found) : "values too large to square");
  }
  c.SetOutput(0, x.Alias());
}

Gradients CheckNumericsGradient(const Backward& b) {
  return Call<"CheckNumerics">(
      {b.grad(0)}, {{"message", "in the gradient of " + b.attr<std::string>("message")}});
}

}  // namespace

CAPSTAN_OP_FAMILY(Logical) {
  AddEquality(ops, "Equal", false);
  AddEquality(ops, "NotEqual", true);
  for (const std::string_view signature : {
           "Less(x: T, y: T) -> (z: bool) [T: real]",
           "LessEqual(x: T, y: T) -> (z: bool) [T: real]",
           "Greater(x: T, y: T) -> (z: bool) [T: real]",
           "GreaterEqual(x: T, y: T) -> (z: bool) [T: real]",
           "IsNan(x: T) -> (y: bool) [T: floating]",
           "IsInf(x: T) -> (y: bool) [T: floating]",
           "IsFinite(x: T) -> (y: bool) [T: floating]",
           "LogicalAnd(x: bool, y: bool) -> (z: bool)",
           "LogicalOr(x: bool, y: bool) -> (z: bool)",
           "LogicalNot(x: bool) -> (y: bool)",
           "BitwiseAnd(x: T, y: T) -> (z: T) [T: integer]",
           "BitwiseOr(x: T, y: T) -> (z: T) [T: integer]",
           "BitwiseXor(x: T, y: T) -> (z: T) [T: integer]",
           "Invert(x: T) -> (y: T) [T: integer]",
           "LeftShift(x: T, y: T) -> (z: T) [T: integer]",
           "RightShift(x: T, y: T) -> (z: T) [T: integer]",
       }) {
    AddElementwise(ops, signature).NotDifferentiable();
  }
  ops.Add("ApproximateEqual(x: T, y: T) -> (z: bool) [T: floating, tolerance: float = 1e-05]")
      .Shape(SameShapes)
      .Kernel(Widened(ApproximateEqualKernel))
      .NotDifferentiable();
  ops.Add("PopulationCount(x: T) -> (y: uint8) [T: integer]")
      .Shape(BroadcastInputs)
      .Kernel(PopulationCountKernel)
      .NotDifferentiable();
  ops.Add("CheckNumerics(tensor: T) -> (output: T) [T: floating, message: string]")
      .Shape(SameAsInput)
      .Kernel(CheckNumericsKernel)
      .Stateful()
      .Gradient(Saves::Shapes(), CheckNumericsGradient);
}

}  // namespace capstan
