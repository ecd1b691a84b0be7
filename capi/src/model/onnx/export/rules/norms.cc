#include "model/onnx/export/rules/norms.h"

#include <optional>

#include "model/onnx/export/rule.h"
#include "runtime/call.h"
#include "runtime/table/op_context.h"

namespace capstan::onnx::exporter {
namespace {

// No stock op normalizes at every rank. These are only ever written, so they need no kernel.
const OpDef& OpWithoutKernel(std::string_view name_and_inputs) {
  OpTable table;
  table.Add(fmt::format("{} -> (y: T) [T: floating, epsilon: float]", name_and_inputs))
      .Shape(SameAsInput);
  return *table.defs()[0];
}

class NormFinder {
 public:
  explicit NormFinder(const Program& program)
      : program_(program), producers_(program.values.size() + 1) {
    for (const Program::Instruction& instruction : program.instructions) {
      for (const int output : instruction.outputs) producers_[output + 1] = &instruction;
    }
  }

  // With factor = rsqrt(variance + epsilon) * scale, our layer has (x - mean) * factor + offset,
  // and Keras has x * factor + (offset - mean * factor).
  std::optional<Program::Instruction> BatchNorm(const Program::Instruction& sum) const {
    static const OpDef& def =
        OpWithoutKernel("BatchNorm(x: T, scale: T, offset: T, mean: T, variance: T)");
    int x = Input(sum.inputs[0], "Mul", 0);
    const int factor = Input(sum.inputs[0], "Mul", 1);
    int offset = sum.inputs[1];
    int mean = Input(x, "Sub", 1);
    if (const int shift = Input(offset, "Sub", 1); Input(shift, "Mul", 1) == factor) {
      mean = Input(shift, "Mul", 0);
      offset = Input(offset, "Sub", 0);
    } else {
      x = Input(x, "Sub", 0);
    }
    const int side = Input(Input(factor, "Mul", 0), "Rsqrt", 0) == kNone ? 1 : 0;
    const int padded = Input(Input(factor, "Mul", side), "Rsqrt", 0);
    return Replacement(def, sum, x, Input(padded, "AddV2", 1),
                       {Input(factor, "Mul", 1 - side), offset, mean, Input(padded, "AddV2", 0)});
  }

  // With centered = x - mean(x): centered * rsqrt(mean(centered^2) + epsilon) * scale + offset.
  std::optional<Program::Instruction> LayerNorm(const Program::Instruction& sum) const {
    static const OpDef& def = OpWithoutKernel("LayerNorm(x: T, scale: T, offset: T)");
    const int standardized = Input(sum.inputs[0], "Mul", 0);
    const int centered = Input(standardized, "Mul", 0);
    const int x = Input(centered, "Sub", 0);
    const int padded = Input(Input(standardized, "Mul", 1), "Rsqrt", 0);
    if (AveragedOverLastAxis(Input(centered, "Sub", 1)) != x ||
        Input(AveragedOverLastAxis(Input(padded, "AddV2", 0)), "Square", 0) != centered) {
      return std::nullopt;
    }
    // ONNX Runtime finds the variance in one pass, which is accurate only for what is centered.
    return Replacement(def, sum, centered, Input(padded, "AddV2", 1),
                       {Input(sum.inputs[0], "Mul", 1), sum.inputs[1]});
  }

 private:
  static constexpr int kNone = -1;

  std::optional<Program::Instruction> Replacement(const OpDef& def, const Program::Instruction& sum,
                                                  int x, int epsilon,
                                                  std::initializer_list<int> vectors) const {
    if (x == kNone || epsilon == kNone) return std::nullopt;
    const Program::Value& data = program_.values[x];
    const Tensor& small = program_.values[epsilon].constant;
    if (data.dtype != DType::kFloat32 || data.shape.rank() < 2 || !small || small.rank() != 0) {
      return std::nullopt;
    }
    Program::Instruction norm{
        sum.name, Prepare(def, {{"epsilon", *small.data<float>()}}), {x}, sum.outputs};
    for (const int value : vectors) {
      norm.inputs.push_back(ChannelVariable(value, data.shape));
      if (norm.inputs.back() == kNone) return std::nullopt;
    }
    return norm;
  }

