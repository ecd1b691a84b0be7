#include <algorithm>

#include "compiler/loops/replacements.h"
#include "graph/calls.h"
#include "graph/trace.h"
#include "runtime/call.h"
#include "runtime/execute.h"

namespace capstan::loops {
namespace {

// The stepped values that have a product behind them, and are read by what is not stepped.
std::vector<int> ValuesToHoist(const CountedLoop& loop) {
  const Program& body = loop.body();
  std::vector<bool> has_product(body.values.size());
  std::vector<int> chosen;
  for (const Program::Instruction& instruction : body.instructions) {
    const bool is_stepped =
        instruction.outputs.size() == 1 &&
        loop.variation(instruction.outputs[0]) == CountedLoop::Variation::kStepped;
    for (const int input : instruction.inputs) {
      if (is_stepped && (has_product[input] || instruction.op->name() == "MatMul")) {
        has_product[instruction.outputs[0]] = true;
      } else if (has_product[input]) {
        chosen.push_back(input);
      }
    }
  }
  std::ranges::sort(chosen);
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  return chosen;
}

// A function of the loop's variables and of further lists.
class WiderFunction {
 public:
  WiderFunction(const Function& like, size_t lists)
      : trace_(New<Trace>(EmptyFrame())),
        frame_(trace_->FrameInside(EmptyFrame())),
        scope_(frame_) {
    for (int i = 0; i < like.num_arguments(); ++i) {
      variables.push_back(trace_->AddArgument(like.value(i).type()));
    }
    while (lists-- > 0)
      extra.push_back(trace_->AddArgument({DType::kVariant, Shape()}, "products"));
  }

  const Frame& frame() const { return frame_; }
  Trace& trace() const { return *trace_; }

  Tensors variables;
  Tensors extra;

 private:
  const Ref<Trace> trace_;
  const Frame frame_;
  const FrameScope scope_;
};

Ref<const Function> ConditionIgnoringLists(const Function& condition, size_t lists) {
  const WiderFunction wider(condition, lists);
  return wider.trace().Finish(
      "cond", condition.Run(wider.frame(), Context::Default(), wider.variables), {});
}

Ref<const Function> BodyReadingLists(const CountedLoop& loop, const Function& original,
                                     const std::vector<int>& hoisted) {
  const WiderFunction wider(original, hoisted.size());
  const Program& body = loop.body();
  std::vector<Tensor> values(wider.variables.begin(), wider.variables.end());
  values.resize(body.values.size());
  const auto tensor_of = [&](int value) {
    const Tensor& constant = body.values[value].constant;
    return constant ? Literal(constant) : values[value];
  };
  int counter = 0;
  while (!loop.IsCounter(counter)) ++counter;
  for (size_t i = 0; i < hoisted.size(); ++i) {
    const Program::Value& like = body.values[hoisted[i]];
    const Tensor item =
        Call<"TensorListGetItem">({wider.extra[i], Cast(values[counter], DType::kInt32), Int(-1)},
                                  {{"element_dtype", like.dtype}});
    Graph& graph = wider.trace().graph();
    graph.Refine(graph.EndpointOf(item), {like.dtype, like.shape});
    values[hoisted[i]] = graph.TensorOf(graph.EndpointOf(item));
  }
  for (const Program::Instruction& instruction : body.instructions) {
    if (instruction.outputs.size() == 1 && values[instruction.outputs[0]]) continue;
    Tensors inputs;
    for (const int input : instruction.inputs) inputs.push_back(tensor_of(input));
    const Tensors outputs = Execute(wider.frame(), Context::Default(), *instruction.op, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) values[instruction.outputs[i]] = outputs[i];
  }
  Tensors results;
  for (const int result : body.results) results.push_back(tensor_of(result));
  results.append(wider.extra);
  return wider.trace().Finish("body", results, {});
}

// The op with other functions. It keeps the shapes that it declares, which a trace may rely on.
Ref<const Op> LoopOp(const Op& like, const Ref<const Function>& condition,
                     const Ref<const Function>& body) {
  std::vector<Shape> shapes = like.attr<std::vector<Shape>>("output_shapes");
  if (!shapes.empty()) shapes.resize(body->num_results());
  return Prepare(like.def(),
                 {{"cond", RefTo(condition)}, {"body", RefTo(body)}, {"output_shapes", shapes}});
}

}  // namespace

bool HoistProducts(const CountedLoop& loop, BeforeLoop& before) {
  const std::vector<int> hoisted = ValuesToHoist(loop);
  if (hoisted.empty()) return false;
  Program::Instruction call = loop.call();
  const auto functions = FunctionsOf(*loop.call().op);
  call.op = LoopOp(*loop.call().op, ConditionIgnoringLists(*BodyOf(*functions[0]), hoisted.size()),
                   BodyReadingLists(loop, *BodyOf(*functions[1]), hoisted));
  for (const int value : hoisted) {
    const int list = before.NewValue(DType::kVariant, Shape());
    before.Emit(Prepare("TensorListFromTensor"),
                {before.Hoisted(value), before.Constant(Tensor::Of<int32_t>(-1))}, {list});
    call.inputs.push_back(list);
    call.outputs.push_back(before.NewValue(DType::kVariant, Shape()));
  }
  before.instructions.push_back(std::move(call));
  return true;
}

}  // namespace capstan::loops
