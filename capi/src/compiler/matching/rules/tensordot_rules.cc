#include <numeric>

#include "compiler/matching/rules/idioms.h"
#include "compiler/matching/rules/rules.h"

namespace capstan::matching {
namespace {

Dims AxesBetween(int64_t begin, int64_t end) {
  Dims axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

// As TensorFlow spells it for the last axis of x, if some size is unknown.
Rule TensordotWithMatrix() {
  const Pattern x = AnyOf(DType::kFloat32), matrix = Any();
  const Pattern order = AnyInts(), kept = AnyInts(), summed = AnyInts(), columns = AnyInts();
  const Pattern shape = Is("Shape", {x});
  const auto sizes = [&](const Pattern& axes) {
    return Is("GatherV2", {shape, axes, IntsAre({0})}).With("batch_dims", 0);
  };
  const auto count = [](const Pattern& dims) {
    return Is("Prod", {dims, IntsAre({0})}).With("keep_dims", false);
  };
  const Pattern kept_sizes = sizes(kept);
  const Pattern rows = Is("Reshape", {Is("Transpose", {x, order}),
                                      Is("Pack", {count(kept_sizes), count(sizes(summed))})});
  const Pattern product =
      Is("MatMul", {rows.Shared(), matrix}).With("transpose_a", false).With("transpose_b", false);
  return {Is("Reshape", {product, Is("ConcatV2", {kept_sizes, columns, IntsAre({0})}).Shared()}),
          [=](const Match& m) {
            const auto is = [&](const Pattern& ints, const Dims& wanted) {
              return m.constant(ints).rank() == 1 && m.constant(ints).ToInts() == wanted;
            };
            const int64_t rank = m.constant(order).size();
            return rank >= 2 && is(order, AxesBetween(0, rank)) &&
                   is(kept, AxesBetween(0, rank - 1)) && is(summed, {rank - 1}) &&
                   m.constant(columns).shape() == Shape{1} && m.constant(columns).ToInt() > 0;
          },
          [=](Rewrite& r) {
            // The product would take ranks that the chain refuses.
            const auto checked = [&](const Pattern& operand, const Shape& wanted) {
              return r.Emit("EnsureShape", {r[operand]}, {{"shape", wanted}});
            };
            return r.Emit("BatchMatMulV2",
                          {checked(x, Shape::OfRank(r.constant(order).size())),
                           checked(matrix, {kUnknownDim, r.constant(columns).ToInt()})});
          }};
}

}  // namespace

std::vector<Rule> TensordotRules() { return {TensordotWithMatrix()}; }

}  // namespace capstan::matching
