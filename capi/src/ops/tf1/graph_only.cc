// TensorFlow 1's reference variables and dataflow control.

#include "ops/tf1/graph_only.h"

#include "graph/dataflow/flow.h"
#include "ops/array/indexing/strided_slice.h"

namespace capstan {

OpBuilder AddGraphOnly(OpTable& ops, std::string_view signature, ShapeRule rule) {
  return ops.Add(signature)
      .Shape(std::move(rule))
      .Kernel([](KernelContext&) {
        Fail(Code::kFailedPrecondition, "this TensorFlow 1 op runs only in a session's graph");
      })
      .Internal();
}

namespace {

void AssignShape(ShapeContext& c) {
  c.SetShape(0, c.attr<bool>("validate_shape") ? c.SameShape(0, 1) : c.shape(1));
}

void SwitchShape(ShapeContext& c) {
  c.WithRank(1, 0);
  c.SetLike(0, c.input(0));
  c.SetLike(1, c.input(0));
}

void MergeShape(ShapeContext& c) {
  TensorType type = c.input(0).type();
  for (const Tensor& input : c.inputs()) type = Join(type, input.type());
  // A loop's later trips may bring any shape.
  if (BackEdgesOf(c.op()) != nullptr) type.shape = Shape::Unknown();
  c.SetType(0, type);
  c.SetShape(1, Shape());
}

}  // namespace

CAPSTAN_OP_FAMILY(References) {
  for (const char* name : {"Variable", "VariableV2"}) {
    AddGraphOnly(ops,
                 fmt::format("{}() -> (ref: ref dtype) [shape: shape, dtype: type,"
                             " container: string = '', shared_name: string = '']",
                             name),
                 [](ShapeContext& c) {
                   // The first version could not tell a scalar from an unknown shape.
                   const auto& shape = c.attr<Shape>("shape");
                   if (!shape.IsScalar() || c.op().name() == "VariableV2") c.SetShape(0, shape);
                 })
        .Stateful();
  }
  AddGraphOnly(ops, "IsVariableInitialized(ref: ref dtype) -> (is_initialized: bool) [dtype: type]",
               ScalarOutputs);
  AddGraphOnly(ops,
               "Assign(ref: ref T, value: T) -> (output_ref: ref T)"
               " [T: type, validate_shape: bool = true, use_locking: bool = true]",
               AssignShape)
      .NotDifferentiable();
  for (const char* name : {"AssignAdd", "AssignSub"}) {
    AddGraphOnly(ops,
                 fmt::format("{}(ref: ref T, value: T) -> (output_ref: ref T)"
                             " [T: numeric, use_locking: bool = false]",
                             name),
                 [](ShapeContext& c) { c.SetShape(0, c.SameShape(0, 1)); })
        .NotDifferentiable();
  }
  for (const std::string_view name : {"Update", "Add", "Sub", "Mul", "Div", "Min", "Max"}) {
    AddGraphOnly(ops,
                 fmt::format("Scatter{}(ref: ref T, indices: Tindices, updates: T) -> (output_ref:"
                             " ref T) [T: {}, Tindices: index, use_locking: bool = {}]",
                             name, name == "Update" ? "type" : "numeric", name == "Update"),
                 SameAsInput)
        .NotDifferentiable();
    if (name == "Mul" || name == "Div") continue;
    AddGraphOnly(ops,
                 fmt::format("ScatterNd{}(ref: ref T, indices: Tindices, updates: T) ->"
                             " (output_ref: ref T) [T: type, Tindices: index,"
                             " use_locking: bool = {}, bad_indices_policy: string = '']",
                             name, name == "Update"),
                 SameAsInput)
        .NotDifferentiable();
  }
  AddGraphOnly(ops,
               "StridedSliceAssign(ref: ref T, begin: Index, end: Index, strides: Index, value: T)"
               " -> (output_ref: ref T) [T: type, Index: index, " CAPSTAN_SLICE_MASKS "]",
               SameAsInput)
      .NotDifferentiable();
  AddGraphOnly(ops, "CountUpTo(ref: ref T) -> (output: T) [limit: int, T: index]", ScalarOutputs);
  ops.Add("DeepCopy(x: T) -> (y: T) [T: type]")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) { c.SetOutput(0, c.input(0).Clone()); })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return b.grad(0); })
      .Internal();
  ops.Add("RefIdentity(input: ref T) -> (output: ref T) [T: type]")
      .Shape(SameAsInput)
      .Kernel([](KernelContext& c) { c.SetOutput(0, c.input(0)); })
      .Gradient(Saves::Shapes(), [](const Backward& b) { return b.grad(0); })
      .Internal();
}

CAPSTAN_OP_FAMILY(Dataflow) {
  for (const bool is_ref : {false, true}) {
    const auto add = [&](fmt::string_view signature, ShapeRule rule) {
      const std::string spelled = fmt::format(fmt::runtime(signature), is_ref ? "ref " : "");
      AddGraphOnly(ops, (is_ref ? "Ref" : "") + spelled, std::move(rule)).LacksGradient();
    };
    add("Switch(data: {0}T, pred: bool) -> (output_false: {0}T, output_true: {0}T) [T: type]",
        SwitchShape);
    add("Merge(inputs: {0}N*T) -> (output: {0}T, value_index: int32) [T: type, N: int >= 1]",
        MergeShape);
    add("Enter(data: {0}T) -> (output: {0}T) [T: type, frame_name: string,"
        " is_constant: bool = false, parallel_iterations: int = 10]",
        SameAsInput);
    add("Exit(data: {0}T) -> (output: {0}T) [T: type]", SameAsInput);
    add("NextIteration(data: {0}T) -> (output: {0}T) [T: type]", SameAsInput);
  }
  AddGraphOnly(ops, "LoopCond(input: bool) -> (output: bool)",
               [](ShapeContext& c) { c.SetShape(0, c.WithRank(0, 0)); });
}

}  // namespace capstan
