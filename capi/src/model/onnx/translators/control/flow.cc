#include <limits>

#include "graph/control_flow.h"
#include "model/onnx/translator.h"
#include "model/onnx/translators/control/repeat.h"
#include "model/onnx/translators/text/operands.h"

namespace capstan::onnx {
namespace {

Values TranslateIf(const NodeCall& n) {
  const size_t count = n.graph_attr("then_branch").outputs.size();
  Check(count == n.graph_attr("else_branch").outputs.size(), "the branches give {} and {} values",
        count, n.graph_attr("else_branch").outputs.size());
  const Tensor condition = OnlyElementOf(n.value(0), DType::kBool, "the condition");
  if (const Tensor* known = condition.Known()) {
    return n.RunGraph(known->ToInt() != 0 ? "then_branch" : "else_branch", {});
  }
  std::vector<ElementType> types(count);
  const auto branch = [&](const char* name) {
    return NewCallback([&, name](Invocation& call) {
      const Values results = n.RunGraph(name, {});
      for (size_t i = 0; i < count; ++i) {
        call.results.push_back(TensorLeaving(results[i]));
        types[i] = results[i].element_type();
      }
    });
  };
  const Tensors chosen = Branch(CurrentFrame(), CallKind::kIf, condition,
                                {branch("then_branch"), branch("else_branch")});
  Values results;
  for (size_t i = 0; i < count; ++i) results.push_back(Value(chosen[i]).WithElementType(types[i]));
  return results;
}

Values TranslateLoop(const NodeCall& n) {
  Values first;
  if (n.values().size() > 2) first.assign(n.values().begin() + 2, n.values().end());
  const Graph& body = n.graph_attr("body");
  Check(body.inputs.size() >= 2 + first.size() && body.outputs.size() >= 1 + first.size(),
        "the body takes {} values and gives {}, which is too few to carry {}", body.inputs.size(),
        body.outputs.size(), first.size());
  const auto as_declared = [&](size_t input, const Tensor& scalar) {
    return body.inputs[input].shape.rank() == 1 ? WithAxis(scalar, 0) : scalar;
  };
  const auto trip = [&](const Tensor& index, const Values& carried) {
    // The body runs only while the condition is true.
    Values arguments = {as_declared(0, index), as_declared(1, Scalar(1, DType::kBool))};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Values results = n.RunGraph("body", std::move(arguments));
    const auto scanned = results.begin() + 1 + std::ssize(carried);
    return Trip{OnlyElementOf(results[0], DType::kBool, "the body's condition"),
                Values(results.begin() + 1, scanned), Values(scanned, results.end())};
  };
  const Repetition loop = {
      n.has(0) ? OnlyElementOf(n.value(0), DType::kInt64, "the trip count")
               : Int(std::numeric_limits<int64_t>::max(), DType::kInt64),
      n.has(1) ? OnlyElementOf(n.value(1), DType::kBool, "the condition") : Scalar(1, DType::kBool),
      trip, std::span(body.outputs).subspan(1 + first.size())};
  return loop.Run(std::move(first));
}

}  // namespace

CAPSTAN_ONNX_FAMILY(BranchesAndLoops) {
  ops.Add("If(cond) else_branch then_branch", TranslateIf);
  ops.Add("Loop(M, cond, v_initial...) body", TranslateLoop);
}

}  // namespace capstan::onnx
