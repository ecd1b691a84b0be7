// Ops that only make sense as parts of a graph.

#include <atomic>
#include <chrono>

#include "graph/control_flow.h"
#include "graph/draw_site.h"
#include "ops/composite.h"
#include "runtime/context.h"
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

struct PrintCount final : Object {
  std::atomic<int64_t> times = 0;
};

void PrintInPassing(KernelContext& c) {
  c.SetOutput(0, c.input(0));
  std::string text = c.attr<std::string>("message");
  if (const int64_t limit = c.attr<int64_t>("first_n"); limit >= 0) {
    const std::string key =
        fmt::format("printed {} {} {}", RunningSiteOf(c.op()).path, limit, text);
    const Ref<Object> count = c.context().caches.Insert(key, New<PrintCount>());
    if (static_cast<PrintCount*>(count.get())->times++ >= limit) return;
  }
  const FrameScope unrecorded(EmptyFrame());
  for (const Tensor& item : c.inputs().subspan(1)) {
    const Tensor shown = item.rank() == 0 ? item.Reshaped({1}) : item;
    text +=
        Call<"StringFormat">({shown}, {{"summarize", c.attr<int64_t>("summarize")}}).ToStringView();
  }
  Call<"PrintV2">({Tensor::OfString(text)});
}

void PlaceOfCpu(KernelContext& c) {
  const auto& names = c.attr<std::vector<std::string>>("device_names");
  c.SetOutput(0, Tensor::Of(static_cast<int32_t>(std::ranges::find(names, "CPU") - names.begin())));
}

// What a branch returns in place of a value that only the other branch has.
void StandInValue(KernelContext& c) {
  Dims dims = c.attr<Shape>("shape").dims();
  for (int64_t& dim : dims) dim = std::max<int64_t>(dim, 0);
  c.SetOutput(0, Tensor::Zeros(c.output_dtype(0), dims));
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

  ops.Add(
         "Print(input: T, data: U) -> (output: T) [T: type, U: list(type) >= 0,"
         " message: string = '', first_n: int = -1, summarize: int = 3]")
      .Shape(SameAsInput)
      .Kernel(PrintInPassing)
      .Stateful()
      .Gradient(Saves::Shapes(), [](const Backward& b) { return b.grad(0); })
      .Internal();

  AddComposite(
      ops, "CheckNumericsV2(tensor: T) -> (output: T) [T: floating, message: string]",
      [](const Op& op, TensorSpan x) { return CallAll<"CheckNumerics">({x[0]}, AttrsOf(op)); })
      .Stateful()
      .Internal();

  ops.Add("Timestamp() -> (ts: float64)")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) {
        const auto elapsed = std::chrono::system_clock::now().time_since_epoch();
        c.SetOutput(0, Tensor::Of(std::chrono::duration<double>(elapsed).count()));
      })
      .Stateful()
      .NotDifferentiable();

  ops.Add("ToBool(input: T) -> (output: bool) [T: type]")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { c.SetOutput(0, Tensor::Of(IsTrue(c.input(0)))); })
      .Internal();

  ops.Add("DeviceIndex() -> (index: int32) [device_names: list(string)]")
      .Shape(ScalarOutputs)
      .Kernel(PlaceOfCpu)
      .Stateful()
      .Internal();

  ops.Add("FakeParam() -> (output: dtype) [dtype: type, shape: shape]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.attr<Shape>("shape")); })
      .Kernel(StandInValue)
      .NotDifferentiable()
      .Internal();
}

}  // namespace capstan
