#include "model/onnx/export/walk.h"

#include "autodiff/callback.h"
#include "compiler/compile.h"
#include "graph/calls.h"
#include "graph/expansion.h"
#include "graph/known_values.h"
#include "model/onnx/export/rules/lists.h"
#include "model/onnx/export/rules/norms.h"
#include "runtime/context.h"
#include "runtime/execute.h"

namespace capstan::onnx::exporter {
namespace {

// Functions that each call the next one twice would otherwise be written without end.
constexpr int64_t kMostInstructions = 2000000;
constexpr int64_t kAlwaysFoldedSize = 256;

// ONNX has no assertions, and reading changes nothing.
bool MustRun(const Op& op) {
  const std::string& name = op.name();
  return op.def().stateful && name != "Assert" && name != "ReadVariableOp" &&
         name != "DisableCopyOnRead" && name != "CheckNumerics";
}

// Not a constant that would grow, as a quantized weight or a Fill does.
bool IsWorthFolding(const Op& op, TensorSpan inputs, const std::vector<TensorType>& results) {
  if (op.def().stateful || !std::ranges::all_of(inputs, &Tensor::has_data)) return false;
  size_t bytes = 0;
  for (const Tensor& input : inputs) bytes += input.bytes();
  return std::ranges::all_of(results, [&](const TensorType& type) {
    const int64_t size = type.shape.NumElements();
    return !kHandle.Contains(type.dtype) && size >= 0 &&
           (size <= kAlwaysFoldedSize || std::cmp_less_equal(size, bytes / SizeOf(type.dtype)));
  });
}

Slot SlotOf(const TensorType& type, Operand operand, std::optional<Dims> partial) {
  const auto symbol = New<Symbol>();
  symbol->handle = type.handle;
  symbol->partial = std::move(partial);
  if (!kHandle.Contains(type.dtype)) {
    operand.list = {};
    operand = operand.WithShape(Merge(type.shape, operand.shape).value_or(type.shape));
    return {Tensor::Symbolic({type.dtype, operand.shape}, symbol), operand};
  }
  return {Tensor::Symbolic(type, symbol), std::move(operand)};
}

}  // namespace

Program ProgramOf(const Function& function) {
  constexpr auto kOfStockOps = [](const Function& any) {
    const Ref<const Function> expanded = WithFusedOpsExpanded(any);
    return (expanded ? *expanded : any).ToProgram();
  };
  Program program = kOfStockOps(function);
  Simplify(program, kOfStockOps);
  FindNorms(program);
  for (Program::Instruction& instruction : program.instructions) {
    instruction.required = MustRun(*instruction.op);
  }
  Prune(program);
  return program;
}

std::vector<Readers> ReadersIn(const Program& program) {
  std::vector<Readers> readers(program.values.size());
  for (const int result : program.results) ++readers[result].count;
  for (const Program::Instruction& instruction : program.instructions) {
    for (const int input : instruction.inputs) {
      readers[input].only = ++readers[input].count == 1 ? instruction.op.get() : nullptr;
    }
  }
  return readers;
}

Slot Slot::Known(const Tensor& value) {
  return {value, value.dtype() == DType::kVariant ? ConstantList(value) : Constant(value)};
}

Slot Slot::Of(const TensorType& type, Operand operand) {
  return SlotOf(type, std::move(operand), std::nullopt);
}

Slots Walk::Write(const Program& program, const Slots& arguments) {
  RequireStackRoom();
  Check(std::ssize(arguments) == program.num_arguments, "a function takes {} arguments, got {}",
        program.num_arguments, arguments.size());
  instructions_ += std::ssize(program.instructions) + 1;
  if (instructions_ > kMostInstructions) {
    Fail(Code::kResourceExhausted, "the model has over {} ops", kMostInstructions);
  }
  Slots slots = arguments;
  slots.resize(program.values.size());
  const std::vector<Readers> readers = ReadersIn(program);
  const auto slots_of = [&](const auto& values) {
    Slots found;
    for (const int value : values) {
      const Tensor& constant = program.values[value].constant;
      found.push_back(constant ? Slot::Known(constant) : slots[value]);
    }
    return found;
  };

  for (const Program::Instruction& instruction : program.instructions) {
    const Op& op = *instruction.op;
    std::vector<Readers> of_outputs;
    for (const int output : instruction.outputs) of_outputs.push_back(readers[output]);
    Slots results;
    try {
      results = Write(op, slots_of(instruction.inputs), of_outputs,
                      !instruction.inputs.empty() && readers[instruction.inputs[0]].count == 1);
    } catch (const Error& error) {
      if (error.code() == Code::kResourceExhausted) throw;
      const std::string_view reason = error.what();
      refused.insert(reason.empty() ? op.name() : fmt::format("{} ({})", op.name(), reason));
    }
    for (size_t i = 0; i < instruction.outputs.size(); ++i) {
      // The function may know more than the shape rule does, and it is all there is after a
      // refusal.
      const Program::Value& hint = program.values[instruction.outputs[i]];
      Slot slot = i < results.size() ? results[i] : Slot::Of({hint.dtype}, {"?", hint.dtype});
      if (!slot.stock.shape().has_rank() && hint.shape.has_rank()) {
        slot = Slot::Of({hint.dtype, hint.shape, slot.stock.type().handle}, slot.operand);
      }
      slots[instruction.outputs[i]] = std::move(slot);
    }
  }
  return slots_of(program.results);
}

Slots Walk::Write(const Op& op, const Slots& inputs, const std::vector<Readers>& readers,
                  bool is_only_reader) {
  switch (CallKindOf(op)) {
    case CallKind::kCall:
      return Write(ProgramOf(*Resolve(*FunctionsOf(op)[0])), inputs);
    case CallKind::kIf:
    case CallKind::kCase:
      return WriteBranches(op, inputs, 0);
    case CallKind::kWhile:
      return WriteLoop(op, inputs, readers);
    case CallKind::kNone:
      break;
  }
  OpCall call{op, {}, {}, is_only_reader};
  Tensors stock;
  for (const Slot& input : inputs) {
    stock.push_back(input.stock);
    call.inputs.push_back(input.operand);
  }
  call.results = InferTypes(op, stock);
  Slots results;
  if (IsWorthFolding(op, stock, call.results)) {
    for (const Tensor& value : Execute(EmptyFrame(), Context::Default(), op, stock)) {
      results.push_back(Slot::Known(value));
    }
    return results;
  }
  const std::vector<KnownValue> known = InferValues(op, stock, call.results);
  if (!known.empty() && std::ranges::all_of(known, [](auto& value) { return !!value.whole; })) {
    for (const KnownValue& value : known) results.push_back(Slot::Known(value.whole));
    return results;
  }

  const auto rule = Rules::All().find(op.name());
  if (rule == Rules::All().end()) Refuse("");
  const Operands written = rule->second.write(call);
  for (size_t i = 0; i < call.results.size(); ++i) {
    const TensorType& type = call.results[i];
    if (known[i].whole) {
      results.push_back(Slot::Known(known[i].whole));
    } else if (i < written.size()) {
      const bool is_list = type.dtype == DType::kVariant;
      results.push_back(
          SlotOf(type, is_list ? written[i] : CastTo(written[i], type.dtype), known[i].partial));
    } else if (readers[i].count > 0) {
      Refuse(fmt::format("whose output {} is used", i));
    }
  }
  return results;
}

}  // namespace capstan::onnx::exporter
