#include "nn/adapters/factors.h"

#include "graph/trace.h"
#include "nn/weights.h"
#include "runtime/call.h"
#include "runtime/notes.h"

namespace capstan::nn {
namespace {

// Exporters put a few ops between a weight and its product.
constexpr int kMostRearrangements = 6;

// How a concrete value remembers. A symbolic one has its node to go by.
struct FactorsNote final : Note {
  const Strays* strays() const override { return inner ? inner->strays() : nullptr; }
  Lifetime* lifetime() const override { return inner ? inner->lifetime() : nullptr; }

  Factors factors;
  uint64_t value_id = 0;  // A kernel may reuse the value's header for another.
  Ref<const Note> inner;
};

// An AddV2 that a graph's nodes are told from all others by.
const Op& AdaptedSumOp() {
  static const Op* const op = New<Op>(OpDefOf<"AddV2">(), Attrs()).Detach();
  return *op;
}

std::optional<Factors> FactorsIn(const Graph& graph, const Tensor& value, int steps_left) {
  const Node& node = *graph.EndpointOf(value).node;
  if (node.op.get() == &AdaptedSumOp()) {
    const Node* product = node.inputs[1].node;
    if (product->op->name() == "Reshape") product = product->inputs[0].node;
    const Tensors pair = graph.InputsOf(*product);
    return Factors{graph.TensorOf(node.inputs[0]), pair[0], pair[1]};
  }
  if (steps_left == 0 || !KeepsFactors(*node.op)) return std::nullopt;
  const Tensors inputs = graph.InputsOf(node);
  const std::optional<Factors> before = FactorsIn(graph, inputs[0], steps_left - 1);
  return before ? before->After(*node.op, inputs, value) : std::nullopt;
}

}  // namespace

Factors Factors::Read(const Tensor& variable, const Adapter& adapter) {
  const WithoutAdapters plain;
  const Tensor stored = nn::Read(variable);
  return {stored, adapter.ScaledA(stored.dtype()), adapter.B(stored.dtype())};
}

std::optional<Factors> Factors::Of(const Tensor& value, const Frame& frame) {
  if (const Trace* trace = Trace::Of(frame)) {
    const Symbol* symbol = value.symbol();
    if (symbol == nullptr || symbol->graph_id != trace->graph().id()) return std::nullopt;
    return FactorsIn(trace->graph(), value, kMostRearrangements);
  }
  const auto* note = dynamic_cast<const FactorsNote*>(value.note());
  if (note == nullptr || note->value_id != value.id()) return std::nullopt;
  return note->factors;
}

Tensor Factors::Sum() const {
  const Tensor change = ReshapeLike(Call<"MatMul">({a, b}), stored);
  return Marked(std::move(CallAll(AdaptedSumOp(), Tensors{stored, change})[0]));
}

Shape Factors::MatrixShape() const {
  return is_transposed ? Shape{b.dim(1), a.dim(0)} : Shape{a.dim(0), b.dim(1)};
}

std::optional<Factors> Factors::After(const Op& op, TensorSpan inputs, const Tensor& output) const {
  if (op.name() != "Transpose") {
    if (is_transposed && output.shape() != MatrixShape()) return std::nullopt;
    return *this;
  }
  const std::optional<Dims> order = KnownInts(inputs[1]);
  if (!order || inputs[0].shape() != MatrixShape()) return std::nullopt;
  Factors after = *this;
  after.is_transposed = is_transposed != (*order == Dims{1, 0});
  return *order == Dims{1, 0} || *order == Dims{0, 1} ? std::optional(after) : std::nullopt;
}

Tensor Factors::Marked(Tensor value) const {
  if (!value.has_data()) return value;
  const auto note = New<FactorsNote>();
  note->factors = *this;
  note->value_id = value.id();
  note->inner = static_cast<const Note*>(value.note());
  return std::move(value).WithNote(note);
}

bool KeepsFactors(const Op& op) {
  return op.gradient_override() == nullptr &&
         (op.name() == "Identity" || op.name() == "Reshape" || op.name() == "Transpose");
}

}  // namespace capstan::nn
