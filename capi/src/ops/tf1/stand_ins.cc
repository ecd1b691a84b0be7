// Ops that stand for the parts of a GraphDef that a plan cannot run as they are.

#include "formats/tensorflow/graph_def/nodes.h"
#include "graph/dataflow/dataflow.h"
#include "graph/draw_site.h"
#include "ops/op_family.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

void DataflowKernel(KernelContext& c) {
  const RunningCall running(c.op());
  const Tensors results =
      RunDataflow(c.attr<Tensor>("program"), c.frame(), c.context(), c.inputs());
  const Ref<const Op> identity = Prepare(OpDefOf<"Identity">());
  for (int i = 0; i < c.num_outputs(); ++i) {
    Check(results[i].dtype() == c.output_dtype(i), "result {} is {}, expected {}", i, results[i],
          c.output_dtype(i));
    // A tape must see the output's own id being made.
    c.SetOutput(i, std::move(Execute(c.frame(), c.context(), *identity, {&results[i], 1})[0]));
  }
}

}  // namespace

CAPSTAN_OP_FAMILY(StandIns) {
  ops.Add(fmt::format("{}(args: Tin) -> (output: Tout)"
                      " [Tin: list(type) >= 0, Tout: list(type) >= 0, program: tensor]",
                      kDataflowOp))
      .Shape(UnknownOutputs)
      .Kernel(DataflowKernel)
      .Stateful()
      .RecordsItself()
      .LacksGradient()
      .Internal();

  ops.Add(fmt::format("{}(inputs: Tin) -> (outputs: Tout) [Tin: list(type) >= 0,"
                      " Tout: list(type) >= 0, op_type: string, node_def: string, reason: string]",
                      kUnsupportedOp))
      .Shape(UnknownOutputs)
      .Kernel(
          [](KernelContext& c) { Fail(Code::kUnimplemented, "{}", c.attr<std::string>("reason")); })
      .Stateful()
      .LacksGradient()
      .Internal();
}

}  // namespace capstan
