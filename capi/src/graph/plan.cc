#include "graph/plan.h"

#include "autodiff/callback.h"
#include "runtime/execute.h"

namespace capstan {

Plan::Plan(Program program)
    : instructions_(program.steps.size()),
      results_(program.results.size()),
      is_used_(program.values.size()) {
  // Walking backwards, the first use that we meet is the last.
  const auto use_of = [&](int value) {
    const Tensor& constant = program.values[value].constant;
    Use use{value, !constant && !is_used_[value], constant};
    is_used_[value] = true;
    return use;
  };
  for (size_t i = results_.size(); i-- > 0;) results_[i] = use_of(program.results[i]);
  for (size_t s = instructions_.size(); s-- > 0;) {
    Instruction& instruction = instructions_[s];
    instruction.step = std::move(program.steps[s]);
    instruction.inputs.resize(instruction.step.inputs.size());
    for (size_t i = instruction.inputs.size(); i-- > 0;) {
      instruction.inputs[i] = use_of(instruction.step.inputs[i]);
      if (instruction.inputs[i].is_last && i < 32) instruction.donated |= uint32_t{1} << i;
    }
  }
}

Tensors Plan::Take(std::span<const Use> uses, std::vector<Tensor>& values) {
  Tensors taken;
  for (const Use& use : uses) {
    if (use.is_last) {
      taken.push_back(std::move(values[use.value]));
    } else {
      taken.push_back(use.constant ? use.constant : values[use.value]);
    }
  }
  return taken;
}

Tensors Plan::RunOp(const Frame& frame, Context& context, const Instruction& instruction,
                    const Tensors& inputs) {
  try {
    return Execute(frame, context, *instruction.step.op, inputs, instruction.donated);
  } catch (Error& error) {
    error.Prefix(fmt::format("node '{}'", instruction.step.name));
    throw;
  }
}

Tensors Plan::Run(const Frame& frame, Context& context, Tensors arguments) const {
  RequireStackRoom();
  std::vector<Tensor> values(is_used_.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_used_[i]) values[i] = std::move(arguments[i]);
  }
  arguments.clear();
  for (const Instruction& instruction : instructions_) {
    const Program::Step& step = instruction.step;
    Tensors outputs = step.compound
                          ? step.compound->Run(frame, context, Take(instruction.inputs, values))
                          : RunOp(frame, context, instruction, Take(instruction.inputs, values));
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_used_[step.outputs[i]]) values[step.outputs[i]] = std::move(outputs[i]);
    }
  }
  return Take(results_, values);
}

}  // namespace capstan
