#include "ops/control/deferred_work.h"

#include "ops/op_family.h"

namespace capstan {

CAPSTAN_OP_FAMILY(DeferredWork) {
  for (const char* signature :
       {"CapstanDistributedStep(step: resource, operands: T) -> () [T: list(type)]",
        "CapstanUpdateMetric(update: resource, operands: T) -> () [T: list(type)]"}) {
    ops.Add(signature)
        .Shape(ScalarOutputs)
        .Kernel([](KernelContext& c) {
          const auto* work = c.input(0).As<DeferredWork>();
          Check(work != nullptr, "{} is not work that a trace put off", c.input(0));
          work->run(c.inputs().subspan(1));
        })
        .Stateful()
        .Internal();
  }
}

}  // namespace capstan
