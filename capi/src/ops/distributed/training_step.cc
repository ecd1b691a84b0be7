#include "ops/distributed/training_step.h"

#include "ops/op_family.h"

namespace capstan {

CAPSTAN_OP_FAMILY(DistributedStep) {
  ops.Add("CapstanDistributedStep(step: resource, operands: T) -> () [T: list(type)]")
      .Shape(ScalarOutputs)
      .Kernel([](KernelContext& c) {
        const auto* step = c.input(0).As<DeferredTrainingStep>();
        Check(step != nullptr, "{} is not an optimizer's step", c.input(0));
        step->run(c.inputs().subspan(1));
      })
      .Stateful()
      .Internal();
}

}  // namespace capstan
