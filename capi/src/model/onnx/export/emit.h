#pragma once

#include "model/onnx/export/operand.h"
#include "runtime/table/attr.h"

// How rules add ONNX nodes to the current builder's graph:
//   Emit("Gather", {x, indices}, {{"axis", 1}})

namespace capstan::onnx::exporter {

// Each input is brought into its own order first. Where ONNX Runtime lacks a kernel for the dtype,
// the node computes in a wider one. The results' shapes are unknown.
Operands EmitAll(std::string_view op, Operands inputs, int num_outputs, const Attrs& attrs = {});
Operand Emit(std::string_view op, Operands inputs, const Attrs& attrs = {});
// For an op on single elements, whose inputs broadcast. It keeps the largest one's stored order.
Operand Map(std::string_view op, Operands inputs, const Attrs& attrs = {});

// The same value, stored in its own order.
Operand InOwnOrder(const Operand& x);
// The name of that.
std::string NameOf(const Operand& x);
// The order in which these broadcasting operands are best stored, and each of them as stored so.
Dims Align(Operands& operands);

// Of the last two axes. The others broadcast.
Operand MatrixProduct(Operand a, Operand b);

Operand CastTo(const Operand& x, DType dtype);
inline Operand AsInt64(const Operand& x) { return CastTo(x, DType::kInt64); }
inline Operand Where(const Operand& condition, const Operand& x, const Operand& y) {
  return Map("Where", {condition, x, y});
}
inline Operand Like(double value, const Operand& x) { return Number(value, x.dtype); }

inline Operand operator+(const Operand& x, const Operand& y) { return Map("Add", {x, y}); }
inline Operand operator-(const Operand& x, const Operand& y) { return Map("Sub", {x, y}); }
inline Operand operator*(const Operand& x, const Operand& y) { return Map("Mul", {x, y}); }
inline Operand operator/(const Operand& x, const Operand& y) { return Map("Div", {x, y}); }
inline Operand operator+(const Operand& x, double y) { return x + Like(y, x); }
inline Operand operator-(const Operand& x, double y) { return x - Like(y, x); }
inline Operand operator*(const Operand& x, double y) { return x * Like(y, x); }
inline Operand Not(const Operand& x) { return Map("Not", {x}); }
inline Operand Equals(const Operand& x, double y) { return Map("Equal", {x, Like(y, x)}); }
inline Operand IsBelow(const Operand& x, double y) { return Map("Less", {x, Like(y, x)}); }
Operand Larger(const Operand& x, const Operand& y);
Operand Smaller(const Operand& x, const Operand& y);
inline Operand AtLeast(const Operand& x, double y) { return Larger(x, Like(y, x)); }

}  // namespace capstan::onnx::exporter
