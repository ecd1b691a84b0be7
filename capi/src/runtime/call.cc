#include "runtime/call.h"

#include "cpu/elementwise/convert.h"
#include "runtime/adapter.h"
#include "runtime/context.h"

namespace capstan {
namespace {

Shape ValueShapeOf(const Tensor& like) {
  return like.dtype() == DType::kResource ? GradientTypeOf(like).shape : like.shape();
}

Tensor Filled(const Tensor& like, double value) {
  Tensor scalar = Scalar(value, GradientTypeOf(like).dtype);
  if (ValueShapeOf(like).IsScalar()) return scalar;
  return Call<"Fill">({ShapeOf(like, DType::kInt64), scalar});
}

bool HasShapeOf(const Tensor& x, const Tensor& like) {
  return x.size() >= 0 && x.shape() == ValueShapeOf(like);
}

}  // namespace

Tensors CallAll(const Op& op, TensorSpan inputs) {
  return ExecuteAdapted(CurrentFrame(), Context::Default(), op, inputs);
}

Tensors CallAll(const OpDef& def, TensorSpan inputs, const Attrs& attrs) {
  Ref<const Op> op = Prepare(def, attrs);
  if (!op->extra_attrs().empty()) {
    // Attrs passed on from a sibling must not end up in a saved graph.
    Attrs declared = attrs;
    std::erase_if(declared, [&](const Attr& attr) { return def.IndexOf(AttrName(attr.name)) < 0; });
    op = Prepare(def, declared);
  }
  return CallAll(*op, inputs);
}

Tensor CallFirst(const OpDef& def, TensorSpan inputs, const Attrs& attrs) {
  Tensors outputs = CallAll(def, inputs, attrs);
  return outputs.empty() ? Tensor() : std::move(outputs[0]);
}

Attrs AttrsOf(const Op& op) {
  Attrs attrs;
  for (size_t i = 0; i < op.def().attrs.size(); ++i) {
    const AttrDef& attr = op.def().attrs[i];
    if (!attr.inferred) attrs.push_back({attr.name, op.attr_at(static_cast<int>(i))});
  }
  return attrs;
}

Tensor Literal(Tensor value) {
  if (const Ref<Tracer>& trace = CurrentFrame().trace) trace->Adopt(value);
  return value;
}

Tensor Scalar(double value, DType dtype) {
  Check(kPlain.Contains(dtype), "a number cannot become a tensor of {}", dtype);
  Tensor scalar = Tensor::Allocate(dtype, Shape());
  cpu::Convert(DType::kFloat64, &value, dtype, scalar.raw(), 1);
  return Literal(std::move(scalar));
}

Tensor Int(int64_t value, DType dtype) {
  return Literal(Tensor::OfInts({value}, dtype).Reshaped(Shape()));
}

Tensor Ints(const Dims& values, DType dtype) { return Literal(Tensor::OfInts(values, dtype)); }

std::optional<Dims> KnownInts(const Tensor& tensor) {
  if (const Tensor* value = tensor.Known()) return value->ToInts();
  return std::nullopt;
}

Tensor operator+(const Tensor& x, const Tensor& y) { return Call<"AddV2">({x, y}); }
Tensor operator-(const Tensor& x, const Tensor& y) { return Call<"Sub">({x, y}); }
Tensor operator*(const Tensor& x, const Tensor& y) { return Call<"Mul">({x, y}); }
Tensor operator/(const Tensor& x, const Tensor& y) { return Call<"RealDiv">({x, y}); }
Tensor operator-(const Tensor& x) { return Call<"Neg">({x}); }

Tensor Cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : Call<"Cast">({x}, {{"DstT", dtype}});
}

Tensor Conj(const Tensor& x) { return kComplex.Contains(x.dtype()) ? Call<"Conj">({x}) : x; }

Tensor Reshape(const Tensor& x, const Dims& dims) {
  return Call<"Reshape">({x, Ints(dims, DType::kInt64)});
}

Tensor Sum(const Tensor& x, const Tensor& axes, bool keep_dims) {
  return keep_dims ? Call<"Sum">({x, axes}, {{"keep_dims", true}}) : Call<"Sum">({x, axes});
}

Tensor SumAll(const Tensor& x) {
  if (x.rank() < 0) return Sum(x, Call<"Range">({Int(0), RankOf(x), Int(1)}));
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) axes.push_back(axis);
  return Sum(x, Ints(axes));
}

Tensor Select(const Tensor& condition, const Tensor& x, const Tensor& y) {
  return Call<"SelectV2">({condition, x, y});
}

Tensor ShapeOf(const Tensor& like, DType dtype) {
  const Shape shape = ValueShapeOf(like);
  if (shape.IsFullyKnown()) return Ints(shape.dims(), dtype);
  if (like.dtype() == DType::kResource) return Call<"VariableShape">({like}, {{"out_type", dtype}});
  return Call<"Shape">({like}, {{"out_type", dtype}});
}

Tensor RankOf(const Tensor& like) {
  const int rank = ValueShapeOf(like).rank();
  return rank >= 0 ? Int(rank) : Call<"Size">({ShapeOf(like)});
}

Tensor CountOf(const Tensor& like, DType dtype) {
  const int64_t count = ValueShapeOf(like).NumElements();
  if (count >= 0) return Int(count, dtype);
  if (like.dtype() == DType::kResource) return Call<"Prod">({ShapeOf(like, dtype), Int(0)});
  return Call<"Size">({like}, {{"out_type", dtype}});
}

Tensor DimOf(const Tensor& like, int axis, DType dtype) {
  const int64_t dim = ValueShapeOf(like)[axis];
  if (dim >= 0) return Int(dim, dtype);
  return Call<"StridedSlice">({ShapeOf(like, dtype), Ints({axis}), Ints({axis + 1}), Ints({1})},
                              {{"shrink_axis_mask", 1}});
}

Tensor ZerosFor(const Tensor& like) {
  return like.dtype() == DType::kVariant ? Call<"ZerosLike">({like}) : Filled(like, 0);
}

Tensor OnesFor(const Tensor& like) { return Filled(like, 1); }

Tensor ReshapeLike(const Tensor& x, const Tensor& like) {
  return HasShapeOf(x, like) ? x : Call<"Reshape">({x, ShapeOf(like, DType::kInt64)});
}

Tensor BroadcastLike(const Tensor& x, const Tensor& like) {
  return HasShapeOf(x, like) ? x : Call<"BroadcastTo">({x, ShapeOf(like, DType::kInt64)});
}

Tensor SumLike(const Tensor& x, const Tensor& like) {
  if (HasShapeOf(x, like)) return x;
  if (like.shape().IsScalar()) return SumAll(x);
  if (like.size() < 0 || x.rank() < like.rank()) {
    const Tensor shape = ShapeOf(like);
    const Tensor axes = CallAll<"BroadcastGradientArgs">({shape, ShapeOf(x)})[0];
    return Call<"Reshape">({Sum(x, axes), shape});
  }
  const int added = x.rank() - like.rank();
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || (like.dim(axis - added) == 1 && x.dim(axis) != 1)) axes.push_back(axis);
  }
  return ReshapeLike(Sum(x, Ints(axes)), like);
}

TensorType GradientTypeOf(const Tensor& like) {
  TensorType type = like.type();
  if (type.dtype != DType::kResource) return type;
  // TensorFlow's choice for a resource that nothing is known of.
  return type.held() != nullptr ? *type.held() : TensorType{DType::kFloat32};
}

}  // namespace capstan
