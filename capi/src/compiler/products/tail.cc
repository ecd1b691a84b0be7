#include "compiler/products/tail.h"

#include <algorithm>

#include "runtime/context.h"
#include "runtime/execute.h"
#include "runtime/table/image_layout.h"

namespace capstan {
namespace {

using StepKind = Tail::Kind;

// Whether `part` has one element, or one for each column, and broadcasts to `whole`.
bool GoesByColumn(const Shape& part, const Shape& whole, int64_t columns) {
  if (part.rank() > whole.rank()) return false;
  const int64_t size = part.NumElements();
  if (size != 1 && size != columns) return false;
  int64_t left = size;
  for (int axis = -1; left > 1; left /= part[axis--]) {
    if (part[axis] != whole[axis]) return false;
  }
  return true;
}

// Follows a value from each instruction to its only reader.
class TailFinder {
 public:
  TailFinder(const Program& program, const Wiring& wiring, int product, int column_axes)
      : program_(program), wiring_(wiring), value_(product), column_axes_(column_axes) {
    tail_.bounds.dtype = program.values[product].dtype;
  }

  Tail Find() && {
    for (int s = wiring_.SoleReaderOf(value_); s >= 0; s = wiring_.SoleReaderOf(value_)) {
      const Program::Instruction& instruction = program_.instructions[s];
      if (!TakeStep(instruction) && !TakeBounds(instruction)) break;
      tail_.members.push_back(s);
      value_ = instruction.outputs[0];
    }
    tail_.activation = FindActivation(program_, wiring_, value_, tail_.members);
    // Changes of shape at the end gain nothing.
    while (!tail_.members.empty() && OnlyReshapes(program_.instructions[tail_.members.back()])) {
      tail_.operands.resize(tail_.operands.size() - tail_.steps.back().num_operands);
      tail_.steps.pop_back();
      tail_.members.pop_back();
    }
    return std::move(tail_);
  }

 private:
  // By the hints: it has no more axes than the value, and none but the columns' is long.
  bool SeemsByColumn(int operand) const {
    const Shape& part = program_.values[operand].shape;
    const Shape& whole = program_.values[value_].shape;
    if (!part.has_rank() || (whole.has_rank() && part.rank() > whole.rank())) return false;
    for (int axis = 0; axis + column_axes_ < part.rank(); ++axis) {
      if (part[axis] != 1) return false;
    }
    return true;
  }

  bool SeemsResidual(int operand) const {
    return program_.values[operand].shape.IsCompatibleWith(program_.values[value_].shape);
  }

  std::optional<StepKind> KindOf(const Program::Instruction& instruction) const {
    const bool is_first = instruction.inputs[0] == value_;
    if (is_first && OnlyReshapes(instruction)) return StepKind::kReshape;
    if (has_bounds_ || tail_.HasResidual()) return {};
    if (is_first && IsFrozenBatchNorm(instruction)) return StepKind::kBatchNorm;
    if (instruction.inputs.size() != 2) return {};
    const int other = instruction.inputs[is_first ? 1 : 0];
    if (is_first && Is(instruction, "BiasAdd") && !ChannelsComeFirst(*instruction.op)) {
      return StepKind::kBiasAdd;
    }
    if (!SeemsByColumn(other)) {
      if (IsAddition(instruction) && SeemsResidual(other)) return StepKind::kResidual;
      return {};
    }
    if (IsAddition(instruction)) return StepKind::kAdd;
    if (Is(instruction, "Mul")) return StepKind::kMultiply;
    if (is_first && Is(instruction, "Sub")) return StepKind::kSubtract;
    if (is_first && Is(instruction, "RealDiv")) return StepKind::kDivide;
    return {};
  }

  bool IsFrozenBatchNorm(const Program::Instruction& instruction) const {
    const Op& op = *instruction.op;
    const auto is_used = [&](int output) { return wiring_.IsUsed(output); };
    return IsBatchNorm(instruction) && !op.attr<bool>("is_training") &&
           op.attr<std::string>("data_format") == "NHWC" &&
           program_.values[instruction.inputs[1]].dtype == tail_.bounds.dtype &&
           std::none_of(instruction.outputs.begin() + 1, instruction.outputs.end(), is_used);
  }

  bool TakeStep(const Program::Instruction& instruction) {
    const std::optional<StepKind> kind = KindOf(instruction);
    if (!kind) return false;
    tail_.steps.push_back({*kind, instruction.op, instruction.inputs.size() - 1});
    for (const int input : instruction.inputs) {
      if (input != value_) tail_.operands.push_back(input);
    }
    return true;
  }

