#include "model/onnx/export/rule.h"

namespace capstan::onnx::exporter {

Dims OpCall::Ints(size_t i) const {
  if (!inputs[i].constant) {
    const auto& declared = op.def().inputs;
    const size_t from_end = inputs.size() - i;
    Refuse(fmt::format("whose {} is not constant",
                       declared[declared.size() - std::min(from_end, declared.size())].name));
  }
  return InOwnOrder(inputs[i]).constant.ToInts();
}

int64_t OpCall::Int(size_t i) const {
  const Dims values = Ints(i);
  Check(values.size() == 1, "input {} must be one integer, got {}", i, values);
  return values[0];
}

void RuleTable::AddAll(std::string_view ops,
                       const std::function<Operands(const OpCall&)>& write) const {
  for (size_t start = 0, end = 0; end != ops.npos; start = end + 1) {
    end = ops.find(' ', start);
    all_.Add(ops.substr(start, end - start), "").write = write;
  }
}

void RuleTable::Add(std::string_view ops,
                    const std::function<Operand(const OpCall&)>& write) const {
  AddAll(ops, [write](const OpCall& c) { return Operands{write(c)}; });
}

}  // namespace capstan::onnx::exporter
