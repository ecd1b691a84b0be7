#pragma once

#include <algorithm>
#include <optional>

#include "runtime/table/op.h"

// How gradient rules and the library's own logic call ops, in the current frame:
//   Call<"MatMul">({a, b}, {{"transpose_a", true}})
// Inputs are flat, with lists spread out. Each name is looked up once.

namespace capstan {

template <size_t kLength>
struct OpName {
  constexpr OpName(const char (&name)[kLength]) { std::copy_n(name, kLength, text); }
  char text[kLength];
};

template <OpName kName>
const OpDef& OpDefOf() {
  static const OpDef& def = GetOp(kName.text);
  return def;
}

Tensors CallAll(const Op& op, TensorSpan inputs);
Tensors CallAll(const OpDef& def, TensorSpan inputs, const Attrs& attrs);
Tensor CallFirst(const OpDef& def, TensorSpan inputs, const Attrs& attrs);

// Every output.
template <OpName kName>
Tensors CallAll(const Tensors& inputs, const Attrs& attrs = {}) {
  return CallAll(OpDefOf<kName>(), inputs, attrs);
}

// The first output, or an absent tensor if the op has none.
template <OpName kName>
Tensor Call(const Tensors& inputs, const Attrs& attrs = {}) {
  return CallFirst(OpDefOf<kName>(), inputs, attrs);
}

// The attrs of `op` that its inputs do not determine, to pass on to a sibling op. The sibling
// drops those that it does not declare.
Attrs AttrsOf(const Op& op);

// Constants. Use these and not Tensor::Of, which a trace would capture instead of embedding.
Tensor Literal(Tensor value);
Tensor Scalar(double value, DType dtype);
inline Tensor ScalarLike(double value, const Tensor& like) { return Scalar(value, like.dtype()); }
Tensor Int(int64_t value, DType dtype = DType::kInt32);
Tensor Ints(const Dims& values, DType dtype = DType::kInt32);

// The elements of an integer tensor, unless only running a graph can tell.
std::optional<Dims> KnownInts(const Tensor& tensor);

Tensor operator+(const Tensor& x, const Tensor& y);
Tensor operator-(const Tensor& x, const Tensor& y);
Tensor operator*(const Tensor& x, const Tensor& y);
Tensor operator/(const Tensor& x, const Tensor& y);  // RealDiv
Tensor operator-(const Tensor& x);
inline Tensor operator+(const Tensor& x, double y) { return x + ScalarLike(y, x); }
inline Tensor operator-(const Tensor& x, double y) { return x - ScalarLike(y, x); }
inline Tensor operator*(const Tensor& x, double y) { return x * ScalarLike(y, x); }
inline Tensor operator/(const Tensor& x, double y) { return x / ScalarLike(y, x); }
inline Tensor operator+(double x, const Tensor& y) { return ScalarLike(x, y) + y; }
inline Tensor operator-(double x, const Tensor& y) { return ScalarLike(x, y) - y; }
inline Tensor operator*(double x, const Tensor& y) { return ScalarLike(x, y) * y; }
inline Tensor operator/(double x, const Tensor& y) { return ScalarLike(x, y) / y; }

// These run no op when it would change nothing.
Tensor Cast(const Tensor& x, DType dtype);
Tensor Conj(const Tensor& x);

Tensor Reshape(const Tensor& x, const Dims& dims);
Tensor Sum(const Tensor& x, const Tensor& axes, bool keep_dims = false);
Tensor SumAll(const Tensor& x);
Tensor Select(const Tensor& condition, const Tensor& x, const Tensor& y);  // SelectV2

// These read only the type of `like`, so it may be one whose value was not saved. They give
// constants where the shape is known, and ops where it is not. A variable stands for its value.
Tensor ShapeOf(const Tensor& like, DType dtype = DType::kInt32);
Tensor RankOf(const Tensor& like);
Tensor CountOf(const Tensor& like, DType dtype = DType::kInt32);  // The number of elements.
Tensor DimOf(const Tensor& like, int axis, DType dtype = DType::kInt32);
Tensor ZerosFor(const Tensor& like);
Tensor OnesFor(const Tensor& like);
Tensor ReshapeLike(const Tensor& x, const Tensor& like);
Tensor BroadcastLike(const Tensor& x, const Tensor& like);
// Undoes broadcasting: sums `x` down to the shape of `like`.
Tensor SumLike(const Tensor& x, const Tensor& like);

// The type of a gradient for `like`: its own, or for a variable that of its value.
TensorType GradientTypeOf(const Tensor& like);

}  // namespace capstan