  bool TakeBounds(const Program::Instruction& instruction) {
    const auto& inputs = instruction.inputs;
    const cpu::Epilogue none;
    std::optional<double> low = none.low;
    std::optional<double> high = none.high;
    if (Is(instruction, "Relu") || Is(instruction, "Relu6")) {
      low = 0;
      if (Is(instruction, "Relu6")) high = 6;
    } else if (Is(instruction, "Maximum") || Is(instruction, "Minimum")) {
      (Is(instruction, "Maximum") ? low : high) =
          ConstantScalar(program_, inputs[inputs[0] == value_ ? 1 : 0]);
    } else if (Is(instruction, "ClipByValue")) {
      low = ConstantScalar(program_, inputs[1]);
      high = ConstantScalar(program_, inputs[2]);
    } else {
      return false;
    }
    const bool are_in_order = low && high && *low <= *high;  // Nor is either NaN.
    if (!are_in_order) return false;
    tail_.bounds.low = std::clamp(tail_.bounds.low, *low, *high);
    tail_.bounds.high = std::clamp(tail_.bounds.high, *low, *high);
    has_bounds_ = true;
    return true;
  }

  const Program& program_;
  const Wiring& wiring_;
  int value_;
  int column_axes_;
  bool has_bounds_ = false;
  Tail tail_;
};

Tensor InNextShape(const Op& op, const Tensor& output, TensorSpan operands) try {
  Tensors inputs = {output};
  inputs.append(operands);
  Tensor view = std::move(Execute(EmptyFrame(), Context::Default(), op, inputs)[0]);
  return view.raw() == output.raw() ? view : Tensor();
} catch (const Error&) {
  return {};
}

// `operands` are the scale, the offset, the mean and the variance.
bool FitBatchNorm(const Op& op, const Shape& shape, int64_t columns, TensorSpan operands,
                  cpu::ColumnAffine& affine) {
  const auto is_vector = [&](const Tensor& x) { return x.rank() == 1 && x.size() == columns; };
  if (shape.rank() != 4 || shape[-1] != columns || !std::ranges::all_of(operands, is_vector)) {
    return false;
  }
  affine.Subtract(operands[2]);
  affine.Standardize(operands[3], op.attr<float>("epsilon"));
  affine.Multiply(operands[0]);
  affine.Add(operands[1]);
  return true;
}

bool FitByColumn(StepKind kind, const Shape& shape, int64_t columns, const Tensor& operand,
                 cpu::ColumnAffine& affine) {
  if (!GoesByColumn(operand.shape(), shape, columns)) return false;
  if (kind == StepKind::kBiasAdd &&
      (shape.rank() < 2 || operand.rank() != 1 || operand.size() != shape[-1])) {
    return false;
  }
  if (kind == StepKind::kMultiply) {
    affine.Multiply(operand);
  } else if (kind == StepKind::kDivide) {
    affine.Divide(operand);
  } else if (kind == StepKind::kSubtract) {
    affine.Subtract(operand);
  } else {
    affine.Add(operand);
  }
  return true;
}

}  // namespace

Tail Tail::After(const Program& program, const Wiring& wiring, int product, int column_axes) {
  return TailFinder(program, wiring, product, column_axes).Find();
}

bool Tail::HasResidual() const {
  return std::ranges::count(steps, Kind::kResidual, &Step::kind) > 0;
}

Tensor Tail::Fit(Tensor output, int64_t columns, TensorSpan given, cpu::ColumnAffine& affine,
                 cpu::Epilogue& epilogue) const {
  if (members.empty()) return output;
  epilogue = bounds;
  for (const Step& step : steps) {
    const TensorSpan own = given.first(step.num_operands);
    given = given.subspan(step.num_operands);
    if (step.kind == Kind::kReshape) {
      output = InNextShape(*step.op, output, own);
      if (!output) return {};
    } else if (step.kind == Kind::kBatchNorm) {
      if (!FitBatchNorm(*step.op, output.shape(), columns, own, affine)) return {};
    } else if (step.kind == Kind::kResidual) {
      if (own[0].shape() != output.shape()) return {};
      epilogue.residual_offset =
          reinterpret_cast<intptr_t>(own[0].raw()) - reinterpret_cast<intptr_t>(output.raw());
    } else if (!FitByColumn(step.kind, output.shape(), columns, own[0], affine)) {
      return {};
    }
  }
  epilogue.scale = affine.scale();
  epilogue.bias = affine.bias();
  epilogue.activation = activation.get();
  return affine.IsFaithful() ? output : Tensor();
}

}  // namespace capstan
