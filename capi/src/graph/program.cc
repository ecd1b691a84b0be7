#include "graph/program.h"

namespace capstan {

bool Program::Instruction::MayWrite() const {
  if (!op || op->name() == "ReadVariableOp") return false;
  return op->def().stateful || op->def().records_itself || op->def().internal;
}

int Program::AddValue(const Tensor& like) {
  values.push_back({like.shape(), like.dtype()});
  return static_cast<int>(values.size()) - 1;
}

}  // namespace capstan
