#include "nn/adapters/substitution.h"

#include <algorithm>

#include "graph/calls.h"
#include "nn/adapters/factors.h"
#include "nn/adapters/replay.h"
#include "runtime/call.h"
#include "runtime/execute.h"
#include "runtime/variable.h"

namespace capstan::nn {
namespace {

// A matrix product of the same kind as one op, with operands transposed at will.
class ProductKind {
 public:
  static bool Includes(const Op& op) {
    return op.name() == "MatMul" || op.name() == "BatchMatMulV2";
  }

  explicit ProductKind(const Op& op)
      : op_(op),
        left_(op.name() == "MatMul" ? "transpose_a" : "adj_x"),
        right_(op.name() == "MatMul" ? "transpose_b" : "adj_y") {}

  bool flips_left() const { return op_.attr<bool>(AttrName(left_)); }
  bool flips_right() const { return op_.attr<bool>(AttrName(right_)); }

  Tensor operator()(const Tensor& x, bool flip_x, const Tensor& y, bool flip_y) const {
    return CallFirst(op_.def(), Tensors{x, y}, {{left_, flip_x}, {right_, flip_y}});
  }

 private:
  const Op& op_;
  const std::string left_;
  const std::string right_;
};

// The factors of a value that is a matrix, with `stored` one too.
std::optional<Factors> MatrixFactorsOf(const Tensor& value, const Frame& frame) {
  std::optional<Factors> factors = Factors::Of(value, frame);
  if (!factors || value.shape() != factors->MatrixShape()) return std::nullopt;
  const Shape matrix = {factors->a.dim(0), factors->b.dim(1)};
  if (factors->stored.shape() != matrix) factors->stored = Reshape(factors->stored, matrix.dims());
  return factors;
}

// x(W + AB) as xW + (xA)B, and the same with the weight on the left.
Tensor FactoredProduct(const Frame& frame, const Op& op, TensorSpan inputs) {
  const ProductKind times(op);
  if (const std::optional<Factors> w = MatrixFactorsOf(inputs[1], frame)) {
    const bool flip = times.flips_right() != w->is_transposed;
    const Tensor base = times(inputs[0], times.flips_left(), w->stored, flip);
    const Tensor narrow = times(inputs[0], times.flips_left(), flip ? w->b : w->a, flip);
    return base + times(narrow, false, flip ? w->a : w->b, flip);
  }
  if (const std::optional<Factors> w = MatrixFactorsOf(inputs[0], frame)) {
    const bool flip = times.flips_left() != w->is_transposed;
    const Tensor base = times(w->stored, flip, inputs[1], times.flips_right());
    const Tensor narrow = times(flip ? w->a : w->b, flip, inputs[1], times.flips_right());
    return base + times(flip ? w->b : w->a, flip, narrow, false);
  }
  return {};
}

Tensor FactoredRows(const Factors& table, const Tensor& indices) {
  const Tensor rows = Call<"GatherV2">({table.stored, indices, Int(0)});
  const Tensor narrow = Call<"GatherV2">({table.a, Reshape(indices, {-1}), Int(0)});
  return rows + ReshapeLike(Call<"MatMul">({narrow, table.b}), rows);
}

// For an op on values. Absent unless an input is an adapted weight that it need not have whole.
Tensor WithFactors(const Frame& frame, Context& context, const Op& op, TensorSpan inputs) {
  if (inputs.size() == 2 && ProductKind::Includes(op)) return FactoredProduct(frame, op, inputs);
  if (inputs.size() == 3 && op.name() == "GatherV2") {
    const std::optional<Factors> table = MatrixFactorsOf(inputs[0], frame);
    const bool takes_rows = table && !table->is_transposed && op.attr<int64_t>("batch_dims") == 0 &&
                            kIndex.Contains(inputs[2].dtype()) && inputs[2].rank() == 0 &&
                            KnownInts(inputs[2]) == Dims{0};
    return takes_rows ? FactoredRows(*table, inputs[1]) : Tensor();
  }
  if (frame.trace || inputs.empty() || !KeepsFactors(op)) return {};
  const std::optional<Factors> before = Factors::Of(inputs[0], frame);
  if (!before) return {};
  Tensor output = std::move(Execute(frame, context, op, inputs)[0]);
  const std::optional<Factors> after = before->After(op, inputs, output);
  return after ? after->Marked(std::move(output)) : output;
}

// For an op on the handle of an adapted weight. Absent unless it reads the weight.
Tensor WithAdapter(const Op& op, TensorSpan inputs, const Adapter& adapter) {
  const Tensor& handle = inputs[0];
  const std::string& name = op.name();
  // In a trace the output would be a handle that no adapter is known for.
  if (name == "Identity") return handle;
  if (name == "AssignVariableOp") {
    Fail(Code::kFailedPrecondition,
         "variable '{}' has an adapter, which would count twice if the new value came from a read: "
         "merge or remove the adapters before assigning to it",
         Variable::Of(handle).name());
  }
  if (name != "ReadVariableOp" && name != "ResourceGather" && name != "ResourceGatherNd") return {};
  const DType asked = op.ResolveTypes(inputs)[0];
  Check(asked == Variable::Of(handle).dtype(), "{}: the variable holds {}, not {}", name,
        Variable::Of(handle).dtype(), asked);
  const Factors factors = Factors::Read(handle, adapter);
  if (name == "ReadVariableOp") return factors.Sum();
  if (name == "ResourceGatherNd") return Call<"GatherNd">({factors.Sum(), inputs[1]});
  const int64_t batch_dims = op.attr<int64_t>("batch_dims");
  if (batch_dims == 0 && factors.stored.rank() == 2) return FactoredRows(factors, inputs[1]);
  const Tensor axis = batch_dims >= 0 ? Int(batch_dims) : RankOf(inputs[1]) + Int(batch_dims);
  return Call<"GatherV2">({factors.Sum(), inputs[1], axis}, {{"batch_dims", batch_dims}});
}

}  // namespace

std::optional<Tensors> SubstituteForAdapters(const Frame& frame, Context& context, const Op& op,
                                             TensorSpan inputs) {
  if (inputs.empty() || std::ranges::any_of(inputs, [](const Tensor& x) { return !x; }))
    return std::nullopt;
  const FrameScope scope(frame);
  if (!FunctionsOf(op).empty()) {
    if (!LacksAdapters(inputs)) return std::nullopt;
    return ReplayCall(frame, context, op, inputs);
  }
  if (op.gradient_override() != nullptr) return std::nullopt;
  const Ref<const Adapter> adapter = AdapterOf(inputs[0]);
  Tensor output =
      adapter ? WithAdapter(op, inputs, *adapter) : WithFactors(frame, context, op, inputs);
  return output ? std::optional(Tensors{std::move(output)}) : std::nullopt;
}

}  // namespace capstan::nn
