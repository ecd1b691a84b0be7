#include "cpu/elementwise/elementwise.h"
#include "ops/lookup/table.h"
#include "ops/op_family.h"
#include "ops/state/handles.h"
#include "ops/state/named_resource.h"
#include "runtime/context.h"
#include "runtime/resource_scope.h"

namespace capstan {
namespace {

// A variable that a context keeps under `key`.
struct SharedVariable final : Variable {
  SharedVariable(DType dtype, const Shape& shape, const std::string& name, std::string context_key)
      : Variable(dtype, shape, name), key(std::move(context_key)) {}
  const std::string key;
};

void VarHandle(KernelContext& c) {
  const DType dtype = c.attr<DType>("dtype");
  const auto& shape = c.attr<Shape>("shape");
  const auto& name = c.attr<std::string>("shared_name");
  if (name.empty() || name == kAnonymousName) {
    c.SetOutput(0, New<Variable>(dtype, shape, c.attr<std::string>("debug_name"))->NewHandle());
    return;
  }
  const std::string key = "variable/" + c.attr<std::string>("container") + "/" + name;
  NamedObjects& resources = c.context().resources;
  Ref<Object> found = resources.Find(key);
  // A name that was never given a value is free to take another dtype.
  if (const auto* earlier = dynamic_cast<Variable*>(found.get());
      earlier != nullptr && earlier->dtype() != dtype && !earlier->IsInitialized()) {
    resources.Remove(key);
    found = nullptr;
  }
  if (!found) found = resources.Insert(key, New<SharedVariable>(dtype, shape, name, key));
  auto* variable = dynamic_cast<Variable*>(found.get());
  Check(variable != nullptr, "the resource named '{}' is not a variable", name);
  c.SetOutput(0, variable->NewHandle());
}

void Unshare(Context& context, const std::string& key, const Object* resource) {
  if (context.resources.Find(key).get() == resource) context.resources.Remove(key);
}

void Destroy(KernelContext& c) {
  if (const auto* table = c.input(0).As<Table>()) {
    return Unshare(c.context(), table->shared_key(), table);
  }
  if (auto* resource = c.input(0).As<NamedResource>()) {
    Unshare(c.context(), resource->key(), resource);
    return resource->Destroy();
  }
  if (auto* resource = c.input(0).As<ScopedResource>()) {
    resource->EndScope();
    return;
  }
  Variable& variable = Variable::Of(c.input(0));
  if (const auto* shared = dynamic_cast<SharedVariable*>(&variable)) {
    Unshare(c.context(), shared->key, shared);
  }
  if (!variable.Reset() && !c.attr<bool>("ignore_lookup_error")) {
    Fail(Code::kNotFound, "variable '{}' has no value to destroy", variable.name());
  }
}

void RequireFit(const Shape& held, const Tensor& value) {
  Check(held.IsCompatibleWith(value.shape()), "the variable has shape {}, but value is {}", held,
        value);
}

void AssignmentShape(ShapeContext& c) {
  RequireFit(HeldShape(c, 0, c.input(1).dtype()), c.input(1));
}

void Assign(KernelContext& c) {
  Variable& variable = Variable::Of(c.input(0));
  if (c.attr<bool>("validate_shape") && variable.IsInitialized()) {
    RequireFit(variable.Read().shape(), c.input(1));
  }
  variable.Assign(c.input(1));
}

// Replaces the value by what the elementwise op `op` gives for it and input 1.
KernelFn UpdateBy(std::string_view op) {
  return [loops = cpu::FindLoops(op)](KernelContext& c) {
    const Tensor& term = c.input(1);
    VariableUpdate update(c.inputs().first(1));
    RequireHeldDType(update.Peek(0), term.dtype());
    RequireFit(update.Peek(0).shape(), term);
    const Tensor operands[] = {update.Writable(0), term};
    cpu::RunLoop((*loops)[term.dtype()], operands, operands[0]);
  };
}

void CountUpTo(KernelContext& c) {
  VariableUpdate update(c.inputs().first(1));
  const DType dtype = c.output_dtype(0);
  RequireHeldDType(update.Peek(0), dtype);
  Check(update.Peek(0).rank() == 0, "the variable must be a scalar, got {}", update.Peek(0));
  const int64_t count = update.Peek(0).ToInt();
  const int64_t limit = c.attr<int64_t>("limit");
  if (count >= limit) Fail(Code::kOutOfRange, "the count has reached its limit of {}", limit);
  const Tensor next = Tensor::OfInts({count + 1}, dtype);
  c.SetOutput(0, update.Peek(0).Clone());
  CopyElements(dtype, next.raw(), update.Writable(0).raw(), 1);
}

void VariableShapeShape(ShapeContext& c) {
  const int rank = GradientTypeOf(c.input(0)).shape.rank();
  c.SetShape(0, {rank});
}

}  // namespace

CAPSTAN_OP_FAMILY(Variables) {
  ops.Add(
         "VarHandleOp() -> (resource: resource) [container: string = '', shared_name: string = '',"
         " debug_name: string = '', dtype: type, shape: shape, allowed_devices: list(string) = []]")
      .Shape([](ShapeContext& c) {
        c.SetType(0,
                  HandleType(DType::kResource, {c.attr<DType>("dtype"), c.attr<Shape>("shape")}));
      })
      .Kernel(VarHandle)
      .Stateful()
      .NotDifferentiable();

  ops.Add("ReadVariableOp(resource: resource) -> (value: dtype) [dtype: type]")
      .Shape([](ShapeContext& c) { c.SetShape(0, HeldShape(c, 0, c.output_dtype(0))); })
      .Kernel([](KernelContext& c) { c.SetOutput(0, ReadHeld(c, 0, c.output_dtype(0))); })
      .Stateful()
      .AcceptsSparseGradient()
      .Gradient(Saves::Shapes(), [](const Backward& b) { return b.raw_grad(0); });

  ops.Add(
         "AssignVariableOp(resource: resource, value: dtype) -> ()"
         " [dtype: type, validate_shape: bool = false]")
      .Shape(AssignmentShape)
      .Kernel(Assign)
      .Stateful();

  ops.Add("AssignAddVariableOp(resource: resource, value: dtype) -> () [dtype: numeric]")
      .Shape(AssignmentShape)
      .Kernel(UpdateBy("AddV2"))
      .Stateful();

  ops.Add("AssignSubVariableOp(resource: resource, value: dtype) -> () [dtype: numeric]")
      .Shape(AssignmentShape)
      .Kernel(UpdateBy("Sub"))
      .Stateful();

  ops.Add("ResourceCountUpTo(resource: resource) -> (output: T) [limit: int, T: index]")
      .Shape(ScalarOutputs)
      .Kernel(CountUpTo)
      .Stateful();

  ops.Add("VarIsInitializedOp(resource: resource) -> (is_initialized: bool)")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::Of(Variable::Of(c.input(0)).IsInitialized()));
      })
      .Stateful()
      .NotDifferentiable();

  ops.Add("DestroyResourceOp(resource: resource) -> () [ignore_lookup_error: bool = true]")
      .Shape(ScalarOutputs)
      .Kernel(Destroy)
      .Stateful();

  ops.Add("VariableShape(input: resource) -> (output: out_type) [out_type: index = int32]")
      .Shape(VariableShapeShape)
      .Kernel([](KernelContext& c) {
        const Tensor value = Variable::Of(c.input(0)).Read();
        c.SetOutput(0, Tensor::OfInts(value.shape().dims(), c.output_dtype(0)));
      })
      .Stateful()
      .NotDifferentiable();

  // Reads never copy here, so there is only the handle to check.
  ops.Add("DisableCopyOnRead(resource: resource) -> ()")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { Variable::Of(c.input(0)); })
      .Stateful()
      .Internal();
}

}  // namespace capstan
