#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {
namespace {

// Over the axes that the op's second input lists.
Operand ReducedAsAsked(std::string_view op, const Operand& x, const OpCall& c) {
  const bool keep_dims = c.attr<bool>("keep_dims");
  if (c[1].constant) return Reduced(op, x, c.Ints(1), keep_dims);
  return Emit(op, {x, Listed({c[1]})}, {{"keepdims", keep_dims}, {"noop_with_empty_axes", 1}});
}

auto Reduction(std::string_view op) {
  return [op](const OpCall& c) { return ReducedAsAsked(op, c[0], c); };
}

Operand NoneHolds(const Operand& x, const OpCall& c) {
  return Equals(ReducedAsAsked("ReduceSum", AsInt64(x), c), 0);
}

Operand PlaceOfExtreme(const OpCall& c) {
  const int64_t axis = c.Int(1);
  const Attrs attrs = {{"axis", c[0].StoredAxis(axis)}, {"keepdims", 0}};
  return WithoutAxes(c[0], {axis}, Emit(c.op.name(), {c[0].Stored()}, attrs));
}

Operand AlongLastAxis(const OpCall& c) {
  const int axis = c[0].order.empty() ? -1 : c[0].StoredAxis(-1);
  return Emit(c.op.name(), {c[0].Stored()}, {{"axis", axis}}).Transposed(c[0].order);
}

Operands Largest(const Operand& x, const Operand& count) {
  const int axis = x.order.empty() ? -1 : x.StoredAxis(-1);
  Operands results = EmitAll("TopK", {x.Stored(), Listed({count})}, 2, {{"axis", axis}});
  for (Operand& result : results) result = result.Transposed(x.order);
  return results;
}

// ONNX has no running product, so each place multiplies a masked copy of the whole axis.
Operand RunningProduct(const OpCall& c) {
  const int axis = NormalizeAxis(c.Int(1), c[0].rank());
  Operand places = CountedTo(LengthOf(c[0], axis));
  for (int after = axis + 1; after < c[0].rank(); ++after) places = Unsqueezed(places, -1);
  Operands pair = {places, Unsqueezed(places, 1)};
  if (c.attr<bool>("reverse")) std::swap(pair[0], pair[1]);
  const Operand counts = Map(c.attr<bool>("exclusive") ? "Less" : "LessOrEqual", pair);
  return Reduced("ReduceProd", Where(counts, Unsqueezed(c[0], axis), Like(1, c[0])), {axis + 1},
                 false);
}

Operands CrossEntropy(const Operand& logits, const Operand& labels) {
  const Operand logs = Emit("LogSoftmax", {logits}).WithShape(logits.shape);
  const Operand terms = Where(Equals(labels, 0), Like(0, logs), labels * logs);
  return {Map("Neg", {Reduced("ReduceSum", terms, {-1}, false)}), Map("Exp", {logs}) - labels};
}

}  // namespace

CAPSTAN_EXPORT_RULES(Reduction) {
  rules.Add("Sum", Reduction("ReduceSum"));
  rules.Add("Mean", Reduction("ReduceMean"));
  rules.Add("Max", Reduction("ReduceMax"));
  rules.Add("Min", Reduction("ReduceMin"));
  rules.Add("Prod", Reduction("ReduceProd"));
  rules.Add("All", [](const OpCall& c) { return NoneHolds(Not(c[0]), c); });
  rules.Add("Any", [](const OpCall& c) { return Not(NoneHolds(c[0], c)); });
  rules.Add("EuclideanNorm", [](const OpCall& c) {
    return Map("Sqrt", {ReducedAsAsked("ReduceSum", c[0] * c[0], c)});
  });
  rules.Add("L2Loss", [](const OpCall& c) {
    return Emit("ReduceSum", {(c[0] * c[0]).Stored()}, {{"keepdims", 0}}) * 0.5;
  });
  rules.Add("ArgMax ArgMin", PlaceOfExtreme);
  rules.Add("Softmax LogSoftmax", AlongLastAxis);
  rules.Add("Cumsum", [](const OpCall& c) {
    const Attrs attrs = {{"exclusive", c.attr<bool>("exclusive")},
                         {"reverse", c.attr<bool>("reverse")}};
    return Emit("CumSum", {c[0], AsInt64(c[1])}, attrs);
  });
  rules.Add("Cumprod", RunningProduct);
  rules.AddAll("TopKV2", [](const OpCall& c) { return Largest(c[0], c[1]); });
  rules.AddAll("TopK", [](const OpCall& c) { return Largest(c[0], Index(c.attr("k"))); });
  rules.AddAll("SoftmaxCrossEntropyWithLogits",
               [](const OpCall& c) { return CrossEntropy(c[0], c[1]); });
  rules.AddAll("SparseSoftmaxCrossEntropyWithLogits", [](const OpCall& c) {
    const Operand is_label =
        Map("Equal", {Unsqueezed(AsInt64(c[1]), 1), CountedTo(LengthOf(c[0], 1))});
    return CrossEntropy(c[0], CastTo(is_label, c[0].dtype));
  });
}

}  // namespace capstan::onnx::exporter
