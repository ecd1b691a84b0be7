#include "compiler/wiring.h"

#include <algorithm>

#include "runtime/call.h"
#include "runtime/table/op_context.h"

namespace capstan {

Wiring::Wiring(const Program& program)
    : program_(program),
      producers_(program.values.size(), -1),
      readers_(program.values.size()),
      is_result_(program.values.size()) {
  for (int s = 0; s < std::ssize(program.instructions); ++s) {
    for (const int input : program.instructions[s].inputs) readers_[input].push_back(s);
    for (const int output : program.instructions[s].outputs) producers_[output] = s;
  }
  for (const int result : program.results) is_result_[result] = true;
}

const Program::Instruction* Wiring::Producer(int value, std::string_view op) const {
  const int s = producers_[value];
  return s >= 0 && Is(program_.instructions[s], op) ? &program_.instructions[s] : nullptr;
}

int Wiring::SoleReaderOf(int value) const {
  if (is_result_[value] || readers_[value].size() != 1) return -1;
  const Program::Instruction& reader = program_.instructions[readers_[value][0]];
  return reader.op && !reader.required ? readers_[value][0] : -1;
}

bool OnlyReshapes(const Program::Instruction& instruction) {
  return Is(instruction, "Reshape") || Is(instruction, "Squeeze") ||
         Is(instruction, "ExpandDims") || Is(instruction, "EnsureShape");
}

double HintedBytes(const Program::Value& value) {
  if (!value.shape.IsFullyKnown()) return -1;
  auto bytes = static_cast<double>(SizeOf(value.dtype));
  for (const int64_t dim : value.shape.dims()) bytes *= static_cast<double>(dim);
  return bytes;
}

std::optional<double> ConstantScalar(const Program& program, int value) {
  const Tensor& constant = program.values[value].constant;
  if (!constant || constant.rank() != 0 || !kFloating.Contains(constant.dtype())) return {};
  return *Converted(constant, DType::kFloat64).data<double>();
}

std::optional<Dims> ConstantInts(const Program& program, int value, int rank) {
  const Tensor& constant = program.values[value].constant;
  if (!constant || constant.rank() != rank || !kInteger.Contains(constant.dtype())) return {};
  return constant.ToInts();
}

std::optional<Dims> ZerosAroundImages(const Program& program,
                                      const Program::Instruction& instruction) {
  const auto& inputs = instruction.inputs;
  if (!Is(instruction, "Pad") &&
      (!Is(instruction, "PadV2") || ConstantScalar(program, inputs[2]) != 0.0)) {
    return {};
  }
  const std::optional<Dims> sizes = ConstantInts(program, inputs[1], 2);
  if (!sizes || program.values[inputs[1]].constant.shape() != Shape{4, 2}) return {};
  const Dims& s = *sizes;
  const bool is_spatial = s[0] == 0 && s[1] == 0 && s[6] == 0 && s[7] == 0;
  return is_spatial && std::ranges::min(s) >= 0 ? sizes : std::nullopt;
}

Ref<const Op> WithExplicitPadding(const Op& op, const Dims& sizes) {
  if (op.attr<std::string>("padding") != "VALID" || !op.attr<Dims>("explicit_paddings").empty() ||
      op.attr<std::string>("data_format") != "NHWC") {
    return nullptr;
  }
  return WithAttrs(op, {{"padding", "EXPLICIT"}, {"explicit_paddings", sizes}});
}

Ref<const Op> WithAttrs(const Op& op, Attrs attrs) {
  for (Attr& attr : AttrsOf(op)) attrs.push_back(std::move(attr));
  return Prepare(op.def(), attrs);
}

void EraseEmptied(Program& program) {
  std::erase_if(program.instructions,
                [](const Program::Instruction& s) { return !s.op && !s.compound; });
}

}  // namespace capstan