  int AveragedOverLastAxis(int mean) const {
    const int x = Input(mean, "Mean", 0);
    if (x == kNone || !producers_[mean + 1]->op->attr<bool>("keep_dims")) return kNone;
    const Tensor& axes = program_.values[Input(mean, "Mean", 1)].constant;
    const bool is_last =
        axes && axes.size() == 1 &&
        (axes.ToInt() == -1 || axes.ToInt() == program_.values[x].shape.rank() - 1);
    return is_last ? x : kNone;
  }

  // Input i of the op that gives `value`, if that is an `op`.
  int Input(int value, std::string_view op, int i) const {
    const Program::Instruction* producer = producers_[value + 1];
    return producer != nullptr && producer->op->name() == op ? producer->inputs[i] : kNone;
  }

  // The variable's value that `value` spreads along the last axis of `data`.
  int ChannelVariable(int value, const Shape& data) const {
    const int reshaped = Input(value, "Reshape", 0);
    const int read = reshaped == kNone ? value : reshaped;
    if (Input(read, "ReadVariableOp", 0) == kNone || data[-1] < 0) return kNone;
    const Shape& spread = program_.values[value].shape;
    const bool fits = program_.values[read].shape == Shape{data[-1]} && spread.rank() >= 1 &&
                      spread.rank() <= data.rank() && spread[-1] == data[-1];
    return fits ? read : kNone;
  }

  const Program& program_;
  std::vector<const Program::Instruction*> producers_;  // The first is that of kNone.
};

// `inputs` are the data, with its channels second, and the four vectors.
Operand Normalized(Operands inputs, float epsilon) {
  const Shape shape = inputs[0].shape;
  inputs[0] = CastTo(inputs[0], inputs[1].dtype);
  return Emit("BatchNormalization", inputs, {{"epsilon", epsilon}}).WithShape(shape);
}

Operand NormalizeLastAxis(Operands inputs, float epsilon) {
  inputs[0] = ChannelsSecond(inputs[0]);
  return ChannelsAtTheEnd(Normalized(std::move(inputs), epsilon));
}

Operand FusedBatchNorm(const OpCall& c) {
  const bool is_last = c.attr<std::string>("data_format").ends_with("C");
  const float epsilon = c.attr<float>("epsilon");
  if (!c.attr<bool>("is_training")) {
    return is_last ? NormalizeLastAxis(c.inputs, epsilon) : Normalized(c.inputs, epsilon);
  }
  const Operand x = CastTo(is_last ? c[0] : ChannelsAtTheEnd(c[0]), c[1].dtype);
  const Dims axes = AxesUpTo(x.rank() - 1);
  const Operand centered = x - Reduced("ReduceMean", x, axes, true);
  const Operand variance = Reduced("ReduceMean", centered * centered, axes, true);
  const Operand y = centered / Map("Sqrt", {variance + epsilon}) * c[1] + c[2];
  return is_last ? y : ChannelsSecond(y);
}

}  // namespace

void FindNorms(Program& program) {
  const NormFinder finder(program);
  for (Program::Instruction& instruction : program.instructions) {
    if (instruction.op->name() != "AddV2") continue;
    std::optional<Program::Instruction> norm = finder.BatchNorm(instruction);
    if (!norm) norm = finder.LayerNorm(instruction);
    if (norm) instruction = std::move(*norm);
  }
}

CAPSTAN_EXPORT_RULES(Norm) {
  rules.Add("BatchNorm",
            [](const OpCall& c) { return NormalizeLastAxis(c.inputs, c.attr<float>("epsilon")); });
  rules.Add("LayerNorm", [](const OpCall& c) {
    return Emit("LayerNormalization", c.inputs, {{"epsilon", c.attr<float>("epsilon")}});
  });
  rules.Add("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", FusedBatchNorm);
  rules.Add("LRN", [](const OpCall& c) {
    const int64_t size = CheckedAdd(CheckedMultiply(2, c.attr("depth_radius")), 1);
    const Operand x = ChannelsSecond(c[0]);
    const Attrs attrs = {{"size", size},
                         {"alpha", c.attr<float>("alpha") * static_cast<float>(size)},
                         {"beta", c.attr<float>("beta")},
                         {"bias", c.attr<float>("bias")}};
    return ChannelsAtTheEnd(Emit("LRN", {x}, attrs).WithShape(x.shape));
  });
}

}  // namespace capstan::onnx::exporter
