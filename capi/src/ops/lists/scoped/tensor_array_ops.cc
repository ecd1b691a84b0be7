#include "ops/lists/elements.h"
#include "ops/lists/scoped/scoped_resources.h"
#include "ops/lists/scoped/tensor_array.h"
#include "ops/op_family.h"

// Values pass through the array, unseen by a tape. The flow, a scalar that each write hands on,
// links the calls, and the gradients pass through a second array in the reverse order.

namespace capstan {
namespace {

TensorArray& ArrayOf(const KernelContext& c) { return ResourceOf<TensorArray>(c); }

Shape ElementShapeOf(const ShapeContext& c) {
  return c.input(0).has_data() ? Shape::Unknown() : GradientTypeOf(c.input(0)).shape;
}

void PassFlow(KernelContext& c) { c.SetOutput(c.num_outputs() - 1, Tensor::Of(0.0F)); }

void Create(KernelContext& c) {
  const TensorArray::Options options = {
      c.attr<DType>("dtype"), c.attr<std::string>("tensor_array_name"),
      c.attr<bool>("dynamic_size"), c.attr<bool>("clear_after_read"),
      c.attr<bool>("identical_element_shapes")};
  c.SetOutput(0, HandleInScope(c.frame(), New<TensorArray>(options, c.input(0).ToInt(),
                                                           c.attr<Shape>("element_shape"))));
  PassFlow(c);
}

void OpenGradient(KernelContext& c) {
  bool is_new = false;
  const Ref<TensorArray> sums = ArrayOf(c).GradientArray(c.attr<std::string>("source"), is_new);
  c.SetOutput(0,
              is_new ? HandleInScope(c.frame(), sums) : Tensor::OfHandle(DType::kResource, sums));
  PassFlow(c);
}

void Gather(KernelContext& c) {
  TensorArray& array = ArrayOf(c);
  const DType dtype = c.output_dtype(0);
  Shape shape = MergeElementShapes(array.ElementShape(dtype), c.attr<Shape>("element_shape"));
  Tensors elements;
  for (const int32_t index : c.input(1).elements<int32_t>()) {
    shape =
        MergeElementShapes(shape, elements.emplace_back(array.Read(index, dtype, shape)).shape());
  }
  Check(shape.IsFullyKnown(), "gathering no elements needs their full shape, got {}", shape);
  const Tensor& stacked = c.Allocate(0, Shape{c.input(1).size()}.Concat(shape));
  for (int64_t i = 0; i < stacked.dim(0); ++i) PutRow(stacked, i, elements[i]);
}

void ScatterShape(ShapeContext& c) {
  Check(DimsAgree(c.WithRank(1, 1)[0], c.WithRankAtLeast(2, 1)[0]),
        "there must be an index for each row: indices is {}, value is {}", c.input(1), c.input(2));
  ScalarOutputs(c);
}

void Scatter(KernelContext& c) {
  TensorArray& array = ArrayOf(c);
  array.ElementShape(c.input(2).dtype());
  for (int64_t i = 0; i < c.input(1).size(); ++i) {
    array.Write(c.input(1).data<int32_t>()[i], RowOf(c.input(2), i));
  }
  PassFlow(c);
}

void ConcatShape(ShapeContext& c) {
  const Shape row_shape =
      MergeElementShapes(ElementShapeOf(c).Slice(1), c.attr<Shape>("element_shape_except0"));
  c.SetShape(0, Shape{kUnknownDim}.Concat(row_shape));
  c.SetShape(1, {kUnknownDim});
}

void Concat(KernelContext& c) {
  TensorArray& array = ArrayOf(c);
  const DType dtype = c.output_dtype(0);
  const Shape row_shape =
      MergeElementShapes(array.ElementShape(dtype).Slice(1), c.output_shape(0).Slice(1));
  Tensors parts;
  for (int64_t i = 0, size = array.Size(); i < size; ++i) {
    parts.push_back(array.Read(i, dtype, Shape::Unknown()));
  }
  Tensors results = ConcatRows(dtype, row_shape, parts);
  c.SetOutput(0, std::move(results[0]));
  c.SetOutput(1, std::move(results[1]));
}

void Split(KernelContext& c) {
  TensorArray& array = ArrayOf(c);
  const Tensors parts = SplitRows(c.input(1), c.input(2).ToInts());
  Check(std::ssize(parts) >= array.Size(), "there are {} lengths for an array of {} elements",
        parts.size(), array.Size());
  for (int64_t i = 0; i < std::ssize(parts); ++i) array.Write(i, parts[i]);
  PassFlow(c);
}

// The handle of this sweep's gradient array, and a flow that follows `flow`.
Tensors SumsFor(const Backward& b, const Tensor& flow) {
  return CallAll<"TensorArrayGradV3">(
      {b.input(0), flow},
      {{"source", fmt::format("{}{}", TensorArray::kSweepPrefix, b.sweep_id())}});
}

Gradients ReadGradient(const Backward& b) {
  const Tensors sums = SumsFor(b, b.input(2));
  return {Gradient(), Gradient(),
          Call<"TensorArrayWriteV3">({sums[0], b.input(1), b.grad(0), sums[1]})};
}

Gradients GatherGradient(const Backward& b) {
  const Tensors sums = SumsFor(b, b.input(2));
  return {Gradient(), Gradient(),
          Call<"TensorArrayScatterV3">({sums[0], b.input(1), b.grad(0), sums[1]})};
}

Gradients ConcatGradient(const Backward& b) {
  const Tensors sums = SumsFor(b, b.input(1));
  return {Gradient(), Call<"TensorArraySplitV3">({sums[0], b.grad(0), b.output(1), sums[1]})};
}

Gradients WriteGradient(const Backward& b) {
  const auto for_value = [&] {
    return Call<"TensorArrayReadV3">({SumsFor(b, b.grad(0))[0], b.input(1), b.grad(0)},
                                     {{"dtype", b.input_like(2).dtype()}});
  };
  return {Gradient(), Gradient(), b.For(2, for_value), b.grad(0)};
}

Gradients ScatterGradient(const Backward& b) {
  const Tensor& rows = b.input_like(2);
  const auto for_value = [&] {
    return Call<"TensorArrayGatherV3">(
        {SumsFor(b, b.grad(0))[0], b.input(1), b.grad(0)},
        {{"dtype", rows.dtype()}, {"element_shape", rows.shape().Slice(1)}});
  };
  return {Gradient(), Gradient(), b.For(2, for_value), b.grad(0)};
}

Gradients SplitGradient(const Backward& b) {
  const Tensor& rows = b.input_like(1);
  const auto for_value = [&] {
    const Tensor all = Call<"TensorArrayConcatV3">(
        {SumsFor(b, b.grad(0))[0], b.grad(0)},
        {{"dtype", rows.dtype()}, {"element_shape_except0", rows.shape().Slice(1)}});
    // An array that can grow may have gained elements since.
    return Call<"Slice">({all, Call<"ZerosLike">({ShapeOf(rows)}), ShapeOf(rows)});
  };
  return {Gradient(), b.For(1, for_value), Gradient(), b.grad(0)};
}

}  // namespace

CAPSTAN_OP_FAMILY(TensorArrays) {
  ops.Add(
         "TensorArrayV3(size: int32) -> (handle: resource, flow: float32) [dtype: type,"
         " element_shape: shape = unknown, dynamic_size: bool = false,"
         " clear_after_read: bool = true, identical_element_shapes: bool = false,"
         " tensor_array_name: string = '']")
      .Shape([](ShapeContext& c) {
        c.SetType(0, HandleType(DType::kResource,
                                {c.attr<DType>("dtype"), c.attr<Shape>("element_shape")}));
        c.SetShape(1, c.WithRank(0, 0));
      })
      .Kernel(Create)
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "TensorArrayGradV3(handle: resource, flow_in: float32)"
         " -> (grad_handle: resource, flow_out: float32) [source: string]")
      .Shape([](ShapeContext& c) {
        SameAsInput(c);
        c.SetShape(1, Shape());
      })
      .Kernel(OpenGradient)
      .Stateful()
      .NotDifferentiable();

