#include "model/onnx/export/emit.h"

#include <algorithm>

#include "model/onnx/export/axes.h"
#include "model/onnx/export/builder.h"
#include "runtime/call.h"

namespace capstan::onnx::exporter {
namespace {

// Those that are computed in 64 bits.
constexpr DTypeSet kLongIntegers = {DType::kUInt32, DType::kInt64, DType::kUInt64};

bool IsAmong(std::string_view op, std::string_view names) {
  return fmt::format(" {} ", names).find(fmt::format(" {} ", op)) != std::string::npos;
}

// The dtypes that both the op's definition and ONNX Runtime's CPU kernel allow.
DTypeSet KernelTypesOf(std::string_view op) {
  using enum DType;
  constexpr DTypeSet kFloats = {kFloat32, kFloat64};
  constexpr DTypeSet kUsual = kFloats | kIndex;
  constexpr std::pair<DTypeSet, std::string_view> kKernels[] = {
      {{kFloat32},
       "Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh Det Elu Erf "
       "LeakyRelu LRN NonMaxSuppression Resize Selu Sinh Softplus Softsign Tan"},
      {kFloats,
       "BatchNormalization Ceil DepthToSpace SpaceToDepth Exp Floor Gemm IsInf IsNaN "
       "LayerNormalization Log LogSoftmax "
       "MaxPool Reciprocal Relu Round Sigmoid Sin Softmax Sqrt Tanh"},
      {kUsual,
       "ArgMax ArgMin Clip CumSum Einsum Neg Pow Range ReduceMax ReduceMean ReduceMin ReduceProd "
       "ReduceSum TopK"},
      {kUsual | DTypeSet{kUInt64},
       "Abs Add Div Greater GreaterOrEqual Less LessOrEqual MatMul Max Min Mod Mul Pad Sign Sub"},
      {kUsual | DTypeSet{kUInt64, kBool}, "Equal"},
      {kUsual | DTypeSet{kString}, "Where"},
      {kFloats | kInteger | DTypeSet{kBool, kString}, "Expand Size Tile"},
      {kFloats | DTypeSet{kInt64, kString}, "Unique"},
      {{kBool, kFloat32, kInt32, kInt64}, "NonZero"},
      {{kUInt64}, "BitShift"},
  };
  for (const auto& [dtypes, names] : kKernels) {
    if (IsAmong(op, names)) return dtypes;
  }
  return kReal | DTypeSet{kBool, kString};
}

// The narrowest of `allowed` that holds every value of `dtype`.
DType WideEnough(DType dtype, DTypeSet allowed) {
  using enum DType;
  if (allowed.Contains(dtype)) return dtype;
  const bool is_whole = kInteger.Contains(dtype) || dtype == kBool;
  for (const DType wider : {kInt32, kInt64, kFloat32, kFloat64}) {
    if (allowed.Contains(wider) && SizeOf(wider) > SizeOf(dtype) &&
        (is_whole || (kFloating.Contains(dtype) && kFloating.Contains(wider)))) {
      return wider;
    }
  }
  Refuse(fmt::format("of {}", dtype));
}

DType ResultTypeOf(std::string_view op, int output, DType data) {
  if (IsAmong(op, "Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual")) return DType::kBool;
  const bool counts = IsAmong(op, "ArgMax ArgMin NonMaxSuppression NonZero Shape Size") ||
                      (output > 0 && op != "Split");
  return counts ? DType::kInt64 : data;
}

// Whether the elements lie in memory as they would in the operand's own order.
bool MovesOnlyUnitAxes(const Operand& x) {
  Dims moved;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape[axis] != 1) moved.push_back(x.order[axis]);
  }
  return std::ranges::is_sorted(moved);
}

}  // namespace

Operands EmitAll(std::string_view op, Operands inputs, int num_outputs, const Attrs& attrs) {
  const size_t first = op == "Where" ? 1 : 0;
  const DType dtype = inputs[first].dtype;
  // A cast between the two keeps every bit.
  const bool borrows_sign =
      dtype == DType::kUInt64 && IsAmong(op, "CumSum ReduceProd ReduceSum Where");
  const DType wide = borrows_sign ? DType::kInt64 : WideEnough(dtype, KernelTypesOf(op));
  Node node{std::string(op)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i >= first && inputs[i].dtype == dtype) inputs[i] = CastTo(inputs[i], wide);
    node.inputs.push_back(NameOf(inputs[i]));
  }
  for (const Attr& attr : attrs) node.attributes.push_back(AttributeOf(attr));
  Operands results;
  for (const std::string& name : Builder::Current().Add(std::move(node), num_outputs)) {
    const auto output = static_cast<int>(results.size());
    results.push_back(
        CastTo({name, ResultTypeOf(op, output, wide)}, ResultTypeOf(op, output, dtype)));
  }
  return results;
}

