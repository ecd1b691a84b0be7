#include "graph/plan.h"

#include "autodiff/callback.h"
#include "runtime/cancellation.h"
#include "runtime/debug/monitor.h"
#include "runtime/debug/scopes.h"
#include "runtime/execute.h"

namespace capstan {
namespace {

Tensors RunCompound(const Frame& frame, Context& context, const Program::Instruction& instruction,
                    Tensors& inputs) {
  const auto run = [&] { return instruction.compound->Run(frame, context, std::move(inputs)); };
  if (!frame.monitor) return run();
  return debug::RunTimed(frame, instruction.name.empty() ? "(fused)" : instruction.name, run);
}

}  // namespace

Plan::Plan(Program program)
    : entries_(program.instructions.size()),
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
  for (size_t s = entries_.size(); s-- > 0;) {
    Entry& entry = entries_[s];
    entry.instruction = std::move(program.instructions[s]);
    if (!entry.instruction.origin && !entry.instruction.outputs.empty()) {
      entry.instruction.origin = program.values[entry.instruction.outputs[0]].origin;
    }
    entry.inputs.resize(entry.instruction.inputs.size());
    for (size_t i = entry.inputs.size(); i-- > 0;) {
      entry.inputs[i] = use_of(entry.instruction.inputs[i]);
      if (entry.inputs[i].is_last && i < 32) entry.donated |= uint32_t{1} << i;
    }
  }
}

Tensors Plan::Take(std::span<const Use> uses, std::span<Tensor> values) {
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

Tensors Plan::RunOp(const Frame& frame, Context& context, const Entry& entry,
                    const Tensors& inputs) {
  try {
    return Execute(frame, context, *entry.instruction.op, inputs, entry.donated);
  } catch (Error& error) {
    error.Prefix(fmt::format("node '{}'", entry.instruction.name));
    throw;
  }
}

Tensors Plan::Run(const Frame& frame, Context& context, Tensors arguments) const {
  RequireStackRoom();
  const StopCheck stop(frame);
  stop.Before();                                    // A loop's body may have no ops.
  SmallVector<Tensor, 16> values(is_used_.size());  // A loop's body often fits.
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (is_used_[i]) values[i] = std::move(arguments[i]);
  }
  arguments.clear();
  debug::InstructionScope scope(frame);
  for (const Entry& entry : entries_) {
    const Program::Instruction& instruction = entry.instruction;
    scope.MoveTo(instruction.origin, static_cast<bool>(instruction.compound));
    Tensors inputs = Take(entry.inputs, values);
    if (MayStopBefore(inputs)) stop.Before(inputs);
    Tensors outputs = scope.Run([&] {
      return instruction.compound ? RunCompound(frame, context, instruction, inputs)
                                  : RunOp(frame, context, entry, inputs);
    });
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_used_[instruction.outputs[i]]) values[instruction.outputs[i]] = std::move(outputs[i]);
    }
  }
  return Take(results_, values);
}

}  // namespace capstan