  ops.Add(
         "TensorArrayWriteV3(handle: resource, index: int32, value: T, flow_in: float32)"
         " -> (flow_out: float32) [T: type]")
      .Shape([](ShapeContext& c) { c.SetShape(0, c.WithRank(1, 0)); })
      .Kernel([](KernelContext& c) {
        ArrayOf(c).Write(c.input(1).ToInt(), c.input(2));
        PassFlow(c);
      })
      .Stateful()
      .Gradient(Saves::Shapes(), WriteGradient);

  ops.Add(
         "TensorArrayReadV3(handle: resource, index: int32, flow_in: float32) -> (value: dtype)"
         " [dtype: type]")
      .Shape([](ShapeContext& c) {
        c.WithRank(1, 0);
        c.SetShape(0, ElementShapeOf(c));
      })
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, ArrayOf(c).Read(c.input(1).ToInt(), c.output_dtype(0), Shape::Unknown()));
      })
      .Stateful()
      .Gradient(Saves::Input(2), ReadGradient);

  ops.Add(
         "TensorArrayGatherV3(handle: resource, indices: int32, flow_in: float32) -> (value: dtype)"
         " [dtype: type, element_shape: shape = unknown]")
      .Shape([](ShapeContext& c) {
        c.SetShape(0, c.WithRank(1, 1).Concat(
                          MergeElementShapes(ElementShapeOf(c), c.attr<Shape>("element_shape"))));
      })
      .Kernel(Gather)
      .Stateful()
      .Gradient(Saves::Input(2), GatherGradient);

  ops.Add(
         "TensorArrayScatterV3(handle: resource, indices: int32, value: T, flow_in: float32)"
         " -> (flow_out: float32) [T: type]")
      .Shape(ScatterShape)
      .Kernel(Scatter)
      .Stateful()
      .Gradient(Saves::Shapes(), ScatterGradient);

  ops.Add(
         "TensorArrayConcatV3(handle: resource, flow_in: float32) -> (value: dtype, lengths: int64)"
         " [dtype: type, element_shape_except0: shape = unknown]")
      .Shape(ConcatShape)
      .Kernel(Concat)
      .Stateful()
      .Gradient(Saves::Input(1), ConcatGradient);

  ops.Add(
         "TensorArraySplitV3(handle: resource, value: T, lengths: int64, flow_in: float32)"
         " -> (flow_out: float32) [T: type]")
      .Shape([](ShapeContext& c) {
        c.WithRankAtLeast(1, 1);
        c.WithRank(2, 1);
        ScalarOutputs(c);
      })
      .Kernel(Split)
      .Stateful()
      .Gradient(Saves::Shapes(), SplitGradient);

  ops.Add("TensorArraySizeV3(handle: resource, flow_in: float32) -> (size: int32)")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) {
        c.SetOutput(0, Tensor::Of(static_cast<int32_t>(ArrayOf(c).Size())));
      })
      .Stateful()
      .NotDifferentiable();

  ops.Add("TensorArrayCloseV3(handle: resource) -> ()")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) { ArrayOf(c).EndScope(); })
      .Stateful();
}

}  // namespace capstan
