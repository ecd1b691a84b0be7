#include <mutex>

#include "ops/lists/scoped/scoped_resources.h"
#include "ops/op_family.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

class Stack final : public ScopedResource {
 public:
  static constexpr std::string_view kKind = "Stack";

  // A negative `capacity` sets no limit.
  Stack(DType dtype, int64_t capacity, std::string name)
      : dtype_(dtype), capacity_(capacity), name_(std::move(name)) {}

  void Push(const Tensor& element) {
    const std::lock_guard lock(mutex_);
    RequireUsable(element.dtype());
    Check(capacity_ < 0 || std::ssize(elements_) < capacity_,
          "the stack is full: it holds at most {} elements", capacity_);
    elements_.push_back(element);
  }

  Tensor Pop(DType dtype) {
    const std::lock_guard lock(mutex_);
    RequireUsable(dtype);
    Check(!elements_.empty(), "the stack is empty");
    Tensor last = std::move(elements_.back());
    elements_.pop_back();
    return last;
  }

  void EndScope() noexcept override {
    std::vector<Tensor> freed;  // After the lock, since freeing may call the host.
    const std::lock_guard lock(mutex_);
    ended_ = true;
    freed.swap(elements_);
  }

  Ref<const HandleData> Describe() const override { return nullptr; }

 private:
  void RequireUsable(DType dtype) const {
    if (ended_) FailEnded(kKind, name_);
    Check(dtype == dtype_, "the stack holds {}, not {}", dtype_, dtype);
  }

  const DType dtype_;
  const int64_t capacity_;
  const std::string name_;
  std::mutex mutex_;
  bool ended_ = false;
  std::vector<Tensor> elements_;
};

// A tape sees a pop as the identity of what was pushed, so eager gradients pass through a stack.
void Pop(KernelContext& c) {
  const Tensor element = ResourceOf<Stack>(c).Pop(c.output_dtype(0));
  c.SetOutput(0,
              Execute(c.frame(), c.context(), *Prepare(OpDefOf<"Identity">()), {&element, 1})[0]);
}

}  // namespace

CAPSTAN_OP_FAMILY(Stacks) {
  ops.Add(
         "StackV2(max_size: int32) -> (handle: resource) [elem_type: type, stack_name: string = "
         "'']")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.WithRank(0, 0)); })
      .Kernel([](KernelContext& c) {
        c.SetOutput(
            0, HandleInScope(c.frame(), New<Stack>(c.attr<DType>("elem_type"), c.input(0).ToInt(),
                                                   c.attr<std::string>("stack_name"))));
      })
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "StackPushV2(handle: resource, elem: T) -> (output: T)"
         " [T: type, swap_memory: bool = false]")
      .Shape([](ShapeContext& c) { c.SetLike(0, c.input(1)); })
      .Kernel([](KernelContext& c) {
        ResourceOf<Stack>(c).Push(c.input(1));
        c.SetOutput(0, c.input(1));
      })
      .Stateful()
      .Gradient(Saves::Shapes(),
                [](const Backward& b) { return Gradients{Gradient(), b.grad(0)}; });

  ops.Add("StackPopV2(handle: resource) -> (elem: elem_type) [elem_type: type]")
      .Shape(UnknownOutputs)
      .Kernel(Pop)
      .Stateful()
      .RecordsItself()
      .LacksGradient();

  ops.Add("StackCloseV2(handle: resource) -> ()")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { ResourceOf<Stack>(c).EndScope(); })
      .Stateful();
}

}  // namespace capstan