Operand Emit(std::string_view op, Operands inputs, const Attrs& attrs) {
  return EmitAll(op, std::move(inputs), 1, attrs)[0];
}

Operand Map(std::string_view op, Operands inputs, const Attrs& attrs) {
  const Dims order = Align(inputs);
  Shape shape;
  for (const Operand& x : inputs) shape = Broadcast(shape, x.shape).value_or(Shape::Unknown());
  return Emit(op, std::move(inputs), attrs).WithShape(shape).Transposed(order);
}

Operand InOwnOrder(const Operand& x) {
  if (x.order.empty()) return x;
  if (x.constant) return Constant(Call<"Transpose">({x.constant, Ints(x.order)}));
  if (MovesOnlyUnitAxes(x)) {
    return IsListable(x.shape) ? Reshaped(x.Stored(), x.shape.dims())
                               : ReshapedTo(x.Stored(), LengthsOf(x)).WithShape(x.shape);
  }
  return Emit("Transpose", {x.Stored()}, {{"perm", x.order}}).WithShape(x.shape);
}

std::string NameOf(const Operand& x) { return Builder::Current().NameOf(InOwnOrder(x)); }

Dims Align(Operands& operands) {
  if (std::ranges::any_of(operands, [](const Operand& x) { return !x.shape.has_rank(); }))
    return {};
  const auto bulk = [](const Operand& x) {
    const int64_t size = x.shape.NumElements();
    return std::tuple(x.rank(), size < 0 ? INT64_MAX : size, !x.order.empty());
  };
  Dims order = std::ranges::max_element(operands, {}, bulk)->order;
  if (order.empty()) return order;
  for (Operand& x : operands) {
    if (x.rank() == 0) continue;
    while (x.rank() < std::ssize(order)) x = Unsqueezed(x, 0);
    x = x.Transposed(InverseOf(order));
  }
  return order;
}

Operand MatrixProduct(Operand a, Operand b) {
  // Gemm reads a matrix in either order, so a weight keeps its own.
  if (a.shape.rank() == 2 && b.shape.rank() == 2 && kFloating.Contains(a.dtype)) {
    return Emit("Gemm", {a.Stored(), b.Stored()},
                {{"transA", !a.order.empty()}, {"transB", !b.order.empty()}});
  }
  if (a.dtype != DType::kFloat64 || (a.order.empty() && b.order.empty()))
    return Emit("MatMul", {a, b});
  // ONNX Runtime would fuse a Transpose and a MatMul into an op that it lacks for float64.
  while (a.rank() < b.rank()) a = Unsqueezed(a, 0);
  while (b.rank() < a.rank()) b = Unsqueezed(b, 0);
  return Emit("Einsum", {a, b}, {{"equation", "...ij,...jk->...ik"}});
}

// ONNX Runtime's Max and Min can be wrong for 64-bit integers whose lower halves differ in sign.
Operand Larger(const Operand& x, const Operand& y) {
  return kLongIntegers.Contains(x.dtype) ? Where(Map("Less", {x, y}), y, x) : Map("Max", {x, y});
}

Operand Smaller(const Operand& x, const Operand& y) {
  return kLongIntegers.Contains(x.dtype) ? Where(Map("Less", {x, y}), x, y) : Map("Min", {x, y});
}

Operand CastTo(const Operand& x, DType dtype) {
  if (x.dtype == dtype) return x;
  for (const DType side : {x.dtype, dtype}) WideEnough(side, KernelTypesOf("Cast"));
  Operand result = {"", dtype, x.shape, x.order};
  if (x.constant) {
    result.constant = Cast(x.constant, dtype);
  } else {
    Builder& builder = Builder::Current();
    std::string source = x.name;
    // ONNX Runtime would join the two casts, and a float does not wrap around as an integer does.
    const Node* producer = builder.ProducerOf(source);
    if (x.dtype == DType::kInt64 && kInteger.Contains(dtype) && SizeOf(dtype) < sizeof(int64_t) &&
        producer != nullptr && producer->op == "Cast") {
      source = Emit("BitwiseAnd", {x.Stored(), Index(UINT32_MAX)}).name;
    }
    result.name = builder.Add({"Cast", {source}, {}, {AttributeOf({"to", dtype})}}, 1)[0];
  }
  return result;
}

}  // namespace capstan::onnx::exporter
