#include "model/onnx/export/rule.h"
#include "runtime/call.h"

namespace capstan::onnx::exporter {
namespace {

// Combines `updates` with the slices of x at `rows`, which count along its first `depth` axes.
// ONNX Runtime's ScatterND lets threads race where an index repeats, and ScatterElements does not.
Operand ScatteredRows(const Operand& x, int depth, const Operand& rows, const Operand& updates,
                      const char* how) {
  const DType wide =
      SizeOf(x.dtype) == 2 && kFloating.Contains(x.dtype) ? DType::kFloat32 : x.dtype;
  const Operand table =
      Emit("Flatten", {CastTo(x, wide)}, {{"axis", depth}}).WithShape(Shape::OfRank(2));
  const Operand lengths = Listed({Emit("Size", {rows}).WithShape({}), LengthOf(table, 1)});
  const Operand places = Filled(lengths, Unsqueezed(ReshapedTo(rows, Index(-1)), 1));
  const Operand combined =
      Emit("ScatterElements", {table, places, ReshapedTo(CastTo(updates, wide), lengths)},
           {{"reduction", how}});
  return ReshapedTo(combined, LengthsOf(x));
}

Operand Scattered(const Operand& x, const Operand& indices, const Operand& updates,
                  const char* how) {
  const Operand listed = AsInt64(indices.rank() == 1 ? Unsqueezed(indices, 1) : indices);
  const int64_t depth = listed.dim(-1);
  if (depth < 1 || depth > kMaxRank) Refuse("with indices of an unknown or no depth");
  Operand rows = Taken(listed, -1, Index(0));
  for (int axis = 1; axis < depth; ++axis)
    rows = rows * LengthOf(x, axis) + Taken(listed, -1, Index(axis));
  return ScatteredRows(x, static_cast<int>(depth), rows, updates, how);
}

auto Scatter(const char* how) {
  return [how](const OpCall& c) { return Scattered(c[0], c[1], c[2], how); };
}

// A negative id drops its row, which goes to a spare segment.
Operand CombineSegments(const OpCall& c, const char* how, const Operand& neutral) {
  const Operand ids = AsInt64(c[1]);
  const Operand count = AsInt64(c[2]);
  const Operand start = Filled(Listed({count + 1, LengthsOf(c[0], ids.rank())}), neutral);
  const Operand all = ScatteredRows(start, 1, Where(IsBelow(ids, 0), count, ids), c[0], how);
  return Sliced(all, {0}, Index(0), Index(-1));
}

// What the stock op gives for an empty segment.
Operand NeutralOf(const OpCall& c) {
  const Tensor none = Tensor::Allocate(c[0].dtype, {0});
  return Constant(CallAll(c.op.def(), Tensors{none, Ints({}), Int(1)}, {})[0].Reshaped({}));
}

Operand MultiplySparse(const OpCall& c) {
  const int64_t outer = c.attr<bool>("adjoint_a") ? 1 : 0;
  const Operand dense = c.attr<bool>("adjoint_b") ? c[3].Transposed({1, 0}) : c[3];
  const Operand terms =
      Emit("Gather", {dense, Taken(c[0], 1, Index(1 - outer))}) * Unsqueezed(c[1], 1);
  const Operand zeros =
      Filled(Listed({ElementOf(c[2], outer), LengthOf(dense, 1)}), Like(0, dense));
  return ScatteredRows(zeros, 1, AsInt64(Taken(c[0], 1, Index(outer))), terms, "add");
}

}  // namespace

CAPSTAN_EXPORT_RULES(Scatter) {
  rules.Add("TensorScatterUpdate", Scatter("none"));
  rules.Add("TensorScatterAdd", Scatter("add"));
  rules.Add("TensorScatterMax", Scatter("max"));
  rules.Add("TensorScatterMin", Scatter("min"));
  rules.Add("TensorScatterSub",
            [](const OpCall& c) { return Scattered(c[0], c[1], Like(0, c[2]) - c[2], "add"); });
  rules.Add("ScatterNd", [](const OpCall& c) {
    return Scattered(Filled(c[2], Like(0, c[1])), c[0], c[1], "add");
  });
  for (const auto& [op, how] : {std::pair{"UnsortedSegmentSum", "add"},
                                {"UnsortedSegmentProd", "mul"},
                                {"UnsortedSegmentMax", "max"},
                                {"UnsortedSegmentMin", "min"}}) {
    rules.Add(op, [how = how](const OpCall& c) { return CombineSegments(c, how, NeutralOf(c)); });
  }
  rules.Add("InvertPermutation", [](const OpCall& c) {
    return Emit("ScatterElements", {AsInt64(c[0]), c[0], CountedTo(LengthOf(c[0], 0))});
  });
  rules.Add("SparseTensorDenseMatMul", MultiplySparse);
  rules.Add("SparseToDense", [](const OpCall& c) {
    const Operand values = Filled(c[0].rank() > 0 ? LengthOf(c[0], 0) : Index(1), c[2]);
    return Scattered(Filled(c[1], c[3]), c[0].rank() > 0 ? c[0] : Unsqueezed(c[0], 0), values,
                     "none");
  });
}

}  // namespace capstan::onnx::exporter
