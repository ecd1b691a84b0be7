// Ops that only make sense as parts of a graph.

#include "ops/op_family.h"
#include "runtime/format.h"

namespace capstan {
namespace {

void CheckAssertion(KernelContext& c) {
  if (c.input(0).ToInt() != 0) return;
  std::string details;
  for (const Tensor& item : c.inputs().subspan(1)) {
    const bool is_text = item.dtype() == DType::kString && item.rank() == 0;
    details += " " + (is_text ? std::string(item.ToStringView()) : Format(item));
  }
  Fail(Code::kInvalidArgument, "assertion failed:{}", details);
}

}  // namespace

CAPSTAN_OP_FAMILY(Graph) {
  ops.Add("Placeholder() -> (output: dtype) [dtype: type, shape: shape = unknown]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.attr<Shape>("shape")); })
      .Kernel([](KernelContext& c) {
        Fail(Code::kInvalidArgument, "a value of {} must be fed", c.output_type(0));
      })
      .Internal();

  ops.Add("PlaceholderWithDefault(input: dtype) -> (output: dtype) [dtype: type, shape: shape]")
      .Shape([](ShapeContext& c) {
        const auto& shape = c.attr<Shape>("shape");
        Check(shape.IsCompatibleWith(c.shape(0)), "the default is {}, which does not fit shape {}",
              c.input(0), shape);
        c.SetShape(0, shape);
      })
      .Kernel([](KernelContext& c) { c.SetOutput(0, c.input(0)); })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return b.grad(0); })
      .Internal();

  ops.Add("NoOp() -> ()").Shape(ScalarOutputs).Kernel([](KernelContext&) {}).Internal();

  ops.Add("Assert(condition: bool, data: T) -> () [T: list(type) >= 1, summarize: int = 3]")
      .Shape([](ShapeContext& c) { c.KnownInt(0); })
      .Kernel(CheckAssertion)
      .Stateful();
}

}  // namespace capstan
